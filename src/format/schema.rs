//! Delta's types, and names resolved without regard to case.

use std::collections::HashMap;
use std::fmt;

use crate::error::{Error, Result};

pub(crate) const COMMENT: &str = "comment";

/// The type of a column.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum DataType {
    /// True or false.
    Boolean,
    /// An 8-bit signed integer.
    Byte,
    /// A 16-bit signed integer.
    Short,
    /// A 32-bit signed integer.
    Integer,
    /// A 64-bit signed integer.
    Long,
    /// A 32-bit floating-point number.
    Float,
    /// A 64-bit floating-point number.
    Double,
    /// An exact number.
    Decimal {
        /// The number of digits, at most 38.
        precision: u8,
        /// How many of them follow the point.
        scale: u8,
    },
    /// UTF-8 text.
    String,
    /// Bytes.
    Binary,
    /// A calendar day.
    Date,
    /// An instant, in microseconds.
    Timestamp,
    /// A wall-clock time with no zone, in microseconds.
    TimestampNtz,
    /// Named fields.
    Struct(Schema),
    /// A list.
    Array {
        /// The type of the elements.
        element: Box<DataType>,
        /// Whether an element may be NULL.
        contains_null: bool,
    },
    /// Keys, which are never NULL, with values.
    Map {
        /// The type of the keys.
        key: Box<DataType>,
        /// The type of the values.
        value: Box<DataType>,
        /// Whether a value may be NULL.
        value_contains_null: bool,
    },
    /// Any JSON-like value, in Parquet's binary encoding.
    Variant,
    /// The type of a column that holds only NULLs. Other engines' tables may have one, but lakebed
    /// creates none.
    Void,
}

/// A column, or a field of a struct.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// The name, as spelled when the field was created.
    pub name: String,
    /// The type.
    pub data_type: DataType,
    /// False for NOT NULL.
    pub nullable: bool,
    /// Comments, and the settings of table features.
    pub metadata: serde_json::Map<String, serde_json::Value>,
}

/// The columns of a table, or the fields of a struct.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    /// The fields, in order.
    pub fields: Vec<Field>,
}

/// The names that lead to a column or to a field within struct columns.
pub(crate) type ColumnPath = Vec<String>;

/// A field that is not a struct, with the path that leads to it through structs.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Leaf {
    pub path: ColumnPath,
    /// The same in the names that files and statistics use.
    pub stored_path: ColumnPath,
    pub data_type: DataType,
}

impl Leaf {
    fn of(data_type: &DataType) -> Self {
        Self { path: Vec::new(), stored_path: Vec::new(), data_type: data_type.clone() }
    }

    fn within(mut self, parent: &Field) -> Self {
        self.path.insert(0, parent.name.clone());
        self.stored_path.insert(0, parent.stored_name().to_owned());
        self
    }

    #[cfg(feature = "engine")]
    pub fn of_column(field: &Field) -> Self {
        Self::of(&field.data_type).within(field)
    }
}

/// A name as SQL spells it, in backticks unless it is a plain word.
pub(crate) fn quoted(name: &str) -> String {
    match name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        true => name.to_owned(),
        false => format!("`{}`", name.replace('`', "``")),
    }
}

/// Whether one of two paths leads into the other, or both to the same field.
pub(crate) fn overlap(a: &[String], b: &[String]) -> bool {
    a.iter().zip(b).all(|(a, b)| same_name(a, b))
}

/// The form in which names are compared.
pub(crate) fn fold_case(name: &str) -> String {
    name.to_lowercase()
}

/// ` (did you mean 'x'?)` if one of `names` is a slip of the hand away from `name`, or else nothing.
pub(crate) fn did_you_mean<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> String {
    let (folded, most) = (fold_case(name), name.len().div_ceil(3).min(3));
    let names = names.filter(|other| other.len().abs_diff(name.len()) <= most);
    let nearest =
        names.map(|other| (strsim::osa_distance(&folded, &fold_case(other)), other)).min();
    let close = nearest.filter(|(edits, _)| *edits <= most && *edits < name.len());
    close.map(|(_, other)| format!(" (did you mean '{other}'?)")).unwrap_or_default()
}

pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || (!(a.is_ascii() && b.is_ascii()) && fold_case(a) == fold_case(b))
}

impl DataType {
    pub(crate) fn decimal(precision: i64, scale: i64) -> Result<Self> {
        if !(1..=38).contains(&precision) || !(0..=precision).contains(&scale) {
            return Err(Error::invalid(format!(
                "decimal({precision},{scale}) is not a Delta type: the precision must be 1 to 38 \
                 and the scale 0 to the precision"
            )));
        }
        Ok(Self::Decimal { precision: precision as u8, scale: scale as u8 })
    }

    pub(crate) fn array(element: DataType) -> Self {
        Self::Array { element: Box::new(element), contains_null: true }
    }

