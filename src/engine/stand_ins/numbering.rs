//! Numbers the distinct keys in the order that they first come in.

use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayBuilder, Int64Array, Int64Builder};
use foldhash::HashMap;

pub(super) struct Numbering {
    first: i64,
    /// A key's number plus one, or zero if it has not come yet.
    slots: Vec<u32>,
    /// NULL, and the keys that the statistics did not foresee.
    others: HashMap<Option<i64>, usize>,
    keys: Int64Builder,
}

impl Numbering {
    pub fn new(range: &RangeInclusive<i64>) -> Self {
        let slots = vec![0; range.end().abs_diff(*range.start()) as usize + 1];
        Self { first: *range.start(), slots, others: HashMap::default(), keys: Int64Builder::new() }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn of_each(&mut self, keys: &Int64Array) -> Vec<usize> {
        match keys.null_count() {
            0 => keys.values().iter().map(|key| self.of(Some(*key))).collect(),
            _ => keys.iter().map(|key| self.of(key)).collect(),
        }
    }

    #[inline]
    fn of(&mut self, key: Option<i64>) -> usize {
        let mut add = || {
            self.keys.append_option(key);
            self.keys.len()
        };
        let at = key.and_then(|key| usize::try_from(key.wrapping_sub(self.first) as u64).ok());
        match at.and_then(|at| self.slots.get_mut(at)) {
            Some(slot) => {
                if *slot == 0 {
                    *slot = add().try_into().expect("so many groups would not fit in memory");
                }
                *slot as usize - 1
            }
            None => *self.others.entry(key).or_insert_with(add) - 1,
        }
    }

    pub fn into_keys(mut self) -> Int64Array {
        self.keys.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_outside_the_range_are_numbered_too() {
        let keys = [Some(3), None, Some(i64::MIN), Some(-2), Some(3), Some(4), None, Some(4)];
        let mut numbering = Numbering::new(&(-2..=3));
        assert_eq!(numbering.of_each(&keys.into_iter().collect()), [0, 1, 2, 3, 0, 4, 1, 4]);
        assert_eq!(numbering.into_keys(), [0, 1, 2, 3, 5].map(|at| keys[at]).into_iter().collect());
    }
}
