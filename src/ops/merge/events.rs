//! A source of change events: puts each key's events in order, and keeps those that count.

use std::sync::Arc;

use arrow::array::{Array, BooleanArray, RecordBatch, new_null_array};
use datafusion::datasource::empty::EmptyTable;
use futures::StreamExt;
use parking_lot::Mutex;

use super::event_order::Reducer;
use super::finder::Loaded;
use super::source_rows::{SourceRows, converted};
use super::when::{Case, MergeClause};
use super::{Request, columns, scd2};
use crate::engine::catalog::Relation;
use crate::engine::condition::{Condition, RowFunction};
use crate::engine::fragment::Sql;
use crate::engine::layout::{as_stored, engine_schema};
use crate::engine::planner::Planner;
use crate::engine::same::SAME;
use crate::engine::sort::sort;
use crate::engine::text_order::{TEXT_ORDER, sort_keys};
use crate::error::{Error, Result};
use crate::format::cast::describe_row;
use crate::format::schema::{DataType, Field, Schema};
use crate::log::snapshot::Snapshot;
use crate::ops::change::clause::{Action, Clause, Values};
use crate::ops::change::scope::Names;
use crate::write::conform::in_layout;
use crate::write::source::Source;

/// More columns of the source: each event's sequence, that as it sorts, and whether it is a delete.
pub(super) const SEQUENCE: &str = "__lakebed_sequence";
const SORT_KEY: &str = "__lakebed_sort_key";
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

/// SQL for whether one sequence is earlier than another, both of the type that `source` has.
pub(super) fn is_before(source: &Schema, first: &Sql, second: &Sql) -> Sql {
    match source.field(SEQUENCE).map(|field| &field.data_type) {
        Some(DataType::String) => {
            Sql::fill(&format!("({TEXT_ORDER}(?) < {TEXT_ORDER}(?))"), [first, second])
        }
        _ => Sql::fill("(? < ?)", [first, second]),
    }
}

/// Gives each event its [`SEQUENCE`] and [`IS_DELETE`], and counts them.
struct Marker {
    /// By position in the source. Without it, the sequence is NULL.
    sequence: Option<usize>,
    is_delete: Option<RowFunction>,
    rows: u64,
    deletes: u64,
}

impl Marker {
    fn mark(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let (rows, sequence) = (batch.num_rows(), self.sequence.map(|at| batch.column(at).clone()));
        let nulls = sequence.as_ref().and_then(|sequence| sequence.logical_nulls());
        if let Some(row) = nulls.and_then(|nulls| (!nulls.inner()).set_indices().next()) {
            return Err(Error::invalid(format!(
                "row {} of the source ({}) has NULL in the column to sequence by",
                self.rows + row as u64 + 1,
                describe_row(&batch, row)
            )));
        }
        let deletes = self.is_delete.as_ref().map(|test| test.is_true(&batch)).transpose()?;
        let deletes = deletes.unwrap_or_else(|| BooleanArray::from(vec![false; rows]));
        self.rows += rows as u64;
        self.deletes += deletes.true_count() as u64;
        let sequence =
            sequence.unwrap_or_else(|| new_null_array(&DataType::Timestamp.to_arrow(), rows));
        let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str());
        let marks = [(SEQUENCE, sequence), (IS_DELETE, Arc::new(deletes) as _)];
        Ok(RecordBatch::try_from_iter(names.zip(batch.columns().to_vec()).chain(marks))?)
    }
}

/// Fills in the last column, [`SORT_KEY`].
fn with_sort_keys(batch: RecordBatch) -> Result<RecordBatch> {
    let keys = sort_keys(&batch[SEQUENCE])?;
    let (schema, mut columns, _) = batch.into_parts();
    *columns.last_mut().expect("it has columns") = keys;
    Ok(RecordBatch::try_new(schema, columns)?)
}

