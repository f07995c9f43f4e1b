//! The arguments of the commands that keep a table healthy.

use std::time::Duration;

use chrono::{DateTime, Utc};
use clap::{ArgGroup, Args, Subcommand};

use super::args::AsOfArgs;
use crate::AsOf;

#[derive(Subcommand)]
pub enum AdminCommand {
    /// Print the rows in which two versions differ
    #[command(after_help = "Examples:
  table diff orders 3 5
  table diff orders 2027-01-01 2027-01-02 --schema")]
    Diff(DiffArgs),
    /// Rewrite small or unordered files, so that the table is read faster
    #[command(after_help = "A table with CLUSTER BY is clustered, as far as it is not already.

Examples:
  table optimize orders --where \"day >= '2027-01-01'\"
  table optimize orders --zorder-by customer,product --memory-limit 2GB
  table optimize orders --purge")]
    Optimize(OptimizeArgs),
    /// Delete the files that no retained version needs
    #[command(after_help = "Examples:
  table vacuum orders --dry-run
  table vacuum orders --retain-hours 24 --force")]
    Vacuum(VacuumArgs),
    /// Make the table as it was at an earlier version, in a new commit
    #[command(after_help = "Examples:
  table restore orders --version 3
  table restore orders --timestamp '2027-01-02 09:30:00'")]
    #[command(group(ArgGroup::new("when").required(true).args(["version", "timestamp"])))]
    Restore {
        /// The table's path or URL
        table: String,
        #[command(flatten)]
        as_of: AsOfArgs,
    },
    /// Copy a table to a new one
    #[command(after_help = "Examples:
  table clone orders backup/orders
  table clone orders scratch --shallow --version 3")]
    Clone(CloneArgs),
    /// Make a folder of Parquet files a table, in place
    #[command(
        after_help = "Example:\n  table convert events --partitioned-by 'day DATE, zip STRING'"
    )]
    Convert {
        /// A plain or Hive-partitioned folder
        folder: String,
        /// The partition columns' types [default: by the folders' names]
        #[arg(long, value_name = "COLUMNS")]
        partitioned_by: Option<String>,
    },
    /// Check the log and the files for damage; the exit status is 1 if there is any
    #[command(after_help = "Example:\n  table verify orders --deep")]
    Verify {
        /// The table's path or URL
        table: String,
        /// Also read every row, and check the statistics and the constraints
        #[arg(long)]
        deep: bool,
    },
    /// Drop the files that are missing, after showing what is lost
    #[command(after_help = "Example:\n  table repair orders --dry-run")]
    Repair {
        /// The table's path or URL
        table: String,
        /// List the files and commit nothing
        #[arg(long)]
        dry_run: bool,
        /// In a terminal, do not ask first
        #[arg(short, long)]
        yes: bool,
    },
    /// Say why a table is slow or large, and what would help
    #[command(after_help = "Example:\n  table doctor orders")]
    Doctor {
        /// The table's path or URL
        table: String,
    },
}

#[derive(Args)]
pub struct DiffArgs {
    /// The table's path or URL
    pub table: String,
    /// A version, or a time (UTC)
    #[arg(value_name = "V1", value_parser = version_or_time)]
    pub from: AsOf,
    /// Another
    #[arg(value_name = "V2", value_parser = version_or_time)]
    pub to: AsOf,
    /// Print the columns that differ, in place of the rows
    #[arg(long)]
    pub schema: bool,
}

#[derive(Args)]
pub struct OptimizeArgs {
    /// The table's path or URL
    pub table: String,
    /// Take only the files that may hold rows which meet this condition
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    pub condition: Option<String>,
    /// Order the rows so that a filter on any of these columns skips most of them
    #[arg(long, value_name = "COLUMNS")]
    pub zorder_by: Option<String>,
    /// Take just the files that still hold deleted rows or dropped columns
    #[arg(long, conflicts_with = "zorder_by")]
    pub purge: bool,
    /// Take every file, as after a change of the clustering or Bloom filter columns
    #[arg(long, conflicts_with = "purge")]
    pub full: bool,
    /// Cluster the table by its partition columns, in place of partitioning it
    #[arg(long, conflicts_with_all = ["purge", "zorder_by", "condition"])]
    pub unpartition: bool,
    /// The size of the new files [default: delta.targetFileSize, or else 128MB]
    #[arg(long, value_name = "SIZE", value_parser = crate::parse_size)]
    pub target_size: Option<u64>,
    /// Count the files and commit nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct VacuumArgs {
    /// The table's path or URL
    pub table: String,
    /// Keep the versions of this many hours [default: delta.deletedFileRetentionDuration, or else 168]
    #[arg(long, value_name = "N", value_parser = hours, allow_negative_numbers = true)]
    pub retain_hours: Option<Duration>,
    /// Allow fewer hours than the table's retention
    #[arg(long, requires = "retain_hours")]
    pub force: bool,
    /// List the files and delete nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct CloneArgs {
    /// The table's path or URL
    pub source: String,
    /// Where the new one goes
    pub target: String,
    /// Refer to the source's files in place of copying them; a vacuum of the source can break it
    #[arg(long)]
    pub shallow: bool,
    /// If the target is a table, replace it in a new version
    #[arg(long)]
    pub replace: bool,
    #[command(flatten)]
    pub as_of: AsOfArgs,
}

fn version_or_time(text: &str) -> Result<AsOf, &'static str> {
    let time = |_| crate::parse_timestamp(text).map(|time: DateTime<Utc>| AsOf::Timestamp(time));
    text.parse()
        .map(AsOf::Version)
        .or_else(time)
        .map_err(|_| "expected a version such as 3, or a time such as '2027-01-02 09:30:00'")
}

fn hours(text: &str) -> Result<Duration, &'static str> {
    let period =
        text.parse().ok().and_then(|hours: f64| Duration::try_from_secs_f64(hours * 3600.0).ok());
    period.ok_or("expected a number of hours, 0 or more")
}
