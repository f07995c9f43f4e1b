//! What a column's metadata asks of its values: generated, identity, default and invariant.

use super::schema::{DataType, Field, Schema};
use crate::error::{Error, Result};

pub(super) const GENERATION_EXPRESSION: &str = "delta.generationExpression";
pub(crate) const DEFAULT: &str = "CURRENT_DEFAULT";
pub(super) const INVARIANTS: &str = "delta.invariants";
pub(super) const IDENTITY_START: &str = "delta.identity.start";
const IDENTITY_STEP: &str = "delta.identity.step";
const IDENTITY_ALLOWS_VALUES: &str = "delta.identity.allowExplicitInsert";
pub(super) const IDENTITY_LAST: &str = "delta.identity.highWaterMark";
/// Where Spark keeps the declared type of a `VARCHAR(n)` or `CHAR(n)` column.
pub(crate) const TEXT_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";
/// Followed by its name, the property that holds a CHECK constraint.
pub(crate) const CONSTRAINT_PREFIX: &str = "delta.constraints.";

/// How a `long` column numbers the rows that come without a value for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The first number.
    pub start: i64,
    /// The difference from one to the next, which may be negative.
    pub step: i64,
    /// Whether rows may bring values of their own: `BY DEFAULT`, as opposed to `ALWAYS`.
    pub allows_values: bool,
}

impl Default for Identity {
    fn default() -> Self {
        Self { start: 1, step: 1, allows_values: false }
    }
}

impl Field {
    /// Computes the column from the row's others, with a SQL expression.
    pub fn generated_as(self, expression: impl Into<String>) -> Self {
        self.with_setting(GENERATION_EXPRESSION, expression.into())
    }

    /// Gives rows that lack the column the value of a SQL expression.
    pub fn default_value(self, expression: impl Into<String>) -> Self {
        self.with_setting(DEFAULT, expression.into())
    }

    /// Makes it an identity column.
    pub fn identity(self, identity: Identity) -> Self {
        self.with_setting(IDENTITY_START, identity.start)
            .with_setting(IDENTITY_STEP, identity.step)
            .with_setting(IDENTITY_ALLOWS_VALUES, identity.allows_values)
    }

    fn text_setting(&self, key: &str) -> Option<&str> {
        self.metadata.get(key)?.as_str()
    }

    pub(crate) fn generation_expression(&self) -> Option<&str> {
        self.text_setting(GENERATION_EXPRESSION)
    }

    pub(crate) fn default_expression(&self) -> Option<&str> {
        self.text_setting(DEFAULT)
    }

    pub(crate) fn identity_rule(&self) -> Option<Identity> {
        Some(Identity {
            start: self.metadata.get(IDENTITY_START)?.as_i64()?,
            step: self.metadata.get(IDENTITY_STEP)?.as_i64()?,
            allows_values: self.metadata.get(IDENTITY_ALLOWS_VALUES).is_some_and(|on| on == true),
        })
    }

    /// The last number that the identity column has given out.
    #[cfg(feature = "engine")]
    pub(crate) fn last_identity(&self) -> Option<i64> {
        self.metadata.get(IDENTITY_LAST)?.as_i64()
    }

    #[cfg(feature = "engine")]
    pub(crate) fn set_last_identity(&mut self, last: i64) {
        self.metadata.insert(IDENTITY_LAST.into(), last.into());
    }

    /// The condition of the column's invariant. Text that holds none stands as it is, to be refused.
    pub(crate) fn invariant(&self) -> Option<String> {
        let text = self.text_setting(INVARIANTS)?;
        let json: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
        Some(json["expression"]["expression"].as_str().unwrap_or(text).to_owned())
    }

    /// As a `VARCHAR`, even if it was declared a `CHAR`, which Spark would pad.
    #[cfg(feature = "engine")]
    pub(crate) fn limited_to(self, chars: u64) -> Self {
        self.with_setting(TEXT_TYPE, format!("varchar({chars})"))
    }

    /// The `n` of `VARCHAR(n)` or `CHAR(n)`.
    pub(crate) fn max_chars(&self) -> Option<u64> {
        let declared = self.text_setting(TEXT_TYPE)?.trim_start_matches("var");
        declared.strip_prefix("char(")?.strip_suffix(')')?.parse().ok()
    }

    /// Whether the table itself has a value for the rows that lack one.
    pub(crate) fn fills_itself(&self) -> bool {
        [GENERATION_EXPRESSION, DEFAULT, IDENTITY_START]
            .iter()
            .any(|key| self.metadata.contains_key(*key))
    }

    /// Refuses a new column whose rule the rows that are there, with NULL in it, would not meet.
    pub(crate) fn check_addable(&self) -> Result<()> {
        match self.fills_itself() || self.invariant().is_some() {
            true => Err(Error::invalid(format!(
                "the new column '{}' is NULL in the rows that are there, so it cannot be generated or have a default; add it first, then use SET DEFAULT",
                self.name
            ))),
            false => Ok(()),
        }
    }

    pub(crate) fn has_rule(&self) -> bool {
        self.fills_itself() || self.invariant().is_some() || self.max_chars().is_some()
    }
}

/// Refuses rules that Delta does not allow where they stand.
pub(super) fn check_declared(schema: &Schema, partition_columns: &[String]) -> Result<()> {
    for field in &schema.fields {
        let kinds = [GENERATION_EXPRESSION, DEFAULT, IDENTITY_START];
        let kinds = kinds.iter().filter(|key| field.metadata.contains_key(**key)).count();
        let is_variant = field.data_type.any(&|inner| *inner == DataType::Variant);
        let is_null = |default: &str| default.eq_ignore_ascii_case("NULL");
        let only = Schema::new([field.clone()]);
        let fault = match field.identity_rule() {
            _ if kinds > 1 => "can have only one of DEFAULT, GENERATED AS and IDENTITY",
            _ if only.all_fields()[1..].iter().any(|inner| inner.fills_itself()) => {
                "has a field with DEFAULT, GENERATED AS or IDENTITY, which only columns can have"
            }
            _ if is_variant && kinds > 0 && !field.default_expression().is_some_and(is_null) => {
                "holds a variant, so it cannot be generated or have a default"
            }
            Some(_) if field.data_type != DataType::Long => "is an identity, so it must be BIGINT",
            Some(Identity { step: 0, .. }) => "is an identity, so its step cannot be 0",
            Some(_) if partition_columns.contains(&field.name) => {
                "is an identity, so it cannot partition the table"
            }
            _ => continue,
        };
        return Err(Error::invalid(format!("column '{}' {fault}", field.name)));
    }
    Ok(())
}
