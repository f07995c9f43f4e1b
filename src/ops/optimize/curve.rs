//! Each row's place on a Hilbert curve through the ranks of some of its columns.
//!
//! Unlike a Z, that curve never jumps, so any stretch of it has narrow bounds in every column.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::{cast, concat, sort};
use arrow::datatypes::{DataType as ArrowType, Float64Type, Int64Type};

use crate::error::Result;

/// Of a rank, for one column and for each of several.
const MAX_BITS: [usize; 2] = [16, 12];

/// The values that cut a column into ranges with equally many rows.
enum Cuts {
    Whole(Vec<i64>),
    Fractional(Vec<f64>),
    Text(Vec<String>),
}

pub(super) struct Curve {
    columns: Vec<Cuts>,
    bits: usize,
}

/// The same order in one of three types.
fn comparable(values: &ArrayRef) -> Result<ArrayRef> {
    let to = match values.data_type() {
        text if text.is_string() => ArrowType::Utf8View,
        number if number.is_floating() || number.is_decimal() => ArrowType::Float64,
        _ => ArrowType::Int64,
    };
    Ok(cast(values, &to)?)
}

impl Cuts {
    fn of(sample: &[ArrayRef], ranges: usize) -> Result<Self> {
        let sample = concat(&sample.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        let sorted = sort(&comparable(&sample)?, None)?;
        let (nulls, rows) = (sorted.null_count(), sorted.len());
        // NULLs come first, and take as many ranges as their share is.
        let at =
            (1..ranges).map(|range| (range * rows / ranges).max(nulls)).filter(|at| *at < rows);
        Ok(match sorted.data_type() {
            ArrowType::Int64 => {
                Self::Whole(at.map(|at| sorted.as_primitive::<Int64Type>().value(at)).collect())
            }
            ArrowType::Float64 => Self::Fractional(
                at.map(|at| sorted.as_primitive::<Float64Type>().value(at)).collect(),
            ),
            _ => Self::Text(at.map(|at| sorted.as_string_view().value(at).to_owned()).collect()),
        })
    }

    fn ranks(&self, values: &ArrayRef) -> Result<Vec<u32>> {
        fn rank<C, V>(
            cuts: &[C],
            values: impl IntoIterator<Item = Option<V>>,
            is_reached: impl Fn(&C, &V) -> bool,
        ) -> Vec<u32> {
            let rank = |value: V| cuts.partition_point(|cut| is_reached(cut, &value)) as u32;
            values.into_iter().map(|value| value.map_or(0, &rank)).collect()
        }
        let values = comparable(values)?;
        Ok(match self {
            Self::Whole(cuts) => {
                rank(cuts, values.as_primitive::<Int64Type>(), |cut, value| cut <= value)
            }
            Self::Fractional(cuts) => {
                rank(cuts, values.as_primitive::<Float64Type>(), |cut, value| {
                    cut.total_cmp(value).is_le()
                })
            }
            Self::Text(cuts) => {
                rank(cuts, values.as_string_view(), |cut, value| cut.as_str() <= *value)
            }
        })
    }
}

impl Curve {
    /// `samples` has some of each column's values, in at least one piece.
    pub fn through(samples: &[Vec<ArrayRef>]) -> Result<Self> {
        let bits =
            (u32::BITS as usize / samples.len()).min(MAX_BITS[usize::from(samples.len() > 1)]);
        // More ranges than rows would only take time.
        let rows: usize = samples[0].iter().map(|piece| piece.len()).sum();
        let bits = bits.min(rows.max(1).ilog2() as usize + 1);
        let columns = samples.iter().map(|sample| Cuts::of(sample, 1 << bits));
        Ok(Self { columns: columns.collect::<Result<_>>()?, bits })
    }

    pub fn places(&self, columns: &[ArrayRef]) -> Result<UInt32Array> {
        let ranks = self.columns.iter().zip(columns).map(|(cuts, values)| cuts.ranks(values));
        Ok(hilbert(ranks.collect::<Result<_>>()?, self.bits).into())
    }
}

/// Skilling's transform ("Programming the Hilbert curve", 2004), a step at a time for all the rows,
/// so that each loop is free of branches.
fn hilbert(mut axes: Vec<Vec<u32>>, bits: usize) -> Vec<u32> {
    let all_or_none = |value: u32, bit: usize| (value >> bit & 1).wrapping_neg();
    let (first, others) = axes.split_first_mut().expect("there is a column");
    for bit in (1..bits).rev() {
        let below = (1 << bit) - 1;
        first.iter_mut().for_each(|x| *x ^= below & all_or_none(*x, bit));
        for axis in others.iter_mut() {
            for (x, y) in first.iter_mut().zip(axis) {
                let is_set = all_or_none(*y, bit);
                let exchanged = (*x ^ *y) & below & !is_set;
                *x ^= (below & is_set) | exchanged;
                *y ^= exchanged;
            }
        }
    }
    let mut places = vec![0; first.len()];
    for bit in (0..bits).rev() {
        for axis in &axes {
            places
                .iter_mut()
                .zip(axis)
                .for_each(|(place, x)| *place = *place << 1 | (x >> bit & 1));
        }
    }
    // The interleaved bits are the place's Gray code.
    for shift in [1, 2, 4, 8, 16] {
        places.iter_mut().for_each(|place| *place ^= *place >> shift);
    }
    places
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_curve_visits_every_cell_once_and_never_jumps() {
        for (columns, bits) in [(1, 6), (2, 5), (3, 3), (4, 2)] {
            let cells = 1 << (columns * bits);
            let axis = |column| {
                (0..cells).map(|cell| cell >> (column * bits) & ((1 << bits) - 1)).collect()
            };
            let axes: Vec<Vec<u32>> = (0..columns).map(axis).collect();
            let mut path: Vec<_> =
                super::hilbert(axes.clone(), bits).into_iter().zip(0..).collect();
            path.sort_unstable();
            assert!(path.iter().map(|(place, _)| *place).eq(0..cells));
            for pair in path.windows(2) {
                let step = |axis: &Vec<u32>| axis[pair[0].1].abs_diff(axis[pair[1].1]);
                assert_eq!(axes.iter().map(step).sum::<u32>(), 1);
            }
        }
    }
}
