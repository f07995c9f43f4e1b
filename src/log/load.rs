//! Builds a snapshot from nothing: list, pick a checkpoint, read the commits after it.

use std::sync::Arc;

use super::checkpoint::Checkpoint;
use super::commit_file::{CommitFile, Span, missing};
use super::listing::{Listing, checkpoint_hint};
use super::snapshot::Snapshot;
use crate::error::{Error, ErrorKind, Result};
use crate::format::Version;
use crate::storage::Storage;

const MAX_UNLISTED: usize = 100_000;

#[derive(Clone, Default)]
pub(super) struct Wanted {
    /// The latest, if `None`.
    pub version: Option<Version>,
    /// The first file of each checkpoint that is known to be damaged.
    pub damaged: Vec<String>,
}

/// The log files that make up one version.
pub(super) struct Segment {
    pub version: Version,
    pub checkpoint: Option<Arc<Checkpoint>>,
    /// Why a newer checkpoint was passed over.
    damage: Option<Error>,
}

pub(super) fn warn_of_fallback(storage: &Storage, error: &Error) {
    tracing::warn!("{}; reading older history instead", error.clone().in_table(&storage.name));
}

/// `None` if there is no table.
pub(super) async fn snapshot(storage: &Arc<Storage>, wanted: &Wanted) -> Result<Option<Snapshot>> {
    let hint = checkpoint_hint(storage)
        .await
        .filter(|hint| wanted.version.is_none_or(|version| *hint <= version));
    if let Some(hint) = hint.filter(|_| wanted.damaged.is_empty()) {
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
    wanted: &Wanted,
) -> Result<Option<Snapshot>> {
    let Some(segment) = Segment::find(storage, listing, wanted).await? else { return Ok(None) };
    let tail = async { CommitFile::read_all(storage, segment.spans(listing)?).await };
    let tail = segment.explained(storage, tail.await)?;
    Snapshot::from_log(storage.clone(), segment.checkpoint, tail).map(Some)
}

impl Segment {
    /// `None` if there is no table.
    pub async fn find(
        storage: &Storage,
        listing: &Listing,
        wanted: &Wanted,
    ) -> Result<Option<Self>> {
        let Some(latest) = listing.latest() else { return Ok(None) };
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
        let mut segment = Self { version, checkpoint: None, damage: None };
        for (&at, candidates) in listing.checkpoints.range(..=version).rev() {
            for parts in candidates {
                if wanted.damaged.contains(&parts[0]) {
                    continue;
                }
                match Checkpoint::open(storage, at, parts).await {
                    Ok(opened) => {
                        return Ok(Some(Self { checkpoint: Some(Arc::new(opened)), ..segment }));
                    }
                    Err(error) if error.kind() == ErrorKind::Corrupt => {
                        segment.damage = segment.damage.or(Some(error))
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(Some(segment))
    }

    /// The files after the checkpoint. A compaction file stands in only for commits that are gone,
    /// as some writers have compacted wrongly.
    pub fn spans(&self, listing: &Listing) -> Result<Vec<Span>> {
        let mut first = self.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.version + 1);
        let mut spans = Vec::new();
        while first <= self.version {
            let serves = |last: Version| {
                last <= self.version
                    && listing.commits.range(first..=last).count() as u64 <= last - first
            };
            let compacted =
                listing.compactions.iter().filter(|span| span.0 == first && serves(span.1));
            let last = compacted.map(|(_, last)| *last).max().unwrap_or(first);
            spans.push(first..=last);
            first = last + 1;
            // A listing may miss commits that are made meanwhile, but not this many: one is gone.
            if spans.len() > listing.commits.len() + listing.compactions.len() + MAX_UNLISTED {
                let gone = spans.iter().find(|span| {
                    span.start() == span.end() && !listing.commits.contains_key(span.start())
                });
                return Err(missing(gone.unwrap_or(&spans[0])));
            }
        }
        Ok(spans)
    }

    /// Adds to the outcome of reading the commits that they had to replace a checkpoint.
    pub fn explained<T>(&self, storage: &Storage, read: Result<T>) -> Result<T> {
        let Some(damage) = &self.damage else { return read };
        read.inspect(|_| warn_of_fallback(storage, damage)).map_err(|error| {
            error.context(format_args!("{damage}, and older history cannot replace it"))
        })
    }
}
