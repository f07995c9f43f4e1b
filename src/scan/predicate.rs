//! Conditions on rows, in the forms that partition values and statistics can decide.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};

use crate::error::Result;
use crate::format::value::Value;

/// A column, or a field within struct columns. Names match in any letter case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub(crate) path: Vec<String>,
}

/// The column with this name. A dot is part of the name; [`Column::field`] reaches into a struct.
///
/// ```
/// use lakebed::col;
///
/// let recent = col("day").gt_eq("2027-01-01");
/// let local = col("address").field("city").is_in(["Oslo", "Bergen"]);
/// let predicate = recent.and(!local);
/// assert_eq!(
///     predicate.to_string(),
///     "day >= '2027-01-01' AND NOT (address.city IN ('Oslo', 'Bergen'))"
/// );
/// ```
pub fn col(name: impl Into<String>) -> Column {
    Column { path: vec![name.into()] }
}

/// How a column is compared with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// `=`
    Eq,
    /// `<>`
    NotEq,
    /// `<`
    Lt,
    /// `<=`
    LtEq,
    /// `>`
    Gt,
    /// `>=`
    GtEq,
}

/// Any deterministic condition on partition columns alone.
pub trait PartitionFilter: fmt::Debug + fmt::Display + Send + Sync {
    /// Decides the condition for each row of `partitions`, which has the table's partition columns.
    fn evaluate(&self, partitions: &RecordBatch) -> Result<BooleanArray>;
}

/// A condition on rows, with SQL's three-valued logic. NaN sorts above every number.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Predicate {
    /// True or false for every row.
    Constant(bool),
    /// `column <comparison> value`
    Compare(Column, Comparison, Value),
    /// `column IN (values)`
    In(Column, Vec<Value>),
    /// `column IN (values)`, for more values than are worth listing. NULLs among them are left out.
    InArray(Column, ArrayRef),
    /// `column IS NULL`
    IsNull(Column),
    /// The string column starts with the prefix.
    StartsWith(Column, String),
    /// All of them.
    And(Vec<Predicate>),
    /// Any of them.
    Or(Vec<Predicate>),
    /// The opposite.
    Not(Box<Predicate>),
    /// A condition that the caller's code decides from partition values.
    Partitions(Arc<dyn PartitionFilter>),
    /// A condition that the planner cannot judge, so any row may meet it or not. The text
    /// describes it.
    Opaque(String),
}

impl From<&str> for Column {
    fn from(name: &str) -> Self {
        col(name)
    }
}

impl From<String> for Column {
    fn from(name: String) -> Self {
        col(name)
    }
}

impl Column {
    /// A field of this struct column.
    pub fn field(mut self, name: impl Into<String>) -> Self {
        self.path.push(name.into());
        self
    }

    /// `self = value`
    pub fn eq(self, value: impl Into<Value>) -> Predicate {
        Predicate::Compare(self, Comparison::Eq, value.into())
    }

    /// `self <> value`
    pub fn not_eq(self, value: impl Into<Value>) -> Predicate {
        Predicate::Compare(self, Comparison::NotEq, value.into())
    }

    /// `self < value`
    pub fn lt(self, value: impl Into<Value>) -> Predicate {
        Predicate::Compare(self, Comparison::Lt, value.into())
    }

    /// `self <= value`
    pub fn lt_eq(self, value: impl Into<Value>) -> Predicate {
        Predicate::Compare(self, Comparison::LtEq, value.into())
    }

    /// `self > value`
    pub fn gt(self, value: impl Into<Value>) -> Predicate {
        Predicate::Compare(self, Comparison::Gt, value.into())
    }

    /// `self >= value`
    pub fn gt_eq(self, value: impl Into<Value>) -> Predicate {
        Predicate::Compare(self, Comparison::GtEq, value.into())
    }

