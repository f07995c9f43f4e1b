//! Reads Parquet and Arrow files, which bring their own types.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{DataType as ArrowType, FieldRef, Fields, Schema as ArrowSchema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, StreamReader};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderBuilder, ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::async_reader::ParquetRecordBatchStreamBuilder;
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::ParquetMetaData;

use super::dataset::{FileBatches, Request, named_batch};
use super::inputs::{Ahead, Input, Place};
use super::known::add_columns;
use crate::error::{Error, Result};
use crate::files::format::{Compression, FileFormat};
use crate::format::cast::{Strings, check_not_null, convert};
use crate::format::int96;
use crate::format::schema::{DataType, Field, Schema};
use crate::storage::CONCURRENT_REQUESTS;
use crate::storage::task::{self, Work};

const BATCH_ROWS: usize = 32_768;
const BATCH_BYTES: usize = 4 << 20;
/// Batches that each row group or Arrow file may have waiting.
const BATCHES_AHEAD: usize = 3;

#[derive(Clone)]
struct Opened {
    /// Where it can be read in any order.
    place: Place,
    schema: SchemaRef,
    /// `None` for Arrow.
    footer: Option<ArrowReaderMetadata>,
}

pub(super) struct ColumnarFiles {
    pub schema: Schema,
    pub rows: Option<u64>,
    request: Arc<Request>,
    files: Vec<Opened>,
}

impl ColumnarFiles {
    pub async fn open(request: Arc<Request>) -> Result<Self> {
        let format = request.format;
        let open = |input: Input| {
            task::spawn(async move { input.named(Opened::of(input.place.clone(), format).await) })
        };
        let files: Vec<_> = stream::iter(request.inputs.clone())
            .map(open)
            .buffered(CONCURRENT_REQUESTS)
            .try_collect()
            .await?;
        let (mut schema, is_declared) = (Schema::default(), request.known.declared.is_some());
        for (input, file) in request.inputs.iter().zip(&files) {
            // If only the names count, a type that Delta lacks can be loaded as a string.
            let names = || {
                let names = file.schema.fields().iter().map(|field| field.name());
                let is_read = |name: &&String| {
                    !request.options.ignores_others || request.known.field(name).is_some()
                };
                Schema::new(names.filter(is_read).map(|name| Field::new(name, DataType::Void)))
            };
            let found = input.named(if is_declared {
                Ok(names())
            } else {
                Schema::from_arrow(&file.schema)
            })?;
            input.named(
                found.check_distinct("").and_then(|()| request.known.check_declared(&found)),
            )?;
            match schema.fields.is_empty() {
                true => schema = found,
                false => input.named(add_columns(
                    &mut schema,
                    &found,
                    is_declared || request.options.merge_schema,
                    widen,
                ))?,
            }
        }
        let rows = files
            .iter()
            .map(|file| Some(file.footer.as_ref()?.metadata().file_metadata().num_rows() as u64))
            .sum();
        Ok(Self { schema, rows, request, files })
    }

    /// They have at least those of `columns` that their file has.
    pub fn batches(&self, columns: &Schema) -> FileBatches {
        let (request, columns) = (self.request.clone(), columns.clone());
        let mut units = Vec::new();
        for (number, file) in self.files.iter().enumerate() {
            let groups = file.footer.iter().flat_map(|footer| footer.metadata().row_groups());
            let (mut first_row, mut sizes) =
                (0, groups.map(|group| group.num_rows() as usize).collect::<Vec<_>>());
            sizes.extend(file.footer.is_none().then_some(0));
            for (group, rows) in sizes.into_iter().enumerate() {
                units.push((number, file.clone(), group, first_row));
                first_row += rows;
            }
        }
        let start = move |(number, file, group, mut first_row): (usize, Opened, usize, usize)| {
            let request = request.clone();
            let converted = move |batch: Result<RecordBatch>| {
                let batch = batch.and_then(|batch| as_declared(batch, &request, first_row));
                first_row += batch.as_ref().map_or(0, RecordBatch::num_rows);
                request.inputs[number].named(batch).map(|batch| (number, batch))
            };
            future::ready(file.start(group, &columns).map(converted))
        };
        // Each unit starts in the background as it enters the window.
        stream::iter(units).map(start).buffered(task::cores()).flatten().boxed()
    }
}

impl Opened {
    async fn of(place: Place, format: FileFormat) -> Result<Self> {
        let place = task::blocking(move || seekable(place, format)).await?;
        let stored = match (format, place.file()?, place.object()?) {
            (FileFormat::Parquet, Some(file), _) => {
                ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?
            }
            (FileFormat::Parquet, _, Some(mut object)) => {
                ArrowReaderMetadata::load_async(&mut object, ArrowReaderOptions::new()).await?
            }
            _ => return Ok(Self { schema: open_ipc(&place)?.schema(), place, footer: None }),
        };
        let footer = with_fast_layouts(&stored)?;
        Ok(Self { place, schema: footer.schema().clone(), footer: Some(footer) })
    }

