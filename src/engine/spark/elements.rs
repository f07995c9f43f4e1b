//! One element of an array or a map: `a[0]`, `element_at` and their lenient forms.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array, make_comparator};
use arrow::compute::{SortOptions, cast, take};
use arrow::datatypes::DataType as ArrowType;
use datafusion::logical_expr::ScalarUDF;

use super::builtin::{function, longs};
use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
enum First {
    Zero,
    /// And a negative index counts from the end.
    One,
}

pub(super) fn subscript() -> Arc<ScalarUDF> {
    function("subscript", 2..=2, element_type, |values| element(values, First::Zero, false))
}

pub(super) fn all() -> [Arc<ScalarUDF>; 3] {
    [
        function("get", 2..=2, element_type, |values| element(values, First::Zero, true)),
        function("element_at", 2..=2, element_type, |values| element(values, First::One, false)),
        function("try_element_at", 2..=2, element_type, |values| element(values, First::One, true)),
    ]
}

fn element_type(types: &[ArrowType]) -> Result<ArrowType> {
    match &types[0] {
        ArrowType::Null => Ok(ArrowType::Null),
        ArrowType::List(item) | ArrowType::LargeList(item) | ArrowType::FixedSizeList(item, _) => {
            Ok(item.data_type().clone())
        }
        ArrowType::Map(entry, _) if let ArrowType::Struct(parts) = entry.data_type() => {
            Ok(parts[1].data_type().clone())
        }
        _ => Err(Error::invalid("it takes an array or a map")),
    }
}

fn element(arguments: &[ArrayRef], first: First, is_lenient: bool) -> Result<ArrayRef> {
    let (container, rows) = (&arguments[0], 0..arguments[0].len());
    if let Some(maps) = container.as_map_opt() {
        let keys = cast(&arguments[1], maps.key_type())?;
        let (compare, offsets) =
            (make_comparator(maps.keys(), &keys, SortOptions::default())?, maps.value_offsets());
        let entry = |row: usize| {
            (offsets[row] as usize..offsets[row + 1] as usize)
                .find(|entry| maps.is_valid(row) && compare(*entry, row).is_eq())
        };
        return Ok(take(
            maps.values(),
            &rows.map(|row| entry(row).map(|at| at as u64)).collect::<UInt64Array>(),
            None,
        )?);
    }
    let item = element_type(&[container.data_type().clone()])?;
    let (lists, indices) =
        (cast(container, &ArrowType::new_list(item, true))?, longs(&arguments[1])?);
    let lists = lists.as_list::<i32>();
    let position = |row: usize| {
        if lists.is_null(row) || indices.is_null(row) {
            return Ok(None);
        }
        let (index, length) = (indices.value(row), i64::from(lists.value_length(row)));
        let from_zero = if first == First::Zero {
            index
        } else if index < 0 {
            length + index
        } else {
            index - 1
        };
        match (0..length).contains(&from_zero) {
            true => Ok(Some(lists.value_offsets()[row] as u64 + from_zero as u64)),
            false if is_lenient && (first, index) != (First::One, 0) => Ok(None),
            false => Err(Error::invalid(format!(
                "the index {index} is outside an array of {length}; get and try_element_at give NULL there, and count from 0 and 1"
            ))),
        }
    };
    Ok(take(lists.values(), &rows.map(position).collect::<Result<UInt64Array>>()?, None)?)
}
