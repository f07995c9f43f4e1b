//! Finds the rows of the table that a merge's source matches, reading only the key columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::{Int64Type, UInt64Type};
use datafusion::common::{Column, JoinType};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::{LogicalPlanBuilder, ident};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::source_rows::{SourceRows, key_column};
use crate::engine::batches::Batches;
use crate::engine::file_scan::{FILE_INDEX, ROW_INDEX};
use crate::engine::provider::Provider;
use crate::engine::session;
use crate::error::{Error, Result};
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

pub(super) struct Matcher<'a> {
    pub snapshot: &'a Snapshot,
    pub candidates: &'a [Arc<DataFile>],
    pub source: &'a SourceRows,
}

impl Matcher<'_> {
    /// Each matched row of the table with its source row, in the table's order. A second source
    /// row is an error at once: a key with few values would otherwise give billions of pairs.
    pub async fn pairs(&self) -> Result<Vec<Match>> {
        let mut batches = self.join(JoinType::Inner, &[SOURCE_ROW, FILE_INDEX, ROW_INDEX]).await?;
        let (mut matches, mut seen) =
            (Vec::<Match>::new(), vec![Vec::<bool>::new(); self.candidates.len()]);
        while let Some(batch) = batches.try_next().await? {
            let rows = batch.column(2).as_primitive::<Int64Type>().values();
            for ((source_row, file), &row) in
                positions(&batch, 0).zip(positions(&batch, 1)).zip(rows)
            {
                let (found, seen) = (Match { file, row: row as u64, source_row }, &mut seen[file]);
                seen.resize(seen.len().max(row as usize + 1), false);
                if std::mem::replace(&mut seen[row as usize], true) {
                    return Err(self.ambiguous(&found, &matches));
                }
                matches.push(found);
            }
        }
        matches.sort_unstable();
        Ok(matches)
    }

    /// The source rows that match some row of the table.
    pub async fn source_rows(&self) -> Result<Vec<usize>> {
        let batches: Vec<_> =
            self.join(JoinType::LeftSemi, &[SOURCE_ROW]).await?.try_collect().await?;
        Ok(batches.iter().flat_map(|batch| positions(batch, 0)).collect())
    }

    fn ambiguous(&self, found: &Match, earlier: &[Match]) -> Error {
        let other = earlier.iter().find(|other| (other.file, other.row) == (found.file, found.row));
        let other = other.expect("the row was seen").source_row;
        Error::invalid(format!(
            "rows {} and {} of the source both have the key {}, so the update is ambiguous; keep \
             one row per key",
            other.min(found.source_row) + 1,
            other.max(found.source_row) + 1,
            self.source.describe_key(other)
        ))
    }

    async fn join(
        &self,
        join_type: JoinType,
        columns: &[&str],
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let Self { snapshot, candidates, source } = *self;
        if candidates.is_empty() {
            return Ok(stream::empty().boxed());
        }
        let (mut source_keys, mut next_row) = (Vec::new(), 0);
        for batch in &source.batches {
            let rows: ArrayRef = Arc::new(UInt64Array::from_iter_values(
                next_row..next_row + batch.num_rows() as u64,
            ));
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
            LogicalPlanBuilder::scan("target", provider_as_source(Arc::new(target)), None)?
                .build()?;
        let keys_of = |side: &str| {
            source.keys.iter().map(|key| Column::new(Some(side), key)).collect::<Vec<_>>()
        };
        let plan =
            LogicalPlanBuilder::scan("source", provider_as_source(Arc::new(source_keys)), None)?
                .join(target, join_type, (keys_of("source"), keys_of("target")), None)?
                .project(columns.iter().copied().map(ident))?
                .build()?;

        let mut state = session::state(snapshot.storage().options.memory_limit)?;
        // The source is in memory already, so it is the side to build the hash table from.
        state.config_mut().options_mut().optimizer.join_reordering = false;
        Ok(Batches::execute(&state, &plan).await?.boxed())
    }
}

fn positions(batch: &RecordBatch, column: usize) -> impl Iterator<Item = usize> {
    batch
        .column(column)
        .as_primitive::<UInt64Type>()
        .values()
        .iter()
        .map(|position| *position as usize)
}
