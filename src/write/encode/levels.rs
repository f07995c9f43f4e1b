//! Takes a nested column apart into Parquet's leaf columns, each with the levels that rebuild it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};

use crate::error::{Error, Result};
use crate::format::nested::{visible_elements, visible_member};

/// An entry for each value at one place in a column, and for each NULL or empty list above it.
#[derive(Clone)]
pub(super) struct Levels {
    /// How many of the fields on the way are there: not NULL, or not empty.
    pub definition: Vec<u16>,
    /// Which of the lists on the way it continues. Zero starts a row.
    pub repetition: Vec<u16>,
    /// The definition level of a value.
    deepest: u16,
    /// The entries from this definition level up have a position in the arrays, if only as a NULL.
    stored_from: u16,
    lists: u16,
}

impl Levels {
    fn of_rows(rows: usize) -> Self {
        let zeros = vec![0; rows];
        Self { definition: zeros.clone(), repetition: zeros, deepest: 0, stored_from: 0, lists: 0 }
    }

    pub fn values_in(&self, entries: Range<usize>) -> usize {
        self.definition[entries].iter().filter(|level| **level == self.deepest).count()
    }

    pub fn rows_in(&self, entries: Range<usize>) -> usize {
        self.repetition[entries].iter().filter(|level| **level == 0).count()
    }

    /// The first entry from `at` on that starts a row, or else their end.
    pub fn row_start(&self, at: usize) -> usize {
        at + self.repetition[at..].iter().take_while(|level| **level > 0).count()
    }

    /// `arrays` must also be NULL wherever the structs that hold them are.
    fn enter_nullable(&mut self, arrays: &[ArrayRef]) {
        let (levels, stored_from) = (self.definition.iter_mut(), self.stored_from);
        self.deepest += 1;
        if arrays.iter().all(|array| array.null_count() == 0) {
            return levels.for_each(|level| *level += u16::from(*level >= stored_from));
        }
        let mut stored = levels.filter(|level| **level >= stored_from);
        for array in arrays {
            for (row, level) in (0..array.len()).zip(stored.by_ref()) {
                *level += u16::from(array.nulls().is_none_or(|nulls| nulls.is_valid(row)));
            }
        }
    }

    /// A list that is NULL must have no elements.
    fn of_elements(&self, offsets: &[OffsetBuffer<i32>]) -> Self {
        let elements: usize = offsets.iter().map(|own| own[own.len() - 1] as usize).sum();
        let (deepest, lists, most) =
            (self.deepest + 1, self.lists + 1, self.definition.len() + elements);
        let (mut definition, mut repetition) = (vec![deepest; most], vec![lists; most]);
        let (mut lengths, mut at) = (offsets.iter().flat_map(OffsetBuffer::lengths), 0);
        for (&defined, &repeated) in self.definition.iter().zip(&self.repetition) {
            let length = if defined >= self.stored_from { lengths.next().unwrap_or(0) } else { 0 };
            (definition[at], repetition[at]) = (defined + u16::from(length > 0), repeated);
            at += length.max(1);
        }
        definition.truncate(at);
        repetition.truncate(at);
        Self { definition, repetition, deepest, stored_from: deepest, lists }
    }
}

type Visit<'a> = dyn FnMut(Levels, &[ArrayRef]) -> Result<()> + 'a;

/// Calls `visit` with the levels and the values of each leaf of `column` in turn.
pub(super) fn each_leaf(column: &Field, arrays: &[ArrayRef], visit: &mut Visit) -> Result<()> {
    let rows = arrays.iter().map(|array| array.len()).sum();
    descend(column, arrays, Levels::of_rows(rows), visit)
}

fn descend(
    field: &Field,
    arrays: &[ArrayRef],
    mut levels: Levels,
    visit: &mut Visit,
) -> Result<()> {
    if field.is_nullable() {
        levels.enter_nullable(arrays);
    }
    match field.data_type() {
        DataType::Struct(fields) => fields.iter().enumerate().try_for_each(|(at, member)| {
            let parents = arrays.iter().map(|array| array.as_struct());
            let arrays = parents.map(|parent| visible_member(parent, parent.column(at)));
            descend(member, &arrays.collect::<Result<Vec<_>>>()?, levels.clone(), visit)
        }),
        DataType::List(element) | DataType::Map(element, _) => {
            let (offsets, arrays): (Vec<_>, Vec<_>) =
                arrays.iter().map(elements_of).collect::<Result<_>>()?;
            descend(element, &arrays, levels.of_elements(&offsets), visit)
        }
        _ => {
            let values: usize = arrays.iter().map(|own| own.len() - own.null_count()).sum();
            if values != levels.values_in(0..levels.definition.len()) {
                return Err(Error::invalid(format!("its {} cannot be NULL", field.name())));
            }
            visit(levels, arrays)
        }
    }
}

fn elements_of(array: &ArrayRef) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
    if let Some(map) = array.as_map_opt() {
        let entries: ArrayRef = Arc::new(map.entries().clone());
        return visible_elements(map.offsets(), map.nulls(), &entries);
    }
    let list = array.as_list::<i32>();
    visible_elements(list.offsets(), list.nulls(), list.values())
}