    pub(crate) fn map(key: DataType, value: DataType) -> Self {
        Self::Map { key: Box::new(key), value: Box::new(value), value_contains_null: true }
    }

    pub(crate) fn is_nested(&self) -> bool {
        matches!(self, Self::Struct(_) | Self::Array { .. } | Self::Map { .. } | Self::Variant)
    }

    pub(crate) fn is_integer(&self) -> bool {
        matches!(self, Self::Byte | Self::Short | Self::Integer | Self::Long)
    }

    pub(crate) fn is_float(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    pub(crate) fn is_number(&self) -> bool {
        self.is_integer() || self.is_float() || matches!(self, Self::Decimal { .. })
    }

    /// Whether every writer stores equal values as the same bytes, as a Bloom filter needs.
    pub(crate) fn has_exact_bytes(&self) -> bool {
        self.is_integer() || matches!(self, Self::String | Self::Binary | Self::Date)
    }

    pub(crate) fn is_temporal(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::TimestampNtz)
    }

    /// Whether this type, or one nested in it, passes `test`.
    pub(crate) fn any(&self, test: &impl Fn(&DataType) -> bool) -> bool {
        test(self)
            || match self {
                Self::Struct(schema) => schema.any_type(test),
                Self::Array { element, .. } => element.any(test),
                Self::Map { key, value, .. } => key.any(test) || value.any(test),
                _ => false,
            }
    }

    /// The same type with every NOT NULL inside it dropped.
    pub(crate) fn relaxed(&self) -> Self {
        match self {
            Self::Struct(schema) => Self::Struct(schema.relaxed()),
            Self::Array { element, .. } => Self::array(element.relaxed()),
            Self::Map { key, value, .. } => Self::map(key.relaxed(), value.relaxed()),
            primitive => primitive.clone(),
        }
    }

    fn visit_fields(&mut self, visit: &mut impl FnMut(&mut Field)) {
        match self {
            Self::Struct(schema) => schema.visit_fields(visit),
            Self::Array { element, .. } => element.visit_fields(visit),
            Self::Map { key, value, .. } => {
                key.visit_fields(visit);
                value.visit_fields(visit);
            }
            _ => {}
        }
    }

    fn inner_fields(&self) -> Vec<&Field> {
        match self {
            Self::Struct(schema) => schema.all_fields(),
            Self::Array { element, .. } => element.inner_fields(),
            Self::Map { key, value, .. } => [key.inner_fields(), value.inner_fields()].concat(),
            _ => Vec::new(),
        }
    }

    fn check_storable(&self, path: &str, void_columns: &[String]) -> Result<()> {
        match self {
            Self::Struct(schema) => schema.check_fields(&format!("{path}."), void_columns),
            Self::Array { element, .. } => element.check_storable(path, void_columns),
            Self::Map { key, value, .. } => {
                key.check_storable(path, void_columns).and(value.check_storable(path, void_columns))
            }
            Self::Decimal { precision, scale } => {
                Self::decimal((*precision).into(), (*scale).into()).map(drop)
            }
            Self::Void if !void_columns.iter().any(|name| name == path) => {
                Err(Error::invalid(format!(
                    "column '{path}' holds only NULLs and has no type; cast it or give a schema"
                )))
            }
            _ => Ok(()),
        }
    }
}

impl Field {
    /// A nullable field.
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self { name: name.into(), data_type, nullable: true, metadata: serde_json::Map::new() }
    }

    /// Describes the field.
    pub fn comment(self, text: impl Into<String>) -> Self {
        self.with_setting(COMMENT, text.into())
    }

    pub(crate) fn with_setting(mut self, key: &str, value: impl Into<serde_json::Value>) -> Self {
        self.metadata.insert(key.to_owned(), value.into());
        self
    }

    /// Makes the field NOT NULL.
    pub fn not_null(self) -> Self {
        Self { nullable: false, ..self }
    }

    pub(crate) fn relaxed(&self) -> Self {
        Self { nullable: true, data_type: self.data_type.relaxed(), ..self.clone() }
    }
}

impl Schema {
    /// A schema of these fields.
    pub fn new(fields: impl IntoIterator<Item = Field>) -> Self {
        Self { fields: fields.into_iter().collect() }
    }

