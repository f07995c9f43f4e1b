//! A data file's footer, in the form that a scan can rely on.

use std::collections::BTreeSet;
use std::sync::Arc;

use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema, parquet_to_arrow_schema};
use parquet::basic::Type as PhysicalType;
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData};
use parquet::schema::types::SchemaDescriptor;

use super::julian;
use crate::error::{Error, Result};
use crate::format::definition::Definition;
use crate::format::int96;
use crate::format::mapping::Mapping;
use crate::format::parquet_names::{Direction, renamed};

/// A key of a file's schema metadata: this, followed by the position of a column that may hold NaN.
pub(super) const MAY_HOLD_NAN: &str = "lakebed.mayHoldNaN.";

/// Drops what would mislead a scan: an embedded Arrow schema, as the table's is the one that
/// counts, the bounds of floats that may hide a NaN, which sorts above them, and Julian bounds.
pub(super) fn trustworthy(footer: ParquetMetaData) -> ParquetResult<ParquetMetaData> {
    let may_hide_nan = |chunk: &ColumnChunkMetaData| {
        matches!(chunk.column_type(), PhysicalType::FLOAT | PhysicalType::DOUBLE)
            && chunk.statistics().and_then(|statistics| statistics.nan_count_opt()) != Some(0)
    };
    let (schema, julian) = (footer.file_metadata().schema_descr_ptr(), julian::leaves(&footer));
    let mut builder = footer.into_builder();
    let (mut groups, mut marks) = (builder.take_row_groups(), BTreeSet::new());
    let chunks = groups.iter_mut().flat_map(|group| group.columns_mut().iter_mut().enumerate());
    for (leaf, chunk) in chunks {
        let nan = may_hide_nan(chunk).then(|| {
            (format!("{MAY_HOLD_NAN}{}", schema.get_column_root_idx(leaf)), String::new())
        });
        let julian =
            julian.iter().find(|(marked, _)| *marked == leaf).map(|(_, mark)| mark.clone());
        let Some(mark) = nan.or(julian) else { continue };
        marks.insert(mark);
        let unbounded = chunk.clone().into_builder().clear_statistics();
        *chunk = unbounded.set_column_index_offset(None).set_column_index_length(None).build()?;
    }
    let marks = marks.into_iter().map(|(key, value)| KeyValue::new(key, value));
    let settings = with_types_of(&schema, marks.collect())?;
    Ok(builder.set_row_groups(groups).set_key_value_metadata(Some(settings)).build())
}

/// `settings` with an Arrow schema of our own, if the reader's choice of types will not do.
fn with_types_of(
    stored: &SchemaDescriptor,
    mut settings: Vec<KeyValue>,
) -> ParquetResult<Vec<KeyValue>> {
    settings.retain(|setting| setting.key != ARROW_SCHEMA_META_KEY);
    if int96::is_in(stored) {
        let schema = int96::in_micros(&parquet_to_arrow_schema(stored, None)?, stored);
        settings.push(KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(&schema)));
    }
    Ok(settings)
}

/// `footer` with each column and field under the name that it has in `table`, which is all that
/// DataFusion matches by.
pub(super) fn in_names_of(
    table: &Definition,
    footer: Arc<ParquetMetaData>,
) -> Result<Arc<ParquetMetaData>> {
    let file = footer.file_metadata();
    let stored = file.schema_descr().root_schema_ptr();
    let has_ids = || stored.get_fields().iter().any(|column| column.get_basic_info().has_id());
    let direction = match table.mapping {
        Mapping::Id if has_ids() => Direction::FromIds,
        Mapping::Id => {
            return Err(Error::corrupt(
                "it has no field ids, by which this table maps its columns",
            ));
        }
        _ => Direction::FromNames,
    };
    let root = julian::marked(renamed(&stored, &table.data_schema, direction)?, file)?;
    if Arc::ptr_eq(&root, &stored) {
        return Ok(footer);
    }
    let schema = Arc::new(SchemaDescriptor::new(root));
    let file = FileMetaData::new(
        file.version(),
        file.num_rows(),
        file.created_by().map(str::to_owned),
        Some(with_types_of(&schema, file.key_value_metadata().cloned().unwrap_or_default())?),
        schema,
        file.column_orders().cloned(),
    );
    let builder = ParquetMetaData::new(file, footer.row_groups().to_vec()).into_builder();
    Ok(Arc::new(builder.set_page_index(footer.page_index().cloned()).build()))
}
