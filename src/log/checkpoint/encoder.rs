//! Encodes actions as one Parquet file of a checkpoint, and passes its bytes on as they come.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{BoxStream, TryChunksError};
use futures::{StreamExt, TryStreamExt};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::layout::{self, CREATED_BY, Part};
use crate::error::Result;
use crate::format::action::Action;
use crate::format::definition::Definition;
use crate::storage::task;
use crate::storage::whole_file::WholeFile;

/// Row groups are what readers work on in parallel, and pages what they read for one file.
const ROW_GROUP_ROWS: usize = 65_536;
const ROW_GROUP_BYTES: usize = 32 << 20;
const PAGE_ROWS: usize = 2048;
pub(super) const BATCH_ROWS: usize = 4096;
const MAX_BATCHES_AT_ONCE: usize = 4;

pub(super) struct Encoder<'a> {
    part: Part,
    definition: Arc<Definition>,
    writer: ArrowWriter<Vec<u8>>,
    file: WholeFile<'a>,
    pub rows: u64,
}

impl<'a> Encoder<'a> {
    pub fn new(file: WholeFile<'a>, part: Part, definition: &Arc<Definition>) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_created_by(CREATED_BY.into())
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
            .set_data_page_row_count_limit(PAGE_ROWS);
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        let schema = layout::rows(&[Action::default()], part, definition)?.schema();
        let writer = ArrowWriter::try_new_with_options(Vec::new(), schema, options)?;
        Ok(Self { part, definition: definition.clone(), writer, file, rows: 0 })
    }

    pub async fn write(&mut self, actions: BoxStream<'_, Result<Action>>) -> Result<()> {
        let (part, definition) = (self.part, self.definition.clone());
        let convert = move |chunk: Vec<Action>| {
            let definition = definition.clone();
            task::compute(move || layout::rows(&chunk, part, &definition))
        };
        let chunks = actions.try_chunks(BATCH_ROWS).map_err(|TryChunksError(_, error)| error);
        let mut batches =
            chunks.map_ok(convert).try_buffered(task::cores().min(MAX_BATCHES_AT_ONCE)).boxed();
        while let Some(batch) = batches.try_next().await? {
            self.write_batch(&batch).await?;
        }
        Ok(())
    }

    async fn write_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        // With a row group to themselves, the table's actions are found without reading any file's.
        if batch.num_rows() == BATCH_ROWS && (1..BATCH_ROWS as u64).contains(&self.rows) {
            self.writer.flush()?;
        }
        self.rows += batch.num_rows() as u64;
        self.writer.write(batch)?;
        self.file.write(std::mem::take(self.writer.inner_mut())).await
    }

    /// Gives the file's size. On failure, nothing of it is left.
    pub async fn finish(mut self, written: Result<()>) -> Result<u64> {
        let footer = written.and_then(|()| Ok(self.writer.finish()?));
        let (size, rest) =
            (self.writer.bytes_written() as u64, std::mem::take(self.writer.inner_mut()));
        self.file.finish(footer.map(|_| rest)).await.map(|()| size)
    }
}
