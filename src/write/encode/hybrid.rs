//! Parquet's mix of runs and bit packing, for dictionary indexes and levels.

use arrow::buffer::BooleanBuffer;

use super::bit_pack::{BLOCK, bit_width, pack, put_varint};

/// Indexes are 16 bits wide, and one value stays free to mark an empty slot.
pub(super) const MAX_DICTIONARY_ENTRIES: usize = u16::MAX as usize;

/// The bits per index into a dictionary of this size. Some readers mishandle a width of zero.
pub(super) fn index_width(entries: usize) -> usize {
    bit_width(entries.saturating_sub(1) as u64).max(1)
}

/// Appends the body of a dictionary-encoded page.
pub(super) fn put_indexes(indexes: &[u16], width: usize, out: &mut Vec<u8>) {
    out.push(width as u8);
    put_runs(indexes, width, out);
}

/// Runs are only looked for in whole blocks, which keeps both this and a reader's decoding free of
/// branches on single values.
fn put_runs(indexes: &[u16], width: usize, out: &mut Vec<u8>) {
    let constant =
        |block: &[u16]| block.iter().fold(0, |bits, index| bits | (index ^ block[0])) == 0;
    let mut rest = indexes;
    while let Some(&first) = rest.first() {
        let repeated: usize = rest
            .chunks(BLOCK)
            .take_while(|block| block[0] == first && constant(block))
            .map(<[_]>::len)
            .sum();
        if repeated > 0 {
            put_varint((repeated as u64) << 1, out);
            out.extend_from_slice(&first.to_le_bytes()[..width.div_ceil(8)]);
            rest = &rest[repeated..];
            continue;
        }
        let mixed: usize =
            rest.chunks(BLOCK).take_while(|block| !constant(block)).map(<[_]>::len).sum();
        let groups = mixed.div_ceil(8);
        put_varint((groups as u64) << 1 | 1, out);
        let end = out.len() + groups * width;
        for block in rest[..mixed].chunks(BLOCK) {
            let mut values = [0; BLOCK];
            values.iter_mut().zip(block).for_each(|(value, index)| *value = (*index).into());
            pack(&values, width, out);
        }
        out.truncate(end);
        rest = &rest[mixed..];
    }
}

fn with_length(out: &mut Vec<u8>, put: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    put(out);
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Appends a nested column's levels of one kind, unless they can only be zero.
pub(super) fn put_levels(levels: &[u16], highest: i16, out: &mut Vec<u8>) {
    if highest > 0 {
        with_length(out, |out| put_runs(levels, bit_width(highest as u64), out));
    }
}

/// Appends the definition levels of a page of a nullable column that is not nested.
pub(super) fn put_validity(
    rows: usize,
    present: usize,
    validity: Option<BooleanBuffer>,
    out: &mut Vec<u8>,
) {
    with_length(out, |out| match validity.filter(|_| present > 0 && present < rows) {
        // Arrow's bitmap is already the levels, packed at one bit each.
        Some(validity) => {
            put_varint((rows.div_ceil(8) as u64) << 1 | 1, out);
            out.extend_from_slice(&validity.sliced()[..rows.div_ceil(8)]);
        }
        None => {
            put_varint((rows as u64) << 1, out);
            out.push((present > 0).into());
        }
    })
}
