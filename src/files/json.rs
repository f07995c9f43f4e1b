//! Reads JSON Lines: once to find the fields, and once to load.
//!
//! Values are decoded as text and then converted, since Arrow's decoder reads 1.9 as the integer 1.

use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader};

use arrow::array::RecordBatch;
use arrow::json::ReaderBuilder;
use arrow::json::reader::Decoder;
use foldhash::HashMap;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::infer::Candidates;
use super::inputs::{Input, Unit};
use super::typing::{KnownTypes, typed};
use crate::error::{Error, Result};
use crate::format::schema::{DataType, Field, Schema, same_name};
use crate::format::stats_json::Key;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 8 << 20;
const MAX_DEPTH: usize = 32;

/// The lines of a file that are not blank.
struct Lines {
    reader: BufReader<File>,
    line: String,
    number: u64,
    variants: Vec<String>,
}

impl Lines {
    fn open(input: &Input, variants: &[String]) -> Result<Self> {
        Ok(Self {
            variants: variants.to_vec(),
            reader: BufReader::with_capacity(256 << 10, input.open()?),
            line: String::new(),
            number: 0,
        })
    }

    fn next(&mut self) -> Result<Option<(u64, &str)>> {
        loop {
            self.line.clear();
            self.number += 1;
            let read = self.reader.read_line(&mut self.line);
            if read.map_err(|error| Error::invalid(format!("line {}: {error}", self.number)))? == 0
            {
                return Ok(None);
            }
            if !self.variants.is_empty()
                && let Some(quoted) = with_variants_quoted(content(&self.line), &self.variants)
            {
                self.line = quoted;
            }
            if !content(&self.line).is_empty() {
                return Ok(Some((self.number, content(&self.line))));
            }
        }
    }
}

fn content(line: &str) -> &str {
    line.trim_start_matches('\u{FEFF}').trim_ascii()
}

/// What the values at one place in the records have looked like.
#[derive(Default)]
enum Shape {
    #[default]
    Unseen,
    Primitive(Candidates),
    Array(Box<Shape>),
    /// Each key with its rank by first appearance.
    Object(HashMap<String, (usize, Shape)>),
}

/// An object's members, with their values unparsed.
struct Members;

