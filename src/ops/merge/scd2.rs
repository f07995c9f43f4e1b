//! A slowly changing dimension of type 2: an event ends its key's current version, and unless it
//! is a delete starts another.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{is_null, partition, take};
use arrow::datatypes::{Int64Type, UInt64Type};
use datafusion::common::ScalarValue;
use futures::TryStreamExt;

use super::Request;
use super::events::{IS_DELETE, SEQUENCE, agree_in, is_before};
use super::finder::Loaded;
use crate::engine::file_scan::{FILE_INDEX, ROW_INDEX};
use crate::engine::fragment::Sql;
use crate::engine::layout::{engine_schema, to_engine};
use crate::engine::same::same_rows;
use crate::error::{Error, Result};
use crate::format::cast::Strings;
use crate::format::schema::{DataType, Field, Schema, same_name};
use crate::log::file_rows::FileRows;
use crate::ops::change::clause::{Action, Clause, Values};
use crate::ops::change::decide::{Candidates, Decider};
use crate::ops::change::row_changes::{RowChanges, RowId};
use crate::ops::change::scope::Scope;
use crate::ops::change::source_chunk::{SOURCE_ROW, SourceChunk, id_of, place_of};
use crate::ops::change::structs::first_missing;
use crate::ops::change::values::{Binding, needed_of_source};

pub(super) const VALID_FROM: &str = "valid_from";
const VALID_TO: &str = "valid_to";
/// Kept up to date if the table has it.
const IS_CURRENT: &str = "is_current";

/// The rows that the table already has become current versions with no known start.
pub(super) fn add_validity_columns(table: &mut Schema, sequence: &DataType) {
    for name in [VALID_FROM, VALID_TO] {
        if table.field(name).is_none() {
            table.fields.push(Field::new(name, sequence.clone()));
        }
    }
}

/// Refuses a plain upsert into a history, which would overwrite every version of its keys.
pub(super) fn check_is_no_history(table: &Schema, source: &Schema) -> Result<()> {
    let is_lacked = |name| table.field(name).is_some() && source.field(name).is_none();
    match is_lacked(VALID_FROM) && is_lacked(VALID_TO) {
        true => Err(Error::invalid(
            "it keeps a history in valid_from and valid_to, which the source lacks; merge with \
             --scd2, or to overwrite every version of a key use MERGE in SQL",
        )),
        false => Ok(()),
    }
}

/// How an event stands to the stored versions of its key.
#[derive(Clone, Copy, Default)]
struct Standing {
    /// It is older than one of them.
    is_stale: bool,
    /// Against the current version: it has other values, or is later than that one's last event.
    differs: bool,
    is_later: bool,
}

/// The version of a key that is current as its events are applied.
#[derive(Clone, Copy)]
enum Open {
    None,
    /// With the last event that repeated its values.
    Stored(Option<usize>),
    New(NewVersion),
}

/// By its events: the first, the last that repeated that one's values, and the one that ends it.
#[derive(Clone, Copy)]
struct NewVersion {
    first: usize,
    last: usize,
    end: Option<usize>,
}

/// What the events of one batch come to. Events are given by their rows.
#[derive(Default)]
struct Outcome {
    /// Stored versions, with the event that ends each or that repeats it.
    ended: Vec<(RowId, usize)>,
    repeated: Vec<(RowId, usize)>,
    versions: Vec<NewVersion>,
}

pub(super) struct History {
    keys: Vec<String>,
    /// The columns in which a difference makes a new version.
    tracked: Vec<String>,
    /// The table's column for the sequence of each version's last event, if it has one.
    last_event: Option<String>,
    /// The time of this attempt, which stands in for a sequence if there is none.
    now: Option<ScalarValue>,
    star: Schema,
    /// The source's columns, with the validity columns after them.
    version_columns: Arc<Schema>,
    insert: Option<Decider>,
}

