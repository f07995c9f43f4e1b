//! A column of few different strings as a dictionary, which is quicker to build and to write.

use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Int32Builder, StringArray};
use foldhash::{HashMap, HashSet};

const SAMPLE: usize = 256;
const SLOT_BITS: u32 = 8;

/// Whether the first cells are mostly repeats.
pub(super) fn are_many<'a>(cells: impl Iterator<Item = Option<&'a str>>) -> bool {
    let sample: Vec<_> = cells.take(SAMPLE).collect();
    sample.len() == SAMPLE && sample.into_iter().collect::<HashSet<_>>().len() <= SAMPLE / 8
}

/// With its length, this is all of a text of up to 16 bytes.
#[inline(always)]
fn ends(text: &[u8]) -> [u64; 2] {
    if let (Some(first), Some(last)) = (text.first_chunk(), text.last_chunk()) {
        return [*first, *last].map(u64::from_le_bytes);
    }
    match (text, text.first_chunk(), text.last_chunk()) {
        (_, Some(first), Some(last)) => [*first, *last].map(|half| u32::from_le_bytes(half).into()),
        (&[first, .., last] | &[first @ last], ..) => {
            [u64::from(first) << 8 | u64::from(last), text[text.len() / 2].into()]
        }
        _ => [0, 0],
    }
}

pub(super) fn dictionary<'a>(cells: impl ExactSizeIterator<Item = Option<&'a str>>) -> ArrayRef {
    let (mut keys, mut values) = (Int32Builder::with_capacity(cells.len()), Vec::<&str>::new());
    let (mut known, mut recent) = (HashMap::default(), [([0, 0], usize::MAX, 0); 1 << SLOT_BITS]);
    for cell in cells {
        let Some(text) = cell else {
            keys.append_null();
            continue;
        };
        let ends = ends(text.as_bytes());
        let mixed = (ends[0] ^ ends[1].rotate_left(29)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let slot = &mut recent[(mixed >> (u64::BITS - SLOT_BITS)) as usize];
        if (slot.0, slot.1) != (ends, text.len())
            || (text.len() > 16 && values[slot.2 as usize] != text)
        {
            let key = *known.entry(text).or_insert_with(|| {
                values.push(text);
                values.len() as i32 - 1
            });
            *slot = (ends, text.len(), key);
        }
        keys.append_value(slot.2);
    }
    Arc::new(DictionaryArray::new(keys.finish(), Arc::new(StringArray::from(values))))
}
