//! The values in structs and lists, without those that Arrow may keep under a NULL.

use arrow::array::{Array, ArrayRef, StructArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{is_null, nullif, take};

use crate::error::Result;

/// A member of `parent`, NULL wherever that is. Arrow's `flatten` panics on a member without a type.
pub(crate) fn visible_member(parent: &StructArray, member: &ArrayRef) -> Result<ArrayRef> {
    if parent.null_count() == 0 {
        return Ok(member.clone());
    }
    Ok(nullif(member, &is_null(parent)?)?)
}

/// The elements that the lists show, without those outside a slice or under a NULL list.
pub(crate) fn visible_elements(
    offsets: &OffsetBuffer<i32>,
    nulls: Option<&NullBuffer>,
    values: &ArrayRef,
) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
    let visible = |list: usize| {
        let shown = nulls.is_none_or(|nulls| nulls.is_valid(list));
        offsets[list] as u32..offsets[list + usize::from(shown)] as u32
    };
    let lists = 0..offsets.len() - 1;
    let compact = OffsetBuffer::<i32>::from_lengths(lists.clone().map(|list| visible(list).len()));
    let (start, count) = (offsets[0] as usize, compact[lists.end] as usize);
    if start + count == offsets[lists.end] as usize {
        return Ok((compact, values.slice(start, count)));
    }
    let indices = UInt32Array::from_iter_values(lists.flat_map(visible));
    Ok((compact, take(values, &indices, None)?))
}
