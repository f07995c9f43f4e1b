//! A source of change events: puts each key's events in order, and keeps those that count.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use arrow::array::{
    Array, ArrayRef, BooleanArray, RecordBatch, TimestampMicrosecondArray, UInt32Array,
};
use arrow::compute::{concat_batches, partition, take_record_batch};
use datafusion::datasource::empty::EmptyTable;
use futures::{StreamExt, TryStreamExt, stream};

use super::finder::Loaded;
use super::source_rows::{Rows, SourceRows, converted};
use super::when::{Case, MergeClause};
use super::{Request, columns};
use crate::engine::condition::Condition;
use crate::engine::file_scan::engine_schema;
use crate::engine::fragment::Sql;
use crate::engine::planner::{Planner, Relation};
use crate::engine::same::{SAME, same_rows};
use crate::engine::sort::sort;
use crate::error::{Error, Result};
use crate::format::cast::{brief, describe_row};
use crate::format::schema::{DataType, Field, Schema};
use crate::log::snapshot::Snapshot;
use crate::ops::change::clause::{Action, Clause, Values};
use crate::ops::change::scope::Names;
use crate::ops::change::spool::compact;
use crate::write::conform::in_layout;
use crate::write::source::Source;

/// Two more columns of the source: each event's place in the order, and whether it is a delete.
pub(super) const SEQUENCE: &str = "__lakebed_sequence";
pub(super) const IS_DELETE: &str = "__lakebed_is_delete";

#[derive(Default)]
pub(super) struct Events {
    pub sequence: Option<String>,
    pub delete_when: Option<Sql>,
    pub keeps_history: bool,
}

/// SQL for whether the target and the source agree in all of `columns`.
pub(super) fn agree_in<'a>(names: &Names, columns: impl Iterator<Item = &'a str>) -> Sql {
    let pairs = columns.flat_map(|name| [names.of_target(name), names.of_source(name)]);
    Sql::fill(&format!("{SAME}(?)"), [&Sql::join(pairs, ",")])
}

