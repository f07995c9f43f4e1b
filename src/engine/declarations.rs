//! Parses the declaration of a column.

use datafusion::sql::sqlparser::ast::{CharacterLength, DataType as SqlType};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::engine::dialect::{self, delta_type, list};
use crate::engine::fragment::Sql;
use crate::error::{Error, Result};
use crate::format::column_rules::Identity;
use crate::format::schema::{Field, Schema};

impl Schema {
    /// Parses columns as SQL declares them: `id BIGINT NOT NULL, tags ARRAY<STRING>`.
    pub fn from_ddl(columns: &str) -> Result<Self> {
        let schema = dialect::parse(&dialect::tokenize(columns)?, |parser| {
            list(parser, column).map(Schema::new)
        })?;
        schema.check_storable(&[]).map(|()| schema)
    }
}

pub(crate) fn column(parser: &mut Parser) -> Result<Field> {
    let name = parser.parse_identifier()?.value;
    typed_column(parser, name)
}

/// An expression in parentheses, as a table stores it.
pub(crate) fn stored_expression(parser: &mut Parser) -> Result<String> {
    parser.expect_token(&Token::LParen)?;
    let expression = Sql::expression(parser)?;
    parser.expect_token(&Token::RParen)?;
    Ok(expression.to_stored_text())
}

/// The expression after the word `DEFAULT`, which a `NOT NULL` may follow.
pub(crate) fn default_expression(parser: &mut Parser) -> Result<String> {
    let above_not_null = 20;
    Ok(Sql::capture(parser, |parser| parser.parse_subexpr(above_not_null))?.0.to_stored_text())
}

pub(crate) fn max_chars(sql_type: &SqlType) -> Option<u64> {
    match sql_type {
        SqlType::Varchar(Some(CharacterLength::IntegerLength { length, .. }))
        | SqlType::Char(Some(CharacterLength::IntegerLength { length, .. })) => Some(*length),
        _ => None,
    }
}

/// Parses what follows a column's name.
pub(crate) fn typed_column(parser: &mut Parser, name: String) -> Result<Field> {
    let _ = parser.consume_token(&Token::Colon);
    let sql_type = parser.parse_data_type()?;
    let data_type =
        delta_type(&sql_type).map_err(|error| error.context(format_args!("column '{name}'")))?;
    let mut field = Field::new(name, data_type);
    if let Some(chars) = max_chars(&sql_type) {
        field = field.limited_to(chars);
    }
    loop {
        field = if parser.parse_keywords(&[Keyword::NOT, Keyword::NULL]) {
            field.not_null()
        } else if parser.parse_keyword(Keyword::COMMENT) {
            field.comment(parser.parse_literal_string()?)
        } else if parser.parse_keyword(Keyword::DEFAULT) {
            field.default_value(default_expression(parser)?)
        } else if parser.parse_keyword(Keyword::GENERATED) {
            generated(parser, field)?
        } else {
            return Ok(field);
        };
    }
}

/// Parses what follows the word `GENERATED`.
fn generated(parser: &mut Parser, field: Field) -> Result<Field> {
    let allows_values = parser.parse_keywords(&[Keyword::BY, Keyword::DEFAULT]);
    if !allows_values {
        parser.expect_keyword_is(Keyword::ALWAYS)?;
    }
    parser.expect_keyword_is(Keyword::AS)?;
    if !allows_values && !parser.peek_keyword(Keyword::IDENTITY) {
        return Ok(field.generated_as(stored_expression(parser)?));
    }
    parser.expect_keyword_is(Keyword::IDENTITY)?;
    let mut identity = Identity { allows_values, ..Identity::default() };
    let has_options = parser.consume_token(&Token::LParen);
    while has_options && !parser.consume_token(&Token::RParen) {
        let setting = match parser.expect_one_of_keywords(&[Keyword::START, Keyword::INCREMENT])? {
            Keyword::START => {
                parser.expect_keyword_is(Keyword::WITH).map(|()| &mut identity.start)?
            }
            _ => parser.expect_keyword_is(Keyword::BY).map(|()| &mut identity.step)?,
        };
        let number = parser.parse_number()?.to_string();
        *setting =
            number.parse().map_err(|_| Error::invalid(format!("{number} is not a BIGINT")))?;
    }
    Ok(field.identity(identity))
}
