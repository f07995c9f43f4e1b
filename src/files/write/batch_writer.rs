//! Writes batches to one file or stream.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;
use futures::{Stream, StreamExt, TryStreamExt};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::options::WriteOptions;
use crate::error::{Error, Result};
use crate::files::format::FileFormat;
use crate::storage::task;

/// Each format is encoded into memory first, so that a failure of the output keeps its identity.
pub(super) enum Encoder {
    Text(Arc<WriteOptions>),
    Parquet(Box<ArrowWriter<Vec<u8>>>),
    Arrow(Box<StreamWriter<Vec<u8>>>),
}

impl Encoder {
    /// Also gives the first bytes.
    pub fn new(options: WriteOptions, schema: &SchemaRef) -> Result<(Self, Vec<u8>)> {
        let header = options.header(schema.fields().iter().map(|field| field.name().as_str()))?;
        let encoder = match options.format {
            FileFormat::Delta => {
                return Err(Error::invalid(
                    "a table is a folder, and cannot be written to a stream",
                ));
            }
            format if format.is_columnar() && options.compression.is_some() => {
                return Err(Error::invalid(format!("a whole {format} file cannot be compressed")));
            }
            FileFormat::Parquet => {
                let properties = WriterProperties::builder()
                    .set_compression(Compression::SNAPPY)
                    .set_max_row_group_bytes(Some(64 << 20));
                Self::Parquet(Box::new(ArrowWriter::try_new(
                    Vec::new(),
                    schema.clone(),
                    Some(properties.build()),
                )?))
            }
            FileFormat::Arrow => Self::Arrow(Box::new(StreamWriter::try_new(Vec::new(), schema)?)),
            _ => Self::Text(Arc::new(options)),
        };
        Ok((encoder, header))
    }

    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Text(options) => options.encode(batch)?,
            Self::Parquet(writer) => {
                writer.write(batch).map(|()| std::mem::take(writer.inner_mut()))?
            }
            Self::Arrow(writer) => {
                writer.write(batch).map(|()| std::mem::take(writer.get_mut()))?
            }
        })
    }

    /// The bytes of each batch. Text is encoded on all cores.
    pub fn encode_all<'a>(
        &'a mut self,
        batches: impl Stream<Item = Result<RecordBatch>> + Send + 'a,
    ) -> impl Stream<Item = Result<Vec<u8>>> + Send + Unpin + 'a {
        let Self::Text(options) = self else {
            return batches.map(|batch| self.encode(&batch?)).boxed();
        };
        let encode = |batch| {
            let options = options.clone();
            task::compute(move || options.encode(&batch))
        };
        batches.map_ok(encode).try_buffered(2 * task::cores()).boxed()
    }

    /// The last bytes.
    pub fn finish(self) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Text(_) => Vec::new(),
            Self::Parquet(writer) => writer.into_inner()?,
            Self::Arrow(writer) => writer.into_inner()?,
        })
    }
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
    pub fn new(out: W, format: FileFormat, schema: &SchemaRef) -> Result<Self> {
        Self::with_options(out, format, schema, &[])
    }

    /// The same with the options of [`FileWriter::option`](crate::FileWriter::option).
    pub fn with_options(
        mut out: W,
        format: FileFormat,
        schema: &SchemaRef,
        options: &[(String, String)],
    ) -> Result<Self> {
        let options = WriteOptions::parse(options, format)?;
        options.check_one_file()?;
        let (encoder, header) = Encoder::new(options, schema)?;
        out.write_all(&header)?;
        Ok(Self { out, encoder })
    }

    /// Adds rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        Ok(self.out.write_all(&self.encoder.encode(batch)?)?)
    }

    /// Adds all the rows of a stream, encoding text on all cores.
    pub async fn write_all(
        &mut self,
        batches: impl Stream<Item = Result<RecordBatch>> + Send,
    ) -> Result<()> {
        let mut encoded = self.encoder.encode_all(batches);
        while let Some(bytes) = encoded.try_next().await? {
            self.out.write_all(&bytes)?;
        }
        Ok(())
    }

    /// Passes on the rows so far. Parquet keeps them until their row group is full.
    pub fn flush(&mut self) -> Result<()> {
        Ok(self.out.flush()?)
    }

    /// Ends the output, which is incomplete without this.
    pub fn finish(mut self) -> Result<()> {
        self.out.write_all(&self.encoder.finish()?)?;
        Ok(self.out.flush()?)
    }
}

impl WriteOptions {
    pub(super) fn check_one_file(&self) -> Result<()> {
        match self.max_rows.is_some() || self.dynamic_partitions {
            true => Err(Error::invalid(
                "maxRecordsPerFile and partitionOverwriteMode need a folder to write to",
            )),
            false => Ok(()),
        }
    }
}
