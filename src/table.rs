//! The handle that users hold.

use std::fmt;
use std::future::IntoFuture;
use std::path::Path;
use std::sync::Arc;

use futures::future::BoxFuture;

use crate::commit::transaction::Transaction;
use crate::error::{Error, Result};
use crate::format::Version;
use crate::format::action::DataFile;
use crate::format::column_rules::CONSTRAINT_PREFIX;
use crate::format::evolution::{self, NewColumns};
use crate::format::features::Change;
use crate::format::schema::Schema;
use crate::log::history::{HistoryEntry, history};
use crate::log::listing::LOG_DIRECTORY;
use crate::log::snapshot::Snapshot;
use crate::log::{AsOf, Log};
use crate::ops::write::{SaveMode, Write};
use crate::ops::write_rows::NewRows;
use crate::scan::predicate::Column;
use crate::storage::Storage;
use crate::storage::options::Options;
use crate::write::FileOptions;
use crate::write::source::Source;
#[cfg(feature = "engine")]
use crate::{
    engine::provider::Provider,
    ops::alter::Alter,
    ops::change::scope::Names,
    ops::changes::Changes,
    ops::edit::{Delete, Update},
    ops::merge::{Merge, Request},
    ops::optimize::Optimize,
    ops::read::Read,
};

/// A Delta table. Every operation starts from the latest version, whoever committed it.
///
/// Clones share one cache, so a handle that is kept catches up by reading only the newer commits.
/// Its methods need a Tokio runtime.
#[derive(Clone)]
pub struct Table {
    log: Arc<Log>,
}

impl Table {
    /// A handle on a location, where the first write may create the table. Nothing is read yet.
    pub fn at(location: impl AsRef<Path>, options: Options) -> Result<Self> {
        let location = location.as_ref();
        let location = location
            .to_str()
            .ok_or_else(|| Error::invalid(format!("the location {location:?} is not UTF-8")))?;
        if let Some((root, _)) = format!("{location}/").split_once(&format!("/{LOG_DIRECTORY}/")) {
            return Err(Error::invalid(format!("{location} is in the log of the table {root}")));
        }
        Ok(Self { log: Arc::new(Log::new(Storage::new(location, options)?)) })
    }

    /// Opens an existing table, by path or `file://` URL.
    pub async fn open(location: impl AsRef<Path>) -> Result<Self> {
        let table = Self::at(location, Options::default())?;
        table.snapshot().await?;
        Ok(table)
    }

    /// Creates an empty table. `schema` is a [`Schema`] or an Arrow schema.
    pub fn create(
        location: impl AsRef<Path>,
        schema: impl TryInto<Schema, Error: Into<Error>>,
    ) -> Create {
        let schema = schema.try_into().map_err(Into::into);
        Create {
            location: location.as_ref().to_owned(),
            schema,
            options: Options::default(),
            steps: Vec::new(),
        }
    }

    /// Whether there is a table at this location.
    pub async fn exists(&self) -> Result<bool> {
        Ok(self.log.named(self.log.latest_if_exists().await)?.is_some())
    }

    /// The latest version.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        self.snapshot_as_of(AsOf::Latest).await
    }

    /// Time travel.
    pub async fn snapshot_as_of(&self, as_of: AsOf) -> Result<Snapshot> {
        self.log.named(self.log.snapshot(as_of).await)
    }

    /// The commits that the log still holds, newest first.
    pub async fn history(&self, limit: Option<usize>) -> Result<Vec<HistoryEntry>> {
        self.log.named(history(&self.snapshot().await?, limit).await)
    }

    /// Writes a checkpoint of the latest version, and gives that version. Commits write
    /// checkpoints on their own as well.
    pub async fn checkpoint(&self) -> Result<Version> {
        self.log.named(self.log.checkpoint(None).await)
    }

    /// Writes rows. The default [`SaveMode`] creates the table, and fails if it exists.
    pub fn write(&self, rows: impl Into<Source>) -> Write {
        Write::new(self.log.clone(), rows.into())
    }

    /// Adds rows, creating the table if need be.
    pub fn append(&self, rows: impl Into<Source>) -> Write {
        self.write(rows).mode(SaveMode::Append)
    }

    /// Replaces the table's rows, creating the table if need be.
    pub fn overwrite(&self, rows: impl Into<Source>) -> Write {
        self.write(rows).mode(SaveMode::Overwrite)
    }

    /// Starts a transaction to add and remove files by hand.
    pub async fn transaction(&self) -> Result<Transaction> {
        self.log.named(Transaction::begin(self.log.clone()).await)
    }

    /// Writes rows as data files of this table without committing them, so that many workers can
    /// write and one [`Transaction`] can add all their files.
    pub async fn write_files(&self, rows: impl Into<Source>) -> Result<Vec<Arc<DataFile>>> {
        let (source, snapshot) = (rows.into().certain().await?, self.snapshot().await?);
        let write = async {
            snapshot.definition().check_write(Change::Append)?;
            evolution::accept(snapshot.schema(), &source.schema.clone()?, NewColumns::Refuse)?;
            let rows = NewRows::new(source, snapshot.definition(), false)?;
            let (written, definition) =
                rows.write(&self.log.storage, FileOptions::default(), false).await?;
            if definition.schema != *snapshot.schema() {
                written.discard(&self.log.storage).await;
                return Err(Error::unsupported(
                    "its identity numbers must be committed with their rows; append them instead",
                ));
            }
            let files = written.files;
            // The commit may be made on another machine, which cannot sync this one's cache.
            self.log
                .storage
                .sync(&files.iter().map(|file| file.path.as_str()).collect::<Vec<_>>())
                .await?;
            Ok(files)
        };
        self.log.named(write.await)
    }

    /// Creates the table with no rows, as [`Table::create`] does for a location.
    pub fn create_empty(&self, schema: Schema) -> Write {
        self.define(Ok(schema))
    }

    /// A write of no rows, which creates the table.
    pub(crate) fn define(&self, schema: Result<Schema>) -> Write {
        self.write(Source { schema, ..Source::from(Vec::new()) }).operation("CREATE TABLE")
    }
}

