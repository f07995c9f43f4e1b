//! Gives out an identity column's numbers.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::compute::{max, min};
use arrow::datatypes::Int64Type;
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::format::column_rules::Identity;
use crate::format::schema::Field;

pub(crate) struct Counter {
    name: String,
    pub identity: Identity,
    /// Every number that it gives lies beyond this one.
    last: Mutex<Option<i64>>,
}

impl Counter {
    pub fn of(field: &Field) -> Option<Self> {
        let identity = field.identity_rule().filter(|identity| identity.step != 0)?;
        Some(Self { name: field.name.clone(), identity, last: Mutex::new(field.last_identity()) })
    }

    pub fn last(&self) -> Option<i64> {
        *self.last.lock()
    }

    /// How many steps from the start it takes to reach or pass `value`.
    fn steps_to(&self, value: i64) -> i128 {
        let (distance, step) =
            (i128::from(value) - i128::from(self.identity.start), i128::from(self.identity.step));
        -(-distance * step.signum()).div_euclid(step.abs())
    }

    fn number(&self, steps: i128) -> Option<i64> {
        (i128::from(self.identity.start) + steps.checked_mul(self.identity.step.into())?)
            .try_into()
            .ok()
    }

    pub fn take(&self, count: usize) -> Result<ArrayRef> {
        let mut last = self.last.lock();
        let first = last.map_or(0, |last| (self.steps_to(last) + 1).max(0));
        let numbers: Option<Vec<_>> =
            (first..first + count as i128).map(|steps| self.number(steps)).collect();
        let numbers = numbers.ok_or_else(|| {
            Error::invalid(format!("the identity column '{}' has run out of numbers", self.name))
        })?;
        *last = numbers.last().copied().or(*last);
        Ok(Arc::new(Int64Array::from(numbers)))
    }

    /// Moves past `values`, so that no later number repeats one.
    pub fn skip(&self, values: &ArrayRef) {
        let (values, mut last) = (values.as_primitive::<Int64Type>(), self.last.lock());
        let furthest = if self.identity.step > 0 { max(values) } else { min(values) };
        let is_ahead =
            |value: &i64| self.steps_to(*value) > last.map_or(-1, |last| self.steps_to(last));
        if let Some(value) = furthest.filter(is_ahead) {
            *last = Some(self.number(self.steps_to(value)).unwrap_or(value));
        }
    }
}
