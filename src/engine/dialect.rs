//! The SQL syntax that lakebed accepts, and SQL's names for Delta's types.

use datafusion::sql::sqlparser::ast::{
    ArrayElemTypeDef, BinaryOperator, DataType as SqlType, ExactNumberInfo, Expr, TimezoneInfo,
};
use datafusion::sql::sqlparser::dialect::{Dialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::error::{Error, Result};
use crate::format::schema::{DataType, Field, Schema};

/// The planner recurses once for each operator of a chain such as `a + b + c`.
const MAX_OPERATORS: usize = 20_000;

/// Spark's syntax with Delta's time travel, which no single dialect of `sqlparser` has.
#[derive(Debug)]
struct SparkWithDelta;

macro_rules! supports {
    ($($feature:ident)*) => {$(
        fn $feature(&self) -> bool {
            true
        }
    )*};
}

impl Dialect for SparkWithDelta {
    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`'
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    supports! {
        supports_table_versioning
        supports_filter_during_aggregation
        supports_group_by_expr
        supports_group_by_with_modifier
        supports_select_wildcard_except
        supports_select_item_multi_column_alias
        supports_struct_literal
        supports_nested_comments
        supports_values_as_table_factor
        supports_long_type_as_bigint
        supports_map_literal_with_angle_brackets
        supports_string_literal_backslash_escape
        ignores_wildcard_escapes
        supports_explain_with_utility_options
        supports_lambda_functions
        supports_bang_not_operator
        supports_order_by_all
        supports_string_literal_concatenation
    }

    /// `||` binds as `+` does.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        (parser.peek_token_ref().token == Token::StringConcat)
            .then(|| Ok(self.prec_value(Precedence::PlusMinus)))
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        let divide = |right| Expr::BinaryOp {
            left: Box::new(left.clone()),
            op: BinaryOperator::MyIntegerDivide,
            right: Box::new(right),
        };
        parser.parse_keyword(Keyword::DIV).then(|| parser.parse_subexpr(precedence).map(divide))
    }
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        Error::invalid(match error {
            ParserError::TokenizerError(message) | ParserError::ParserError(message) => {
                format!("SQL syntax: {message}")
            }
            ParserError::RecursionLimitExceeded => "the SQL is nested too deeply".into(),
        })
    }
}

/// The tokens of `sql`, without white space and comments.
pub(crate) fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>> {
    let mut tokens =
        Tokenizer::new(&SparkWithDelta, sql).tokenize_with_location().map_err(ParserError::from)?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    Ok(super::spark::tokens::adapt(tokens, sql))
}

/// About how many times one operand is joined to the next, which is what deepens a syntax tree.
pub(super) fn count_operators(tokens: &[TokenWithSpan]) -> usize {
    use Keyword::{
        AND, AT, BETWEEN, COLLATE, DIV, EXCEPT, ILIKE, IN, INTERSECT, IS, JOIN, LIKE, MATCH,
        MEMBER, MINUS, NOT, NOTNULL, OPERATOR, OR, OVERLAPS, REGEXP, RLIKE, SIMILAR, UNION, XOR,
    };
    let is_operator = |&at: &usize| match (&tokens[at].token, &tokens[at + 1].token) {
        (_, Token::Word(word)) => [
            AND, AT, BETWEEN, COLLATE, DIV, EXCEPT, ILIKE, IN, INTERSECT, IS, JOIN, LIKE, MATCH,
            MEMBER, MINUS, NOT, NOTNULL, OPERATOR, OR, OVERLAPS, REGEXP, RLIKE, SIMILAR, UNION,
            XOR,
        ]
        .contains(&word.keyword),
        // `t.a` is one name, but each further step goes a level deeper.
        (_, Token::Period) => at >= 2 && tokens[at - 1].token == Token::Period,
        // A sign, or what only separates.
        (Token::Comma | Token::LParen | Token::LBracket, _) => false,
        (_, Token::Comma | Token::SemiColon | Token::LParen | Token::RParen | Token::RBracket) => {
            false
        }
        (
            _,
            Token::Number(..)
            | Token::SingleQuotedString(_)
            | Token::DoubleQuotedString(_)
            | Token::HexStringLiteral(_),
        ) => false,
        _ => true,
    };
    (0..tokens.len().saturating_sub(1)).filter(is_operator).count()
}

/// Parses all of `tokens` with `rule`.
pub(crate) fn parse<T>(
    tokens: &[TokenWithSpan],
    rule: impl FnOnce(&mut Parser) -> Result<T>,
) -> Result<T> {
    if count_operators(tokens) > MAX_OPERATORS {
        return Err(Error::invalid(format!(
            "the SQL has more than {MAX_OPERATORS} operators; use IN or a join"
        )));
    }
    let mut parser = Parser::new(&SparkWithDelta).with_tokens_with_locations(tokens.to_vec());
    let parsed = rule(&mut parser)?;
    match parser.next_token() {
        TokenWithSpan { token: Token::EOF, .. } => Ok(parsed),
        extra => Ok(parser.expected("the end", extra)?),
    }
}

/// A name, a string or a number without its quotes, as the key or the value of an option.
pub(crate) fn plain_text(expr: Expr) -> String {
    match expr {
        Expr::Value(value) => {
            value.value.clone().into_string().unwrap_or_else(|| value.to_string())
        }
        Expr::Identifier(name) => name.value,
        other => other.to_string(),
    }
}

/// Items separated by commas.
pub(crate) fn list<T>(
    parser: &mut Parser,
    mut item: impl FnMut(&mut Parser) -> Result<T>,
) -> Result<Vec<T>> {
    let mut items = vec![item(parser)?];
    while parser.consume_token(&Token::Comma) {
        items.push(item(parser)?);
    }
    Ok(items)
}

pub(crate) fn parenthesized<T>(
    parser: &mut Parser,
    item: impl FnMut(&mut Parser) -> Result<T>,
) -> Result<Vec<T>> {
    parser.expect_token(&Token::LParen)?;
    let items = list(parser, item)?;
    parser.expect_token(&Token::RParen)?;
    Ok(items)
}

pub(crate) fn delta_type(sql_type: &SqlType) -> Result<DataType> {
    let unknown = || Error::invalid(format!("{sql_type} is not a Delta type"));
    Ok(match sql_type {
        SqlType::Boolean | SqlType::Bool => DataType::Boolean,
        SqlType::TinyInt(_) => DataType::Byte,
        SqlType::SmallInt(_) => DataType::Short,
        SqlType::Int(_) | SqlType::Integer(_) => DataType::Integer,
        SqlType::BigInt(_) => DataType::Long,
        SqlType::Float(ExactNumberInfo::None) | SqlType::Real => DataType::Float,
        SqlType::Double(ExactNumberInfo::None) | SqlType::DoublePrecision => DataType::Double,
        SqlType::Decimal(digits) | SqlType::Numeric(digits) | SqlType::Dec(digits) => match *digits
        {
            ExactNumberInfo::None => DataType::decimal(10, 0)?,
            ExactNumberInfo::Precision(precision) => DataType::decimal(precision as i64, 0)?,
            ExactNumberInfo::PrecisionAndScale(precision, scale) => {
                DataType::decimal(precision as i64, scale)?
            }
        },
        SqlType::String(_) | SqlType::Text | SqlType::Varchar(_) | SqlType::Char(_) => {
            DataType::String
        }
        SqlType::Binary(None) => DataType::Binary,
        SqlType::Date => DataType::Date,
        SqlType::TimestampNtz(None) | SqlType::Timestamp(None, TimezoneInfo::WithoutTimeZone) => {
            DataType::TimestampNtz
        }
        SqlType::Timestamp(None, _) => DataType::Timestamp,
        SqlType::Array(ArrayElemTypeDef::AngleBracket(element)) => {
            DataType::array(delta_type(element)?)
        }
        SqlType::Map(key, value, _) => DataType::map(delta_type(key)?, delta_type(value)?),
        SqlType::Struct(fields, _) => {
            let mut schema = Schema::default();
            for field in fields {
                let name = field.field_name.as_ref().ok_or_else(unknown)?;
                schema.fields.push(Field::new(&name.value, delta_type(&field.field_type)?));
            }
            DataType::Struct(schema)
        }
        SqlType::Custom(name, modifiers) if modifiers.is_empty() => {
            DataType::from_name(&name.to_string().to_lowercase())
                .filter(|named| *named != DataType::Void)
                .ok_or_else(unknown)?
        }
        _ => return Err(unknown()),
    })
}
