//! Column chunks of strings and binary values.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayAccessor, ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::{DataType, Int32Type};
use hashbrown::HashTable;
use parquet::basic::Encoding;
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::chunk::{Bounds, Chunk, EncodedChunk, PAGE_ROWS};
use super::hybrid::{self, MAX_DICTIONARY_ENTRIES, index_width};
use crate::error::Result;
use crate::format::text::{after_prefix, same_bytes};

/// Snappy compresses in blocks of this size, so larger pages would only slow lookups down.
const PAGE_BYTES: usize = 64 << 10;
/// A lookup reads the whole dictionary.
const MAX_DICTIONARY_BYTES: usize = 1 << 20;
const MAX_BOUND_BYTES: usize = 64;

type Range<'a> = (&'a [u8], &'a [u8]);

/// Whether the first values repeat so little that building a dictionary is wasted work.
pub(super) fn looks_unique(row: usize, distinct: usize) -> bool {
    const SAMPLE_ROWS: usize = 4096;
    row == SAMPLE_ROWS && distinct > SAMPLE_ROWS * 31 / 32
}

/// Calls `visit` with each value that is not NULL, until it gives `None`.
fn each_value<'a>(
    array: &'a dyn Array,
    mut visit: impl FnMut(&'a [u8]) -> Option<()>,
) -> Option<()> {
    fn of<'a, T: AsRef<[u8]> + ?Sized + 'a>(
        array: impl ArrayAccessor<Item = &'a T>,
        visit: &mut impl FnMut(&'a [u8]) -> Option<()>,
    ) -> Option<()> {
        match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => {
                nulls.valid_indices().try_for_each(|row| visit(array.value(row).as_ref()))
            }
            None => (0..array.len()).try_for_each(|row| visit(array.value(row).as_ref())),
        }
    }

    match array.data_type() {
        DataType::Utf8 => of(array.as_string::<i32>(), &mut visit),
        DataType::Utf8View => of(array.as_string_view(), &mut visit),
        DataType::Binary => of(array.as_binary::<i32>(), &mut visit),
        DataType::BinaryView => of(array.as_binary_view(), &mut visit),
        _ => {
            let dictionary =
                array.as_dictionary::<Int32Type>().downcast_dict::<arrow::array::StringArray>();
            of(dictionary.expect("a conformed dictionary holds strings"), &mut visit)
        }
    }
}

struct Dictionary<'a> {
    entries: Vec<&'a [u8]>,
    bytes: usize,
    limit: usize,
    lookup: HashTable<u16>,
    hasher: foldhash::fast::RandomState,
}

impl<'a> Dictionary<'a> {
    /// The dictionary and an index for each value, unless there are too many distinct ones.
    fn build(arrays: &'a [ArrayRef], values: usize) -> Option<(Self, Vec<u16>)> {
        let limit = (values / 2).min(MAX_DICTIONARY_ENTRIES);
        let mut dictionary = Self {
            entries: Vec::new(),
            bytes: 0,
            limit,
            lookup: HashTable::new(),
            hasher: Default::default(),
        };
        let mut indexes = Vec::with_capacity(values);
        for array in arrays {
            match array.as_dictionary_opt::<Int32Type>() {
                Some(coded) if coded.values().len() <= array.len() && array.null_count() == 0 => {
                    dictionary.translate(
                        coded.values().as_string(),
                        coded.keys().values(),
                        &mut indexes,
                    )?;
                }
                _ if let Some(strings) = array.as_string_view_opt() => {
                    dictionary.take_views(strings, &mut indexes)?
                }
                _ => each_value(array, |value| {
                    indexes.push(dictionary.index_of(value)?);
                    (!looks_unique(indexes.len(), dictionary.entries.len())).then_some(())
                })?,
            }
        }
        (values > 0).then_some((dictionary, indexes))
    }

