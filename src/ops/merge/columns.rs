//! Which of a merge's source columns are for the table, and the schema that the table then has.

use std::sync::Arc;

use super::{Request, scd2};
use crate::error::{Error, Result};
use crate::format::definition::Definition;
use crate::format::draft::Draft;
use crate::format::schema::{DataType, Field, Schema, same_name};
use crate::format::widening;
use crate::log::snapshot::Snapshot;
use crate::ops::change::clause::Values;
use crate::ops::change::values::without_alias;

/// `source` with the table's spelling of each name that they share, as a query has only one.
pub(super) fn spelled_as(mut source: Schema, table: &Schema) -> Schema {
    fn respell(given: &mut DataType, stored: &DataType) {
        match (given, stored) {
            (DataType::Struct(given), DataType::Struct(stored)) => {
                *given = spelled_as(std::mem::take(given), stored);
            }
            (DataType::Array { element: given, .. }, DataType::Array { element: stored, .. })
            | (DataType::Map { value: given, .. }, DataType::Map { value: stored, .. }) => {
                respell(given, stored);
            }
            _ => {}
        }
    }

    for field in &mut source.fields {
        if let Some(stored) = table.field(&field.name) {
            field.name.clone_from(&stored.name);
            respell(&mut field.data_type, &stored.data_type);
        }
    }
    source
}

/// The source's columns that `*` stands for. `controls` only steer the merge, unless the table has
/// them too.
pub(super) fn star(
    request: &Request,
    table: &Schema,
    source: &Schema,
    controls: &[String],
) -> Result<Schema> {
    if request.is_upsert() && !request.keeps_history() {
        scd2::check_is_no_history(table, source)?;
    }
    let is_control = |name: &str| {
        controls.iter().any(|control| same_name(control, name)) && table.field(name).is_none()
    };
    let kept = source.fields.iter().filter(|f| !request.ignores(&f.name) && !is_control(&f.name));
    let star = Schema::new(kept.cloned());
    let sequence = request.events.as_ref().and_then(|events| events.sequence.as_deref());
    // SQL leaves out what the table lacks, but here nothing else could have had a use for it.
    let is_extra =
        |field: &&Field| table.field(&field.name).is_none() && !request.may_add(&field.name);
    match star.fields.iter().find(is_extra).filter(|_| request.is_upsert()) {
        Some(Field { name, .. }) if sequence.is_some_and(|column| same_name(column, name)) => {
            Err(Error::invalid(format!(
                "the table lacks the column '{name}', so it cannot tell a late change from a new \
                 one; add it with --merge-schema, or if changes never come late, leave it out with \
                 --ignore-columns"
            )))
        }
        Some(Field { name, .. }) => Err(Error::invalid(format!(
            "the source has a column '{name}' that the table lacks (it has {}); add it with \
             --merge-schema, or leave it out with --ignore-columns",
            table.names()
        ))),
        None => Ok(star),
    }
}

/// `source` with the table's type for each column that `is_chosen`.
pub(super) fn typed_as(
    source: &Schema,
    table: &Schema,
    is_chosen: impl Fn(&str) -> bool,
) -> Schema {
    let retyped = |field: &Field| {
        table.field(&field.name).filter(|_| is_chosen(&field.name)).unwrap_or(field).relaxed()
    };
    Schema::new(source.fields.iter().map(retyped))
}

/// The table with the columns and fields that the merge adds. `sequence` is the type that orders
/// the history, if one is kept.
pub(super) fn evolved(
    request: &Request,
    snapshot: &Snapshot,
    star: &Schema,
    sequence: Option<&DataType>,
) -> Result<Arc<Definition>> {
    let table = snapshot.definition();
    let is_assigned = |field: &Field| {
        let assigns = |values: &Values| match values {
            Values::All => true,
            Values::Named(assignments) => assignments.iter().any(|assignment| {
                let path = without_alias(&assignment.path, &request.names.target, &table.schema);
                same_name(&path[0], &field.name)
            }),
            Values::InOrder(_) => false,
        };
        request.events.is_some()
            || request.clauses.iter().filter_map(|when| when.clause.action.values()).any(assigns)
    };
    // Values of other types are checked as they are converted.
    let widens = |from: &DataType, to: &DataType| {
        table.properties.widens_types && widening::is_automatic(from, to)
    };
    let can_add = |field: &Field| match table.schema.field(&field.name) {
        Some(stored) if stored.data_type == DataType::Variant => false,
        Some(stored) => field.data_type.is_nested() || widens(&stored.data_type, &field.data_type),
        None => true,
    };
    let incoming =
        star.fields.iter().filter(|f| request.may_add(&f.name) && is_assigned(f) && can_add(f));
    let mut schema = table.evolved(&Schema::new(incoming.cloned()))?;
    if let Some(sequence) = sequence {
        scd2::add_validity_columns(&mut schema, sequence);
    }
    if schema == table.schema {
        return Ok(table.clone());
    }
    let mut draft = Draft::of(table);
    draft.schema = schema;
    draft.finish(|| snapshot.storage().unique_id()).map(Arc::new)
}
