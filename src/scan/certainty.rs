//! Finds the files in which every row meets a predicate, so that none has to be read.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};

use super::predicate::{Column, PartitionFilter, Predicate};
use super::prune::Pruner;
use crate::error::Result;
use crate::format::action::DataFile;
use crate::format::definition::Definition;
use crate::format::value::Value;
use crate::log::replay::LiveFiles;

/// Splits `files` into those whose rows all meet `predicate`, and the others.
pub(crate) async fn split_covered(
    files: Vec<Arc<DataFile>>,
    predicate: &Predicate,
    definition: &Arc<Definition>,
) -> Result<(Vec<Arc<DataFile>>, Vec<Arc<DataFile>>)> {
    let pruner = Pruner::new(other_than(predicate, true), definition.clone())?;
    let (others, _) = pruner.keep(LiveFiles::all(files.clone())).await?;
    let doubtful: HashSet<_> = others.iter().map(|file| &file.path).collect();
    Ok((files.into_iter().filter(|file| !doubtful.contains(&file.path)).collect(), others))
}

/// True for at least the rows for which `predicate` is not `outcome`, which includes NULL.
fn other_than(predicate: &Predicate, outcome: bool) -> Predicate {
    let opposite = || if outcome { !predicate.clone() } else { predicate.clone() };
    let each = |all: &[Predicate]| all.iter().map(|one| other_than(one, outcome)).collect();
    // Writers disagree on how to count the NULLs of a struct's fields.
    let is_plain = |column: &Column, values: &[Value]| {
        column.path.len() == 1 && !values.contains(&Value::Null)
    };
    let or_null = |column: &Column| opposite().or(column.clone().is_null());
    match predicate {
        Predicate::Constant(value) => Predicate::Constant(*value != outcome),
        Predicate::Not(inner) => other_than(inner, !outcome),
        Predicate::And(all) if outcome => Predicate::Or(each(all)),
        Predicate::Or(all) if !outcome => Predicate::Or(each(all)),
        Predicate::And(all) | Predicate::Or(all) => Predicate::And(each(all)),
        Predicate::IsNull(column) if is_plain(column, &[]) => opposite(),
        Predicate::Compare(column, _, value) if is_plain(column, std::slice::from_ref(value)) => {
            or_null(column)
        }
        Predicate::In(column, values) if is_plain(column, values) => or_null(column),
        Predicate::StartsWith(column, _) if is_plain(column, &[]) => or_null(column),
        Predicate::Partitions(filter) => {
            Predicate::Partitions(Arc::new(OtherThan(filter.clone(), outcome)))
        }
        _ => Predicate::Constant(true),
    }
}

#[derive(Debug)]
struct OtherThan(Arc<dyn PartitionFilter>, bool);

impl fmt::Display for OtherThan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}) IS NOT {}", self.0, self.1)
    }
}

impl PartitionFilter for OtherThan {
    fn evaluate(&self, partitions: &RecordBatch) -> Result<BooleanArray> {
        Ok(self.0.evaluate(partitions)?.iter().map(|answer| Some(answer != Some(self.1))).collect())
    }
}