impl Events {
    pub async fn load(
        &self,
        request: &Request,
        source: Source,
        given: Schema,
        snapshot: &Snapshot,
    ) -> Result<Loaded> {
        let (storage, table) = (snapshot.storage(), snapshot.definition());
        // In the table's own types, events compare with each other and with its rows as they are stored.
        let typed = |table: &Schema| {
            let stored =
                |field: &Field| table.field(&field.name).filter(|_| !request.ignores(&field.name));
            let retyped =
                |f: &Field| Field::new(&f.name, stored(f).unwrap_or(f).data_type.relaxed());
            Schema::new(given.fields.iter().map(retyped))
        };
        let delete_test = async |columns: &Schema| {
            let Some(condition) = &self.delete_when else { return Ok(None) };
            let table = Arc::new(EmptyTable::new(engine_schema(&columns.fields)));
            let rows =
                (&Sql::name(&request.names.source), Relation { table, columns: columns.clone() });
            let mut planner = Planner::new(&request.names.catalog, None)?;
            Condition::on_rows(&mut planner, rows, condition, "delete-when").await.map(Some)
        };
        let tested = delete_test(&given).await?.into_iter().flat_map(|(_, positions)| positions);
        let mut controls: Vec<_> =
            tested.map(|position| given.fields[position].name.clone()).collect();
        controls.extend(self.sequence.clone().filter(|_| self.keeps_history));
        let sequence =
            self.sequence.as_ref().map(|name| given.require(name).map(|_| given.position(name)));
        let sequence = sequence
            .transpose()
            .map_err(|error| error.context("cannot sequence the source"))?
            .flatten();
        let star = columns::star(request, &table.schema, &given, &controls)?;
        let mut columns = typed(&columns::evolved(request, table, &star, None)?.schema);

        let batches = converted(source.batches, &columns, source.strings);
        let is_delete = delete_test(&columns).await?.map(|(test, _)| test);
        let sequence_type =
            sequence.map_or(DataType::Timestamp, |at| columns.fields[at].data_type.clone());
        columns.fields.extend([
            Field::new(SEQUENCE, sequence_type),
            Field::new(IS_DELETE, DataType::Boolean),
        ]);
        let (layout, now_us) = (engine_schema(&columns.fields), storage.now_ms() * 1000);
        let counts = Arc::new((AtomicU64::new(0), AtomicBool::new(true)));
        let (marked_layout, tally) = (layout.clone(), counts.clone());
        let mark = move |batch: RecordBatch| {
            let (rows, (rows_read, has_only_deletes)) = (batch.num_rows(), &*tally);
            let first_row = rows_read.fetch_add(rows as u64, Ordering::Relaxed);
            let now = || {
                TimestampMicrosecondArray::from_value(now_us, rows)
                    .with_data_type(DataType::Timestamp.to_arrow())
            };
            let order =
                sequence.map_or_else(|| Arc::new(now()) as ArrayRef, |at| batch.column(at).clone());
            if let Some(row) =
                order.logical_nulls().and_then(|nulls| (!nulls.inner()).set_indices().next())
            {
                return Err(Error::invalid(format!(
                    "row {} of the source ({}) has NULL in the column to sequence by",
                    first_row + row as u64 + 1,
                    describe_row(&batch, row)
                )));
            }
            let deletes = is_delete.as_ref().map(|test| test.is_true(&batch)).transpose()?;
            let deletes = deletes.unwrap_or_else(|| BooleanArray::from(vec![false; rows]));
            has_only_deletes.fetch_and(deletes.true_count() == rows, Ordering::Relaxed);
            let arrays = [batch.columns(), &[order, Arc::new(deletes)]].concat();
            Ok(RecordBatch::try_new(marked_layout.clone(), arrays)?)
        };

        let mut order = columns.require_all(&request.keys)?;
        order.push(SEQUENCE.into());
        let marked = batches.map(move |batch| mark(batch?)).boxed();
        // Without views, the sorter can tell how much memory its rows take.
        let sorted = sort(columns.to_arrow(), marked, &order, storage.options.memory_limit).await?;
        let sorted = sorted.map(move |batch| in_layout(&batch?, &layout)).boxed();
        let position = |name: &String| columns.position(name).expect("it is a column");
        let compared = star.fields.iter().map(|field| position(&field.name));
        let reducer = Reducer {
            order: order.iter().map(position).collect(),
            compared: compared.collect(),
            keeps_history: self.keeps_history,
            has_sequence: sequence.is_some(),
        };
        let rows = SourceRows::keep(
            reducer.reduce(sorted),
            (columns, source.strings),
            false,
            &storage.options,
        )
        .await?;
        let (rows_read, has_only_deletes) =
            (counts.0.load(Ordering::Relaxed), counts.1.load(Ordering::Relaxed));
        Ok(Loaded { rows, star, rows_read, has_only_deletes })
    }

    /// The clauses that apply each key's latest event. With a history there are none.
    pub fn clauses(&self, request: &Request, source: &Loaded, table: &Schema) -> Vec<MergeClause> {
        let names = &request.names;
        let is_delete = names.of_source(IS_DELETE);
        let is_current = match self.stored_sequence(source, table) {
            Some(stored) => Sql::fill(
                "(? < ?) IS NOT TRUE",
                [&names.of_source(SEQUENCE), &names.of_target(stored)],
            ),
            None => Sql::fill("true", []),
        };
        let is_same = agree_in(names, source.star.fields.iter().map(|field| field.name.as_str()));
        let when = |case, condition, action| MergeClause {
            case,
            clause: Clause { condition: Some(condition), action },
        };
        let mut clauses = vec![
            when(Case::Matched, Sql::fill("? AND ?", [&is_delete, &is_current]), Action::Delete),
            when(
                Case::Matched,
                Sql::fill("NOT ? AND ? AND NOT ?", [&is_delete, &is_current, &is_same]),
                Action::Update(Values::All),
            ),
            when(Case::NotMatched, Sql::fill("NOT ?", [&is_delete]), Action::Insert(Values::All)),
        ];
        // Deletes need no columns but the key.
        clauses.retain(|when| {
            !self.keeps_history
                && (!source.has_only_deletes || when.clause.action.values().is_none())
        });
        clauses
    }

