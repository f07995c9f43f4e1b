//! Encodes actions as one Parquet file of a checkpoint, and passes its bytes on as they come.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::TypePtr;

use super::layout::{self, CREATED_BY, PAGE_ROWS, Part, ROW_GROUP_BYTES, ROW_GROUP_ROWS};
use super::rows::{CheckpointRows, StoredChunks};
use crate::error::Result;
use crate::format::action::Action;
use crate::format::definition::Definition;
use crate::storage::task::{self, Task};
use crate::storage::whole_file::WholeFile;

const BATCH_ROWS: usize = 4096;
const MAX_BATCHES_AT_ONCE: usize = 4;

pub(super) enum Piece {
    Actions(Vec<Action>),
    /// A row group of the checkpoint before, which is copied as it is.
    Unchanged(Arc<CheckpointRows>),
}

enum Prepared {
    Rows(RecordBatch),
    Group(StoredChunks),
}

pub(super) struct Encoder<'a> {
    part: Part,
    definition: Arc<Definition>,
    writer: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    /// The row group that is being filled, and how many rows it has.
    open: (Vec<ArrowColumnWriter>, usize),
    preparing: VecDeque<Task<Prepared>>,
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
            .set_data_page_row_count_limit(PAGE_ROWS);
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        let schema = layout::rows(&[Action::default()], part, definition)?.schema();
        let (writer, factory) = ArrowWriter::try_new_with_options(Vec::new(), schema, options)?
            .into_serialized_writer()?;
        let (definition, open, preparing) = (definition.clone(), (Vec::new(), 0), VecDeque::new());
        Ok(Self { part, definition, writer, factory, open, preparing, file, rows: 0 })
    }

    pub fn schema(&self) -> TypePtr {
        self.writer.schema_descr().root_schema_ptr()
    }

    pub async fn write(&mut self, mut pieces: BoxStream<'_, Result<Piece>>) -> Result<()> {
        let mut waiting = Vec::new();
        while let Some(piece) = pieces.try_next().await? {
            match piece {
                Piece::Actions(actions) => {
                    for action in actions {
                        waiting.push(action);
                        if waiting.len() == BATCH_ROWS {
                            self.convert(&mut waiting).await?;
                        }
                    }
                }
                Piece::Unchanged(group) => {
                    self.convert(&mut waiting).await?;
                    let read = async move { group.stored_chunks().await.map(Prepared::Group) };
                    self.preparing.push_back(task::spawn(read));
                    self.store_all_but(task::cores().min(MAX_BATCHES_AT_ONCE)).await?;
                }
            }
        }
        self.convert(&mut waiting).await?;
        self.store_all_but(0).await
    }

    async fn convert(&mut self, waiting: &mut Vec<Action>) -> Result<()> {
        if !waiting.is_empty() {
            let (actions, part, table) =
                (std::mem::take(waiting), self.part, self.definition.clone());
            let convert = move || layout::rows(&actions, part, &table).map(Prepared::Rows);
            self.preparing.push_back(task::compute(convert));
        }
        self.store_all_but(task::cores().min(MAX_BATCHES_AT_ONCE)).await
    }

    async fn store_all_but(&mut self, left: usize) -> Result<()> {
        while self.preparing.len() > left
            && let Some(oldest) = self.preparing.pop_front()
        {
            match oldest.await? {
                Prepared::Rows(batch) => self.encode(&batch)?,
                Prepared::Group(chunks) => self.copy(chunks)?,
            }
            self.file.write(std::mem::take(self.writer.inner_mut())).await?;
        }
        Ok(())
    }

    fn encode(&mut self, batch: &RecordBatch) -> Result<()> {
        // With a row group to themselves, the table's actions are found without reading any file's.
        if batch.num_rows() == BATCH_ROWS && self.rows < BATCH_ROWS as u64 {
            self.close_group()?;
        }
        let (columns, rows) = &mut self.open;
        if columns.is_empty() {
            *columns =
                self.factory.create_column_writers(self.writer.flushed_row_groups().len())?;
        }
        let mut writers = columns.iter_mut();
        for (field, values) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            for (leaf, writer) in compute_leaves(field, values)?.iter().zip(&mut writers) {
                writer.write(leaf)?;
            }
        }
        *rows += batch.num_rows();
        self.rows += batch.num_rows() as u64;
        let bytes: usize = columns.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum();
        if *rows >= ROW_GROUP_ROWS || bytes >= ROW_GROUP_BYTES {
            self.close_group()?;
        }
        Ok(())
    }

    fn close_group(&mut self) -> Result<()> {
        let (columns, _) = std::mem::take(&mut self.open);
        if !columns.is_empty() {
            let mut group = self.writer.next_row_group()?;
            for column in columns {
                column.close()?.append_to_row_group(&mut group)?;
            }
            group.close()?;
        }
        Ok(())
    }

    fn copy(&mut self, chunks: StoredChunks) -> Result<()> {
        self.close_group()?;
        let mut group = self.writer.next_row_group()?;
        for (bytes, description) in chunks {
            group.append_column(&bytes, description)?;
        }
        self.rows += group.close()?.num_rows() as u64;
        Ok(())
    }

    /// Gives the file's size. On failure, nothing of it is left.
    pub async fn finish(mut self, written: Result<()>) -> Result<u64> {
        let footer =
            written.and_then(|()| self.close_group()).and_then(|()| Ok(self.writer.finish()?));
        let (size, rest) =
            (self.writer.bytes_written() as u64, std::mem::take(self.writer.inner_mut()));
        self.file.finish(footer.map(|_| rest)).await.map(|()| size)
    }
}
