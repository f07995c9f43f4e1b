//! What one column may hold in each of a set of files, and which tests that can pass.

use arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, Scalar, make_comparator};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::SortOptions;
use arrow::compute::kernels::cmp;

use super::predicate::Comparison;
use crate::error::Result;
use crate::format::stats::{ColumnStats, comparable_floats};

/// A row per file. A NULL bound is unknown, and unknown never rules anything out.
pub(crate) struct Ranges {
    min: ArrayRef,
    max: ArrayRef,
    pub may_be_null: BooleanBuffer,
    pub may_have_value: BooleanBuffer,
    may_be_nan: BooleanBuffer,
}

fn unless_false(answers: BooleanArray) -> BooleanBuffer {
    match answers.into_parts() {
        (values, Some(known)) => &values | &!known.inner(),
        (values, None) => values,
    }
}

impl Ranges {
    pub fn of_partition(values: &ArrayRef) -> Self {
        let present = values
            .nulls()
            .map_or_else(|| BooleanBuffer::new_set(values.len()), |n| n.inner().clone());
        // NaN turns into an unknown bound.
        let bounds = comparable_floats(values);
        Self {
            min: bounds.clone(),
            max: bounds,
            may_be_null: !&present,
            may_have_value: present,
            may_be_nan: BooleanBuffer::new_unset(values.len()),
        }
    }

    pub fn of_stats(stats: &ColumnStats, num_records: &Int64Array) -> Result<Self> {
        let zero = Int64Array::new_scalar(0);
        let may_be_nan = match stats.min.data_type().is_floating() {
            true => unless_false(cmp::neq(&stats.nan_count, &zero)?),
            false => BooleanBuffer::new_unset(num_records.len()),
        };
        Ok(Self {
            min: stats.min.clone(),
            max: stats.max.clone(),
            may_be_null: unless_false(cmp::neq(&stats.null_count, &zero)?),
            may_have_value: unless_false(cmp::neq(&stats.null_count, num_records)?),
            may_be_nan,
        })
    }

    /// Bounds that are not floats, on files of which nothing else is known.
    pub fn between(min: ArrayRef, max: ArrayRef, may_be_null: BooleanBuffer) -> Self {
        let (may_have_value, may_be_nan) =
            (BooleanBuffer::new_set(min.len()), BooleanBuffer::new_unset(min.len()));
        Self { min, max, may_be_null, may_have_value, may_be_nan }
    }

    /// Which of the ranges from `min` to `max` hold one of the sorted `values`.
    #[cfg(feature = "engine")]
    pub fn holding_any(min: ArrayRef, max: ArrayRef, values: &ArrayRef) -> Result<BooleanBuffer> {
        let all = BooleanBuffer::new_set(min.len());
        Self::between(min, max, all.clone()).may_be_in(values, &all)
    }

    /// The files that have values but lack a bound for them.
    pub fn unbounded(&self) -> BooleanBuffer {
        match NullBuffer::union(self.min.nulls(), self.max.nulls()) {
            Some(known) => &!known.inner() & &self.may_have_value,
            None => BooleanBuffer::new_unset(self.min.len()),
        }
    }

    pub fn may_compare(&self, comparison: Comparison, value: &ArrayRef) -> Result<BooleanBuffer> {
        let (min, max, value) = (&self.min, &self.max, &Scalar::new(value));
        let or_nan = |rows: BooleanBuffer| &rows | &self.may_be_nan;
        let rows = match comparison {
            Comparison::Lt => unless_false(cmp::lt(min, value)?),
            Comparison::LtEq => unless_false(cmp::lt_eq(min, value)?),
            Comparison::Gt => or_nan(unless_false(cmp::gt(max, value)?)),
            Comparison::GtEq => or_nan(unless_false(cmp::gt_eq(max, value)?)),
            Comparison::Eq => {
                &unless_false(cmp::lt_eq(min, value)?) & &unless_false(cmp::gt_eq(max, value)?)
            }
            Comparison::NotEq => {
                or_nan(&unless_false(cmp::neq(min, value)?) | &unless_false(cmp::neq(max, value)?))
            }
        };
        Ok(&rows & &self.may_have_value)
    }

    /// Among `candidates`, the files whose range holds one of the sorted `values`.
    pub fn may_be_in(
        &self,
        values: &ArrayRef,
        candidates: &BooleanBuffer,
    ) -> Result<BooleanBuffer> {
        let value_to_min = make_comparator(values, &self.min, SortOptions::default())?;
        let value_to_max = make_comparator(values, &self.max, SortOptions::default())?;
        let positions: Vec<usize> = (0..values.len()).collect();
        let holds_one = |row: usize| {
            let first = positions.partition_point(|&value| {
                self.min.is_valid(row) && value_to_min(value, row).is_lt()
            });
            first < values.len() && (self.max.is_null(row) || value_to_max(first, row).is_le())
        };
        let possible = candidates & &self.may_have_value;
        Ok(BooleanBuffer::collect_bool(possible.len(), |row| possible.value(row) && holds_one(row)))
    }

    pub fn may_be_outside(
        &self,
        values: &ArrayRef,
        candidates: &BooleanBuffer,
    ) -> Result<BooleanBuffer> {
        let may_vary = &unless_false(cmp::neq(&self.min, &self.max)?) | &self.may_be_nan;
        let constant_and_listed = self.may_be_in(values, &(candidates & &!&may_vary))?;
        Ok(&self.may_have_value & &!&constant_and_listed)
    }
}
