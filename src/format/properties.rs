//! Table properties. One under `delta.` or `lakebed.` is honoured or refused, never ignored.

use std::collections::BTreeMap;

use super::mapping::{self, Mapping};
use super::property_values::{
    DAY_MS, parse_bool, parse_column_list, parse_count, parse_interval_ms, parse_size,
};
use super::schema::ColumnPath;
use super::{buckets, change_data, row_tracking, widening};
use crate::error::{Error, Result};

pub(crate) const IN_COMMIT_TIMESTAMPS: &str = "delta.enableInCommitTimestamps";
pub(crate) const IN_COMMIT_TIMESTAMPS_VERSION: &str = "delta.inCommitTimestampEnablementVersion";
pub(crate) const IN_COMMIT_TIMESTAMPS_TIME: &str = "delta.inCommitTimestampEnablementTimestamp";
pub(crate) const PROTECTED_BEFORE: &str = "delta.requireCheckpointProtectionBeforeVersion";
pub(super) const STATS_COLUMNS: &str = "delta.dataSkippingStatsColumns";
pub(super) const BLOOM_COLUMNS: &str = "lakebed.bloomFilterColumns";
pub(crate) const FILE_RETENTION: &str = "delta.deletedFileRetentionDuration";

/// The properties that lakebed acts on, with their defaults filled in.
#[derive(Clone, Debug)]
pub(crate) struct Properties {
    pub checkpoint_interval: u64,
    pub checkpoint_stats_as_json: bool,
    pub checkpoint_stats_as_struct: bool,
    pub deleted_file_retention_ms: i64,
    pub transaction_retention_ms: Option<i64>,
    pub cleans_up_log: bool,
    pub log_retention_ms: i64,
    pub widens_types: bool,
    /// How many leading leaf columns get statistics, unless `stats_columns` names them.
    pub indexed_columns: usize,
    pub stats_columns: Option<Vec<ColumnPath>>,
    /// Strings at least this long may have been cut in another writer's statistics.
    pub stats_prefix_chars: usize,
    pub target_file_bytes: u64,
    /// Keep to the encodings that every Parquet reader has.
    pub plain_encodings: bool,
    pub bucket_columns: Vec<ColumnPath>,
    pub bucket_count: Option<u32>,
    pub bloom_columns: Vec<ColumnPath>,
    pub compacts_itself: bool,
}

impl Default for Properties {
    fn default() -> Self {
        Self {
            checkpoint_interval: 100,
            checkpoint_stats_as_json: true,
            checkpoint_stats_as_struct: true,
            deleted_file_retention_ms: 7 * DAY_MS,
            transaction_retention_ms: None,
            cleans_up_log: true,
            log_retention_ms: 30 * DAY_MS,
            widens_types: false,
            indexed_columns: 32,
            stats_columns: None,
            stats_prefix_chars: 32,
            target_file_bytes: 128 << 20,
            plain_encodings: false,
            bucket_columns: Vec::new(),
            bucket_count: None,
            bloom_columns: Vec::new(),
            compacts_itself: false,
        }
    }
}

struct Known {
    key: &'static str,
    expects: &'static str,
    /// Stores the value, or gives `None` if it is not valid.
    apply: fn(&mut Properties, &str) -> Option<()>,
}

const BOOLEAN: &str = "true or false";
const INTERVAL: &str = "an interval such as 'interval 7 days'";

const LOG_RETENTION: &str = "delta.logRetentionDuration";

/// A property that only switches a feature on.
const fn switch(key: &'static str) -> Known {
    Known { key, expects: BOOLEAN, apply: |_, value| parse_bool(value).map(drop) }
}