#[cfg(feature = "engine")]
impl Table {
    /// Reads rows.
    pub fn read(&self) -> Read {
        Read::new(self.log.clone())
    }

    /// Reads the change data feed, from this version or from the first commit at or after this
    /// time. [`AsOf::Latest`] starts with the next commit.
    pub fn changes(&self, from: AsOf) -> Changes {
        Changes::new(self.log.clone(), from)
    }

    /// Updates, deletes and inserts rows by whether they match those of `source`.
    pub fn merge(&self, source: impl Into<Source>) -> Merge {
        Merge::new(self.log.clone(), source.into(), Request::new(Names::new(&self.log)))
    }

    /// Updates the rows that meet a SQL condition. In a subquery, the table is `target`.
    pub fn update(&self, condition: impl Into<String>) -> Update {
        Update::new(self.log.clone(), condition.into())
    }

    /// Deletes the rows that meet a SQL condition. In a subquery, the table is `target`.
    pub fn delete(&self, condition: impl AsRef<str>) -> Delete {
        Delete::new(self.log.clone(), Some(condition.as_ref()))
    }

    /// Deletes every row.
    pub fn truncate(&self) -> Delete {
        Delete::new(self.log.clone(), None)
    }

    /// Changes columns, constraints and properties.
    pub fn alter(&self) -> Alter {
        Alter::new(self.log.clone(), Vec::new())
    }

    /// Rewrites files so that the table is read faster. No row changes.
    pub fn optimize(&self) -> Optimize {
        Optimize::new(self.log.clone())
    }

    /// The latest version, to register with your own DataFusion session.
    pub async fn provider(&self) -> Result<Arc<Provider>> {
        Ok(Arc::new(Provider::new(self.snapshot().await?)))
    }

    pub(crate) fn of_log(log: Arc<Log>) -> Self {
        Self { log }
    }

    pub(crate) fn log(&self) -> &Arc<Log> {
        &self.log
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Table").field(&self.log.storage.name).finish()
    }
}

/// Creates an empty table. Made by [`Table::create`].
#[must_use = "the table is not created until this is awaited"]
pub struct Create {
    location: std::path::PathBuf,
    schema: Result<Schema>,
    options: Options,
    steps: Vec<Box<dyn FnOnce(Write) -> Write + Send>>,
}

impl Create {
    fn then(mut self, step: impl FnOnce(Write) -> Write + Send + 'static) -> Self {
        self.steps.push(Box::new(step));
        self
    }

    /// The settings of the handle.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// The partition columns.
    pub fn partition_by(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let columns: Vec<String> = columns.into_iter().map(Into::into).collect();
        self.then(|write| write.partition_by(columns))
    }

    /// See [`Write::cluster_by`].
    pub fn cluster_by(self, columns: impl IntoIterator<Item = impl Into<Column>>) -> Self {
        let columns: Vec<Column> = columns.into_iter().map(Into::into).collect();
        self.then(|write| write.cluster_by(columns))
    }

    /// Adds a CHECK constraint: a SQL condition that must be true for every row.
    pub fn constraint(self, name: &str, condition: impl Into<String>) -> Self {
        self.property(format!("{CONSTRAINT_PREFIX}{name}"), condition)
    }

    /// Sets a table property.
    pub fn property(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        let (key, value) = (key.into(), value.into());
        self.then(|write| write.property(key, value))
    }

    /// Opens the table, whatever its schema, if it exists.
    pub fn if_not_exists(self) -> Self {
        self.then(|write| write.mode(SaveMode::Ignore))
    }
}

impl IntoFuture for Create {
    type Output = Result<Table>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let table = Table::at(self.location, self.options)?;
            self.steps
                .into_iter()
                .fold(table.define(self.schema), |write, step| step(write))
                .await?;
            Ok(table)
        })
    }
}
