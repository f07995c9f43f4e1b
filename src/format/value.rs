//! A single value of a primitive type.

use std::fmt;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{
    DataType as ArrowType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};

use super::schema::DataType;

/// A constant in a [`Predicate`](crate::Predicate). It converts to the column's type, and a
/// string converts to any type that it spells.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
#[non_exhaustive]
pub enum Value {
    /// NULL, which no comparison matches.
    Null,
    /// True or false.
    Boolean(bool),
    /// An integer of any width.
    Long(i64),
    /// A 32-bit floating-point number.
    Float(f32),
    /// A 64-bit floating-point number.
    Double(f64),
    /// An exact number: `unscaled` divided by 10 to the power `scale`.
    Decimal {
        /// The digits.
        unscaled: i128,
        /// How many of them follow the point.
        scale: u8,
    },
    /// Text.
    String(String),
    /// Bytes.
    Binary(Vec<u8>),
    /// Days since 1970-01-01.
    Date(i32),
    /// Microseconds since the epoch.
    Timestamp(i64),
    /// Microseconds since 1970-01-01 00:00:00 on a wall clock.
    TimestampNtz(i64),
}

impl Value {
    /// The value at `row`, or `None` if the array is not of a primitive Delta type.
    pub(crate) fn at(array: &dyn Array, row: usize) -> Option<Self> {
        if array.is_null(row) {
            return Some(Self::Null);
        }
        Some(match array.data_type() {
            ArrowType::Null => Self::Null,
            ArrowType::Boolean => Self::Boolean(array.as_boolean().value(row)),
            ArrowType::Int8 => array.as_primitive::<Int8Type>().value(row).into(),
            ArrowType::Int16 => array.as_primitive::<Int16Type>().value(row).into(),
            ArrowType::Int32 => array.as_primitive::<Int32Type>().value(row).into(),
            ArrowType::Int64 => array.as_primitive::<Int64Type>().value(row).into(),
            ArrowType::Float32 => array.as_primitive::<Float32Type>().value(row).into(),
            ArrowType::Float64 => array.as_primitive::<Float64Type>().value(row).into(),
            ArrowType::Decimal128(_, scale) => Self::Decimal {
                unscaled: array.as_primitive::<Decimal128Type>().value(row),
                scale: (*scale).try_into().ok()?,
            },
            ArrowType::Utf8 => array.as_string::<i32>().value(row).into(),
            ArrowType::LargeUtf8 => array.as_string::<i64>().value(row).into(),
            ArrowType::Utf8View => array.as_string_view().value(row).into(),
            ArrowType::Binary => array.as_binary::<i32>().value(row).into(),
            ArrowType::BinaryView => array.as_binary_view().value(row).into(),
            ArrowType::Date32 => Self::Date(array.as_primitive::<Date32Type>().value(row)),
            ArrowType::Timestamp(TimeUnit::Microsecond, zone) => {
                let micros = array.as_primitive::<TimestampMicrosecondType>().value(row);
                if zone.is_some() { Self::Timestamp(micros) } else { Self::TimestampNtz(micros) }
            }
            _ => return None,
        })
    }

    /// An array of this one value.
    pub(crate) fn to_array(&self) -> ArrayRef {
        match self {
            Self::Null => Arc::new(NullArray::new(1)),
            Self::Boolean(value) => Arc::new(BooleanArray::from(vec![*value])),
            Self::Long(value) => Arc::new(Int64Array::from(vec![*value])),
            Self::Float(value) => Arc::new(Float32Array::from(vec![*value])),
            Self::Double(value) => Arc::new(Float64Array::from(vec![*value])),
            Self::Decimal { unscaled, scale } => Arc::new(
                Decimal128Array::from(vec![*unscaled])
                    .with_data_type(DataType::Decimal { precision: 38, scale: *scale }.to_arrow()),
            ),
            Self::String(value) => Arc::new(StringArray::from(vec![value.as_str()])),
            Self::Binary(value) => Arc::new(BinaryArray::from(vec![value.as_slice()])),
            Self::Date(days) => Arc::new(Date32Array::from(vec![*days])),
            Self::Timestamp(micros) => Arc::new(
                TimestampMicrosecondArray::from(vec![*micros])
                    .with_data_type(DataType::Timestamp.to_arrow()),
            ),
            Self::TimestampNtz(micros) => Arc::new(TimestampMicrosecondArray::from(vec![*micros])),
        }
    }
}

/// The value as Delta spells it in partition values.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut time = |micros: i64, pattern: &str| match DateTime::from_timestamp_micros(micros) {
            Some(time) => write!(f, "{}", time.format(pattern)),
            None => write!(f, "{micros} microseconds after 1970"),
        };
        match self {
            Self::Timestamp(micros) => time(*micros, "%Y-%m-%dT%H:%M:%S%.6fZ"),
            Self::TimestampNtz(micros) => time(*micros, "%Y-%m-%d %H:%M:%S%.6f"),
            Self::Date(days) => {
                time(i64::from(*days).saturating_mul(super::text::MICROS_PER_DAY), "%Y-%m-%d")
            }
            Self::Null => f.write_str("NULL"),
            Self::Boolean(value) => value.fmt(f),
            Self::Long(value) => value.fmt(f),
            Self::Float(value) if value.is_finite() => write!(f, "{value:?}"),
            Self::Float(value) => Self::Double((*value).into()).fmt(f),
            Self::Double(f64::INFINITY) => f.write_str("Infinity"),
            Self::Double(f64::NEG_INFINITY) => f.write_str("-Infinity"),
            Self::Double(value) => write!(f, "{value:?}"),
            Self::Decimal { unscaled, scale } => {
                let scale = usize::from(*scale);
                let digits = format!("{:0>width$}", unscaled.unsigned_abs(), width = scale + 1);
                let (whole, fraction) = digits.split_at(digits.len() - scale);
                let sign = if *unscaled < 0 { "-" } else { "" };
                write!(f, "{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" })
            }
            Self::String(value) => f.write_str(value),
            Self::Binary(bytes) => f.write_str(&String::from_utf8_lossy(bytes)),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => |$value:ident| $converted:expr),* $(,)?) => {$(
        impl From<$source> for Value {
            fn from($value: $source) -> Self {
                $converted
            }
        }
    )*};
}

value_from! {
    bool => |value| Self::Boolean(value),
    i8 => |value| Self::Long(value.into()),
    i16 => |value| Self::Long(value.into()),
    i32 => |value| Self::Long(value.into()),
    i64 => |value| Self::Long(value),
    f32 => |value| Self::Float(value),
    f64 => |value| Self::Double(value),
    &str => |value| Self::String(value.to_owned()),
    String => |value| Self::String(value),
    &[u8] => |value| Self::Binary(value.to_vec()),
    NaiveDate => |value| Self::Date(Date32Type::from_naive_date(value)),
    DateTime<Utc> => |value| Self::Timestamp(value.timestamp_micros()),
    NaiveDateTime => |value| Self::TimestampNtz(value.and_utc().timestamp_micros()),
}
