//! Binds a clause's assignments to the table's columns, and builds the new values.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch, RecordBatchOptions};

use super::clause::{Action, Assignment, Values};
use super::scope::Names;
use super::source_chunk::SourceChunk;
use super::structs::{first_missing, laid_over, missing_field, with_field};
use crate::engine::fragment::Sql;
use crate::engine::layout::{engine_schema, to_engine};
use crate::error::{Error, Result};
use crate::format::cast::{Rejection, Strings, check_not_null};
use crate::format::schema::{DataType, Field, Schema, same_name};
use crate::ops::rules::rule::check_default;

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
    /// If `whole` is a struct that lacks fields: the value to take those from, and its own type.
    under: Option<(Origin, DataType)>,
}

impl NewColumn {
    fn of(field: &Field, whole: Origin) -> Self {
        Self { field: field.clone(), whole, parts: Vec::new(), under: None }
    }
}

/// The values that one clause gives.
#[derive(Default)]
pub(super) struct NewValues {
    /// Ascending positions in the table. An insert lacks only those that the table fills in.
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

impl NewValues {
    pub fn bind(action: &Action, binding: Binding) -> Result<Self> {
        let (after, is_insert) = (binding.after, matches!(action, Action::Insert(_)));
        let mut bound = Self::default();
        let mut columns = match action.values() {
            None => return Ok(bound),
            Some(Values::All) => bound.bind_all(is_insert, binding)?,
            Some(Values::Named(assignments)) => {
                bound.bind_named(assignments, is_insert, binding)?
            }
            Some(Values::InOrder(values)) => {
                bound.bind_named(&in_order(values, binding.before)?, is_insert, binding)?
            }
        };
        for (position, field) in
            after.fields.iter().enumerate().filter(|(_, field)| is_insert && !field.fills_itself())
        {
            columns.entry(position).or_insert_with(|| NewColumn::of(field, Origin::Null));
        }
        let (positions, columns): (Vec<_>, _) = columns.into_iter().unzip();
        Ok(Self { positions: positions.into(), columns, ..bound })
    }

    fn bind_all(
        &mut self,
        is_insert: bool,
        binding: Binding,
    ) -> Result<BTreeMap<usize, NewColumn>> {
        let Binding { names, before, after, source, star, evolves } = binding;
        // Every value comes from the source, so a column or field that it lacks would erase data.
        if let Some(name) =
            first_missing(&needed_of_source(after, star, is_insert), star).filter(|_| !evolves)
        {
            return Err(Error::invalid(format!(
                "the source lacks the column '{name}'; add it, or allow that with schema evolution \
                 (--merge-schema), under which updated rows keep it and new rows get NULL or its default"
            )));
        }
        let mut columns = BTreeMap::new();
        for (position, field) in after.fields.iter().enumerate() {
            let (Some(given), Some(at)) = (star.field(&field.name), source.position(&field.name))
            else {
                continue;
            };
            let is_partial = missing_field(&field.data_type, &given.data_type, "").is_some();
            let keeps = is_partial && !is_insert && before.field(&field.name).is_some();
            let under = keeps
                .then(|| (self.computed(names.of_target(&field.name)), given.data_type.clone()));
            columns
                .insert(position, NewColumn { under, ..NewColumn::of(field, Origin::Source(at)) });
        }
        match columns.is_empty() {
            true => Err(Error::invalid("the source has none of the table's columns")),
            false => Ok(columns),
        }
    }

    fn bind_named(
        &mut self,
        assignments: &[Assignment],
        is_insert: bool,
        binding: Binding,
    ) -> Result<BTreeMap<usize, NewColumn>> {
        let Binding { names, before, after, evolves, .. } = binding;
        let (mut columns, mut assigned) = (BTreeMap::new(), Vec::<Vec<String>>::new());
        for Assignment { path, value } in assignments {
            let leaf = after.resolve(without_alias(path, &names.target, after))?;
            let name = leaf.path.join(".");
            if assigned.iter().any(|other| other.iter().zip(&leaf.path).all(|(a, b)| a == b)) {
                return Err(Error::invalid(format!("column '{name}' is given two values")));
            }
            let position = after.position(&leaf.path[0]).expect("the path was resolved");
            let field = &after.fields[position];
            let value = match value.is_default() {
                true if leaf.path.len() > 1 => Sql::fill("NULL", []),
                true if is_insert || field.generation_expression().is_some() => {
                    assigned.push(leaf.path);
                    continue;
                }
                true => default_of(field)?,
                false => value.clone(),
            };
            let origin = self.computed(value);
            if !evolves {
                self.replaced.push((self.expressions.len() - 1, name, leaf.data_type));
            }
            if let [_] = leaf.path[..] {
                columns.insert(position, NewColumn::of(field, origin));
            } else {
                let column = columns.entry(position).or_insert_with(|| {
                    let is_stored = !is_insert && before.field(&field.name).is_some();
                    let old = is_stored.then(|| self.computed(names.of_target(&field.name)));
                    NewColumn::of(field, old.unwrap_or(Origin::Null))
                });
                column.parts.push((leaf.path[1..].to_vec(), origin));
            }
            assigned.push(leaf.path);
        }
        if columns.is_empty() && !is_insert {
            return Err(Error::invalid(
                "a generated column follows its expression by itself; set another column",
            ));
        }
        Ok(columns)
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
        for NewColumn { field, whole, parts, under } in &self.columns {
            let (mut values, strings) = array(*whole)?;
            if let Some((old, given)) = under {
                values = laid_over(&array(*old)?.0, values, &field.data_type, given)?;
            }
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
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(engine_schema(&fields), arrays, &options)?)
    }
}

/// The table's columns that `*` cannot do without.
pub(crate) fn needed_of_source(table: &Schema, star: &Schema, is_insert: bool) -> Schema {
    let is_optional = |field: &Field| {
        field.data_type == DataType::Void
            || (field.fills_itself() && (is_insert || field.default_expression().is_none()))
    };
    Schema::new(
        table.fields.iter().filter(|f| !is_optional(f) || star.field(&f.name).is_some()).cloned(),
    )
}

/// What the keyword `DEFAULT` stands for in a column that does not compute its values.
pub(crate) fn default_of(field: &Field) -> Result<Sql> {
    if field.fills_itself() && field.default_expression().is_none() {
        return Err(Error::invalid(format!(
            "column '{}' is generated, so DEFAULT can stand for it only in every row of an INSERT",
            field.name
        )));
    }
    check_default(field)?;
    Sql::parse_expression(field.default_expression().unwrap_or("NULL"))
}

fn in_order(values: &[Sql], table: &Schema) -> Result<Vec<Assignment>> {
    if values.len() != table.fields.len() {
        return Err(Error::invalid(format!(
            "INSERT gives {} values for the {} columns {}",
            values.len(),
            table.fields.len(),
            table.names()
        )));
    }
    let assign = |(field, value): (&Field, &Sql)| Assignment {
        path: vec![field.name.clone()],
        value: value.clone(),
    };
    Ok(table.fields.iter().zip(values).map(assign).collect())
}
