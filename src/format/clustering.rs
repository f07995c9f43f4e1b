//! The columns that a clustered table is to be laid out by.

use serde_json::{Value as Json, json};

use super::action::DomainMetadata;
use super::schema::{ColumnPath, Leaf, Schema};
use super::stats::has_bounds;
use crate::error::{Error, Result};

pub(crate) const DOMAIN: &str = "delta.clustering";
const COLUMNS: &str = "clusteringColumns";
const MAX_COLUMNS: usize = 4;

/// The columns that a domain's `configuration` lists by their stored names.
pub(super) fn parse(configuration: &str, schema: &Schema) -> Vec<Leaf> {
    let (json, leaves) =
        (serde_json::from_str::<Json>(configuration).unwrap_or_default(), schema.leaves());
    // Spark lists a path for each column, and the protocol's example a name.
    let find = |stored: &Json| {
        let is_it = |leaf: &&Leaf| {
            *stored == json!(leaf.stored_path) || *stored == leaf.stored_path.join(".")
        };
        leaves.iter().find(is_it).cloned()
    };
    json[COLUMNS].as_array().into_iter().flatten().filter_map(find).collect()
}

pub(crate) fn domain(columns: &[Leaf]) -> DomainMetadata {
    let paths: Vec<_> = columns.iter().map(|leaf| &leaf.stored_path).collect();
    let configuration = json!({COLUMNS: paths, "domainName": DOMAIN}).to_string();
    DomainMetadata { domain: DOMAIN.into(), configuration, removed: false }
}

pub(super) fn resolve(paths: &[ColumnPath], schema: &Schema) -> Result<Vec<Leaf>> {
    if paths.len() > MAX_COLUMNS {
        return Err(Error::invalid(format!("at most {MAX_COLUMNS} columns can be given")));
    }
    let mut leaves = Vec::<Leaf>::new();
    for path in paths {
        let (leaf, name) = (schema.resolve(path)?, path.join("."));
        if leaves.contains(&leaf) {
            return Err(Error::invalid(format!("column '{name}' is listed twice")));
        }
        if !has_bounds(&leaf.data_type) {
            return Err(Error::invalid(format!(
                "column '{name}' is {}, which has no order",
                leaf.data_type
            )));
        }
        leaves.push(leaf);
    }
    Ok(leaves)
}
