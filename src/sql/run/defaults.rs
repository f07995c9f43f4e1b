//! The keyword `DEFAULT` among the values of an INSERT.

use datafusion::sql::sqlparser::keywords::Keyword;

use crate::engine::dialect::{self, list, parenthesized};
use crate::engine::fragment::Sql;
use crate::error::Result;
use crate::format::schema::Field;
use crate::ops::change::values::default_of;

/// `query` without the keyword, and those of `columns` that it still gives. A column that is
/// `DEFAULT` in every row is left for the table to fill.
pub(super) fn resolve(query: Sql, columns: Vec<Field>) -> Result<(Sql, Vec<Field>)> {
    let rows = query.has_default().then(|| {
        dialect::parse(&query.tokens(), |parser| {
            parser.expect_keyword_is(Keyword::VALUES)?;
            list(parser, |parser| parenthesized(parser, Sql::expression))
        })
    });
    // Whatever else is wrong with it shows when it is planned.
    let rows =
        rows.and_then(Result::ok).filter(|rows| rows.iter().all(|row| row.len() == columns.len()));
    let Some(rows) = rows else { return Ok((query, columns)) };
    let given: Vec<_> =
        (0..columns.len()).filter(|&at| !rows.iter().all(|row| row[at].is_default())).collect();
    let mut resolved = Vec::new();
    for row in &rows {
        let value = |&at: &usize| {
            if row[at].is_default() { default_of(&columns[at]) } else { Ok(row[at].clone()) }
        };
        let values = given.iter().map(value).collect::<Result<Vec<_>>>()?;
        // A row needs some value, which no column then takes.
        let values = if values.is_empty() { vec![Sql::always()] } else { values };
        resolved.push(Sql::fill("(?)", [&Sql::join(values, ",")]));
    }
    Ok((
        Sql::fill("VALUES ?", [&Sql::join(resolved, ",")]),
        given.into_iter().map(|at| columns[at].clone()).collect(),
    ))
}
