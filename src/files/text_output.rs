//! Values as JSON and as plain text.

use std::sync::Arc;

use arrow::array::{Array, AsArray, MapArray, StringArray, StructArray};
use arrow::datatypes::{DataType as ArrowType, FieldRef};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow::util::display::{ArrayFormatter, FormatOptions};

use parquet_variant_json::VariantToJson;

use crate::error::Result;
use crate::format::value::Value;
use crate::format::variant;

pub(super) fn json_options() -> EncoderOptions {
    EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(Lossless))
}

/// Takes over where Arrow would write NaN as null, or refuse a map whose keys are not strings.
#[derive(Debug)]
pub(super) struct Lossless;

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
                    let text = Value::at(array, row).unwrap_or(Value::Null).to_string();
                    let quote =
                        if text.ends_with(|c: char| c.is_ascii_digit()) { "" } else { "\"" };
                    out.extend([quote, &text, quote].iter().flat_map(|part| part.bytes()));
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
pub(super) enum Cells<'a> {
    Plain(ArrayFormatter<'a>),
    Nested(NullableEncoder<'a>),
}

impl<'a> Cells<'a> {
    pub fn new(
        field: &'a FieldRef,
        array: &'a dyn Array,
        json: &'a EncoderOptions,
    ) -> Result<Self> {
        Ok(match array.data_type().is_nested() {
            true => Self::Nested(make_encoder(field, array, json)?),
            false => Self::Plain(ArrayFormatter::try_new(array, &FormatOptions::new())?),
        })
    }

    /// Replaces `text` with the value at `row`, which must not be NULL.
    pub fn write(&mut self, row: usize, text: &mut String) -> Result<()> {
        text.clear();
        match self {
            Self::Plain(formatter) => formatter.value(row).write(text)?,
            Self::Nested(encoder) => {
                let mut json = Vec::new();
                encoder.encode(row, &mut json);
                text.push_str(&String::from_utf8_lossy(&json));
            }
        }
        Ok(())
    }
}
