//! Writes a checkpoint: one file, or under the V2 policy one with a sidecar.
//!
//! Both have the classic name. Only one writer can take that, and older readers find the protocol.

use futures::{StreamExt, TryStreamExt, stream};

use super::encoder::{Encoder, Piece};
use super::layout::Part;
use super::state::{InForce, State};
use crate::error::{ErrorKind, Result};
use crate::format::action::{Action, CheckpointMetadata, Sidecar};
use crate::format::features::V2_CHECKPOINT;
use crate::log::listing::{
    LAST_CHECKPOINT, LastCheckpoint, SIDECAR_DIRECTORY, checkpoint_hint, checkpoint_uri,
};

/// One that is there already may have readers, so it is only replaced on request.
pub(in crate::log) async fn write(state: State, replace: bool) -> Result<()> {
    let snapshot = state.outline.clone();
    let (storage, definition, version) =
        (snapshot.storage(), snapshot.definition(), snapshot.version());
    definition.protocol.check_known_to_writer()?;
    let (now_ms, properties) = (storage.now_ms(), &definition.properties);
    let mut table_actions = snapshot.table_actions();
    if let Some(retention_ms) = properties.transaction_retention_ms {
        table_actions
            .transactions
            .retain(|txn| txn.last_updated.is_none_or(|at| at > now_ms - retention_ms));
    }
    let mut table_actions: Vec<_> = table_actions.iter().collect();

    let mut hint = LastCheckpoint { version, size: 0, size_in_bytes: 0, num_of_add_files: 0 };
    let oldest_tombstone_ms = now_ms - properties.deleted_file_retention_ms;
    let mut num_of_add_files = 0;
    let mut write_files = async |state: State, encoder: &mut Encoder| {
        let pieces = state.files_for(encoder.schema()).map_ok(|files| match files {
            InForce::AllOf(group) => {
                num_of_add_files += group.len() as u64;
                Piece::Unchanged(group)
            }
            InForce::Actions(mut actions) => {
                actions
                    .removes
                    .retain(|file| file.deletion_timestamp.unwrap_or(0) > oldest_tombstone_ms);
                num_of_add_files += actions.adds.len() as u64;
                Piece::Actions(actions.iter().collect())
            }
        });
        encoder.write(pieces.boxed()).await
    };
    let (mut files, mut part) = (Some(state), Part::Classic);

    if let Some(state) = files.take_if(|_| definition.uses(V2_CHECKPOINT)) {
        let path = format!("{version:020}.checkpoint.{}.parquet", storage.unique_id());
        // Its name is unique, and a conditional put that is resent would find its own file.
        let file = storage.whole_file(format!("{SIDECAR_DIRECTORY}/{path}"), true);
        let mut encoder = Encoder::new(file, Part::Sidecar, definition)?;
        let written = write_files(state, &mut encoder).await;
        hint.size = encoder.rows;
        hint.size_in_bytes = encoder.finish(written).await?;
        storage.sync(&[&format!("{SIDECAR_DIRECTORY}/{path}")]).await?;
        let sidecar =
            Sidecar { path, size_in_bytes: hint.size_in_bytes, modification_time: now_ms };
        table_actions.extend([
            Action {
                checkpoint_metadata: Some(CheckpointMetadata { version }),
                ..Action::default()
            },
            Action { sidecar: Some(Box::new(sidecar)), ..Action::default() },
        ]);
        part = Part::V2;
    }

    let uri = checkpoint_uri(version);
    let mut encoder = Encoder::new(storage.whole_file(uri.clone(), replace), part, definition)?;
    let mut written =
        encoder.write(stream::iter([Ok(Piece::Actions(table_actions))]).boxed()).await;
    if let Some(state) = files.filter(|_| written.is_ok()) {
        written = write_files(state, &mut encoder).await;
    }
    (hint.size, hint.num_of_add_files) = (hint.size + encoder.rows, num_of_add_files);
    hint.size_in_bytes += match encoder.finish(written).await {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
        Err(error) if error.kind() == ErrorKind::Io => return Err(error.context(&uri)),
        stored => stored?,
    };
    if checkpoint_hint(storage).await.is_none_or(|hinted| hinted <= version) {
        let json = serde_json::to_vec(&hint).expect("the hint holds only numbers");
        storage.put(LAST_CHECKPOINT, json.into()).await?;
    }
    Ok(())
}
