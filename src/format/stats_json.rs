//! The JSON form of per-file statistics. Numbers never pass through a double.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use arrow::array::{AsArray, Int64Array, new_null_array};
use chrono::{DateTime, Datelike};
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::action::DataFile;
use super::schema::{DataType, Leaf};
use super::stats::{ColumnStats, NullCounts, Stats, has_bounds};
use super::stats_layout::Layout;
use super::text::{self, MICROS_PER_DAY};
use super::value::Value;

pub(crate) const NUM_RECORDS: &str = "numRecords";
pub(crate) const MIN_VALUES: &str = "minValues";
pub(crate) const MAX_VALUES: &str = "maxValues";
pub(crate) const NULL_COUNT: &str = "nullCount";
pub(crate) const NAN_COUNT: &str = "nanCount";
pub(crate) const TIGHT_BOUNDS: &str = "tightBounds";
pub(crate) const SECTIONS: [&str; 4] = [MIN_VALUES, MAX_VALUES, NULL_COUNT, NAN_COUNT];

/// Whether a column of this type has an entry in this section of the statistics.
pub(crate) fn section_covers(section: &str, data_type: &DataType) -> bool {
    match section {
        NULL_COUNT => !data_type.is_nested(),
        NAN_COUNT => data_type.is_float(),
        _ => has_bounds(data_type),
    }
}

/// Nested objects, in the order that their keys were first inserted.
pub(crate) enum Tree<'a, T> {
    Leaf(T),
    Object(Vec<(&'a str, Tree<'a, T>)>),
}

impl<'a, T> Tree<'a, T> {
    pub fn new() -> Self {
        Self::Object(Vec::new())
    }

    fn child(&mut self, key: &'a str) -> &mut Self {
        let Self::Object(children) = self else { unreachable!("no leaf's path leads to another") };
        let index = children.iter().rposition(|(name, _)| *name == key).unwrap_or_else(|| {
            children.push((key, Self::new()));
            children.len() - 1
        });
        &mut children[index].1
    }

    pub fn insert(&mut self, section: &'a str, path: &'a [String], value: T) {
        *path.iter().fold(self.child(section), |node, name| node.child(name)) = Self::Leaf(value);
    }
}

impl<T: Serialize> Serialize for Tree<'_, T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Leaf(value) => value.serialize(to),
            Self::Object(children) => {
                let mut map = to.serialize_map(Some(children.len()))?;
                children.iter().try_for_each(|(key, child)| map.serialize_entry(key, child))?;
                map.end()
            }
        }
    }
}

/// What a writer knows of one column of one file.
#[derive(Default)]
pub(crate) struct ColumnSummary {
    pub min: Option<Value>,
    pub max: Option<Value>,
    pub null_count: Option<u64>,
    pub nan_count: Option<u64>,
}

pub(crate) fn write<'a>(
    num_records: u64,
    columns: impl Iterator<Item = (&'a Leaf, ColumnSummary)>,
) -> String {
    let raw =
        |json: String| RawValue::from_string(json).expect("numbers and quoted strings are JSON");
    let mut tree = Tree::new();
    tree.insert(NUM_RECORDS, &[], raw(num_records.to_string()));
    // Some readers expect these three, even when they are empty.
    for section in [MIN_VALUES, MAX_VALUES, NULL_COUNT] {
        tree.child(section);
    }
    for (leaf, summary) in columns {
        let entries = [
            summary.min.and_then(bound_json),
            summary.max.and_then(bound_json),
            summary.null_count.map(|count| count.to_string()),
            summary.nan_count.map(|count| count.to_string()),
        ];
        for (section, json) in SECTIONS.into_iter().zip(entries) {
            if let Some(json) = json.filter(|_| section_covers(section, &leaf.data_type)) {
                tree.insert(section, &leaf.stored_path, raw(json));
            }
        }
    }
    serde_json::to_string(&tree).expect("the keys are text")
}

/// The rows in a file, deleted ones included, if its statistics say.
pub(crate) fn num_records(file: &DataFile) -> Option<u64> {
    let stats = parse([file.stats.as_deref()].into_iter(), &[], NullCounts::Everywhere);
    stats.num_records.iter().next()??.try_into().ok()
}

/// The same without the deleted ones.
pub(crate) fn live_records(file: &DataFile) -> Option<u64> {
    num_records(file)?.checked_sub(file.deletion_vector.as_ref().map_or(0, |v| v.cardinality))
}

/// A file's statistics once it has a deletion vector, which needs the count of its stored rows.
pub(crate) fn with_wide_bounds(json: Option<&str>, stored_rows: u64) -> String {
    let mut sections: BTreeMap<String, &RawValue> =
        json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    sections.retain(|key, _| key != NUM_RECORDS && key != TIGHT_BOUNDS);
    let sections = sections.iter().map(|(key, raw)| format!("{}:{raw},", Json::from(key.as_str())));
    format!(
        r#"{{"{NUM_RECORDS}":{stored_rows},{}"{TIGHT_BOUNDS}":false}}"#,
        sections.collect::<String>()
    )
}

