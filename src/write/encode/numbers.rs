//! Column chunks of integers, dates, timestamps, narrow decimals and floats.
//!
//! Every value becomes an `i64` that sorts as the value does, so one code path serves them all.

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::datatypes::*;
use foldhash::{HashMap, HashMapExt};
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::bit_pack::bit_width;
use super::chunk::{Chunk, EncodedChunk, PAGE_ROWS};
use super::delta;
use super::hybrid::{self, MAX_DICTIONARY_ENTRIES, index_width};
use crate::error::Result;

/// Up to this range, a table indexed by value replaces hashing.
const DIRECT_TABLE_RANGE: u64 = 1 << 16;

/// Turns a float's bits into an integer that sorts as it does, and back.
fn flip_f64(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

fn flip_f32(bits: i32) -> i32 {
    bits ^ ((bits >> 31) as u32 >> 1) as i32
}

fn gather(array: &dyn Array, keys: &mut Vec<i64>) {
    fn of<T: ArrowPrimitiveType>(
        array: &dyn Array,
        keys: &mut Vec<i64>,
        key: impl Fn(T::Native) -> i64,
    ) {
        let values = array.as_primitive::<T>().values();
        match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => keys.extend(nulls.valid_indices().map(|row| key(values[row]))),
            None => keys.extend(values.iter().map(|value| key(*value))),
        }
    }

    match array.data_type() {
        DataType::Int8 => of::<Int8Type>(array, keys, i64::from),
        DataType::Int16 => of::<Int16Type>(array, keys, i64::from),
        DataType::Int32 => of::<Int32Type>(array, keys, i64::from),
        DataType::Int64 => of::<Int64Type>(array, keys, i64::from),
        DataType::Date32 => of::<Date32Type>(array, keys, i64::from),
        DataType::Timestamp(..) => of::<TimestampMicrosecondType>(array, keys, i64::from),
        DataType::Decimal64(..) => of::<Decimal64Type>(array, keys, i64::from),
        DataType::Decimal128(..) => of::<Decimal128Type>(array, keys, |value| value as i64),
        DataType::Float32 => {
            of::<Float32Type>(array, keys, |value| flip_f32(value.to_bits() as i32).into())
        }
        DataType::Float64 => {
            of::<Float64Type>(array, keys, |value| flip_f64(value.to_bits() as i64))
        }
        other => unreachable!("{other} is not a conformed number"),
    }
}

fn put_plain(keys: &[i64], physical_type: PhysicalType, out: &mut Vec<u8>) {
    match physical_type {
        PhysicalType::INT32 => out.extend(keys.iter().flat_map(|key| (*key as i32).to_le_bytes())),
        PhysicalType::FLOAT => {
            out.extend(keys.iter().flat_map(|key| flip_f32(*key as i32).to_le_bytes()))
        }
        PhysicalType::DOUBLE => {
            out.extend(keys.iter().flat_map(|key| flip_f64(*key).to_le_bytes()))
        }
        _ => out.extend(keys.iter().flat_map(|key| key.to_le_bytes())),
    }
}

fn as_f32(key: i64) -> f32 {
    f32::from_bits(flip_f32(key as i32) as u32)
}

fn as_f64(key: i64) -> f64 {
    f64::from_bits(flip_f64(key) as u64)
}

fn is_nan(key: i64, physical_type: PhysicalType) -> bool {
    match physical_type {
        PhysicalType::FLOAT => as_f32(key).is_nan(),
        PhysicalType::DOUBLE => as_f64(key).is_nan(),
        _ => false,
    }
}

fn widen((min, max): (i64, i64), (low, high): (i64, i64)) -> (i64, i64) {
    (min.min(low), max.max(high))
}

fn range_of(keys: &[i64]) -> Option<(i64, i64)> {
    // Separate lanes keep each comparison from waiting for the one before.
    let mut lanes = [(*keys.first()?, keys[0]); 4];
    let (groups, rest) = keys.as_chunks::<4>();
    for group in groups {
        for (lane, key) in lanes.iter_mut().zip(group) {
            *lane = widen(*lane, (*key, *key));
        }
    }
    lanes.into_iter().chain(rest.iter().map(|key| (*key, *key))).reduce(widen)
}

struct Dictionary {
    entries: Vec<i64>,
    indexes: Vec<u16>,
}

impl Dictionary {
    /// `None` once there are more than `limit` distinct keys.
    fn build(keys: &[i64], (min, max): (i64, i64), limit: usize) -> Option<Self> {
        const ABSENT: u16 = u16::MAX;
        let (mut entries, mut indexes) = (Vec::new(), vec![0; keys.len()]);
        let mut index_of = |key: i64, slot: &mut u16| {
            if *slot == ABSENT {
                *slot = (entries.len() < limit).then_some(entries.len() as u16)?;
                entries.push(key);
            }
            Some(*slot)
        };
        if max.abs_diff(min) < DIRECT_TABLE_RANGE.min(keys.len() as u64 * 16) {
            let mut slots = vec![ABSENT; (max - min) as usize + 1];
            for (index, &key) in indexes.iter_mut().zip(keys) {
                *index = index_of(key, &mut slots[(key - min) as usize])?;
            }
        } else {
            let mut slots = HashMap::with_capacity(limit.min(1024));
            for (row, (index, &key)) in indexes.iter_mut().zip(keys).enumerate() {
                *index = index_of(key, slots.entry(key).or_insert(ABSENT))?;
                if super::strings::looks_unique(row, slots.len()) {
                    return None;
                }
            }
        }
        Some(Self { entries, indexes })
    }
}

