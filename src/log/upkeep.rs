//! When checkpoints are written, and what follows them.

use std::sync::Arc;

use super::checkpoint::state::{State, Tail};
use super::checkpoint::{self, Checkpoint};
use super::cleanup::clean_up;
use super::commit_file::CommitFile;
use super::listing::{Listing, checkpoint_uri};
use super::load::{Segment, Wanted, despite_cleanup, spans, warn_of_fallback};
use super::snapshot::Snapshot;
use super::{Log, no_table};
use crate::error::{ErrorKind, Result, optional};
use crate::format::Version;

/// A checkpoint is due early once the commits after the last one hold this many file actions.
const LARGE_TAIL_ACTIONS: usize = 5_000;

impl Log {
    pub async fn checkpoint_if_due(&self, snapshot: &Snapshot) -> Result<()> {
        let (version, interval) =
            (snapshot.version(), snapshot.definition().properties.checkpoint_interval);
        let actions: usize =
            snapshot.tail().iter().map(|c| c.actions.adds.len() + c.actions.removes.len()).sum();
        let rows =
            snapshot.checkpoint().map_or(0, |c| c.file_sets.iter().map(|set| set.len()).sum());
        let on_interval = version > 0 && version.is_multiple_of(interval);
        if !on_interval && actions < LARGE_TAIL_ACTIONS.max(rows / 4) {
            return Ok(());
        }
        let (checkpoint, tail) = snapshot.sources();
        let state = State::read(&self.storage, checkpoint, Tail::Loaded(tail.to_vec())).await?;
        match self.write_checkpoint(state, false).await {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                self.checkpoint(Some(version)).await.map(drop)
            }
            written => written,
        }
    }

    /// Checkpoints a version, by default the latest, replacing a checkpoint of it that is damaged.
    pub async fn checkpoint(&self, version: Option<Version>) -> Result<Version> {
        let attempt = async || {
            let listing = Listing::from_version(&self.storage, 0).await?;
            despite_cleanup(&self.storage, listing, |listing| {
                self.checkpoint_listed(version, listing)
            })
            .await
        };
        match attempt().await {
            // A damaged one may have landed since the listing. Once it is listed, it is replaced.
            Err(error) if error.kind() == ErrorKind::Corrupt => attempt().await,
            done => done,
        }
    }

    async fn checkpoint_listed(
        &self,
        version: Option<Version>,
        listing: Arc<Listing>,
    ) -> Result<Version> {
        let (mut wanted, mut first_damage) = (Wanted { version, ..Wanted::default() }, None);
        loop {
            let segment =
                Segment::find(&self.storage, &listing, &wanted).await?.ok_or_else(no_table)?;
            match (self.checkpoint_segment(&segment, &listing).await, &segment.checkpoint) {
                (Ok(()), _) => {
                    first_damage.inspect(|error| warn_of_fallback(&self.storage, error));
                    return Ok(segment.version);
                }
                (Err(error), Some(damaged)) if error.kind() == ErrorKind::Corrupt => {
                    wanted.damaged.push(damaged.identity.0.clone());
                    first_damage.get_or_insert(error);
                }
                (Err(error), _) => {
                    return Err(first_damage
                        .filter(|_| error.kind() == ErrorKind::Corrupt)
                        .unwrap_or(error));
                }
            }
        }
    }

    async fn checkpoint_segment(&self, segment: &Segment, listing: &Listing) -> Result<()> {
        let (storage, checkpoint) = (&self.storage, segment.checkpoint.clone());
        let state = async {
            let spans = spans(listing, segment.checkpoint_version(), segment.version)?;
            // Only reading a compaction file whole shows whether it is sound.
            let tail = match spans.iter().all(|span| span.start() == span.end()) {
                true => Tail::Stored(spans),
                false => Tail::Loaded(CommitFile::read_all(storage, spans).await?),
            };
            State::read(storage, checkpoint, tail).await
        };
        let state = segment.explained(storage, state.await)?;
        if let Some(present) = segment.checkpoint.as_ref().filter(|c| c.version == segment.version)
        {
            present.verify().await?;
            if state.outline.protocol().check_known_to_writer().is_ok() {
                self.clean_up(&state.outline).await;
            }
            return Ok(());
        }
        let is_damaged = listing.checkpoints.contains_key(&segment.version)
            && optional(storage.info(&checkpoint_uri(segment.version)).await)?.is_some();
        self.write_checkpoint(state, is_damaged).await
    }

    async fn write_checkpoint(&self, state: State, replace: bool) -> Result<()> {
        let (version, definition) = (state.outline.version(), state.outline.definition().clone());
        checkpoint::write::write(state, replace).await?;
        tracing::debug!(version, "wrote a checkpoint");
        let uri = checkpoint_uri(version);
        let written = Checkpoint::open(&self.storage, version, std::slice::from_ref(&uri)).await;
        if written.is_err() && optional(self.storage.info(&uri).await)?.is_none() {
            // A newer one has made it needless already, and cleanup has taken it.
            return Ok(());
        }
        let written = written?;
        let rebased =
            Snapshot::new(self.storage.clone(), Some(Arc::new(written)), Vec::new(), definition);
        self.remember(&rebased);
        self.clean_up(&rebased).await;
        Ok(())
    }

    /// The next checkpoint tries again.
    async fn clean_up(&self, latest: &Snapshot) {
        if let Err(error) = self.named(clean_up(latest).await) {
            tracing::warn!("{error}; expired log files were not deleted");
        }
    }
}
