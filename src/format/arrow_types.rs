//! Delta types to and from Arrow types.

use std::sync::Arc;

#[cfg(feature = "engine")]
use arrow::array::RecordBatch;
use arrow::datatypes::{
    DataType as ArrowType, Field as ArrowField, FieldRef, Fields, Schema as ArrowSchema, SchemaRef,
    TimeUnit,
};

use super::schema::{DataType, Field, Schema};
use super::variant;
use crate::error::{Error, Result};

impl Schema {
    /// The Arrow schema of these columns.
    ///
    /// Fields nested in a column are always nullable in it, as they are in the files that Spark
    /// writes. Their NOT NULL is enforced on write.
    pub fn to_arrow(&self) -> SchemaRef {
        let field = |f: &Field| ArrowField::new(&f.name, f.data_type.to_arrow(), f.nullable);
        Arc::new(ArrowSchema::new(self.fields.iter().map(field).collect::<Fields>()))
    }

    /// The narrowest Delta types that hold these Arrow columns.
    pub fn from_arrow(schema: &ArrowSchema) -> Result<Self> {
        from_fields(schema.fields())
    }
}

impl TryFrom<SchemaRef> for Schema {
    type Error = Error;

    fn try_from(schema: SchemaRef) -> Result<Self> {
        Self::from_arrow(&schema)
    }
}

impl TryFrom<ArrowSchema> for Schema {
    type Error = Error;

    fn try_from(schema: ArrowSchema) -> Result<Self> {
        Self::from_arrow(&schema)
    }
}

pub(crate) fn struct_fields(schema: &Schema) -> Fields {
    schema.fields.iter().map(|f| ArrowField::new(&f.name, f.data_type.to_arrow(), true)).collect()
}

pub(crate) fn list_element(element: &DataType) -> FieldRef {
    Arc::new(ArrowField::new("element", element.to_arrow(), true))
}

pub(crate) fn map_entry_fields(key: &DataType, value: &DataType) -> Fields {
    Fields::from(vec![
        ArrowField::new("key", key.to_arrow(), false),
        ArrowField::new("value", value.to_arrow(), true),
    ])
}

pub(crate) fn map_entries(key: &DataType, value: &DataType) -> FieldRef {
    Arc::new(ArrowField::new("key_value", ArrowType::Struct(map_entry_fields(key, value)), false))
}

impl DataType {
    /// The Arrow type that holds this type.
    pub fn to_arrow(&self) -> ArrowType {
        match self {
            Self::Boolean => ArrowType::Boolean,
            Self::Byte => ArrowType::Int8,
            Self::Short => ArrowType::Int16,
            Self::Integer => ArrowType::Int32,
            Self::Long => ArrowType::Int64,
            Self::Float => ArrowType::Float32,
            Self::Double => ArrowType::Float64,
            Self::Decimal { precision, scale } => ArrowType::Decimal128(*precision, *scale as i8),
            Self::String => ArrowType::Utf8,
            Self::Binary => ArrowType::Binary,
            Self::Date => ArrowType::Date32,
            Self::Timestamp => ArrowType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::TimestampNtz => ArrowType::Timestamp(TimeUnit::Microsecond, None),
            Self::Struct(schema) => ArrowType::Struct(struct_fields(schema)),
            Self::Array { element, .. } => ArrowType::List(list_element(element)),
            Self::Map { key, value, .. } => ArrowType::Map(map_entries(key, value), false),
            Self::Variant => variant::arrow_type(),
            Self::Void => ArrowType::Null,
        }
    }

    pub(crate) fn from_arrow(arrow: &ArrowType) -> Result<Self> {
        use ArrowType::*;
        Ok(match arrow {
            Null => Self::Void,
            Boolean => Self::Boolean,
            Int8 => Self::Byte,
            Int16 | UInt8 => Self::Short,
            Int32 | UInt16 => Self::Integer,
            Int64 | UInt32 => Self::Long,
            UInt64 => Self::Decimal { precision: 20, scale: 0 },
            Float16 | Float32 => Self::Float,
            Float64 => Self::Double,
            Decimal32(precision, scale)
            | Decimal64(precision, scale)
            | Decimal128(precision, scale)
            | Decimal256(precision, scale) => {
                // A negative scale stands for trailing zeros, which Delta stores as digits.
                let (precision, scale) = (i64::from(*precision), i64::from(*scale));
                Self::decimal(precision - scale.min(0), scale.max(0))?
            }
            Utf8 | LargeUtf8 | Utf8View => Self::String,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Binary,
            Date32 | Date64 => Self::Date,
            Timestamp(_, Some(_)) => Self::Timestamp,
            Timestamp(_, None) => Self::TimestampNtz,
            Struct(_) if variant::is_marked(arrow) => Self::Variant,
            Struct(fields) => Self::Struct(from_fields(fields)?),
            List(item)
            | LargeList(item)
            | ListView(item)
            | LargeListView(item)
            | FixedSizeList(item, _) => {
                Self::Array { element: Box::new(type_of(item)?), contains_null: item.is_nullable() }
            }
            Map(entries, _) => match entries.data_type() {
                Struct(pair) if pair.len() == 2 => Self::Map {
                    key: Box::new(Self::from_arrow(pair[0].data_type())?),
                    value: Box::new(type_of(&pair[1])?),
                    value_contains_null: pair[1].is_nullable(),
                },
                _ => return Err(Error::invalid("a map's entries must be key and value")),
            },
            Dictionary(_, values) => Self::from_arrow(values)?,
            RunEndEncoded(_, values) => Self::from_arrow(values.data_type())?,
            other => {
                return Err(Error::invalid(format!(
                    "Delta has no type for {other}; cast it to a number or a string (for a file, give a schema that makes it STRING)"
                )));
            }
        })
    }
}

fn type_of(field: &ArrowField) -> Result<DataType> {
    match field.extension_type_name() == Some(variant::EXTENSION_NAME) {
        true => Ok(DataType::Variant),
        false => DataType::from_arrow(field.data_type()),
    }
}

fn from_fields(fields: &Fields) -> Result<Schema> {
    let convert = |field: &FieldRef| {
        let data_type = type_of(field)
            .map_err(|error| error.context(format_args!("column '{}'", field.name())))?;
        Ok(Field { nullable: field.is_nullable(), ..Field::new(field.name(), data_type) })
    };
    Ok(Schema { fields: fields.iter().map(convert).collect::<Result<_>>()? })
}

impl Schema {
    /// A batch with these columns, from JSON objects.
    #[cfg(feature = "engine")]
    pub(crate) fn batch_of(
        &self,
        rows: impl IntoIterator<Item = serde_json::Value>,
    ) -> Result<RecordBatch> {
        let (schema, rows) = (self.to_arrow(), Vec::from_iter(rows));
        let mut decoder = arrow::json::ReaderBuilder::new(schema.clone())
            .with_batch_size(rows.len().max(1))
            .build_decoder()?;
        decoder.serialize(&rows)?;
        Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(schema)))
    }
}