/// The most entries with which a dictionary is no larger than `budget_bytes`.
fn affordable_entries(values: usize, type_bytes: usize, budget_bytes: usize) -> usize {
    let at_width = |width: usize| {
        (budget_bytes.saturating_sub(values * width / 8) / type_bytes).min(1 << width)
    };
    (1..=bit_width(MAX_DICTIONARY_ENTRIES as u64))
        .map(at_width)
        .max()
        .unwrap_or(0)
        .min(MAX_DICTIONARY_ENTRIES)
}

pub(super) fn encode(
    mut chunk: Chunk,
    arrays: &[ArrayRef],
    allow_delta: bool,
    keys: &mut Vec<i64>,
) -> Result<EncodedChunk> {
    let physical_type = chunk.column().physical_type();
    let type_bytes =
        if matches!(physical_type, PhysicalType::INT32 | PhysicalType::FLOAT) { 4 } else { 8 };
    keys.clear();
    keys.reserve(chunk.value_count());
    arrays.iter().for_each(|array| gather(array, keys));

    let spans = chunk.spans(PAGE_ROWS);
    let page_ranges: Vec<_> =
        spans.iter().map(|span| range_of(&keys[span.values.clone()])).collect();
    let range = page_ranges.iter().flatten().copied().reduce(widen);
    // NaN sorts to either end. Readers disagree on bounds that leave it out, so then there are none.
    let has_nan =
        range.is_some_and(|(min, max)| is_nan(min, physical_type) || is_nan(max, physical_type));

    let is_integer = matches!(physical_type, PhysicalType::INT32 | PhysicalType::INT64);
    let plain_bytes = keys.len() * type_bytes;
    let delta_bytes = range
        .filter(|(min, max)| allow_delta && is_integer && delta::is_safe(*min, *max, type_bytes))
        .map(|_| delta::estimate_bytes(keys))
        .filter(|bytes| *bytes < plain_bytes * 7 / 8);
    // A dictionary decodes faster than deltas do, and more slowly than plain values.
    let budget_bytes = delta_bytes.map_or(plain_bytes * 3 / 4, |bytes| bytes * 9 / 8);
    let limit = affordable_entries(keys.len(), type_bytes, budget_bytes);
    let dictionary = range.and_then(|range| Dictionary::build(keys, range, limit));

    let plain = |keys: &[i64]| {
        let mut bytes = Vec::with_capacity(keys.len() * type_bytes);
        put_plain(keys, physical_type, &mut bytes);
        bytes
    };
    for (span, page_range) in spans.iter().zip(page_ranges) {
        let bounds =
            page_range.filter(|_| !has_nan).map(|(min, max)| (plain(&[min]), plain(&[max])));
        let values = span.values.clone();
        let size_hint = delta_bytes.unwrap_or(plain_bytes) * 9 / 8 / spans.len();
        chunk.add_page(span, bounds, size_hint, |out| match (&dictionary, delta_bytes) {
            (Some(dictionary), _) => hybrid::put_indexes(
                &dictionary.indexes[values],
                index_width(dictionary.entries.len()),
                out,
            ),
            (None, Some(_)) => delta::encode(&keys[values], out),
            (None, None) => put_plain(&keys[values], physical_type, out),
        });
    }
    let encoding = match (&dictionary, delta_bytes) {
        (Some(dictionary), _) => {
            chunk.set_dictionary(plain(&dictionary.entries), dictionary.entries.len());
            Encoding::RLE_DICTIONARY
        }
        (None, Some(_)) => Encoding::DELTA_BINARY_PACKED,
        (None, None) => Encoding::PLAIN,
    };

    let nan_count = if has_nan {
        keys.iter().filter(|key| is_nan(**key, physical_type)).count() as u64
    } else {
        0
    };
    let statistics = statistics(&chunk, range.filter(|_| !has_nan), nan_count);
    chunk.finish(encoding, statistics)
}

fn statistics(chunk: &Chunk, range: Option<(i64, i64)>, nans: u64) -> Statistics {
    type Counts = (Option<u64>, u64);
    fn of<T>(
        range: Option<(i64, i64)>,
        (distinct, nulls): Counts,
        value: fn(i64) -> T,
    ) -> ValueStatistics<T> {
        let (min, max) = range.map(|(min, max)| (value(min), value(max))).unzip();
        ValueStatistics::new(min, max, distinct, Some(nulls), false)
    }

    // Floats are not counted, as a dictionary has two entries for zero.
    let (exact, floats) =
        ((chunk.distinct_count(), chunk.null_count()), (None, chunk.null_count()));
    match chunk.column().physical_type() {
        PhysicalType::INT32 => Statistics::Int32(
            of(range, exact, |key| key as i32).with_backwards_compatible_min_max(true),
        ),
        PhysicalType::FLOAT => {
            Statistics::Float(of(range, floats, as_f32).with_nan_count(Some(nans)))
        }
        PhysicalType::DOUBLE => {
            Statistics::Double(of(range, floats, as_f64).with_nan_count(Some(nans)))
        }
        _ => Statistics::Int64(of(range, exact, |key| key).with_backwards_compatible_min_max(true)),
    }
}
