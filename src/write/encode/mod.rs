//! Encodes one row group, choosing each column chunk's encoding from its values.
//!
//! The `parquet` crate's encoders fix a column's encoding before they have seen any value.

mod bit_pack;
pub(crate) mod bloom;
mod chunk;
#[cfg(feature = "engine")]
pub(crate) mod copy;
mod delta;
mod hybrid;
mod levels;
mod numbers;
mod plain;
mod strings;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::FieldRef;
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::Type as PhysicalType;
use parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use self::chunk::{Chunk, EncodedChunk};
use crate::error::{Error, Result};
use crate::format::definition::Definition;
use crate::format::parquet_names::{Direction, renamed};
use crate::format::schema::{DataType, Field, Schema, same_name};

struct Column {
    /// The position in a batch, which may also hold partition columns.
    position: usize,
    field: FieldRef,
    has_bloom_filter: bool,
}

pub(crate) struct RowGroupEncoder {
    schema: SchemaDescriptor,
    properties: WriterPropertiesPtr,
    columns: Vec<Column>,
    allow_delta: bool,
}

/// One data column of a row group.
pub(crate) enum ColumnData {
    Values(Vec<ArrayRef>),
    #[cfg(feature = "engine")]
    Copied(Vec<EncodedChunk>),
}

pub(crate) struct EncodedRowGroup {
    pub rows: u64,
    leaves: Vec<EncodedChunk>,
}

fn parquet_schema(columns: &Schema) -> Result<SchemaDescriptor> {
    let root = ArrowSchemaConverter::new().convert(&columns.to_arrow())?.root_schema_ptr();
    Ok(SchemaDescriptor::new(renamed(&root, columns, Direction::ToStored)?))
}

impl RowGroupEncoder {
    pub fn new(definition: &Definition) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_created_by(concat!("lakebed version ", env!("CARGO_PKG_VERSION")).into());
        let properties = Arc::new(properties.build());
        let positions = definition.file_columns();
        let stored = Schema::new(positions.iter().map(|&at| definition.schema.fields[at].clone()));
        if stored.fields.is_empty() || stored.any_type(&|data_type| *data_type == DataType::Void) {
            return Err(Error::unsupported(
                "lakebed cannot write rows with a void field in a column, or only void columns",
            ));
        }
        let (arrow_schema, schema) = (stored.to_arrow(), parquet_schema(&stored)?);

        let column = |((position, field), arrow_field): ((_, &Field), &FieldRef)| Column {
            position,
            field: arrow_field.clone(),
            has_bloom_filter: field.data_type.has_exact_bytes()
                && (definition.properties.bloom_columns.iter())
                    .any(|path| matches!(&path[..], [name] if same_name(name, &field.name))),
        };
        let columns = positions.into_iter().zip(&stored.fields).zip(arrow_schema.fields());
        let columns = columns.map(column).collect();
        Ok(Self {
            schema,
            properties,
            columns,
            allow_delta: !definition.properties.plain_encodings,
        })
    }

    pub fn schema(&self) -> &SchemaDescriptor {
        &self.schema
    }

    pub fn new_file(&self) -> Result<SerializedFileWriter<Vec<u8>>> {
        Ok(SerializedFileWriter::new(
            Vec::new(),
            self.schema.root_schema_ptr(),
            self.properties.clone(),
        )?)
    }

    /// Encodes conformed batches, which must hold some rows.
    pub fn encode(&self, batches: Vec<RecordBatch>) -> Result<EncodedRowGroup> {
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let mut by_column = vec![Vec::with_capacity(batches.len()); batches[0].num_columns()];
        for batch in batches {
            by_column
                .iter_mut()
                .zip(batch.into_parts().1)
                .for_each(|(arrays, array)| arrays.push(array));
        }
        let values = |column: &Column| std::mem::take(&mut by_column[column.position]);
        self.assemble(rows, self.columns.iter().map(values).map(ColumnData::Values).collect())
    }

    /// Makes a row group of `rows` rows from each data column in turn.
    pub fn assemble(&self, rows: usize, columns: Vec<ColumnData>) -> Result<EncodedRowGroup> {
        let (mut leaves, mut scratch) = (Vec::with_capacity(self.schema.num_columns()), Vec::new());
        // Taken one by one, so that each column's memory is free once it is encoded.
        for (column, data) in self.columns.iter().zip(columns) {
            #[cfg_attr(not(feature = "engine"), expect(clippy::infallible_destructuring_match))]
            let arrays = match data {
                ColumnData::Values(arrays) => arrays,
                #[cfg(feature = "engine")]
                ColumnData::Copied(chunks) => {
                    leaves.extend(chunks);
                    continue;
                }
            };
            let data_type = column.field.data_type();
            if !data_type.is_nested() {
                let chunk = Chunk::flat(self.schema.column(leaves.len()), &arrays);
                let mut chunk = encode_leaf(chunk, &arrays, self.allow_delta, &mut scratch)?;
                if column.has_bloom_filter {
                    let stored = chunk.close.metadata.column_type();
                    chunk.close.bloom_filter = Some(bloom::filter_of(&arrays, stored)?);
                }
                leaves.push(chunk);
                continue;
            }
            let arrays = arrays.into_iter().map(|array| cast(&array, data_type));
            let arrays = arrays.collect::<Result<Vec<_>, _>>()?;
            levels::each_leaf(&column.field, &arrays, &mut |levels, values| {
                let chunk = Chunk::nested(self.schema.column(leaves.len()), levels, values);
                // Fewer readers know deltas within a nested column.
                leaves.push(encode_leaf(chunk, values, false, &mut scratch)?);
                Ok(())
            })
            .map_err(|error| error.context(format_args!("column '{}'", column.field.name())))?;
        }
        Ok(EncodedRowGroup { rows: rows as u64, leaves })
    }
}

fn encode_leaf(
    chunk: Chunk,
    arrays: &[ArrayRef],
    allow_delta: bool,
    scratch: &mut Vec<i64>,
) -> Result<EncodedChunk> {
    match chunk.column().physical_type() {
        PhysicalType::BOOLEAN => plain::booleans(chunk, arrays),
        PhysicalType::FIXED_LEN_BYTE_ARRAY => plain::wide_decimals(chunk, arrays),
        PhysicalType::BYTE_ARRAY => strings::encode(chunk, arrays),
        _ => numbers::encode(chunk, arrays, allow_delta, scratch),
    }
}

impl EncodedRowGroup {
    pub fn append_to(self, file: &mut SerializedFileWriter<Vec<u8>>) -> Result<()> {
        let bytes: usize = self.leaves.iter().map(|chunk| chunk.bytes.len()).sum();
        file.inner_mut().reserve(bytes + (16 << 10));
        let mut group = file.next_row_group()?;
        for chunk in self.leaves {
            group.append_column(&chunk.bytes, chunk.close)?;
        }
        group.close()?;
        Ok(())
    }
}
