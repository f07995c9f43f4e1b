//! Spark's functions on JSON text.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, StringArray};
use arrow::datatypes::{DataType as ArrowType, Field as ArrowField};
use datafusion::logical_expr::ScalarUDF;
use serde_json::value::RawValue;

use super::builtin::{a_string, function, texts};
use crate::engine::json_path::{self, Step};
use crate::error::Result;
use crate::format::cells::{Cells, TimeFormats};

pub(super) fn all() -> [Arc<ScalarUDF>; 2] {
    [
        function("get_json_object", 2..=2, a_string, |values| {
            let (texts, paths) = (texts(&values[0])?, texts(&values[1])?);
            Ok(Arc::new(
                texts
                    .iter()
                    .zip(&paths)
                    .map(|(text, path)| text_at(text?, path?))
                    .collect::<StringArray>(),
            ))
        }),
        function(
            "json_array_length",
            1..=1,
            |_| Ok(ArrowType::Int32),
            |values| {
                let length = |text: Option<&str>| Some(elements(text?)?.len() as i32);
                Ok(Arc::new(texts(&values[0])?.iter().map(length).collect::<Int32Array>()))
            },
        ),
    ]
}

/// `to_json` of anything but a variant. Fields that are NULL are left out.
pub(super) fn of_nested() -> Arc<ScalarUDF> {
    function("to_json", 1..=1, a_string, |values: &[ArrayRef]| {
        let times = TimeFormats { date: None, timestamp: Some("%Y-%m-%dT%H:%M:%S%.3fZ") };
        let (field, options) = (
            Arc::new(ArrowField::new("", values[0].data_type().clone(), true)),
            times.json_options().with_explicit_nulls(false),
        );
        let mut cells = Cells::new(&field, &values[0], times, &options)?;
        let text = |row| -> Result<_> {
            let mut text = String::new();
            values[0].is_valid(row).then(|| cells.append(row, &mut text).map(|()| text)).transpose()
        };
        Ok(Arc::new((0..values[0].len()).map(text).collect::<Result<StringArray>>()?))
    })
}

fn elements(json: &str) -> Option<Vec<&RawValue>> {
    serde_json::from_str(json).ok()
}

fn member<'a>(json: &'a str, key: &str) -> Option<&'a RawValue> {
    serde_json::from_str::<BTreeMap<String, &RawValue>>(json).ok()?.remove(key)
}

/// What a path such as `$.a[0]['b']` or `$.a[*].b` leads to: a string's text, or else JSON.
fn text_at(json: &str, path: &str) -> Option<String> {
    let mut found = vec![serde_json::from_str::<&RawValue>(json).ok()?];
    for step in json_path::parse(path, &['\''])? {
        let mut next = Vec::new();
        for json in found.into_iter().map(RawValue::get) {
            match step {
                Step::Field(key) => next.extend(member(json, key)),
                Step::Each => next.extend(elements(json).into_iter().flatten()),
                Step::Index(index) => next.extend(elements(json).into_iter().flatten().nth(index)),
            }
        }
        found = next;
    }
    found.retain(|value| value.get() != "null");
    match &found[..] {
        [] => None,
        [one] => Some(serde_json::from_str(one.get()).unwrap_or_else(|_| compact(one.get()))),
        several => Some(format!(
            "[{}]",
            several.iter().map(|value| compact(value.get())).collect::<Vec<_>>().join(",")
        )),
    }
}

/// Without white space, and with every digit.
fn compact(json: &str) -> String {
    let (mut in_string, mut is_escaped) = (false, false);
    let is_kept = |c: &char| {
        in_string ^= *c == '"' && !is_escaped;
        is_escaped = *c == '\\' && !is_escaped;
        in_string || !c.is_ascii_whitespace()
    };
    json.chars().filter(is_kept).collect()
}
