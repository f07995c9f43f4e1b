//! Reads separated values: once to infer the types that are not known, and once to load.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, RecordBatch, StringArray, StringBuilder};
use csv::StringRecord;

use super::csv_quotes::{CheckedQuotes, Syntax};
use super::format::FileFormat;
use super::infer::Candidates;
use super::inputs::{Input, Unit};
use super::typing::{KnownTypes, typed};
use crate::error::{Error, Result};
use crate::format::property_values::parse_bool;
use crate::format::schema::{DataType, Field, Schema};

const BATCH_ROWS: usize = 16_384;
const BATCH_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub(super) struct CsvOptions {
    header: bool,
    infer_schema: bool,
    separator: Option<u8>,
    /// `None` turns quoting off.
    quote: Option<u8>,
    escape: Option<u8>,
    comment: Option<u8>,
    null_value: String,
}

impl CsvOptions {
    const NAMES: &str = "header, inferSchema, sep, quote, escape, comment and nullValue";

    pub fn parse(options: &[(String, String)]) -> Result<Self> {
        let mut parsed = Self {
            header: true,
            infer_schema: true,
            separator: None,
            quote: Some(b'"'),
            escape: None,
            comment: None,
            null_value: String::new(),
        };
        for (key, value) in options {
            let invalid = |expected: &str| {
                Error::invalid(format!("option '{key}' must be {expected}, not '{value}'"))
            };
            let switch = || parse_bool(value).ok_or_else(|| invalid("true or false"));
            let character = || match value.as_bytes() {
                [] => Ok(None),
                [byte] => Ok(Some(*byte)),
                b"\\t" => Ok(Some(b'\t')),
                _ => Err(invalid("one ASCII character")),
            };
            match key.to_ascii_lowercase().as_str() {
                "header" => parsed.header = switch()?,
                "inferschema" => parsed.infer_schema = switch()?,
                "sep" | "delimiter" => parsed.separator = character()?,
                "quote" => parsed.quote = character()?,
                "escape" => parsed.escape = character()?,
                "comment" => parsed.comment = character()?,
                "nullvalue" => parsed.null_value = value.clone(),
                _ => {
                    return Err(Error::unsupported(format!(
                        "option '{key}' is not supported; CSV takes {}",
                        Self::NAMES
                    )));
                }
            }
        }
        Ok(parsed)
    }

    fn value<'a>(&self, field: &'a str) -> Option<&'a str> {
        Some(field).filter(|field| !field.is_empty() && *field != self.null_value)
    }
}

/// The records of one file that are not blank, each with as many fields as the first.
struct Records {
    reader: csv::Reader<CheckedQuotes<File>>,
    record: StringRecord,
    width: Option<usize>,
    /// After a record, the reader has passed its line feed, unless a carriage return came first.
    lines_ahead: u64,
}

impl Records {
    fn open(input: &Input, options: &CsvOptions) -> Result<Self> {
        let mut first_line = Vec::new();
        let mut start = BufReader::new(input.open()?.take(1 << 20));
        while first_line.trim_ascii().is_empty() || first_line.first().copied() == options.comment {
            first_line.clear();
            if start.read_until(b'\n', &mut first_line)? == 0 {
                break;
            }
        }
        let separator = options.separator.unwrap_or_else(|| match input.format {
            FileFormat::Tsv => b'\t',
            _ => likeliest_separator(&first_line),
        });
        let reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .buffer_capacity(256 << 10)
            .delimiter(separator)
            .quoting(options.quote.is_some())
            .quote(options.quote.unwrap_or(b'"'))
            .escape(options.escape.filter(|escape| Some(*escape) != options.quote))
            .comment(options.comment)
            .from_reader(CheckedQuotes::new(
                input.open()?,
                Syntax {
                    separator,
                    quote: options.quote,
                    escape: options.escape,
                    comment: options.comment,
                },
            ));
        Ok(Self {
            reader,
            record: StringRecord::new(),
            width: None,
            lines_ahead: (!first_line.contains(&b'\r')).into(),
        })
    }

    /// The line on which the last record ends.
    fn line(&self) -> u64 {
        self.reader.position().line() - self.lines_ahead
    }

    fn next(&mut self) -> Result<Option<&StringRecord>> {
        loop {
            let found = self.reader.read_record(&mut self.record).map_err(|error| {
                match error.into_kind() {
                    csv::ErrorKind::Io(error) => {
                        error.downcast::<Error>().unwrap_or_else(Error::from)
                    }
                    _ => Error::invalid(format!(
                        "line {}: the text is not UTF-8; save the file as UTF-8",
                        self.line()
                    )),
                }
            })?;
            let text = self.record.as_slice();
            if !found {
                return Ok(None);
            }
            // A spreadsheet saves an empty row as separators alone. In one column, `""` is a NULL.
            if text.trim_ascii().is_empty() && self.width != Some(1) {
                continue;
            }
            let (width, found) = (*self.width.get_or_insert(self.record.len()), self.record.len());
            if found != width {
                return Err(Error::invalid(format!(
                    "line {}: there are {found} fields, but the first line has {width}; check the \
                     separator (option sep) and the quotes, and that nothing is above the header",
                    self.line()
                )));
            }
            return Ok(Some(&self.record));
        }
    }
}

