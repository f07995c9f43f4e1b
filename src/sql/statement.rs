//! Splits a script into statements, and tells what kind each is.

use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, SetExpr, TableObject};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::ddl::{self, CreateTable};
use crate::engine::dialect;
use crate::error::{Error, Result};

/// The word before the path in ``delta.`path` ``.
pub(super) const PATH_PREFIX: &str = "delta";

/// One SQL statement whose syntax has been checked.
#[derive(Clone, Debug)]
pub struct Statement {
    pub(super) tokens: Vec<TokenWithSpan>,
}

pub(super) enum Command {
    Query(Box<ast::Statement>),
    Create(CreateTable),
    Insert(Insert),
}

pub(super) struct Insert {
    pub path: String,
    /// Empty for all of the table's, in order.
    pub columns: Vec<String>,
    pub overwrite: bool,
    pub query: Box<ast::Query>,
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

    /// Whether the statement only reads.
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
        dialect::parse(tokens, |parser: &mut Parser| {
            if parser.parse_keywords(&[Keyword::CREATE, Keyword::TABLE]) {
                return ddl::create_table(parser).map(Self::Create);
            }
            let starts = [
                Keyword::SELECT,
                Keyword::WITH,
                Keyword::VALUES,
                Keyword::EXPLAIN,
                Keyword::INSERT,
            ];
            let unsupported = || {
                let words: Vec<_> = tokens.iter().take(3).map(|token| token.to_string()).collect();
                Error::unsupported(format!(
                    "'{} ...' is not supported; the statements are SELECT, EXPLAIN SELECT, CREATE TABLE and INSERT",
                    words.join(" ")
                ))
            };
            if tokens[0].token != Token::LParen && parser.peek_one_of_keywords(&starts).is_none() {
                return Err(unsupported());
            }
            let statement = parser.parse_statement()?;
            match &statement {
                ast::Statement::Insert(insert) => Insert::from_ast(insert).map(Self::Insert),
                ast::Statement::Explain { statement: inner, .. } if !is_query(inner) => {
                    Err(unsupported())
                }
                ast::Statement::Explain { .. } => Ok(Self::Query(Box::new(statement))),
                other if is_query(other) => Ok(Self::Query(Box::new(statement))),
                _ => Err(unsupported()),
            }
        })
    }

    /// The query that the command runs, if it has one.
    pub fn into_query(self) -> Option<ast::Statement> {
        match self {
            Self::Query(statement) => Some(*statement),
            Self::Create(create) => create.query.map(ast::Statement::Query),
            Self::Insert(insert) => Some(ast::Statement::Query(insert.query)),
        }
    }
}

fn is_query(statement: &ast::Statement) -> bool {
    let changes_data = |body: &SetExpr| {
        matches!(
            body,
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_)
        )
    };
    matches!(statement, ast::Statement::Query(query) if !changes_data(&query.body))
}

impl Insert {
    fn from_ast(insert: &ast::Insert) -> Result<Self> {
        let is_plain = insert.partitioned.is_none()
            && insert.on.is_none()
            && insert.or.is_none()
            && insert.returning.is_none()
            && insert.output.is_none()
            && !insert.ignore;
        let (TableObject::TableName(name), Some(query), true) =
            (&insert.table, &insert.source, is_plain)
        else {
            return Err(Error::unsupported(
                "only INSERT INTO|OVERWRITE table [(columns)] VALUES|SELECT is supported",
            ));
        };
        let column = |name: &ObjectName| match &name.0[..] {
            [part] if let Some(ident) = part.as_ident() => Ok(ident.value.clone()),
            _ => Err(Error::invalid(format!(
                "cannot insert into {name}, which is not a whole column"
            ))),
        };
        let columns = insert.columns.iter().map(column).collect::<Result<_>>()?;
        Ok(Self {
            path: table_path(name)?.value.clone(),
            columns,
            overwrite: insert.overwrite,
            query: query.clone(),
        })
    }
}

/// The path in ``delta.`path` ``.
pub(super) fn table_path(name: &ObjectName) -> Result<&Ident> {
    match name.0.iter().map(|part| part.as_ident()).collect::<Vec<_>>()[..] {
        [Some(prefix), Some(path)] if prefix.value.eq_ignore_ascii_case(PATH_PREFIX) => Ok(path),
        _ => Err(Error::not_found(format!(
            "there is no table {name}; name one by its path, as in delta.`data/orders`"
        ))),
    }
}
