//! One JSON commit, or a compaction file of several, read from the log.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Map, Value as Json};

use super::listing::{commit_uri, compaction_uri};
use crate::error::{Error, Result, optional};
use crate::format::Version;
use crate::format::action::{Action, Actions};
use crate::storage::{CONCURRENT_REQUESTS, Stamp, Storage, task};

/// Beyond this size a commit is worth parsing on another thread.
const LARGE_COMMIT_BYTES: usize = 256 << 10;

/// The versions that one file of the log covers.
pub(super) type Span = RangeInclusive<Version>;

pub(super) fn uri_of(span: &Span) -> String {
    let (first, last) = (*span.start(), *span.end());
    if first == last { commit_uri(first) } else { compaction_uri(first, last) }
}

pub(super) fn missing(span: &Span) -> Error {
    Error::corrupt(format!("the log file {} is missing; restore it from a backup", uri_of(span)))
}

/// The actions in `bytes`, which are whole lines of the file `uri`.
pub(super) async fn parse(bytes: Bytes, uri: &str) -> Result<Actions> {
    let parsed = match bytes.len() {
        ..LARGE_COMMIT_BYTES => Actions::parse(&bytes),
        _ => task::compute(move || Actions::parse(&bytes)).await,
    };
    parsed.map_err(|error| {
        Error::corrupt(format!("the log file {uri} is damaged ({error}); restore it from a backup"))
    })
}

#[derive(Debug)]
pub(crate) struct CommitFile {
    /// The same as `version`, except in a compaction file.
    pub first_version: Version,
    pub version: Version,
    pub actions: Actions,
    pub stamp: Stamp,
}

impl CommitFile {
    pub fn new(version: Version, actions: Actions, stamp: Stamp) -> Self {
        Self { first_version: version, version, actions, stamp }
    }

    pub(super) fn uri(&self) -> String {
        uri_of(&(self.first_version..=self.version))
    }

    pub async fn read(storage: &Storage, version: Version) -> Result<Option<Arc<Self>>> {
        Self::read_span(storage, &(version..=version)).await
    }

    async fn read_span(storage: &Storage, span: &Span) -> Result<Option<Arc<Self>>> {
        let uri = uri_of(span);
        let found =
            optional(storage.read_lines(&uri).await).map_err(|error| error.context(&uri))?;
        let Some((bytes, info)) = found else { return Ok(None) };
        let commit = Self::new(*span.end(), parse(bytes, &uri).await?, info.stamp);
        if span.start() != span.end() {
            let removed: HashSet<_> =
                commit.actions.removes.iter().map(|file| file.key()).collect();
            if let Some(file) =
                commit.actions.adds.iter().find(|file| removed.contains(&file.key()))
            {
                return Err(Error::corrupt(format!(
                    "the log file {uri} both adds and removes {}, in no known order; restore its commits from a backup",
                    file.path
                )));
            }
        }
        Ok(Some(Arc::new(Self { first_version: *span.start(), ..commit })))
    }

    /// Reads by name, not from a listing, which can miss a file that is created meanwhile.
    pub(super) async fn read_all(storage: &Storage, spans: Vec<Span>) -> Result<Vec<Arc<Self>>> {
        let read = |span: Span| async move {
            Self::read_span(storage, &span).await?.ok_or_else(|| missing(&span))
        };
        stream::iter(spans).map(read).buffered(CONCURRENT_REQUESTS).try_collect().await
    }

    /// The time that the commit records, under in-commit timestamps.
    pub fn in_commit_timestamp(&self) -> Option<i64> {
        in_commit_timestamp(&self.actions.info)
    }
}

pub(super) fn in_commit_timestamp(info: &Map<String, Json>) -> Option<i64> {
    info.get(IN_COMMIT_TIMESTAMP)?.as_i64()
}

/// A commit's `commitInfo`. Writers put it first, so the rest of a large commit is seldom read.
pub(super) async fn read_info(
    storage: &Storage,
    version: Version,
) -> Result<Option<Map<String, Json>>> {
    let first_info = |start: &[u8]| {
        let first = serde_json::Deserializer::from_slice(start).into_iter::<Action>().next()?;
        first.ok()?.commit_info?.as_object().cloned()
    };
    let (uri, mut found) = (commit_uri(version), None);
    let is_enough = |start: &[u8]| {
        start.len() >= LARGE_COMMIT_BYTES
            && found.get_or_insert_with(|| first_info(start)).is_some()
    };
    let read = optional(storage.read_lines_until(&uri, is_enough).await);
    match (read.map_err(|error| error.context(&uri))?, found.flatten()) {
        (Some((bytes, _)), None) => Ok(Some(parse(bytes, &uri).await?.info)),
        (_, found) => Ok(found),
    }
}

/// The fields of `commitInfo` with the commit's time, and by which a writer recognises its own.
pub(crate) const IN_COMMIT_TIMESTAMP: &str = "inCommitTimestamp";
pub(crate) const COMMIT_ID: &str = "txnId";
