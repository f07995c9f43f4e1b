//! Reads Parquet and Arrow files, which bring their own types.

use std::io::{Read, Seek};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{DataType as ArrowType, FieldRef, Fields, Schema as ArrowSchema};
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, StreamReader};

use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::ParquetMetaData;

use super::format::FileFormat;
use super::inputs::{Input, Unit};
use super::typing::{KnownTypes, typed};
use crate::engine::int96;
use crate::error::{Error, Result};
use crate::format::schema::{DataType, Field, Schema};

const BATCH_ROWS: usize = 32_768;
const BATCH_BYTES: usize = 4 << 20;

/// The files' common schema, their units, and how many rows they have if their footers say.
pub(super) fn open(
    inputs: &[Input],
    known: &KnownTypes,
) -> Result<(Schema, Vec<Unit>, Option<u64>)> {
    let (mut common, mut units, mut rows) = (None::<Schema>, Vec::new(), Some(0));
    for input in inputs {
        let declared = known.declared.clone().map(Arc::new);
        input.named((|| {
            let found = if input.format == FileFormat::Parquet {
                let footer = parquet_footer(input)?;
                rows = rows.map(|rows| rows + footer.metadata().file_metadata().num_rows() as u64);
                units.extend(row_groups(input, &footer, declared));
                footer.schema().clone()
            } else {
                rows = None;
                units.push(input.unit(|input| Ok(converted(open_ipc(input)?, declared, 0))));
                open_ipc(input)?.schema()
            };
            let found = match known.declared {
                // Only the names count, so a type that Delta lacks can be loaded as a string.
                Some(_) => {
                    Schema::new(found.fields().iter().map(|f| Field::new(f.name(), DataType::Void)))
                }
                None => Schema::from_arrow(&found)?,
            };
            found.check_distinct("")?;
            known.check_declared(&found)?;
            common = Some(match common.take().filter(|_| known.declared.is_none()) {
                Some(earlier) => union(earlier, &found)
                    .map_err(|error| error.context(format_args!("unlike {}", inputs[0].name)))?,
                None => found,
            });
            Ok(())
        })())?;
    }
    Ok((common.unwrap_or_default(), units, rows))
}

/// The schema that holds the rows of two files with the same columns.
fn union(mut earlier: Schema, found: &Schema) -> Result<Schema> {
    let other_columns =
        Error::invalid(format!("it has the columns {}, not {}", found.names(), earlier.names()));
    if earlier.fields.len() != found.fields.len() {
        return Err(other_columns);
    }
    for field in &mut earlier.fields {
        let other = found.field(&field.name).ok_or_else(|| other_columns.clone())?;
        let (a, b) = (&field.data_type, &other.data_type);
        let width = |data_type: &DataType| data_type.to_arrow().primitive_width();
        field.nullable |= other.nullable;
        field.data_type = match (a, b) {
            _ if a == b => continue,
            (DataType::Void, only) | (only, DataType::Void) => only.clone(),
            _ if (a.is_integer() && b.is_integer()) || (a.is_float() && b.is_float()) => {
                if width(a) > width(b) { a } else { b }.clone()
            }
            _ if a.relaxed() == b.relaxed() => a.relaxed(),
            _ => {
                return Err(Error::invalid(format!(
                    "its column '{}' is {b}, not {a}; give a schema for all the files",
                    field.name
                )));
            }
        };
    }
    Ok(earlier)
}

fn converted(
    batches: impl Iterator<Item = Result<RecordBatch, ArrowError>>,
    declared: Option<Arc<Schema>>,
    mut first_row: usize,
) -> impl Iterator<Item = Result<RecordBatch>> {
    batches.map(move |batch| {
        let batch = batch?;
        let Some(declared) = &declared else { return Ok(batch) };
        let typed = typed(&batch, declared, |row| format!("row {}", first_row + row + 1));
        first_row += batch.num_rows();
        typed
    })
}

