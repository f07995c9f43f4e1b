//! Tells whether a scan should filter before it decodes the other columns, which pays if few rows pass.

use std::sync::Arc;

use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::file_reader::DataFileReader;
use crate::error::Result;
use crate::format::action::DataFile;
use crate::format::value::Value;
use crate::log::snapshot::Snapshot;
use crate::scan::predicate::{Column, Comparison, Predicate};

/// A dictionary of this size has a few dozen values at most.
const SMALL_DICTIONARY_BYTES: i64 = 256;
/// In fewer rows, any column has few values.
const MIN_ROWS: i64 = 10_000;

/// Whether `predicate` asks for particular values of what is likely to be a key.
pub(super) async fn is_lookup(
    predicate: &Predicate,
    table: &Snapshot,
    files: &[Arc<DataFile>],
) -> Result<bool> {
    let is_likely = asks_for_keys(predicate, &any_column);
    // On a store, waiting for this footer would add a round trip.
    let Some(file) = files.first().filter(|_| is_likely && table.storage().is_local()) else {
        return Ok(is_likely);
    };
    let footer = DataFileReader::of(table.storage(), file)?.footer_for(table.definition()).await?;
    Ok(asks_for_keys(predicate, &|column| !has_few_values(&footer, column)))
}

fn asks_for_keys(predicate: &Predicate, may_be_key: &dyn Fn(&Column) -> bool) -> bool {
    let is_key =
        |value: &Value| matches!(value, Value::Long(_) | Value::String(_) | Value::Binary(_));
    let holds = |part| asks_for_keys(part, may_be_key);
    match predicate {
        Predicate::Compare(column, Comparison::Eq, value) => is_key(value) && may_be_key(column),
        Predicate::In(column, values) => values.iter().all(is_key) && may_be_key(column),
        Predicate::And(all) => {
            all.iter().all(|part| asks_for_keys(part, &any_column)) && all.iter().any(holds)
        }
        Predicate::Or(all) => !all.is_empty() && all.iter().all(holds),
        _ => false,
    }
}

fn any_column(_: &Column) -> bool {
    true
}

fn has_few_values(footer: &ParquetMetaData, column: &Column) -> bool {
    let is_small = |chunk: &ColumnChunkMetaData| {
        let dictionary =
            chunk.dictionary_page_offset().map(|at| chunk.data_page_offset().saturating_sub(at));
        chunk.num_values() >= MIN_ROWS
            && dictionary.is_some_and(|bytes| bytes <= SMALL_DICTIONARY_BYTES)
    };
    let chunks = footer.row_groups().iter().take(1).flat_map(|group| group.columns());
    chunks.filter(|chunk| chunk.column_path().parts() == column.path).any(is_small)
}