impl<'json> Visitor<'json> for Members {
    type Value = Vec<(Key<'json>, &'json RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'json>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

impl Shape {
    fn see(&mut self, json: &str, name: &str, depth: usize) -> Result<()> {
        let syntax = |error: serde_json::Error| {
            let reason = error.to_string().replace(" at line 1 ", " at ");
            Error::invalid(format!("{reason}; each line must hold one whole JSON object"))
        };
        if depth > MAX_DEPTH {
            return Err(Error::invalid(format!("'{name}' is nested more than {MAX_DEPTH} deep")));
        }
        let first = if depth == 0 { b'{' } else { json.as_bytes()[0] };
        if let Self::Unseen = self {
            *self = match first {
                b'n' => Self::Unseen,
                b'{' => Self::Object(HashMap::default()),
                b'[' => Self::Array(Box::default()),
                _ => Self::Primitive(Candidates::default()),
            };
        }
        match (self, first) {
            (_, b'n') => {}
            (Self::Object(shapes), b'{') => {
                let mut parser = serde_json::Deserializer::from_str(json);
                let members = parser
                    .deserialize_map(Members)
                    .and_then(|members| parser.end().map(|()| members));
                for (Key(key), value) in members.map_err(syntax)? {
                    let rank = shapes.len();
                    let (_, shape) = match shapes.get_mut(&*key) {
                        Some(known) => known,
                        None => shapes.entry(key.to_string()).or_insert((rank, Self::Unseen)),
                    };
                    shape.see(value.get(), &key, depth + 1)?;
                }
            }
            (Self::Array(shape), b'[') => {
                let elements: Vec<&RawValue> = serde_json::from_str(json).map_err(syntax)?;
                elements
                    .iter()
                    .try_for_each(|element| shape.see(element.get(), name, depth + 1))?;
            }
            (Self::Primitive(candidates), b'"') => candidates.see_string(),
            (Self::Primitive(candidates), first) if !b"{[".contains(&first) => candidates.see(json),
            _ => {
                return Err(Error::invalid(format!(
                    "'{name}' mixes objects, arrays and plain values"
                )));
            }
        }
        Ok(())
    }

    fn into_type(self) -> DataType {
        match self {
            Self::Unseen => DataType::Void,
            Self::Primitive(candidates) => candidates.narrowest(),
            Self::Array(element) => DataType::array(element.into_type()),
            Self::Object(shapes) => {
                let mut shapes: Vec<_> = shapes.into_iter().collect();
                shapes.sort_by_key(|(_, (rank, _))| *rank);
                DataType::Struct(Schema::new(
                    shapes
                        .into_iter()
                        .map(|(name, (_, shape))| Field::new(name, shape.into_type())),
                ))
            }
        }
    }
}

/// The same structure with strings for values. Binary stays, as Arrow decodes its hexadecimal.
fn as_text(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Struct(schema) => DataType::Struct(text_schema(schema)),
        DataType::Array { element, .. } => DataType::array(as_text(element)),
        DataType::Map { key, value, .. } => DataType::map(as_text(key), as_text(value)),
        DataType::Binary => DataType::Binary,
        _ => DataType::String,
    }
}

fn text_schema(schema: &Schema) -> Schema {
    Schema::new(
        schema.fields.iter().map(|field| Field::new(&field.name, as_text(&field.data_type))),
    )
}

/// `line` with the value of each variant column as a string of its JSON, which may have any shape.
fn with_variants_quoted(line: &str, variants: &[String]) -> Option<String> {
    let mut parser = serde_json::Deserializer::from_str(line);
    let members = parser.deserialize_map(Members).ok().filter(|_| parser.end().is_ok())?;
    let member = |(Key(key), value): (Key, &RawValue)| {
        let (json, is_variant) = (value.get(), variants.iter().any(|name| same_name(name, &key)));
        let json = if is_variant && json != "null" {
            Json::from(json).to_string()
        } else {
            json.to_owned()
        };
        format!("{}:{json}", Json::from(key))
    };
    Some(format!("{{{}}}", members.into_iter().map(member).collect::<Vec<_>>().join(",")))
}

pub(super) fn open(inputs: &[Input], known: &KnownTypes) -> Result<(Schema, Vec<Unit>)> {
    let variants = known.variants();
    let mut shape = Shape::Unseen;
    for input in inputs {
        input.named((|| {
            let mut lines = Lines::open(input, &variants)?;
            while let Some((number, line)) = lines.next()? {
                shape
                    .see(line, "", 0)
                    .map_err(|error| error.context(format_args!("line {number}")))?;
            }
            Ok(())
        })())?;
    }
    let schema = match shape.into_type() {
        DataType::Struct(found) if found.fields.is_empty() => {
            return inputs[0].named(Err(Error::invalid("its objects have no fields")));
        }
        DataType::Struct(found) => inputs[0].named(known.of_text(&found))?,
        _ => return Ok((Schema::default(), Vec::new())),
    };
    let unit = |input: &Input| {
        let (schema, variants) = (schema.clone(), variants.clone());
        input.unit(move |input| {
            let builder =
                ReaderBuilder::new(text_schema(&schema).to_arrow()).with_batch_size(BATCH_ROWS);
            let (mut lines, mut decoder) = (
                Lines::open(input, &variants)?,
                builder.with_coerce_primitive(true).with_strict_mode(true).build_decoder()?,
            );
            Ok(std::iter::from_fn(move || {
                next_batch(&mut lines, &mut decoder, &schema).transpose()
            }))
        })
    };
    let units = inputs.iter().map(unit).collect();
    Ok((schema, units))
}

fn next_batch(
    lines: &mut Lines,
    decoder: &mut Decoder,
    schema: &Schema,
) -> Result<Option<RecordBatch>> {
    let (mut numbers, mut bytes) = (Vec::new(), 0);
    while numbers.len() < BATCH_ROWS
        && bytes < BATCH_BYTES
        && let Some((number, line)) = lines.next()?
    {
        bytes += decoder
            .decode(line.as_bytes())
            .map_err(|error| Error::from(error).context(format_args!("line {number}")))?;
        numbers.push(number);
    }
    let (Some(first), Some(last)) = (numbers.first(), numbers.last()) else { return Ok(None) };
    let batch = decoder
        .flush()
        .map_err(|error| Error::from(error).context(format_args!("lines {first} to {last}")))?;
    batch.map(|batch| typed(&batch, schema, |row| format!("line {}", numbers[row]))).transpose()
}
