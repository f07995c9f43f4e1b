//! Table properties. One under `delta.` or `lakebed.` is honoured or refused, never ignored.

use std::collections::BTreeMap;

use super::change_data;
use super::schema::ColumnPath;
use crate::error::{Error, Result};

const DAY_MS: i64 = 86_400_000;

/// The properties that lakebed acts on, with their defaults filled in.
#[derive(Clone, Debug)]
pub(crate) struct Properties {
    pub checkpoint_interval: u64,
    pub checkpoint_stats_as_json: bool,
    pub checkpoint_stats_as_struct: bool,
    pub deleted_file_retention_ms: i64,
    pub transaction_retention_ms: Option<i64>,
    /// How many leading leaf columns get statistics, unless `stats_columns` names them.
    pub indexed_columns: usize,
    pub stats_columns: Option<Vec<ColumnPath>>,
    /// Strings at least this long may have been cut in another writer's statistics.
    pub stats_prefix_chars: usize,
    pub target_file_bytes: u64,
    /// Keep to the encodings that every Parquet reader has.
    pub plain_encodings: bool,
}

impl Default for Properties {
    fn default() -> Self {
        Self {
            checkpoint_interval: 100,
            checkpoint_stats_as_json: true,
            checkpoint_stats_as_struct: true,
            deleted_file_retention_ms: 7 * DAY_MS,
            transaction_retention_ms: None,
            indexed_columns: 32,
            stats_columns: None,
            stats_prefix_chars: 32,
            target_file_bytes: 128 << 20,
            plain_encodings: false,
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

static KNOWN: &[Known] = &[
    Known { key: "delta.appendOnly", expects: BOOLEAN, apply: |_, v| parse_bool(v).map(drop) },
    Known {
        key: "delta.checkpointInterval",
        expects: "a positive number",
        apply: |p, v| v.parse().ok().filter(|n| *n > 0).map(|n| p.checkpoint_interval = n),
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
        key: "delta.dataSkippingNumIndexedCols",
        expects: "a number of columns, or -1 for all",
        apply: |p, v| {
            let count = if v == "-1" { Some(usize::MAX) } else { v.parse().ok() };
            count.map(|count| p.indexed_columns = count)
        },
    },
    Known {
        key: "delta.dataSkippingStatsColumns",
        expects: "column names separated by commas",
        apply: |p, v| parse_column_list(v).map(|columns| p.stats_columns = Some(columns)),
    },
    Known {
        key: "delta.deletedFileRetentionDuration",
        expects: INTERVAL,
        apply: |p, v| parse_interval_ms(v).map(|ms| p.deleted_file_retention_ms = ms),
    },
    Known { key: change_data::PROPERTY, expects: BOOLEAN, apply: |_, v| parse_bool(v).map(drop) },
    Known {
        key: "delta.enableDeletionVectors",
        expects: BOOLEAN,
        apply: |_, v| parse_bool(v).map(drop),
    },
    Known {
        key: "delta.isolationLevel",
        expects: "Serializable",
        apply: |_, v| v.eq_ignore_ascii_case("serializable").then_some(()),
    },
    // A promise to keep the log at least this long, which holds since lakebed deletes none of it.
    Known {
        key: "delta.logRetentionDuration",
        expects: INTERVAL,
        apply: |_, v| parse_interval_ms(v).map(drop),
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
        key: "lakebed.parquet.encodings",
        expects: "auto or plain",
        apply: |p, v| {
            p.plain_encodings = v.eq_ignore_ascii_case("plain");
            (p.plain_encodings || v.eq_ignore_ascii_case("auto")).then_some(())
        },
    },
];

/// Switches of features that are not implemented, with the value that leaves each off.
static SWITCHES: &[(&str, &str, &str)] = &[
    ("delta.columnMapping.mode", "none", "columnMapping"),
    ("delta.checkpointPolicy", "classic", "v2Checkpoint"),
    ("delta.enableInCommitTimestamps", "false", "inCommitTimestamp"),
    ("delta.enableRowTracking", "false", "rowTracking"),
    ("delta.enableTypeWidening", "false", "typeWidening"),
];

impl Properties {
    /// Reads a stored configuration. A value that another writer let through falls back to the
    /// default, as none of these decides which rows the table holds.
    pub fn of(configuration: &BTreeMap<String, String>) -> Self {
        let mut properties = Self::default();
        for known in KNOWN {
            if let Some(value) = configuration.get(known.key) {
                let _ = (known.apply)(&mut properties, value.trim());
            }
        }
        if let Some(Ok(chars)) =
            configuration.get("delta.dataSkippingStringPrefixLength").map(|v| v.parse())
        {
            properties.stats_prefix_chars = properties.stats_prefix_chars.min(chars);
        }
        properties
    }
}

/// Checks a property that a user sets, and gives the key's standard spelling.
pub(crate) fn check(key: &str, value: &str) -> Result<String> {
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
    match SWITCHES.iter().find(|(switch, ..)| switch.eq_ignore_ascii_case(key)) {
        Some((switch, off, _)) if off.eq_ignore_ascii_case(value) => Ok((*switch).to_owned()),
        Some((.., feature)) => Err(Error::unsupported(format!(
            "property '{key}' needs the Delta feature '{feature}', which is not implemented"
        ))),
        None => Err(Error::unsupported(format!(
            "property '{key}' is not supported; the supported ones are {}",
            KNOWN.iter().map(|known| known.key).collect::<Vec<_>>().join(", ")
        ))),
    }
}

pub(crate) fn parse_bool(text: &str) -> Option<bool> {
    [false, true]
        .into_iter()
        .find(|value| text.eq_ignore_ascii_case(if *value { "true" } else { "false" }))
}

/// Parses a size such as `512MB`, `1.5g` or `4096`. Units are powers of 1024, as in Spark.
pub fn parse_size(text: &str) -> Result<u64> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let shift = match unit {
        "" | "b" => Some(0),
        "k" | "kb" | "kib" => Some(10),
        "m" | "mb" | "mib" => Some(20),
        "g" | "gb" | "gib" => Some(30),
        "t" | "tb" | "tib" => Some(40),
        _ => None,
    };
    let bytes =
        number.trim().parse::<f64>().ok().zip(shift).map(|(n, shift)| n * (1u64 << shift) as f64);
    bytes
        .filter(|bytes| *bytes >= 1.0)
        .map(|bytes| bytes as u64)
        .ok_or_else(|| Error::invalid(format!("'{text}' is not a size such as 512MB")))
}

fn parse_interval_ms(text: &str) -> Option<i64> {
    let lower = text.to_ascii_lowercase();
    let mut words = lower.strip_prefix("interval").unwrap_or(&lower).split_whitespace();
    let mut total = None;
    while let Some(count) = words.next() {
        let unit_ms = match words.next()?.trim_end_matches('s') {
            "millisecond" => 1,
            "second" => 1_000,
            "minute" => 60_000,
            "hour" => 3_600_000,
            "day" => DAY_MS,
            "week" => 7 * DAY_MS,
            _ => return None,
        };
        let ms = i64::from(count.parse::<u32>().ok()?) * unit_ms;
        total = Some(ms.checked_add(total.unwrap_or(0))?);
    }
    total
}

/// Splits ``a, b.c, `d.e` `` into paths.
fn parse_column_list(text: &str) -> Option<Vec<ColumnPath>> {
    let (mut columns, mut path, mut name) = (Vec::new(), Vec::new(), String::new());
    let mut quoted = false;
    let mut chars = text.chars().chain([',']).peekable();
    while let Some(c) = chars.next() {
        match c {
            '`' if quoted && chars.next_if_eq(&'`').is_some() => name.push('`'),
            '`' => quoted = !quoted,
            '.' | ',' if !quoted => {
                path.push(Some(std::mem::take(&mut name)).filter(|name| !name.is_empty())?);
                if c == ',' {
                    columns.push(std::mem::take(&mut path));
                }
            }
            c if c.is_whitespace() && !quoted => {}
            c => name.push(c),
        }
    }
    (!quoted).then_some(columns)
}
