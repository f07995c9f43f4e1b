//! Create, append and overwrite.

use std::collections::BTreeMap;
use std::future::IntoFuture;
use std::str::FromStr;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::names;
use super::write_statement::WriteStatement;
use crate::commit::run;
use crate::commit::staged::AppVersion;
use crate::error::{Error, Result};
use crate::format::Version;
use crate::format::buckets;
use crate::format::property_values::{column_list, parse_size};
use crate::format::schema::ColumnPath;
use crate::format::setting::Setting;
use crate::log::Log;
use crate::scan::predicate::Column;
use crate::write::FileOptions;
use crate::write::source::Source;
#[cfg(feature = "engine")]
use crate::{engine::fragment::Sql, ops::change::statement::ChangeReport};

/// What a write does if the table exists. If it does not, every mode creates it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SaveMode {
    /// Fail.
    #[default]
    ErrorIfExists,
    /// Add the rows.
    Append,
    /// Replace the table's rows.
    Overwrite,
    /// Do nothing.
    Ignore,
}

impl FromStr for SaveMode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "error" | "errorifexists" => Ok(Self::ErrorIfExists),
            "append" => Ok(Self::Append),
            "overwrite" => Ok(Self::Overwrite),
            "ignore" => Ok(Self::Ignore),
            _ => Err(Error::invalid(format!(
                "'{name}' is not a save mode: use error, append, overwrite or ignore"
            ))),
        }
    }
}

/// What a write did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriteReport {
    /// The version that it committed, or else the version that it found.
    pub version: Version,
    /// False if it was ignored, or its application transaction was already committed.
    pub committed: bool,
    /// Rows written.
    pub rows: u64,
    /// Files written.
    pub files_added: u64,
    /// Their size.
    pub bytes_added: u64,
    /// Files that an overwrite replaced.
    pub files_removed: u64,
    /// Records of text files that were dropped or only partly read, if their mode allows that.
    pub bad_records: Option<u64>,
    /// What became of the rows that [`Write::replace_where`] replaced.
    #[cfg(feature = "engine")]
    pub replaced: Option<ChangeReport>,
}

#[derive(Default)]
pub(super) struct Settings {
    pub mode: SaveMode,
    pub partition_by: Option<Vec<String>>,
    pub cluster_by: Option<Vec<ColumnPath>>,
    #[cfg(feature = "engine")]
    pub sort_by: Vec<String>,
    #[cfg(feature = "engine")]
    pub replace_where: Option<Result<Sql>>,
    pub dry_run: bool,
    pub files: FileOptions,
    pub dynamic_partitions: bool,
    pub merge_schema: bool,
    pub overwrite_schema: bool,
    /// The properties and the description are replaced as well.
    #[cfg(feature = "engine")]
    pub starts_over: bool,
    /// It must not create the table.
    pub needs_table: bool,
    pub properties: BTreeMap<String, String>,
    pub description: Option<String>,
    /// The name in the table's history, if not `WRITE`.
    pub operation: Option<&'static str>,
}

/// Writes rows to a table, in one commit. Made by [`Table::write`](crate::Table::write).
///
/// Columns match by name, in any letter case. A nullable column that the data lacks is filled with
/// NULL, and a value converts to the column's type only if that does not change it. Appends that
/// wait for one handle at the same time may share their commit.
///
/// ```
/// # use lakebed::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let directory = tempfile::tempdir()?;
/// # let table = Table::at(directory.path(), Options::default())?;
/// # let orders = FileReader::new(["examples/orders.csv"]).load().await?;
/// let report = table.write(orders).mode(SaveMode::Overwrite).partition_by(["day"]).await?;
/// assert_eq!(report.version, 0);
/// # Ok(()) }
/// ```
#[must_use = "a write does nothing until it is awaited"]
pub struct Write {
    log: Arc<Log>,
    rows: Source,
    settings: Settings,
    app_id: Option<String>,
    app_version: Option<i64>,
}

