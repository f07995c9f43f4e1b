//! Tells the Parquet reader which rows of a file to decode.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use datafusion::datasource::physical_plan::parquet::{ParquetAccessPlan, RowGroupAccess};
use parquet::arrow::arrow_reader::RowSelection;
use parquet::file::metadata::ParquetMetaData;

use super::file_reader::DataFileReader;
use crate::error::Result;
use crate::format::action::DataFile;
use crate::format::deletion_vector::Positions;
use crate::log::file_rows::{FileRows, Rows, damaged_vector, deleted_rows};
use crate::storage::Storage;

/// The positions of each row group's rows.
pub(crate) fn row_groups(footer: &ParquetMetaData) -> impl Iterator<Item = Range<u64>> {
    footer.row_groups().iter().scan(0, |start: &mut u64, group| {
        let rows = *start..start.saturating_add(group.num_rows().max(0) as u64);
        *start = rows.end;
        Some(rows)
    })
}

pub(crate) fn within(positions: &Positions, range: Range<u64>) -> impl Iterator<Item = u64> {
    let mut rest = positions.iter();
    rest.advance_to(range.start);
    rest.take_while(move |position| *position < range.end)
}

pub(crate) fn check_within(file: &DataFile, deleted: &Positions, stored_rows: u64) -> Result<()> {
    match deleted.max().filter(|last| *last >= stored_rows) {
        Some(last) => Err(damaged_vector(file, format!("it marks row {last} of {stored_rows}"))),
        None => Ok(()),
    }
}

/// `None` if every row is wanted.
pub(super) async fn access_plan(
    storage: &Arc<Storage>,
    FileRows { file, rows }: &FileRows,
) -> Result<Option<ParquetAccessPlan>> {
    let with_deleted;
    let (marked, are_wanted) = match rows {
        Rows::Only(wanted) => (wanted, true),
        Rows::LiveExcept(others) if others.is_empty() && file.deletion_vector.is_none() => {
            return Ok(None);
        }
        Rows::LiveExcept(others) => {
            with_deleted = deleted_rows(storage, file).await? | others;
            (&with_deleted, false)
        }
    };
    let footer = DataFileReader::of(storage, file)?.footer().await?;
    check_within(file, marked, row_groups(&footer).last().map_or(0, |rows| rows.end))?;
    let groups = row_groups(&footer).map(|rows| group_access(marked, are_wanted, rows));
    Ok(Some(ParquetAccessPlan::new(groups.collect())))
}

fn group_access(marked: &Positions, are_wanted: bool, group: Range<u64>) -> RowGroupAccess {
    let rows = (group.end - group.start) as usize;
    let count = marked.range_cardinality(group.clone()) as usize;
    match if are_wanted { count } else { rows - count } {
        0 => return RowGroupAccess::Skip,
        wanted if wanted == rows => return RowGroupAccess::Scan,
        _ => {}
    }
    RowGroupAccess::Selection(RowSelection::from_boolean_buffer(mask(marked, are_wanted, group)))
}

/// A bit for each row of `range`, which is `value` for the `marked` ones.
pub(crate) fn mask(marked: &Positions, value: bool, range: Range<u64>) -> BooleanBuffer {
    let rows = (range.end - range.start) as usize;
    let mut mask = BooleanBufferBuilder::new(rows);
    mask.append_n(rows, !value);
    within(marked, range.clone()).for_each(|row| mask.set_bit((row - range.start) as usize, value));
    mask.finish()
}
