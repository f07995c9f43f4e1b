//! One version of a table.

use std::collections::BTreeMap;
use std::fmt;
use std::future::Future;
use std::sync::Arc;

use tokio::sync::OnceCell;

use super::checkpoint::Checkpoint;
use super::checksum::{self, Size};
use super::commit_file::CommitFile;
use super::load::{self, Wanted};
use super::replay::{FileIndex, Totals};
use crate::error::{Error, ErrorKind, Result};
use crate::format::action::{Actions, DataFile, Protocol};
use crate::format::definition::Definition;
use crate::format::schema::Schema;
use crate::format::{Version, clustering};
use crate::storage::{Stamp, Storage};
use parking_lot::Mutex;

/// A table as it stood at one version. It never changes, and is cheap to clone.
///
/// It starts with the schema and protocol only. File lists and statistics are loaded, a column at
/// a time, by the first [scan](Snapshot::scan) that needs them.
#[derive(Clone)]
pub struct Snapshot(Arc<State>);

struct State {
    storage: Arc<Storage>,
    version: Version,
    definition: Arc<Definition>,
    checkpoint: Option<Arc<Checkpoint>>,
    /// The commits after the checkpoint.
    tail: Vec<Arc<CommitFile>>,
    files: OnceCell<Arc<FileIndex>>,
    /// What the version's checksum says, once that has been looked for.
    size: Mutex<Option<Option<Size>>>,
    /// The same version, rebuilt because the checkpoint turned out to be damaged.
    rebuilt: OnceCell<Snapshot>,
}

impl Snapshot {
    pub(super) fn new(
        storage: Arc<Storage>,
        checkpoint: Option<Arc<Checkpoint>>,
        tail: Vec<Arc<CommitFile>>,
        definition: Arc<Definition>,
    ) -> Self {
        let version =
            tail.last().map(|commit| commit.version).or(checkpoint.as_ref().map(|c| c.version));
        let version = version.expect("a snapshot has a checkpoint or a commit");
        let (files, size, rebuilt) = Default::default();
        Self(Arc::new(State {
            storage,
            version,
            definition,
            checkpoint,
            tail,
            files,
            size,
            rebuilt,
        }))
    }

    /// Takes the definition from the newest protocol and metadata.
    pub(super) fn from_log(
        storage: Arc<Storage>,
        checkpoint: Option<Arc<Checkpoint>>,
        tail: Vec<Arc<CommitFile>>,
    ) -> Result<Self> {
        let sources = || newest_first(&checkpoint, &tail);
        let lacks = |action| Error::corrupt(format!("the log has no {action} action"));
        let protocol =
            sources().find_map(|a| a.protocol.clone()).ok_or_else(|| lacks("protocol"))?;
        let metadata =
            sources().find_map(|a| a.metadata.clone()).ok_or_else(|| lacks("metaData"))?;
        let definition =
            Definition::from_log(protocol, metadata, domain_in(sources(), clustering::DOMAIN))?;
        Ok(Self::new(storage, checkpoint, tail, Arc::new(definition)))
    }

    /// The checkpoint and commits to build later versions on.
    pub(super) fn sources(&self) -> (Option<Arc<Checkpoint>>, &[Arc<CommitFile>]) {
        match self.0.rebuilt.get() {
            Some(rebuilt) => rebuilt.sources(),
            None => (self.0.checkpoint.clone(), self.tail()),
        }
    }

    /// The snapshot after `commits`, which follow this version.
    pub(crate) fn advance(&self, commits: &[Arc<CommitFile>]) -> Result<Self> {
        if commits.is_empty() {
            return Ok(self.clone());
        }
        let (storage, (checkpoint, tail)) = (self.storage().clone(), self.sources());
        let tail = [tail, commits].concat();
        if commits.iter().any(|c| c.actions.redefine()) {
            return Self::from_log(storage, checkpoint, tail);
        }
        Ok(Self::new(storage, checkpoint, tail, self.definition().clone()))
    }

    /// The version number.
    pub fn version(&self) -> Version {
        self.0.version
    }

    /// The columns, partition columns included.
    pub fn schema(&self) -> &Schema {
        &self.0.definition.schema
    }

    /// The names of the partition columns.
    pub fn partition_columns(&self) -> Vec<String> {
        self.0.definition.partition_columns()
    }

    /// What readers and writers must implement.
    pub fn protocol(&self) -> &Protocol {
        &self.0.definition.protocol
    }

    /// The table's properties.
    pub fn properties(&self) -> &BTreeMap<String, String> {
        &self.0.definition.metadata.configuration
    }

    /// The id that the table was given when it was created.
    pub fn id(&self) -> &str {
        &self.0.definition.metadata.id
    }

    /// The last transaction version that the application `app_id` committed.
    pub fn app_version(&self, app_id: &str) -> Option<i64> {
        let mut transactions =
            newest_first(&self.0.checkpoint, self.tail()).flat_map(|a| &a.transactions);
        transactions.find(|txn| txn.app_id == app_id).map(|txn| txn.version)
    }

    /// The configuration of a metadata domain, such as one that
    /// [`Transaction::set_domain`](crate::Transaction::set_domain) stored.
    pub fn domain(&self, name: &str) -> Option<&str> {
        domain_in(newest_first(&self.0.checkpoint, self.tail()), name)
    }

    /// Each domain's name and configuration.
    #[cfg(feature = "engine")]
    pub(crate) fn domains(&self) -> impl Iterator<Item = (String, String)> {
        self.table_actions().domains.into_iter().map(|domain| (domain.domain, domain.configuration))
    }

