//! Some files with their schema worked out, ready to be read any number of times.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{Field as ArrowField, Fields, Schema as ArrowSchema};
use futures::StreamExt;
use futures::stream::BoxStream;

use super::columnar::ColumnarFiles;
use super::inputs::Input;
use super::known::KnownTypes;
use super::options::ReadOptions;
use super::text::{self, Effort, TextFiles};
use crate::error::{Error, Result};
use crate::files::format::FileFormat;
use crate::format::schema::{DataType, Field, Schema, same_name};
use crate::write::source::Tally;

/// Batches, each with the position of its file.
pub(super) type FileBatches = BoxStream<'static, Result<(usize, RecordBatch)>>;

/// All that a read has been told.
pub(super) struct Request {
    pub inputs: Vec<Input>,
    pub format: FileFormat,
    pub options: ReadOptions,
    pub known: KnownTypes,
}

enum Files {
    Text(Arc<TextFiles>),
    Columnar(ColumnarFiles),
}

pub(crate) struct Dataset {
    pub schema: Schema,
    /// If the files say so.
    pub rows: Option<u64>,
    files: Files,
    /// The columns that come from folder names, with a value for each file.
    partitions: Vec<(Field, ArrayRef)>,
}

impl Dataset {
    pub(super) async fn open(request: Arc<Request>, effort: Effort) -> Result<Self> {
        let partitions = partition_columns(&request)?;
        let (files, mut schema, rows) = if request.format.is_columnar() {
            let files = ColumnarFiles::open(request.clone()).await?;
            let (schema, rows) = (files.schema.clone(), files.rows);
            (Files::Columnar(files), schema, rows)
        } else {
            let files = Arc::new(TextFiles::open(request.clone(), effort).await?);
            (Files::Text(files.clone()), files.schema(), None)
        };
        if request.options.sorts_columns {
            sort_fields(&mut schema);
        }
        for (field, _) in &partitions {
            schema.fields.extend(schema.field(&field.name).is_none().then(|| field.clone()));
        }
        request.inputs[0].named(request.known.check_declared(&schema))?;
        Ok(Self {
            schema: request.known.declared.clone().unwrap_or(schema),
            rows,
            files,
            partitions,
        })
    }

    #[cfg(feature = "engine")]
    pub fn partition_columns(&self) -> Vec<String> {
        self.partitions.iter().map(|(field, _)| field.name.clone()).collect()
    }

    /// Whether its schema rests on only the start of the files.
    pub(super) fn is_guess(&self) -> bool {
        matches!(&self.files, Files::Text(files) if files.is_guess())
    }

    /// The rows in the files' order, with these of its columns. Their Arrow types may be other
    /// layouts of the schema's, or narrower.
    pub fn batches(
        self: &Arc<Self>,
        columns: Schema,
        tally: Arc<Tally>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let batches = match &self.files {
            Files::Text(files) => files.batches(columns.clone(), tally),
            Files::Columnar(files) => files.batches(&columns),
        };
        let dataset = self.clone();
        batches
            .map(move |next| next.and_then(|(file, batch)| dataset.arrange(&batch, file, &columns)))
            .boxed()
    }

    fn arrange(&self, batch: &RecordBatch, file: usize, wanted: &Schema) -> Result<RecordBatch> {
        let (stored, rows) = (batch.schema_ref().fields(), batch.num_rows());
        let column = |(position, field): (usize, &Field)| {
            let is_it = |at: &usize| {
                stored.get(*at).is_some_and(|stored| same_name(stored.name(), &field.name))
            };
            if let Some(at) = [position].into_iter().chain(0..stored.len()).find(is_it) {
                return Ok(batch.column(at).clone());
            }
            match self.partitions.iter().find(|(key, _)| same_name(&key.name, &field.name)) {
                Some((_, values)) => {
                    take(values, &UInt32Array::from_value(file as u32, rows), None)
                }
                None => Ok(new_null_array(&field.data_type.to_arrow(), rows)),
            }
        };
        let columns = wanted.fields.iter().enumerate().map(column).collect::<Result<_, _>>()?;
        named_batch(wanted.fields.iter().map(|field| field.name.as_str()), columns, rows)
    }
}

fn sort_fields(schema: &mut Schema) {
    schema.fields.sort_by(|a, b| a.name.cmp(&b.name));
    for field in &mut schema.fields {
        let mut inner = &mut field.data_type;
        while let DataType::Array { element, .. } = inner {
            inner = element;
        }
        if let DataType::Struct(fields) = inner {
            sort_fields(fields);
        }
    }
}

pub(crate) fn named_batch<'a>(
    names: impl Iterator<Item = &'a str>,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let field =
        |(name, column): (&str, &ArrayRef)| ArrowField::new(name, column.data_type().clone(), true);
    let schema = ArrowSchema::new(names.zip(&columns).map(field).collect::<Fields>());
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::new(schema), columns, &options)?)
}

fn partition_columns(request: &Request) -> Result<Vec<(Field, ArrayRef)>> {
    let (inputs, keys) = (&request.inputs, |input: &Input| {
        input.partition.iter().map(|(key, _)| key.to_lowercase()).collect::<Vec<_>>()
    });
    if let Some(other) = inputs.iter().find(|input| keys(input) != keys(&inputs[0])) {
        return Err(Error::invalid(format!(
            "{} is in folders for [{}], but {} for [{}]; load them one after the other",
            inputs[0].name,
            keys(&inputs[0]).join(", "),
            other.name,
            keys(other).join(", ")
        )));
    }
    let column = |(at, (name, _)): (usize, &(String, _))| {
        let values: Vec<_> = inputs.iter().map(|input| input.partition[at].1.as_deref()).collect();
        let typed = text::typed_column(name, &values, request.known.field(name));
        typed.map_err(|rejection| rejection.located(|file| inputs[file].name.clone()))
    };
    inputs[0].partition.iter().enumerate().map(column).collect()
}
