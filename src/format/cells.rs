//! Values as JSON and as plain text.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{
    Array, AsArray, MapArray, RecordBatch, StringArray, StringViewArray, StructArray,
};
use arrow::datatypes::{
    DataType as ArrowType, Date32Type, Decimal128Type, FieldRef, Int32Type, Int64Type,
};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use chrono::{Datelike, NaiveDate};

use parquet_variant_json::VariantToJson;

use crate::error::Result;
use crate::format::value::Value;
use crate::format::variant;

/// In chrono's syntax. Without one, dates and times are ISO 8601.
#[derive(Clone, Copy, Default)]
pub(crate) struct TimeFormats<'a> {
    pub date: Option<&'a str>,
    pub timestamp: Option<&'a str>,
}

impl TimeFormats<'_> {
    pub fn json_options(self) -> EncoderOptions {
        let mut options = EncoderOptions::default()
            .with_explicit_nulls(true)
            .with_encoder_factory(Arc::new(Lossless));
        options = self
            .date
            .map(str::to_owned)
            .into_iter()
            .fold(options, EncoderOptions::with_date_format);
        self.timestamp.into_iter().fold(options, |options, format| {
            options
                .with_timestamp_format(format.to_owned())
                .with_timestamp_tz_format(format.to_owned())
        })
    }
}

/// Takes over where Arrow would write NaN as null, or refuse a map whose keys are not strings.
#[derive(Debug)]
pub(crate) struct Lossless;

struct EncodeWith<F>(F);

impl<F: FnMut(usize, &mut Vec<u8>)> Encoder for EncodeWith<F> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        (self.0)(row, out);
    }
}

impl EncoderFactory for Lossless {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match array.data_type() {
            ArrowType::Float32 | ArrowType::Float64 => {
                Box::new(EncodeWith(|row, out: &mut Vec<u8>| {
                    let value = Value::at(array, row).unwrap_or(Value::Null);
                    let _ = match value {
                        Value::Double(x) if x.is_finite() => {
                            out.write_all(ryu::Buffer::new().format_finite(x).as_bytes())
                        }
                        Value::Float(x) if x.is_finite() => {
                            out.write_all(ryu::Buffer::new().format_finite(x).as_bytes())
                        }
                        word => write!(out, "\"{word}\""),
                    };
                }))
            }
            // Arrow's own go through `format!`, which takes most of an export's time.
            ArrowType::Decimal128(_, 0..) | ArrowType::Date32
                if options.date_format().is_none() =>
            {
                let quote = (*array.data_type() == ArrowType::Date32).then_some(b'"');
                let cells = Cells::new(field, array, TimeFormats::default(), options);
                let (mut cells, mut text) = (
                    cells.map_err(|error| ArrowError::ExternalError(Box::new(error)))?,
                    String::new(),
                );
                Box::new(EncodeWith(move |row, out: &mut Vec<u8>| {
                    text.clear();
                    let _ = cells.append(row, &mut text);
                    out.extend(quote);
                    out.extend_from_slice(text.as_bytes());
                    out.extend(quote);
                }))
            }
            marked if variant::is_marked(marked) => variant_encoder(array.as_struct())?,
            ArrowType::Map(..) => map_encoder(field, array.as_map(), options)?,
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

fn variant_encoder(values: &StructArray) -> Result<Box<dyn Encoder>, ArrowError> {
    let json = |row| {
        Ok(variant::value_at(values, row)?.map(|value| value.to_json_string()).transpose()?)
    };
    let texts: Result<StringArray> = (0..values.len()).map(json).collect();
    let texts = texts.map_err(|error| ArrowError::ExternalError(Box::new(error)))?;
    Ok(Box::new(EncodeWith(move |row, out: &mut Vec<u8>| out.extend(texts.value(row).bytes()))))
}

fn map_encoder<'a>(
    field: &'a FieldRef,
    maps: &'a MapArray,
    options: &'a EncoderOptions,
) -> Result<Box<dyn Encoder + 'a>, ArrowError> {
    let keys = ArrayFormatter::try_new(maps.keys(), &FormatOptions::new())?;
    let mut values = make_encoder(field, maps.values(), options)?;
    Ok(Box::new(EncodeWith(move |row: usize, out: &mut Vec<u8>| {
        let entries = maps.value_offsets()[row] as usize..maps.value_offsets()[row + 1] as usize;
        out.push(b'{');
        for entry in entries.clone() {
            out.extend((entry > entries.start).then_some(b','));
            out.extend(serde_json::Value::from(keys.value(entry).to_string()).to_string().bytes());
            out.push(b':');
            if values.is_null(entry) { out.extend(b"null") } else { values.encode(entry, out) }
        }
        out.push(b'}');
    })))
}

