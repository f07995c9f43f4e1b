//! One change to a table's definition, and what Delta allows of it.

use serde_json::{Map, Value as Json};

use super::fields::{field_at, place_of, position, struct_at, type_within};
use crate::engine::row_expression::paths_in;
use crate::error::{Error, Result};
use crate::format::column_rules::{CONSTRAINT_PREFIX, DEFAULT, TEXT_TYPE};
use crate::format::draft::{Draft, forget_history};
use crate::format::mapping::{self, Mapping};
use crate::format::property_values::parse_bool;
use crate::format::schema::{COMMENT, ColumnPath, DataType, Field, Schema, fold_case, overlap};
use crate::format::widening;
use crate::ops::json_list;
use crate::ops::rules::rule::check_default;

/// Where a column goes among those beside it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Position {
    /// Before them all.
    First,
    /// After the one with this name.
    After(String),
}

pub(crate) enum Alteration {
    Add { parent: ColumnPath, field: Field, position: Option<Position> },
    Drop { path: ColumnPath, if_exists: bool },
    Column(ColumnPath, ColumnChange),
    AddConstraint { name: String, condition: String },
    DropConstraint { name: String, if_exists: bool },
    SetProperty { key: String, value: String },
    UnsetProperty { key: String, if_exists: bool },
    ClusterBy(Vec<ColumnPath>),
    Describe(Option<String>),
}

pub(crate) enum ColumnChange {
    Rename(String),
    Move(Position),
    Comment(Option<String>),
    Retype(DataType),
    /// To `VARCHAR` of this many characters.
    Lengthen(u64),
    Nullable(bool),
    Default(Option<String>),
    SyncIdentity,
}

impl Alteration {
    /// `table` is the location, for the statements that errors suggest.
    pub(super) fn apply(&self, draft: &mut Draft, table: &str) -> Result<()> {
        match self {
            Self::Add { parent, field, position } => add(draft, parent, field, position.as_ref()),
            Self::Drop { path, if_exists: true } if field_at(&mut draft.schema, path).is_err() => {
                Ok(())
            }
            Self::Drop { path, .. } => drop_field(draft, path, table),
            Self::Column(path, change) => change.apply(draft, path, table),
            Self::AddConstraint { name, condition } => {
                let key = fold_case(&format!("{CONSTRAINT_PREFIX}{name}"));
                match draft
                    .metadata
                    .configuration
                    .iter()
                    .find(|(stored, _)| fold_case(stored) == key)
                {
                    _ if name.is_empty() => Err(Error::invalid("a constraint needs a name")),
                    Some((_, old)) => Err(Error::invalid(format!(
                        "it already has a constraint '{name}' ({old}); drop that first"
                    ))),
                    None => draft.set_property(&key, condition),
                }
            }
            Self::DropConstraint { name, if_exists } => {
                let key = fold_case(&format!("{CONSTRAINT_PREFIX}{name}"));
                unset(draft, &key, *if_exists, &format!("constraint '{name}'"))
            }
            Self::SetProperty { key, value } => draft.set_property(key, value),
            Self::UnsetProperty { key, if_exists } => {
                unset(draft, key, *if_exists, &format!("property '{key}'"))
            }
            Self::ClusterBy(paths) => {
                draft.clustering =
                    (draft.clustering.is_some() || !paths.is_empty()).then(|| paths.clone());
                Ok(())
            }
            Self::Describe(text) => {
                draft.metadata.description.clone_from(text);
                Ok(())
            }
        }
    }

    /// Spark's name for it in the history.
    pub(super) fn operation(&self) -> &'static str {
        match self {
            Self::Add { .. } => "ADD COLUMNS",
            Self::Drop { .. } => "DROP COLUMNS",
            Self::Column(_, ColumnChange::Rename(_)) => "RENAME COLUMN",
            Self::Column(..) => "CHANGE COLUMN",
            Self::AddConstraint { .. } => "ADD CONSTRAINT",
            Self::DropConstraint { .. } => "DROP CONSTRAINT",
            Self::SetProperty { .. } | Self::Describe(_) => "SET TBLPROPERTIES",
            Self::UnsetProperty { .. } => "UNSET TBLPROPERTIES",
            Self::ClusterBy(_) => "CLUSTER BY",
        }
    }
}

