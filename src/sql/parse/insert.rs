//! Parses `INSERT`.

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::ddl::{self, CreateTable, Existing};
use crate::engine::dialect::{parenthesized, plain_text};
use crate::engine::fragment::Sql;
use crate::engine::table_name::TableName;
use crate::error::{Error, Result};
use crate::ops::change::clause::column_path;

pub(in crate::sql) struct Insert {
    pub table: TableName,
    /// Empty for all of the table's, in order.
    pub columns: Vec<String>,
    pub by_name: bool,
    /// Columns that the query gives no value.
    pub partition: Vec<PartitionValue>,
    pub overwrite: bool,
    pub replace_where: Option<Sql>,
    pub query: Sql,
}

#[derive(Clone)]
pub(in crate::sql) struct PartitionValue {
    pub column: String,
    /// `None` if the query gives it after all, and `Some(None)` for NULL.
    pub value: Option<Option<String>>,
}

fn partition_value(parser: &mut Parser) -> Result<PartitionValue> {
    let column = parser.parse_identifier()?.value;
    let value = parser.consume_token(&Token::Eq).then(|| {
        if parser.parse_keyword(Keyword::NULL) {
            return Ok(None);
        }
        match parser.parse_expr()? {
            Expr::TypedString(typed) => Ok(typed.value.into_string()),
            constant @ (Expr::Value(_) | Expr::UnaryOp { .. }) => Ok(Some(plain_text(constant))),
            other => {
                Err(Error::invalid(format!("a partition's value must be a constant, not {other}")))
            }
        }
    });
    Ok(PartitionValue { column, value: value.transpose()? })
}

/// Parses what follows the words `INSERT OVERWRITE DIRECTORY`.
pub(super) fn directory(parser: &mut Parser) -> Result<CreateTable> {
    let is_path = matches!(
        parser.peek_token_ref().token,
        Token::SingleQuotedString(_) | Token::DoubleQuotedString(_)
    );
    let path = is_path.then(|| parser.parse_literal_string()).transpose()?;
    let mut create = CreateTable::new(
        TableName::Named { database: None, name: String::new() },
        Existing::Replace,
    );
    ddl::clauses(parser, &mut create)?;
    create.query = Some(Sql::query(parser)?);
    let (Some(path), Some(format)) = (path.or(create.location.take()), create.format.take()) else {
        return Err(Error::invalid(
            "INSERT OVERWRITE DIRECTORY needs a path and a format, as in 'out' USING csv",
        ));
    };
    Ok(CreateTable { table: TableName::Path { format: format.to_string(), path }, ..create })
}

/// Parses what follows the word `INSERT`.
pub(super) fn insert(parser: &mut Parser) -> Result<Insert> {
    let overwrite =
        parser.expect_one_of_keywords(&[Keyword::INTO, Keyword::OVERWRITE])? == Keyword::OVERWRITE;
    let _ = parser.parse_keyword(Keyword::TABLE);
    let table = TableName::parse(parser)?;
    let partition = parser
        .parse_keyword(Keyword::PARTITION)
        .then(|| parenthesized(parser, partition_value))
        .transpose()?;
    let query_words = [Keyword::SELECT, Keyword::WITH, Keyword::VALUES];
    let has_columns = matches!(parser.peek_tokens(), [Token::LParen, Token::Word(word)] if !query_words.contains(&word.keyword));
    let column = |parser: &mut Parser| match &column_path(parser)?[..] {
        [name] => Ok(name.clone()),
        path => Err(Error::invalid(format!(
            "cannot insert into {}, which is not a whole column",
            path.join(".")
        ))),
    };
    let columns = if has_columns { parenthesized(parser, column)? } else { Vec::new() };
    let by_name = !has_columns && parser.parse_keywords(&[Keyword::BY, Keyword::NAME]);
    let is_replacing = !overwrite && parser.parse_keywords(&[Keyword::REPLACE, Keyword::WHERE]);
    let replace_where = is_replacing.then(|| Sql::expression(parser)).transpose()?;
    Ok(Insert {
        table,
        columns,
        by_name,
        partition: partition.unwrap_or_default(),
        overwrite: overwrite || is_replacing,
        replace_where,
        query: Sql::query(parser)?,
    })
}
