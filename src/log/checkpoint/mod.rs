//! Checkpoints: the table's state as Parquet, read a column at a time.

mod file_columns;
mod layout;
pub(super) mod rows;
pub(super) mod write;

use std::sync::Arc;

use futures::future::try_join_all;

use self::rows::CheckpointRows;
use super::file_set::FileSet;
use crate::error::{Error, Result};
use crate::format::Version;
use crate::format::action::{Action, Actions};
use crate::storage::{Stamp, Storage};

/// Each kind of action that is not about a file, with a field that every such action has.
const TABLE_ACTIONS: [(&str, &str); 4] = [
    ("protocol", "minReaderVersion"),
    ("metaData", "schemaString"),
    ("txn", "version"),
    ("domainMetadata", "domain"),
];

pub(super) struct Checkpoint {
    pub version: Version,
    /// Its first file, and that file's stamp.
    pub identity: (String, Stamp),
    /// Everything but adds and removes, which stay in the file until they are needed.
    pub actions: Actions,
    pub stretches: Vec<Arc<CheckpointRows>>,
    pub file_sets: Vec<Arc<FileSet>>,
}

impl Checkpoint {
    pub async fn open(storage: &Storage, version: Version, parts: &[String]) -> Result<Self> {
        let opened =
            try_join_all(parts.iter().map(|part| CheckpointRows::all_of(storage, part))).await?;
        let identity = (parts[0].clone(), opened[0].0.clone());
        let stretches: Vec<_> = opened.into_iter().flat_map(|(_, stretches)| stretches).collect();
        let mut actions = Actions::default();
        for found in try_join_all(stretches.iter().map(|stretch| table_actions(stretch))).await? {
            found.into_iter().for_each(|action| actions.push(action));
        }
        if actions.protocol.is_none() || actions.metadata.is_none() {
            return Err(Error::corrupt(format!(
                "the checkpoint {} lacks the protocol or the metadata",
                parts[0]
            )));
        }

        let file_sets = stretches
            .iter()
            .map(|stretch| Arc::new(FileSet::in_checkpoint(stretch.clone())))
            .collect();
        Ok(Self { version, identity, actions, stretches, file_sets })
    }
}

async fn table_actions(stretch: &CheckpointRows) -> Result<Vec<Action>> {
    let mut actions = Vec::new();
    for (action, field) in TABLE_ACTIONS {
        let rows = stretch.rows_with(action, field).await?;
        actions.extend(stretch.deserialize(stretch.leaves_under(&[action]), &rows).await?);
    }
    Ok(actions)
}
