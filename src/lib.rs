//! Delta Lake tables without a JVM: an ACID log over Parquet files, a scan planner, and a
//! DataFusion engine.
//!
//! A [`Table`] is the handle. Its operations are builders that you configure and await.
//!
//! ```
//! use std::sync::Arc;
//!
//! use lakebed::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
//! use lakebed::{Table, col};
//!
//! # #[tokio::main] async fn main() -> lakebed::Result<()> {
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path();
//! let orders = RecordBatch::try_from_iter([
//!     ("id", Arc::new(Int64Array::from(vec![1, 2, 3])) as ArrayRef),
//!     ("city", Arc::new(StringArray::from(vec!["Oslo", "Lima", "Oslo"]))),
//! ])?;
//! let table = Table::create(path, orders.schema()).partition_by(["city"]).await?;
//! table.append(orders.clone()).await?;
//!
//! // Planning needs no engine.
//! let plan = table.snapshot().await?.scan().filter(col("city").eq("Lima")).plan().await?;
//! assert_eq!((plan.splits.len(), plan.table_files), (1, 2));
//!
//! # #[cfg(feature = "engine")] {
//! let merged = table.merge(orders).on(["id"]).update_all().insert_all().await?;
//! assert_eq!(merged.rows_updated, 3);
//! let rows = table.read().filter("city = 'Oslo' AND id > 1").collect().await?;
//! assert_eq!(rows[0].num_rows(), 1);
//! # }
//! # Ok(()) }
//! ```
//!
//! # Cargo features
//!
//! - `engine` (default): reading and changing rows, constraints, sorted writes and SQL, on DataFusion.
//!   Without it the crate still opens tables, plans scans, appends and overwrites.
//! - `files` (part of `engine`): reading and writing CSV, JSON, text, Parquet and Arrow files.
//! - `cli` (default): the `table` command.
//! - `s3`, `azure`, `gcs` (default): tables at those stores' URLs.

#![warn(missing_docs)]
#![forbid(unsafe_code)]

// Each layer uses only those above it.
mod error;

mod format;

mod storage;

mod log;

mod scan;

mod write;

mod commit;

#[cfg(feature = "engine")]
mod engine;

mod ops;

mod table;

#[cfg(feature = "files")]
mod files;

#[cfg(feature = "engine")]
mod admin;

#[cfg(feature = "engine")]
mod sql;

#[cfg(feature = "engine")]
mod frame;

// For the binary and the Python package only.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

#[cfg(feature = "engine")]
pub use datafusion;
pub use {arrow, object_store};

pub use self::commit::run::Outcome;
pub use self::commit::transaction::Transaction;
pub use self::error::{Error, ErrorKind, Result};
pub use self::format::Version;
pub use self::format::action::{DataFile, DeletionVector, Protocol, TextMap};
pub use self::format::column_rules::Identity;
pub use self::format::property_values::parse_size;
pub use self::format::schema::{DataType, Field, Schema};
pub use self::format::text::parse_timestamp;
pub use self::format::value::Value;
pub use self::log::AsOf;
pub use self::log::history::HistoryEntry;
pub use self::log::replay::Totals;
pub use self::log::snapshot::Snapshot;
pub use self::ops::write::{SaveMode, Write, WriteReport};
pub use self::scan::plan::{PruningMethod, PruningStep, Scan, ScanPlan, Split};
pub use self::scan::predicate::{Column, Comparison, PartitionFilter, Predicate, col};
pub use self::storage::environment::Environment;
pub use self::storage::options::Options;
pub use self::table::{Create, Table};
pub use self::write::source::Source;
#[cfg(feature = "engine")]
pub use self::{
    admin::clone::CloneTo,
    admin::convert::Convert,
    admin::diff::{ColumnChange, Diff},
    admin::doctor::Finding,
    admin::repair::{LostFile, Repair, RepairReport},
    admin::report::FilesReport,
    admin::vacuum::{Garbage, Vacuum, VacuumReport},
    admin::verify::{Verify, VerifyReport},
    engine::batches::Batches,
    engine::provider::Provider,
    frame::DataFrame,
    frame::combine::{JoinKind, SetOperation},
    frame::steps::Grouping,
    log::audit::Damage,
    ops::alter::Alter,
    ops::alter::alteration::Position,
    ops::change::statement::ChangeReport,
    ops::changes::Changes,
    ops::edit::{Delete, Update},
    ops::merge::Merge,
    ops::merge::when::{When, WhenThen},
    ops::optimize::{Optimize, OptimizeReport},
    ops::read::Read,
    sql::parameters::Parameters,
    sql::session::Session,
    sql::statement::Statement,
};
#[cfg(feature = "files")]
pub use self::{
    files::format::FileFormat,
    files::read::FileReader,
    files::write::batch_writer::BatchWriter,
    files::write::{FileWriter, SaveReport},
    format::cells::for_each_cell,
};
