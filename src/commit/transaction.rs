//! A transaction that the caller drives by hand.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};

use super::run::{Outcome, Statement, run};
use super::staged::{AppVersion, Staged};
use crate::error::{Error, ErrorKind, Result};
use crate::format::action::{DataFile, DomainMetadata};
use crate::format::features::DOMAIN_METADATA;
use crate::format::partition;
use crate::log::snapshot::Snapshot;
use crate::log::{AsOf, Log};
use crate::scan::plan::ScanPlan;
use crate::scan::predicate::Predicate;
use crate::storage::CONCURRENT_REQUESTS;

/// Adds and removes files in one atomic, serializable commit. Made by
/// [`Table::transaction`](crate::Table::transaction).
///
/// ```
/// # use lakebed::{DataType, Field, Schema, Table, col};
/// # #[tokio::main] async fn main() -> lakebed::Result<()> {
/// # let directory = tempfile::tempdir()?;
/// # let schema = Schema::new([Field::new("day", DataType::Date), Field::new("n", DataType::Long)]);
/// # let table = Table::create(directory.path(), schema).partition_by(["day"]).await?;
/// let mut transaction = table.transaction().await?;
/// for split in transaction.scan(col("day").lt("2020-01-01")).await?.splits {
///     transaction.remove_file(split.file);
/// }
/// transaction.set_operation("DELETE");
/// assert_eq!(transaction.commit().await?.version, 1);
/// # Ok(()) }
/// ```
#[must_use = "a transaction changes nothing until it is committed"]
pub struct Transaction {
    log: Arc<Log>,
    snapshot: Snapshot,
    started_ms: i64,
    app: Option<AppVersion>,
    staged: Staged,
}

impl Transaction {
    pub(crate) async fn begin(log: Arc<Log>) -> Result<Self> {
        let started_ms = log.storage.now_ms();
        let snapshot = log.snapshot(AsOf::Latest).await?;
        let mut staged =
            Staged::new(Some(snapshot.clone()), snapshot.definition().clone(), "Manual Update");
        staged.is_manual = true;
        Ok(Self { log, snapshot, started_ms, app: None, staged })
    }

    /// The version that the transaction started on. Scans of it are not recorded as reads.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Plans a scan and records it: the commit fails if another one has since added or removed
    /// rows that may meet `predicate`.
    pub async fn scan(&mut self, predicate: Predicate) -> Result<ScanPlan> {
        self.staged.read(&self.snapshot, predicate).await
    }

    /// Adds a Parquet file that is already in storage. Its columns, statistics and constraints are
    /// taken on trust; [`Table::write_files`](crate::Table::write_files) makes such files.
    pub fn add_file(&mut self, file: impl Into<Arc<DataFile>>) {
        let mut file = file.into();
        // A file that was read from a log carries the flag and the row ids of the commit that added it.
        if !file.data_change || file.base_row_id.or(file.default_row_commit_version).is_some() {
            let file = Arc::make_mut(&mut file);
            (file.data_change, file.base_row_id, file.default_row_commit_version) =
                (true, None, None);
        }
        self.staged.adds.push(file);
    }

    /// Removes a file of the snapshot from the table. It stays in storage for older versions.
    pub fn remove_file(&mut self, file: impl Into<Arc<DataFile>>) {
        self.staged.removes.push(file.into());
    }

    /// Makes the commit do nothing if `app_id` has already committed `version` or a later one.
    pub fn set_app_transaction(&mut self, app_id: impl Into<String>, version: i64) {
        self.app = Some((app_id.into(), version));
    }

    /// Stores your own text under a name, which must not start with `delta.`. The table needs the
    /// feature `domainMetadata`, and two commits that change one domain conflict.
    pub fn set_domain(&mut self, name: impl Into<String>, configuration: impl Into<String>) {
        let (domain, configuration) = (name.into(), configuration.into());
        self.staged.domains.retain(|staged| staged.domain != domain);
        self.staged.domains.push(DomainMetadata { domain, configuration, removed: false });
    }

    /// Removes what [`Transaction::set_domain`] stored, if anything.
    pub fn remove_domain(&mut self, name: &str) {
        self.staged.domains.retain(|staged| staged.domain != name);
        let stored = self.snapshot.domain(name).map(str::to_owned);
        let removal = |configuration| DomainMetadata {
            domain: name.to_owned(),
            configuration,
            removed: true,
        };
        self.staged.domains.extend(stored.map(removal));
    }

