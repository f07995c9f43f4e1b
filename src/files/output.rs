//! Writes batches as CSV, JSON Lines, Parquet or Arrow.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;
use arrow::json::writer::{LineDelimited, WriterBuilder};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::format::FileFormat;
use super::text_output::{Cells, Lossless, json_options};
use crate::error::Result;

/// Each format is encoded into memory first, so that a failure of the output keeps its identity.
enum Encoder {
    Separated(char),
    Json,
    Parquet(Box<ArrowWriter<Vec<u8>>>),
    Arrow(Box<StreamWriter<Vec<u8>>>),
}

/// Writes batches of one schema to a file or stream.
///
/// CSV has a header, an empty field for NULL and `""` for the empty string. JSON has explicit
/// nulls, and strings for NaN and the infinities. In both, binary values are hexadecimal.
pub struct BatchWriter<W: Write> {
    out: W,
    encoder: Encoder,
}

impl<W: Write> BatchWriter<W> {
    /// Starts the output.
    pub fn new(mut out: W, format: FileFormat, schema: &SchemaRef) -> Result<Self> {
        let encoder = match format {
            FileFormat::Csv => Encoder::Separated(','),
            FileFormat::Tsv => Encoder::Separated('\t'),
            FileFormat::Json => Encoder::Json,
            FileFormat::Parquet => {
                let properties = WriterProperties::builder()
                    .set_compression(Compression::SNAPPY)
                    .set_max_row_group_bytes(Some(64 << 20));
                Encoder::Parquet(Box::new(ArrowWriter::try_new(
                    Vec::new(),
                    schema.clone(),
                    Some(properties.build()),
                )?))
            }
            FileFormat::Arrow => {
                Encoder::Arrow(Box::new(StreamWriter::try_new(Vec::new(), schema)?))
            }
        };
        if let Encoder::Separated(separator) = encoder {
            let mut header = String::new();
            for field in schema.fields() {
                push_field(&mut header, Some(field.name()), separator);
            }
            end_record(&mut header);
            out.write_all(header.as_bytes())?;
        }
        Ok(Self { out, encoder })
    }

    /// Adds rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let bytes = match &mut self.encoder {
            Encoder::Separated(separator) => separated(batch, *separator)?.into_bytes(),
            Encoder::Json => {
                let builder = WriterBuilder::new()
                    .with_explicit_nulls(true)
                    .with_encoder_factory(Arc::new(Lossless));
                let mut writer = builder.build::<_, LineDelimited>(Vec::new());
                writer.write(batch)?;
                writer.into_inner()
            }
            Encoder::Parquet(writer) => {
                writer.write(batch).map(|()| std::mem::take(writer.inner_mut()))?
            }
            Encoder::Arrow(writer) => {
                writer.write(batch).map(|()| std::mem::take(writer.get_mut()))?
            }
        };
        Ok(self.out.write_all(&bytes)?)
    }

    /// Passes on the rows so far. Parquet keeps them until their row group is full.
    pub fn flush(&mut self) -> Result<()> {
        Ok(self.out.flush()?)
    }

    /// Ends the output, which is incomplete without this.
    pub fn finish(mut self) -> Result<()> {
        match self.encoder {
            Encoder::Parquet(writer) => self.out.write_all(&writer.into_inner()?)?,
            Encoder::Arrow(writer) => self.out.write_all(&writer.into_inner()?)?,
            Encoder::Separated(_) | Encoder::Json => {}
        }
        Ok(self.out.flush()?)
    }
}

/// Calls `visit` with each value of `batch` as text, or `None` for NULL, row by row. Nested values
/// are JSON. The first argument is the column's position.
pub fn for_each_cell(
    batch: &RecordBatch,
    mut visit: impl FnMut(usize, Option<&str>),
) -> Result<()> {
    let (json, mut text, mut columns) = (json_options(), String::new(), Vec::new());
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        columns.push((Cells::new(field, array, &json)?, array.logical_nulls()));
    }
    for row in 0..batch.num_rows() {
        for (position, (cells, nulls)) in columns.iter_mut().enumerate() {
            let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            if !is_null {
                cells.write(row, &mut text)?;
            }
            visit(position, (!is_null).then_some(&text));
        }
    }
    Ok(())
}

fn separated(batch: &RecordBatch, separator: char) -> Result<String> {
    let mut out = String::new();
    for_each_cell(batch, |position, value| {
        // A lone NULL is quoted too, or its row would be a blank line.
        push_field(&mut out, value.or((batch.num_columns() == 1).then_some("")), separator);
        if position + 1 == batch.num_columns() {
            end_record(&mut out);
        }
    })?;
    Ok(out)
}

fn push_field(out: &mut String, value: Option<&str>, separator: char) {
    let is_special =
        |byte: u8| matches!(byte, b'"' | b'\n' | b'\r') || char::from(byte) == separator;
    match value {
        Some(text) if text.is_empty() || text.bytes().any(is_special) => {
            out.extend(["\"", &text.replace('"', "\"\""), "\""])
        }
        Some(text) => out.push_str(text),
        None => {}
    }
    out.push(separator);
}

/// Replaces the last field's separator.
fn end_record(out: &mut String) {
    out.pop();
    out.push('\n');
}
