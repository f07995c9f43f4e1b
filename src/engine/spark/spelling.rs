//! Types and values as Spark spells them.

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType as ArrowType, TimeUnit};
use chrono::DateTime;

use crate::error::Result;
use crate::format::schema::{DataType, quoted};
use crate::format::value::Value;

pub(crate) fn type_name(arrow: &ArrowType) -> String {
    fn name(data_type: &DataType) -> String {
        match data_type {
            DataType::Byte => "tinyint".into(),
            DataType::Short => "smallint".into(),
            DataType::Integer => "int".into(),
            DataType::Long => "bigint".into(),
            DataType::Array { element, .. } => format!("array<{}>", name(element)),
            DataType::Map { key, value, .. } => format!("map<{},{}>", name(key), name(value)),
            DataType::Struct(schema) => {
                let fields: Vec<_> = schema
                    .fields
                    .iter()
                    .map(|field| format!("{}:{}", quoted(&field.name), name(&field.data_type)))
                    .collect();
                format!("struct<{}>", fields.join(","))
            }
            other => other.to_string(),
        }
    }
    match arrow {
        ArrowType::Interval(_) | ArrowType::Duration(_) => "interval".into(),
        _ => DataType::from_arrow(arrow)
            .map_or_else(|_| arrow.to_string(), |data_type| name(&data_type)),
    }
}

/// Whether Arrow's cast to a string would spell it otherwise.
pub(super) fn is_own(from: &ArrowType) -> bool {
    from.is_floating()
        || matches!(from, ArrowType::Timestamp(..) | ArrowType::List(_) | ArrowType::Map(..))
        || matches!(DataType::from_arrow(from), Ok(DataType::Struct(_)))
}

/// What `CAST(values AS STRING)` gives.
pub(super) fn spell(values: &ArrayRef) -> Result<StringArray> {
    let each = |text: &dyn Fn(usize) -> Option<String>| {
        (0..values.len()).map(|row| values.is_valid(row).then(|| text(row)).flatten()).collect()
    };
    let at = |texts: &StringArray, row: usize| {
        if texts.is_valid(row) { texts.value(row).to_owned() } else { "null".into() }
    };
    let joined = |offsets: &[i32], row: usize, item: &dyn Fn(usize) -> String| {
        (offsets[row] as usize..offsets[row + 1] as usize).map(item).collect::<Vec<_>>().join(", ")
    };
    Ok(match values.data_type() {
        ArrowType::Float32 | ArrowType::Float64 => {
            each(&|row| Some(like_java(Value::at(values, row)?)))
        }
        ArrowType::Timestamp(_, zone) => {
            let times = cast(values, &ArrowType::Timestamp(TimeUnit::Microsecond, zone.clone()))?;
            each(&|row| {
                let (Value::Timestamp(micros) | Value::TimestampNtz(micros)) =
                    Value::at(&times, row)?
                else {
                    return None;
                };
                let text = DateTime::from_timestamp_micros(micros)?
                    .format("%Y-%m-%d %H:%M:%S%.6f")
                    .to_string();
                Some(text.trim_end_matches('0').trim_end_matches('.').to_owned())
            })
        }
        ArrowType::List(_) => {
            let (lists, items) =
                (values.as_list::<i32>(), spell(values.as_list::<i32>().values())?);
            each(&|row| {
                Some(format!("[{}]", joined(lists.value_offsets(), row, &|item| at(&items, item))))
            })
        }
        ArrowType::Map(..) => {
            let maps = values.as_map();
            let (keys, items) = (spell(maps.keys())?, spell(maps.values())?);
            each(&|row| {
                Some(format!(
                    "{{{}}}",
                    joined(maps.value_offsets(), row, &|entry| format!(
                        "{} -> {}",
                        at(&keys, entry),
                        at(&items, entry)
                    ))
                ))
            })
        }
        ArrowType::Struct(_) => {
            let fields =
                values.as_struct().columns().iter().map(spell).collect::<Result<Vec<_>>>()?;
            each(&|row| {
                Some(format!(
                    "{{{}}}",
                    fields.iter().map(|field| at(field, row)).collect::<Vec<_>>().join(", ")
                ))
            })
        }
        _ => cast(values, &ArrowType::Utf8)?.as_string().clone(),
    })
}

/// Plain from a thousandth to ten million, and otherwise as in `1.0E-4`.
fn like_java(value: Value) -> String {
    let (magnitude, scientific) = match value {
        Value::Float(x) => (f64::from(x.abs()), format!("{x:E}")),
        Value::Double(x) => (x.abs(), format!("{x:E}")),
        _ => (0.0, String::new()),
    };
    match magnitude == 0.0 || !magnitude.is_finite() || (1e-3..1e7).contains(&magnitude) {
        true => value.to_string(),
        false if scientific.contains('.') => scientific,
        false => scientific.replace('E', ".0E"),
    }
}
