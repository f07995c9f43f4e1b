//! Type widening: the changes of type under which old files stay as they are.

use serde_json::{Value as Json, json};

use super::schema::{DataType, Field, Schema};
use crate::error::{Error, Result};

pub(crate) const PROPERTY: &str = "delta.enableTypeWidening";
pub(super) const TYPE_CHANGES: &str = "delta.typeChanges";

pub(crate) fn is_allowed(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let holds = |whole_digits: u8, fraction_digits: u8| matches!(*to, Decimal { precision, scale } if precision - scale >= whole_digits && scale >= fraction_digits);
    match (from, to) {
        _ if from == to => false,
        (Byte, Short) | (Byte | Short, Integer) | (Byte | Short | Integer, Long) => true,
        (Byte | Short | Integer | Float, Double) | (Date, TimestampNtz) => true,
        (Byte | Short | Integer, _) => holds(10, 0),
        (Long, _) => holds(20, 0),
        (Decimal { precision, scale }, _) => holds(precision - scale, *scale),
        _ => false,
    }
}

/// Whether schema evolution may make the change. An integer turns into a fraction only on request.
pub(crate) fn is_automatic(from: &DataType, to: &DataType) -> bool {
    is_allowed(from, to) && from.is_integer() == to.is_integer()
}

/// Lists the primitive types that differ, but not those in structs, whose fields keep their own.
fn differences(from: &DataType, to: &DataType, path: &[&str], found: &mut Vec<Json>) {
    use DataType::{Array, Map};
    let mut descend = |from, to, step| differences(from, to, &[path, &[step]].concat(), found);
    match (from, to) {
        (Array { element: from, .. }, Array { element: to, .. }) => descend(from, to, "element"),
        (Map { key, value, .. }, Map { key: new_key, value: new_value, .. }) => {
            descend(key, new_key, "key");
            descend(value, new_value, "value");
        }
        _ if is_allowed(from, to) => {
            let mut change = json!({"fromType": from.to_string(), "toType": to.to_string()});
            if !path.is_empty() {
                change["fieldPath"] = path.join(".").into();
            }
            found.push(change);
        }
        _ => {}
    }
}

impl Field {
    /// Sets the type, and records whatever in it has widened.
    pub(crate) fn retype(&mut self, data_type: DataType) {
        let mut changes = self.type_changes().to_vec();
        differences(&self.data_type, &data_type, &[], &mut changes);
        if !changes.is_empty() {
            self.metadata.insert(TYPE_CHANGES.into(), changes.into());
        }
        self.data_type = data_type;
    }

    fn type_changes(&self) -> &[Json] {
        self.metadata.get(TYPE_CHANGES).and_then(Json::as_array).map_or(&[], Vec::as_slice)
    }

    pub(super) fn was_widened(&self) -> bool {
        !self.type_changes().is_empty()
    }
}

/// Whether statistics that were written for floats may now describe doubles.
pub(super) fn had_floats(schema: &Schema) -> bool {
    let mut changes = schema.all_fields().into_iter().flat_map(Field::type_changes);
    changes.any(|change| change["fromType"] == "float")
}

/// Refuses a history of types that old files cannot be read through.
pub(super) fn check_history(schema: &Schema) -> Result<()> {
    for field in schema.all_fields() {
        for change in field.type_changes() {
            let names = ["fromType", "toType"].map(|key| change[key].as_str().unwrap_or_default());
            let [from, to] = names.map(DataType::from_name);
            let is_text = |name: &&str| name.starts_with("string") || name.contains("char(");
            if !from.zip(to).is_some_and(|(from, to)| is_allowed(&from, &to))
                && !names.iter().all(is_text)
            {
                return Err(Error::unsupported(format!(
                    "column '{}' was changed from {} to {}, which typeWidening does not allow",
                    field.name, names[0], names[1]
                )));
            }
        }
    }
    Ok(())
}
