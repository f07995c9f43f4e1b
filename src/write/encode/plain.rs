//! Column chunks of booleans and of wide decimals, for which no other encoding would save much.

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Decimal128Type;
use parquet::basic::Encoding;
use parquet::file::statistics::Statistics;

use super::chunk::{Chunk, EncodedChunk, PAGE_ROWS};
use crate::error::Result;

pub(super) fn booleans(mut chunk: Chunk, arrays: &[ArrayRef]) -> Result<EncodedChunk> {
    let mut values = BooleanBufferBuilder::new(chunk.value_count());
    for array in arrays.iter().map(|array| array.as_boolean()) {
        match array.null_count() {
            0 => values.append_buffer(array.values()),
            _ => array.iter().flatten().for_each(|value| values.append(value)),
        }
    }
    let values = values.finish();
    let range_of = |values: &BooleanBuffer| {
        let set = values.count_set_bits();
        (!values.is_empty()).then_some((set == values.len(), set > 0))
    };
    for span in chunk.spans(PAGE_ROWS) {
        let page = values.slice(span.values.start, span.values.len());
        let bounds = range_of(&page).map(|(min, max)| (vec![min.into()], vec![max.into()]));
        let bytes = page.len().div_ceil(8);
        chunk.add_page(&span, bounds, bytes, |out| out.extend_from_slice(&page.sliced()[..bytes]));
    }
    let ((min, max), nulls) = (range_of(&values).unzip(), chunk.null_count());
    chunk.finish(Encoding::PLAIN, Statistics::boolean(min, max, None, Some(nulls), false))
}

pub(super) fn wide_decimals(mut chunk: Chunk, arrays: &[ArrayRef]) -> Result<EncodedChunk> {
    let mut values = Vec::with_capacity(chunk.value_count());
    for array in arrays {
        values.extend(array.as_primitive::<Decimal128Type>().iter().flatten());
    }
    let width = chunk.column().type_length() as usize;
    let put = |value: &i128, out: &mut Vec<u8>| {
        out.extend_from_slice(&value.to_be_bytes()[size_of::<i128>() - width..])
    };
    let bounds_of = |values: &[i128]| {
        let mut bounds = (Vec::new(), Vec::new());
        put(values.iter().min()?, &mut bounds.0);
        put(values.iter().max()?, &mut bounds.1);
        Some(bounds)
    };
    for span in chunk.spans(PAGE_ROWS) {
        let page = &values[span.values.clone()];
        chunk.add_page(&span, bounds_of(page), page.len() * width, |out| {
            page.iter().for_each(|value| put(value, out))
        });
    }
    let (min, max) = bounds_of(&values).map(|(min, max)| (min.into(), max.into())).unzip();
    let statistics =
        Statistics::fixed_len_byte_array(min, max, None, Some(chunk.null_count()), false);
    chunk.finish(Encoding::PLAIN, statistics)
}
