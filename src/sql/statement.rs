//! Splits a script into statements, and tells what kind each is.

use datafusion::sql::sqlparser::ast::{self, SetExpr};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::alter::{self, AlterTable};
use super::ddl::{self, CreateTable};
use super::dml::{self, Change, Insert};
use crate::engine::dialect::{self, list};
use crate::engine::fragment::Sql;
use crate::error::{Error, Result};

/// One SQL statement whose syntax has been checked.
#[derive(Clone, Debug)]
pub struct Statement {
    pub(super) tokens: Vec<TokenWithSpan>,
}

pub(super) enum Command {
    Query(Sql),
    Create(CreateTable),
    Alter(AlterTable),
    Insert(Insert, Prefix),
    Change(Change, Prefix),
}

/// What may stand before a statement that changes rows.
pub(super) struct Prefix {
    /// After EXPLAIN, it only counts them.
    pub is_explained: bool,
    /// A WITH clause, or nothing.
    pub with: Sql,
}

impl Statement {
    /// Splits a script at its semicolons. A syntax error anywhere fails the whole script.
    pub fn parse_script(sql: &str) -> Result<Vec<Self>> {
        let tokens = dialect::tokenize(sql)?;
        let statements = tokens
            .split(|token| token.token == Token::SemiColon)
            .filter(|tokens| !tokens.is_empty());
        statements
            .map(|tokens| Command::parse(tokens).map(|_| Self { tokens: tokens.to_vec() }))
            .collect()
    }

    /// Whether the statement is a query, and not one that reports on a change.
    pub fn is_query(&self) -> bool {
        matches!(Command::parse(&self.tokens), Ok(Command::Query(_)))
    }

    /// The line of the script on which the statement starts.
    pub fn line(&self) -> u64 {
        self.tokens[0].span.start.line
    }
}

impl Command {
    pub fn parse(tokens: &[TokenWithSpan]) -> Result<Self> {
        let unsupported = || {
            let words: Vec<_> = tokens.iter().take(2).map(|token| token.to_string()).collect();
            Error::unsupported(format!(
                "'{} ...' is not supported; the statements are SELECT, EXPLAIN, CREATE TABLE, \
                 ALTER TABLE, COMMENT ON, INSERT, UPDATE, DELETE, TRUNCATE and MERGE",
                words.join(" ")
            ))
        };
        dialect::parse(tokens, |parser: &mut Parser| {
            if parser.parse_keywords(&[Keyword::CREATE, Keyword::TABLE]) {
                return ddl::create_table(parser).map(Self::Create);
            }
            if parser.parse_keywords(&[Keyword::ALTER, Keyword::TABLE]) {
                return alter::alter_table(parser).map(Self::Alter);
            }
            if parser.parse_keywords(&[Keyword::COMMENT, Keyword::ON]) {
                return alter::comment_on(parser).map(Self::Alter);
            }
            // A query has both prefixes too, so whatever is wrong with these shows when it is parsed.
            if let Ok(prefix) = Prefix::parse(parser) {
                if parser.parse_keyword(Keyword::INSERT) {
                    return Ok(Self::Insert(dml::insert(parser)?, prefix));
                }
                if let Some(change) = dml::change(parser)? {
                    return Ok(Self::Change(change, prefix));
                }
            }
            while parser.index() > 0 {
                parser.prev_token();
            }
            let starts = [Keyword::SELECT, Keyword::WITH, Keyword::VALUES, Keyword::EXPLAIN];
            if tokens[0].token != Token::LParen && parser.peek_one_of_keywords(&starts).is_none() {
                return Err(unsupported());
            }
            let (query, statement) = Sql::capture(parser, |parser| parser.parse_statement())?;
            if is_query(&statement) { Ok(Self::Query(query)) } else { Err(unsupported()) }
        })
    }
}

impl Prefix {
    fn parse(parser: &mut Parser) -> Result<Self> {
        let is_explained = parser.parse_keyword(Keyword::EXPLAIN);
        let (with, _) = Sql::capture(parser, |parser| {
            let has_with = parser.parse_keyword(Keyword::WITH);
            has_with.then(|| list(parser, |parser| Ok(parser.parse_cte()?))).transpose()
        })?;
        Ok(Self { is_explained, with })
    }
}

fn is_query(statement: &ast::Statement) -> bool {
    let changes_data = |body: &SetExpr| {
        matches!(
            body,
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_)
        )
    };
    match statement {
        ast::Statement::Explain { statement, .. } => is_query(statement),
        other => matches!(other, ast::Statement::Query(query) if !changes_data(&query.body)),
    }
}
