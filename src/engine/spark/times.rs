//! Spark's functions on dates and times that `datafusion-spark` lacks.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, TimestampMicrosecondArray};
use arrow::compute::{cast, try_binary};
use arrow::datatypes::{
    DataType as ArrowType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
    TimestampMicrosecondType,
};
use arrow::error::ArrowError;
use chrono::{DateTime, Datelike, Timelike};
use datafusion::logical_expr::ScalarUDF;

use super::builtin::{function, longs, texts};
use crate::error::{Error, Result};
use crate::format::schema::DataType;
use crate::format::time_pattern::TimePattern;

pub(super) fn all() -> [Arc<ScalarUDF>; 3] {
    let a_timestamp = |_: &_| Ok(DataType::Timestamp.to_arrow());
    [
        function("parse_time", 2..=2, a_timestamp, |values| parse(values, false)),
        function("try_parse_time", 2..=2, a_timestamp, |values| parse(values, true)),
        function(
            "months_between",
            2..=2,
            |_| Ok(ArrowType::Float64),
            |values| {
                let (ends, starts) = (micros(&values[0])?, micros(&values[1])?);
                Ok(Arc::new(
                    ends.iter()
                        .zip(&starts)
                        .map(|(end, start)| months_between(end?, start?))
                        .collect::<Float64Array>(),
                ))
            },
        ),
    ]
}

/// An interval times an integer.
pub(super) fn multiple() -> Arc<ScalarUDF> {
    const INTERVAL: ArrowType = ArrowType::Interval(IntervalUnit::MonthDayNano);
    function(
        "multiply",
        2..=2,
        |_| Ok(INTERVAL),
        |values| {
            let (intervals, factors) = (cast(&values[0], &INTERVAL)?, longs(&values[1])?);
            let multiply = |interval: IntervalMonthDayNano, factor: i64| {
                let part = |count: i32| i32::try_from(factor.checked_mul(count.into())?).ok();
                Some(IntervalMonthDayNano::new(
                    part(interval.months)?,
                    part(interval.days)?,
                    interval.nanoseconds.checked_mul(factor)?,
                ))
            };
            let overflow = || ArrowError::ArithmeticOverflow("the interval is too long".into());
            Ok(Arc::new(try_binary::<_, _, _, IntervalMonthDayNanoType>(
                intervals.as_primitive::<IntervalMonthDayNanoType>(),
                &factors,
                |interval, factor| multiply(interval, factor).ok_or_else(overflow),
            )?))
        },
    )
}

fn micros(values: &ArrayRef) -> Result<TimestampMicrosecondArray> {
    let options = arrow::compute::CastOptions { safe: false, ..Default::default() };
    Ok(arrow::compute::cast_with_options(values, &DataType::Timestamp.to_arrow(), &options)?
        .as_primitive::<TimestampMicrosecondType>()
        .clone())
}

fn parse(arguments: &[ArrayRef], is_lenient: bool) -> Result<ArrayRef> {
    if arguments[0].data_type().is_temporal() {
        return Ok(cast(&arguments[0], &DataType::Timestamp.to_arrow())?);
    }
    let (texts, patterns, mut last) =
        (texts(&arguments[0])?, texts(&arguments[1])?, None::<(&str, TimePattern)>);
    let mut times = Vec::new();
    for (text, pattern) in texts.iter().zip(&patterns) {
        let Some((text, pattern)) = text.zip(pattern) else {
            times.push(None);
            continue;
        };
        let compiled = last
            .take()
            .filter(|(known, _)| *known == pattern)
            .map_or_else(|| TimePattern::new(pattern), |(_, compiled)| Ok(compiled))?;
        let time = last.insert((pattern, compiled)).1.parse(text);
        if time.is_none() && !is_lenient {
            return Err(Error::invalid(format!(
                "'{text}' is not a time of the pattern '{pattern}'; try_to_timestamp gives NULL for such values"
            )));
        }
        times.push(time.map(|time| time.and_utc().timestamp_micros()));
    }
    Ok(Arc::new(
        TimestampMicrosecondArray::from(times).with_data_type(DataType::Timestamp.to_arrow()),
    ))
}

/// Whole if the days of the month are the same or both the last, and else with months of 31 days.
fn months_between(end: i64, start: i64) -> Option<f64> {
    let (end, start) =
        (DateTime::from_timestamp_micros(end)?, DateTime::from_timestamp_micros(start)?);
    let months =
        f64::from((end.year() - start.year()) * 12 + end.month() as i32 - start.month() as i32);
    if end.day() == start.day()
        || [end, start].iter().all(|time| time.day() == u32::from(time.num_days_in_month()))
    {
        return Some(months);
    }
    let [end, start] =
        [end, start].map(|time| f64::from(time.day() * 86_400 + time.num_seconds_from_midnight()));
    Some(((months + (end - start) / (31.0 * 86_400.0)) * 1e8).round() / 1e8)
}
