//! The columns that a clustered table is to be laid out by.

use serde_json::{Value as Json, json};

use super::action::{DataFile, DomainMetadata};
use super::schema::{ColumnPath, Leaf, Schema};
use super::stats::has_bounds;
use crate::error::{Error, Result};

pub(crate) const DOMAIN: &str = "delta.clustering";
const COLUMNS: &str = "clusteringColumns";
pub(crate) const MAX_COLUMNS: usize = 4;
/// Spark's tags for the files that were sorted together, and for the columns that they were sorted by.
const CUBE_ID: &str = "ZCUBE_ID";
const CUBE_COLUMNS: &str = "ZCUBE_ZORDER_BY";
const CUBE_CURVE: &str = "ZCUBE_ZORDER_CURVE";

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

pub(crate) fn resolve(paths: &[ColumnPath], schema: &Schema, most: usize) -> Result<Vec<Leaf>> {
    if paths.len() > most {
        return Err(Error::invalid(format!("at most {most} columns can be given")));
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

/// Files that were sorted together.
pub(crate) struct Cube {
    pub id: String,
    columns: Vec<String>,
}

#[cfg_attr(not(feature = "engine"), expect(dead_code, reason = "only the engine sorts"))]
impl Cube {
    pub fn new(id: uuid::Uuid, columns: &[Leaf]) -> Self {
        Self {
            id: id.to_string(),
            columns: columns.iter().map(|leaf| leaf.path.join(".")).collect(),
        }
    }

    pub fn of(file: &DataFile) -> Option<Self> {
        let tag = |key: &str| file.tags.as_ref()?.get(key)?.as_ref();
        Some(Self {
            id: tag(CUBE_ID)?.clone(),
            columns: serde_json::from_str(tag(CUBE_COLUMNS)?).ok()?,
        })
    }

    pub fn is_by(&self, columns: &[Leaf]) -> bool {
        columns.iter().map(|leaf| leaf.path.join(".")).eq(self.columns.iter().cloned())
    }

    pub fn mark(&self, file: &mut DataFile, is_clustering: bool) {
        let tags = [
            (CUBE_ID, self.id.clone()),
            (CUBE_COLUMNS, json!(self.columns).to_string()),
            (CUBE_CURVE, "hilbert".into()),
        ];
        file.tags
            .get_or_insert_default()
            .extend(tags.map(|(key, value)| (key.into(), Some(value))));
        file.clustering_provider = is_clustering.then(|| "liquid".into());
    }
}