impl Events {
    /// Also gives the columns that only tell deletes from other events.
    async fn marker(&self, names: &Names, given: &Schema) -> Result<(Marker, Vec<String>)> {
        let position = |name: &String| given.require(name).map(|_| given.position(name));
        let sequence = self.sequence.as_ref().map(position).transpose();
        let sequence =
            sequence.map_err(|error| error.context("cannot sequence the source"))?.flatten();
        let mut marker = Marker { sequence, is_delete: None, rows: 0, deletes: 0 };
        let Some(condition) = &self.delete_when else { return Ok((marker, Vec::new())) };
        let table = Arc::new(EmptyTable::new(engine_schema(&given.fields)));
        let rows = (&Sql::name(&names.source), Relation { table, columns: given.clone() });
        let mut planner = Planner::new(&names.catalog, None)?;
        // A flag may come as 0 and 1, or as a text column that holds nothing but NULLs.
        let condition = Sql::fill("CAST((?) AS BOOLEAN)", [condition]);
        let (test, tested) =
            Condition::on_rows(&mut planner, rows, &condition, "delete-when").await?;
        marker.is_delete = Some(test);
        let controls = tested.into_iter().filter(|at| Some(*at) != sequence);
        Ok((marker, controls.map(|at| given.fields[at].name.clone()).collect()))
    }

    pub async fn load(
        &self,
        request: &Request,
        source: Source,
        given: Schema,
        snapshot: &Snapshot,
    ) -> Result<Loaded> {
        let (options, table) = (&snapshot.storage().options, snapshot.definition());
        let (marker, controls) = self.marker(&request.names, &given).await?;
        let star = columns::star(request, &table.schema, &given, &controls)?;
        // In the table's own types, events compare with each other and with its rows as stored.
        let evolved = columns::evolved(request, snapshot, &star, None)?;
        let mut columns =
            columns::typed_as(&given, &evolved.schema, |name| star.field(name).is_some());
        let sequence = marker.sequence.map_or(&DataType::Timestamp, |at| {
            let validity = table.schema.field(scd2::VALID_FROM).filter(|_| self.keeps_history);
            &validity.unwrap_or(&columns.fields[at]).data_type
        });
        let marks = [(SEQUENCE, sequence), (IS_DELETE, &DataType::Boolean), (SORT_KEY, sequence)];
        columns.fields.extend(marks.map(|(name, data_type)| Field::new(name, data_type.clone())));

        let (marker, layout) = (Arc::new(Mutex::new(marker)), engine_schema(&columns.fields));
        let (marking, definition) = (marker.clone(), table.clone());
        let marked = converted(source.batches, &given, source.strings)
            .map(move |batch| marking.lock().mark(batch?));
        let typed = converted(marked.boxed(), &columns, source.strings);
        let keyed = typed.map(move |batch| with_sort_keys(as_stored(batch?, &definition)?));
        let order = [columns.require_all(&request.keys)?, vec![SORT_KEY.into()]].concat();
        // Without views, the sorter can tell how much memory its rows take.
        let sorted = sort(columns.to_arrow(), keyed.boxed(), &order, options.memory_limit).await?;
        let sorted = sorted.map(move |batch| in_layout(&batch?, &layout)).boxed();

        let position = |name: &String| columns.position(name).expect("it is a column");
        let reducer = Reducer {
            order: order.iter().map(position).collect(),
            compared: star.fields.iter().map(|field| position(&field.name)).collect(),
            keeps_history: self.keeps_history,
            has_sequence: self.sequence.is_some(),
        };
        let rows =
            SourceRows::keep(reducer.reduce(sorted), (columns, source.strings), false, options)
                .await?;
        let Marker { rows: rows_read, deletes, .. } = *marker.lock();
        Ok(Loaded { rows, star, rows_read, has_only_deletes: deletes == rows_read })
    }

    /// The clauses that apply each key's latest event. With a history there are none.
    pub fn clauses(&self, request: &Request, source: &Loaded, table: &Schema) -> Vec<MergeClause> {
        let names = &request.names;
        let is_delete = names.of_source(IS_DELETE);
        let is_current = match self.stored_sequence(source, table) {
            Some(stored) => {
                let is_stale = is_before(
                    &source.rows.columns,
                    &names.of_source(SEQUENCE),
                    &names.of_target(stored),
                );
                Sql::fill("? IS NOT TRUE", [&is_stale])
            }
            None => Sql::always(),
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
