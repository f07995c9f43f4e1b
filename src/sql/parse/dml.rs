//! Parses the statements that change a table's rows.

use datafusion::sql::sqlparser::ast::TableFactor;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::engine::dialect::parenthesized;
use crate::engine::fragment::Sql;
use crate::engine::table_name::TableName;
use crate::error::{Error, Result};
use crate::ops::change::clause::{Action, Assignment, Clause, Values, column_path};
use crate::ops::merge::when::{Case, MergeClause};

pub(in crate::sql) struct Change {
    pub table: TableName,
    pub alias: String,
    pub kind: ChangeKind,
}

pub(in crate::sql) enum ChangeKind {
    Truncate,
    Delete(Sql),
    Update(Vec<Assignment>, Sql),
    Merge(Box<Merge>),
}

pub(in crate::sql) struct Merge {
    /// What follows USING.
    pub source: Sql,
    pub source_alias: String,
    pub on: Sql,
    pub clauses: Vec<MergeClause>,
    pub evolves_schema: bool,
}

/// A table and its alias, which is its own name unless another stands before one of `next`.
fn target(parser: &mut Parser, next: &[Keyword]) -> Result<(TableName, String)> {
    let table = TableName::parse(parser)?;
    let is_word = matches!(parser.peek_token_ref().token, Token::Word(_));
    let has_alias = parser.parse_keyword(Keyword::AS)
        || (is_word && parser.peek_one_of_keywords(next).is_none());
    let alias = if has_alias { parser.parse_identifier()?.value } else { table.last().to_owned() };
    Ok((table, alias))
}

pub(super) fn condition_after(parser: &mut Parser, keyword: Keyword) -> Result<Option<Sql>> {
    parser.parse_keyword(keyword).then(|| Sql::expression(parser)).transpose()
}

fn where_clause(parser: &mut Parser) -> Result<Sql> {
    Ok(condition_after(parser, Keyword::WHERE)?.unwrap_or_else(Sql::always))
}

pub(super) fn is_word(parser: &mut Parser, word: &str) -> bool {
    let found = matches!(&parser.peek_token_ref().token, Token::Word(next) if next.value.eq_ignore_ascii_case(word));
    found.then(|| parser.advance_token()).is_some()
}

/// `None` if the statement is of another kind.
pub(super) fn change(parser: &mut Parser) -> Result<Option<Change>> {
    let kinds = [Keyword::DELETE, Keyword::TRUNCATE, Keyword::UPDATE, Keyword::MERGE];
    let ((table, alias), kind) = match parser.parse_one_of_keywords(&kinds) {
        None => return Ok(None),
        Some(Keyword::DELETE) => {
            parser.expect_keyword_is(Keyword::FROM)?;
            // Without WHERE every row goes, so none of these may pass for an alias.
            let next = [Keyword::WHERE, Keyword::USING, Keyword::LIMIT, Keyword::RETURNING];
            (target(parser, &next)?, ChangeKind::Delete(where_clause(parser)?))
        }
        Some(Keyword::TRUNCATE) => {
            let _ = parser.parse_keyword(Keyword::TABLE);
            (
                TableName::parse(parser).map(|table| (table, String::from("target")))?,
                ChangeKind::Truncate,
            )
        }
        Some(Keyword::UPDATE) => {
            let target = target(parser, &[Keyword::SET])?;
            parser.expect_keyword_is(Keyword::SET)?;
            let assignments = Assignment::list(parser)?;
            if parser.peek_keyword(Keyword::FROM) {
                return Err(Error::unsupported("UPDATE ... FROM is not supported; use MERGE"));
            }
            (target, ChangeKind::Update(assignments, where_clause(parser)?))
        }
        Some(_) => {
            let evolves_schema = parser.parse_keywords(&[Keyword::WITH, Keyword::SCHEMA]);
            if evolves_schema && !is_word(parser, "EVOLUTION") {
                return Ok(parser.expected("EVOLUTION", parser.peek_token())?);
            }
            parser.expect_keyword_is(Keyword::INTO)?;
            (
                target(parser, &[Keyword::USING])?,
                ChangeKind::Merge(Box::new(merge(parser, evolves_schema)?)),
            )
        }
    };
    Ok(Some(Change { table, alias, kind }))
}

fn merge(parser: &mut Parser, evolves_schema: bool) -> Result<Merge> {
    parser.expect_keyword_is(Keyword::USING)?;
    let (source, factor) = Sql::capture(parser, |parser| parser.parse_table_factor())?;
    let source_alias = match &factor {
        TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. }
        | TableFactor::NestedJoin { alias: Some(alias), .. } => Some(&alias.name),
        TableFactor::Table { name, .. } => name.0.last().and_then(|part| part.as_ident()),
        _ => None,
    };
    let source_alias = source_alias.map_or("source", |name| &name.value).to_owned();
    parser.expect_keyword_is(Keyword::ON)?;
    let (on, mut clauses) = (Sql::expression(parser)?, Vec::new());
    while parser.parse_keyword(Keyword::WHEN) {
        clauses.push(merge_clause(parser)?);
    }
    Ok(Merge { source, source_alias, on, clauses, evolves_schema })
}

fn merge_clause(parser: &mut Parser) -> Result<MergeClause> {
    let is_negated = parser.parse_keyword(Keyword::NOT);
    parser.expect_keyword_is(Keyword::MATCHED)?;
    let case = if !is_negated {
        Case::Matched
    } else if parser.parse_keywords(&[Keyword::BY, Keyword::SOURCE]) {
        Case::NotMatchedBySource
    } else {
        let _ = parser.parse_keywords(&[Keyword::BY, Keyword::TARGET]);
        Case::NotMatched
    };
    let condition = condition_after(parser, Keyword::AND)?;
    parser.expect_keyword_is(Keyword::THEN)?;
    let action = match parser.expect_one_of_keywords(&[
        Keyword::DELETE,
        Keyword::UPDATE,
        Keyword::INSERT,
    ])? {
        Keyword::DELETE => Action::Delete,
        Keyword::UPDATE => {
            parser.expect_keyword_is(Keyword::SET)?;
            Action::Update(match parser.consume_token(&Token::Mul) {
                true => Values::All,
                false => Values::Named(Assignment::list(parser)?),
            })
        }
        _ if parser.consume_token(&Token::Mul) => Action::Insert(Values::All),
        _ => Action::Insert(inserted_values(parser)?),
    };
    Ok(MergeClause { case, clause: Clause { condition, action } })
}

fn inserted_values(parser: &mut Parser) -> Result<Values> {
    let is_named = parser.peek_token_ref().token == Token::LParen;
    let columns = is_named.then(|| parenthesized(parser, column_path)).transpose()?;
    parser.expect_keyword_is(Keyword::VALUES)?;
    let values = parenthesized(parser, Sql::expression)?;
    match columns {
        None => Ok(Values::InOrder(values)),
        Some(columns) if columns.len() == values.len() => {
            let assign = |(path, value)| Assignment { path, value };
            Ok(Values::Named(columns.into_iter().zip(values).map(assign).collect()))
        }
        Some(columns) => Err(Error::invalid(format!(
            "INSERT gives {} values for {} columns",
            values.len(),
            columns.len()
        ))),
    }
}
