//! The computations behind [`super::substitutes`].

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int32Array, MAX_INLINE_VIEW_LEN, StringArray, StringViewArray,
    TimestampMicrosecondArray,
};
use arrow::compute::kernels::length;
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{
    DataType as ArrowType, Decimal128Type, Field as ArrowField, FieldRef, Float64Type, Int64Type,
    TimeUnit, TimestampMicrosecondType,
};
use arrow::util::display::FormatOptions;
use chrono::DateTime;
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use crate::error::{Error, Result};
use crate::format::calendar::Unit;
use crate::format::cast::brief;
use crate::format::schema::DataType;
use crate::format::text::lost_rows;

const MICROS_PER_SECOND: i64 = 1_000_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kernel {
    FromSeconds,
    ToSeconds,
    /// From a float, by the digits that it is printed with.
    ToDecimal,
    Round(i32),
    /// Reads the date or the time of day that a text spells, whatever zone it ends in.
    IgnoringZone,
    Spell,
    Format(String),
    Truncate(Unit),
    /// In characters.
    Length,
}

impl Kernel {
    /// If it `is_lenient`, a value without a result gives NULL and not an error.
    pub fn call(self, value: Expr, result: ArrowType, is_lenient: bool) -> Expr {
        let signature = Signature::any(1, Volatility::Immutable);
        ScalarUDF::from(Function { kernel: self, result, is_lenient, signature }).call(vec![value])
    }

    /// The results, NULL where there is none, in a type that casts to `to` exactly.
    fn apply(&self, values: &ArrayRef, to: &ArrowType) -> Result<ArrayRef> {
        let doubles =
            || cast(values, &ArrowType::Float64).map(|a| a.as_primitive::<Float64Type>().clone());
        Ok(match (self, to) {
            (Self::FromSeconds, _) if values.data_type().is_floating() => cast(
                &doubles()?.unary::<_, Float64Type>(|seconds| seconds * 1e6),
                &ArrowType::Int64,
            )?,
            (Self::FromSeconds, _) => {
                let seconds = cast(values, &ArrowType::Decimal128(38, 18))?;
                let micros = |seconds: i128| (seconds / 10i128.pow(12)).try_into().ok();
                Arc::new(seconds.as_primitive::<Decimal128Type>().unary_opt::<_, Int64Type>(micros))
            }
            (Self::ToSeconds, _) => {
                let micros = micros_of(values)?;
                if to.is_integer() {
                    Arc::new(micros.unary::<_, Int64Type>(|m| m.div_euclid(MICROS_PER_SECOND)))
                } else {
                    Arc::new(
                        micros
                            .unary::<_, Decimal128Type>(i128::from)
                            .with_precision_and_scale(38, 6)?,
                    )
                }
            }
            (Self::ToDecimal, &ArrowType::Decimal128(precision, scale)) => {
                let fits = |unscaled: &i128| unscaled.unsigned_abs() < 10u128.pow(precision.into());
                let rounded = doubles()?
                    .unary_opt::<_, Decimal128Type>(|x| half_up(x, scale.into()).filter(fits));
                Arc::new(rounded.with_precision_and_scale(precision, scale)?)
            }
            (Self::Spell, _) => Arc::new(super::spelling::spell(values)?),
            // A union may yet make bytes of what seemed to be text.
            (Self::Length, _) if values.data_type().is_binary() => length::length(values)?,
            (Self::Length, _) => {
                Arc::new(lengths(cast(values, &ArrowType::Utf8View)?.as_string_view()))
            }
            (Self::ToDecimal, _) => values.clone(),
            (Self::Round(digits), _) => {
                Arc::new(doubles()?.unary::<_, Float64Type>(|x| round(x, *digits)))
            }
            (Self::IgnoringZone, _) => {
                let texts = cast(values, &ArrowType::Utf8)?;
                Arc::new(
                    texts
                        .as_string::<i32>()
                        .iter()
                        .map(|text| text.map(without_zone))
                        .collect::<StringArray>(),
                )
            }
            (Self::Format(pattern), _) => {
                let format_options = FormatOptions::new()
                    .with_timestamp_format(Some(pattern))
                    .with_timestamp_tz_format(Some(pattern));
                cast_with_options(values, to, &CastOptions { safe: false, format_options })?
            }
            (Self::Truncate(unit), _) => {
                let start = |micros| {
                    let start =
                        unit.start_of(DateTime::from_timestamp_micros(micros)?.naive_utc())?;
                    Some(start.and_utc().timestamp_micros())
                };
                Arc::new(micros_of(values)?.unary_opt::<_, TimestampMicrosecondType>(start))
            }
        })
    }
}

