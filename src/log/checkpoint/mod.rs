//! Checkpoints: the table's state as Parquet, read a column at a time.

mod file_columns;
mod layout;
pub(super) mod row_group;
pub(super) mod write;

use std::sync::Arc;

use futures::future::try_join_all;

use self::row_group::RowGroup;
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
    pub row_groups: Vec<Arc<RowGroup>>,
    pub file_sets: Vec<Arc<FileSet>>,
}

impl Checkpoint {
    pub async fn open(storage: &Storage, version: Version, parts: &[String]) -> Result<Self> {
        let opened = try_join_all(parts.iter().map(|part| RowGroup::all_of(storage, part))).await?;
        let identity = (parts[0].clone(), opened[0].0.clone());
        let row_groups: Vec<_> = opened.into_iter().flat_map(|(_, groups)| groups).collect();
        let mut actions = Actions::default();
        for found in try_join_all(row_groups.iter().map(|group| table_actions(group))).await? {
            found.into_iter().for_each(|action| actions.push(action));
        }
        if actions.protocol.is_none() || actions.metadata.is_none() {
            return Err(Error::corrupt(format!(
                "the checkpoint {} lacks the protocol or the metadata",
                parts[0]
            )));
        }
        let with_files = row_groups.iter().filter(|group| group.may_have("add", "size"));
        let file_sets =
            with_files.map(|group| Arc::new(FileSet::in_checkpoint(group.clone()))).collect();
        Ok(Self { version, identity, actions, row_groups, file_sets })
    }
}

async fn table_actions(group: &RowGroup) -> Result<Vec<Action>> {
    let rows = group.rows_with(&TABLE_ACTIONS).await?;
    let is_table_action =
        |path: &[String]| TABLE_ACTIONS.iter().any(|(action, _)| path[0] == *action);
    group.deserialize(group.leaves(is_table_action), &rows).await
}
