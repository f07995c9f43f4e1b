//! The join of a merge's source with the table, and the marks that it leaves on both.

use std::collections::HashMap;

use arrow::array::BooleanArray;

use super::keys::{MAX_LISTED_KEYS, SourceKeys, ambiguous};
use super::source_rows::SourceRows;
use crate::commit::staged::Staged;
use crate::engine::condition::{Condition, JoinKey};
use crate::engine::fragment::Sql;
use crate::error::Result;
use crate::format::deletion_vector::Positions;
use crate::ops::change::clause::{Action, Clause};
use crate::ops::change::decide::{Candidates, Observer};
use crate::ops::change::row_changes::{RowId, by_file};
use crate::ops::change::scope::{Names, Scope};
use crate::ops::change::source_chunk::{SourceChunk, place_of};

pub(super) struct Join {
    pub on: Sql,
    pub condition: Condition,
    keys: Vec<JoinKey>,
    has_few_keys: bool,
    /// Whether one chunk is likely to match only a small part of the table.
    is_selective: bool,
}

impl Join {
    pub async fn new(scope: &mut Scope, on: Sql, source: &SourceRows) -> Result<Self> {
        let condition = scope.condition(&on, Some(&source.no_rows()?)).await?;
        let keys = condition.join_keys(scope.snapshot.definition(), &scope.planner.state)?;
        let has_few_keys = source.len <= MAX_LISTED_KEYS;
        Ok(Self {
            on,
            condition,
            keys,
            has_few_keys,
            is_selective: has_few_keys || source.is_chunked(),
        })
    }

    /// What follows FROM for the pairs of rows that meet `on`.
    pub fn pairs(&self, names: &Names, on: &Sql) -> Sql {
        // DataFusion plans subqueries only in WHERE.
        let template =
            if self.condition.has_subquery { "? CROSS JOIN ? WHERE ?" } else { "? JOIN ? ON ?" };
        Sql::fill(template, [&names.source_table(), &names.target_table(), on])
    }

    /// Records what `chunk` may match as read, and joins the two. If pairs are not needed it gives
    /// only the matched source rows: a key with few values could make billions of pairs.
    pub async fn candidates<'a>(
        &self,
        scope: &mut Scope,
        staged: &mut Staged,
        chunk: &'a SourceChunk,
        needs_pairs: bool,
    ) -> Result<Candidates<'a>> {
        let keys = SourceKeys::of(&self.keys, chunk, self.has_few_keys)?;
        let predicate = scope.predicate(&self.condition)?.and(keys.predicate.clone());
        let files = staged.read(&scope.snapshot, predicate).await?.files();
        let target = keys.narrow(&scope.snapshot, files).await?;
        let filter = if self.is_selective { keys.filter(scope)? } else { None };
        let on = Sql::all([self.on.clone()].into_iter().chain(filter));
        let (names, has_target) = (&scope.names, needs_pairs || self.condition.has_subquery);
        let from = match has_target {
            true => self.pairs(names, &on),
            false => Sql::fill(
                "? LEFT SEMI JOIN ? ON ?",
                [&names.source_table(), &names.target_table(), &on],
            ),
        };
        Ok(Candidates { from, target, has_target, source: Some(chunk) })
    }
}

/// The matched rows of each file.
pub(super) type MatchedRows = HashMap<usize, Positions>;

/// Which rows the join of one chunk has paired.
pub(super) struct Matches<'a> {
    join: &'a Join,
    chunk: &'a SourceChunk,
    source: Vec<Vec<bool>>,
    target: Option<&'a mut MatchedRows>,
    /// Deleting a row twice is not ambiguous.
    allows_repeats: bool,
}

impl<'a> Matches<'a> {
    /// `clauses` are those for matched rows. The table's rows are marked only if there is a `target`.
    pub fn new(
        join: &'a Join,
        chunk: &'a SourceChunk,
        clauses: &[Clause],
        target: Option<&'a mut MatchedRows>,
    ) -> Self {
        let source = chunk.batches.iter().map(|batch| vec![false; batch.num_rows()]).collect();
        let allows_repeats =
            matches!(clauses, [Clause { condition: None, action: Action::Delete }]);
        Self { join, chunk, source, target, allows_repeats }
    }

    pub fn unmatched_source(&self) -> Result<SourceChunk> {
        let unmatched =
            |rows: &Vec<bool>| rows.iter().map(|matched| !matched).collect::<BooleanArray>();
        self.chunk.only(self.source.iter().map(unmatched))
    }
}

impl Observer for Matches<'_> {
    fn saw(&mut self, target: &[RowId], source: &[u64]) {
        source
            .iter()
            .map(|id| place_of(*id))
            .for_each(|(batch, row)| self.source[batch][row] = true);
        if let Some(matched) = &mut self.target {
            by_file(target).for_each(|(file, rows)| *matched.entry(file).or_default() |= rows);
        }
    }

    fn changed_twice(&mut self, source_row: u64) -> Result<()> {
        if self.allows_repeats {
            Ok(())
        } else {
            Err(ambiguous(&self.join.keys, self.chunk, source_row))
        }
    }
}
