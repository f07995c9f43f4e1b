//! Finds the rows that a merge changes, joining one chunk of the source at a time.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::{Map, Value as Json};

use super::join::{Join, MatchedRows, Matches};
use super::scd2::History;
use super::source_rows::{SourceRows, converted, in_pieces};
use super::when::{Case, MergeClause};
use super::{MERGE, Request, columns, events};
use crate::commit::staged::Staged;
use crate::engine::fragment::Sql;
use crate::error::Result;
use crate::format::definition::Definition;
use crate::format::schema::{DataType, Schema, same_name};
use crate::log::file_rows::{FileRows, Rows};
use crate::log::snapshot::Snapshot;
use crate::ops::change::clause::Clause;
use crate::ops::change::decide::{Candidates, Decider};
use crate::ops::change::row_changes::RowChanges;
use crate::ops::change::scope::Scope;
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
    /// Kept if each row alone tells whether the attempt read it.
    last_attempt: Option<Attempt>,
}

/// The merge on one version of the table.
struct Attempt {
    scope: Scope,
    source: Arc<Loaded>,
    join: Join,
    /// What follows FROM for the rows that a NOT MATCHED BY SOURCE clause may take.
    unmatched_candidates: Option<Sql>,
    is_deterministic: bool,
}

impl MergeFinder {
    pub fn new(request: Request, input: Input) -> Self {
        Self { request, input, source: None, last_attempt: None }
    }

    /// `None` for an upsert of no rows, whose columns do not matter: an empty file has none.
    async fn load(
        request: &Request,
        mut source: Source,
        snapshot: &Snapshot,
    ) -> Result<Option<Loaded>> {
        let table = snapshot.schema();
        table.require_all(&request.keys).map_err(|error| error.context("cannot merge"))?;
        if request.is_upsert() && source.is_empty().await? {
            return Ok(None);
        }
        // An empty list of batches has no schema.
        let given = source.schema.clone()?;
        given.check_distinct("")?;
        let given = if given.fields.is_empty() { table } else { &given };
        let given = columns::spelled_as(given.relaxed(), table);
        given
            .require_all(&request.keys)
            .map_err(|error| error.context("cannot merge the source"))?;
        if let Some(events) = &request.events {
            return events.load(request, source, given, snapshot).await.map(Some);
        }
        let (star, options) =
            (columns::star(request, table, &given, &[])?, &snapshot.storage().options);
        // Compared in a common type, a key could match another that is merely close.
        let is_key = |name: &str| request.keys.iter().any(|key| same_name(key, name));
        let given = columns::typed_as(
            &given,
            &columns::evolved(request, snapshot, &star, None)?.schema,
            is_key,
        );
        let batches = in_pieces(converted(source.batches, &given, source.strings), options);
        let rows = SourceRows::keep(batches, (given, source.strings), true, options).await?;
        Ok(Some(Loaded { rows_read: rows.len, rows, star, has_only_deletes: false }))
    }

    fn join_condition(&self, table: &Definition) -> Sql {
        let Request { names, keys, condition, events, .. } = &self.request;
        let equal = |key: &String| {
            let (stored, given) = (&names.of_target(key), &names.of_source(key));
            let partition = table.partition_fields.iter().find(|field| same_name(&field.name, key));
            if events.is_some() {
                // A key has one row, even if part of the key is NULL.
                Sql::fill("? <=> ?", [stored, given])
            } else if partition.is_some_and(|field| field.data_type == DataType::String) {
                // An empty partition value is stored as NULL. The second half is for pruning.
                Sql::fill(
                    "coalesce(?, '') = ? AND (? <=> nullif(?, ''))",
                    [stored, given, stored, given],
                )
            } else {
                Sql::fill("? = ?", [stored, given])
            }
        };
        Sql::all(keys.iter().map(equal).chain(condition.clone()))
    }
}

