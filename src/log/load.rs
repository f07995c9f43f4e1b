//! Builds a snapshot from nothing: list, pick a checkpoint, read the commits after it.

use std::sync::Arc;

use super::checkpoint::Checkpoint;
use super::commit_file::CommitFile;
use super::listing::{Listing, checkpoint_hint};
use super::snapshot::Snapshot;
use crate::error::{Error, ErrorKind, Result};
use crate::format::Version;
use crate::format::features::refusal;
use crate::storage::Storage;

#[derive(Clone, Copy, Default)]
pub(super) struct Wanted {
    /// The latest, if `None`.
    pub version: Option<Version>,
    /// Leaves out the checkpoints from this version on.
    pub checkpoint_before: Option<Version>,
}

pub(super) fn warn_of_fallback(storage: &Storage, error: &Error) {
    tracing::warn!("{}; reading older history instead", error.clone().in_table(&storage.name));
}

/// `None` if there is no table.
pub(super) async fn snapshot(storage: &Arc<Storage>, wanted: Wanted) -> Result<Option<Snapshot>> {
    let hint = checkpoint_hint(storage)
        .await
        .filter(|hint| wanted.version.is_none_or(|version| *hint <= version));
    if let Some(hint) = hint.filter(|_| wanted.checkpoint_before.is_none()) {
        let listing = Listing::from_version(storage, hint).await?;
        // Whatever is wrong, the full listing either gets around it or explains it better.
        if !listing.checkpoints.is_empty()
            && let Ok(Some(snapshot)) = from_listing(storage, &listing, wanted).await
        {
            return Ok(Some(snapshot));
        }
    }
    from_listing(storage, &Listing::from_version(storage, 0).await?, wanted).await
}

async fn from_listing(
    storage: &Arc<Storage>,
    listing: &Listing,
    wanted: Wanted,
) -> Result<Option<Snapshot>> {
    let Some(latest) = listing.latest() else {
        return if listing.has_v2_checkpoint {
            Err(refusal("read", "v2Checkpoint"))
        } else {
            Ok(None)
        };
    };
    let version = wanted.version.unwrap_or(latest);
    if version > latest {
        return Err(Error::not_found(format!(
            "there is no version {version}; the latest is {latest}"
        )));
    }
    if let Some(earliest) = listing.earliest().filter(|earliest| version < *earliest) {
        return Err(Error::not_found(format!(
            "version {version} has been cleaned out of the log; the earliest is {earliest}"
        )));
    }

    let (mut checkpoint, mut damage) = (None, None);
    let usable = |at: &Version| wanted.checkpoint_before.is_none_or(|limit| *at < limit);
    for (&at, parts) in listing.checkpoints.range(..=version).rev() {
        if !usable(&at) {
            continue;
        }
        match Checkpoint::open(storage, at, parts).await {
            Ok(opened) => {
                checkpoint = Some(Arc::new(opened));
                break;
            }
            Err(error) if error.kind() == ErrorKind::Corrupt => damage = damage.or(Some(error)),
            Err(error) => return Err(error),
        }
    }
    let first = checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.version + 1);
    let tail =
        CommitFile::read_all(storage, first..=version).await.map_err(|error| match &damage {
            Some(damage) => {
                error.context(format_args!("{damage}, and older history cannot replace it"))
            }
            None if listing.has_v2_checkpoint && !listing.commits.contains_key(&first) => {
                refusal("read", "v2Checkpoint")
            }
            None => error,
        })?;
    damage.inspect(|error| warn_of_fallback(storage, error));
    Snapshot::from_log(storage.clone(), checkpoint, tail).map(Some)
}
