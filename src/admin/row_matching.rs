//! Pairs off equal rows of two sets of files, by 128 bits of hash each, and leaves the rest.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType as ArrowType, Int64Type, SchemaRef};
use arrow::row::{RowConverter, SortField};
use futures::{StreamExt, TryStreamExt, stream};
use twox_hash::XxHash64;

use crate::engine::file_scan::{FileScan, ROW_INDEX};
use crate::error::Result;
use crate::format::cells::for_each_cell;
use crate::format::definition::Definition;
use crate::format::deletion_vector::positions_of;
use crate::format::stats_json;
use crate::log::file_rows::{FileRows, Rows};
use crate::storage::{Storage, task};

const DEFAULT_MEMORY_BYTES: usize = 512 << 20;

/// The rows that one version has in files that the other lacks.
#[derive(Clone)]
pub(super) struct Side {
    pub storage: Arc<Storage>,
    pub table: Arc<Definition>,
    pub files: Vec<FileRows>,
    /// For each column of `layout`, the table's, if it has one.
    pub sources: Vec<Option<String>>,
    pub layout: SchemaRef,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    hash: [u64; 2],
    file: usize,
    row: u64,
}

fn as_text(values: &ArrayRef) -> Result<ArrayRef> {
    let mut texts = arrow::array::StringBuilder::new();
    for_each_cell(&RecordBatch::try_from_iter([("", values.clone())])?, |_, text| {
        texts.append_option(text)
    })?;
    Ok(Arc::new(texts.finish()))
}

impl Side {
    pub fn scan(&self, files: Vec<FileRows>) -> FileScan<'_> {
        let columns = self.sources.iter().flatten().map(String::as_str).chain([ROW_INDEX]);
        FileScan::new(&self.storage, &self.table, files, columns.collect())
    }

    /// The columns of `layout`, from a batch of [`Self::scan`].
    pub fn arrange(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let column = |(source, field): (&Option<String>, &arrow::datatypes::FieldRef)| {
            let Some(values) = source.as_ref().and_then(|name| batch.column_by_name(name)) else {
                return Ok(arrow::array::new_null_array(field.data_type(), batch.num_rows()));
            };
            let is_retyped =
                *field.data_type() == ArrowType::Utf8View && !values.data_type().is_string();
            Ok(cast(
                &if is_retyped { as_text(values)? } else { values.clone() },
                field.data_type(),
            )?)
        };
        self.sources.iter().zip(self.layout.fields()).map(column).collect()
    }

    /// The number of its rows, or for files that do not say, a guess.
    fn rows(&self) -> u64 {
        let rows = |FileRows { file, rows }: &FileRows| match rows {
            Rows::Only(positions) => positions.len(),
            Rows::LiveExcept(_) => stats_json::live_records(file).unwrap_or(file.size / 16),
        };
        self.files.iter().map(rows).sum()
    }

    /// Sorted, and only those in one of `shares` of all the hashes.
    async fn entries(self: Arc<Self>, share: u64, shares: u64) -> Result<Vec<Entry>> {
        let of_file = |file: usize| {
            let side = self.clone();
            task::spawn(async move {
                let fields = side
                    .layout
                    .fields()
                    .iter()
                    .map(|field| SortField::new(field.data_type().clone()));
                let (converter, mut entries) = (RowConverter::new(fields.collect())?, Vec::new());
                let mut batches = side.scan(vec![side.files[file].clone()]).in_order().await?;
                while let Some(batch) = batches.try_next().await? {
                    let positions = batch[ROW_INDEX].as_primitive::<Int64Type>().values();
                    for (values, &row) in
                        converter.convert_columns(&side.arrange(&batch)?)?.iter().zip(positions)
                    {
                        let hash = [1, 2].map(|seed| XxHash64::oneshot(seed, values.as_ref()));
                        entries.extend((hash[1] % shares == share).then_some(Entry {
                            hash,
                            file,
                            row: row as u64,
                        }));
                    }
                }
                Ok(entries)
            })
        };
        let mut entries: Vec<_> = stream::iter(0..self.files.len())
            .map(of_file)
            .buffered(task::cores())
            .try_concat()
            .await?;
        entries.sort_unstable_by_key(|entry| entry.hash);
        Ok(entries)
    }
}

/// Leaves each side with the rows that the other has fewer times.
pub(super) async fn cancel_equal_rows(sides: &mut [Side; 2]) -> Result<()> {
    if sides.iter().any(|side| side.files.is_empty()) {
        return Ok(());
    }
    // A list may have twice the room that it uses.
    let budget =
        sides[0].storage.options.memory_limit.map_or(DEFAULT_MEMORY_BYTES, |limit| limit / 4);
    let shares = ((sides[0].rows() + sides[1].rows()).saturating_mul(size_of::<Entry>() as u64))
        .div_ceil(budget as u64)
        .max(1);
    let mut surplus =
        sides.each_ref().map(|side| vec![roaring::RoaringTreemap::new(); side.files.len()]);
    for share in 0..shares {
        let [old, new] =
            sides.each_ref().map(|side| task::spawn(Arc::new(side.clone()).entries(share, shares)));
        let (entries, mut next) = ([old.await?, new.await?], [0, 0]);
        let mut left = surplus.each_ref().map(|files| vec![Vec::new(); files.len()]);
        loop {
            let side =
                match [0, 1].map(|side| entries[side].get(next[side]).map(|entry| entry.hash)) {
                    [None, None] => break,
                    [old, new] if old == new => {
                        next = next.map(|at| at + 1);
                        continue;
                    }
                    [old, new] => usize::from(old.is_none() || (new.is_some() && new < old)),
                };
            let Entry { file, row, .. } = entries[side][next[side]];
            left[side][file].push(row);
            next[side] += 1;
        }
        surplus
            .iter_mut()
            .flatten()
            .zip(left.into_iter().flatten())
            .for_each(|(all, rows)| *all |= positions_of(rows));
    }
    for (side, surplus) in sides.iter_mut().zip(surplus) {
        let files = std::mem::take(&mut side.files)
            .into_iter()
            .zip(surplus)
            .filter(|(_, rows)| !rows.is_empty());
        side.files =
            files.map(|(FileRows { file, .. }, rows)| FileRows::only(file, rows)).collect();
    }
    Ok(())
}
