//! Writes a snapshot as a single-file checkpoint.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::layout::{self, CREATED_BY};
use crate::error::{ErrorKind, Result};
use crate::format::action::{Action, Actions};
use crate::format::definition::Definition;
use crate::log::listing::{LAST_CHECKPOINT, LastCheckpoint, checkpoint_hint, checkpoint_uri};
use crate::log::replay::FileIndex;
use crate::log::snapshot::Snapshot;
use crate::storage::task;

/// Row groups are what readers work on in parallel, and pages what they read for one file.
const ROW_GROUP_ROWS: usize = 65_536;
const PAGE_ROWS: usize = 2048;
const BATCH_ROWS: usize = 4096;

struct Encoder {
    definition: Arc<Definition>,
    writer: Option<ArrowWriter<Vec<u8>>>,
    rows: usize,
}

impl Encoder {
    async fn write(&mut self, actions: Actions) -> Result<()> {
        let actions: Vec<Action> = actions.iter().collect();
        self.rows += actions.len();
        let definition = self.definition.clone();
        let convert = |chunk: Vec<Action>| {
            let definition = definition.clone();
            task::compute(move || layout::rows(&chunk, &definition))
        };
        let mut batches =
            stream::iter(actions).chunks(BATCH_ROWS).map(convert).buffered(task::cores());
        while let Some(batch) = batches.try_next().await? {
            self.open(&batch)?.write(&batch)?;
        }
        Ok(())
    }

    fn open(&mut self, batch: &RecordBatch) -> Result<&mut ArrowWriter<Vec<u8>>> {
        if let Some(writer) = self.writer.take() {
            return Ok(self.writer.insert(writer));
        }
        let properties = WriterProperties::builder()
            .set_created_by(CREATED_BY.into())
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
            .set_data_page_row_count_limit(PAGE_ROWS);
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        Ok(self.writer.insert(ArrowWriter::try_new_with_options(
            Vec::new(),
            batch.schema(),
            options,
        )?))
    }
}

async fn encode(snapshot: Snapshot, index: Arc<FileIndex>) -> Result<(Bytes, LastCheckpoint)> {
    let definition = snapshot.definition().clone();
    let now_ms = snapshot.storage().now_ms();
    let mut table_actions = snapshot.table_actions();
    if let Some(retention_ms) = definition.properties.transaction_retention_ms {
        table_actions
            .transactions
            .retain(|txn| txn.last_updated.is_none_or(|at| at > now_ms - retention_ms));
    }
    let oldest_tombstone_ms = now_ms - definition.properties.deleted_file_retention_ms;
    table_actions.removes = index.tombstones_after(oldest_tombstone_ms).await?;

    let mut encoder = Encoder { definition, writer: None, rows: 0 };
    encoder.write(table_actions).await?;
    let num_of_add_files = index.len();
    // With a row group to themselves, the table's actions are found without reading any file's.
    if let Some(writer) = encoder.writer.as_mut().filter(|_| num_of_add_files > BATCH_ROWS) {
        writer.flush()?;
    }
    for live in &index.sets {
        encoder
            .write(Actions { adds: live.set.files(&live.rows).await?, ..Actions::default() })
            .await?;
    }
    let bytes = encoder.writer.expect("the protocol was written").into_inner()?;
    let hint = LastCheckpoint {
        version: snapshot.version(),
        size: encoder.rows,
        size_in_bytes: bytes.len(),
        num_of_add_files,
    };
    Ok((bytes.into(), hint))
}

/// Writes the checkpoint of `snapshot`'s version. One that is there already may have readers, so
/// it is only replaced on request.
pub(in crate::log) async fn write(snapshot: &Snapshot, replace: bool) -> Result<()> {
    snapshot.protocol().check_known_to_writer()?;
    let (bytes, hint) = snapshot.with_files(|index| encode(snapshot.clone(), index)).await?;
    let (storage, uri) = (snapshot.storage(), checkpoint_uri(hint.version));
    let stored = if replace {
        storage.put(&uri, bytes).await
    } else {
        storage.put_if_absent(&uri, bytes, &[]).await.map(drop)
    };
    match stored {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
        stored => stored.map_err(|error| error.context(&uri))?,
    }
    if checkpoint_hint(storage).await.is_none_or(|version| version <= hint.version) {
        let json = serde_json::to_vec(&hint).expect("the hint holds only numbers");
        storage.put(LAST_CHECKPOINT, json.into()).await?;
    }
    Ok(())
}
