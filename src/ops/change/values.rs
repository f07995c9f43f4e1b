//! Binds a clause's assignments to the table's columns, and builds the new values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, NullArray, RecordBatch, StructArray};
use arrow::datatypes::{Field as ArrowField, Fields};

use super::clause::{Action, Assignment, Values};
use super::scope::Names;
use super::source_chunk::SourceChunk;
use crate::engine::file_scan::{engine_schema, to_engine};
use crate::engine::fragment::Sql;
use crate::error::{Error, Result};
use crate::format::cast::{Rejection, Strings, check_not_null};
use crate::format::schema::{DataType, Field, Schema, same_name};

/// What assignments are bound to.
#[derive(Clone, Copy)]
pub(crate) struct Binding<'a> {
    pub names: &'a Names,
    /// The table's columns before the statement, and after it.
    pub before: &'a Schema,
    pub after: &'a Schema,
    /// All of the source's columns, and those that `*` stands for.
    pub source: &'a Schema,
    pub star: &'a Schema,
    /// Whether the source may lack columns and fields.
    pub evolves: bool,
}

#[derive(Clone, Copy)]
enum Origin {
    /// By position among the source's columns.
    Source(usize),
    /// By position in [`NewValues::expressions`].
    Computed(usize),
    Null,
}

struct NewColumn {
    field: Field,
    whole: Origin,
    /// Fields to replace within `whole`.
    parts: Vec<(Vec<String>, Origin)>,
}

/// The values that one clause gives.
#[derive(Default)]
pub(super) struct NewValues {
    /// Ascending positions in the table. An insert has them all.
    pub positions: Arc<[usize]>,
    pub expressions: Vec<Sql>,
    columns: Vec<NewColumn>,
    /// The expressions that replace a whole value, with its name and type.
    replaced: Vec<(usize, String, DataType)>,
}

/// `path` without the table's alias in front, unless that is the name of a struct column.
pub(crate) fn without_alias<'a>(path: &'a [String], alias: &str, table: &Schema) -> &'a [String] {
    match path {
        [first, rest @ ..] if same_name(first, alias) && !rest.is_empty() => {
            if table.resolve(rest).is_err() && table.field(first).is_some() { path } else { rest }
        }
        _ => path,
    }
}

/// The first field of `stored`, at any depth, that `given` lacks.
fn missing_field(stored: &DataType, given: &DataType, name: &str) -> Option<String> {
    match (stored, given) {
        (DataType::Struct(stored), DataType::Struct(given)) => {
            stored.fields.iter().find_map(|field| {
                let name = format!("{name}.{}", field.name);
                match given.field(&field.name) {
                    Some(found) => missing_field(&field.data_type, &found.data_type, &name),
                    None => Some(name),
                }
            })
        }
        (DataType::Array { element: stored, .. }, DataType::Array { element: given, .. })
        | (DataType::Map { value: stored, .. }, DataType::Map { value: given, .. }) => {
            missing_field(stored, given, name)
        }
        _ => None,
    }
}

/// `*` takes every value from the source, so a column or field that it lacks would erase data.
pub(crate) fn check_complete(table: &[Field], source: &Schema) -> Result<()> {
    let missing = table.iter().find_map(|field| match source.field(&field.name) {
        Some(found) => missing_field(&field.data_type, &found.data_type, &field.name),
        None => Some(field.name.clone()),
    });
    missing.map_or(Ok(()), |name| {
        Err(Error::invalid(format!(
            "the source lacks the column '{name}'; add it, or allow that with schema evolution \
             (--merge-schema), under which updated rows keep it and new rows get NULL"
        )))
    })
}

/// An assignment for each field of `given` that lies within a struct that lacks some.
fn by_field(path: Vec<String>, value: Sql, stored: &DataType, given: &DataType) -> Vec<Assignment> {
    match (stored, given) {
        (DataType::Struct(inner), DataType::Struct(fields))
            if missing_field(stored, given, "").is_some() =>
        {
            let shared =
                fields.fields.iter().filter_map(|field| Some((inner.field(&field.name)?, field)));
            let assign = |(stored, given): (&Field, &Field)| {
                let path = [&path[..], std::slice::from_ref(&stored.name)].concat();
                by_field(path, value.dot(&given.name), &stored.data_type, &given.data_type)
            };
            shared.flat_map(assign).collect()
        }
        _ => vec![Assignment { path, value }],
    }
}