static KNOWN: &[Known] = &[
    switch("delta.appendOnly"),
    Known {
        key: "delta.autoOptimize.autoCompact",
        expects: BOOLEAN,
        // Databricks has two more words for true.
        apply: |p, v| {
            parse_bool(v)
                .or(["auto", "legacy"].contains(&v).then_some(true))
                .map(|on| p.compacts_itself = on)
        },
    },
    // Every write packs each partition's rows into as few files as their target size allows.
    switch("delta.autoOptimize.optimizeWrite"),
    Known {
        key: "delta.checkpointPolicy",
        expects: "classic or v2",
        apply: |_, v| ["classic", "v2"].contains(&v).then_some(()),
    },
    Known {
        key: "delta.checkpointInterval",
        expects: "a positive number",
        apply: |p, v| parse_count(v).filter(|n| *n > 0).map(|n| p.checkpoint_interval = n as u64),
    },
    Known {
        key: "delta.checkpoint.writeStatsAsJson",
        expects: BOOLEAN,
        apply: |p, v| parse_bool(v).map(|on| p.checkpoint_stats_as_json = on),
    },
    Known {
        key: "delta.checkpoint.writeStatsAsStruct",
        expects: BOOLEAN,
        apply: |p, v| parse_bool(v).map(|on| p.checkpoint_stats_as_struct = on),
    },
    Known {
        key: mapping::MODE,
        expects: "name, id or none",
        apply: |_, v| Mapping::parse(v).map(drop),
    },
    Known {
        key: "delta.dataSkippingNumIndexedCols",
        expects: "a number of columns, or -1 for all",
        apply: |p, v| {
            let count = if v == "-1" { Some(usize::MAX) } else { parse_count(v) };
            count.map(|count| p.indexed_columns = count)
        },
    },
    Known {
        key: STATS_COLUMNS,
        expects: "column names separated by commas",
        apply: |p, v| parse_column_list(v).map(|columns| p.stats_columns = Some(columns)),
    },
    Known {
        key: FILE_RETENTION,
        expects: INTERVAL,
        apply: |p, v| parse_interval_ms(v).map(|ms| p.deleted_file_retention_ms = ms),
    },
    switch(change_data::PROPERTY),
    switch("delta.enableDeletionVectors"),
    Known {
        key: "delta.enableExpiredLogCleanup",
        expects: BOOLEAN,
        apply: |p, v| parse_bool(v).map(|on| p.cleans_up_log = on),
    },
    switch(IN_COMMIT_TIMESTAMPS),
    switch(row_tracking::PROPERTY),
    Known {
        key: widening::PROPERTY,
        expects: BOOLEAN,
        apply: |p, v| parse_bool(v).map(|on| p.widens_types = on),
    },
    // It only permits shredding, which a writer is free to do without.
    switch("delta.enableVariantShredding"),
    Known {
        key: "delta.isolationLevel",
        expects: "Serializable or WriteSerializable",
        // Being serializable, lakebed's commits meet both. Spark knows no other spelling.
        apply: |_, v| ["Serializable", "WriteSerializable"].contains(&v).then_some(()),
    },
    Known {
        key: LOG_RETENTION,
        expects: INTERVAL,
        apply: |p, v| parse_interval_ms(v).map(|ms| p.log_retention_ms = ms),
    },
    Known {
        key: "delta.parquet.compression.codec",
        expects: "snappy, the one codec that lakebed writes",
        apply: |_, v| v.eq_ignore_ascii_case("snappy").then_some(()),
    },
    Known {
        key: "delta.setTransactionRetentionDuration",
        expects: INTERVAL,
        apply: |p, v| parse_interval_ms(v).map(|ms| p.transaction_retention_ms = Some(ms)),
    },
    Known {
        key: "delta.targetFileSize",
        expects: "a size such as 128mb",
        apply: |p, v| parse_size(v).ok().map(|bytes| p.target_file_bytes = bytes),
    },
    Known {
        key: BLOOM_COLUMNS,
        expects: "column names separated by commas",
        apply: |p, v| match v {
            "" => Some(()),
            _ => parse_column_list(v).map(|columns| p.bloom_columns = columns),
        },
    },
    Known {
        key: buckets::COLUMNS,
        expects: "column names separated by commas",
        apply: |p, v| parse_column_list(v).map(|columns| p.bucket_columns = columns),
    },
    Known {
        key: buckets::COUNT,
        expects: "1 to 100000",
        apply: |p, v| {
            parse_count(v)
                .filter(|n| (1..=buckets::MAX_COUNT).contains(n))
                .map(|n| p.bucket_count = Some(n as u32))
        },
    },
    Known {
        key: "lakebed.parquet.encodings",
        expects: "auto or plain",
        apply: |p, v| {
            p.plain_encodings = v.eq_ignore_ascii_case("plain");
            (p.plain_encodings || v.eq_ignore_ascii_case("auto")).then_some(())
        },
    },
];

/// Properties in which writers keep a feature's state.
pub(super) static INTERNAL: &[&str] = &[
    mapping::MAX_ID,
    IN_COMMIT_TIMESTAMPS_VERSION,
    IN_COMMIT_TIMESTAMPS_TIME,
    PROTECTED_BEFORE,
    row_tracking::HIDDEN_COLUMNS[0].0,
    row_tracking::HIDDEN_COLUMNS[1].0,
];

impl Properties {
    /// Reads a stored configuration. A value that another writer let through falls back to the
    /// default, as none of these decides which rows the table holds.
    pub fn of(configuration: &BTreeMap<String, String>) -> Self {
        let mut properties = Self::default();
        for known in KNOWN {
            let applied =
                configuration.get(known.key).map(|v| (known.apply)(&mut properties, v.trim()));
            // The default might delete what its author meant to keep.
            properties.cleans_up_log &= known.key != LOG_RETENTION || applied != Some(None);
        }
        if let Some(Ok(chars)) =
            configuration.get("delta.dataSkippingStringPrefixLength").map(|v| v.parse())
        {
            properties.stats_prefix_chars = properties.stats_prefix_chars.min(chars);
        }
        properties
    }
}

/// Whether a table that is replaced keeps the property, as its log or its files depend on it.
#[cfg(feature = "engine")]
pub(super) fn outlives_replacement(key: &str) -> bool {
    INTERNAL.contains(&key)
        || [
            mapping::MODE,
            IN_COMMIT_TIMESTAMPS,
            row_tracking::PROPERTY,
            "delta.enableDeletionVectors",
        ]
        .contains(&key)
}

pub(crate) fn check_not_internal(key: &str) -> Result<()> {
    match INTERNAL.iter().any(|internal| internal.eq_ignore_ascii_case(key)) {
        true => Err(Error::invalid(format!(
            "property '{key}' is kept by the table itself; leave it out"
        ))),
        false => Ok(()),
    }
}

/// Checks a property that a user sets, and gives the key's standard spelling.
pub(super) fn check(key: &str, value: &str) -> Result<String> {
    check_not_internal(key)?;
    let lower = key.to_ascii_lowercase();
    if !lower.starts_with("delta.") && !lower.starts_with("lakebed.") {
        return Ok(key.to_owned());
    }
    if let Some(known) = KNOWN.iter().find(|known| known.key.eq_ignore_ascii_case(key)) {
        return match (known.apply)(&mut Properties::default(), value) {
            Some(()) => Ok(known.key.to_owned()),
            None => Err(Error::invalid(format!(
                "property '{key}' must be {}, not '{value}'",
                known.expects
            ))),
        };
    }
    Err(Error::unsupported(format!(
        "property '{key}' is not supported; the supported ones are {}",
        KNOWN.iter().map(|known| known.key).collect::<Vec<_>>().join(", ")
    )))
}
