//! One JSON commit, read from the log.

use std::ops::RangeInclusive;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::listing::commit_uri;
use crate::error::{Error, ErrorKind, Result, optional};
use crate::format::Version;
use crate::format::action::Actions;
use crate::storage::{CONCURRENT_REQUESTS, Stamp, Storage, task};

/// Beyond this size a commit is worth parsing on another thread.
const LARGE_COMMIT_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub(crate) struct CommitFile {
    pub version: Version,
    pub actions: Actions,
    pub stamp: Stamp,
}

impl CommitFile {
    pub async fn read(storage: &Storage, version: Version) -> Result<Option<Arc<Self>>> {
        let uri = commit_uri(version);
        let found = optional(storage.read(&uri).await).map_err(|error| error.context(&uri))?;
        let Some((bytes, info)) = found else { return Ok(None) };
        let parsed = match bytes.len() {
            ..LARGE_COMMIT_BYTES => Actions::parse(&bytes),
            _ => task::compute(move || Actions::parse(&bytes)).await,
        };
        let actions = parsed.map_err(|error| {
            Error::new(
                ErrorKind::Corrupt,
                format!("the log file {uri} is damaged ({error}); restore it from a backup"),
            )
        })?;
        Ok(Some(Arc::new(Self { version, actions, stamp: info.stamp })))
    }

    /// Reads by name, not from a listing, which can miss a file that is created meanwhile.
    pub(super) async fn read_all(
        storage: &Storage,
        versions: RangeInclusive<Version>,
    ) -> Result<Vec<Arc<Self>>> {
        let read = |version| async move {
            Self::read(storage, version).await?.ok_or_else(|| {
                Error::corrupt(format!(
                    "the log file {} is missing; restore it from a backup",
                    commit_uri(version)
                ))
            })
        };
        stream::iter(versions).map(read).buffered(CONCURRENT_REQUESTS).try_collect().await
    }
}
