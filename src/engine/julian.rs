//! Spark 2, and later versions in their legacy mode, store days before October 1582 as the Julian
//! calendar counts them. Read as they are, 0001-01-01 would be two days early.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::datatypes::{
    DataType as ArrowType, Date32Type, Field as ArrowField, FieldRef, TimeUnit,
    TimestampMicrosecondType, TimestampMillisecondType,
};
use chrono::NaiveDate;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::basic::{ConvertedType, Type as PhysicalType};
use parquet::file::metadata::{FileMetaData, ParquetMetaData};
use parquet::file::statistics::Statistics;
use parquet::schema::types::TypePtr;

use crate::error::{Error, Result};
use crate::format::parquet_names::{children_of, rebuilt};
use crate::format::text::MICROS_PER_DAY;

/// A key of a cached footer: this, followed by the position of a leaf column. Its value is a mark.
const LEAF: &str = "lakebed.julian.";
/// The marks become field ids, the one thing that DataFusion passes on from a footer.
const JULIAN: i32 = -1582;
/// Before 1900, Spark's old and new time zones disagree too.
const JULIAN_IN_A_ZONE: i32 = -1900;
const FIRST_GREGORIAN_DAY: i32 = -141_427;
const FIRST_DAY_OF_1900: i32 = -25_567;

fn setting<'a>(file: &'a FileMetaData, key: &str) -> Option<&'a str> {
    let found = file.key_value_metadata()?.iter().find(|pair| pair.key == key)?;
    Some(found.value.as_deref().unwrap_or_default())
}

/// Each leaf column that may hold such values, with the key and the value that mark it.
pub(super) fn leaves(footer: &ParquetMetaData) -> Vec<(usize, (String, String))> {
    let file = footer.file_metadata();
    let Some(version) = setting(file, "org.apache.spark.version") else { return Vec::new() };
    let is_in_utc = setting(file, "org.apache.spark.timeZone")
        .is_none_or(|zone| ["UTC", "Etc/UTC", "GMT", "Z"].contains(&zone));
    let mark = |leaf: usize| {
        let column = file.schema_descr().column(leaf);
        let (fixed_in, key, units_per_day) = match (column.physical_type(), column.converted_type())
        {
            (PhysicalType::INT96, _) => ("3.1", "org.apache.spark.legacyINT96", 0),
            (_, ConvertedType::DATE) => ("3.0", "org.apache.spark.legacyDateTime", 1),
            (_, ConvertedType::TIMESTAMP_MILLIS) => {
                ("3.0", "org.apache.spark.legacyDateTime", MICROS_PER_DAY / 1000)
            }
            (_, ConvertedType::TIMESTAMP_MICROS) => {
                ("3.0", "org.apache.spark.legacyDateTime", MICROS_PER_DAY)
            }
            _ => return None,
        };
        let may_be_old = |statistics: Option<&Statistics>| {
            let min = match statistics {
                Some(Statistics::Int32(values)) => values.min_opt().map(|min| i64::from(*min)),
                Some(Statistics::Int64(values)) => values.min_opt().copied(),
                _ => None,
            };
            min.is_none_or(|min| min < i64::from(FIRST_DAY_OF_1900) * units_per_day)
        };
        let is_legacy = version < fixed_in || setting(file, key).is_some();
        let mut chunks = footer.row_groups().iter().map(|group| group.column(leaf).statistics());
        let mark = if is_in_utc || units_per_day == 1 { JULIAN } else { JULIAN_IN_A_ZONE };
        (is_legacy && chunks.any(may_be_old))
            .then(|| (leaf, (format!("{LEAF}{leaf}"), mark.to_string())))
    };
    (0..file.schema_descr().num_columns()).filter_map(mark).collect()
}

/// `root` with the marks of `file` as the ids of its leaves.
pub(super) fn marked(root: TypePtr, file: &FileMetaData) -> Result<TypePtr> {
    fn mark(
        node: &TypePtr,
        file: &FileMetaData,
        leaves: &mut std::ops::RangeFrom<usize>,
    ) -> Result<TypePtr> {
        let leaf = node.is_primitive().then(|| leaves.next()).flatten();
        let id = leaf.and_then(|leaf| setting(file, &format!("{LEAF}{leaf}"))?.parse().ok());
        let children = children_of(node)
            .iter()
            .map(|child| mark(child, file, leaves))
            .collect::<Result<_>>()?;
        rebuilt(node, node.name(), id, children)
    }

    let has_marks = file
        .key_value_metadata()
        .is_some_and(|pairs| pairs.iter().any(|pair| pair.key.starts_with(LEAF)));
    if has_marks { mark(&root, file, &mut (0..)) } else { Ok(root) }
}