fn lengths(texts: &StringViewArray) -> Int32Array {
    /// A view is a length of four bytes, and then a text of up to twelve.
    const NOT_ASCII: u128 = (u128::MAX / 0xFF * 0x80) << 32;
    let length = |(row, view): (usize, &u128)| match *view as u32 {
        bytes @ ..=MAX_INLINE_VIEW_LEN if view & NOT_ASCII == 0 => bytes as i32,
        bytes if texts.value(row).is_ascii() => bytes as i32,
        _ => texts.value(row).chars().count() as i32,
    };
    Int32Array::new(texts.views().iter().enumerate().map(length).collect(), texts.nulls().cloned())
}

fn micros_of(times: &ArrayRef) -> Result<TimestampMicrosecondArray> {
    Ok(cast(times, &ArrowType::Timestamp(TimeUnit::Microsecond, None))?.as_primitive().clone())
}

/// `x` times 10^`scale`, with a half rounded away from zero. 1.005 has a half, although its double
/// lies just below that.
fn half_up(x: f64, scale: i32) -> Option<i128> {
    let scaled = x * 10f64.powi(scale);
    if scaled.abs() < 1e12 && (scaled.fract().abs() - 0.5).abs() > 0.01 {
        return Some(scaled.round() as i128);
    }
    let text = format!("{x:e}");
    let (number, exponent) = text.split_once('e')?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: i128 = [whole, fraction].concat().parse().ok()?;
    let shift =
        exponent.parse::<i32>().ok()?.checked_add(scale)?.checked_sub(fraction.len() as i32)?;
    match 10i128.checked_pow(shift.unsigned_abs()) {
        power if shift >= 0 => digits.checked_mul(power?),
        Some(power) => Some((digits + power / 2 * digits.signum()) / power),
        None => Some(0),
    }
}

fn round(x: f64, digits: i32) -> f64 {
    match half_up(x, digits) {
        // Both are exact as doubles, so their quotient is the nearest one.
        Some(unscaled) if unscaled.abs() < 1 << 53 && (0..=22).contains(&digits) => {
            unscaled as f64 / 10f64.powi(digits)
        }
        Some(unscaled) => format!("{unscaled}e{}", -i64::from(digits)).parse().unwrap_or(x),
        None => x,
    }
}

fn without_zone(text: &str) -> &str {
    let text = text.trim();
    let Some(minutes) = text.find(':') else { return text };
    let zone = text[minutes..].find(|c: char| !c.is_ascii_digit() && !":.".contains(c));
    zone.map_or(text, |zone| &text[..minutes + zone])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    kernel: Kernel,
    result: ArrowType,
    is_lenient: bool,
    signature: Signature,
}

impl Function {
    fn results(&self, values: &ArrayRef) -> Result<ArrayRef> {
        let results = cast(&self.kernel.apply(values, &self.result)?, &self.result)?;
        let Some(row) = lost_rows(values, &results).next().filter(|_| !self.is_lenient) else {
            return Ok(results);
        };
        let (value, to) = (brief(values, row), DataType::from_arrow(&self.result)?);
        Err(Error::invalid(format!(
            "'{value}' is not a valid {to}; TRY_CAST gives NULL for such values"
        )))
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        match self.kernel {
            Kernel::Round(_) => "round_half_up",
            Kernel::Format(_) => "format_time",
            Kernel::Truncate(_) => "truncate_time",
            Kernel::Length => "text_length",
            _ => "spark_cast",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[ArrowType]) -> DfResult<ArrowType> {
        Ok(self.result.clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> DfResult<FieldRef> {
        let is_nullable = self.is_lenient || call.arg_fields[0].is_nullable();
        Ok(Arc::new(ArrowField::new(self.name(), self.result.clone(), is_nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DfResult<ColumnarValue> {
        Ok(ColumnarValue::Array(self.results(&call.args[0].to_array(call.number_rows)?)?))
    }
}
