//! Resolves a predicate's names and types against a table, and pushes NOT down to the leaves.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::{concat, filter, is_not_null, sort};

use super::predicate::{Column, Comparison, PartitionFilter, Predicate};
use crate::error::{Error, Result};
use crate::format::cast::{self, Strings};
use crate::format::definition::Definition;
use crate::format::evolution::convertible;
use crate::format::schema::{DataType, Leaf};
use crate::format::stats::comparable_floats;
use crate::format::text::after_prefix;
use crate::format::value::Value;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operand {
    /// By position among the table's partition columns.
    Partition(usize),
    /// By position in [`Binder::leaves`].
    Stats(usize),
    /// By position among the table's [derivations](super::generated::derivations).
    Derived(usize),
}

/// What a file's values must allow for one of its rows to meet a predicate.
pub(super) enum Test {
    Always,
    Never,
    Compare(Operand, Comparison, ArrayRef),
    /// The values are sorted.
    In(Operand, ArrayRef),
    NotIn(Operand, ArrayRef),
    IsNull(Operand),
    IsNotNull(Operand),
    All(Vec<Test>),
    Any(Vec<Test>),
    /// The filter must give this answer.
    Partitions(Arc<dyn PartitionFilter>, bool),
}

impl Test {
    /// Whether this test, or one within it, passes `check`.
    pub fn any(&self, check: &impl Fn(&Test) -> bool) -> bool {
        match self {
            Self::All(tests) | Self::Any(tests) => tests.iter().any(|test| test.any(check)),
            _ => check(self),
        }
    }

    pub fn operand(&self) -> Option<Operand> {
        match self {
            Self::Compare(operand, ..)
            | Self::In(operand, _)
            | Self::NotIn(operand, _)
            | Self::IsNull(operand)
            | Self::IsNotNull(operand) => Some(*operand),
            _ => None,
        }
    }
}

pub(super) struct Binder<'a> {
    pub definition: &'a Definition,
    /// The columns whose statistics the tests need.
    pub leaves: Vec<Leaf>,
    /// If set, no statistics are used, and this column gets its bounds from that derivation.
    pub derived: Option<(Leaf, usize)>,
}