/// Whether the bounds and NULL counts may describe rows that have since been deleted.
pub(crate) fn has_wide_bounds(file: &DataFile) -> bool {
    file.deletion_vector.is_some()
        || file.stats.as_ref().is_some_and(|json| json.contains(r#""tightBounds":false"#))
}

/// `None` for a bound that other readers could not parse.
fn bound_json(value: Value) -> Option<String> {
    let time = |micros: i64, zone: &str| {
        let time =
            DateTime::from_timestamp_micros(micros).filter(|t| (1..=9999).contains(&t.year()))?;
        let fraction = if micros % 1000 == 0 { "%.3f" } else { "%.6f" };
        Some(format!("\"{}{}{zone}\"", time.format("%Y-%m-%dT%H:%M:%S"), time.format(fraction)))
    };
    match &value {
        Value::Long(_) | Value::Decimal { .. } => Some(value.to_string()),
        // The digits of the exact value, so a reader that parses them as a double loses nothing.
        Value::Float(float) => bound_json(Value::Double((*float).into())),
        Value::Double(double) => double.is_finite().then(|| value.to_string()),
        Value::String(text) => serde_json::to_string(text).ok(),
        Value::Date(days) => {
            time(i64::from(*days).checked_mul(MICROS_PER_DAY)?, "").map(|_| format!("\"{value}\""))
        }
        Value::Timestamp(micros) => time(*micros, "Z"),
        Value::TimestampNtz(micros) => time(*micros, ""),
        Value::Null | Value::Boolean(_) | Value::Binary(_) => None,
    }
}

/// Reads the row count and the statistics of `leaves`, which must be distinct and primitive, from
/// each file's JSON. Whatever is missing or malformed is unknown.
pub(crate) fn parse<'a>(
    files: impl ExactSizeIterator<Item = Option<&'a str>>,
    leaves: &[Leaf],
    null_counts: NullCounts,
) -> Stats {
    // Positions in `SECTIONS`.
    const MIN: usize = 0;
    const MAX: usize = 1;
    const NULLS: usize = 2;
    const NANS: usize = 3;
    let slot = |leaf: usize, section: usize| 1 + leaf * SECTIONS.len() + section;
    let (mut wanted, mut wanted_count) = (Tree::new(), 1);
    wanted.insert(NUM_RECORDS, &[], 0);
    for (index, leaf) in leaves.iter().enumerate() {
        for (number, section) in SECTIONS.into_iter().enumerate() {
            if section_covers(section, &leaf.data_type) {
                wanted.insert(section, &leaf.stored_path, slot(index, number));
                wanted_count += 1;
            }
        }
    }

    let mut found = vec![None; slot(leaves.len(), 0)];
    let mut texts: Vec<_> = found.iter().map(|_| Vec::with_capacity(files.len())).collect();
    let (mut layout, count) = (None::<Layout>, files.len());
    for json in files {
        if let Some(json) = json
            && layout.as_ref().and_then(|layout| layout.pick(json, &mut found)).is_none()
        {
            found.fill(None);
            let picker = Picker { wanted: &wanted, found: &mut found };
            match picker.deserialize(&mut serde_json::Deserializer::from_str(json)) {
                Ok(()) if count > 1 => {
                    let (mut needed, mut needed_count) = (found.clone(), wanted_count);
                    for leaf in
                        (0..leaves.len()).filter(|_| null_counts == NullCounts::WhereUnbounded)
                    {
                        if found[slot(leaf, MIN)].and_then(unquote).is_some() {
                            needed[slot(leaf, NULLS)] = None;
                            needed_count -= 1;
                        }
                    }
                    layout = Layout::of(json, &needed, needed_count);
                }
                Ok(()) => {}
                Err(_) => found.fill(None),
            }
        }
        texts.iter_mut().zip(&mut found).for_each(|(text, raw)| text.push(raw.take()));
    }

    let typed = |slot: usize, data_type: &DataType| match texts[slot].iter().any(Option::is_some) {
        true => text::parse_each(texts[slot].iter().map(|raw| raw.and_then(unquote)), data_type),
        false => new_null_array(&data_type.to_arrow(), count),
    };
    let counts = |array: arrow::array::ArrayRef| -> Int64Array { array.as_primitive().clone() };
    let num_records = counts(typed(0, &DataType::Long));
    let columns = leaves.iter().enumerate().map(|(index, leaf)| ColumnStats {
        min: typed(slot(index, MIN), &leaf.data_type),
        max: typed(slot(index, MAX), &leaf.data_type),
        null_count: counts(typed(slot(index, NULLS), &DataType::Long)),
        nan_count: counts(typed(slot(index, NANS), &DataType::Long)),
    });
    Stats { num_records, columns: columns.collect() }
}

#[inline(always)]
fn unquote(raw: &str) -> Option<Cow<'_, str>> {
    match raw.as_bytes().first()? {
        b'"' if raw.contains('\\') => serde_json::from_str::<String>(raw).ok().map(Cow::Owned),
        b'"' => Some(raw[1..raw.len() - 1].into()),
        b'n' | b'{' | b'[' => None,
        _ => Some(raw.into()),
    }
}

/// Stores the raw text of each wanted value in its slot, and skips the rest unparsed.
struct Picker<'w, 'json> {
    wanted: &'w Tree<'w, usize>,
    found: &'w mut [Option<&'json str>],
}

impl<'json> DeserializeSeed<'json> for Picker<'_, 'json> {
    type Value = ();

    fn deserialize<D: Deserializer<'json>>(self, from: D) -> Result<(), D::Error> {
        match self.wanted {
            Tree::Leaf(slot) => {
                self.found[*slot] =
                    Some(<&RawValue as serde::Deserialize>::deserialize(from)?.get());
                Ok(())
            }
            Tree::Object(_) => from.deserialize_any(self),
        }
    }
}

/// An object's key, borrowed unless it has escapes.
#[derive(serde::Deserialize)]
pub(crate) struct Key<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl<'json> Visitor<'json> for Picker<'_, 'json> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_map<M: MapAccess<'json>>(self, mut map: M) -> Result<(), M::Error> {
        let Tree::Object(children) = self.wanted else { unreachable!("only objects are visited") };
        while let Some(Key(key)) = map.next_key()? {
            match children.iter().find(|(name, _)| *name == key) {
                Some((_, wanted)) => map.next_value_seed(Picker { wanted, found: self.found })?,
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}
