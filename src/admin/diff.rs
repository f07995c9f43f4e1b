//! The rows and columns in which two versions differ, from the files that they do not share.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringViewArray};
use futures::{StreamExt, TryStreamExt, stream};

use super::not_among;
use super::row_matching::{Side, cancel_equal_rows};
use crate::engine::batches::Batches;
use crate::engine::change_feed::{DELETE, INSERT};
use crate::engine::layout::engine_schema;
use crate::error::{Error, Result};
use crate::format::definition::Definition;
use crate::format::mapping::Mapping;
use crate::format::schema::{DataType, Field, Schema, same_name};
use crate::format::widening;
use crate::log::AsOf;
use crate::log::file_rows::RowDifference;
use crate::log::snapshot::Snapshot;
use crate::table::Table;

const CHANGE_TYPE: &str = "_change_type";

/// How two versions of a table differ. Made by [`Table::diff`].
#[derive(Debug)]
#[must_use]
pub struct Diff {
    from: Snapshot,
    to: Snapshot,
}

/// A column or a struct's field that is not the same in two versions.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnChange {
    /// Its name, with dots between nested names: the later one, if it has two.
    pub column: String,
    /// `added`, `dropped`, `renamed` or `retyped`.
    pub change: &'static str,
    /// Its earlier name or type.
    pub from: Option<String>,
    /// Its later one.
    pub to: Option<String>,
}

impl Table {
    /// Compares two versions, in either order. It needs no change feed.
    pub async fn diff(&self, from: AsOf, to: AsOf) -> Result<Diff> {
        let (from, to) = futures::try_join!(self.snapshot_as_of(from), self.snapshot_as_of(to))?;
        Ok(Diff { from, to })
    }
}

fn counterpart<'a>(field: &Field, among: &'a Schema) -> Option<&'a Field> {
    among.fields.iter().find(|other| same_name(other.stored_name(), field.stored_name()))
}

fn compare(from: &Schema, to: &Schema, prefix: &str, changes: &mut Vec<ColumnChange>) {
    let shown = |field: &Field| {
        Some(format!("{}{}", field.data_type, if field.nullable { "" } else { " NOT NULL" }))
    };
    let change = |field: &Field, change, from, to| ColumnChange {
        column: format!("{prefix}{}", field.name),
        change,
        from,
        to,
    };
    let dropped = from.fields.iter().filter(|old| counterpart(old, to).is_none());
    changes.extend(dropped.map(|old| change(old, "dropped", shown(old), None)));
    for new in &to.fields {
        let Some(old) = counterpart(new, from) else {
            changes.push(change(new, "added", None, shown(new)));
            continue;
        };
        changes.extend(
            (old.name != new.name)
                .then(|| change(new, "renamed", Some(old.name.clone()), Some(new.name.clone()))),
        );
        match (&old.data_type, &new.data_type) {
            (DataType::Struct(before), DataType::Struct(after)) if old.nullable == new.nullable => {
                compare(before, after, &format!("{prefix}{}.", new.name), changes)
            }
            _ => changes.extend(
                (shown(old) != shown(new)).then(|| change(new, "retyped", shown(old), shown(new))),
            ),
        }
    }
}

/// Whether ALTER TABLE could have made one type of the other, so that old files read as the new.
fn has_grown(old: &DataType, new: &DataType, may_drop: bool) -> bool {
    match (old, new) {
        (DataType::Struct(old), DataType::Struct(new)) => {
            let is_kept = |field: &Field| {
                counterpart(field, new)
                    .map(|new| has_grown(&field.data_type, &new.data_type, may_drop))
            };
            old.fields.iter().all(|field| is_kept(field).unwrap_or(may_drop))
                && old.fields.iter().any(|field| is_kept(field).is_some())
        }
        (DataType::Array { element: old, .. }, DataType::Array { element: new, .. }) => {
            has_grown(old, new, may_drop)
        }
        (DataType::Map { key: old_key, value: old, .. }, DataType::Map { key, value, .. }) => {
            has_grown(old_key, key, may_drop) && has_grown(old, value, may_drop)
        }
        _ => old == new || widening::is_allowed(old, new),
    }
}

