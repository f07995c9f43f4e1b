//! The command line.

use std::path::PathBuf;

use chrono::{DateTime, Utc};
use clap::{Args, Parser, Subcommand, ValueEnum};

use super::admin_args::AdminCommand;
use crate::{AsOf, FileFormat, SaveMode};

const EXAMPLES: &str = "\
Examples:
  table write orders orders.csv --partition-by day
  table merge orders changes.csv --on id
  table read orders --where \"day = '2027-01-02'\" --columns id,total
  table sql 'SELECT day, sum(total) FROM delta.`orders` GROUP BY day'
  table doctor orders

Exit status: 0 done, 1 failed or found damage, 2 bad usage, 3 gave up on a conflict.";

/// Write, query and look after Delta Lake tables.
#[derive(Parser)]
#[command(name = "table", version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// How to print results [default: by the extension of --output, or else table]
    #[arg(
        long,
        global = true,
        value_enum,
        ignore_case = true,
        help_heading = "Output and resources"
    )]
    pub format: Option<Format>,

    /// Write results to this file, not to standard output; for read and sql, also a folder/ or a URL
    #[arg(short, long, global = true, value_name = "FILE", help_heading = "Output and resources")]
    pub output: Option<PathBuf>,

    /// Memory for buffers, sorts and joins, such as 512MB
    #[arg(long, global = true, value_name = "SIZE", value_parser = memory_limit, help_heading = "Output and resources")]
    pub memory_limit: Option<usize>,

    /// Give up on a commit that other writers keep getting in the way of [default: 600]
    #[arg(long, global = true, value_name = "SECONDS", help_heading = "Output and resources")]
    pub commit_deadline: Option<u64>,

    /// Configure s3://, az:// or gs://, over the environment variable of that name: aws_region=eu-west-1
    #[arg(long, global = true, value_name = "KEY=VALUE", help_heading = "Output and resources")]
    pub storage_option: Vec<String>,
    /// Trace each step on standard error; twice for each file too
    #[arg(short, long, global = true, action = clap::ArgAction::Count, help_heading = "Output and resources")]
    pub verbose: u8,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Tsv,
    Json,
    Text,
    Parquet,
    Arrow,
}

#[derive(Subcommand)]
pub enum Command {
    /// Load files into a table, creating it if need be
    #[command(after_help = "Examples:
  table write orders orders.csv --partition-by day --sort-by id
  table write orders 'more/*.parquet' --mode append --merge-schema
  table write orders today.csv --replace-where \"day = '2027-01-02'\"
  table write orders old.csv --option encoding=windows-1252 --option dateFormat=d/M/y --rejects bad.csv
  produce | table write events - --from json --mode append --txn loader:42")]
    Write(WriteArgs),

    /// Print rows
    #[command(after_help = "Examples:
  table read orders --where \"day >= '2027-01-01' AND total > 100\" --columns id,total --limit 10
  table read orders --version 3 -o orders.parquet
  table read orders -o export/ --format csv --partition-by day --mode overwrite --option compression=gzip")]
    Read(ReadArgs),

    /// Update the rows whose key is in the files, and insert the others
    #[command(after_help = "Examples:
  table merge orders changes.csv --on id
  table merge orders events.json --on id --sequence-by ts --delete-when \"op = 'D'\"
  table merge customers today.csv --on id --sequence-by changed_at --scd2")]
    Merge(MergeArgs),

    /// Give new values to the rows that meet a condition
    #[command(after_help = "Example:
  table update orders --set 'total = total * 2' --set \"address.city = 'Oslo'\" --where 'id = 7'")]
    Update(UpdateArgs),

    /// Delete the rows that meet a condition
    #[command(after_help = "Examples:
  table delete orders --where \"day < '2026-01-01'\" --dry-run
  table delete orders --where 'id IN (SELECT id FROM delta.`refunds`)'")]
    Delete(DeleteArgs),

    /// Print the rows that commits inserted, updated and deleted, oldest first
    #[command(after_help = "The table needs the property delta.enableChangeDataFeed=true.