impl Write {
    /// The names that [`Write::option`] takes.
    pub const OPTIONS: [&str; 8] = [
        "maxRecordsPerFile",
        "targetFileSize",
        "partitionOverwriteMode",
        "replaceWhere",
        "mergeSchema",
        "overwriteSchema",
        "txnAppId",
        "txnVersion",
    ];

    pub(crate) fn new(log: Arc<Log>, rows: Source) -> Self {
        Self { log, rows, settings: Settings::default(), app_id: None, app_version: None }
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    /// What to do if the table exists.
    pub fn mode(self, mode: SaveMode) -> Self {
        self.with(|settings| settings.mode = mode)
    }

    /// The partition columns of a new table. An existing one must already have them.
    pub fn partition_by(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|settings| settings.partition_by = Some(names(columns)))
    }

    /// The clustering columns of a new table, which cannot also be partitioned. They always get
    /// statistics, but rows are stored in the order that they come.
    pub fn cluster_by(self, columns: impl IntoIterator<Item = impl Into<Column>>) -> Self {
        let paths = columns.into_iter().map(|column| column.into().path).collect();
        self.with(|settings| settings.cluster_by = Some(paths))
    }

    /// Hashes each partition's rows into this many files by these columns, so that a filter with `=`
    /// or `IN` on them reads only some. The table remembers it for later writes.
    pub fn bucket_by(
        self,
        buckets: u32,
        columns: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let paths: Vec<_> = names(columns).into_iter().map(|name| vec![name]).collect();
        self.property(buckets::COLUMNS, column_list(&paths))
            .property(buckets::COUNT, buckets.to_string())
    }

