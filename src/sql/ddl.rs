//! Parses column lists and `CREATE TABLE`, whose clauses Spark allows in any order.

use datafusion::sql::sqlparser::ast::Expr as SqlExpr;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::dml;
use crate::engine::dialect::{self, delta_type, list, parenthesized};
use crate::engine::fragment::Sql;
use crate::error::{Error, Result};
use crate::format::schema::{Field, Schema};

impl Schema {
    /// Parses columns as SQL declares them: `id BIGINT NOT NULL, tags ARRAY<STRING>`.
    pub fn from_ddl(columns: &str) -> Result<Self> {
        let schema = dialect::parse(&dialect::tokenize(columns)?, |parser| {
            list(parser, column).map(Schema::new)
        })?;
        schema.check_storable().map(|()| schema)
    }
}

#[derive(Default)]
pub(super) struct CreateTable {
    pub path: String,
    pub if_not_exists: bool,
    pub columns: Vec<Field>,
    pub partition_by: Vec<String>,
    pub properties: Vec<(String, String)>,
    pub comment: Option<String>,
    pub query: Option<Sql>,
}

fn column(parser: &mut Parser) -> Result<Field> {
    let name = parser.parse_identifier()?.value;
    typed_column(parser, name)
}

fn typed_column(parser: &mut Parser, name: String) -> Result<Field> {
    let refuse = |feature: &str| {
        Err(Error::unsupported(format!("the Delta feature '{feature}' is not implemented")))
    };
    if name.eq_ignore_ascii_case("CONSTRAINT") {
        return refuse("checkConstraints");
    }
    let _ = parser.consume_token(&Token::Colon);
    let data_type = delta_type(&parser.parse_data_type()?)
        .map_err(|error| error.context(format_args!("column '{name}'")))?;
    let mut field = Field::new(name, data_type);
    loop {
        if parser.parse_keywords(&[Keyword::NOT, Keyword::NULL]) {
            field.nullable = false;
        } else if parser.parse_keyword(Keyword::COMMENT) {
            field.metadata.insert("comment".into(), parser.parse_literal_string()?.into());
        } else {
            return match parser.parse_one_of_keywords(&[
                Keyword::CHECK,
                Keyword::DEFAULT,
                Keyword::GENERATED,
            ]) {
                Some(Keyword::CHECK) => refuse("checkConstraints"),
                Some(Keyword::DEFAULT) => refuse("allowColumnDefaults"),
                Some(_) => refuse("generatedColumns"),
                None => Ok(field),
            };
        }
    }
}

fn property(parser: &mut Parser) -> Result<(String, String)> {
    let mut key = parser.parse_identifier()?.value;
    while parser.consume_token(&Token::Period) {
        key = format!("{key}.{}", parser.parse_identifier()?.value);
    }
    let _ = parser.consume_token(&Token::Eq);
    let value = match parser.parse_expr()? {
        SqlExpr::Value(value) => {
            value.value.clone().into_string().unwrap_or_else(|| value.to_string())
        }
        other => other.to_string(),
    };
    Ok((key, value))
}

pub(super) struct SetProperties {
    pub path: String,
    pub properties: Vec<(String, String)>,
}

/// Parses what follows the words `ALTER TABLE`, or gives `None` for another kind of change.
pub(super) fn set_properties(parser: &mut Parser) -> Result<Option<SetProperties>> {
    let path = dml::path(parser)?;
    if !parser.parse_keywords(&[Keyword::SET, Keyword::TBLPROPERTIES]) {
        return Ok(None);
    }
    Ok(Some(SetProperties { path, properties: parenthesized(parser, property)? }))
}

/// Parses what follows the words `CREATE TABLE`.
pub(super) fn create_table(parser: &mut Parser) -> Result<CreateTable> {
    let if_not_exists = parser.parse_keywords(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS]);
    let path = dml::path(parser)?;
    let mut create = CreateTable { path, if_not_exists, ..CreateTable::default() };
    if parser.peek_token_ref().token == Token::LParen {
        create.columns = parenthesized(parser, column)?;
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
            create.properties = parenthesized(parser, property)?;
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
