//! Parquet's `DELTA_BINARY_PACKED` encoding of integers.

use super::bit_pack::{BLOCK, bit_width, pack, put_varint};

/// Longer miniblocks than the usual 32 decode faster, for a slightly larger size.
const MINIBLOCK: usize = 2 * BLOCK;
const MINIBLOCKS: usize = 4;
const DELTAS_PER_BLOCK: usize = MINIBLOCK * MINIBLOCKS;

/// Whether no difference of differences overflows the type. The format lets them wrap around, but
/// readers disagree about that.
pub(super) fn is_safe(min: i64, max: i64, type_bytes: usize) -> bool {
    bit_width(max.abs_diff(min)) <= type_bytes * 8 - 2
}

fn put_zigzag(value: i64, out: &mut Vec<u8>) {
    put_varint(((value << 1) ^ (value >> 63)) as u64, out);
}

/// Appends `values`, whose range must be [safe](is_safe).
pub(super) fn encode(values: &[i64], out: &mut Vec<u8>) {
    for number in [DELTAS_PER_BLOCK, MINIBLOCKS, values.len()] {
        put_varint(number as u64, out);
    }
    put_zigzag(values.first().copied().unwrap_or(0), out);
    let mut deltas = [0u64; DELTAS_PER_BLOCK];
    for start in (1..values.len()).step_by(DELTAS_PER_BLOCK) {
        let count = DELTAS_PER_BLOCK.min(values.len() - start);
        let mut least = i64::MAX;
        for ((delta, value), previous) in
            deltas.iter_mut().zip(&values[start..]).zip(&values[start - 1..])
        {
            least = least.min(value - previous);
            *delta = (value - previous) as u64;
        }
        deltas[..count].iter_mut().for_each(|delta| *delta = delta.wrapping_sub(least as u64));
        deltas[count..].fill(0);

        put_zigzag(least, out);
        let miniblocks = deltas.as_chunks::<MINIBLOCK>().0;
        let widths: [u8; MINIBLOCKS] = std::array::from_fn(|index| {
            bit_width(miniblocks[index].iter().fold(0, |bits, delta| bits | delta)) as u8
        });
        out.extend_from_slice(&widths);
        for (miniblock, width) in miniblocks.iter().zip(widths) {
            miniblock
                .as_chunks::<BLOCK>()
                .0
                .iter()
                .for_each(|block| pack(block, width.into(), out));
        }
    }
}

/// The encoded size of `values` in bytes, going by a few samples.
pub(super) fn estimate_bytes(values: &[i64]) -> usize {
    const SAMPLES: usize = 8;
    let (mut encoded, mut sampled) = (Vec::new(), 0);
    for part in values.chunks(values.len().div_ceil(SAMPLES).max(DELTAS_PER_BLOCK + 1)) {
        let sample = &part[..part.len().min(DELTAS_PER_BLOCK + 1)];
        encode(sample, &mut encoded);
        sampled += sample.len();
    }
    encoded.len() * values.len() / sampled.max(1)
}