    /// The names of the columns that the table is clustered by, with dots between nested names.
    pub fn clustering_columns(&self) -> Vec<String> {
        self.0.definition.clustering.iter().flatten().map(|leaf| leaf.path.join(".")).collect()
    }

    /// What the table is for, as its `COMMENT` says.
    pub fn description(&self) -> Option<&str> {
        self.0.definition.metadata.description.as_deref()
    }

    /// Counts files, bytes and rows from the log alone.
    pub async fn totals(&self) -> Result<Totals> {
        self.with_files(|index| async move { index.totals(self.definition()).await }).await
    }

    pub(crate) async fn live_files(&self) -> Result<Vec<Arc<DataFile>>> {
        self.with_files(|index| async move { index.files().await }).await
    }

    /// The commits after the checkpoint, and their adds and removes.
    #[cfg(feature = "engine")]
    pub(crate) fn tail_size(&self) -> (u64, u64) {
        let actions = self
            .tail()
            .iter()
            .map(|commit| commit.actions.adds.len() + commit.actions.removes.len());
        (self.tail().len() as u64, actions.sum::<usize>() as u64)
    }

    pub(crate) fn storage(&self) -> &Arc<Storage> {
        &self.0.storage
    }

    pub(crate) fn definition(&self) -> &Arc<Definition> {
        &self.0.definition
    }

    pub(super) fn tail(&self) -> &[Arc<CommitFile>] {
        &self.0.tail
    }

    pub(super) fn checkpoint(&self) -> Option<&Checkpoint> {
        self.0.rebuilt.get().unwrap_or(self).0.checkpoint.as_deref()
    }

    /// The log file that brings the table to this version.
    pub(super) fn last_file(&self) -> (String, Stamp) {
        match (self.tail().last(), &self.0.checkpoint) {
            (Some(commit), _) => (commit.uri(), commit.stamp.clone()),
            (None, checkpoint) => {
                checkpoint.as_ref().expect("a snapshot without commits has one").identity.clone()
            }
        }
    }

    pub(super) async fn recorded_size(&self) -> Option<Size> {
        if let Some(known) = *self.0.size.lock() {
            return known;
        }
        let size = checksum::size_in(self, checksum::fetch(self.storage(), self.version()).await);
        *self.0.size.lock().get_or_insert(size)
    }

    pub(super) fn record_size(&self, size: Option<Size>) {
        *self.0.size.lock() = Some(size);
    }

    /// The actions in force that are not about files.
    pub(super) fn table_actions(&self) -> Actions {
        let (mut transactions, mut domains) = (BTreeMap::new(), BTreeMap::new());
        for actions in newest_first(&self.0.checkpoint, self.tail()).rev() {
            transactions.extend(actions.transactions.iter().map(|txn| (&txn.app_id, txn)));
            domains.extend(actions.domains.iter().map(|domain| (&domain.domain, domain)));
        }
        Actions {
            protocol: Some(self.protocol().clone()),
            metadata: Some(self.0.definition.metadata.clone()),
            transactions: transactions.into_values().cloned().collect(),
            domains: domains.into_values().filter(|domain| !domain.removed).cloned().collect(),
            ..Actions::default()
        }
    }

    /// Runs `work` on the live files. Since a checkpoint is read lazily, its damage may only show
    /// here; `work` then runs again on older history.
    pub(crate) async fn with_files<T, F>(&self, work: impl Fn(Arc<FileIndex>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let (mut snapshot, mut wanted) =
            (self, Wanted { version: Some(self.version()), ..Wanted::default() });
        let error = loop {
            let State { storage, checkpoint, tail, files, rebuilt, .. } = &*snapshot.0;
            if let Some(rebuilt) = rebuilt.get() {
                snapshot = rebuilt;
                continue;
            }
            let index = files.get_or_try_init(|| async {
                let (index, recorded) = futures::join!(
                    FileIndex::replay(checkpoint.clone(), tail),
                    snapshot.recorded_size()
                );
                index.and_then(|index| {
                    checksum::verify(snapshot, recorded, index.len()).map(|()| Arc::new(index))
                })
            });
            let error = match async { work(index.await?.clone()).await }.await {
                Ok(done) => return Ok(done),
                Err(error) => error,
            };
            let Some(damaged) = checkpoint.as_ref().filter(|_| error.kind() == ErrorKind::Corrupt)
            else {
                break error;
            };
            wanted.damaged.push(damaged.identity.0.clone());
            let Ok(Some(older)) = load::snapshot(storage, &wanted).await else { break error };
            load::warn_of_fallback(storage, &error);
            let _ = rebuilt.set(older);
        };
        Err(error.in_table(&self.0.storage.name))
    }
}

fn domain_in<'a>(newest_first: impl Iterator<Item = &'a Actions>, name: &str) -> Option<&'a str> {
    let latest =
        newest_first.flat_map(|actions| &actions.domains).find(|domain| domain.domain == name)?;
    (!latest.removed).then_some(&latest.configuration)
}

fn newest_first<'a>(
    checkpoint: &'a Option<Arc<Checkpoint>>,
    tail: &'a [Arc<CommitFile>],
) -> impl DoubleEndedIterator<Item = &'a Actions> {
    tail.iter()
        .rev()
        .map(|commit| &commit.actions)
        .chain(checkpoint.iter().map(|checkpoint| &checkpoint.actions))
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot")
            .field("table", &self.0.storage.name)
            .field("version", &self.0.version)
            .finish()
    }
}