impl History {
    pub fn new(request: &Request, source: &Loaded, binding: Binding, now_ms: i64) -> Result<Self> {
        let (events, table) =
            (request.events.as_ref().expect("a history has events"), binding.after);
        let sequence = &binding.source.require(SEQUENCE)?.data_type;
        let mut validity =
            vec![Field::new(VALID_FROM, sequence.clone()), Field::new(VALID_TO, sequence.clone())];
        validity.extend(table.field(IS_CURRENT).map(|_| Field::new(IS_CURRENT, DataType::Boolean)));
        if let Some(Field { name, .. }) = validity.iter().find_map(|f| source.star.field(&f.name)) {
            return Err(Error::invalid(format!(
                "the source has a column '{name}', which scd2 fills in; leave it out with --ignore-columns"
            )));
        }
        let columns =
            source.star.fields.iter().map(|field| binding.source.require(&field.name).cloned());
        let version_columns = Schema::new([columns.collect::<Result<_>>()?, validity].concat());
        let star = Schema::new(
            [&source.star.fields[..], &version_columns.fields[source.star.fields.len()..]].concat(),
        );
        if let Some(name) = first_missing(&needed_of_source(table, &star, true), &star)
            .filter(|_| !source.has_only_deletes)
        {
            return Err(Error::invalid(format!(
                "the source lacks the column '{name}', which each new version needs"
            )));
        }
        let binding = Binding { source: &version_columns, star: &star, ..binding };
        let insert = [Clause { condition: None, action: Action::Insert(Values::All) }];
        let insert =
            (!source.has_only_deletes).then(|| Decider::bind(&insert, binding)).transpose()?;

        let last_event = events.stored_sequence(source, table).map(str::to_owned);
        let is_tracked =
            |name: &&String| last_event.as_ref().is_none_or(|last| !same_name(last, name));
        Ok(Self {
            keys: source.rows.columns.require_all(&request.keys)?,
            tracked: source
                .star
                .fields
                .iter()
                .map(|f| &f.name)
                .filter(is_tracked)
                .cloned()
                .collect(),
            now: events.sequence.is_none().then(|| {
                ScalarValue::TimestampMicrosecond(Some(now_ms * 1000), Some("UTC".into()))
            }),
            last_event,
            star: source.star.clone(),
            version_columns: Arc::new(version_columns),
            insert,
        })
    }

    pub fn dated(&self, chunk: SourceChunk) -> Result<SourceChunk> {
        self.now.as_ref().map_or(Ok(chunk.clone()), |now| chunk.with_constant(SEQUENCE, now))
    }

    /// Refuses what would have every event of a key pass for a late one.
    fn check_stored(&self, is_stale: bool, is_ended_but_current: bool) -> Result<()> {
        let fault = if is_ended_but_current {
            "a stored version has is_current true and also a valid_to; set valid_to to NULL for current versions"
        } else if is_stale && self.now.is_some() {
            "a stored version is dated after the present time; set valid_to to NULL for current \
             versions, or check the clock"
        } else {
            return Ok(());
        };
        Err(Error::invalid(fault))
    }