    /// Names the operation in the table's history.
    pub fn set_operation(&mut self, name: impl Into<String>) {
        self.staged.operation = name.into();
    }

    /// Commits, after any concurrent commits that do not conflict.
    ///
    /// After [`ErrorKind::UnknownOutcome`] the commit may have landed, so the added files must be
    /// kept. After any other error it has not.
    pub async fn commit(self) -> Result<Outcome> {
        let Self { log, snapshot, started_ms, app, staged } = self;
        log.named(
            run(&log, (Some(snapshot), started_ms), app.as_ref(), &mut Once(Some(staged))).await,
        )
    }
}

/// A change that cannot be worked out again.
struct Once(Option<Staged>);

impl Statement for Once {
    fn stage<'a>(
        &'a mut self,
        snapshot: Option<Snapshot>,
        conflict: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Option<Staged>>> {
        Box::pin(async move {
            let (Some(staged), Some(snapshot)) = (self.0.take(), snapshot) else {
                return Err(Error::conflict(format!(
                    "{}; start a new transaction",
                    conflict.unwrap_or_default()
                )));
            };
            check_domains(&staged, &snapshot)?;
            check_adds(&staged, &snapshot).await?;
            check_removes(&staged, &snapshot).await?;
            Ok(Some(staged))
        })
    }
}

fn check_domains(staged: &Staged, snapshot: &Snapshot) -> Result<()> {
    match staged.domains.iter().find(|own| own.domain.to_ascii_lowercase().starts_with("delta.")) {
        Some(own) => Err(Error::invalid(format!(
            "the domain '{}' is Delta's own; choose another name",
            own.domain
        ))),
        None if staged.domains.is_empty() || snapshot.protocol().supports(DOMAIN_METADATA) => {
            Ok(())
        }
        None => Err(Error::invalid(format!(
            "it cannot hold domains yet; set the property delta.feature.{DOMAIN_METADATA} to supported"
        ))),
    }
}

async fn check_adds(staged: &Staged, snapshot: &Snapshot) -> Result<()> {
    let fields = &snapshot.definition().partition_fields;
    let invalid = |error: Error| error.with_kind(ErrorKind::InvalidInput);
    let values = partition::values_of(&staged.adds, fields).map_err(invalid)?;
    let mut seen: HashSet<_> = staged.removes.iter().map(|file| file.key()).collect();
    for (row, file) in staged.adds.iter().enumerate() {
        let fault = if !seen.insert(file.key()) {
            "is added twice, or both added and removed".to_owned()
        } else if file.deletion_vector.is_some() {
            "has a deletion vector, which only deletes, updates and merges write".to_owned()
        } else if file.partition_values.len() != fields.len()
            || fields.iter().any(|f| !file.partition_values.contains_key(f.stored_name()))
        {
            format!(
                "must have partition values for exactly [{}]",
                fields.iter().map(|field| field.stored_name()).collect::<Vec<_>>().join(", ")
            )
        } else if let Some((field, _)) =
            fields.iter().zip(values.columns()).find(|(f, c)| !f.nullable && c.is_null(row))
        {
            format!("has NULL for '{}', which is NOT NULL", field.name)
        } else {
            continue;
        };
        return Err(Error::invalid(format!("the file {} {fault}", file.path)));
    }
    let check_stored = |file: Arc<DataFile>| async move {
        let found =
            snapshot.storage().info(&file.path).await.map_err(|error| error.context(&file.path))?;
        match found.size == file.size {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "the file {} has {} bytes, not {}",
                file.path, found.size, file.size
            ))),
        }
    };
    stream::iter(staged.adds.clone())
        .map(check_stored)
        .buffered(CONCURRENT_REQUESTS)
        .try_collect()
        .await
}

/// A file taken from an older version may have been replaced, and its rows would then stay.
async fn check_removes(staged: &Staged, snapshot: &Snapshot) -> Result<()> {
    if staged.removes.is_empty() {
        return Ok(());
    }
    let mut live: HashSet<_> =
        snapshot.scan().plan().await?.splits.iter().map(|split| split.file.key()).collect();
    match staged.removes.iter().find(|file| !live.remove(&file.key())) {
        Some(file) => Err(Error::invalid(format!(
            "the file {} is removed twice, or is not in version {}",
            file.path,
            snapshot.version()
        ))),
        None => Ok(()),
    }
}