    fn start(self, group: usize, columns: &Schema) -> BoxStream<'static, Result<RecordBatch>> {
        let own = |batch: Result<_, ArrowError>| Ok(batch?);
        let Self { place, schema, footer } = self;
        let Some(footer) = footer else {
            return task::iterate(Work::Computing, BATCHES_AHEAD, move || {
                Ok(open_ipc(&place)?.map(own))
            });
        };
        let roots = (0..schema.fields().len())
            .filter(|&at| columns.field(schema.field(at).name()).is_some());
        let mask = ProjectionMask::roots(footer.parquet_schema(), roots);
        let open = async move {
            if let Some(file) = place.file()? {
                return Ok(Some(
                    of_group(
                        ParquetRecordBatchReaderBuilder::new_with_metadata(file, footer),
                        group,
                        mask,
                    )
                    .build()?,
                ));
            }
            let object = place.object()?.expect("it is not on a disk");
            let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(object, footer);
            Ok(of_group(builder, group, mask).build()?.next_row_group().await?)
        };
        task::iterate_after(Work::Computing, BATCHES_AHEAD, async move {
            Ok(open.await.map_err(|error: Error| error)?.into_iter().flatten().map(own))
        })
    }
}

fn of_group<T>(
    builder: ArrowReaderBuilder<T>,
    index: usize,
    columns: ProjectionMask,
) -> ArrowReaderBuilder<T> {
    let group = builder.metadata().row_group(index);
    let row_bytes = (group.total_byte_size() as usize / group.num_rows().max(1) as usize)
        .max(8 * group.num_columns())
        .max(1);
    builder
        .with_row_groups(vec![index])
        .with_projection(columns)
        .with_batch_size((BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS))
}

/// A copy on disk, unless the file can be read in any order where it is.
fn seekable(place: Place, format: FileFormat) -> Result<Place> {
    let is_plain = match (place.file()?, &place) {
        (Some(file), _) => {
            Compression::of_start(BufReader::with_capacity(4, file).fill_buf()?).is_none()
        }
        (None, Place::Store(_, path, _)) => {
            format == FileFormat::Parquet && Compression::of_path(path.as_ref().as_ref()).is_none()
        }
        (None, _) => false,
    };
    if is_plain { Ok(place) } else { Place::copy_of(place.contents(Ahead::ToTheEnd)?) }
}

/// Makes a column hold another file's values too.
fn widen(field: &mut Field, other: &Field) -> Result<()> {
    let (a, b) = (&field.data_type, &other.data_type);
    let width = |data_type: &DataType| data_type.to_arrow().primitive_width();
    field.nullable |= other.nullable;
    field.data_type = match (a, b) {
        _ if a == b => return Ok(()),
        (DataType::Void, only) | (only, DataType::Void) => only.clone(),
        _ if (a.is_integer() && b.is_integer()) || (a.is_float() && b.is_float()) => {
            if width(a) > width(b) { a } else { b }.clone()
        }
        _ if a.relaxed() == b.relaxed() => a.relaxed(),
        _ => {
            return Err(Error::invalid(format!(
                "its column '{}' is {b}, but in the files before it {a}; give a schema for all the files",
                field.name
            )));
        }
    };
    Ok(())
}

fn as_declared(batch: RecordBatch, request: &Request, first_row: usize) -> Result<RecordBatch> {
    let Some(declared) = &request.known.declared else { return Ok(batch) };
    let is_declared = |at: &usize| declared.field(batch.schema_ref().field(*at).name()).is_some();
    let batch = batch.project(&Vec::from_iter((0..batch.num_columns()).filter(is_declared)))?;
    let (names, mut columns) =
        (batch.schema_ref().fields().iter().map(|field| field.name().as_str()), Vec::new());
    for (name, column) in names.clone().zip(batch.columns()) {
        let Field { name, data_type, nullable, .. } = declared.require(name)?;
        let checked =
            convert(column, data_type, name, Strings::ConvertAndParseJson).and_then(|column| {
                if *nullable {
                    Ok(column)
                } else {
                    check_not_null(&column, None, name).map(|()| column)
                }
            });
        columns.push(checked.map_err(|rejection| {
            rejection.located(|row| format!("row {}", first_row + row + 1))
        })?);
    }
    named_batch(names, columns, batch.num_rows())
}

fn open_ipc(place: &Place) -> Result<Box<dyn RecordBatchReader + Send>> {
    let (file, mut magic) =
        (|| place.file().map(|file| file.expect("Arrow files are copied to a disk")), Vec::new());
    file()?.take(6).read_to_end(&mut magic)?;
    Ok(match &magic[..] {
        b"ARROW1" => Box::new(FileReader::try_new_buffered(file()?, None)?),
        [0xFF, 0xFF, 0xFF, 0xFF, ..] => Box::new(StreamReader::try_new_buffered(file()?, None)?),
        _ => return Err(Error::invalid("this is not an Arrow IPC stream or file")),
    })
}

/// The footer, set to decode each column into the layout that is quickest to encode again.
fn with_fast_layouts(stored: &ArrowReaderMetadata) -> Result<ArrowReaderMetadata> {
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