    /// Applies the events of `chunk`. `joined` pairs them with the versions of their keys in `target`.
    pub async fn extend(
        &self,
        scope: &mut Scope,
        joined: &Sql,
        chunk: &SourceChunk,
        target: Vec<FileRows>,
        changes: &mut RowChanges,
    ) -> Result<()> {
        let files: Vec<_> = target.iter().map(|rows| changes.enlist(&rows.file)).collect();
        let mut standings: Vec<_> =
            chunk.batches.iter().map(|b| vec![Standing::default(); b.num_rows()]).collect();
        let mut current = HashMap::<u64, Vec<RowId>>::new();
        let mut pairs = scope.run(&self.query(scope, joined, chunk), target, Some(chunk)).await?;
        while let Some(batch) = pairs.try_next().await? {
            let [events, stored_in] =
                [0, 1].map(|at| batch.column(at).as_primitive::<UInt64Type>().values());
            let positions = batch.column(2).as_primitive::<Int64Type>().values();
            let [is_current, is_stale, is_later, is_same, is_flagged] =
                [3, 4, 5, 6, 7].map(|at| batch.column(at).as_boolean());
            for (pair, &event) in events.iter().enumerate() {
                let (batch, row) = place_of(event);
                let standing = &mut standings[batch][row];
                self.check_stored(
                    is_stale.value(pair),
                    is_flagged.value(pair) && !is_current.value(pair),
                )?;
                standing.is_stale |= is_stale.value(pair);
                if is_current.value(pair) {
                    standing.differs |= !is_same.value(pair);
                    standing.is_later |= is_later.value(pair);
                    let version = RowId {
                        file: files[stored_in[pair] as usize],
                        position: positions[pair] as u64,
                    };
                    current.entry(event).or_default().push(version);
                }
            }
        }

        let mut versions = Vec::new();
        for (index, (batch, standings)) in chunk.batches.iter().zip(standings).enumerate() {
            let stored = |row| current.get(&id_of(index, row)).map_or(&[][..], Vec::as_slice);
            let outcome = self.walk(batch, &standings, stored)?;
            versions.push(self.new_versions(batch, &outcome.versions)?);
            let table = &scope.definition.schema;
            let ended = [Some(VALID_TO), table.field(IS_CURRENT).map(|_| IS_CURRENT)];
            patch(changes, table, ended.into_iter().flatten().collect(), batch, outcome.ended)
                .await?;
            patch(
                changes,
                table,
                Vec::from_iter(self.last_event.as_deref()),
                batch,
                outcome.repeated,
            )
            .await?;
        }
        let Some(insert) = &self.insert else { return Ok(()) };
        let versions =
            SourceChunk::new(self.version_columns.clone(), chunk.strings, versions, None)?;
        insert
            .decide(scope, Candidates::of_source(&scope.names.clone(), &versions), changes, &mut ())
            .await
    }

    fn query(&self, scope: &Scope, joined: &Sql, chunk: &SourceChunk) -> Sql {
        let names = &scope.names;
        let (event, ended) = (names.of_source(SEQUENCE), names.of_target(VALID_TO));
        let flag = scope.definition.schema.field(IS_CURRENT).map(|_| names.of_target(IS_CURRENT));
        let flag = flag.unwrap_or_else(|| Sql::fill("false", []));
        let times = [Some(VALID_TO), self.last_event.as_deref(), Some(VALID_FROM)];
        let last = Sql::fill(
            "coalesce(?)",
            [&Sql::join(times.into_iter().flatten().map(|c| names.of_target(c)), ",")],
        );
        Sql::fill(
            "SELECT ?, ?, ?, ? IS NULL, ? IS TRUE, ? IS NOT FALSE, ?, ? IS TRUE FROM ?",
            [
                &names.of_source(SOURCE_ROW),
                &names.of_target(FILE_INDEX),
                &names.of_target(ROW_INDEX),
                &ended,
                &is_before(&chunk.columns, &event, &last),
                &is_before(&chunk.columns, &last, &event),
                &agree_in(names, self.tracked.iter().map(String::as_str)),
                &flag,
                joined,
            ],
        )
    }

