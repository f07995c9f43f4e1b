//! Renames a Parquet schema's fields between the table's names and those that files store.

use std::collections::HashMap;
use std::sync::Arc;

use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::{Type, TypePtr};

use super::schema::{DataType, Field, Schema, fold_case};
use crate::error::Result;

/// Starts the name given to a file's field that the table does not have, such as a dropped one.
pub(crate) const UNUSED_PREFIX: &str = "__lakebed_unused_";

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "engine"), expect(dead_code, reason = "only the engine reads files"))]
pub(crate) enum Direction {
    ToStored,
    /// From stored names, in any letter case.
    FromNames,
    FromIds,
}

/// `root` with each field named for `direction`. What does not change is shared, `root` included.
pub(crate) fn renamed(root: &TypePtr, schema: &Schema, direction: Direction) -> Result<TypePtr> {
    direction.structure(root, schema, true)
}

fn id_of(node: &Type) -> Option<i32> {
    let info = node.get_basic_info();
    info.has_id().then(|| info.id())
}

/// `node` under another name and id, and if it is a group with other children.
pub(crate) fn rebuilt(
    node: &TypePtr,
    name: &str,
    id: Option<i32>,
    children: Vec<TypePtr>,
) -> Result<TypePtr> {
    let info = node.get_basic_info();
    let has_same_children = node.is_primitive()
        || node.get_fields().iter().zip(&children).all(|(old, new)| Arc::ptr_eq(old, new));
    if name == node.name() && id == id_of(node) && has_same_children {
        return Ok(node.clone());
    }
    let logical_type = info.logical_type_ref().cloned();
    Ok(Arc::new(match **node {
        Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => {
            Type::primitive_type_builder(name, physical_type)
                .with_repetition(info.repetition())
                .with_converted_type(info.converted_type())
                .with_logical_type(logical_type)
                .with_length(type_length)
                .with_scale(scale)
                .with_precision(precision)
                .with_id(id)
                .build()?
        }
        Type::GroupType { .. } => {
            let group = Type::group_type_builder(name)
                .with_converted_type(info.converted_type())
                .with_logical_type(logical_type)
                .with_fields(children)
                .with_id(id);
            if info.has_repetition() { group.with_repetition(info.repetition()) } else { group }
                .build()?
        }
    }))
}

pub(crate) fn children_of(node: &Type) -> Vec<TypePtr> {
    if node.is_group() { node.get_fields().to_vec() } else { Vec::new() }
}

fn with_children(node: &TypePtr, children: Vec<TypePtr>) -> Result<TypePtr> {
    rebuilt(node, node.name(), id_of(node), children)
}

impl Direction {
    /// The field of `schema` that each of `nodes` holds.
    fn matches<'a>(self, nodes: &[TypePtr], schema: &'a Schema) -> Vec<Option<&'a Field>> {
        let is_written = self == Self::ToStored;
        let name = |field: &'a Field| if is_written { &field.name } else { field.stored_name() };
        let id = |field: &Field| field.id().filter(|_| self == Self::FromIds);
        let is_in_place = |(node, field): (&TypePtr, &'a Field)| {
            id(field).map_or_else(|| node.name() == name(field), |id| id_of(node) == Some(id))
        };
        if nodes.len() == schema.fields.len() && nodes.iter().zip(&schema.fields).all(is_in_place) {
            return schema.fields.iter().map(Some).collect();
        }

        let positions = || nodes.iter().enumerate().rev();
        let by_id: HashMap<_, _> =
            positions().filter_map(|(at, n)| Some((id_of(n)?, at))).collect();
        let by_name: HashMap<_, _> = positions().map(|(at, node)| (node.name(), at)).collect();
        let by_folded: HashMap<_, _> =
            positions().map(|(at, n)| (fold_case(n.name()), at)).collect();
        let mut matches = vec![None; nodes.len()];
        for field in &schema.fields {
            let position = match id(field) {
                Some(id) => by_id.get(&id),
                None => by_name.get(name(field)).or_else(|| by_folded.get(&fold_case(name(field)))),
            };
            if let Some(&position) = position {
                matches[position] = Some(field);
            }
        }
        matches
    }

    fn structure(self, group: &TypePtr, schema: &Schema, is_root: bool) -> Result<TypePtr> {
        let nodes = group.get_fields();
        let mut children = Vec::with_capacity(nodes.len());
        for (index, (node, field)) in nodes.iter().zip(self.matches(nodes, schema)).enumerate() {
            children.push(match field {
                Some(field) => {
                    let inner = children_of(&*self.value(node, &field.data_type)?);
                    match self == Self::ToStored {
                        true => rebuilt(node, field.stored_name(), field.id(), inner)?,
                        false => rebuilt(node, &field.name, None, inner)?,
                    }
                }
                // No query can name it, so most files need no renaming at all.
                None if is_root && schema.field(node.name()).is_none() => node.clone(),
                None => rebuilt(node, &format!("{UNUSED_PREFIX}{index}"), None, children_of(node))?,
            });
        }
        with_children(group, children)
    }

    /// Renames the fields within `node`, which may be in any of Parquet's older list layouts.
    fn value(self, node: &TypePtr, data_type: &DataType) -> Result<TypePtr> {
        if node.is_primitive() {
            return Ok(node.clone());
        }
        let info = node.get_basic_info();
        match (data_type, node.get_fields()) {
            (DataType::Struct(schema), _) => self.structure(node, schema, false),
            (DataType::Array { element, .. }, [repeated])
                if info.converted_type() == ConvertedType::LIST =>
            {
                with_children(node, vec![self.list_level(node, repeated, element)?])
            }
            (DataType::Array { element, .. }, _) if info.repetition() == Repetition::REPEATED => {
                self.value(node, element)
            }
            (DataType::Map { key, value, .. }, [entries]) if children_of(entries).len() == 2 => {
                let parts = entries.get_fields().iter().zip([key, value]);
                let parts = parts.map(|(part, data_type)| self.value(part, data_type));
                with_children(node, vec![with_children(entries, parts.collect::<Result<_>>()?)?])
            }
            _ => Ok(node.clone()),
        }
    }

    fn list_level(self, list: &Type, repeated: &TypePtr, element: &DataType) -> Result<TypePtr> {
        let is_tuple = repeated.name().strip_suffix("_tuple") == Some(list.name());
        let is_annotated = repeated.get_basic_info().converted_type() == ConvertedType::LIST;
        match &children_of(repeated)[..] {
            [only] if !is_tuple && !is_annotated && repeated.name() != "array" => {
                with_children(repeated, vec![self.value(only, element)?])
            }
            // Its name marks it as the element only while the list keeps its own.
            [_] if is_tuple => {
                rebuilt(repeated, "array", None, children_of(&*self.value(repeated, element)?))
            }
            _ => self.value(repeated, element),
        }
    }
}