fn mark_of(field: &ArrowField) -> Option<i32> {
    let id = field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok();
    id.filter(|id| [JULIAN, JULIAN_IN_A_ZONE].contains(id))
}

fn inner_fields(field: &ArrowField) -> &[FieldRef] {
    match field.data_type() {
        ArrowType::Struct(fields) => fields,
        ArrowType::List(inner) | ArrowType::Map(inner, _) => std::slice::from_ref(inner),
        _ => &[],
    }
}

pub(super) fn is_marked(field: &ArrowField) -> bool {
    mark_of(field).is_some() || inner_fields(field).iter().any(|inner| is_marked(inner))
}

/// The day that the Gregorian calendar calls what the Julian one calls `day`.
fn gregorian(day: i32) -> i32 {
    if day >= FIRST_GREGORIAN_DAY {
        return day;
    }
    // Counted from March 1 of the year 0, so that a leap day ends its year.
    let days = i64::from(day) + 719_470;
    let year = (4 * days + 3).div_euclid(1461);
    let day_of_year = days - (1461 * year).div_euclid(4);
    let march = NaiveDate::from_ymd_opt(year as i32, 3, 1).map(Date32Type::from_naive_date);
    march.map_or(day, |march| march + day_of_year as i32)
}

/// `values`, of the column `field`, with the marked ones in the Gregorian calendar.
pub(super) fn rebased(values: &ArrayRef, field: &ArrowField) -> Result<ArrayRef> {
    if !is_marked(field) {
        return Ok(values.clone());
    }
    let time = |at: i64, units_per_day: i64| {
        let day = i32::try_from(at.div_euclid(units_per_day)).unwrap_or(0);
        match mark_of(field) == Some(JULIAN_IN_A_ZONE) && day < FIRST_DAY_OF_1900 {
            true => Err(Error::unsupported(format!(
                "column '{}' has a time before 1900 that Spark wrote in its legacy mode and a zone other than UTC; rewrite it with Spark",
                field.name()
            ))),
            false => Ok(at + i64::from(gregorian(day) - day) * units_per_day),
        }
    };
    let data_type = values.data_type().clone();
    Ok(match data_type {
        ArrowType::Date32 => {
            Arc::new(values.as_primitive::<Date32Type>().unary::<_, Date32Type>(gregorian))
        }
        ArrowType::Timestamp(TimeUnit::Microsecond, _) => {
            let times = values.as_primitive::<TimestampMicrosecondType>();
            Arc::new(
                times
                    .try_unary::<_, TimestampMicrosecondType, _>(|at| time(at, MICROS_PER_DAY))?
                    .with_data_type(data_type),
            )
        }
        ArrowType::Timestamp(TimeUnit::Millisecond, _) => {
            let times = values.as_primitive::<TimestampMillisecondType>();
            Arc::new(
                times
                    .try_unary::<_, TimestampMillisecondType, _>(|at| {
                        time(at, MICROS_PER_DAY / 1000)
                    })?
                    .with_data_type(data_type),
            )
        }
        _ => {
            let data = values.to_data();
            let children = data.child_data().iter().zip(inner_fields(field));
            let children = children
                .map(|(child, field)| Ok(rebased(&make_array(child.clone()), field)?.into_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_keeps_its_name() {
        let day = |year, month, day| {
            Date32Type::from_naive_date(NaiveDate::from_ymd_opt(year, month, day).unwrap())
        };
        // The Julian October 4, 1582 was followed by the Gregorian October 15.
        assert_eq!(gregorian(day(1582, 10, 14)), day(1582, 10, 4));
        assert_eq!(gregorian(day(1582, 10, 15)), day(1582, 10, 15));
        assert_eq!(gregorian(day(0, 12, 30)), day(1, 1, 1));
    }
}
