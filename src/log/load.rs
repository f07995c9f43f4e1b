//! Builds a snapshot from nothing: list, pick a checkpoint, read the commits after it.

use std::pin::pin;
use std::sync::Arc;

use futures::future::{Either, maybe_done, select};
use futures::join;

use super::checkpoint::Checkpoint;
use super::checksum;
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
    // From a store, the whole listing is asked for at once, in case that there is no hint.
    let mut whole = pin!(maybe_done(Listing::from_version(storage, 0)));
    let hint = match storage.is_local() {
        true => checkpoint_hint(storage).await,
        false => match select(pin!(checkpoint_hint(storage)), whole.as_mut()).await {
            Either::Left((hint, _)) => hint,
            Either::Right(((), _)) => None,
        },
    };
    let hint = hint.filter(|hint| wanted.version.is_none_or(|version| *hint <= version));
    if let Some(hint) = hint.filter(|_| wanted.damaged.is_empty()) {
        let rest = Listing::from_version(storage, hint);
        let listing = match storage.is_local() {
            true => rest.await?,
            false => match select(whole.as_mut(), pin!(rest)).await {
                Either::Left(_) => Listing::default(),
                Either::Right((rest, _)) => rest?,
            },
        };
        // Whatever is wrong, the full listing either gets around it or explains it better.
        if !listing.checkpoints.is_empty() {
            if let Ok(Some(snapshot)) = from_listing(storage, &listing, wanted).await {
                return Ok(Some(snapshot));
            }
            // One that was left half done meanwhile could miss both the old files and the new.
            whole.set(maybe_done(Listing::from_version(storage, 0)));
        }
    }
    whole.as_mut().await;
    let listing = whole.take_output().expect("it has been awaited")?;
    despite_cleanup(storage, listing, |listing| async move {
        from_listing(storage, &listing, wanted).await
    })
    .await
}

/// Runs `read` again for as long as its failure may be that cleanup has deleted what was listed.
pub(super) async fn despite_cleanup<T, F: Future<Output = Result<T>>>(
    storage: &Storage,
    listing: Listing,
    read: impl Fn(Arc<Listing>) -> F,
) -> Result<T> {
    let mut listing = Arc::new(listing);
    loop {
        let error = match read(listing.clone()).await {
            Err(error) if error.kind() == ErrorKind::Corrupt => error,
            other => return other,
        };
        let fresh = Listing::from_version(storage, 0).await?;
        if !listing.has_more_than(&fresh) {
            return Err(error);
        }
        listing = Arc::new(fresh);
    }
}

async fn from_listing(
    storage: &Arc<Storage>,
    listing: &Listing,
    wanted: &Wanted,
) -> Result<Option<Snapshot>> {
    let Some(version) = Segment::version_in(listing, wanted)? else { return Ok(None) };
    let tail_after = |checkpoint| async move {
        CommitFile::read_all(storage, spans(listing, checkpoint, version)?).await
    };
    // The newest checkpoint is nearly always sound, so the rest is read alongside it.
    let newest = listing.checkpoints.range(..=version).next_back().map(|(at, _)| *at);
    let checksum = async {
        if storage.is_local() { None } else { Some(checksum::fetch(storage, version).await) }
    };
    let (segment, mut tail, checksum) =
        join!(Segment::find(storage, listing, wanted), tail_after(newest), checksum);
    let Some(segment) = segment? else { return Ok(None) };
    if segment.checkpoint_version() != newest {
        tail = tail_after(segment.checkpoint_version()).await;
    }
    let tail = segment.explained(storage, tail)?;
    tracing::debug!(
        table = storage.name,
        version,
        checkpoint = segment.checkpoint_version(),
        commits = tail.len(),
        "read the log"
    );
    let snapshot = Snapshot::from_log(storage.clone(), segment.checkpoint, tail)?;
    checksum
        .into_iter()
        .for_each(|bytes| snapshot.record_size(checksum::size_in(&snapshot, bytes)));
    Ok(Some(snapshot))
}

impl Segment {
    /// `None` if there is no table.
    fn version_in(listing: &Listing, wanted: &Wanted) -> Result<Option<Version>> {
        let Some(latest) = listing.latest() else { return Ok(None) };
        let version = wanted.version.unwrap_or(latest);
        if version > latest {
            return Err(Error::not_found(format!(
                "there is no version {version}; the latest is {latest}"
            )));
        }
        // A checkpoint that was finished after a cleanup stands alone, before the oldest commit.
        let first_commit = listing.commits.keys().next().copied().filter(|_| {
            listing.compactions.is_empty() && !listing.checkpoints.contains_key(&version)
        });
        if let Some(earliest) =
            listing.earliest().max(first_commit).filter(|earliest| version < *earliest)
        {
            return Err(Error::not_found(format!(
                "version {version} has been cleaned out of the log; the earliest is {earliest}"
            )));
        }
        Ok(Some(version))
    }

    /// `None` if there is no table.
    pub async fn find(
        storage: &Storage,
        listing: &Listing,
        wanted: &Wanted,
    ) -> Result<Option<Self>> {
        let Some(version) = Self::version_in(listing, wanted)? else { return Ok(None) };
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

    pub fn checkpoint_version(&self) -> Option<Version> {
        self.checkpoint.as_ref().map(|checkpoint| checkpoint.version)
    }

    /// Adds to the outcome of reading the commits that they had to replace a checkpoint.
    pub fn explained<T>(&self, storage: &Storage, read: Result<T>) -> Result<T> {
        let Some(damage) = &self.damage else { return read };
        read.inspect(|_| warn_of_fallback(storage, damage)).map_err(|error| {
            error.context(format_args!("{damage}, and older history cannot replace it"))
        })
    }
}

/// The files after the checkpoint. A compaction file stands in only for commits that are gone,
/// as some writers have compacted wrongly.
pub(super) fn spans(
    listing: &Listing,
    checkpoint: Option<Version>,
    version: Version,
) -> Result<Vec<Span>> {
    let mut first = checkpoint.map_or(0, |at| at + 1);
    let mut spans = Vec::new();
    while first <= version {
        let serves = |last: Version| {
            last <= version && listing.commits.range(first..=last).count() as u64 <= last - first
        };
        let compacted = listing.compactions.iter().filter(|span| span.0 == first && serves(span.1));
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
