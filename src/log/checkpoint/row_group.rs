//! Reads chosen columns and rows of one row group of a checkpoint.

use std::sync::Arc;

use arrow::array::{Array, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::json::writer::{LineDelimited, WriterBuilder};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, RowSelection};
use parquet::arrow::{ArrowStringType, ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::PageIndexPolicy;
use serde::de::DeserializeOwned;

use super::layout::CREATED_BY;
use crate::error::{Error, ErrorKind, Result};
use crate::storage::reader::FileReader;
use crate::storage::{FileInfo, Stamp, Storage, task};

const BATCH_ROWS: usize = 8192;

pub(crate) struct RowGroup {
    uri: String,
    reader: FileReader,
    footer: ArrowReaderMetadata,
    index: usize,
}

fn damaged(uri: &str, error: Error) -> Error {
    match error.kind() {
        ErrorKind::Io => error.context(uri),
        _ => Error::corrupt(format!("the checkpoint {uri} is damaged ({error})")),
    }
}

impl RowGroup {
    pub(super) async fn all_of(storage: &Storage, uri: &str) -> Result<(Stamp, Vec<Arc<Self>>)> {
        let open = async {
            let FileInfo { size, stamp, .. } = storage.info(uri).await?;
            let mut reader = storage.reader(&storage.locate(uri)?, size)?;
            let options = ArrowReaderOptions::new()
                .with_skip_arrow_metadata(true)
                .with_arrow_string_type(Some(ArrowStringType::Utf8View))
                .with_offset_index_policy(PageIndexPolicy::Optional);
            let footer = ArrowReaderMetadata::load_async(&mut reader, options).await?;
            let group = |index| {
                Arc::new(Self {
                    uri: uri.to_owned(),
                    reader: reader.clone(),
                    footer: footer.clone(),
                    index,
                })
            };
            Ok((stamp, (0..footer.metadata().num_row_groups()).map(group).collect()))
        };
        open.await.map_err(|error| damaged(uri, error))
    }

    pub fn len(&self) -> usize {
        self.footer.metadata().row_group(self.index).num_rows().max(0) as usize
    }

    /// Whether lakebed wrote this checkpoint, so that its parsed columns and counts can be trusted.
    pub(super) fn is_own(&self) -> bool {
        self.footer.metadata().file_metadata().created_by() == Some(CREATED_BY)
    }

    /// The leaf columns whose paths pass `wanted`. INT96, which only statistics use, is left out:
    /// it would wrap around outside the years 1677 to 2262.
    pub(super) fn leaves(&self, wanted: impl Fn(&[String]) -> bool) -> Vec<usize> {
        let columns = self.footer.parquet_schema().columns().iter().enumerate();
        let chosen = columns
            .filter(|(_, c)| c.physical_type() != PhysicalType::INT96 && wanted(c.path().parts()));
        chosen.map(|(index, _)| index).collect()
    }

    pub(super) fn leaves_under(&self, prefix: &[&str]) -> Vec<usize> {
        self.leaves(|path| {
            path.len() >= prefix.len() && path.iter().zip(prefix).all(|(a, b)| a == b)
        })
    }

    /// How many rows lack the field, if that is known without reading it.
    fn null_count(&self, action: &str, field: &str) -> Option<usize> {
        let Some(&leaf) = self.leaves_under(&[action, field]).first() else {
            return Some(self.len());
        };
        let statistics = self.footer.metadata().row_group(self.index).column(leaf).statistics()?;
        statistics.null_count_opt().filter(|_| self.is_own()).map(|count| count as usize)
    }

    pub(super) fn may_have(&self, action: &str, field: &str) -> bool {
        self.null_count(action, field) != Some(self.len())
    }

    /// The rows that hold one of these actions, each named with a field to read for it.
    pub(super) async fn rows_with(&self, actions: &[(&str, &str)]) -> Result<BooleanBuffer> {
        if actions.iter().any(|(action, field)| self.null_count(action, field) == Some(0)) {
            return Ok(BooleanBuffer::new_set(self.len()));
        }
        let possible = actions.iter().filter(|(action, field)| self.may_have(action, field));
        let leaves: Vec<_> =
            possible.flat_map(|(action, field)| self.leaves_under(&[action, field])).collect();
        if leaves.is_empty() {
            return Ok(BooleanBuffer::new_unset(self.len()));
        }
        let mut rows = BooleanBufferBuilder::new(self.len());
        for batch in self.read_all(leaves).await? {
            let present = batch.columns().iter().map(|action| match action.nulls() {
                Some(nulls) => nulls.inner().clone(),
                None => BooleanBuffer::new_set(action.len()),
            });
            rows.append_buffer(
                &present.fold(BooleanBuffer::new_unset(batch.num_rows()), |a, b| &a | &b),
            );
        }
        Ok(rows.finish())
    }

    fn batches(
        &self,
        leaves: Vec<usize>,
        rows: Option<&BooleanBuffer>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let mut builder = ParquetRecordBatchStreamBuilder::new_with_metadata(
            self.reader.clone(),
            self.footer.clone(),
        )
        .with_projection(ProjectionMask::leaves(self.footer.parquet_schema(), leaves))
        .with_row_groups(vec![self.index])
        .with_batch_size(BATCH_ROWS);
        if let Some(rows) = rows.filter(|rows| rows.count_set_bits() < rows.len()) {
            let ranges = rows.set_slices().map(|(start, end)| start..end);
            builder = builder
                .with_row_selection(RowSelection::from_consecutive_ranges(ranges, rows.len()));
        }
        stream::iter([builder.build()]).try_flatten().err_into().boxed()
    }

    /// Applies `convert` to each batch of the chosen rows, on all cores, keeping the order.
    pub(super) async fn map<T: Send + 'static>(
        &self,
        leaves: Vec<usize>,
        rows: Option<&BooleanBuffer>,
        convert: impl Fn(RecordBatch) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let expected = rows.map_or(self.len(), BooleanBuffer::count_set_bits);
        if expected == 0 {
            return Ok(Vec::new());
        }
        let (convert, mut found) = (Arc::new(convert), 0);
        let work = self.batches(leaves, rows).map_ok(|batch| {
            found += batch.num_rows();
            let convert = convert.clone();
            async move {
                if expected > BATCH_ROWS {
                    task::compute(move || convert(batch)).await
                } else {
                    convert(batch)
                }
            }
        });
        let converted: Result<Vec<T>> = work.try_buffered(task::cores() + 1).try_collect().await;
        let whole =
            |all| if found == expected { Ok(all) } else { Err(Error::corrupt("rows are missing")) };
        converted.and_then(whole).map_err(|error| damaged(&self.uri, error))
    }

    pub(super) async fn read_all(&self, leaves: Vec<usize>) -> Result<Vec<RecordBatch>> {
        let batches: Vec<_> =
            self.batches(leaves, None).try_collect().await.map_err(|e| damaged(&self.uri, e))?;
        if batches.iter().map(RecordBatch::num_rows).sum::<usize>() != self.len() {
            return Err(damaged(&self.uri, Error::corrupt("rows are missing")));
        }
        Ok(batches)
    }

    /// Decodes rows by way of JSON, so that the actions have one definition for both of their forms.
    pub(super) async fn deserialize<T: DeserializeOwned + Send + 'static>(
        &self,
        leaves: Vec<usize>,
        rows: &BooleanBuffer,
    ) -> Result<Vec<T>> {
        let decode = |batch: RecordBatch| {
            let mut writer = WriterBuilder::new()
                .with_explicit_nulls(true)
                .build::<_, LineDelimited>(Vec::new());
            writer.write(&batch)?;
            let json = writer.into_inner();
            let rows = serde_json::Deserializer::from_slice(&json).into_iter();
            rows.collect::<Result<Vec<T>, _>>().map_err(|error| Error::corrupt(error.to_string()))
        };
        Ok(self.map(leaves, Some(rows), decode).await?.into_iter().flatten().collect())
    }

    pub(super) fn malformed(&self, column: &str) -> Error {
        damaged(&self.uri, Error::corrupt(format!("{column} is missing or has the wrong type")))
    }
}
