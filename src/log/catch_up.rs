//! Finds the commits that follow a snapshot.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::commit_file::CommitFile;
use super::listing::{LOG_DIRECTORY, LogFile, commit_uri};
use super::snapshot::Snapshot;
use crate::error::{Result, optional};
use crate::storage::{CONCURRENT_REQUESTS, Stamp};

/// `None` if the log no longer continues from `base`: it has been cleaned up past it, or the table
/// has been recreated.
pub(crate) async fn commits_after(base: &Snapshot) -> Result<Option<Vec<Arc<CommitFile>>>> {
    let storage = base.storage();
    if !storage.is_local() {
        return by_listing(base).await;
    }
    // A disk lists slowly, and opens a file by name at once.
    let mut commits = Vec::new();
    while let Some(commit) =
        CommitFile::read(storage, base.version() + 1 + commits.len() as u64).await?
    {
        commits.push(commit);
    }
    // Cleanup goes oldest first, so if the base's commit is still there, no later one was deleted.
    // A checkpoint shows no such thing, since it may have been finished after the cleanup.
    if base.tail().is_empty()
        && optional(storage.info(&commit_uri(base.version())).await)?.is_none()
    {
        return by_listing(base).await;
    }
    Ok(is_unchanged(base).await?.then_some(commits))
}

async fn is_unchanged(base: &Snapshot) -> Result<bool> {
    let (uri, stamp) = base.last_file();
    Ok(optional(base.storage().info(&uri).await)?.is_some_and(|found| found.stamp == stamp))
}

/// One request if there is no new commit, and one more round for any number of them.
async fn by_listing(base: &Snapshot) -> Result<Option<Vec<Arc<CommitFile>>>> {
    let (storage, (uri, stamp)) = (base.storage(), base.last_file());
    let first = base.tail().last().map_or(base.version(), |commit| commit.first_version);
    let files = storage.list(LOG_DIRECTORY, &format!("{first:020}")).await?;
    // Some stores quote a stamp only outside listings.
    let bare = |stamp: &Stamp| stamp.as_ref().map(|stamp| stamp.replace('"', ""));
    let is_listed = files.iter().any(|(name, info)| {
        uri.ends_with(name) && info.as_ref().is_some_and(|info| bare(&info.stamp) == bare(&stamp))
    });
    if !is_listed && !is_unchanged(base).await? {
        return Ok(None);
    }
    let versions = files.iter().filter_map(|(name, _)| LogFile::named(name));
    let latest =
        versions.filter(|(_, kind)| *kind == LogFile::Commit).map(|(version, _)| version).max();
    let mut read = stream::iter(base.version() + 1..=latest.unwrap_or_default())
        .map(|version| CommitFile::read(storage, version))
        .buffered(CONCURRENT_REQUESTS);
    let mut commits = Vec::new();
    while let Some(found) = read.try_next().await? {
        let Some(commit) = found else { return Ok(None) };
        commits.push(commit);
    }
    Ok(Some(commits))
}
