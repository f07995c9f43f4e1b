//! Finds the rows that a merge changes, joining one chunk of the source at a time.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::BooleanArray;
use async_trait::async_trait;
use serde_json::{Map, Value as Json};

use super::keys::{MAX_LISTED_KEYS, SourceKeys, ambiguous};
use super::scd2::History;
use super::source_rows::{SourceRows, converted, in_pieces};
use super::when::{Case, MergeClause};
use super::{MERGE, Request, columns, events};
use crate::commit::staged::Staged;
use crate::engine::condition::JoinKey;
use crate::engine::fragment::Sql;
use crate::error::{Error, Result};
use crate::format::deletion_vector::Positions;
use crate::format::schema::Schema;
use crate::log::file_rows::{FileRows, Rows};
use crate::log::snapshot::Snapshot;
use crate::ops::change::clause::{Action, Clause};
use crate::ops::change::decide::{Candidates, Decider, Observer};
use crate::ops::change::row_changes::{RowChanges, RowId, by_file};
use crate::ops::change::scope::Scope;
use crate::ops::change::source_chunk::{SourceChunk, place_of};
use crate::ops::change::statement::Finder;
use crate::ops::change::values::Binding;
use crate::ops::input::Input;
use crate::ops::json_list;
use crate::write::source::Source;

/// The source, ready to join.
pub(super) struct Loaded {
    pub rows: SourceRows,
    /// The columns that `*` stands for.
    pub star: Schema,
    /// Before change events were reduced to those that count.
    pub rows_read: u64,
    pub has_only_deletes: bool,
}

pub(super) struct MergeFinder {
    request: Request,
    input: Input,
    source: Option<Arc<Loaded>>,
    /// Of the last attempt, if each row alone told whether that attempt read it.
    row_test: Option<RowTest>,
}

struct RowTest {
    scope: Scope,
    /// What follows FROM for the matched rows, and for those that NOT MATCHED BY SOURCE may take.
    joined: Sql,
    by_source: Option<Sql>,
}

/// Which rows the join has paired.
struct Matches<'a> {
    chunk: &'a SourceChunk,
    keys: &'a [JoinKey],
    source: Vec<Vec<bool>>,
    /// By file, if they are wanted.
    target: Option<&'a mut HashMap<usize, Positions>>,
    /// Deleting a row twice is not ambiguous.
    allows_repeats: bool,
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
        if self.allows_repeats { Ok(()) } else { Err(ambiguous(self.keys, self.chunk, source_row)) }
    }
}

impl MergeFinder {
    pub fn new(request: Request, input: Input) -> Self {
        Self { request, input, source: None, row_test: None }
    }

    async fn load(request: &Request, source: Source, snapshot: &Snapshot) -> Result<Loaded> {
        let table = snapshot.schema();
        // An empty list of batches has no schema.
        let given = source.schema.clone()?;
        given.check_distinct("")?;
        let given = if given.fields.is_empty() { table } else { &given };
        let given = columns::spelled_as(given.relaxed(), table);
        table.require_all(&request.keys).map_err(|error| error.context("cannot merge"))?;
        given
            .require_all(&request.keys)
            .map_err(|error| error.context("cannot merge the source"))?;
        if let Some(events) = &request.events {
            return events.load(request, source, given, snapshot).await;
        }
        let (star, options) =
            (columns::star(request, table, &given, &[])?, &snapshot.storage().options);
        let batches = in_pieces(converted(source.batches, &given, source.strings), options);
        let rows = SourceRows::keep(batches, (given, source.strings), true, options).await?;
        Ok(Loaded { rows_read: rows.len, rows, star, has_only_deletes: false })
    }

    fn join_condition(&self) -> Sql {
        let Request { names, keys, condition, events, .. } = &self.request;
        // A key has one row, even if part of the key is NULL.
        let template = if events.is_some() { "? <=> ?" } else { "? = ?" };
        let equal = keys
            .iter()
            .map(|key| Sql::fill(template, [&names.of_target(key), &names.of_source(key)]));
        Sql::all(equal.chain(condition.clone()))
    }
}

