//! Finds the pages of a file that hold none of a set of keys, from its page index and its Bloom filters.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::Field as ArrowField;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Type as PhysicalType;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use super::file_reader::DataFileReader;
use super::row_selection::row_groups;
use crate::error::Result;
use crate::format::deletion_vector::Positions;
use crate::format::schema::DataType;
use crate::scan::ranges::Ranges;
use crate::write::encode::bloom::for_each_key;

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

/// With more keys than this, every row group would seem to have one.
const MAX_TESTED_KEYS: usize = 4096;

/// Adds to `skipped` the row groups whose Bloom filter of `column` has none of the `keys`.
pub(crate) async fn skip_by_bloom_filter(
    reader: &mut DataFileReader,
    footer: &ParquetMetaData,
    (column, keys): (&str, &ArrayRef),
    skipped: &mut Positions,
) -> Result<()> {
    let leaves = footer.file_metadata().schema_descr().columns();
    let Some(leaf) = leaves.iter().position(|leaf| leaf.path().parts() == [column]) else {
        return Ok(());
    };
    let stored = leaves[leaf].physical_type();
    let is_comparable = match DataType::from_arrow(keys.data_type())? {
        DataType::String | DataType::Binary => stored == PhysicalType::BYTE_ARRAY,
        // Old Spark files have dates in another calendar, and then no statistics here.
        DataType::Date => {
            footer.row_groups().iter().all(|group| group.column(leaf).statistics().is_some())
        }
        other => other.is_integer() && matches!(stored, PhysicalType::INT32 | PhysicalType::INT64),
    };
    let filter_of = |(group, rows): (&RowGroupMetaData, Range<u64>)| {
        let start = u64::try_from(group.column(leaf).bloom_filter_offset()?).ok()?;
        let bytes = start..start + u64::try_from(group.column(leaf).bloom_filter_length()?).ok()?;
        (skipped.range_cardinality(rows.clone()) < rows.end - rows.start).then_some((rows, bytes))
    };
    let (groups, ranges): (Vec<_>, Vec<_>) =
        footer.row_groups().iter().zip(row_groups(footer)).filter_map(filter_of).unzip();
    if ranges.is_empty() || keys.len() > MAX_TESTED_KEYS || !is_comparable {
        return Ok(());
    }
    for (rows, bytes) in groups.into_iter().zip(reader.read(ranges).await?) {
        let (filter, mut may_have_one) = (Sbbf::from_bytes(&bytes)?, false);
        for_each_key(keys, stored, |key| may_have_one = may_have_one || filter.check(key))?;
        if !may_have_one {
            skipped.insert_range(rows);
        }
    }
    Ok(())
}