    /// The table's column that has the sequence of each row's last event.
    pub fn stored_sequence<'a>(&self, source: &Loaded, table: &'a Schema) -> Option<&'a str> {
        let name = self.sequence.as_ref().filter(|name| source.star.field(name).is_some())?;
        table.field(name).map(|field| field.name.as_str())
    }
}

/// Drops the events that a later or an identical one makes needless.
struct Reducer {
    /// The positions of the key columns, and then of [`SEQUENCE`].
    order: Vec<usize>,
    /// What two events with the same key and sequence must agree in, unless both are deletes.
    compared: Vec<usize>,
    keeps_history: bool,
    has_sequence: bool,
}

fn runs(batch: &RecordBatch, columns: &[usize]) -> Result<Vec<Range<usize>>> {
    Ok(partition(batch.project(columns)?.columns())?.ranges())
}

impl Reducer {
    /// No key has events in two of the batches that it gives.
    fn reduce(self, sorted: Rows) -> Rows {
        let next = |(reducer, mut sorted, mut open): (
            Self,
            stream::Fuse<Rows>,
            Option<RecordBatch>,
        )| async move {
            let batch = match (sorted.try_next().await?, open.take()) {
                (None, None) => return Ok(None),
                (None, Some(last)) => last,
                (Some(batch), earlier) => {
                    let batch = concat_batches(batch.schema_ref(), earlier.iter().chain([&batch]))?;
                    // The last key may go on in the next batch.
                    let last_key = runs(&batch, reducer.keys())?.pop().unwrap_or_default();
                    let pending = match reducer.keeps_history {
                        true => last_key.start,
                        false => runs(&batch, &reducer.order)?.pop().unwrap_or_default().start,
                    };
                    open = Some(compact(&batch.slice(pending, batch.num_rows() - pending))?);
                    batch.slice(0, last_key.start)
                }
            };
            Ok::<_, Error>(Some((reducer.of_whole_keys(&batch)?, (reducer, sorted, open))))
        };
        let batches = stream::try_unfold((self, sorted.fuse(), None), next);
        batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0)).boxed()
    }

    fn keys(&self) -> &[usize] {
        &self.order[..self.order.len() - 1]
    }

    fn of_whole_keys(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut key_ends = runs(batch, self.keys())?.into_iter().map(|key| key.end).peekable();
        let mut ties = runs(batch, &self.order)?;
        ties.retain(|tie| key_ends.next_if_eq(&tie.end).is_some() || self.keeps_history);
        let repeated = UInt32Array::from_iter_values(
            ties.iter().flat_map(|tie| tie.start as u32 + 1..tie.end as u32),
        );
        if !repeated.is_empty() {
            let before = take_record_batch(
                batch,
                &repeated.unary::<_, arrow::datatypes::UInt32Type>(|row| row - 1),
            )?;
            self.check_same(&before, &take_record_batch(batch, &repeated)?)?;
        }
        let kept = UInt32Array::from_iter_values(ties.iter().map(|tie| tie.start as u32));
        compact(&take_record_batch(batch, &kept)?)
    }

    fn check_same(&self, first: &RecordBatch, second: &RecordBatch) -> Result<()> {
        let pairs: Vec<_> = self
            .compared
            .iter()
            .map(|&at| (first.column(at).clone(), second.column(at).clone()))
            .collect();
        let same = same_rows(&pairs, first.num_rows())?;
        let [a, b] = [first, second].map(|batch| arrow::array::as_boolean_array(&batch[IS_DELETE]));
        let differs =
            |&row: &usize| a.value(row) != b.value(row) || !(a.value(row) || same.value(row));
        let Some(row) = (0..first.num_rows()).find(differs) else { return Ok(()) };
        let key = describe_row(&first.project(self.keys())?, row);
        Err(Error::invalid(match self.has_sequence {
            true => format!(
                "two different changes to the key {key} both have the sequence {}, so their order \
                 is unknown; sequence by a column that tells them apart",
                brief(&first[SEQUENCE], row)
            ),
            false => format!(
                "the source has two different changes to the key {key}; say which is the later \
                 with --sequence-by"
            ),
        }))
    }
}
