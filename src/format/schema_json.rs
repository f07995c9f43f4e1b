//! A schema in the JSON form of `metaData.schemaString`.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value as Json, json};

use super::limits;
use super::schema::{DataType, Field, Schema};
use crate::error::{Error, Result};

impl Schema {
    /// Parses Delta's JSON form of a schema.
    pub fn from_json(text: &str) -> Result<Self> {
        let json = serde_json::from_str(text).map_err(|error| match error.to_string() {
            cause if cause.starts_with("recursion limit") => limits::too_deep(),
            cause => Error::corrupt(format!("the schema is not valid JSON: {cause}")),
        })?;
        let schema = parse_struct(&json)?;
        limits::check_depth(&schema).map(|()| schema)
    }

    /// The schema in Delta's JSON form.
    pub fn to_json(&self) -> String {
        struct_json(self).to_string()
    }
}

impl Serialize for Schema {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        struct_json(self).serialize(to)
    }
}

impl<'de> Deserialize<'de> for Schema {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        parse_struct(&Json::deserialize(from)?).map_err(serde::de::Error::custom)
    }
}

fn struct_json(schema: &Schema) -> Json {
    let field = |f: &Field| {
        json!({
            "name": f.name,
            "type": type_json(&f.data_type),
            "nullable": f.nullable,
            "metadata": f.metadata,
        })
    };
    json!({"type": "struct", "fields": schema.fields.iter().map(field).collect::<Vec<_>>()})
}

fn type_json(data_type: &DataType) -> Json {
    match data_type {
        DataType::Struct(schema) => struct_json(schema),
        DataType::Array { element, contains_null } => json!({
            "type": "array",
            "elementType": type_json(element),
            "containsNull": contains_null,
        }),
        DataType::Map { key, value, value_contains_null } => json!({
            "type": "map",
            "keyType": type_json(key),
            "valueType": type_json(value),
            "valueContainsNull": value_contains_null,
        }),
        primitive => primitive.to_string().into(),
    }
}

fn malformed(what: &str) -> Error {
    Error::corrupt(format!("the schema has {what}"))
}

fn parse_struct(json: &Json) -> Result<Schema> {
    let fields = json["fields"].as_array().ok_or_else(|| malformed("a struct without fields"))?;
    let parse = |field: &Json| {
        let name = field["name"].as_str().ok_or_else(|| malformed("a field without a name"))?;
        Ok(Field {
            name: name.to_owned(),
            data_type: parse_type(&field["type"])
                .map_err(|error| error.context(format_args!("column '{name}'")))?,
            nullable: field["nullable"].as_bool().unwrap_or(true),
            metadata: field["metadata"].as_object().cloned().unwrap_or_default(),
        })
    };
    Ok(Schema { fields: fields.iter().map(parse).collect::<Result<_>>()? })
}

fn parse_type(json: &Json) -> Result<DataType> {
    if let Some(name) = json.as_str() {
        return DataType::from_name(name)
            .ok_or_else(|| Error::unsupported(format!("the type '{name}' is not supported")));
    }
    let child = |key: &str| parse_type(&json[key]).map(Box::new);
    let flag = |key: &str| json[key].as_bool().unwrap_or(true);
    match json["type"].as_str() {
        Some("struct") => parse_struct(json).map(DataType::Struct),
        Some("array") => Ok(DataType::Array {
            element: child("elementType")?,
            contains_null: flag("containsNull"),
        }),
        Some("map") => Ok(DataType::Map {
            key: child("keyType")?,
            value: child("valueType")?,
            value_contains_null: flag("valueContainsNull"),
        }),
        // Spark stores a user-defined type as its underlying SQL type.
        Some("udt") => parse_type(&json["sqlType"]),
        _ => Err(malformed("a field without a known type")),
    }
}

impl DataType {
    /// The primitive type that Delta calls `name`.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        use DataType::*;
        if let Some(digits) = name.strip_prefix("decimal(").and_then(|rest| rest.strip_suffix(')'))
        {
            let (precision, scale) = digits.split_once(',')?;
            return Self::decimal(precision.trim().parse().ok()?, scale.trim().parse().ok()?).ok();
        }
        [
            Boolean,
            Byte,
            Short,
            Integer,
            Long,
            Float,
            Double,
            String,
            Binary,
            Date,
            Timestamp,
            TimestampNtz,
            Variant,
            Void,
        ]
        .into_iter()
        .find(|candidate| candidate.to_string() == name)
    }
}
