//! What a generated partition column says of the column that it is computed from.
//!
//! The writer's time zone decides which day or hour an instant falls in, and the log does not
//! record it. So other writers' bounds are widened to hold in every zone.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Date32Array, StringArray, TimestampMicrosecondArray};
use arrow::buffer::BooleanBuffer;
use chrono::{DateTime, NaiveDate, NaiveDateTime, TimeDelta};

use super::ranges::Ranges;
#[cfg(feature = "engine")]
use crate::format::action::DataFile;
use crate::format::calendar::Unit;
use crate::format::definition::Definition;
use crate::format::property_values::parse_column_list;
use crate::format::schema::{DataType, Field, Leaf, Schema};
use crate::format::text::{MICROS_PER_DAY, after_prefix};
use crate::format::value::Value;

/// The tag of a file whose generated values are known to have been computed in UTC.
pub(crate) const IN_UTC: &str = "lakebed.generatedInUtc";
const MAX_ZONE_OFFSET: TimeDelta = TimeDelta::hours(18);

/// The parts of a time in the order that they narrow it, as functions and as `date_format` patterns.
const PARTS: [(Unit, &[&str], &str); 4] = [
    (Unit::Year, &["year"], "yyyy"),
    (Unit::Month, &["month"], "yyyy-MM"),
    (Unit::Day, &["day", "dayofmonth"], "yyyy-MM-dd"),
    (Unit::Hour, &["hour"], "yyyy-MM-dd-HH"),
];

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Copy,
    Prefix,
    /// The date or time at which the unit starts.
    Start(Unit),
    /// The first of [`PARTS`] down to this one, joined by dashes.
    Text(Unit),
    Number(Unit),
}

/// Bounds on `source` from some partition columns: one, or a number for each of the first [`PARTS`].
pub(super) struct Derivation {
    pub source: Leaf,
    pub partitions: Vec<usize>,
    form: Form,
    pub depends_on_zone: bool,
}

