//! The keys of one side of a join, as bits. Testing a bit is far cheaper than probing the hash table,
//! and when few rows match, the others need no more than that.

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{max, min};
use arrow::datatypes::{ArrowPrimitiveType, DataType as ArrowType, Int32Type, Int64Type};
use datafusion::common::hash_utils::{RandomState, with_hashes};
use datafusion::error::Result as DfResult;

/// So that about one in this many other values passes a Bloom filter.
const BITS_PER_KEY: usize = 32;
/// Whole numbers get a bit each if they span less than this, and not vastly more than there are.
const MAX_SPAN: usize = 1 << 27;
const MAX_SPAN_PER_KEY: usize = 1 << 15;

/// Holds every key that it was made of, NULL included, and few others.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct KeySet {
    bits: BooleanBuffer,
    /// The number that the first bit stands for. Without it, keys are hashed.
    first: Option<i64>,
}

/// The least and the greatest of a key of one whole number.
fn range(batches: &[Vec<ArrayRef>]) -> Option<(i64, i64)> {
    fn of<T: ArrowPrimitiveType<Native: Into<i64>>>(column: &ArrayRef) -> Option<(i64, i64)> {
        let column = column.as_primitive_opt::<T>()?;
        Some((min(column)?.into(), max(column)?.into()))
    }
    let ranges = batches.iter().map(|columns| match columns.as_slice() {
        [column] if column.null_count() == 0 => of::<Int64Type>(column).or(of::<Int32Type>(column)),
        _ => None,
    });
    ranges.reduce(|a, b| a.zip(b).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))))?
}

/// Calls `$then` with the values of a column that [`range`] knows.
macro_rules! with_numbers {
    ($column:expr, $then:expr) => {
        match $column.data_type() {
            ArrowType::Int32 => $then(&$column.as_primitive::<Int32Type>().values()[..]),
            _ => $then(&$column.as_primitive::<Int64Type>().values()[..]),
        }
    };
}

fn offset(number: impl Into<i64>, first: i64) -> u64 {
    number.into().wrapping_sub(first) as u64
}

impl KeySet {
    /// Each batch has the key's columns, in the layout that [`Self::holds`] will get them in.
    pub fn of(batches: &[Vec<ArrayRef>]) -> DfResult<Self> {
        fn set(bits: &mut BooleanBufferBuilder, first: i64, numbers: &[impl Copy + Into<i64>]) {
            numbers.iter().for_each(|number| bits.set_bit(offset(*number, first) as usize, true));
        }
        let rows: usize = batches.iter().map(|columns| columns[0].len()).sum();
        let hashed_size = (rows * BITS_PER_KEY).next_power_of_two();
        let dense = range(batches)
            .map(|(first, last)| (first, offset(last, first)))
            .filter(|(_, span)| *span < MAX_SPAN.min(rows * MAX_SPAN_PER_KEY) as u64);
        // The last bit stays clear, for the numbers outside the range.
        let size = dense.map_or(hashed_size, |(_, span)| span as usize + 2);
        let mut bits = BooleanBufferBuilder::new(size);
        bits.append_n(size, false);
        for columns in batches {
            match dense {
                Some((first, _)) => with_numbers!(columns[0], |all| set(&mut bits, first, all)),
                None => with_hashes(columns, &RandomState::default(), |hashes| {
                    hashes.iter().for_each(|hash| bits.set_bit(*hash as usize & (size - 1), true));
                    Ok(())
                })?,
            }
        }
        Ok(Self { bits: bits.finish(), first: dense.map(|(first, _)| first) })
    }

    pub fn holds(&self, columns: &[ArrayRef]) -> DfResult<BooleanBuffer> {
        let last = self.bits.len() as u64 - 1;
        match self.first {
            Some(first) => Ok(with_numbers!(columns[0], |numbers| self
                .bits_at(numbers, |number| offset(number, first).min(last)))),
            None => with_hashes(columns, &RandomState::default(), |hashes| {
                Ok(self.bits_at(hashes, |hash| hash & last))
            }),
        }
    }

    fn bits_at<T: Copy>(&self, values: &[T], position: impl Fn(T) -> u64) -> BooleanBuffer {
        let bytes = self.bits.values();
        let bit = |value: &T| {
            let at = position(*value) as usize;
            u64::from(bytes[at / 8] >> (at % 8)) & 1
        };
        let word = |values: &[T]| values.iter().rev().fold(0, |word, own| word << 1 | bit(own));
        BooleanBuffer::new(
            values.chunks(64).map(word).collect::<Vec<u64>>().into(),
            0,
            values.len(),
        )
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;

    use super::*;

    #[test]
    fn every_key_is_held_and_few_others() {
        let mut random = fastrand::Rng::with_seed(1);
        for range in [-5000..5000, i64::MIN..i64::MIN + 9000, i64::MIN..i64::MAX] {
            let mut numbers = |n| (0..n).map(|_| random.i64(range.clone())).collect::<Vec<_>>();
            let (keys, mut others) = (numbers(100), numbers(1000));
            others.extend([i64::MIN, i64::MAX]);
            let column = |all: &[i64]| vec![Arc::new(Int64Array::from(all.to_vec())) as ArrayRef];
            let set = KeySet::of(&[column(&keys[..7]), column(&keys[7..])]).unwrap();
            assert_eq!(set.holds(&column(&keys)).unwrap().count_set_bits(), 100);
            assert!(set.holds(&column(&others)).unwrap().count_set_bits() < 60);
        }
    }
}
