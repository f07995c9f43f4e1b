//! Holds what the log says of a file, and what the table asks of every row, against the rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Datum, RecordBatch, Scalar};
use arrow::compute::cast;
use arrow::compute::kernels::cmp::{gt, lt};
use arrow::error::ArrowError;
use futures::TryStreamExt;

use super::{IF_BROKEN, IF_MISDESCRIBED, cause, damage};
use crate::engine::file_scan::FileScan;
use crate::engine::layout::leaf_values;
use crate::error::{ErrorKind, Result};
use crate::format::action::DataFile;
use crate::format::cast::{Rejection, Strings, brief, check_not_null, convert};
use crate::format::definition::Definition;
use crate::format::schema::Leaf;
use crate::format::stats::{ColumnStats, NullCounts, comparable_floats, has_bounds};
use crate::format::stats_json::has_wide_bounds;
use crate::log::audit::Damage;
use crate::log::file_rows::FileRows;
use crate::log::file_set::FileSet;
use crate::log::snapshot::Snapshot;
use crate::ops::rules::Rules;

pub(super) struct ValueCheck {
    table: Snapshot,
    /// So that a NULL where none may be is read, and can be named.
    relaxed: Arc<Definition>,
    rules: Option<Rules>,
    leaves: Vec<Leaf>,
}

type Compare = fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>;

/// How `values` contradict the bounds of their file.
fn outside_bounds(values: &ArrayRef, stats: &ColumnStats) -> Result<Option<String>> {
    let numbers = comparable_floats(values);
    if numbers.null_count() > values.null_count() && stats.nan_count.iter().eq([Some(0)]) {
        return Ok(Some("has NaN, but the log says that it has none".into()));
    }
    for (bound, is_beyond, word) in
        [(&stats.min, lt as Compare, "minimum"), (&stats.max, gt, "maximum")]
    {
        let limit = Scalar::new(cast(bound, numbers.data_type())?);
        let beyond = is_beyond(&numbers, &limit)?;
        if beyond.true_count() > 0
            && let Some(row) = beyond.iter().position(|is| is == Some(true))
        {
            return Ok(Some(format!(
                "has {}, but the log gives {} as its {word}",
                brief(values, row),
                brief(bound, 0)
            )));
        }
    }
    Ok(None)
}

impl ValueCheck {
    pub fn new(table: &Snapshot) -> Result<Self> {
        let definition = table.definition();
        let mut leaves = definition.data_schema.leaves();
        leaves
            .retain(|leaf| !leaf.data_type.is_nested() && leaf.data_type != crate::DataType::Void);
        let rules = match Rules::of(definition) {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                tracing::warn!("{error}; the constraints are not checked");
                None
            }
            rules => rules?,
        };
        Ok(Self { table: table.clone(), relaxed: Arc::new(definition.relaxed()?), rules, leaves })
    }

    fn check_rules(&self, batch: &RecordBatch) -> Result<(), Rejection> {
        for (field, values) in self.table.schema().fields.iter().zip(batch.columns()) {
            if field.data_type != field.data_type.relaxed() {
                convert(values, &field.data_type, &field.name, Strings::Keep)?;
            }
            if !field.nullable {
                check_not_null(values, None, &field.name)?;
            }
        }
        self.rules.iter().try_for_each(|rules| rules.check_stored(batch))
    }

    pub async fn check(&self, file: &Arc<DataFile>) -> Result<Option<Damage>> {
        let stats = FileSet::of(vec![file.clone()])
            .stats(&self.leaves, NullCounts::Everywhere, &self.relaxed)
            .await?;
        let misdescribed = |leaf: &Leaf, fault| {
            Ok(Some(damage(
                &file.path,
                format!("column '{}' {fault}", leaf.path.join(".")),
                IF_MISDESCRIBED,
            )))
        };
        let scan = FileScan::of_all_columns(
            self.table.storage(),
            &self.relaxed,
            vec![FileRows::live(file.clone())],
        );
        let (mut batches, mut nulls) = (scan.in_order().await?, vec![0; self.leaves.len()]);
        loop {
            let batch = match batches.try_next().await {
                Ok(Some(batch)) => batch,
                Ok(None) => break,
                Err(error)
                    if error.kind() == ErrorKind::Io && !error.message().contains("panicked") =>
                {
                    return Err(error);
                }
                Err(error) => return Ok(Some(damage(&file.path, cause(&error), IF_BROKEN))),
            };
            if let Err(Rejection { error, .. }) = self.check_rules(&batch) {
                return Ok(Some(damage(
                    &file.path,
                    cause(&error),
                    "update or delete such rows, or drop the constraint",
                )));
            }
            for ((leaf, stats), nulls) in self.leaves.iter().zip(&stats.columns).zip(&mut nulls) {
                let values = leaf_values(&batch, &leaf.path)?;
                *nulls += values.null_count() as i64;
                if has_bounds(&leaf.data_type)
                    && let Some(fault) = outside_bounds(&values, stats)?
                {
                    return misdescribed(leaf, fault);
                }
            }
        }
        // Writers disagree on how to count the NULLs of a struct's fields.
        let counted = self
            .leaves
            .iter()
            .zip(&stats.columns)
            .zip(nulls)
            .filter(|((leaf, _), _)| leaf.path.len() == 1);
        for ((leaf, stats), nulls) in counted {
            let is_wrong = |said: &i64| {
                if has_wide_bounds(file) { *said == 0 && nulls > 0 } else { *said != nulls }
            };
            if let Some(said) = stats.null_count.iter().flatten().find(is_wrong) {
                return misdescribed(leaf, format!("has {nulls} NULLs, but the log says {said}"));
            }
        }
        Ok(None)
    }
}
