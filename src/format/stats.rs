//! Per-file statistics as columns, and the bounds that can safely be drawn from them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::datatypes::{Decimal128Type, Float32Type, Float64Type, TimestampMicrosecondType};

use super::definition::Definition;
use super::schema::DataType;
use super::text::after_prefix;

/// One column's statistics for a set of files, a row per file. NULL means unknown.
#[derive(Clone, Debug)]
pub(crate) struct ColumnStats {
    pub min: ArrayRef,
    pub max: ArrayRef,
    pub null_count: Int64Array,
    /// lakebed's own addition: other writers leave NaN out of `max` without saying so.
    pub nan_count: Int64Array,
}

/// The statistics of some columns for a set of files.
#[derive(Clone, Debug)]
pub(crate) struct Stats {
    /// Rows in each file, deleted ones included.
    pub num_records: Int64Array,
    pub columns: Vec<ColumnStats>,
}

/// For which files NULL counts are wanted.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum NullCounts {
    /// A comparison needs a count only to tell that a file without bounds has no value at all.
    WhereUnbounded,
    Everywhere,
}

/// Whether the log keeps a minimum and a maximum for this type.
pub(crate) fn has_bounds(data_type: &DataType) -> bool {
    data_type.is_number() || data_type.is_temporal() || *data_type == DataType::String
}

impl ColumnStats {
    /// Widens the stored bounds until they hold every value but NaN, whoever wrote them.
    pub fn widened(mut self, data_type: &DataType, table: &Definition) -> Self {
        match data_type {
            // Cut down to milliseconds. Before 1970 some writers cut towards zero instead.
            DataType::Timestamp | DataType::TimestampNtz => {
                let shift = |bounds: &ArrayRef, by: fn(i64) -> i64| -> ArrayRef {
                    let micros = bounds.as_primitive::<TimestampMicrosecondType>();
                    let shifted = micros.unary::<_, TimestampMicrosecondType>(|at| {
                        if at % 1000 == 0 { at.saturating_add(by(at)) } else { at }
                    });
                    Arc::new(shifted.with_data_type(data_type.to_arrow()))
                };
                self.min = shift(&self.min, |at| if at < 0 { -999 } else { 0 });
                self.max = shift(&self.max, |_| 999);
            }
            // delta-rs passes these through a double, which keeps 15 digits.
            DataType::Decimal { precision: 16.., .. } => {
                let shift = |bounds: &ArrayRef, direction: i128| -> ArrayRef {
                    let shifted = bounds
                        .as_primitive::<Decimal128Type>()
                        .unary::<_, Decimal128Type>(|value| {
                            value.saturating_add(direction * (value.unsigned_abs() >> 49) as i128)
                        });
                    Arc::new(shifted.with_data_type(data_type.to_arrow()))
                };
                self.min = shift(&self.min, -1);
                self.max = shift(&self.max, 1);
            }
            // The float 0.1 was written as 0.1, but as a double it is slightly more.
            DataType::Double if table.had_floats => {
                let shift = |bounds: &ArrayRef, outer: fn(f64, f64) -> f64| -> ArrayRef {
                    let bounds = bounds.as_primitive::<Float64Type>();
                    let as_float =
                        |bound: f64| bound.to_string().parse::<f32>().map_or(bound, f64::from);
                    Arc::new(bounds.unary::<_, Float64Type>(|bound| outer(bound, as_float(bound))))
                };
                self.min = comparable_floats(&shift(&self.min, f64::min));
                self.max = comparable_floats(&shift(&self.max, f64::max));
            }
            DataType::Float | DataType::Double => {
                self.min = comparable_floats(&self.min);
                self.max = comparable_floats(&self.max);
            }
            DataType::String => {
                let maxima = self.max.as_string::<i32>().iter();
                let widened: StringArray = maxima
                    .map(|max| string_upper_bound(max?, table.properties.stats_prefix_chars))
                    .collect();
                self.max = Arc::new(widened);
            }
            _ => {}
        }
        self
    }
}

/// Makes Arrow's total order agree with SQL: -0.0 becomes 0.0, and NaN becomes NULL.
pub(crate) fn comparable_floats(array: &ArrayRef) -> ArrayRef {
    if let Some(floats) = array.as_primitive_opt::<Float32Type>() {
        Arc::new(floats.unary_opt::<_, Float32Type>(|v| (!v.is_nan()).then_some(v + 0.0)))
    } else if let Some(doubles) = array.as_primitive_opt::<Float64Type>() {
        Arc::new(doubles.unary_opt::<_, Float64Type>(|v| (!v.is_nan()).then_some(v + 0.0)))
    } else {
        array.clone()
    }
}

/// A long maximum may be only a prefix, perhaps followed by a mark that Spark wrongly takes to be
/// above every character.
fn string_upper_bound(max: &str, prefix_chars: usize) -> Option<std::borrow::Cow<'_, str>> {
    let prefix = max.trim_end_matches(['\u{7F}', '\u{FFFD}', char::MAX]);
    if prefix.len() == max.len() && (max.len() < prefix_chars || max.chars().count() < prefix_chars)
    {
        return Some(max.into());
    }
    after_prefix(prefix).map(Into::into)
}

impl Stats {
    /// Joins the statistics of consecutive sets of files. There must be at least one.
    pub fn concat(parts: &[Stats]) -> crate::error::Result<Stats> {
        let join = |pick: &dyn Fn(&Stats) -> &dyn Array| {
            arrow::compute::concat(&parts.iter().map(pick).collect::<Vec<_>>())
        };
        let mut columns = Vec::new();
        for index in 0..parts[0].columns.len() {
            columns.push(ColumnStats {
                min: join(&|part| &part.columns[index].min)?,
                max: join(&|part| &part.columns[index].max)?,
                null_count: join(&|part| &part.columns[index].null_count)?.as_primitive().clone(),
                nan_count: match parts[0].columns[index].min.data_type().is_floating() {
                    true => join(&|part| &part.columns[index].nan_count)?.as_primitive().clone(),
                    false => {
                        Int64Array::new_null(parts.iter().map(|part| part.num_records.len()).sum())
                    }
                },
            });
        }
        Ok(Stats { num_records: join(&|part| &part.num_records)?.as_primitive().clone(), columns })
    }
}
