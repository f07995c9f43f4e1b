//! Small whole numbers that sort as the values of a column do.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType as ArrowType, Decimal128Type, Float64Type, Int64Type, UInt64Type};
use foldhash::HashMap;

use crate::error::Result;

const SIGN: u64 = 1 << 63;

/// One for each row.
pub(super) struct Codes {
    pub codes: Vec<u64>,
    pub bits: u32,
}

pub(super) fn has_codes(data_type: &ArrowType) -> bool {
    use ArrowType::*;
    data_type.is_integer()
        || data_type.is_string()
        || matches!(
            data_type,
            Boolean | Float32 | Float64 | Date32 | Timestamp(..) | Decimal128(..)
        )
}

/// The first of them counts most. `arrays` are the column, and there must be some.
pub(super) fn of(arrays: &[ArrayRef], options: SortOptions) -> Result<Vec<Codes>> {
    let is_null: Option<Vec<bool>> = arrays.iter().any(|array| array.null_count() > 0).then(|| {
        arrays.iter().flat_map(|array| (0..array.len()).map(|row| array.is_null(row))).collect()
    });
    let nulls = is_null.iter().map(|is_null| Codes {
        codes: is_null.iter().map(|is_null| u64::from(*is_null != options.nulls_first)).collect(),
        bits: 1,
    });
    let narrow = |words| narrowed(words, is_null.as_deref(), options.descending);
    Ok(nulls.chain(words(arrays)?.into_iter().map(narrow)).collect())
}

fn narrowed(mut codes: Vec<u64>, is_null: Option<&[bool]>, is_descending: bool) -> Codes {
    // What lies under a NULL is arbitrary, but all NULLs must tie.
    if let Some(is_null) = is_null {
        let filler = is_null.iter().position(|is_null| !is_null).map_or(0, |row| codes[row]);
        codes
            .iter_mut()
            .zip(is_null)
            .filter(|(_, is_null)| **is_null)
            .for_each(|(code, _)| *code = filler);
    }
    let (low, high) =
        codes.iter().fold((u64::MAX, 0), |(low, high), code| (low.min(*code), high.max(*code)));
    let first = if is_descending { high } else { low };
    codes.iter_mut().for_each(|code| *code = code.abs_diff(first));
    Codes { codes, bits: u64::BITS - (high - low).leading_zeros() }
}

/// One word for each row, or for decimals two.
fn words(arrays: &[ArrayRef]) -> Result<Vec<Vec<u64>>> {
    fn each<T: arrow::datatypes::ArrowPrimitiveType>(
        arrays: &[ArrayRef],
        word: impl Fn(T::Native) -> u64,
    ) -> Vec<u64> {
        let mut words = Vec::with_capacity(arrays.iter().map(|array| array.len()).sum());
        for array in arrays {
            words.extend(array.as_primitive::<T>().values().iter().map(|value| word(*value)));
        }
        words
    }
    let all_as = |to| arrays.iter().map(|array| cast(array, &to)).collect::<Result<Vec<_>, _>>();
    Ok(match arrays[0].data_type() {
        own if own.is_string() => vec![ranks(&all_as(ArrowType::Utf8View)?)],
        // IEEE 754's total order, as Arrow has it.
        own if own.is_floating() => vec![each::<Float64Type>(&all_as(ArrowType::Float64)?, |x| {
            if x.is_sign_negative() { !x.to_bits() } else { x.to_bits() ^ SIGN }
        })],
        ArrowType::UInt64 => vec![each::<UInt64Type>(arrays, |x| x)],
        ArrowType::Decimal128(..) => {
            // So that small numbers of either sign share their high word.
            let shifted = |x: i128| (x as u128 ^ 1 << 127).saturating_add(SIGN.into());
            let high = each::<Decimal128Type>(arrays, |x| (shifted(x) >> 64) as u64);
            vec![high, each::<Decimal128Type>(arrays, |x| shifted(x) as u64)]
        }
        _ => vec![each::<Int64Type>(&all_as(ArrowType::Int64)?, |x| x as u64 ^ SIGN)],
    })
}

/// Each string's place among the distinct ones.
fn ranks(arrays: &[ArrayRef]) -> Vec<u64> {
    let (mut numbers, mut distinct) = (HashMap::default(), Vec::new());
    let texts = arrays.iter().flat_map(|array| array.as_string_view().bytes_iter());
    let number = |text| {
        *numbers.entry(text).or_insert_with(|| {
            distinct.push(text);
            distinct.len() as u64 - 1
        })
    };
    let mut codes: Vec<u64> = texts.map(number).collect();
    drop(numbers);

    // The eight bytes after what all have in common mostly decide, without a look at the strings.
    let shared = distinct.iter().fold(distinct[0].len(), |shared, text| {
        distinct[0][..shared].iter().zip(*text).take_while(|(a, b)| a == b).count()
    });
    let start = |text: &[u8]| {
        (shared..shared + 8).fold(0, |word, at| word << 8 | u64::from(*text.get(at).unwrap_or(&0)))
    };
    let mut order: Vec<(u64, usize)> = distinct.iter().map(|text| start(text)).zip(0..).collect();
    order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| distinct[a.1].cmp(distinct[b.1])));
    let mut ranks = vec![0; order.len()];
    order.iter().zip(0..).for_each(|((_, number), rank)| ranks[*number] = rank);
    codes.iter_mut().for_each(|code| *code = ranks[*code as usize]);
    codes
}