impl Diff {
    /// The columns and fields that differ.
    pub fn columns(&self) -> Vec<ColumnChange> {
        let mut changes = Vec::new();
        compare(self.from.schema(), self.to.schema(), "", &mut changes);
        changes
    }

    /// The columns to compare, and the definition to read each version's files with.
    fn common_ground(&self) -> Result<(Schema, [Arc<Definition>; 2])> {
        let is_forward = self.from.version() <= self.to.version();
        let [earlier, later] =
            if is_forward { [&self.from, &self.to] } else { [&self.to, &self.from] }
                .map(Snapshot::definition);
        let whole = |table: &Definition| DataType::Struct(table.schema.clone());
        let keys = |table: &Definition| {
            table
                .partition_fields
                .iter()
                .map(|key| key.stored_name().to_owned())
                .collect::<Vec<_>>()
        };
        let has_ids = |table: &Definition| table.mapping == Mapping::Id;
        if has_grown(&whole(earlier), &whole(later), later.mapping != Mapping::None)
            && keys(earlier) == keys(later)
            && has_ids(earlier) == has_ids(later)
        {
            let table = Arc::new(later.relaxed()?);
            return Ok((table.schema.clone(), [table.clone(), table]));
        }
        // The table was replaced. A name that has two types is compared as text.
        let mut columns = self.to.schema().relaxed();
        for old in self.from.schema().relaxed().fields {
            match columns.position(&old.name) {
                Some(at)
                    if columns.fields[at].data_type.to_string() != old.data_type.to_string() =>
                {
                    columns.fields[at].data_type = DataType::String
                }
                Some(_) => {}
                None => columns.fields.push(old),
            }
        }
        Ok((columns, [self.from.definition().clone(), self.to.definition().clone()]))
    }

    /// The rows that only the first version has, and then those that only the second has, each with
    /// `_change_type` `delete` or `insert`. A row counts as often as it occurs.
    ///
    /// They have the later version's columns, so that adding or dropping one changes no row. If the
    /// schema was replaced, they have the columns of both.
    pub async fn rows(&self) -> Result<Batches> {
        let name = self.to.storage().name.clone();
        let rows = self.differing_rows().await.map_err(|error| error.in_table(&name))?;
        Ok(rows.without_views().in_table(name))
    }

    async fn differing_rows(&self) -> Result<Batches> {
        let (storage, (mut columns, [old, new])) = (self.to.storage(), self.common_ground()?);
        if columns.field(CHANGE_TYPE).is_some() {
            return Err(Error::invalid(format!(
                "it has a column '{CHANGE_TYPE}' of its own; rename that to compare versions"
            )));
        }
        let (before, after) = futures::try_join!(self.from.live_files(), self.to.live_files())?;
        let RowDifference { deleted, inserted } =
            RowDifference::of(storage, not_among(&before, &after), not_among(&after, &before))
                .await?;
        let side = |table: Arc<Definition>, files| {
            let sources = columns
                .fields
                .iter()
                .map(|field| Some(table.schema.field(&field.name)?.name.clone()))
                .collect();
            Side {
                storage: storage.clone(),
                table,
                files,
                sources,
                layout: engine_schema(&columns.fields),
            }
        };
        let mut sides = [side(old, deleted), side(new, inserted)];
        cancel_equal_rows(&mut sides).await?;

        columns.fields.push(Field::new(CHANGE_TYPE, DataType::String));
        let layout = engine_schema(&columns.fields);
        let labelled = |(side, label): (Side, &'static str)| {
            let (rows, layout) =
                (side.scan(side.files.clone()).in_order_on_all_cores(), layout.clone());
            rows.and_then(move |batch| {
                let labels =
                    StringViewArray::from_iter_values(std::iter::repeat_n(label, batch.num_rows()));
                let columns =
                    side.arrange(&batch).map(|columns| [columns, vec![Arc::new(labels)]].concat());
                std::future::ready(
                    columns.and_then(|columns| Ok(RecordBatch::try_new(layout.clone(), columns)?)),
                )
            })
        };
        let rows: Vec<_> = sides.into_iter().zip([DELETE, INSERT]).map(labelled).collect();
        Ok(Batches::new(layout, stream::iter(rows).flatten().boxed()))
    }
}
