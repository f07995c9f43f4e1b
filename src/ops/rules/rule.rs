//! One of a table's expressions, ready to run on rows.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType as ArrowType;
use datafusion::logical_expr::Volatility;

use crate::engine::layout::to_engine;
use crate::engine::row_expression::{RowExpression, check_spelling};
use crate::engine::session;
use crate::error::{Error, Result};
use crate::format::cast::{Rejection, Strings, describe_row};
use crate::format::schema::{Field, Schema};

const SHOWN_BYTES: usize = 400;

/// Some rows' columns, in the table's positions.
pub(crate) type Columns = Vec<Option<ArrayRef>>;

pub(crate) struct Rule {
    /// What messages call it.
    pub(super) what: String,
    pub(super) expression: RowExpression,
}

impl Rule {
    pub fn new(what: String, sql: &str, table: &Schema) -> Result<Self> {
        let shown = &sql[..sql.floor_char_boundary(SHOWN_BYTES)];
        let what = format!("{what} ({shown}{})", if shown.len() < sql.len() { "..." } else { "" });
        let expression = RowExpression::compile(sql, table, &session::state(None)?);
        Ok(Self { expression: expression.map_err(|error| error.context(&what))?, what })
    }

    pub fn constraint(name: &str, sql: &str, table: &Schema) -> Result<Self> {
        let rule = Self::new(format!("the CHECK constraint {name}"), sql, table)?;
        match &rule.expression.data_type {
            ArrowType::Boolean if rule.expression.volatility != Volatility::Volatile => Ok(rule),
            ArrowType::Boolean => Err(rule.refusal("cannot use random values")),
            _ => Err(rule.refusal("is not a condition")),
        }
    }

    pub fn default_of(field: &Field, sql: &str) -> Result<Self> {
        Self::new(format!("the default of '{}'", field.name), sql, &Schema::default())
    }

    pub fn inputs(&self) -> &[usize] {
        &self.expression.inputs
    }

    pub(super) fn refusal(&self, reason: &str) -> Error {
        Error::invalid(format!("{} {reason}", self.what))
    }

    pub(super) fn values_for(
        &self,
        field: &Field,
        columns: &Columns,
        rows: usize,
    ) -> Result<ArrayRef, Rejection> {
        check_spelling(&self.expression.data_type, &field.data_type.to_arrow())
            .map_err(|error| error.context(&self.what))?;
        let values = self.expression.values(&self.expression.arguments(columns, rows)?);
        let converted =
            to_engine(&values.map_err(|error| error.context(&self.what))?, field, Strings::Convert);
        converted
            .map_err(|Rejection { row, error }| Rejection { row, error: error.context(&self.what) })
    }

    /// Refuses the first row for which the condition is false or NULL.
    pub fn check(&self, columns: &Columns, rows: usize) -> Result<(), Rejection> {
        let arguments = self.expression.arguments(columns, rows)?;
        let met = self.expression.is_true(&arguments).map_err(|error| error.context(&self.what))?;
        match (!met.values()).set_indices().next() {
            Some(row) if arguments.num_columns() == 0 => {
                Err(Rejection::at(row, format!("{} is never met", self.what)))
            }
            Some(row) => Err(Rejection::at(
                row,
                format!("{} is not met by {}", self.what, describe_row(&arguments, row)),
            )),
            None => Ok(()),
        }
    }
}

/// Refuses a default that its column cannot hold.
pub(crate) fn check_default(field: &Field) -> Result<()> {
    let Some(sql) = field.default_expression() else { return Ok(()) };
    let value = Rule::default_of(field, sql)?.values_for(field, &Columns::new(), 1);
    value.map(drop).map_err(|rejection| rejection.error)
}
