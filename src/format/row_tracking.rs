//! Row tracking: where a row's id and the version of its last change are kept.

use serde_json::{Value as Json, json};

use super::action::DomainMetadata;
use crate::error::{Error, Result};

pub(crate) const PROPERTY: &str = "delta.enableRowTracking";
pub(super) const SUSPENDED: &str = "delta.rowTrackingSuspended";
pub(crate) const DOMAIN: &str = "delta.rowTracking";
const LAST_ID: &str = "rowIdHighWaterMark";

/// For ids and then versions: the property that names the hidden column, and how such names start.
pub(super) const HIDDEN_COLUMNS: [(&str, &str); 2] = [
    ("delta.rowTracking.materializedRowIdColumnName", "_row-id-col-"),
    ("delta.rowTracking.materializedRowCommitVersionColumnName", "_row-commit-version-col-"),
];

/// The highest row id so far, from the domain's `configuration`.
pub(crate) fn last_id(configuration: Option<&str>) -> Result<i64> {
    let Some(text) = configuration else { return Ok(-1) };
    let json = serde_json::from_str::<Json>(text).unwrap_or_default();
    json[LAST_ID]
        .as_i64()
        .ok_or_else(|| Error::corrupt(format!("the domain {DOMAIN} lacks {LAST_ID}")))
}

pub(crate) fn domain(last_id: i64) -> DomainMetadata {
    let configuration = json!({LAST_ID: last_id}).to_string();
    DomainMetadata { domain: DOMAIN.into(), configuration, removed: false }
}