impl Binder<'_> {
    /// The test for `predicate` to give `outcome`, as opposed to the other outcome or NULL.
    pub fn bind(&mut self, predicate: &Predicate, outcome: bool) -> Result<Test> {
        Ok(match predicate {
            Predicate::Constant(value) if *value != outcome => Test::Never,
            Predicate::Constant(_) | Predicate::Opaque(_) => Test::Always,
            Predicate::Not(inner) => self.bind(inner, !outcome)?,
            Predicate::And(all) => self.combine(all, outcome, outcome)?,
            Predicate::Or(all) => self.combine(all, outcome, !outcome)?,
            Predicate::Partitions(filter) => Test::Partitions(filter.clone(), outcome),
            Predicate::IsNull(column) => match self.resolve(column)? {
                (None, _) => Test::Always,
                (Some(operand), _) if outcome => Test::IsNull(operand),
                (Some(operand), _) => Test::IsNotNull(operand),
            },
            Predicate::Compare(column, comparison, value) => {
                let comparison = if outcome { *comparison } else { comparison.negated() };
                match self.operands(column, std::slice::from_ref(value))? {
                    _ if *value == Value::Null => Test::Never,
                    Some((operand, value)) => Test::Compare(operand, comparison, value),
                    None => Test::Always,
                }
            }
            Predicate::In(column, values) => match self.operands(column, values)? {
                _ if !outcome && values.contains(&Value::Null) => Test::Never,
                _ if !outcome && values.is_empty() => Test::Always,
                Some((operand, values)) if outcome => Test::In(operand, values),
                Some((operand, values)) => Test::NotIn(operand, values),
                None => Test::Always,
            },
            Predicate::InArray(column, values) => {
                let present = filter(values, &is_not_null(values)?)?;
                match self.operands_of(column, vec![present])? {
                    Some((operand, values)) if outcome => Test::In(operand, values),
                    _ => Test::Always,
                }
            }
            Predicate::StartsWith(column, prefix) => {
                let data_type = self.resolve(column)?.1;
                if data_type != DataType::String {
                    return Err(Error::invalid(format!(
                        "column '{column}' is {data_type}, so it has no prefix"
                    )));
                }
                let mut range = vec![column.clone().gt_eq(prefix.as_str())];
                range.extend(after_prefix(prefix).map(|end| column.clone().lt(end)));
                self.bind(&Predicate::And(range), outcome)?
            }
        })
    }

    fn combine(
        &mut self,
        predicates: &[Predicate],
        outcome: bool,
        needs_all: bool,
    ) -> Result<Test> {
        let tests = predicates
            .iter()
            .map(|predicate| self.bind(predicate, outcome))
            .collect::<Result<Vec<_>>>()?;
        let always = |test: &Test| matches!(test, Test::Always);
        Ok(match needs_all {
            true if !tests.iter().all(always) => Test::All(tests),
            false if !tests.iter().any(always) => Test::Any(tests),
            _ => Test::Always,
        })
    }

    /// Where the column's bounds come from, if it can have any, and its type.
    fn resolve(&mut self, column: &Column) -> Result<(Option<Operand>, DataType)> {
        let leaf = self.definition.schema.resolve(&column.path)?;
        let data_type = leaf.data_type.clone();
        let operand = match self.definition.partition_index(&leaf.path[0]) {
            Some(index) => Some(Operand::Partition(index)),
            None if data_type.is_nested() || data_type == DataType::Void => None,
            None if let Some((source, index)) = &self.derived => {
                (*source == leaf).then_some(Operand::Derived(*index))
            }
            None => Some(Operand::Stats(
                self.leaves.iter().position(|known| *known == leaf).unwrap_or_else(|| {
                    self.leaves.push(leaf);
                    self.leaves.len() - 1
                }),
            )),
        };
        Ok((operand, data_type))
    }

    /// The column, and the values that are not NULL, sorted and in the column's type. `None` if a
    /// value has no exact counterpart in that type, as with 2.5 and an integer column.
    fn operands(
        &mut self,
        column: &Column,
        values: &[Value],
    ) -> Result<Option<(Operand, ArrayRef)>> {
        let present = values.iter().filter(|value| **value != Value::Null);
        self.operands_of(column, present.map(Value::to_array).collect())
    }

    fn operands_of(
        &mut self,
        column: &Column,
        arrays: Vec<ArrayRef>,
    ) -> Result<Option<(Operand, ArrayRef)>> {
        let (operand, data_type) = self.resolve(column)?;
        if data_type == DataType::Void {
            return Ok(None);
        }
        let mut converted = vec![arrow::array::new_empty_array(&data_type.to_arrow())];
        for run in arrays.chunk_by(|a, b| a.data_type() == b.data_type()) {
            let run = join(run)?;
            let from = DataType::from_arrow(run.data_type())?;
            if from != DataType::String && !convertible(&from, &data_type) {
                return Err(Error::invalid(format!(
                    "column '{column}' is {data_type}; it cannot be compared with a {from}"
                )));
            }
            match cast::convert(&run, &data_type, &column.to_string(), Strings::Convert) {
                // A write takes the double 0.1 for the float 0.1, but they do not compare as equal.
                Ok(array)
                    if data_type == DataType::Float
                        && from != DataType::String
                        && as_doubles(&array)? != as_doubles(&run)? =>
                {
                    return Ok(None);
                }
                Ok(array) => converted.push(array),
                Err(rejection) if from == DataType::String => return Err(rejection.error),
                Err(_) => return Ok(None),
            }
        }
        let values = comparable_floats(&join(&converted)?);
        // What is NULL now was NaN, which no bound says anything about.
        match operand.filter(|_| values.null_count() == 0) {
            Some(operand) => Ok(Some((operand, sort(&values, None)?))),
            None => Ok(None),
        }
    }
}

fn as_doubles(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(arrow::compute::cast(array, &DataType::Double.to_arrow())?)
}

fn join(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}