fn likeliest_separator(first_line: &[u8]) -> u8 {
    let unquoted: Vec<u8> =
        first_line.split(|byte| *byte == b'"').step_by(2).flatten().copied().collect();
    let count = |separator: &u8| unquoted.iter().filter(|byte| *byte == separator).count();
    // The last wins a tie.
    [b'|', b';', b'\t', b','].into_iter().max_by_key(count).unwrap_or(b',')
}

/// Opens a file at its first row, and gives its column names.
fn open_rows(
    input: &Input,
    options: &CsvOptions,
    known: &KnownTypes,
) -> Result<(Records, Vec<String>)> {
    let mut records = Records::open(input, options)?;
    let first = records.next()?.ok_or_else(|| Error::invalid("the file is empty"))?;
    if options.header {
        let name = |(position, name): (usize, &str)| {
            Some(name.trim().to_owned())
                .filter(|name| !name.is_empty())
                .unwrap_or(format!("_c{position}"))
        };
        let names: Vec<_> = first.iter().enumerate().map(name).collect();
        Schema::new(names.iter().map(|name| Field::new(name, DataType::String)))
            .check_distinct("")?;
        return Ok((records, names));
    }
    let names: Vec<_> = match known.declared.as_ref().or(known.table.as_ref()) {
        Some(schema) => schema.fields.iter().map(|field| field.name.clone()).collect(),
        None => (0..first.len()).map(|position| format!("_c{position}")).collect(),
    };
    if names.len() != first.len() {
        return Err(Error::invalid(format!(
            "there are {} fields, but the schema has {} columns",
            first.len(),
            names.len()
        )));
    }
    Ok((Records::open(input, options)?, names))
}

pub(super) fn open(
    inputs: &[Input],
    options: CsvOptions,
    known: &KnownTypes,
) -> Result<(Schema, Vec<Unit>)> {
    let (mut columns, mut candidates) = (Schema::default(), Vec::new());
    for input in inputs {
        input.named((|| {
            let (mut records, names) = open_rows(input, &options, known)?;
            if candidates.is_empty() {
                columns = Schema::new(names.iter().map(|name| Field::new(name, DataType::Void)));
                candidates = vec![Candidates::default(); names.len()];
            }
            let positions: Option<Vec<_>> =
                names.iter().map(|name| columns.position(name)).collect();
            let positions = positions
                .filter(|positions| positions.len() == candidates.len())
                .ok_or_else(|| {
                    Error::invalid(format!(
                        "its columns are {}, but {} has {}",
                        names.join(", "),
                        inputs[0].name,
                        columns.names()
                    ))
                })?;
            if options.infer_schema
                && known.declared.is_none()
                && names.iter().any(|name| known.field(name).is_none())
            {
                while let Some(record) = records.next()? {
                    for (field, &position) in record.iter().zip(&positions) {
                        options.value(field).inspect(|value| candidates[position].see(value));
                    }
                }
            }
            Ok(())
        })())?;
    }
    columns
        .fields
        .iter_mut()
        .zip(candidates)
        .for_each(|(field, seen)| field.data_type = seen.narrowest());
    let schema = Arc::new(inputs[0].named(known.of_text(&columns))?);
    let unit = |input: &Input| {
        let (options, known, schema) = (options.clone(), known.clone(), schema.clone());
        input.unit(move |input| {
            let (mut records, names) = open_rows(input, &options, &known)?;
            Ok(std::iter::from_fn(move || {
                next_batch(&mut records, &names, &options, &schema).transpose()
            }))
        })
    };
    let units = inputs.iter().map(unit).collect();
    Ok((Arc::unwrap_or_clone(schema), units))
}

fn next_batch(
    records: &mut Records,
    names: &[String],
    options: &CsvOptions,
    schema: &Schema,
) -> Result<Option<RecordBatch>> {
    let mut builders: Vec<_> = names.iter().map(|_| StringBuilder::new()).collect();
    let (mut lines, mut bytes) = (Vec::new(), 0);
    while lines.len() < BATCH_ROWS
        && bytes < BATCH_BYTES
        && let Some(record) = records.next()?
    {
        builders
            .iter_mut()
            .zip(record)
            .for_each(|(builder, field)| builder.append_option(options.value(field)));
        bytes += record.as_slice().len();
        lines.push(records.line());
    }
    if lines.is_empty() {
        return Ok(None);
    }
    let place = |row: usize| format!("line {}", lines[row]);
    let mut columns = Vec::new();
    for (name, mut builder) in names.iter().zip(builders) {
        let column: ArrayRef = match schema.require(name)?.data_type {
            DataType::Binary => from_hex(&builder.finish()).map_err(|row| {
                Error::invalid(format!(
                    "{}: column '{name}' is binary, which must be in hexadecimal",
                    place(row)
                ))
            })?,
            _ => Arc::new(builder.finish()),
        };
        columns.push((name, column, true));
    }
    typed(&RecordBatch::try_from_iter_with_nullable(columns)?, schema, place).map(Some)
}

/// The bytes that each string spells, or the first row that spells none.
fn from_hex(strings: &StringArray) -> Result<ArrayRef, usize> {
    let mut bytes = BinaryBuilder::new();
    for (row, text) in strings.iter().enumerate() {
        bytes.append_option(text.map(hex::decode).transpose().map_err(|_| row)?);
    }
    Ok(Arc::new(bytes.finish()))
}
