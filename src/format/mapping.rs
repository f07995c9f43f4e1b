//! Column mapping: the names and ids under which files and the log know each field.

use std::collections::BTreeMap;

use super::schema::{DataType, Field, Schema};
use crate::error::{Error, Result};

pub(crate) const MODE: &str = "delta.columnMapping.mode";
pub(super) const MAX_ID: &str = "delta.columnMapping.maxColumnId";
const PREFIX: &str = "delta.columnMapping.";
const ID: &str = "delta.columnMapping.id";
const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";

/// What matches a data file's columns with the table's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Mapping {
    #[default]
    None,
    Name,
    Id,
}

impl Mapping {
    pub fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "none" => Some(Self::None),
            "name" => Some(Self::Name),
            "id" => Some(Self::Id),
            _ => None,
        }
    }

    pub(super) fn of(properties: &BTreeMap<String, String>) -> Result<Self> {
        properties.get(MODE).map_or(Ok(Self::None), |mode| {
            Self::parse(mode)
                .ok_or_else(|| Error::unsupported(format!("{MODE} '{mode}' is not known")))
        })
    }
}

impl Field {
    /// The name in data files, partition values and statistics. It differs from [`Field::name`]
    /// only under column mapping.
    pub fn stored_name(&self) -> &str {
        self.metadata.get(PHYSICAL_NAME).and_then(|name| name.as_str()).unwrap_or(&self.name)
    }

    /// The Parquet field id, under column mapping.
    pub fn id(&self) -> Option<i32> {
        self.metadata.get(ID)?.as_i64()?.try_into().ok()
    }
}

/// Removes every stored name and id, which count only while the table maps its columns.
pub(crate) fn strip(schema: &mut Schema) {
    schema.visit_fields(&mut |field| field.metadata.retain(|key, _| !key.starts_with(PREFIX)));
}

/// Refuses a table that has renamed columns under a protocol without column mapping. Its files may
/// have either name.
pub(super) fn check_unused(schema: &Schema, properties: &BTreeMap<String, String>) -> Result<()> {
    let is_asked_for = Mapping::of(properties).is_ok_and(|mode| mode != Mapping::None);
    match is_asked_for && schema.all_fields().iter().any(|field| field.stored_name() != field.name)
    {
        true => Err(Error::corrupt(format!(
            "it sets {MODE}, but its protocol lacks the feature 'columnMapping'"
        ))),
        false => Ok(()),
    }
}

pub(super) fn check_complete(schema: &Schema, mapping: Mapping) -> Result<()> {
    let key = if mapping == Mapping::Id { ID } else { PHYSICAL_NAME };
    match schema.all_fields().into_iter().find(|field| !field.metadata.contains_key(key)) {
        Some(field) => Err(Error::corrupt(format!("column '{}' lacks its {key}", field.name))),
        None => Ok(()),
    }
}

/// Gives the fields that have none an id, and the stored name that `name` chooses.
pub(super) fn assign(
    schema: &mut Schema,
    properties: &mut BTreeMap<String, String>,
    name: impl Fn(&Field) -> String,
) {
    // The property also remembers the ids of dropped columns.
    let recorded = properties.get(MAX_ID).and_then(|id| id.parse().ok());
    let in_use = schema.all_fields().into_iter().filter_map(Field::id);
    let mut last = i64::from(in_use.chain(recorded).max().unwrap_or(0));
    schema.visit_fields(&mut |field| {
        field.metadata.entry(ID).or_insert_with(|| {
            last += 1;
            last.into()
        });
        if !field.metadata.contains_key(PHYSICAL_NAME) {
            let name = name(field);
            field.metadata.insert(PHYSICAL_NAME.into(), name.into());
        }
    });
    properties.insert(MAX_ID.into(), last.to_string());
}

/// Gives each column that `old` has in the same name and type its stored names and ids from there.
pub(super) fn carry_over(old: &Schema, new: &mut Schema) {
    let bare = |field: &Field| -> DataType {
        let mut only = Schema::new([field.clone()]);
        strip(&mut only);
        only.fields.remove(0).data_type
    };
    for field in &mut new.fields {
        if let Some(old) = old.field(&field.name).filter(|old| bare(old) == field.data_type) {
            let mapped = old.metadata.iter().filter(|(key, _)| key.starts_with(PREFIX));
            field.metadata.extend(mapped.map(|(key, value)| (key.clone(), value.clone())));
            field.data_type = old.data_type.clone();
        }
    }
}
