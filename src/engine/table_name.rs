//! How SQL names a table: by a path with its format, or in the warehouse.

use std::fmt;

use datafusion::sql::sqlparser::ast::ObjectName;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::error::{Error, Result};
use crate::format::schema::{fold_case, quoted};

/// The words that stand before a path, as in ``delta.`path` ``. No database can have these names.
pub(crate) const FORMATS: [&str; 7] = [DELTA, "csv", "tsv", "json", "text", "parquet", "arrow"];
pub(crate) const DELTA: &str = "delta";
/// Spark's name for the only one there is.
pub(crate) const CATALOG: &str = "spark_catalog";

/// Names are in lower case.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TableName {
    Path { format: String, path: String },
    Named { database: Option<String>, name: String },
}

impl TableName {
    pub fn of_parts(parts: &[String]) -> Result<Self> {
        let folded: Vec<_> = parts.iter().map(|part| fold_case(part)).collect();
        let named = |database: Option<&String>, name: &String| Self::Named {
            database: database.cloned(),
            name: name.clone(),
        };
        Ok(match &folded[..] {
            [format, _] if FORMATS.contains(&format.as_str()) => {
                Self::Path { format: format.clone(), path: parts[1].clone() }
            }
            [name] => named(None, name),
            [database, name] => named(Some(database), name),
            [catalog, database, name] if catalog == CATALOG => named(Some(database), name),
            _ => {
                return Err(Error::not_found(format!(
                    "there is no table {}; a path goes in backticks after its format, as in delta.`data/orders` or csv.`orders.csv`",
                    parts.join(".")
                )));
            }
        })
    }

    pub fn of(name: &ObjectName) -> Result<Self> {
        // Or else a bound value could choose the table.
        if name
            .0
            .iter()
            .filter_map(|part| part.as_ident())
            .any(|part| part.quote_style == Some('\''))
        {
            return Err(Error::invalid(format!(
                "{name} is a string, not a table's name; use backticks, as in csv.`orders.csv`, or IDENTIFIER()"
            )));
        }
        Self::of_parts(
            &name
                .0
                .iter()
                .filter_map(|part| Some(part.as_ident()?.value.clone()))
                .collect::<Vec<_>>(),
        )
    }

    pub fn parse(parser: &mut Parser) -> Result<Self> {
        Self::of(&parser.parse_object_name(false)?)
    }

    /// As in Delta's own statements, a string is a table's path.
    pub fn parse_or_path(parser: &mut Parser) -> Result<Self> {
        match parser.peek_token_ref().token {
            Token::SingleQuotedString(_) => {
                Self::of_parts(&[DELTA.into(), parser.parse_literal_string()?])
            }
            _ => Self::parse(parser),
        }
    }

    /// What qualifies its columns.
    pub fn last(&self) -> &str {
        let (Self::Path { path: last, .. } | Self::Named { name: last, .. }) = self;
        last
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path { format, path } => write!(f, "{format}.`{path}`"),
            Self::Named { database: Some(database), name } => {
                write!(f, "{}.{}", quoted(database), quoted(name))
            }
            Self::Named { database: None, name } => f.write_str(&quoted(name)),
        }
    }
}