/// Recognises the expressions whose values bound their one column.
fn parse(expression: &str, schema: &Schema) -> Option<(Leaf, Form)> {
    let column = |text: &str| match &parse_column_list(text)?[..] {
        [path] if text.contains('`') || !text.trim().contains(' ') => schema.resolve(path).ok(),
        _ => None,
    };
    let Some((function, arguments)) =
        expression.trim().strip_suffix(')').and_then(|call| call.split_once('('))
    else {
        return Some((column(expression)?, Form::Copy));
    };
    let (function, arguments): (_, Vec<_>) =
        (function.trim().to_ascii_lowercase(), arguments.split(',').map(str::trim).collect());
    let text = |argument: &str| {
        Some(argument.strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"'])?.to_owned())
    };
    let (source, form) = match (function.as_str(), &arguments[..]) {
        ("cast", [cast]) => {
            let (source, _) =
                cast.split_at_checked(cast.to_ascii_lowercase().strip_suffix(" as date")?.len())?;
            (source, Form::Start(Unit::Day))
        }
        ("date" | "to_date", [source]) => (*source, Form::Start(Unit::Day)),
        ("date_trunc", [unit, source]) | ("trunc", [source, unit]) => {
            (*source, Form::Start(Unit::named(&text(unit)?)?))
        }
        ("date_format", [source, pattern]) => {
            let pattern = text(pattern)?;
            (*source, Form::Text(PARTS.iter().find(|part| part.2 == pattern)?.0))
        }
        ("substring" | "substr", [source, "0" | "1", length]) if length.parse::<u32>().is_ok() => {
            (*source, Form::Prefix)
        }
        (name, [source]) => {
            (*source, Form::Number(PARTS.iter().find(|part| part.1.contains(&name))?.0))
        }
        _ => return None,
    };
    Some((column(source)?, form))
}

pub(super) fn derivations(table: &Definition) -> Vec<Derivation> {
    let parse = |field: &Field| parse(field.generation_expression()?, &table.data_schema);
    let parsed: Vec<_> = table.partition_fields.iter().map(parse).collect();
    let derive = |(index, found): (usize, &Option<(Leaf, Form)>)| {
        let ((source, form), stored) = (found.clone()?, &table.partition_fields[index].data_type);
        let (mut partitions, is_time) = (vec![index], source.data_type.is_temporal());
        let fits = match form {
            Form::Copy => *stored == source.data_type && !stored.is_float(),
            Form::Prefix => *stored == DataType::String && source.data_type == DataType::String,
            Form::Start(_) => is_time && stored.is_temporal(),
            Form::Text(_) => is_time && *stored == DataType::String,
            Form::Number(unit) => {
                let holds = |unit| {
                    parsed
                        .iter()
                        .position(|other| *other == Some((source.clone(), Form::Number(unit))))
                };
                partitions = PARTS.iter().map_while(|part| holds(part.0)).collect();
                is_time && unit == Unit::Year
            }
        };
        let depends_on_zone = [stored, &source.data_type].contains(&&DataType::Timestamp);
        // Another writer's timestamp partition value may be in its own zone.
        let form =
            if form == Form::Copy && depends_on_zone { Form::Start(Unit::Hour) } else { form };
        fits.then_some(Derivation { source, partitions, form, depends_on_zone })
    };
    parsed.iter().enumerate().filter_map(derive).collect()
}

/// Tags files whose every row has just been checked against the table's expressions.
#[cfg(feature = "engine")]
pub(crate) fn tag_as_utc(files: &mut [Arc<DataFile>], table: &Definition) {
    if derivations(table).iter().any(|derivation| derivation.depends_on_zone) {
        for file in files {
            Arc::make_mut(file)
                .tags
                .get_or_insert_default()
                .insert(IN_UTC.into(), Some("true".into()));
        }
    }
}

impl Derivation {
    /// `columns` are the table's partition columns, and `in_utc` the files that are known to be.
    pub fn ranges(&self, columns: &[ArrayRef], in_utc: &BooleanBuffer) -> Ranges {
        let first = &columns[self.partitions[0]];
        // An empty string is stored as NULL too.
        let may_be_null = BooleanBuffer::collect_bool(first.len(), |file| first.is_null(file));
        let (min, max): (ArrayRef, ArrayRef) = match self.form {
            Form::Copy => (first.clone(), first.clone()),
            Form::Prefix => {
                let ends: StringArray =
                    first.as_string::<i32>().iter().map(|prefix| after_prefix(prefix?)).collect();
                (first.clone(), Arc::new(ends))
            }
            _ => {
                let spans = (0..first.len())
                    .map(|file| self.span_micros(columns, file, in_utc.value(file)));
                let (starts, ends): (Vec<_>, Vec<_>) = spans.map(Option::unzip).unzip();
                (self.as_source(starts), self.as_source(ends))
            }
        };
        Ranges::between(min, max, may_be_null)
    }

    fn as_source(&self, micros: Vec<Option<i64>>) -> ArrayRef {
        let day = |micros: Option<i64>| i32::try_from(micros?.div_euclid(MICROS_PER_DAY)).ok();
        match &self.source.data_type {
            DataType::Date => Arc::new(micros.into_iter().map(day).collect::<Date32Array>()),
            other => {
                Arc::new(TimestampMicrosecondArray::from(micros).with_data_type(other.to_arrow()))
            }
        }
    }

    /// The first and the last time that a file's rows can have.
    fn span_micros(
        &self,
        columns: &[ArrayRef],
        file: usize,
        is_in_utc: bool,
    ) -> Option<(i64, i64)> {
        let mut values = self.partitions.iter().map(|&column| Value::at(&columns[column], file));
        let (start, unit) = match (self.form, values.clone().next()??) {
            (Form::Start(unit), Value::Date(days)) => {
                (from_micros(i64::from(days).checked_mul(MICROS_PER_DAY)?)?, unit)
            }
            (Form::Start(unit), Value::Timestamp(at) | Value::TimestampNtz(at)) => {
                (from_micros(at)?, unit)
            }
            (Form::Text(unit), Value::String(text)) => {
                from_parts(text.split('-').map(|part| part.parse().ok()).collect::<Option<_>>()?)
                    .filter(|span| span.1 == unit)?
            }
            (Form::Number(_), _) => {
                let number = |value| {
                    if let Some(Value::Long(number)) = value {
                        u32::try_from(number).ok()
                    } else {
                        None
                    }
                };
                from_parts(values.by_ref().map(number).collect::<Option<_>>()?)?
            }
            _ => return None,
        };
        let slack =
            if self.depends_on_zone && !is_in_utc { MAX_ZONE_OFFSET } else { TimeDelta::zero() };
        // Moved first, so that a month which starts a few hours early is not taken for the one before.
        let end = unit.after(start.checked_add_signed(slack)?)?;
        let micros = |time: NaiveDateTime| time.and_utc().timestamp_micros();
        Some((micros(start.checked_sub_signed(slack)?), micros(end) - 1))
    }
}

fn from_micros(micros: i64) -> Option<NaiveDateTime> {
    Some(DateTime::from_timestamp_micros(micros)?.naive_utc())
}

/// The start of the span that some leading [`PARTS`] describe, and its unit.
fn from_parts(parts: Vec<u32>) -> Option<(NaiveDateTime, Unit)> {
    let part = |index: usize, first: u32| parts.get(index).copied().unwrap_or(first);
    let date = NaiveDate::from_ymd_opt(part(0, 1).try_into().ok()?, part(1, 1), part(2, 1))?;
    Some((date.and_hms_opt(part(3, 0), 0, 0)?, PARTS.get(parts.len().checked_sub(1)?)?.0))
}
