//! Finds the rows of the table that a merge's source matches, reading only the key columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::{Int64Type, UInt64Type};
use datafusion::common::{Column, JoinType};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::{LogicalPlanBuilder, ident};
use futures::TryStreamExt;

use super::source_rows::{SourceRows, key_column};
use crate::engine::batches::Batches;
use crate::engine::file_scan::{FILE_INDEX, ROW_INDEX};
use crate::engine::provider::Provider;
use crate::engine::session;
use crate::error::Result;
use crate::format::action::DataFile;
use crate::log::snapshot::Snapshot;

const SOURCE_ROW: &str = "__lakebed_source_row";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Match {
    /// By position among the candidates.
    pub file: usize,
    pub row: u64,
    pub source_row: usize,
}

/// Every pair of a row in `candidates` and a source row with the same key, in the table's order.
pub(super) async fn find(
    snapshot: &Snapshot,
    candidates: &[Arc<DataFile>],
    source: &SourceRows,
) -> Result<Vec<Match>> {
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let (mut source_keys, mut next_row) = (Vec::new(), 0);
    for batch in &source.batches {
        let rows: ArrayRef =
            Arc::new(UInt64Array::from_iter_values(next_row..next_row + batch.num_rows() as u64));
        next_row += batch.num_rows() as u64;
        let keys =
            source.keys.iter().map(|key| (key.as_str(), key_column(batch, key).clone(), true));
        source_keys.push(RecordBatch::try_from_iter_with_nullable(
            keys.chain([(SOURCE_ROW, rows, false)]),
        )?);
    }
    let source_keys = MemTable::try_new(source_keys[0].schema(), vec![source_keys])?;
    let target = Provider::new(snapshot.clone()).with_row_identity(candidates.to_vec());
    let target =
        LogicalPlanBuilder::scan("target", provider_as_source(Arc::new(target)), None)?.build()?;
    let keys_of =
        |side: &str| source.keys.iter().map(|key| Column::new(Some(side), key)).collect::<Vec<_>>();
    let plan = LogicalPlanBuilder::scan("source", provider_as_source(Arc::new(source_keys)), None)?
        .join(target, JoinType::Inner, (keys_of("source"), keys_of("target")), None)?
        .project([FILE_INDEX, ROW_INDEX, SOURCE_ROW].map(ident))?
        .build()?;

    let mut state = session::state(snapshot.storage().options.memory_limit)?;
    // The source is in memory already, so it is the side to build the hash table from.
    state.config_mut().options_mut().optimizer.join_reordering = false;
    let (mut pairs, mut matches) = (Batches::execute(&state, &plan).await?, Vec::new());
    while let Some(batch) = pairs.try_next().await? {
        let unsigned =
            |column: usize| batch.column(column).as_primitive::<UInt64Type>().values().iter();
        let rows = batch.column(1).as_primitive::<Int64Type>().values();
        matches.extend(unsigned(0).zip(rows).zip(unsigned(2)).map(|((file, row), source_row)| {
            Match { file: *file as usize, row: *row as u64, source_row: *source_row as usize }
        }));
    }
    matches.sort_unstable();
    Ok(matches)
}
