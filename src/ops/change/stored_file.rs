//! Reads the rows of a file that a statement changes, a bounded piece at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter_record_batch, nullif};
use arrow::datatypes::Int64Type;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parquet::file::metadata::ParquetMetaData;

use super::patch::Overlay;
use super::row_changes::FileChanges;
use super::spool::compact;
use crate::engine::file_reader::DataFileReader;
use crate::engine::file_scan::{FileScan, ROW_INDEX};
use crate::engine::row_selection::{mask, row_groups, within};
use crate::error::Result;
use crate::format::definition::Definition;
use crate::format::deletion_vector::{Positions, positions_of};
use crate::log::file_rows::FileRows;
use crate::storage::{Storage, task};
use crate::write::ROW_GROUP_ROWS;
use crate::write::encode::copy::decoded_bytes;

/// Of decoded values, for each core.
const MAX_PIECE_BYTES: usize = 64 << 20;

pub(super) struct StoredFile {
    pub storage: Arc<Storage>,
    /// Under row tracking, it ends with the hidden columns for ids and versions.
    pub definition: Arc<Definition>,
    pub changes: FileChanges,
}

/// Some columns of some rows, with the patches that lie over them.
pub(super) struct Piece {
    pub batches: Vec<RecordBatch>,
    pub overlay: Overlay,
}

/// Rows before and after their update.
pub(super) struct Images {
    pub old: RecordBatch,
    pub new: RecordBatch,
}

impl StoredFile {
    pub fn reader(&self) -> Result<DataFileReader> {
        DataFileReader::of(&self.storage, &self.changes.file)
    }

    pub fn piece_bytes(&self) -> usize {
        let limit = self.storage.options.memory_limit;
        limit
            .map_or(MAX_PIECE_BYTES, |limit| MAX_PIECE_BYTES.min(limit / 12 / task::cores()).max(1))
    }

    /// Cuts the `rows` of a row group into ranges that can be decoded whole.
    pub fn pieces(
        &self,
        footer: &ParquetMetaData,
        group: usize,
        rows: Range<u64>,
    ) -> Vec<Range<u64>> {
        let bytes = decoded_bytes(footer.row_group(group).columns());
        let count = (rows.end - rows.start) as usize;
        let pieces = bytes.div_ceil(self.piece_bytes()).max(count.div_ceil(ROW_GROUP_ROWS));
        let step = count.div_ceil(pieces.max(1)).max(1);
        rows.clone().step_by(step).map(|start| start..rows.end.min(start + step as u64)).collect()
    }

    /// The table's `columns`, by position, of the rows at `positions`.
    pub async fn read(&self, columns: &[usize], positions: Positions) -> Result<Piece> {
        let names =
            columns.iter().map(|&column| self.definition.schema.fields[column].name.as_str());
        let span = positions.min().unwrap_or(0)..positions.max().map_or(0, |last| last + 1);
        let mut decoded = Positions::new();
        decoded.insert_range(span.clone());
        // Decoding a few rows too many is faster than stepping around each.
        let is_dense = positions.len() > decoded.len() / 2;
        let unwanted = (is_dense && positions != decoded).then(|| &decoded - &positions);
        let rows =
            FileRows::only(self.changes.file.clone(), if is_dense { decoded } else { positions });
        let scan = FileScan::new(
            &self.storage,
            &self.definition,
            vec![rows],
            names.chain([ROW_INDEX]).collect(),
        );
        let mut start = span.start;
        let trim = |batch: Result<RecordBatch>| {
            let (batch, first) = (batch?, start);
            start += batch.num_rows() as u64;
            match &unwanted {
                Some(unwanted) => {
                    Ok(filter_record_batch(&batch, &mask(unwanted, false, first..start).into())?)
                }
                None if is_dense => Ok(batch),
                None => compact(&batch),
            }
        };
        let mut batches: Vec<_> = scan.in_order().await?.map(trim).try_collect().await?;
        batches.retain(|batch| batch.num_rows() > 0);
        let positions: Vec<_> =
            batches.iter_mut().map(|batch| batch.remove_column(columns.len())).collect();
        let positions: Vec<_> =
            positions.iter().map(|rows| &rows.as_primitive::<Int64Type>().values()[..]).collect();
        if let Some(at) =
            columns.iter().position(|column| self.tracking_columns().nth(1) == Some(*column))
        {
            for (batch, positions) in batches.iter_mut().zip(&positions) {
                *batch = self.with_new_versions(batch, at, positions)?;
            }
        }
        Ok(Piece { overlay: Overlay::new(&self.changes.patches, &positions)?, batches })
    }

    /// The positions of the hidden columns in the table's schema.
    pub fn tracking_columns(&self) -> Range<usize> {
        let end = self.definition.schema.fields.len();
        end - self.definition.row_tracking_fields().map_or(0, |fields| fields.len())..end
    }

    /// An updated row stores no version, and so has that of the commit which adds its file.
    fn with_new_versions(
        &self,
        batch: &RecordBatch,
        column: usize,
        positions: &[i64],
    ) -> Result<RecordBatch> {
        let (first, FileChanges { patched, moved, .. }) = (positions[0] as u64, &self.changes);
        let span = first..positions[positions.len() - 1] as u64 + 1;
        let updated = &mask(patched, true, span.clone()) | &mask(moved, true, span);
        let updated: BooleanBuffer =
            positions.iter().map(|at| updated.value((*at as u64 - first) as usize)).collect();
        let (schema, mut columns, _) = batch.clone().into_parts();
        columns[column] = nullif(&columns[column], &updated.into())?;
        Ok(RecordBatch::try_new(schema, columns)?)
    }

    async fn images_of(&self, positions: Positions) -> Result<Vec<Images>> {
        let columns: Vec<_> = (0..self.definition.schema.fields.len()).collect();
        let Piece { batches, overlay } = self.read(&columns, positions).await?;
        let patch = |(batch, old): (usize, RecordBatch)| {
            let new = old.columns().iter().enumerate().map(|(column, values)| {
                Ok(overlay.apply(batch, column, values)?.unwrap_or_else(|| values.clone()))
            });
            Ok(Images {
                new: RecordBatch::try_new(old.schema(), new.collect::<Result<_>>()?)?,
                old,
            })
        };
        batches.into_iter().enumerate().map(patch).collect()
    }
}

/// The whole rows that `choose` picks in each file, in order.
pub(super) fn images(
    files: &[Arc<StoredFile>],
    choose: fn(&FileChanges) -> Positions,
) -> BoxStream<'static, Result<Images>> {
    let pieces_of = move |file: Arc<StoredFile>| async move {
        let (chosen, mut pieces) = (choose(&file.changes), Vec::new());
        if !chosen.is_empty() {
            let footer = file.reader()?.footer().await?;
            for (group, rows) in row_groups(&footer).enumerate() {
                let ranges = file.pieces(&footer, group, rows).into_iter();
                pieces.extend(ranges.map(|range| positions_of(within(&chosen, range))));
            }
        }
        pieces.retain(|positions| !positions.is_empty());
        Result::<_>::Ok(
            stream::iter(pieces).map(move |positions| Result::<_>::Ok((file.clone(), positions))),
        )
    };
    let read = |(file, positions): (Arc<StoredFile>, Positions)| {
        task::spawn(async move { file.images_of(positions).await })
    };
    let pieces = stream::iter(files.to_vec()).then(pieces_of).try_flatten();
    let read = pieces.map_ok(read).try_buffered(task::cores());
    read.map_ok(|images| stream::iter(images).map(Ok)).try_flatten().boxed()
}