impl NewValues {
    pub fn bind(action: &Action, binding: Binding) -> Result<Self> {
        let Some(values) = action.values() else { return Ok(Self::default()) };
        let Binding { names, before, after, source, star, evolves } = binding;
        let is_insert = matches!(action, Action::Insert(_));
        let mut bound = Self::default();
        let mut columns: Vec<Option<NewColumn>> = after.fields.iter().map(|_| None).collect();
        let whole =
            |field: &Field, whole| NewColumn { field: field.clone(), whole, parts: Vec::new() };
        let mut assignments = Vec::new();
        match values {
            Values::Named(named) => assignments.clone_from(named),
            Values::InOrder(listed) if listed.len() != before.fields.len() => {
                return Err(Error::invalid(format!(
                    "INSERT gives {} values for the {} columns {}",
                    listed.len(),
                    before.fields.len(),
                    before.names()
                )));
            }
            Values::InOrder(listed) => {
                let named = before.fields.iter().zip(listed.iter().cloned());
                assignments.extend(
                    named.map(|(f, value)| Assignment { path: vec![f.name.clone()], value }),
                );
            }
            Values::All => {
                if !evolves {
                    check_complete(&after.fields, star)?;
                }
                for (field, column) in after.fields.iter().zip(&mut columns) {
                    let Some(given) = star.field(&field.name) else { continue };
                    let (path, value) = (vec![field.name.clone()], names.of_source(&given.name));
                    let fields = by_field(path, value, &field.data_type, &given.data_type);
                    match is_insert || fields.first().is_some_and(|first| first.path.len() == 1) {
                        true => {
                            *column = source
                                .position(&given.name)
                                .map(|at| whole(field, Origin::Source(at)))
                        }
                        false => assignments.extend(fields),
                    }
                }
            }
        }

        let mut assigned: Vec<Vec<String>> = Vec::new();
        for Assignment { path, value } in assignments {
            let leaf = after.resolve(without_alias(&path, &names.target, after))?;
            let name = leaf.path.join(".");
            if assigned.iter().any(|other| other.iter().zip(&leaf.path).all(|(a, b)| a == b)) {
                return Err(Error::invalid(format!("column '{name}' is given two values")));
            }
            let position = after.position(&leaf.path[0]).expect("the path was resolved");
            let (field, origin) = (&after.fields[position], bound.computed(value));
            if !evolves {
                bound.replaced.push((bound.expressions.len() - 1, name, leaf.data_type));
            }
            if let [_] = leaf.path[..] {
                columns[position] = Some(whole(field, origin));
            } else {
                let column = columns[position].get_or_insert_with(|| {
                    let is_stored = !is_insert && before.field(&field.name).is_some();
                    let old = is_stored.then(|| bound.computed(names.of_target(&field.name)));
                    whole(field, old.unwrap_or(Origin::Null))
                });
                column.parts.push((leaf.path[1..].to_vec(), origin));
            }
            assigned.push(leaf.path);
        }
        let filled =
            after.fields.iter().zip(columns).enumerate().filter_map(|(at, (field, column))| {
                Some((at, column.or_else(|| is_insert.then(|| whole(field, Origin::Null)))?))
            });
        let (positions, columns): (Vec<_>, _) = filled.unzip();
        if positions.is_empty() {
            return Err(Error::invalid("the source has none of the table's columns"));
        }
        Ok(Self { positions: positions.into(), columns, ..bound })
    }

    fn computed(&mut self, expression: Sql) -> Origin {
        self.expressions.push(expression);
        Origin::Computed(self.expressions.len() - 1)
    }

    /// Refuses values that no row could make fit. `computed` are arrays of the expressions' types.
    pub fn check_types(&self, computed: &[ArrayRef], source: Option<&SourceChunk>) -> Result<()> {
        for (index, name, stored) in &self.replaced {
            let given = DataType::from_arrow(computed[*index].data_type()).ok();
            if let Some(field) = given.and_then(|given| missing_field(stored, &given, name)) {
                return Err(Error::invalid(format!(
                    "the value for '{name}' lacks the field '{field}'; give every field, or set \
                     them one by one"
                )));
            }
        }
        self.build(0, computed, source.map(|chunk| (chunk, &[][..]))).map(drop).map_err(|r| r.error)
    }

    /// The new columns, in the engine's layout, for rows with these values of the expressions and
    /// these places in the source.
    pub fn build(
        &self,
        rows: usize,
        computed: &[ArrayRef],
        source: Option<(&SourceChunk, &[(usize, usize)])>,
    ) -> Result<RecordBatch, Rejection> {
        let array = |origin: Origin| -> Result<(ArrayRef, Strings)> {
            Ok(match (origin, source) {
                (Origin::Source(at), Some((chunk, places))) => {
                    (chunk.take(at, places)?, chunk.strings)
                }
                (Origin::Computed(at), _) => (computed[at].clone(), Strings::Convert),
                _ => (Arc::new(NullArray::new(rows)), Strings::Convert),
            })
        };
        let mut arrays = Vec::with_capacity(self.columns.len());
        for NewColumn { field, whole, parts } in &self.columns {
            let (mut values, strings) = array(*whole)?;
            for (path, origin) in parts {
                values = with_field(&values, path, array(*origin)?.0)?;
            }
            let values = to_engine(&values, field, strings)?;
            if !field.nullable {
                check_not_null(&values, None, &field.name)?;
            }
            arrays.push(values);
        }
        let fields: Vec<_> = self.columns.iter().map(|column| column.field.clone()).collect();
        Ok(RecordBatch::try_new(engine_schema(&fields), arrays)?)
    }
}

/// `parent` with `value` at `path`. As in Spark, a NULL struct becomes one whose other fields are NULL.
fn with_field(parent: &ArrayRef, path: &[String], value: ArrayRef) -> Result<ArrayRef> {
    let Some((name, rest)) = path.split_first() else { return Ok(value) };
    let (fields, children) = parent.as_struct_opt().map(StructArray::flatten).unwrap_or_default();
    let mut children: Vec<_> = fields.iter().map(|field| field.name()).zip(children).collect();
    let old = children.extract_if(.., |(stored, _)| *stored == name).next();
    let old = old.map_or_else(|| Arc::new(NullArray::new(value.len())) as _, |(_, child)| child);
    children.push((name, with_field(&old, rest, value)?));
    let fields: Fields = children
        .iter()
        .map(|(name, child)| ArrowField::new(*name, child.data_type().clone(), true))
        .collect();
    Ok(Arc::new(StructArray::try_new(fields, children.into_iter().map(|c| c.1).collect(), None)?))
}
