//! The version that `VERSION AS OF` or `TIMESTAMP AS OF` asks for.

use chrono::{DateTime, Utc};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::cast;
use datafusion::sql::sqlparser::ast::{self, ExprWithAlias, TableVersion};

use super::session;
use crate::error::{Error, Result};
use crate::format::schema::DataType;
use crate::format::text::parse_timestamp;
use crate::log::AsOf;

pub(crate) fn as_of(version: Option<&TableVersion>, state: &SessionState) -> Result<AsOf> {
    match version {
        None => Ok(AsOf::Latest),
        Some(TableVersion::VersionAsOf(number)) => {
            let invalid = |_| Error::invalid(format!("{number} is not a version number"));
            super::dialect::plain_text(number.clone()).parse().map(AsOf::Version).map_err(invalid)
        }
        Some(TableVersion::TimestampAsOf(time) | TableVersion::ForSystemTimeAsOf(time)) => {
            constant_time(time, state).map(AsOf::Timestamp)
        }
        Some(other) => Err(Error::unsupported(format!(
            "{other} is not supported; use VERSION AS OF or TIMESTAMP AS OF"
        ))),
    }
}

/// A number is a version, and anything else a time.
pub(super) fn version_or_time(bound: &ast::Expr, state: &SessionState) -> Result<AsOf> {
    let version = match bound.to_string().parse::<f64>() {
        Ok(_) => TableVersion::VersionAsOf,
        Err(_) => TableVersion::TimestampAsOf,
    };
    as_of(Some(&version(bound.clone())), state)
}

fn constant_time(written: &ast::Expr, state: &SessionState) -> Result<DateTime<Utc>> {
    let (sql, no_columns) =
        (ExprWithAlias { expr: written.clone(), alias: None }, DFSchema::empty());
    let expr = state.create_logical_expr_from_sql_expr(sql, &no_columns)?;
    if let Some(text) = expr.as_literal().and_then(|value| value.try_as_str()?) {
        return parse_timestamp(text);
    }
    let simplifier = session::simplifier(state, no_columns.clone().into());
    let typed = simplifier.coerce(cast(expr, DataType::Timestamp.to_arrow()), &no_columns)?;
    let time = match simplifier.simplify(typed)?.as_literal() {
        Some(ScalarValue::TimestampMicrosecond(Some(micros), _)) => {
            DateTime::from_timestamp_micros(*micros)
        }
        _ => None,
    };
    time.ok_or_else(|| Error::invalid(format!("{written} is not a constant time")))
}
