//! The definition that a write gives its table.

use std::sync::Arc;

use super::write::Settings;
use crate::error::{Error, Result};
use crate::format::definition::Definition;
use crate::format::draft::Draft;
use crate::format::evolution::{self, NewColumns};
use crate::format::schema::{Schema, overlap};
use crate::log::Log;
use crate::log::snapshot::Snapshot;

/// The table's definition once it has taken in data of the schema `incoming`.
pub(super) fn define(
    log: &Log,
    settings: &Settings,
    snapshot: Option<&Snapshot>,
    incoming: &Schema,
) -> Result<Arc<Definition>> {
    let storage = &log.storage;
    let mut draft = match snapshot.map(Snapshot::definition) {
        None => Draft::new(storage.unique_id(), storage.now_ms(), incoming.clone()),
        Some(stored) if settings.overwrite_schema => {
            let mut draft = Draft::of(stored);
            draft.replace_schema(incoming.clone());
            draft.partition_columns.clear();
            #[cfg(feature = "engine")]
            if settings.starts_over {
                draft.start_over();
            }
            draft
        }
        Some(stored) => {
            check_layout(settings, stored)?;
            let schema = match settings.merge_schema {
                true => stored.evolved(incoming)?,
                false => evolution::accept(&stored.schema, incoming, NewColumns::Refuse)?,
            };
            if schema == stored.schema
                && settings.properties.is_empty()
                && settings.description.is_none()
            {
                return Ok(stored.clone());
            }
            let mut draft = Draft::of(stored);
            draft.schema = schema;
            draft
        }
    };
    draft.partition_columns = settings.partition_by.clone().unwrap_or(draft.partition_columns);
    draft.clustering = settings.cluster_by.clone().or(draft.clustering);
    draft.metadata.description = settings.description.clone().or(draft.metadata.description);
    settings.properties.iter().try_for_each(|(key, value)| draft.set_property(key, value))?;
    let definition = draft.finish(|| storage.unique_id())?;
    let is_unchecked = |constraint: &(&str, &str)| {
        snapshot
            .filter(|_| !settings.overwrite_schema)
            .is_some_and(|table| !table.definition().constraints().any(|old| old == *constraint))
    };
    if let Some((name, _)) = definition.constraints().find(is_unchecked) {
        return Err(Error::invalid(format!(
            "add the constraint '{name}' with ALTER TABLE ADD CONSTRAINT, which checks the rows that are there"
        )));
    }
    Ok(Arc::new(definition))
}

/// Refuses partition or clustering columns other than the table's.
fn check_layout(settings: &Settings, stored: &Definition) -> Result<()> {
    let clustered =
        settings.cluster_by.as_ref().map(|paths| paths.iter().map(|path| path.join(".")).collect());
    let clustering = stored.clustering.iter().flatten().map(|leaf| leaf.path.join(".")).collect();
    for (verb, asked, columns, remedy) in [
        (
            "partitioned",
            &settings.partition_by,
            stored.partition_columns(),
            "overwrite it with overwriteSchema",
        ),
        ("clustered", &clustered, clustering, "use ALTER TABLE CLUSTER BY"),
    ] {
        let differs =
            |asked: &&Vec<String>| asked.len() != columns.len() || !overlap(asked, &columns);
        if let Some(asked) = asked.as_ref().filter(differs) {
            return Err(Error::invalid(format!(
                "it is {verb} by [{}], not [{}]; to change that, {remedy}",
                columns.join(", "),
                asked.join(", ")
            )));
        }
    }
    Ok(())
}
