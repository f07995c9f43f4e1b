//! The bit packing and variable-length integers that Parquet's encodings share.

/// Values that are packed at a time. At any width they fill whole bytes.
pub(super) const BLOCK: usize = 32;

pub(super) fn bit_width(value: u64) -> usize {
    (u64::BITS - value.leading_zeros()) as usize
}

pub(super) fn put_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Appends `values`, which must fit in `width` bits each, lowest bit first.
pub(super) fn pack(values: &[u64; BLOCK], width: usize, out: &mut Vec<u8>) {
    // With the width a constant, every shift and store position is one too.
    macro_rules! with_constant_width {
        ($($constant:literal)*) => {
            match width {
                0 => {}
                $($constant => pack_inline(values, $constant, out),)*
                _ => pack_inline(values, width, out),
            }
        };
    }
    with_constant_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
}

#[inline(always)]
fn pack_inline(values: &[u64; BLOCK], width: usize, out: &mut Vec<u8>) {
    let mut bytes = [0u8; BLOCK * 8 + 8];
    let (mut word, mut filled, mut length) = (0u64, 0, 0);
    for &value in values {
        word |= value << filled;
        filled += width;
        if filled >= 64 {
            bytes[length..length + 8].copy_from_slice(&word.to_le_bytes());
            length += 8;
            filled -= 64;
            word = if filled == 0 { 0 } else { value >> (width - filled) };
        }
    }
    bytes[length..length + 8].copy_from_slice(&word.to_le_bytes());
    out.extend_from_slice(&bytes[..width * BLOCK / 8]);
}