/// Writes one column's values as text, nested ones as JSON.
pub(crate) enum Cells<'a> {
    Longs(&'a [i64]),
    Integers(&'a [i32]),
    Dates(&'a [i32], ArrayFormatter<'a>),
    Decimals(&'a [i128], usize),
    Views(&'a StringViewArray),
    Strings(&'a StringArray),
    Other(ArrayFormatter<'a>),
    Nested(NullableEncoder<'a>),
}

impl<'a> Cells<'a> {
    pub fn new(
        field: &'a FieldRef,
        array: &'a dyn Array,
        times: TimeFormats<'a>,
        json: &'a EncoderOptions,
    ) -> Result<Self> {
        let options = FormatOptions::new()
            .with_date_format(times.date)
            .with_timestamp_format(times.timestamp)
            .with_timestamp_tz_format(times.timestamp);
        Ok(match array.data_type() {
            ArrowType::Int64 => Self::Longs(array.as_primitive::<Int64Type>().values()),
            ArrowType::Int32 => Self::Integers(array.as_primitive::<Int32Type>().values()),
            ArrowType::Date32 if times.date.is_none() => Self::Dates(
                array.as_primitive::<Date32Type>().values(),
                ArrayFormatter::try_new(array, &options)?,
            ),
            ArrowType::Decimal128(_, scale @ 0..) => {
                Self::Decimals(array.as_primitive::<Decimal128Type>().values(), *scale as usize)
            }
            ArrowType::Utf8View => Self::Views(array.as_string_view()),
            ArrowType::Utf8 => Self::Strings(array.as_string()),
            nested if nested.is_nested() => Self::Nested(make_encoder(field, array, json)?),
            _ => Self::Other(ArrayFormatter::try_new(array, &options)?),
        })
    }

    pub fn is_number_or_iso_date(&self) -> bool {
        matches!(self, Self::Longs(_) | Self::Integers(_) | Self::Dates(..) | Self::Decimals(..))
    }

    /// Adds the value at `row`, which must not be NULL.
    #[inline]
    pub fn append(&mut self, row: usize, text: &mut String) -> Result<()> {
        let mut digits = itoa::Buffer::new();
        match self {
            Self::Longs(values) => *text += digits.format(values[row]),
            Self::Integers(values) => *text += digits.format(values[row]),
            Self::Dates(days, formatter) => match NaiveDate::from_epoch_days(days[row])
                .filter(|date| (0..=9999).contains(&date.year()))
            {
                Some(date) => {
                    let (year, month, day) = (date.year() as u32, date.month(), date.day());
                    let digit = |number: u32| b'0' + (number % 10) as u8;
                    let spelled = [
                        digit(year / 1000),
                        digit(year / 100),
                        digit(year / 10),
                        digit(year),
                        b'-',
                        digit(month / 10),
                        digit(month),
                        b'-',
                        digit(day / 10),
                        digit(day),
                    ];
                    *text += str::from_utf8(&spelled).unwrap_or_default();
                }
                None => formatter.value(row).write(text)?,
            },
            Self::Decimals(values, scale) => {
                let magnitude = values[row].unsigned_abs();
                let digits = match u64::try_from(magnitude) {
                    Ok(short) => digits.format(short),
                    Err(_) => digits.format(magnitude),
                };
                let (whole, fraction) = digits.split_at(digits.len().saturating_sub(*scale));
                text.extend((values[row] < 0).then_some('-'));
                *text += if whole.is_empty() { "0" } else { whole };
                if *scale > 0 {
                    text.push('.');
                    (fraction.len()..*scale).for_each(|_| text.push('0'));
                    *text += fraction;
                }
            }
            Self::Views(values) => *text += values.value(row),
            Self::Strings(values) => *text += values.value(row),
            Self::Other(formatter) => formatter.value(row).write(text)?,
            Self::Nested(encoder) => {
                let mut json = Vec::new();
                encoder.encode(row, &mut json);
                *text += &String::from_utf8_lossy(&json);
            }
        }
        Ok(())
    }
}

/// Calls `visit` with each value of `batch` as text, or `None` for NULL, row by row. Nested values
/// are JSON. The first argument is the column's position.
pub fn for_each_cell(
    batch: &RecordBatch,
    mut visit: impl FnMut(usize, Option<&str>),
) -> Result<()> {
    let (times, json) = (TimeFormats::default(), TimeFormats::default().json_options());
    let (mut text, mut columns) = (String::new(), Vec::new());
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        columns.push((Cells::new(field, array, times, &json)?, array.logical_nulls()));
    }
    for row in 0..batch.num_rows() {
        for (position, (cells, nulls)) in columns.iter_mut().enumerate() {
            let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            text.clear();
            if !is_null {
                cells.append(row, &mut text)?;
            }
            visit(position, (!is_null).then_some(&text));
        }
    }
    Ok(())
}