fn open_ipc(input: &Input) -> Result<Box<dyn RecordBatchReader + Send>> {
    let (mut file, mut magic) = (input.open()?, Vec::new());
    (&mut file).take(6).read_to_end(&mut magic)?;
    file.rewind()?;
    Ok(match &magic[..] {
        b"ARROW1" => Box::new(FileReader::try_new_buffered(file, None)?),
        [0xFF, 0xFF, 0xFF, 0xFF, ..] => Box::new(StreamReader::try_new_buffered(file, None)?),
        _ => return Err(Error::invalid("this is not an Arrow IPC stream or file")),
    })
}

/// The footer, set to decode each column into the layout that is quickest to encode again.
fn parquet_footer(input: &Input) -> Result<ArrowReaderMetadata> {
    let stored = ArrowReaderMetadata::load(&input.open()?, ArrowReaderOptions::new())?;
    let schema = int96::in_micros(stored.schema(), stored.parquet_schema());
    let columns = stored.parquet_schema().columns();
    let relaid = |field: &FieldRef| {
        let leaf =
            columns.iter().position(|column| column.path().parts() == [field.name().as_str()]);
        let layout = leaf.and_then(|leaf| fast_layout(field.data_type(), stored.metadata(), leaf));
        layout.map_or_else(
            || field.clone(),
            |layout| Arc::new(field.as_ref().clone().with_data_type(layout)),
        )
    };
    let schema = ArrowSchema::new(schema.fields().iter().map(relaid).collect::<Fields>());
    Ok(ArrowReaderMetadata::try_new(
        stored.metadata().clone(),
        ArrowReaderOptions::new().with_schema(Arc::new(schema)),
    )?)
}

fn fast_layout(data_type: &ArrowType, footer: &ParquetMetaData, leaf: usize) -> Option<ArrowType> {
    let mut chunks = footer.row_groups().iter().map(|group| group.column(leaf));
    let physical_type = footer.file_metadata().schema_descr().column(leaf).physical_type();
    match (data_type, physical_type) {
        // A string that is stored in full takes over four bytes.
        (ArrowType::Utf8 | ArrowType::LargeUtf8 | ArrowType::Utf8View, _)
            if chunks.all(|chunk| {
                chunk.dictionary_page_offset().is_some()
                    && chunk.uncompressed_size() < chunk.num_values() * 3 + 1024
            }) =>
        {
            Some(ArrowType::Dictionary(Box::new(ArrowType::Int32), Box::new(ArrowType::Utf8)))
        }
        (ArrowType::Utf8 | ArrowType::LargeUtf8, _) => Some(ArrowType::Utf8View),
        (ArrowType::Binary | ArrowType::LargeBinary, _) => Some(ArrowType::BinaryView),
        (
            ArrowType::Decimal128(precision @ ..=18, scale),
            PhysicalType::INT32 | PhysicalType::INT64,
        ) => Some(ArrowType::Decimal64(*precision, *scale)),
        _ => None,
    }
}

fn row_groups(
    input: &Input,
    footer: &ArrowReaderMetadata,
    declared: Option<Arc<Schema>>,
) -> Vec<Unit> {
    let mut next_row = 0;
    let unit = |(index, group): (usize, &parquet::file::metadata::RowGroupMetaData)| {
        let (footer, declared, rows) =
            (footer.clone(), declared.clone(), group.num_rows().max(1) as usize);
        let row_bytes =
            (group.total_byte_size() as usize / rows).max(8 * group.num_columns()).max(1);
        let first_row = next_row;
        next_row += group.num_rows() as usize;
        input.unit(move |input| {
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(input.open()?, footer);
            let reader = builder
                .with_row_groups(vec![index])
                .with_batch_size((BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS))
                .build()?;
            Ok(converted(reader, declared, first_row))
        })
    };
    footer.metadata().row_groups().iter().enumerate().map(unit).collect()
}