    /// Takes in an Arrow dictionary's keys, looking each of its values up only once.
    fn translate(
        &mut self,
        values: &'a arrow::array::StringArray,
        keys: &[i32],
        indexes: &mut Vec<u16>,
    ) -> Option<()> {
        const UNSEEN: u16 = u16::MAX;
        let mut translated = vec![UNSEEN; values.len()];
        let start = indexes.len();
        indexes.resize(start + keys.len(), 0);
        for (index, &key) in indexes[start..].iter_mut().zip(keys) {
            let slot = &mut translated[key as usize];
            if *slot == UNSEEN {
                *slot = self.index_of(values.value(key as usize).as_bytes())?;
            }
            *index = *slot;
        }
        Some(())
    }

    /// Equal views are equal strings, and those that came from a dictionary have equal views.
    fn take_views(&mut self, strings: &'a StringViewArray, indexes: &mut Vec<u16>) -> Option<()> {
        const SLOT_BITS: u32 = 8;
        let (views, mut recent) = (strings.views(), [(u128::MAX, 0); 1 << SLOT_BITS]);
        let mut take = |row: usize| {
            let view = views[row];
            let mixed = ((view >> 64) as u64 ^ view as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            let slot = &mut recent[(mixed >> (u64::BITS - SLOT_BITS)) as usize];
            if slot.0 != view {
                *slot = (view, self.index_of(strings.value(row).as_bytes())?);
            }
            indexes.push(slot.1);
            (!looks_unique(indexes.len(), self.entries.len())).then_some(())
        };
        match strings.nulls() {
            Some(nulls) => nulls.valid_indices().try_for_each(take),
            None => (0..strings.len()).try_for_each(&mut take),
        }
    }

    #[inline]
    fn index_of(&mut self, value: &'a [u8]) -> Option<u16> {
        let hash = self.hasher.hash_one(value);
        match self.lookup.find(hash, |&index| same_bytes(self.entries[usize::from(index)], value)) {
            Some(&index) => Some(index),
            None => self.add(hash, value),
        }
    }

    #[cold]
    fn add(&mut self, hash: u64, value: &'a [u8]) -> Option<u16> {
        self.bytes += 4 + value.len();
        if self.entries.len() == self.limit || self.bytes > MAX_DICTIONARY_BYTES {
            return None;
        }
        let index = self.entries.len() as u16;
        self.entries.push(value);
        self.lookup.insert_unique(hash, index, |&index| {
            self.hasher.hash_one(self.entries[usize::from(index)])
        });
        Some(index)
    }
}

/// `a < b`, which the first eight bytes mostly decide.
#[inline]
fn sorts_before(a: &[u8], b: &[u8]) -> bool {
    match (a.first_chunk::<8>(), b.first_chunk::<8>()) {
        (Some(x), Some(y)) if x != y => u64::from_be_bytes(*x) < u64::from_be_bytes(*y),
        _ => a < b,
    }
}

fn widen<'a>((min, max): Range<'a>, (low, high): Range<'a>) -> Range<'a> {
    (
        if sorts_before(low, min) { low } else { min },
        if sorts_before(max, high) { high } else { max },
    )
}

fn put_plain(values: &[&[u8]], out: &mut Vec<u8>) {
    for value in values {
        out.extend_from_slice(&(value.len() as u32).to_le_bytes());
        out.extend_from_slice(value);
    }
}

fn plain_bytes(values: &[&[u8]]) -> usize {
    values.iter().map(|value| 4 + value.len()).sum()
}

/// Bounds of limited length that still enclose the range, and are UTF-8 if it is.
fn shortened((min, max): Range) -> Bounds {
    fn prefix(value: &[u8]) -> &[u8] {
        let starts_character = |&at: &usize| value.get(at).is_none_or(|byte| byte & 0xC0 != 0x80);
        &value[..(0..=MAX_BOUND_BYTES.min(value.len())).rfind(starts_character).unwrap_or(0)]
    }

    let above = |prefix: &[u8]| match std::str::from_utf8(prefix) {
        Ok(text) => after_prefix(text).map(String::into_bytes),
        Err(_) => prefix
            .iter()
            .rposition(|byte| *byte < u8::MAX)
            .map(|at| [&prefix[..at], &[prefix[at] + 1]].concat()),
    };
    let upper = if max.len() > MAX_BOUND_BYTES { above(prefix(max)) } else { None };
    (prefix(min).to_vec(), upper.unwrap_or_else(|| max.to_vec()))
}

pub(super) fn encode(mut chunk: Chunk, arrays: &[ArrayRef]) -> Result<EncodedChunk> {
    let (encoding, page_ranges) = match Dictionary::build(arrays, chunk.value_count()) {
        Some((dictionary, indexes)) => (
            Encoding::RLE_DICTIONARY,
            add_dictionary_pages(&mut chunk, dictionary.entries, indexes),
        ),
        None => (Encoding::PLAIN, add_plain_pages(&mut chunk, arrays)),
    };
    let range = page_ranges.into_iter().reduce(widen);
    let (min, max) = range.map(shortened).unzip();
    let (min_is_exact, max_is_exact) =
        (range.map(|r| r.0) == min.as_deref(), range.map(|r| r.1) == max.as_deref());
    let statistics = ValueStatistics::new(
        min.map(ByteArray::from),
        max.map(ByteArray::from),
        chunk.distinct_count(),
        Some(chunk.null_count()),
        false,
    )
    .with_min_is_exact(min_is_exact && range.is_some())
    .with_max_is_exact(max_is_exact && range.is_some());
    chunk.finish(encoding, Statistics::ByteArray(statistics))
}

fn add_dictionary_pages<'a>(
    chunk: &mut Chunk,
    entries: Vec<&'a [u8]>,
    mut indexes: Vec<u16>,
) -> Vec<Range<'a>> {
    // With the dictionary sorted, a page's bounds are those of its indexes.
    let mut order: Vec<u16> = (0..entries.len() as u16).collect();
    order.sort_unstable_by_key(|&index| entries[usize::from(index)]);
    let mut ranks = vec![0; entries.len()];
    order.iter().zip(0..).for_each(|(&index, rank)| ranks[usize::from(index)] = rank);
    indexes.iter_mut().for_each(|index| *index = ranks[usize::from(*index)]);
    let sorted: Vec<_> = order.iter().map(|&index| entries[usize::from(index)]).collect();

    let (width, mut ranges) = (index_width(sorted.len()), Vec::new());
    for span in chunk.spans(PAGE_ROWS) {
        let page = &indexes[span.values.clone()];
        let (low, high) = page
            .iter()
            .fold((u16::MAX, 0), |(low, high), &index| (low.min(index), high.max(index)));
        let range =
            (!page.is_empty()).then(|| (sorted[usize::from(low)], sorted[usize::from(high)]));
        chunk.add_page(&span, range.map(shortened), page.len() * width / 8, |out| {
            hybrid::put_indexes(page, width, out)
        });
        ranges.extend(range);
    }
    let mut dictionary = Vec::with_capacity(plain_bytes(&sorted));
    put_plain(&sorted, &mut dictionary);
    chunk.set_dictionary(dictionary, sorted.len());
    ranges
}

fn add_plain_pages<'a>(chunk: &mut Chunk, arrays: &'a [ArrayRef]) -> Vec<Range<'a>> {
    let mut values = Vec::with_capacity(chunk.value_count());
    for array in arrays {
        each_value(array, |value| {
            values.push(value);
            Some(())
        });
    }
    let mean_bytes = plain_bytes(&values) / values.len().max(1);
    let mut ranges = Vec::new();
    for span in chunk.spans((PAGE_BYTES / mean_bytes.max(1)).clamp(1, PAGE_ROWS)) {
        let page = &values[span.values.clone()];
        let range = page.iter().map(|value| (*value, *value)).reduce(widen);
        chunk.add_page(&span, range.map(shortened), plain_bytes(page), |out| put_plain(page, out));
        ranges.extend(range);
    }
    ranges
}
