//! A report's sizes, times and maps as people write them. Rows of a table are never shown so.

use arrow::datatypes::{DataType, Field};
use chrono::{DateTime, Utc};
use serde_json::Value as Json;

use crate::format::amounts::{count, show_size};

fn age(seconds: u64) -> String {
    let units = [(31_536_000, "year"), (86_400, "day"), (3_600, "hour"), (60, "minute")];
    let unit = units.into_iter().find(|(length, _)| seconds >= *length);
    unit.map_or("just now".into(), |(length, name)| {
        format!("{} ago", count(seconds / length, name))
    })
}

fn plain(json: &Json) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match json {
        Json::String(text) => text.clone(),
        Json::Array(items) => joined(items.iter().map(plain).collect()),
        Json::Object(members) => {
            let member = |(key, value): (&String, &Json)| match (value, plain(value)) {
                (Json::Array(_), items) => format!("{key}=[{items}]"),
                (_, text) => format!("{key}={}", size(key, &text).unwrap_or(text)),
            };
            joined(members.iter().filter(|(_, value)| !value.is_null()).map(member).collect())
        }
        other => other.to_string(),
    }
}

fn size(name: &str, text: &str) -> Option<String> {
    text.parse().ok().filter(|_| name.contains("Bytes")).map(show_size)
}

/// `now` is given where the reader is looking as it is printed.
pub fn cell(column: &Field, text: &str, now: Option<DateTime<Utc>>) -> String {
    let shown = match column.data_type() {
        DataType::Timestamp(..) => text.parse::<DateTime<Utc>>().ok().map(|time| {
            let age = now
                .and_then(|now| (now - time).num_seconds().try_into().ok())
                .map(|seconds| format!(" ({})", age(seconds)));
            format!("{} UTC{}", time.format("%Y-%m-%d %H:%M:%S"), age.unwrap_or_default())
        }),
        nested if nested.is_nested() => serde_json::from_str(text).ok().map(|json| plain(&json)),
        _ => size(column.name(), text),
    };
    shown.unwrap_or_else(|| text.to_owned())
}