impl Finder for MergeFinder {
    fn operation(&self) -> &'static str {
        MERGE
    }

    fn source_rows(&self) -> u64 {
        self.source.as_ref().map_or(0, |source| source.rows_read)
    }

    fn find<'a>(
        &'a mut self,
        snapshot: &'a Snapshot,
        staged: &'a mut Staged,
    ) -> BoxFuture<'a, Result<RowChanges>> {
        Box::pin(async move {
            if let Some(source) = self.input.take_for(Some(snapshot)).await? {
                self.source = None;
                self.source = Self::load(&self.request, source, snapshot).await?.map(Arc::new);
            }
            self.input.record_reads(staged, snapshot).await?;
            let (Some(source), request) = (self.source.clone(), &self.request) else {
                self.last_attempt = None;
                return Ok(RowChanges::new(snapshot.storage(), snapshot.definition()));
            };
            let keeps_history = request.keeps_history();
            let sequence = source.rows.columns.field(events::SEQUENCE).filter(|_| keeps_history);
            let sequence = sequence.map(|field| &field.data_type);
            let definition = columns::evolved(request, snapshot, &source.star, sequence)?;
            staged.definition = definition.clone();
            let binding = Binding {
                names: &request.names,
                before: snapshot.schema(),
                after: &definition.schema,
                source: &source.rows.columns,
                star: &source.star,
                evolves: request.merge_schema,
            };

            let mut scope = Scope::new(&request.names, snapshot)?;
            let mut clauses = request.clauses.clone();
            if let Some(events) = &request.events {
                // Events are compared with the stored rows in the new columns too.
                scope.definition = definition.clone();
                clauses = events.clauses(request, &source, &definition.schema);
            }
            let join =
                Join::new(&mut scope, self.join_condition(&definition), &source.rows).await?;
            staged.parameters = parameters(&join.on, &clauses);
            let is_deterministic = join.condition.is_deterministic;
            let mut attempt = Attempt {
                scope,
                source: source.clone(),
                join,
                unmatched_candidates: None,
                is_deterministic,
            };
            let mut changes = RowChanges::new(snapshot.storage(), &definition);
            match keeps_history {
                true => {
                    attempt
                        .extend(
                            History::new(request, &source, binding, snapshot.storage().now_ms())?,
                            staged,
                            &mut changes,
                        )
                        .await?
                }
                false => attempt.decide(&clauses, binding, staged, &mut changes).await?,
            }

            attempt.scope.record_subquery_reads(staged).await?;
            let reads_every_row =
                self.input.reads_own_table() || attempt.scope.reads_whole_target();
            self.last_attempt = (attempt.is_deterministic && !reads_every_row).then_some(attempt);
            Ok(changes)
        })
    }

    fn reads_any(&mut self, rows: Vec<FileRows>) -> BoxFuture<'_, Result<bool>> {
        Box::pin(async move {
            let Some(Attempt { scope, source, join, unmatched_candidates, .. }) =
                &mut self.last_attempt
            else {
                return Ok(true);
            };
            if let Some(candidates) = unmatched_candidates
                && scope.any(candidates, rows.clone(), None).await?
            {
                return Ok(true);
            }
            for chunk in source.rows.chunks() {
                if scope
                    .any(&join.pairs(&scope.names, &join.on), rows.clone(), Some(&chunk?))
                    .await?
                {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }
}

impl Attempt {
    async fn extend(
        &mut self,
        history: History,
        staged: &mut Staged,
        changes: &mut RowChanges,
    ) -> Result<()> {
        for chunk in self.source.rows.chunks() {
            let chunk = &history.dated(chunk?)?;
            let pairs = self.join.candidates(&mut self.scope, staged, chunk, true).await?;
            history.extend(&mut self.scope, &pairs.from, chunk, pairs.target, changes).await?;
        }
        Ok(())
    }

    async fn decide(
        &mut self,
        clauses: &[MergeClause],
        binding: Binding<'_>,
        staged: &mut Staged,
        changes: &mut RowChanges,
    ) -> Result<()> {
        let [matched, not_matched, by_source] = Case::ALL.map(|case| case.among(clauses));
        let (on_match, on_no_match) =
            (Decider::bind(&matched, binding)?, Decider::bind(&not_matched, binding)?);
        let mut matched_rows = (!by_source.is_empty()).then(MatchedRows::new);
        for chunk in self.source.rows.chunks() {
            let (chunk, scope) = (&chunk?, &mut self.scope);
            let needs_pairs = !matched.is_empty() || matched_rows.is_some();
            let candidates = self.join.candidates(scope, staged, chunk, needs_pairs).await?;
            let mut matches = Matches::new(&self.join, chunk, &matched, matched_rows.as_mut());
            on_match.decide(scope, candidates, changes, &mut matches).await?;
            if !not_matched.is_empty() {
                let unmatched = matches.unmatched_source()?;
                on_no_match
                    .decide(
                        scope,
                        Candidates::of_source(binding.names, &unmatched),
                        changes,
                        &mut (),
                    )
                    .await?;
            }
        }
        let Some(matched_rows) = matched_rows else { return Ok(()) };
        self.decide_unmatched(&by_source, binding, matched_rows, staged, changes).await
    }

    /// Runs the NOT MATCHED BY SOURCE `clauses`.
    async fn decide_unmatched(
        &mut self,
        clauses: &[Clause],
        binding: Binding<'_>,
        mut matched_rows: MatchedRows,
        staged: &mut Staged,
        changes: &mut RowChanges,
    ) -> Result<()> {
        let (scope, table) = (&mut self.scope, binding.names.target_table());
        let taken = Sql::any(clauses.iter().map(Clause::condition_or_true));
        let condition = scope.condition(&taken, None).await;
        let condition =
            condition.map_err(|error| error.context("in WHEN NOT MATCHED BY SOURCE"))?;
        let files = staged.read(&scope.snapshot, scope.predicate(&condition)?).await?.files();
        let unmatched = |file| {
            let matched = matched_rows.remove(&changes.enlist(&file)).unwrap_or_default();
            FileRows { file, rows: Rows::LiveExcept(matched) }
        };
        let target = files.into_iter().map(unmatched).collect();
        let filtered = self.unmatched_candidates.insert(Sql::fill("? WHERE ?", [&table, &taken]));
        self.is_deterministic &= condition.is_deterministic;
        // A random condition must be drawn only once.
        let from = if condition.is_deterministic { filtered.clone() } else { table };
        let candidates = Candidates::of_target(from, target);
        Decider::bind(clauses, binding)?.decide(scope, candidates, changes, &mut ()).await
    }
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