    /// The field with this name, in any letter case.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.position(name).map(|index| &self.fields[index])
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| same_name(&field.name, name))
    }

    pub(crate) fn require(&self, name: &str) -> Result<&Field> {
        self.field(name).ok_or_else(|| {
            let guess = did_you_mean(name, self.fields.iter().map(|field| field.name.as_str()));
            Error::invalid(format!(
                "there is no column '{name}'{guess}; the columns are {}",
                self.names()
            ))
        })
    }

    /// The stored spelling of each of `names`, which must be distinct columns.
    pub(crate) fn require_all(&self, names: &[String]) -> Result<Vec<String>> {
        let mut found: Vec<String> = Vec::new();
        for name in names {
            let field = self.require(name)?;
            if found.contains(&field.name) {
                return Err(Error::invalid(format!("column '{name}' is listed twice")));
            }
            found.push(field.name.clone());
        }
        Ok(found)
    }

    /// The column names, for a message.
    pub(crate) fn names(&self) -> String {
        const SHOWN: usize = 40;
        let names: Vec<_> = self.fields.iter().take(SHOWN).map(|f| f.name.as_str()).collect();
        let more = if self.fields.len() > SHOWN { ", ..." } else { "" };
        format!("{}{more}", names.join(", "))
    }

    /// Follows `path` through structs, giving it the stored spelling.
    pub(crate) fn resolve(&self, path: &[String]) -> Result<Leaf> {
        let (name, rest) = path.split_first().ok_or_else(|| Error::invalid("empty column path"))?;
        let field = self.require(name)?;
        let leaf = match (&field.data_type, rest) {
            (data_type, []) => Leaf::of(data_type),
            (DataType::Struct(inner), _) => {
                inner.resolve(rest).map_err(|error| error.context(format_args!("in '{name}'")))?
            }
            (other, _) => return Err(Error::invalid(format!("'{name}' is {other}, not a struct"))),
        };
        Ok(leaf.within(field))
    }

    pub(crate) fn leaves(&self) -> Vec<Leaf> {
        let mut leaves = Vec::new();
        for field in &self.fields {
            let inner = match &field.data_type {
                DataType::Struct(schema) => schema.leaves(),
                other => vec![Leaf::of(other)],
            };
            leaves.extend(inner.into_iter().map(|leaf| leaf.within(field)));
        }
        leaves
    }

    pub(crate) fn any_type(&self, test: &impl Fn(&DataType) -> bool) -> bool {
        self.fields.iter().any(|field| field.data_type.any(test))
    }

    /// Every column, each followed by the fields nested in it.
    pub(crate) fn all_fields(&self) -> Vec<&Field> {
        self.fields.iter().flat_map(|f| [f].into_iter().chain(f.data_type.inner_fields())).collect()
    }

    pub(crate) fn visit_fields(&mut self, visit: &mut impl FnMut(&mut Field)) {
        for field in &mut self.fields {
            visit(field);
            field.data_type.visit_fields(visit);
        }
    }

    pub(crate) fn relaxed(&self) -> Self {
        Self::new(self.fields.iter().map(Field::relaxed))
    }

    /// Refuses names that differ only in case.
    pub(crate) fn check_distinct(&self, prefix: &str) -> Result<()> {
        let mut seen = HashMap::new();
        for field in &self.fields {
            if let Some(other) = seen.insert(fold_case(&field.name), &field.name) {
                return Err(Error::invalid(format!(
                    "columns '{prefix}{other}' and '{prefix}{}' have the same name, as letter \
                     case is ignored; rename one",
                    field.name
                )));
            }
        }
        Ok(())
    }

    /// Refuses a schema that a table cannot have. Only `void_columns` may lack a type.
    pub(crate) fn check_storable(&self, void_columns: &[String]) -> Result<()> {
        super::limits::check_depth(self)?;
        self.check_fields("", void_columns)
    }

    fn check_fields(&self, prefix: &str, void_columns: &[String]) -> Result<()> {
        if self.fields.is_empty() {
            return Err(Error::invalid(match prefix.strip_suffix('.') {
                Some(name) => format!("struct '{name}' has no fields"),
                None => "a table needs at least one column".into(),
            }));
        }
        if let Some(index) = self.fields.iter().position(|field| field.name.is_empty()) {
            return Err(Error::invalid(format!("column {prefix}{} has no name", index + 1)));
        }
        self.check_distinct(prefix)?;
        let check =
            |f: &Field| f.data_type.check_storable(&format!("{prefix}{}", f.name), void_columns);
        self.fields.iter().try_for_each(check)
    }
}

/// Delta's name for a primitive type, and Spark's spelling for a nested one.
impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "boolean",
            Self::Byte => "byte",
            Self::Short => "short",
            Self::Integer => "integer",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::String => "string",
            Self::Binary => "binary",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::TimestampNtz => "timestamp_ntz",
            Self::Variant => "variant",
            Self::Void => "void",
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision},{scale})"),
            Self::Struct(schema) => return write!(f, "struct<{schema}>"),
            Self::Array { element, .. } => return write!(f, "array<{element}>"),
            Self::Map { key, value, .. } => return write!(f, "map<{key}, {value}>"),
        })
    }
}

/// The columns as in a `CREATE TABLE` statement.
impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, field) in self.fields.iter().enumerate() {
            f.write_str(if index > 0 { ", " } else { "" })?;
            f.write_str(&quoted(&field.name))?;
            write!(f, " {}{}", field.data_type, if field.nullable { "" } else { " not null" })?;
        }
        Ok(())
    }
}
