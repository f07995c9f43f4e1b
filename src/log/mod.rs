//! The transaction log: listing, replay, checkpoints and snapshots.

pub(crate) mod append_queue;
#[cfg(feature = "engine")]
pub(crate) mod audit;
pub(crate) mod catch_up;
#[cfg(feature = "engine")]
pub(crate) mod changes;
mod checkpoint;
pub(crate) mod checksum;
mod cleanup;
pub(crate) mod commit_file;
pub(crate) mod file_rows;
pub(crate) mod file_set;
pub(crate) mod history;
pub(crate) mod listing;
mod load;
#[cfg(feature = "engine")]
pub(crate) mod references;
pub(crate) mod replay;
pub(crate) mod snapshot;
mod upkeep;

use std::cmp::Reverse;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use self::append_queue::AppendQueue;
use self::catch_up::commits_after;
use self::commit_file::CommitFile;
use self::listing::checkpoint_hint;
use self::load::Wanted;
use self::snapshot::Snapshot;
use crate::error::{Error, Result};
use crate::format::Version;
use crate::format::definition::Definition;
use crate::storage::Storage;

/// Which version of a table to read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum AsOf {
    /// The newest one.
    #[default]
    Latest,
    /// This one.
    Version(Version),
    /// The last one committed at or before this time.
    Timestamp(DateTime<Utc>),
}

/// A table's log, with the newest snapshot seen so far.
pub(crate) struct Log {
    pub storage: Arc<Storage>,
    /// Lines up this handle's committers, which would otherwise only lose to each other.
    pub commit_turn: tokio::sync::Mutex<()>,
    pub appends: AppendQueue,
    newest: Mutex<Option<Snapshot>>,
}

impl Log {
    pub fn new(storage: Storage) -> Self {
        Self {
            storage: Arc::new(storage),
            commit_turn: Default::default(),
            appends: AppendQueue::default(),
            newest: Mutex::new(None),
        }
    }

    /// Names this table in a result's error.
    pub fn named<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| error.in_table(&self.storage.name))
    }

    /// The latest snapshot, or `None` if there is no table.
    pub async fn latest_if_exists(&self) -> Result<Option<Snapshot>> {
        let known = self.newest.lock().clone();
        if let Some(known) = known
            && let Some(commits) = commits_after(&known).await?
        {
            let caught_up = known.advance(&commits)?;
            if commits.is_empty() || !self.has_newer_checkpoint(&caught_up).await {
                self.remember(&caught_up);
                return Ok(Some(caught_up));
            }
        }
        let loaded = load::snapshot(&self.storage, &Wanted::default()).await?;
        *self.newest.lock() = loaded.clone();
        Ok(loaded)
    }

    pub async fn snapshot(&self, as_of: AsOf) -> Result<Snapshot> {
        let version = match as_of {
            AsOf::Latest => return self.latest_if_exists().await?.ok_or_else(no_table),
            AsOf::Version(version) => version,
            AsOf::Timestamp(time) => {
                history::version_at(&self.latest_if_exists().await?.ok_or_else(no_table)?, time)
                    .await?
            }
        };
        load::snapshot(&self.storage, &Wanted { version: Some(version), ..Wanted::default() })
            .await?
            .ok_or_else(no_table)
    }

    /// Whether a long-lived handle should drop its tail for a checkpoint that another wrote.
    async fn has_newer_checkpoint(&self, snapshot: &Snapshot) -> bool {
        snapshot.tail().len() as u64 > snapshot.definition().properties.checkpoint_interval.max(100)
            && checkpoint_hint(&self.storage).await
                >= snapshot.tail().first().map(|commit| commit.version)
    }

    pub fn newest_version(&self) -> Option<Version> {
        self.newest.lock().as_ref().map(Snapshot::version)
    }

    #[cfg(feature = "engine")]
    pub fn newest_definition(&self) -> Option<Arc<Definition>> {
        self.newest.lock().as_ref().map(|snapshot| snapshot.definition().clone())
    }

    /// Of two snapshots of one version, the one with fewer commits to replay is kept.
    fn remember(&self, snapshot: &Snapshot) {
        let rank = |snapshot: &Snapshot| (snapshot.version(), Reverse(snapshot.tail().len()));
        let mut newest = self.newest.lock();
        if newest.as_ref().is_none_or(|known| rank(known) < rank(snapshot)) {
            *newest = Some(snapshot.clone());
        }
    }

    /// Takes in a commit that this handle has just made on `base`. This cannot fail, since an
    /// error would pass for a failed commit, whose files are deleted.
    pub fn committed(
        &self,
        base: Option<&Snapshot>,
        commit: CommitFile,
        definition: Arc<Definition>,
    ) -> Snapshot {
        let (checkpoint, tail) = base.map(Snapshot::sources).unwrap_or_default();
        let snapshot = Snapshot::new(
            self.storage.clone(),
            checkpoint,
            [tail, &[Arc::new(commit)]].concat(),
            definition,
        );
        self.remember(&snapshot);
        snapshot
    }
}

pub(crate) fn no_table() -> Error {
    Error::not_found(
        "there is no Delta table here (no _delta_log with a commit); check the location, or create it with a write",
    )
}