#[async_trait]
impl Finder for MergeFinder {
    fn operation(&self) -> &'static str {
        MERGE
    }

    fn source_rows(&self) -> u64 {
        self.source.as_ref().map_or(0, |source| source.rows_read)
    }

    async fn find(&mut self, snapshot: &Snapshot, staged: &mut Staged) -> Result<RowChanges> {
        if let Some(source) = self.input.take_for(Some(snapshot)).await? {
            self.source = None;
            self.source = Some(Arc::new(Self::load(&self.request, source, snapshot).await?));
        }
        let (source, request) =
            (self.source.clone().expect("the first attempt loads it"), &self.request);
        let (names, keeps_history) =
            (&request.names, request.events.as_ref().is_some_and(|e| e.keeps_history));
        let sequence = source.rows.columns.field(events::SEQUENCE).filter(|_| keeps_history);
        staged.definition = columns::evolved(
            request,
            snapshot.definition(),
            &source.star,
            sequence.map(|f| &f.data_type),
        )?;
        let (definition, mut scope) = (staged.definition.clone(), Scope::new(names, snapshot)?);
        let clauses = match &request.events {
            Some(events) => {
                scope.definition = definition.clone();
                events.clauses(request, &source, &definition.schema)
            }
            None => request.clauses.clone(),
        };
        let binding = Binding {
            names,
            before: snapshot.schema(),
            after: &definition.schema,
            source: &source.rows.columns,
            star: &source.star,
            evolves: request.merge_schema,
        };
        let [matched, not_matched, by_source] = Case::ALL.map(|case| case.among(&clauses));
        let history = keeps_history.then(|| History::new(request, &source, binding)).transpose()?;
        let (on_match, on_no_match) =
            (Decider::bind(&matched, binding)?, Decider::bind(&not_matched, binding)?);

        let on = self.join_condition();
        let condition = scope.condition(&on, Some(&source.rows.no_rows()?)).await?;
        let keys = condition.join_keys(snapshot.definition(), &scope.planner.state)?;
        let tables = [&names.source_table(), &names.target_table(), &on];
        // DataFusion plans subqueries only in WHERE.
        let joined = Sql::fill(
            if condition.has_subquery { "? CROSS JOIN ? WHERE ?" } else { "? JOIN ? ON ?" },
            tables,
        );
        // Without pairs to change, a key with few values need not give billions of them.
        let needs_pairs = !matched.is_empty() || !by_source.is_empty() || condition.has_subquery;
        let from =
            if needs_pairs { joined.clone() } else { Sql::fill("? LEFT SEMI JOIN ? ON ?", tables) };

        let (mut changes, mut matched_rows) =
            (RowChanges::new(snapshot.storage(), &definition), HashMap::new());
        for chunk in source.rows.chunks() {
            let chunk = &chunk?;
            let source_keys = SourceKeys::of(&keys, chunk, source.rows.len <= MAX_LISTED_KEYS)?;
            let predicate = scope.predicate(&condition)?.and(source_keys.predicate.clone());
            let files = staged.read(snapshot, predicate).await?.files();
            let target = source_keys.narrow(snapshot.storage(), files).await?;
            if let Some(history) = &history {
                history.extend(&mut scope, &joined, chunk, target, &mut changes).await?;
                continue;
            }
            let mut matches = Matches {
                chunk,
                keys: &keys,
                source: chunk.batches.iter().map(|batch| vec![false; batch.num_rows()]).collect(),
                target: (!by_source.is_empty()).then_some(&mut matched_rows),
                allows_repeats: matches!(
                    matched[..],
                    [Clause { condition: None, action: Action::Delete }]
                ),
            };
            let pairs = Candidates {
                from: from.clone(),
                target,
                has_target: needs_pairs,
                source: Some(chunk),
            };
            on_match.decide(&mut scope, pairs, &mut changes, &mut matches).await?;
            if !not_matched.is_empty() {
                let unmatched = |rows: &Vec<bool>| {
                    rows.iter().map(|matched| !matched).collect::<BooleanArray>()
                };
                let unmatched = chunk.only(matches.source.iter().map(unmatched))?;
                on_no_match
                    .decide(
                        &mut scope,
                        Candidates::of_source(names, &unmatched),
                        &mut changes,
                        &mut (),
                    )
                    .await?;
            }
        }

        let mut test = RowTest { scope, joined, by_source: None };
        let mut is_deterministic = condition.is_deterministic;
        if !by_source.is_empty() {
            let decider = Decider::bind(&by_source, binding)?;
            let taken = Sql::any(
                by_source
                    .iter()
                    .map(|clause| clause.condition.clone().unwrap_or(Sql::fill("true", []))),
            );
            let (scope, all) = (&mut test.scope, names.target_table());
            let condition = scope.condition(&taken, None).await.map_err(no_source_here)?;
            let files = staged.read(snapshot, scope.predicate(&condition)?).await?.files();
            let unmatched = |file| {
                let matched = matched_rows.remove(&changes.enlist(&file)).unwrap_or_default();
                FileRows { file, rows: Rows::LiveExcept(matched) }
            };
            let target = files.into_iter().map(unmatched).collect();
            // A random condition must be drawn only once.
            let filtered = Sql::fill("? WHERE ?", [&all, &taken]);
            let from = if condition.is_deterministic { filtered.clone() } else { all };
            decider
                .decide(scope, Candidates::of_target(from, target), &mut changes, &mut ())
                .await?;
            is_deterministic &= condition.is_deterministic;
            test.by_source = Some(filtered);
        }

        self.input.record_reads(staged, snapshot).await?;
        test.scope.record_subquery_reads(staged).await?;
        staged.parameters = parameters(&on, &clauses);
        let is_row_by_row =
            is_deterministic && !self.input.reads_own_table() && !test.scope.reads_whole_target();
        self.row_test = is_row_by_row.then_some(test);
        Ok(changes)
    }

    async fn reads_any(&mut self, rows: Vec<FileRows>) -> Result<bool> {
        let (Some(RowTest { scope, joined, by_source }), Some(source)) =
            (&mut self.row_test, &self.source)
        else {
            return Ok(true);
        };
        if let Some(taken) = by_source
            && scope.any(taken, rows.clone(), None).await?
        {
            return Ok(true);
        }
        for chunk in source.rows.chunks() {
            if scope.any(joined, rows.clone(), Some(&chunk?)).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn no_source_here(error: Error) -> Error {
    error.context("in WHEN NOT MATCHED BY SOURCE")
}

/// The merge as the history records it, under the names that Spark uses.
fn parameters(on: &Sql, clauses: &[MergeClause]) -> Vec<(&'static str, String)> {
    let describe = |Clause { condition, action }: Clause| {
        let condition =
            condition.map(|condition| ("predicate".to_owned(), condition.to_string().into()));
        Map::from_iter(
            condition.into_iter().chain([("actionType".to_owned(), action.name().into())]),
        )
    };
    let of =
        |case: Case| Json::from_iter(case.among(clauses).into_iter().map(describe)).to_string();
    vec![
        ("predicate", json_list(&[on.to_string()])),
        ("matchedPredicates", of(Case::Matched)),
        ("notMatchedPredicates", of(Case::NotMatched)),
        ("notMatchedBySourcePredicates", of(Case::NotMatchedBySource)),
    ]
}
