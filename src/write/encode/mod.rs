//! Encodes one row group, choosing each column chunk's encoding from its values.
//!
//! Numbers and strings have encoders of their own here, since `parquet` fixes a column's encoding
//! before it has seen any value. Booleans, wide decimals and nested columns go through `parquet`.

mod bit_pack;
pub(crate) mod bloom;
mod chunk;
#[cfg(feature = "engine")]
pub(crate) mod copy;
mod delta;
mod hybrid;
mod numbers;
mod strings;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::FieldRef;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use self::chunk::{Chunk, EncodedChunk, PAGE_ROWS};
use crate::error::{Error, Result};
use crate::format::definition::Definition;
use crate::format::parquet_names::{Direction, renamed};
use crate::format::schema::{DataType, Schema, same_name};

enum Method {
    Numbers,
    Strings,
    Library,
}

struct Column {
    /// The position in a batch, which may also hold partition columns.
    position: usize,
    field: FieldRef,
    method: Method,
    leaves: std::ops::Range<usize>,
    has_bloom_filter: bool,
}

pub(crate) struct RowGroupEncoder {
    schema: SchemaDescriptor,
    properties: WriterPropertiesPtr,
    columns: Vec<Column>,
    library: ArrowRowGroupWriterFactory,
    allow_delta: bool,
}

/// One data column of a row group.
pub(crate) enum ColumnData {
    Values(Vec<ArrayRef>),
    #[cfg(feature = "engine")]
    Copied(Vec<EncodedChunk>),
}

enum Leaf {
    Own(EncodedChunk),
    Library(ArrowColumnChunk),
}

pub(crate) struct EncodedRowGroup {
    pub rows: u64,
    leaves: Vec<Leaf>,
}

fn parquet_schema(columns: &Schema) -> Result<SchemaDescriptor> {
    let root = ArrowSchemaConverter::new().convert(&columns.to_arrow())?.root_schema_ptr();
    Ok(SchemaDescriptor::new(renamed(&root, columns, Direction::ToStored)?))
}

impl RowGroupEncoder {
    pub fn new(definition: &Definition) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_created_by(concat!("lakebed version ", env!("CARGO_PKG_VERSION")).into())
            .set_compression(Compression::SNAPPY)
            .set_data_page_row_count_limit(PAGE_ROWS)
            .set_dictionary_page_size_limit(256 << 10);
        let properties = Arc::new(properties.build());
        let positions = definition.file_columns();
        let stored = Schema::new(positions.iter().map(|&at| definition.schema.fields[at].clone()));
        if stored.fields.is_empty() || stored.any_type(&|data_type| *data_type == DataType::Void) {
            return Err(Error::unsupported(
                "lakebed cannot write rows with a void field in a column, or only void columns",
            ));
        }
        let (arrow_schema, schema) = (stored.to_arrow(), parquet_schema(&stored)?);

        let mut for_library = Schema::default();
        let (mut columns, mut leaf) = (Vec::new(), 0);
        for (root, ((position, field), arrow_field)) in
            positions.into_iter().zip(&stored.fields).zip(arrow_schema.fields()).enumerate()
        {
            let method = match &field.data_type {
                DataType::String | DataType::Binary => Method::Strings,
                DataType::Decimal { precision: 19.., .. } => Method::Library,
                other if other.is_number() || other.is_temporal() => Method::Numbers,
                _ => Method::Library,
            };
            for_library.fields.extend(matches!(method, Method::Library).then(|| field.clone()));
            let first = leaf;
            while leaf < schema.num_columns() && schema.get_column_root_idx(leaf) == root {
                leaf += 1;
            }
            columns.push(Column {
                position,
                field: arrow_field.clone(),
                method,
                leaves: first..leaf,
                has_bloom_filter: field.data_type.has_exact_bytes()
                    && (definition.properties.bloom_columns.iter())
                        .any(|path| matches!(&path[..], [name] if same_name(name, &field.name))),
            });
        }

        let root = parquet_schema(&for_library)?.root_schema_ptr();
        let unused_file = SerializedFileWriter::new(std::io::sink(), root, properties.clone())?;
        let library = ArrowRowGroupWriterFactory::try_new(&unused_file, for_library.to_arrow())?;
        Ok(Self {
            schema,
            properties,
            columns,
            library,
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
        let mut writers = self.library.create_column_writers(0)?.into_iter();
        let (mut leaves, mut scratch) = (Vec::with_capacity(self.schema.num_columns()), Vec::new());
        // Taken one by one, so that each column's memory is free once it is encoded.
        for (column, data) in self.columns.iter().zip(columns) {
            let is_library = matches!(column.method, Method::Library);
            let mut writers: Vec<_> =
                writers.by_ref().take(if is_library { column.leaves.len() } else { 0 }).collect();
            #[cfg_attr(not(feature = "engine"), expect(clippy::infallible_destructuring_match))]
            let arrays = match data {
                ColumnData::Values(arrays) => arrays,
                #[cfg(feature = "engine")]
                ColumnData::Copied(chunks) => {
                    leaves.extend(chunks.into_iter().map(Leaf::Own));
                    continue;
                }
            };
            let chunk = || Chunk::new(self.schema.column(column.leaves.start), &arrays);
            match column.method {
                Method::Numbers => leaves.push(Leaf::Own(numbers::encode(
                    chunk(),
                    &arrays,
                    self.allow_delta,
                    &mut scratch,
                )?)),
                Method::Strings => leaves.push(Leaf::Own(strings::encode(chunk(), &arrays)?)),
                Method::Library => {
                    for array in &arrays {
                        let array = cast(array, column.field.data_type())?;
                        for (writer, leaf) in
                            writers.iter_mut().zip(compute_leaves(&column.field, &array)?)
                        {
                            writer.write(&leaf)?;
                        }
                    }
                    for writer in writers {
                        leaves.push(Leaf::Library(writer.close()?));
                    }
                }
            }
            if column.has_bloom_filter
                && let Some(Leaf::Own(chunk)) = leaves.last_mut()
            {
                let stored = chunk.close.metadata.column_type();
                chunk.close.bloom_filter = Some(bloom::filter_of(&arrays, stored)?);
            }
        }
        Ok(EncodedRowGroup { rows: rows as u64, leaves })
    }
}

impl EncodedRowGroup {
    pub fn append_to(self, file: &mut SerializedFileWriter<Vec<u8>>) -> Result<()> {
        let size = |leaf: &Leaf| match leaf {
            Leaf::Own(chunk) => chunk.bytes.len(),
            Leaf::Library(chunk) => chunk.close().bytes_written as usize,
        };
        file.inner_mut().reserve(self.leaves.iter().map(size).sum::<usize>() + (16 << 10));
        let mut group = file.next_row_group()?;
        for leaf in self.leaves {
            match leaf {
                Leaf::Own(chunk) => group.append_column(&chunk.bytes, chunk.close)?,
                Leaf::Library(chunk) => chunk.append_to_row_group(&mut group)?,
            }
        }
        group.close()?;
        Ok(())
    }
}
