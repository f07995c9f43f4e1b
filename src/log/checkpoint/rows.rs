//! Reads chosen columns and rows of one stretch of a checkpoint.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::{Array, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::json::writer::{LineDelimited, WriterBuilder};
use bytes::Bytes;
use futures::{FutureExt, TryStreamExt};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, RowSelection, RowSelectionPolicy,
};
use parquet::arrow::{ArrowStringType, ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::basic::Type as PhysicalType;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{
    ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, RowGroupMetaData,
};
use parquet::file::statistics::Statistics;
use parquet::schema::types::TypePtr;
use serde::de::DeserializeOwned;

use super::layout::{CREATED_BY, ROW_GROUP_BYTES, ROW_GROUP_ROWS};
use crate::error::{Error, ErrorKind, Result};
use crate::format::stored_chunk::{byte_range, description, start_of};
use crate::storage::reader::RangeReader;
use crate::storage::{Stamp, Storage, task};

/// Few enough that a batch of statistics is still in the cache when it is parsed.
const BATCH_ROWS: usize = 2048;
/// A row group is shared among cores, as long as each gets this many rows.
const MIN_SHARE_ROWS: usize = 40_000;

/// Each column of a row group, ready to be appended to a file.
pub(super) type StoredChunks = Vec<(Bytes, ColumnCloseResult)>;

/// Consecutive rows of one row group: what one core works on.
pub(crate) struct CheckpointRows {
    uri: String,
    reader: RangeReader,
    footer: ArrowReaderMetadata,
    row_group: usize,
    range: Range<usize>,
}

pub(super) fn damaged(uri: &str, error: Error) -> Error {
    match error.kind() {
        ErrorKind::Io => error.context(uri),
        _ => Error::corrupt(format!("the checkpoint {uri} is damaged ({error})")),
    }
}

fn check_page_offsets(footer: &ParquetMetaData) -> Result<()> {
    for (number, group) in footer.row_groups().iter().enumerate() {
        let index = footer.page_index_for_row_group(number);
        for (leaf, chunk) in group.columns().iter().enumerate() {
            let start = start_of(chunk);
            let pages = index.page_locations(leaf).into_iter().flatten();
            let offsets = [0, start].into_iter().chain(pages.clone().map(|page| page.offset));
            let rows = pages.map(|page| page.first_row_index).chain([group.num_rows()]);
            if !offsets.is_sorted() || !rows.is_sorted() || chunk.compressed_size() < 0 {
                return Err(Error::corrupt("its pages are out of order"));
            }
        }
    }
    Ok(())
}

/// The `parquet` crate trusts some of a file's offsets, and panics if they are wrong.
async fn decoding<T>(uri: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome
        .unwrap_or_else(|_| Err(Error::corrupt("it cannot be decoded")))
        .map_err(|error| damaged(uri, error))
}

/// A mask of `len` rows with `ranges`, which must be in order, set.
pub(super) fn mask(len: usize, ranges: impl Iterator<Item = Range<usize>>) -> BooleanBuffer {
    let mut mask = BooleanBufferBuilder::new(len);
    for range in ranges {
        mask.append_n(range.start.min(len).saturating_sub(mask.len()), false);
        mask.append_n(range.end.min(len).saturating_sub(mask.len()), true);
    }
    mask.append_n(len - mask.len(), false);
    mask.finish()
}

impl CheckpointRows {
    pub(super) async fn all_of(storage: &Storage, uri: &str) -> Result<(Stamp, Vec<Arc<Self>>)> {
        let open = async {
            let (mut reader, stamp) = storage.open(uri).await?;
            let options = ArrowReaderOptions::new()
                .with_skip_arrow_metadata(true)
                .with_arrow_string_type(Some(ArrowStringType::Utf8View))
                .with_page_index_policy(PageIndexPolicy::Optional);
            let footer = ArrowReaderMetadata::load_async(&mut reader, options).await?;
            check_page_offsets(footer.metadata())?;
            let mut all = Vec::new();
            for (row_group, group) in footer.metadata().row_groups().iter().enumerate() {
                let rows = group.num_rows().max(0) as usize;
                let share = rows.div_ceil((rows / MIN_SHARE_ROWS).clamp(1, task::cores())).max(1);
                for start in (0..rows).step_by(share) {
                    let (reader, footer, range) =
                        (reader.clone(), footer.clone(), start..rows.min(start + share));
                    all.push(Arc::new(Self {
                        uri: uri.to_owned(),
                        reader,
                        footer,
                        row_group,
                        range,
                    }));
                }
            }
            Ok((stamp, all))
        };
        decoding(uri, open).await
    }

    pub fn len(&self) -> usize {
        self.range.len()
    }

    fn group(&self) -> &RowGroupMetaData {
        self.footer.metadata().row_group(self.row_group)
    }

    /// Whether lakebed wrote this checkpoint, so that its parsed columns can be trusted.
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

    /// What the footer says of one leaf column in the whole row group, if lakebed wrote that.
    pub(super) fn own_statistics(&self, path: &[&str]) -> Option<&Statistics> {
        let is_it = |chunk: &&ColumnChunkMetaData| chunk.column_path().parts() == path;
        self.group().columns().iter().find(is_it)?.statistics().filter(|_| self.is_own())
    }

    /// The rows in which a leaf column may have a value, and those in which it must, going by the
    /// NULL counts of its pages or else of its row group.
    fn may_and_must_have(&self, leaf: usize) -> (BooleanBuffer, BooleanBuffer) {
        let (index, rows) = (
            self.footer.metadata().page_index_for_row_group(self.row_group),
            self.group().num_rows(),
        );
        let pages: Vec<(Range<i64>, Option<i64>)> =
            match index.column_index(leaf).zip(index.page_locations(leaf)) {
                Some((counts, pages)) if counts.num_pages() == pages.len() as u64 => {
                    let ends = pages.iter().skip(1).map(|page| page.first_row_index).chain([rows]);
                    pages
                        .iter()
                        .zip(ends)
                        .enumerate()
                        .map(|(at, (page, end))| (page.first_row_index..end, counts.null_count(at)))
                        .collect()
                }
                _ => vec![(
                    0..rows,
                    self.group()
                        .column(leaf)
                        .statistics()
                        .and_then(|s| s.null_count_opt())
                        .map(|n| n as i64),
                )],
            };
        let rows_where = |test: fn(i64, Option<i64>) -> bool| {
            let chosen = pages.iter().filter(|(rows, nulls)| test(rows.end - rows.start, *nulls));
            mask(self.range.end, chosen.map(|(rows, _)| rows.start as usize..rows.end as usize))
                .slice(self.range.start, self.len())
        };
        // Some writers give zero for a count that they do not know.
        let must_have = if self.is_own() {
            rows_where(|_, nulls| nulls == Some(0))
        } else {
            BooleanBuffer::new_unset(self.len())
        };
        (rows_where(|rows, nulls| nulls != Some(rows)), must_have)
    }

    /// The rows that hold `action`, all of which have `field`.
    pub(super) async fn rows_with(&self, action: &str, field: &str) -> Result<BooleanBuffer> {
        let Some(&leaf) = self.leaves_under(&[action, field]).first() else {
            let is_absent = self.leaves_under(&[action]).is_empty();
            return if is_absent {
                Ok(BooleanBuffer::new_unset(self.len()))
            } else {
                Err(self.malformed(&format!("{action}.{field}")))
            };
        };
        let (may_have, must_have) = self.may_and_must_have(leaf);
        if may_have == must_have {
            return Ok(must_have);
        }
        let mut present = BooleanBufferBuilder::new(self.len());
        let note = |batch: RecordBatch| {
            match batch.column(0).nulls() {
                Some(nulls) => present.append_buffer(nulls.inner()),
                None => present.append_n(batch.num_rows(), true),
            }
            Ok(())
        };
        self.map(vec![leaf], Some(&may_have), note).await?;
        let (present, mut read, mut rows) =
            (present.finish(), 0, BooleanBufferBuilder::new(self.len()));
        for (start, end) in may_have.set_slices() {
            rows.append_n(start - rows.len(), false);
            rows.append_buffer(&present.slice(read, end - start));
            read += end - start;
        }
        rows.append_n(self.len() - rows.len(), false);
        Ok(rows.finish())
    }

    /// Applies `convert` to each batch of the chosen rows, or of all if there is no choice.
    pub(super) async fn map<T>(
        &self,
        leaves: Vec<usize>,
        rows: Option<&BooleanBuffer>,
        mut convert: impl FnMut(RecordBatch) -> Result<T>,
    ) -> Result<Vec<T>> {
        let start = self.range.start;
        let ranges: Vec<_> = match rows {
            Some(rows) => {
                rows.set_slices().map(|(first, end)| start + first..start + end).collect()
            }
            None => vec![self.range.clone()],
        };
        let (mut expected, mut converted) =
            (ranges.iter().map(Range::len).sum::<usize>(), Vec::new());
        if expected == 0 {
            return Ok(converted);
        }
        let read = async {
            let mut batches = ParquetRecordBatchStreamBuilder::new_with_metadata(
                self.reader.clone(),
                self.footer.clone(),
            )
            .with_projection(ProjectionMask::leaves(self.footer.parquet_schema(), leaves))
            .with_row_groups(vec![self.row_group])
            .with_row_selection(RowSelection::from_consecutive_ranges(
                ranges.into_iter(),
                self.group().num_rows() as usize,
            ))
            .with_row_selection_policy(RowSelectionPolicy::Selectors)
            .with_batch_size(BATCH_ROWS)
            .build()?;
            while let Some(batch) = batches.try_next().await? {
                expected = expected.wrapping_sub(batch.num_rows());
                converted.push(convert(batch)?);
            }
            if expected == 0 { Ok(converted) } else { Err(Error::corrupt("rows are missing")) }
        };
        decoding(&self.uri, read).await
    }

    /// Decodes rows by way of JSON, so that the actions have one definition for both of their forms.
    pub(super) async fn deserialize<T: DeserializeOwned>(
        &self,
        leaves: Vec<usize>,
        rows: &BooleanBuffer,
    ) -> Result<Vec<T>> {
        let mut decoded = Vec::with_capacity(rows.count_set_bits());
        let decode = |batch: RecordBatch| {
            let mut writer = WriterBuilder::new()
                .with_explicit_nulls(true)
                .build::<_, LineDelimited>(Vec::new());
            writer.write(&batch)?;
            for row in serde_json::Deserializer::from_slice(&writer.into_inner()).into_iter() {
                decoded.push(row.map_err(|error| Error::corrupt(error.to_string()))?);
            }
            Ok(())
        };
        self.map(leaves, Some(rows), decode).await?;
        Ok(decoded)
    }

    /// Whether it is a row group that the encoder of `schema` might have written, and filled.
    pub(super) fn is_full_group_of(&self, schema: &TypePtr) -> bool {
        let group = self.group();
        let is_full = self.len() >= ROW_GROUP_ROWS / 2
            || group.compressed_size() >= ROW_GROUP_BYTES as i64 / 2;
        self.is_own()
            && is_full
            && self.len() as i64 == group.num_rows()
            && self.footer.parquet_schema().root_schema() == &**schema
    }

    /// Its row group as it is stored. That is decoded too, so that damage is not handed on.
    pub(super) async fn stored_chunks(&self) -> Result<StoredChunks> {
        self.map(self.leaves_under(&["add"]), None, |_| Ok(())).await?;
        let read = async {
            let ranges: Option<Vec<_>> = self.group().columns().iter().map(byte_range).collect();
            let ranges = ranges.ok_or_else(|| Error::corrupt("its columns are out of place"))?;
            let chunks = self.reader.read(&ranges).await?.into_iter();
            let described = |(leaf, bytes)| {
                Ok((bytes, description(self.footer.metadata(), self.row_group, leaf)?))
            };
            chunks.enumerate().map(described).collect()
        };
        decoding(&self.uri, read).await
    }

    pub(super) fn malformed(&self, column: &str) -> Error {
        damaged(&self.uri, Error::corrupt(format!("{column} is missing or has the wrong type")))
    }
}
