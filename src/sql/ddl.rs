//! Parses `CREATE TABLE`, whose clauses Spark allows in any order.

use datafusion::sql::sqlparser::ast::Expr as SqlExpr;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::columns::{column, stored_expression, typed_column};
use super::dml;
use crate::engine::dialect::parenthesized;
use crate::engine::fragment::Sql;
use crate::error::{Error, Result};
use crate::format::column_rules::CONSTRAINT_PREFIX;
use crate::format::schema::{ColumnPath, Field, fold_case};
use crate::ops::change::clause::column_path;

#[derive(Default)]
pub(super) struct CreateTable {
    pub path: String,
    pub if_not_exists: bool,
    pub columns: Vec<Field>,
    pub partition_by: Vec<String>,
    pub cluster_by: Option<Vec<ColumnPath>>,
    pub properties: Vec<(String, String)>,
    pub comment: Option<String>,
    pub query: Option<Sql>,
}

pub(super) fn property_key(parser: &mut Parser) -> Result<String> {
    let mut key = parser.parse_identifier()?.value;
    while parser.consume_token(&Token::Period) {
        key = format!("{key}.{}", parser.parse_identifier()?.value);
    }
    Ok(key)
}

pub(super) fn property(parser: &mut Parser) -> Result<(String, String)> {
    let key = property_key(parser)?;
    let _ = parser.consume_token(&Token::Eq);
    let value = match parser.parse_expr()? {
        SqlExpr::Value(value) => {
            value.value.clone().into_string().unwrap_or_else(|| value.to_string())
        }
        other => other.to_string(),
    };
    Ok((key, value))
}

/// Parses `CONSTRAINT name CHECK (condition)` into those two, if that is what comes next.
pub(super) fn constraint(parser: &mut Parser) -> Result<Option<(String, String)>> {
    let is_check =
        |token: &Token| matches!(token, Token::Word(word) if word.keyword == Keyword::CHECK);
    let [first, second, _] = parser.peek_tokens();
    if is_check(&first) && second == Token::LParen {
        return Err(Error::invalid("a constraint needs a name: CONSTRAINT name CHECK (condition)"));
    }
    if !parser.parse_keyword(Keyword::CONSTRAINT) {
        return Ok(None);
    }
    let name = parser.parse_identifier()?.value;
    if !parser.parse_keyword(Keyword::CHECK) {
        return Err(Error::unsupported(format!(
            "constraint '{name}' is not a CHECK, the one kind that Delta enforces"
        )));
    }
    Ok(Some((name, stored_expression(parser)?)))
}

/// Parses what follows the words `CLUSTER BY`.
pub(super) fn clustering(parser: &mut Parser) -> Result<Vec<ColumnPath>> {
    if parser.parse_keyword(Keyword::NONE) {
        Ok(Vec::new())
    } else {
        parenthesized(parser, column_path)
    }
}

impl CreateTable {
    /// Parses a column, a constraint, or a column followed by constraints.
    fn item(&mut self, parser: &mut Parser) -> Result<()> {
        let mut next = constraint(parser)?;
        if next.is_none() {
            self.columns.push(column(parser)?);
            next = constraint(parser)?;
        }
        while let Some((name, condition)) = next {
            let key = fold_case(&format!("{CONSTRAINT_PREFIX}{name}"));
            if self.properties.iter().any(|(other, _)| *other == key) {
                return Err(Error::invalid(format!("there are two constraints named '{name}'")));
            }
            self.properties.push((key, condition));
            next = constraint(parser)?;
        }
        Ok(())
    }
}

/// Parses what follows the words `CREATE TABLE`.
pub(super) fn create_table(parser: &mut Parser) -> Result<CreateTable> {
    let if_not_exists = parser.parse_keywords(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS]);
    let path = dml::path(parser)?;
    let mut create = CreateTable { path, if_not_exists, ..CreateTable::default() };
    if parser.peek_token_ref().token == Token::LParen {
        parenthesized(parser, |parser| create.item(parser))?;
    }
    loop {
        if parser.parse_keyword(Keyword::USING) {
            let format = parser.parse_identifier()?.value;
            if !format.eq_ignore_ascii_case("delta") {
                return Err(Error::unsupported(format!(
                    "only tables USING DELTA can be created, not {format}"
                )));
            }
        } else if parser.parse_keywords(&[Keyword::PARTITIONED, Keyword::BY]) {
            create.partition_by = parenthesized(parser, |parser| {
                let name = parser.parse_identifier()?.value;
                if !matches!(parser.peek_token_ref().token, Token::Comma | Token::RParen) {
                    create.columns.push(typed_column(parser, name.clone())?);
                }
                Ok(name)
            })?;
        } else if parser.parse_keyword(Keyword::TBLPROPERTIES) {
            create.properties.extend(parenthesized(parser, property)?);
        } else if parser.parse_keywords(&[Keyword::CLUSTER, Keyword::BY]) {
            create.cluster_by = Some(clustering(parser)?).filter(|columns| !columns.is_empty());
        } else if parser.parse_keyword(Keyword::COMMENT) {
            create.comment = Some(parser.parse_literal_string()?);
        } else {
            break;
        }
    }
    if parser.parse_keyword(Keyword::AS) {
        create.query = Some(Sql::query(parser)?);
        if !create.columns.is_empty() {
            return Err(Error::invalid("CREATE TABLE takes either columns or AS SELECT, not both"));
        }
    }
    Ok(create)
}