/// What the history records of the changes.
pub(super) fn parameters(alterations: &[Alteration]) -> Vec<(&'static str, String)> {
    let (mut columns, mut properties) = (Vec::new(), Map::new());
    for alteration in alterations {
        let mut note = |key: String, value: Option<&String>| {
            drop(properties.insert(key, value.cloned().into()))
        };
        match alteration {
            Alteration::Add { parent, field, .. } => {
                columns.push([parent, std::slice::from_ref(&field.name)].concat().join("."))
            }
            Alteration::Drop { path, .. } | Alteration::Column(path, _) => {
                columns.push(path.join("."))
            }
            Alteration::ClusterBy(paths) => columns.extend(paths.iter().map(|path| path.join("."))),
            Alteration::AddConstraint { name, condition } => {
                note(format!("{CONSTRAINT_PREFIX}{name}"), Some(condition))
            }
            Alteration::DropConstraint { name, .. } => {
                note(format!("{CONSTRAINT_PREFIX}{name}"), None)
            }
            Alteration::SetProperty { key, value } => note(key.clone(), Some(value)),
            Alteration::UnsetProperty { key, .. } => note(key.clone(), None),
            Alteration::Describe(text) => note(COMMENT.into(), text.as_ref()),
        }
    }
    let columns = (!columns.is_empty()).then(|| ("columns", json_list(&columns)));
    let properties =
        (!properties.is_empty()).then(|| ("properties", Json::from(properties).to_string()));
    columns.into_iter().chain(properties).collect()
}

fn unset(draft: &mut Draft, key: &str, if_exists: bool, what: &str) -> Result<()> {
    match draft.unset_property(key)? || if_exists {
        true => Ok(()),
        false => Err(Error::invalid(format!("it has no {what}; to allow for that, add IF EXISTS"))),
    }
}

fn place(siblings: &mut Schema, field: Field, at: Option<&Position>) -> Result<()> {
    let index = match at {
        None => siblings.fields.len(),
        Some(Position::First) => 0,
        Some(Position::After(name)) => position(siblings, name)? + 1,
    };
    siblings.fields.insert(index, field);
    Ok(())
}

fn check_is_free(siblings: &Schema, name: &str) -> Result<()> {
    match siblings.field(name) {
        Some(taken) => Err(Error::invalid(format!("there is already a column '{}'", taken.name))),
        None => Ok(()),
    }
}

fn add(
    draft: &mut Draft,
    parent: &[String],
    field: &Field,
    position: Option<&Position>,
) -> Result<()> {
    let name = &field.name;
    field.check_addable()?;
    if !field.nullable {
        return Err(Error::invalid(format!(
            "the new column '{name}' is NULL in the rows that are there, so it cannot be NOT NULL; \
             add it, fill it, then use SET NOT NULL"
        )));
    }
    let mut new = Schema::new([field.clone()]);
    forget_history(&mut new);
    let siblings = struct_at(&mut draft.schema, parent)?;
    check_is_free(siblings, name)?;
    place(siblings, new.fields.remove(0), position)
}

fn needs_property(action: &str, table: &str, property: &str, value: &str) -> Error {
    Error::invalid(format!(
        "{action}; turn it on with: ALTER TABLE delta.`{}` SET TBLPROPERTIES ('{property}' = '{value}')",
        table.replace('`', "``")
    ))
}

fn check_mapped(draft: &Draft, verb: &str, table: &str) -> Result<()> {
    match draft.mapping() {
        Mapping::None => Err(needs_property(
            &format!("{verb} a column needs column mapping"),
            table,
            mapping::MODE,
            "name",
        )),
        _ => Ok(()),
    }
}

/// Refuses to disturb a field that one of the table's expressions reads.
fn check_unused(draft: &Draft, path: &[String], verb: &str) -> Result<()> {
    let properties = draft.metadata.configuration.iter();
    let constraints = properties.filter_map(|(key, sql)| {
        Some((format!("the constraint '{}'", key.strip_prefix(CONSTRAINT_PREFIX)?), sql.clone()))
    });
    let of_field = |field: &Field| {
        let generated = field
            .generation_expression()
            .map(|sql| (format!("the generated column '{}'", field.name), sql.to_owned()));
        let goes_too =
            verb == "drop" && overlap(std::slice::from_ref(&field.name), path) && path.len() == 1;
        generated.into_iter().chain(
            field
                .invariant()
                .filter(|_| !goes_too)
                .map(|sql| (format!("the invariant of '{}'", field.name), sql)),
        )
    };
    for (user, sql) in constraints.chain(draft.schema.all_fields().into_iter().flat_map(of_field)) {
        if paths_in(&sql)
            .map_err(|error| error.context(&user))?
            .iter()
            .any(|read| overlap(read, path))
        {
            return Err(Error::invalid(format!(
                "cannot {verb} '{}', as {user} reads it ({sql}); drop that first",
                path.join(".")
            )));
        }
    }
    Ok(())
}

