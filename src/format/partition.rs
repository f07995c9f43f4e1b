//! Partition values as the log stores them, and the directory names that go with them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow::row::{RowConverter, SortField};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::action::{DataFile, TextMap};
use super::schema::{DataType, Field, Schema, same_name};
use super::text;
use super::value::Value;
use crate::error::{Error, Result};

const NULL_DIRECTORY: &str = "__HIVE_DEFAULT_PARTITION__";
/// File systems allow 255 bytes. Names are only a convention, so a cut one may be shared.
const MAX_DIRECTORY_BYTES: usize = 200;
const ESCAPED_IN_DIRECTORY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const ESCAPED_IN_URI: &AsciiSet = &ESCAPED_IN_DIRECTORY.remove(b'/').remove(b'=');

/// The text that the log stores for the value at `row`. The empty string is NULL, by the protocol.
pub(crate) fn serialize(column: &dyn Array, row: usize, field: &Field) -> Result<Option<String>> {
    let name = &field.name;
    let value = Value::at(column, row).expect("partition columns are converted to primitive types");
    let stored = Some(value.to_string()).filter(|text| value != Value::Null && !text.is_empty());
    let Some(stored) = stored else {
        return if field.nullable {
            Ok(None)
        } else {
            Err(Error::invalid(format!(
                "partition column '{name}' is NOT NULL, but the data has an empty value in it, \
                 which Delta stores as NULL"
            )))
        };
    };
    let survives = match &value {
        Value::Binary(bytes) => stored.as_bytes() == bytes,
        _ if field.data_type.is_temporal() => {
            text::parse(&StringArray::from(vec![stored.as_str()]), &field.data_type).is_valid(0)
        }
        _ => true,
    };
    if !survives {
        let hint = if field.data_type == DataType::Binary {
            "it is not UTF-8"
        } else {
            "it is out of range"
        };
        return Err(Error::invalid(format!(
            "partition column '{name}' cannot store '{stored}', as {hint}; partition by another column"
        )));
    }
    Ok(Some(stored))
}

/// A file's stored value for one partition column.
pub(crate) fn lookup<'a>(values: &'a TextMap, column: &str) -> Option<&'a str> {
    let any_case = || values.iter().find(|(key, _)| same_name(key, column)).map(|(_, value)| value);
    values.get(column).or_else(any_case)?.as_deref()
}

/// One partition column's typed values for a set of files.
#[derive(Debug)]
pub(crate) struct PartitionColumn {
    pub values: ArrayRef,
    /// Text that is not of the column's type, by row. A file that has since been removed may hold
    /// such text, so it is an error only for files in use.
    unparsed: Vec<(usize, String)>,
}

impl PartitionColumn {
    pub fn typed(values: ArrayRef) -> Self {
        Self { values, unparsed: Vec::new() }
    }

    pub fn parse<'a>(stored: impl Iterator<Item = Option<&'a str>>, field: &Field) -> Self {
        let stored: StringArray =
            stored.map(|value| value.filter(|text| !text.is_empty())).collect();
        let values = text::parse(&stored, &field.data_type);
        let unparsed = text::lost_rows(&stored, &values)
            .map(|row| (row, stored.value(row).to_owned()))
            .collect();
        Self { values, unparsed }
    }

    pub fn of_files(files: &[Arc<DataFile>], field: &Field) -> Self {
        Self::parse(
            files.iter().map(|file| lookup(&file.partition_values, field.stored_name())),
            field,
        )
    }

    pub fn check(&self, field: &Field, in_use: impl Fn(usize) -> bool) -> Result<()> {
        match self.unparsed.iter().find(|(row, _)| in_use(*row)) {
            Some((_, text)) => Err(Error::corrupt(format!(
                "partition column '{}' is {}, but a file has the value '{text}'",
                field.name, field.data_type
            ))),
            None => Ok(()),
        }
    }
}

/// Typed partition columns as a batch, a row per file.
pub(crate) fn batch(fields: &[Field], columns: Vec<ArrayRef>, files: usize) -> Result<RecordBatch> {
    let schema = Schema::new(fields.iter().map(Field::relaxed)).to_arrow();
    let options = RecordBatchOptions::new().with_row_count(Some(files));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}

pub(crate) fn values_of(files: &[Arc<DataFile>], fields: &[Field]) -> Result<RecordBatch> {
    let column = |field: &Field| {
        let column = PartitionColumn::of_files(files, field);
        column.check(field, |_| true).map(|()| column.values)
    };
    batch(fields, fields.iter().map(column).collect::<Result<_>>()?, files.len())
}

/// For each row of `values`, bytes that are equal for equal values, however writers spelled them.
pub(crate) fn keys(values: &RecordBatch) -> Result<Vec<Box<[u8]>>> {
    if values.num_columns() == 0 {
        return Ok(vec![Box::default(); values.num_rows()]);
    }
    let fields = values.columns().iter().map(|column| SortField::new(column.data_type().clone()));
    let rows = RowConverter::new(fields.collect())?.convert_columns(values.columns())?;
    Ok(rows.iter().map(|key| key.as_ref().into()).collect())
}

pub(crate) fn keys_of(files: &[Arc<DataFile>], fields: &[Field]) -> Result<Vec<Box<[u8]>>> {
    keys(&values_of(files, fields)?)
}

/// The Hive-style directory of a partition, ending in a slash unless it is the table's root.
pub(crate) fn directory(values: &TextMap, fields: &[Field]) -> String {
    let escape = |text| utf8_percent_encode(text, ESCAPED_IN_DIRECTORY);
    let mut directory = String::new();
    for field in fields {
        let value = lookup(values, field.stored_name()).unwrap_or(NULL_DIRECTORY);
        let mut name = format!("{}={}", escape(field.stored_name()), escape(value));
        if name.len() > MAX_DIRECTORY_BYTES {
            let open_escape =
                name[..MAX_DIRECTORY_BYTES].rfind('%').filter(|at| at + 3 > MAX_DIRECTORY_BYTES);
            name.truncate(open_escape.unwrap_or(MAX_DIRECTORY_BYTES));
        }
        directory += &name;
        directory.push('/');
    }
    directory
}

/// A relative file name as the URI that the log stores.
pub(crate) fn encode_path(name: &str) -> String {
    utf8_percent_encode(name, ESCAPED_IN_URI).to_string()
}

/// The column and the value in a folder name such as `day=2024-01-05`.
#[cfg(feature = "files")]
pub(crate) fn parse_directory(name: &str) -> Option<(String, Option<String>)> {
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (column, value) = name.split_once('=').filter(|(column, _)| !column.is_empty())?;
    Some((decode(column), (!value.is_empty() && value != NULL_DIRECTORY).then(|| decode(value))))
}

/// Whether Spark passes over a file or folder of this name.
#[cfg(feature = "files")]
pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('='))
}
