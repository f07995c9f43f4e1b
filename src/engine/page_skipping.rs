//! Finds the pages of a file that hold none of a set of keys, from its page index.

use arrow::array::ArrayRef;
use arrow::datatypes::Field as ArrowField;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::file::metadata::ParquetMetaData;

use super::row_selection::row_groups;
use crate::error::Result;
use crate::format::deletion_vector::Positions;
use crate::scan::ranges::Ranges;

/// The rows of the pages in which the top-level `column` has none of the sorted `keys`.
pub(crate) fn rows_without(
    footer: &ParquetMetaData,
    column: &str,
    keys: &ArrayRef,
) -> Result<Positions> {
    let (mut skipped, schema) = (Positions::new(), footer.file_metadata().schema_descr());
    let leaf = schema.columns().iter().position(|leaf| leaf.path().parts() == [column]);
    let (Some(index), Some(leaf)) = (footer.page_index(), leaf) else { return Ok(skipped) };
    // Bounds of another type, or in another unit of time, would not compare with the keys.
    let is_comparable = |field: &ArrowField| field.data_type() == keys.data_type();
    let stored = parquet_to_arrow_schema(schema, None)?;
    let Some(field) = stored.field_with_name(column).ok().filter(|f| is_comparable(f)) else {
        return Ok(skipped);
    };
    let bounds = StatisticsConverter::from_column_index(leaf, field, schema)?
        .with_column_orders(footer.file_metadata().column_orders().map(Vec::as_slice));
    for (group, rows) in row_groups(footer).enumerate() {
        let (Some(offsets), Some(_)) =
            (index.offset_index(group, leaf), index.column_index(group, leaf))
        else {
            continue;
        };
        let (min, max) = (
            bounds.data_page_mins(&**index, [&group])?,
            bounds.data_page_maxes(&**index, [&group])?,
        );
        let pages = &offsets.page_locations;
        if min.len() != pages.len() {
            continue;
        }
        let start_of = |page: usize| {
            pages.get(page).map_or(rows.end, |page| rows.start + page.first_row_index as u64)
        };
        for (first, end) in (!&Ranges::holding_any(min, max, keys)?).set_slices() {
            skipped.insert_range(start_of(first)..start_of(end).min(rows.end));
        }
    }
    Ok(skipped)
}