fn drop_field(draft: &mut Draft, path: &[String], table: &str) -> Result<()> {
    field_at(&mut draft.schema, path)?;
    check_mapped(draft, "dropping", table)?;
    check_unused(draft, path, "drop")?;
    let name = path.join(".");
    if draft.partition_columns.iter().any(|column| overlap(std::slice::from_ref(column), path)) {
        return Err(Error::invalid(format!(
            "cannot drop the partition column '{name}'; overwrite the table with overwriteSchema"
        )));
    }
    if draft.clustering.iter().flatten().any(|clustered| overlap(clustered, path)) {
        return Err(Error::invalid(format!(
            "cannot drop the clustering column '{name}'; change CLUSTER BY first"
        )));
    }
    let (siblings, position) = place_of(&mut draft.schema, path)?;
    siblings.fields.remove(position);
    if siblings.fields.is_empty() && path.len() > 1 {
        return Err(Error::invalid(format!(
            "'{name}' is its struct's only field; drop the struct"
        )));
    }
    draft.follow(path, None);
    Ok(())
}

fn retype(draft: &mut Draft, path: &[String], to: &DataType, table: &str) -> Result<()> {
    // The steps after the last field lead into lists and maps.
    let field_steps =
        (1..=path.len()).rev().find(|steps| field_at(&mut draft.schema, &path[..*steps]).is_ok());
    let (field_path, rest) = path.split_at(field_steps.unwrap_or(path.len()));
    let mut widened = field_at(&mut draft.schema, field_path)?.data_type.clone();
    let from = std::mem::replace(type_within(&mut widened, rest)?, to.clone());
    if from != *to {
        let name = path.join(".");
        if !widening::is_allowed(&from, to) {
            let remedy = match from.is_nested() {
                true => "change what is in it one by one, as in list.element or struct.field",
                false => "overwrite the table with overwriteSchema",
            };
            return Err(Error::invalid(format!(
                "column '{name}' cannot be widened from {from} to {to}; {remedy}"
            )));
        }
        if draft.metadata.configuration.get(widening::PROPERTY).and_then(|on| parse_bool(on))
            != Some(true)
        {
            return Err(needs_property(
                "changing a column's type needs type widening",
                table,
                widening::PROPERTY,
                "true",
            ));
        }
        check_unused(draft, path, "widen")?;
    }
    let field = field_at(&mut draft.schema, field_path)?;
    if field.identity_rule().is_some() || field.generation_expression().is_some() {
        return (from == *to).then_some(()).ok_or_else(|| {
            Error::invalid(format!("cannot widen the generated column '{}'", field.name))
        });
    }
    field.metadata.shift_remove(TEXT_TYPE);
    field.retype(widened);
    Ok(())
}

fn set_text(field: &mut Field, key: &str, text: &Option<String>) {
    match text {
        Some(text) => field.metadata.insert(key.into(), text.as_str().into()),
        None => field.metadata.shift_remove(key),
    };
}

impl ColumnChange {
    fn apply(&self, draft: &mut Draft, path: &[String], table: &str) -> Result<()> {
        if let Self::Retype(to) = self {
            return retype(draft, path, to, table);
        }
        if let Self::Rename(_) = self {
            field_at(&mut draft.schema, path)?;
            check_mapped(draft, "renaming", table)?;
            check_unused(draft, path, "rename")?;
        }
        let (siblings, at) = place_of(&mut draft.schema, path)?;
        let mut field = siblings.fields.remove(at);
        match self {
            Self::Move(Position::After(other))
                if overlap(std::slice::from_ref(other), &path[path.len() - 1..]) => {}
            Self::Move(position) => return place(siblings, field, Some(position)),
            Self::Rename(name) => {
                check_is_free(siblings, name).map(|()| field.name.clone_from(name))?
            }
            Self::Comment(text) => set_text(&mut field, COMMENT, text),
            Self::Lengthen(chars) if field.max_chars().is_some_and(|limit| limit <= *chars) => {
                field = field.limited_to(*chars)
            }
            Self::Lengthen(_) => {
                return Err(Error::invalid(format!(
                    "column '{}' can only get a higher limit on its length than it has; for a lower one, add a CHECK constraint",
                    field.name
                )));
            }
            Self::Nullable(nullable) => field.nullable = *nullable,
            Self::Default(sql) => {
                set_text(&mut field, DEFAULT, sql);
                check_default(&field)?;
            }
            Self::SyncIdentity if field.identity_rule().is_none() => {
                return Err(Error::invalid(format!("column '{}' is not an identity", field.name)));
            }
            Self::SyncIdentity | Self::Retype(_) => {}
        }
        siblings.fields.insert(at, field);
        if let Self::Rename(name) = self {
            draft.follow(path, Some(name));
        }
        Ok(())
    }
}
