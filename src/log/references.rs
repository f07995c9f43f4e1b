//! The files that the log refers to, and which of them recent versions need.

use futures::{StreamExt, TryStreamExt, stream};

use super::checkpoint::Detail;
use super::checkpoint::state::{State, Tail};
use super::commit_file::CommitFile;
use super::listing::Listing;
use super::snapshot::Snapshot;
use crate::error::{Error, Result};
use crate::format::Version;
use crate::format::action::{Actions, DeletionVector};
use crate::storage::CONCURRENT_REQUESTS;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Need {
    /// Only versions before the cutoff have it.
    Expired,
    /// A version since then has it.
    Retained,
    Live,
}

fn visit_file(
    uri: &str,
    vector: Option<&DeletionVector>,
    need: Need,
    visit: &mut impl FnMut(&str, Need),
) -> Result<()> {
    visit(uri, need);
    let stored = vector.map(DeletionVector::location).transpose()?.flatten();
    stored.inspect(|(uri, _)| visit(uri, need));
    Ok(())
}

/// Calls `visit` with the URI of every data, vector and change file of a commit. Unless it
/// `is_recent`, the versions that have its removed files and its changes have expired.
pub(crate) fn visit_commit(
    actions: &Actions,
    is_recent: bool,
    visit: &mut impl FnMut(&str, Need),
) -> Result<()> {
    let need = if is_recent { Need::Retained } else { Need::Expired };
    for file in &actions.adds {
        visit_file(&file.path, file.deletion_vector.as_ref(), need, visit)?;
    }
    for file in &actions.removes {
        visit_file(&file.path, file.deletion_vector.as_ref(), need, visit)?;
    }
    actions.change_files.iter().for_each(|file| visit(&file.path, need));
    Ok(())
}

impl Snapshot {
    /// Calls `visit`, perhaps several times, with every file that this version or its tombstones name,
    /// or a commit since `since_ms`. It gives the version that was the latest at `cutoff_ms`.
    pub(crate) async fn visit_references(
        &self,
        (since_ms, cutoff_ms): (i64, i64),
        visit: &mut (impl FnMut(&str, Need) + Send),
    ) -> Result<Version> {
        // This also holds the log against its checksum, and gets around a damaged checkpoint.
        let live_files = self.with_files(|index| async move { Ok(index.len()) }).await?;
        let (storage, (checkpoint, tail)) = (self.storage(), self.sources());
        let mut state = State::read(storage, checkpoint, Tail::Loaded(tail.to_vec()))
            .await?
            .file_actions(Detail::Identity);
        let mut seen = 0;
        while let Some(Actions { adds, removes, .. }) = state.try_next().await? {
            seen += adds.len();
            for file in adds {
                visit_file(&file.path, file.deletion_vector.as_ref(), Need::Live, visit)?;
            }
            for file in removes {
                let need = if file.deletion_timestamp > Some(cutoff_ms) {
                    Need::Retained
                } else {
                    Need::Expired
                };
                visit_file(&file.path, file.deletion_vector.as_ref(), need, visit)?;
            }
        }
        if seen != live_files {
            return Err(Error::corrupt("its checkpoint reads differently each time; run verify"));
        }

        // A tombstone may have been dropped, or be dated long before its commit.
        let times = Listing::with_times(storage, 0).await?.commits;
        let first_after = |ms: i64| {
            let mut times = times.range(..=self.version());
            times
                .find(|(_, at)| **at > Some(ms))
                .map_or(self.version() + 1, |(version, _)| *version)
        };
        let first_recent = first_after(cutoff_ms);
        let read = |version| async move {
            match tail.binary_search_by_key(&version, |commit| commit.first_version) {
                Ok(at) if tail[at].version == version => Ok(Some(tail[at].clone())),
                _ => CommitFile::read(storage, version).await,
            }
        };
        let versions = first_after(since_ms.min(cutoff_ms))..=self.version();
        let mut commits =
            stream::iter(versions.clone()).map(read).buffered(CONCURRENT_REQUESTS).boxed();
        let mut earliest = first_recent.saturating_sub(1);
        for version in versions {
            match commits.try_next().await?.flatten() {
                Some(commit) => visit_commit(&commit.actions, version >= first_recent, visit)?,
                // What it removed is not known, so no version before it can be vouched for.
                None => earliest = earliest.max(version),
            }
        }
        Ok(earliest)
    }
}