Examples:
  table changes orders --from-version 3 --to-version 5
  table changes orders --from-timestamp 2027-01-02 --follow --format json")]
    Changes(ChangesArgs),

    /// Run SQL in Spark's dialect on tables and files, or start a shell for it
    #[command(after_help = "Examples:
  table sql 'SELECT count(*) FROM delta.`orders` VERSION AS OF 0'
  table sql 'CREATE TABLE delta.`events` (id BIGINT NOT NULL, day DATE) PARTITIONED BY (day)'
  table sql 'CREATE TABLE orders AS SELECT * FROM csv.`orders.csv`' --warehouse lake
  table sql 'SELECT * FROM orders WHERE city = :city' --param city=Oslo -o oslo.json
  table sql -f report.sql --timing --format csv")]
    Sql(SqlArgs),

    /// Show a table's version, size, schema, protocol and properties
    #[command(after_help = "Example:\n  table describe orders --format json")]
    Describe {
        /// The table's path or URL
        table: String,
        #[command(flatten)]
        as_of: AsOfArgs,
    },

    /// List commits, newest first
    #[command(after_help = "Example:\n  table history orders --limit 5")]
    History {
        /// The table's path or URL
        table: String,
        /// Show only this many
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },

    /// List the data files that a scan would read
    #[command(after_help = "Example:\n  table files orders --where \"day = '2027-01-02'\"")]
    Files(ScanArgs),

    /// Show what each pruning step skips, and why
    #[command(
        after_help = "Example:\n  table explain orders --where \"day = '2027-01-02' AND id < 100\""
    )]
    Explain(ScanArgs),

    /// Write a checkpoint of the latest version, so that the table opens faster
    #[command(after_help = "Example:\n  table checkpoint orders")]
    Checkpoint {
        /// The table's path or URL
        table: String,
    },
    #[command(flatten)]
    Admin(AdminCommand),
    /// Print a script that completes commands and options in a shell
    #[command(after_help = "Example:\n  source <(table completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct InputArgs {
    /// The table's path or URL
    pub table: String,

    /// CSV, TSV, JSON, text, Parquet or Arrow: files, folders, globs, URLs, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// The files' format, if their extension does not tell it
    #[arg(long, value_name = "FORMAT")]
    pub from: Option<FileFormat>,

    /// The files' columns, as in 'id BIGINT NOT NULL, day DATE'
    #[arg(long, value_name = "COLUMNS")]
    pub schema: Option<String>,

    /// A reader or writer option by Spark's name, such as header=false, sep=';' or maxRecordsPerFile=1000
    #[arg(long = "option", value_name = "KEY=VALUE", value_parser = key_value)]
    pub options: Vec<(String, String)>,

    /// Load the good records, and save the bad ones here with their line, reason and text
    #[arg(long, value_name = "FILE")]
    pub rejects: Option<String>,
    /// Do nothing if this application has already committed this version or a later one
    #[arg(long, value_name = "APP:VERSION", value_parser = app_version)]
    pub txn: Option<(String, i64)>,
}

#[derive(Args)]
pub struct WriteArgs {
    #[command(flatten)]
    pub input: InputArgs,

    /// If the table exists: error, append, overwrite or ignore [default: error]
    #[arg(long)]
    pub mode: Option<SaveMode>,

    /// Overwrite only the rows that meet this condition, which the new rows must meet too
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    pub replace_where: Option<String>,

    /// With --replace-where, count the rows and commit nothing
    #[arg(long, requires = "replace_where")]
    pub dry_run: bool,

    /// The partition columns of a new table
    #[arg(long, value_name = "COLUMNS")]
    pub partition_by: Option<Names>,

    /// Sort each partition's rows, so that filters on these columns skip more
    #[arg(long, value_name = "COLUMNS")]
    pub sort_by: Option<Names>,

    /// Hash each partition's rows into files by these columns, so that a lookup reads one of them
    #[arg(long, value_name = "COLUMNS", requires = "buckets")]
    pub bucket_by: Option<Names>,
    /// How many buckets
    #[arg(long, value_name = "N", requires = "bucket_by")]
    pub buckets: Option<u32>,
    /// Add the files' new columns to the table
    #[arg(long)]
    pub merge_schema: bool,
    /// With --mode overwrite, replace the schema and the partitioning too
    #[arg(long)]
    pub overwrite_schema: bool,

    /// Set a table property
    #[arg(long = "property", value_name = "KEY=VALUE", value_parser = key_value)]
    pub properties: Vec<(String, String)>,
}

#[derive(Args)]
pub struct MergeArgs {
    #[command(flatten)]
    pub input: InputArgs,

    /// The key columns
    #[arg(long, value_name = "COLUMNS")]
    pub on: Names,

    /// Apply each key's latest change by this column, unless the stored row is newer
    #[arg(long, value_name = "COLUMN")]
    pub sequence_by: Option<String>,

    /// Delete the keys of the rows that meet this condition
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    pub delete_when: Option<String>,

    /// Keep every version of each key, with the columns valid_from and valid_to
    #[arg(long)]
    pub scd2: bool,

    /// Add the files' new columns to the table, and let them lack others
    #[arg(long)]
    pub merge_schema: bool,

    /// Columns of the files that are not for the table
    #[arg(long, value_name = "COLUMNS")]
    pub ignore_columns: Option<Names>,

    /// Count the rows and commit nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct DeleteArgs {
    /// The table's path or URL
    pub table: String,

    /// A SQL condition on the rows; `true` for all of them
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    pub condition: String,

    /// Count the rows and commit nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct UpdateArgs {
    /// A column or struct field, and its new value
    #[arg(long, required = true, value_name = "COLUMN = SQL")]
    pub set: Vec<String>,

    #[command(flatten)]
    pub rows: DeleteArgs,
}

#[derive(Args)]
pub struct ChangesArgs {
    /// The table's path or URL
    pub table: String,

    /// The first version
    #[arg(long, value_name = "N", required_unless_present_any = ["from_timestamp", "follow"])]
    from_version: Option<u64>,

    /// Start with the first commit at or after this time (UTC)
    #[arg(long, value_name = "TIME", value_parser = crate::parse_timestamp, conflicts_with = "from_version")]
    from_timestamp: Option<DateTime<Utc>>,