    /// Goes through each key's events, oldest first.
    fn walk<'a>(
        &self,
        batch: &RecordBatch,
        standings: &[Standing],
        stored: impl Fn(usize) -> &'a [RowId],
    ) -> Result<Outcome> {
        let (is_delete, later_rows) = (batch[IS_DELETE].as_boolean(), batch.num_rows() - 1);
        let with_next = |name: &String| {
            (batch[name.as_str()].slice(0, later_rows), batch[name.as_str()].slice(1, later_rows))
        };
        let is_repeated =
            same_rows(&self.tracked.iter().map(with_next).collect::<Vec<_>>(), later_rows)?;
        let keys: Vec<_> = self.keys.iter().map(|key| batch[key.as_str()].clone()).collect();
        let mut outcome = Outcome::default();
        for events in partition(&keys)?.ranges() {
            let stored = stored(events.start);
            let mut open = if stored.is_empty() { Open::None } else { Open::Stored(None) };
            for event in events.filter(|&event| !standings[event].is_stale) {
                let Standing { differs, is_later, .. } = standings[event];
                let next = if is_delete.value(event) {
                    Open::None
                } else {
                    Open::New(NewVersion { first: event, last: event, end: None })
                };
                open = match (open, next) {
                    (Open::Stored(_), Open::New(..)) if !differs => {
                        Open::Stored(is_later.then_some(event))
                    }
                    (Open::New(new), Open::New(_)) if is_repeated.value(new.last) => {
                        Open::New(NewVersion { last: event, ..new })
                    }
                    (Open::Stored(_), next) => {
                        outcome.ended.extend(stored.iter().map(|version| (*version, event)));
                        next
                    }
                    (Open::New(new), next) => {
                        outcome.versions.push(NewVersion { end: Some(event), ..new });
                        next
                    }
                    (Open::None, next) => next,
                };
            }
            match open {
                Open::New(new) => outcome.versions.push(new),
                // Otherwise a late event from before this one would pass for the latest.
                Open::Stored(Some(event)) if self.last_event.is_some() => {
                    outcome.repeated.extend(stored.iter().map(|version| (*version, event)));
                }
                _ => {}
            }
        }
        Ok(outcome)
    }

    fn new_versions(&self, batch: &RecordBatch, versions: &[NewVersion]) -> Result<RecordBatch> {
        let rows = |pick: fn(&NewVersion) -> Option<usize>| {
            UInt32Array::from_iter(
                versions.iter().map(|version| pick(version).map(|row| row as u32)),
            )
        };
        let (firsts, lasts, ends) =
            (rows(|v| Some(v.first)), rows(|v| Some(v.last)), rows(|v| v.end));
        let values =
            self.star.fields.iter().map(|field| take(&batch[field.name.as_str()], &lasts, None));
        let validity = [&firsts, &ends].map(|events| take(&batch[SEQUENCE], events, None));
        let mut columns = values.chain(validity).collect::<Result<Vec<_>, _>>()?;
        if self.version_columns.field(IS_CURRENT).is_some() {
            columns.push(Arc::new(is_null(&ends)?));
        }
        Ok(RecordBatch::try_new(engine_schema(&self.version_columns.fields), columns)?)
    }
}

/// Sets `columns` of each stored version to its event's sequence, or for [`IS_CURRENT`] to false.
async fn patch(
    changes: &mut RowChanges,
    table: &Schema,
    columns: Vec<&str>,
    batch: &RecordBatch,
    mut versions: Vec<(RowId, usize)>,
) -> Result<()> {
    if versions.is_empty() {
        return Ok(());
    }
    versions.sort_unstable();
    let (rows, events): (Vec<_>, Vec<_>) =
        versions.into_iter().map(|(row, event)| (row, event as u32)).unzip();
    let sequence = take(&batch[SEQUENCE], &UInt32Array::from(events), None)?;
    let mut positions: Vec<_> =
        columns.into_iter().filter_map(|name| table.position(name)).collect();
    positions.sort_unstable();
    let fields: Vec<_> = positions.iter().map(|&position| table.fields[position].clone()).collect();
    let values = fields.iter().map(|field| {
        let not_current = || Arc::new(BooleanArray::from(vec![false; sequence.len()])) as ArrayRef;
        let values =
            if same_name(&field.name, IS_CURRENT) { not_current() } else { sequence.clone() };
        to_engine(&values, field, Strings::Convert).map_err(|rejection| rejection.error)
    });
    let values = RecordBatch::try_new(engine_schema(&fields), values.collect::<Result<_>>()?)?;
    changes.update(&rows, &positions.into(), values).await.map_err(|rejection| rejection.error)
}