    /// Sorts the rows of each partition, so that filters on these columns skip more.
    #[cfg(feature = "engine")]
    pub fn sort_by(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|settings| settings.sort_by = names(columns))
    }

    /// Starts a new file after this many rows. Zero means no limit.
    pub fn max_records_per_file(self, rows: u64) -> Self {
        self.with(|settings| settings.files.rows = (rows > 0).then_some(rows))
    }

    /// Starts a new file once one reaches this size, in place of `delta.targetFileSize`.
    pub fn target_file_size(self, bytes: u64) -> Self {
        self.with(|settings| settings.files.target_bytes = Some(bytes))
    }

    /// Makes an overwrite replace only the partitions that the data has rows for.
    pub fn dynamic_partition_overwrite(self, on: bool) -> Self {
        self.with(|settings| settings.dynamic_partitions = on)
    }

    /// Makes an overwrite replace only the rows that meet a SQL condition on any columns. Every
    /// new row must meet it too.
    #[cfg(feature = "engine")]
    pub fn replace_where(self, condition: &str) -> Self {
        self.replacing(Sql::parse_expression(condition))
    }

    #[cfg(feature = "engine")]
    pub(crate) fn replacing(self, condition: Result<Sql>) -> Self {
        self.with(|settings| settings.replace_where = Some(condition))
    }

    /// With [`Write::replace_where`], checks and counts the rows, and neither writes nor commits.
    #[cfg(feature = "engine")]
    pub fn dry_run(self, on: bool) -> Self {
        self.with(|settings| settings.dry_run = on)
    }

    /// Adds the data's new columns and struct fields to the table.
    pub fn merge_schema(self, on: bool) -> Self {
        self.with(|settings| settings.merge_schema = on)
    }

    /// Makes an overwrite replace the schema and the partitioning too.
    pub fn overwrite_schema(self, on: bool) -> Self {
        self.with(|settings| settings.overwrite_schema = on)
    }

    /// Sets a table property in the same commit.
    pub fn property(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|settings| drop(settings.properties.insert(key.into(), value.into())))
    }

    /// Sets the table's description in the same commit.
    pub fn description(self, text: impl Into<String>) -> Self {
        self.with(|settings| settings.description = Some(text.into()))
    }

    /// Makes the write do nothing if `app_id` has already committed `version` or a later one.
    pub fn app_transaction(self, app_id: impl Into<String>, version: i64) -> Self {
        Self { app_id: Some(app_id.into()), app_version: Some(version), ..self }
    }

    /// As `CREATE OR REPLACE TABLE` does.
    #[cfg(feature = "engine")]
    pub(crate) fn starting_over(self) -> Self {
        self.mode(SaveMode::Overwrite)
            .overwrite_schema(true)
            .with(|settings| settings.starts_over = true)
    }

    /// Fails where it would create the table, which may just have been dropped.
    #[cfg(feature = "engine")]
    pub(crate) fn needing_table(self) -> Self {
        self.with(|settings| settings.needs_table = true)
    }

    pub(crate) fn operation(self, name: &'static str) -> Self {
        self.with(|settings| settings.operation = Some(name))
    }

    /// Sets one of [`Write::OPTIONS`] from text, by Spark's name for it in any letter case.
    pub fn option(self, key: &str, value: &str) -> Result<Self> {
        let setting = Setting { name: key, value };
        Ok(match key.to_ascii_lowercase().as_str() {
            "maxrecordsperfile" => self.max_records_per_file(setting.limit()?),
            "targetfilesize" => self.target_file_size(
                parse_size(value).map_err(|_| setting.invalid("a size such as 128MB"))?,
            ),
            "partitionoverwritemode" => self.dynamic_partition_overwrite(setting.is_dynamic()?),
            #[cfg(feature = "engine")]
            "replacewhere" => self.replace_where(value),
            #[cfg(not(feature = "engine"))]
            "replacewhere" => {
                return Err(Error::unsupported("replaceWhere needs the Cargo feature 'engine'"));
            }
            "mergeschema" => self.merge_schema(setting.switch()?),
            "overwriteschema" => self.overwrite_schema(setting.switch()?),
            "txnappid" => Self { app_id: Some(value.to_owned()), ..self },
            "txnversion" => Self { app_version: Some(setting.number()?), ..self },
            _ => {
                return Err(Error::invalid(format!(
                    "there is no write option '{key}'; there are {}",
                    Self::OPTIONS.join(", ")
                )));
            }
        })
    }

    async fn run(self) -> Result<WriteReport> {
        let Self { log, rows, settings, app_id, app_version } = self;
        if app_id.is_some() != app_version.is_some() {
            return Err(Error::invalid("txnAppId and txnVersion must be given together"));
        }
        if settings.overwrite_schema
            && (settings.mode != SaveMode::Overwrite || settings.dynamic_partitions)
        {
            return Err(Error::invalid(
                "overwriteSchema needs an overwrite of the whole table; to add columns use mergeSchema",
            ));
        }
        let app: Option<AppVersion> = app_id.zip(app_version);
        #[cfg(feature = "engine")]
        if let Some(condition) = settings.replace_where.clone() {
            if settings.mode != SaveMode::Overwrite
                || settings.overwrite_schema
                || settings.dynamic_partitions
            {
                return Err(Error::invalid(
                    "replaceWhere needs the mode overwrite, without overwriteSchema or dynamic partitions",
                ));
            }
            let condition = condition.map_err(|error| error.context("replaceWhere"))?;
            let append = WriteStatement::new(&log, rows, settings);
            return super::replace_where::run(&log, append, condition, app.as_ref()).await;
        }
        if settings.dry_run {
            return Err(Error::unsupported("of the writes, only replaceWhere has a dry run"));
        }
        let mut statement = WriteStatement::new(&log, rows, settings);
        let outcome = run::on_latest(&log, app.as_ref(), &mut statement).await;
        statement.report(outcome).await
    }
}

impl IntoFuture for Write {
    type Output = Result<WriteReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let log = self.log.clone();
        Box::pin(async move {
            let report = log.named(self.run().await)?;
            #[cfg(feature = "engine")]
            if report.committed {
                super::optimize::compact_after(&log, report.version).await;
            }
            Ok(report)
        })
    }
}