    /// `self IN (values)`
    pub fn is_in(self, values: impl IntoIterator<Item = impl Into<Value>>) -> Predicate {
        Predicate::In(self, values.into_iter().map(Into::into).collect())
    }

    /// `self IS NULL`
    pub fn is_null(self) -> Predicate {
        Predicate::IsNull(self)
    }

    /// `self IS NOT NULL`
    pub fn is_not_null(self) -> Predicate {
        !self.is_null()
    }

    /// `self LIKE 'prefix%'`, with no character of the prefix special.
    pub fn starts_with(self, prefix: impl Into<String>) -> Predicate {
        Predicate::StartsWith(self, prefix.into())
    }
}

impl Predicate {
    /// `self AND other`
    pub fn and(self, other: Predicate) -> Self {
        Self::And([self.into_conjuncts(), other.into_conjuncts()].into_iter().flatten().collect())
    }

    /// `self OR other`
    pub fn or(self, other: Predicate) -> Self {
        let alternatives = |predicate| match predicate {
            Self::Or(alternatives) => alternatives,
            single => vec![single],
        };
        let mut all = alternatives(self);
        all.extend(alternatives(other));
        Self::Or(all)
    }

    pub(crate) fn into_conjuncts(self) -> Vec<Predicate> {
        match self {
            Self::And(all) => all.into_iter().flat_map(Self::into_conjuncts).collect(),
            Self::Constant(true) => Vec::new(),
            single => vec![single],
        }
    }
}

impl std::ops::Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        Self::Not(Box::new(self))
    }
}

impl Comparison {
    pub(crate) fn negated(self) -> Self {
        match self {
            Self::Eq => Self::NotEq,
            Self::NotEq => Self::Eq,
            Self::Lt => Self::GtEq,
            Self::LtEq => Self::Gt,
            Self::Gt => Self::LtEq,
            Self::GtEq => Self::Lt,
        }
    }

    fn symbol(self) -> &'static str {
        match self {
            Self::Eq => "=",
            Self::NotEq => "<>",
            Self::Lt => "<",
            Self::LtEq => "<=",
            Self::Gt => ">",
            Self::GtEq => ">=",
        }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path.join("."))
    }
}

fn literal(value: &Value) -> String {
    match value {
        Value::String(_)
        | Value::Binary(_)
        | Value::Date(_)
        | Value::Timestamp(_)
        | Value::TimestampNtz(_) => {
            format!("'{value}'")
        }
        _ => value.to_string(),
    }
}

impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_VALUES: usize = 8;
        let joined = |all: &[Predicate], word: &str| {
            let operand = |p: &Predicate| match p {
                Self::And(_) | Self::Or(_) => format!("({p})"),
                _ => p.to_string(),
            };
            all.iter().map(operand).collect::<Vec<_>>().join(word)
        };
        match self {
            Self::Constant(value) => value.fmt(f),
            Self::Compare(column, comparison, value) => {
                write!(f, "{column} {} {}", comparison.symbol(), literal(value))
            }
            Self::In(column, values) => {
                let shown: Vec<_> = values.iter().take(SHOWN_VALUES).map(literal).collect();
                write!(
                    f,
                    "{column} IN ({}{})",
                    shown.join(", "),
                    if values.len() > SHOWN_VALUES { ", ..." } else { "" }
                )
            }
            Self::InArray(column, values) => {
                write!(f, "{column} is one of {} values", values.len())
            }
            Self::IsNull(column) => write!(f, "{column} IS NULL"),
            Self::StartsWith(column, prefix) => write!(f, "{column} starts with '{prefix}'"),
            Self::And(all) => f.write_str(&joined(all, " AND ")),
            Self::Or(all) => f.write_str(&joined(all, " OR ")),
            Self::Not(inner) => write!(f, "NOT ({inner})"),
            Self::Partitions(filter) => fmt::Display::fmt(filter, f),
            Self::Opaque(text) => f.write_str(text),
        }
    }
}