    /// The last version [default: the latest]
    #[arg(long, value_name = "N")]
    to_version: Option<u64>,

    /// End with the last commit at or before this time (UTC)
    #[arg(long, value_name = "TIME", value_parser = crate::parse_timestamp, conflicts_with = "to_version")]
    to_timestamp: Option<DateTime<Utc>>,

    /// Keep printing new commits' rows until interrupted; with no start, only those
    #[arg(long, conflicts_with_all = ["to_version", "to_timestamp"])]
    pub follow: bool,
}

impl ChangesArgs {
    pub fn range(&self) -> (AsOf, AsOf) {
        let as_of = |version, timestamp| AsOfArgs { version, timestamp }.get();
        (as_of(self.from_version, self.from_timestamp), as_of(self.to_version, self.to_timestamp))
    }
}

#[derive(Args)]
pub struct AsOfArgs {
    /// Use this version
    #[arg(long, value_name = "N", conflicts_with = "timestamp")]
    version: Option<u64>,

    /// Use the version that was the latest at this time, such as '2027-01-02 09:30:00' (UTC)
    #[arg(long, value_name = "TIME", value_parser = crate::parse_timestamp)]
    timestamp: Option<DateTime<Utc>>,
}

impl AsOfArgs {
    pub fn get(&self) -> AsOf {
        self.version.map(AsOf::Version).or(self.timestamp.map(AsOf::Timestamp)).unwrap_or_default()
    }
}

#[derive(Args)]
pub struct ScanArgs {
    /// The table's path or URL
    pub table: String,

    /// A SQL condition on the rows
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    pub condition: Option<String>,

    #[command(flatten)]
    pub as_of: AsOfArgs,
}

#[derive(Args)]
pub struct ReadArgs {
    #[command(flatten)]
    pub scan: ScanArgs,

    /// Print only these columns
    #[arg(long, value_name = "COLUMNS")]
    pub columns: Option<Names>,

    /// Print at most this many rows
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,

    /// Read every row and trust no statistic
    #[arg(long)]
    pub no_pruning: bool,
    #[command(flatten)]
    pub export: ExportArgs,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Writing files")]
pub struct ExportArgs {
    /// If the output exists: error, append, overwrite or ignore [default: overwrite for a file, error for a folder]
    #[arg(long, requires = "output")]
    pub mode: Option<SaveMode>,
    /// Write a folder for each value of these columns
    #[arg(long, value_name = "COLUMNS", requires = "output")]
    pub partition_by: Option<Names>,
    /// A writer option by Spark's name, such as header=false, sep=';' or dateFormat=d.M.y
    #[arg(long = "option", value_name = "KEY=VALUE", value_parser = key_value)]
    pub options: Vec<(String, String)>,
}

#[derive(Args)]
pub struct SqlArgs {
    /// Statements, separated by semicolons [default: standard input, or in a terminal a shell]
    #[arg(conflicts_with = "file", allow_hyphen_values = true)]
    pub statements: Option<String>,

    /// Read the statements from a file
    #[arg(short, long)]
    pub file: Option<PathBuf>,

    /// Print each statement's time to standard error
    #[arg(long)]
    pub timing: bool,
    /// Where tables and views with plain names are kept [default: $LAKEBED_WAREHOUSE, or else ./warehouse]
    #[arg(long, value_name = "DIR")]
    pub warehouse: Option<PathBuf>,
    /// The text that :NAME stands for
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = key_value)]
    pub parameters: Vec<(String, String)>,
    #[command(flatten)]
    pub export: ExportArgs,
}

/// Column names separated by commas. A name in backticks may hold one.
#[derive(Clone)]
pub struct Names(pub Vec<String>);

impl std::str::FromStr for Names {
    type Err = &'static str;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        let unquote = |name: &str| match name
            .trim()
            .strip_prefix('`')
            .and_then(|name| name.strip_suffix('`'))
        {
            Some(inner) => inner.replace("``", "`"),
            None => name.trim().to_owned(),
        };
        let names: Vec<_> = split_list(list).map(unquote).collect();
        if names.iter().any(String::is_empty) {
            Err("expected column names separated by commas")
        } else {
            Ok(Self(names))
        }
    }
}

/// At the commas outside backticks.
pub fn split_list(list: &str) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    list.split(move |c| {
        quoted ^= c == '`';
        c == ',' && !quoted
    })
}

fn key_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn app_version(text: &str) -> Result<(String, i64), &'static str> {
    let parsed = text
        .rsplit_once(':')
        .and_then(|(app, version)| Some((app.to_owned(), version.parse().ok()?)));
    parsed.filter(|(app, _)| !app.is_empty()).ok_or("expected APP:VERSION, such as loader:42")
}

fn memory_limit(text: &str) -> Result<usize, String> {
    match crate::parse_size(text).map_err(|error| error.to_string())? {
        ..0x10_0000 => Err("the least is 1MB".into()),
        bytes => Ok(bytes.try_into().unwrap_or(usize::MAX)),
    }
}
