//! Tells what kind a statement is, and parses all of it but its queries and expressions.

pub(super) mod admin;
pub(super) mod alter;
pub(super) mod catalog;
pub(super) mod ddl;
pub(super) mod dml;
pub(super) mod insert;

use datafusion::sql::sqlparser::ast::{self, SetExpr};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use self::admin::Admin;
use self::alter::AlterTable;
use self::catalog::{DATABASE, Edit, Show};
use self::ddl::{CreateTable, Existing};
use self::dml::{Change, is_word};
use self::insert::Insert;
use crate::engine::dialect::{self, list};
use crate::engine::fragment::Sql;
use crate::engine::table_name::TableName;
use crate::error::{Error, Result};

pub(super) enum Command {
    Query(Sql),
    Explain(Sql),
    Create(CreateTable),
    Alter(AlterTable),
    Insert(Insert, Prefix),
    Change(Change, Prefix),
    Admin(TableName, Admin),
    Edit(Edit),
    Show(Show),
}

/// What may stand before a statement that changes rows.
pub(super) struct Prefix {
    /// After EXPLAIN, it only counts them.
    pub is_explained: bool,
    /// A WITH clause, or nothing.
    pub with: Sql,
}

impl Command {
    pub fn parse(tokens: &[TokenWithSpan]) -> Result<Self> {
        let unsupported = || {
            let words: Vec<_> = tokens.iter().take(2).map(|token| token.to_string()).collect();
            Error::unsupported(format!(
                "'{} ...' is not supported; the statements are SELECT, EXPLAIN, CREATE, ALTER TABLE, DROP, COMMENT ON, INSERT, UPDATE, DELETE, TRUNCATE, MERGE, OPTIMIZE, REORG, VACUUM, RESTORE, CONVERT, FSCK, SHOW, DESCRIBE and USE",
                words.join(" ")
            ))
        };
        dialect::parse(tokens, |parser: &mut Parser| {
            for kind in [Self::definition, Self::admin, Self::change, Self::query] {
                if let Some(command) = kind(parser)? {
                    return Ok(command);
                }
                while parser.index() > 0 {
                    parser.prev_token();
                }
            }
            Err(unsupported())
        })
    }

    fn definition(parser: &mut Parser) -> Result<Option<Self>> {
        use Keyword::{
            ALTER, COMMENT, CREATE, DESC, DESCRIBE, DROP, ON, OR, RENAME, REPLACE, SET, SHOW,
            TABLE, TEMP, TEMPORARY, TO, USE, VIEW,
        };
        Ok(Some(
            match parser.parse_one_of_keywords(&[
                CREATE, REPLACE, ALTER, COMMENT, DROP, USE, SET, SHOW, DESCRIBE, DESC,
            ]) {
                Some(CREATE) if parser.parse_one_of_keywords(&DATABASE).is_some() => {
                    Self::Edit(catalog::create_database(parser)?)
                }
                Some(CREATE) => {
                    let existing = if parser.parse_keywords(&[OR, REPLACE]) {
                        Existing::Replace
                    } else {
                        Existing::Fail
                    };
                    let (is_temporary, is_external) = (
                        parser.parse_one_of_keywords(&[TEMP, TEMPORARY]).is_some(),
                        parser.parse_keyword(Keyword::EXTERNAL),
                    );
                    match parser.parse_one_of_keywords(&[TABLE, VIEW]) {
                        Some(VIEW) => {
                            Self::Edit(catalog::create_view(parser, existing, is_temporary)?)
                        }
                        Some(_) if !is_temporary => {
                            let create = ddl::create_table(parser, existing)?;
                            if is_external
                                && create.location.is_none()
                                && matches!(create.table, TableName::Named { .. })
                            {
                                return Err(Error::invalid("an EXTERNAL table needs a LOCATION"));
                            }
                            Self::Create(create)
                        }
                        _ => return Ok(None),
                    }
                }
                Some(REPLACE) if parser.parse_keyword(TABLE) => {
                    Self::Create(ddl::create_table(parser, Existing::MustReplace)?)
                }
                Some(ALTER) if parser.parse_one_of_keywords(&[TABLE, VIEW]).is_some() => {
                    match TableName::parse(parser)? {
                        table if parser.parse_keywords(&[RENAME, TO]) => {
                            Self::Edit(Edit::Rename(table, TableName::parse(parser)?))
                        }
                        table => Self::Alter(alter::alter_table(parser, table)?),
                    }
                }
                Some(COMMENT) if parser.parse_keyword(ON) => {
                    Self::Alter(alter::comment_on(parser)?)
                }
                Some(DROP) => Self::Edit(catalog::drop(parser)?),
                Some(USE) => {
                    let _ = parser.parse_one_of_keywords(&DATABASE);
                    Self::Edit(Edit::Use(catalog::database(parser)?))
                }
                Some(SET) => Self::Edit(catalog::set(parser)?),
                Some(SHOW) => Self::Show(catalog::show(parser)?),
                Some(DESCRIBE | DESC) => Self::Show(catalog::describe(parser)?),
                _ => return Ok(None),
            },
        ))
    }

    fn admin(parser: &mut Parser) -> Result<Option<Self>> {
        Ok(admin::admin(parser)?.map(|(table, admin)| Self::Admin(table, admin)))
    }

    fn change(parser: &mut Parser) -> Result<Option<Self>> {
        // A query has both prefixes too, so whatever is wrong with these shows when it is parsed.
        let Ok(prefix) = Prefix::parse(parser) else { return Ok(None) };
        if !parser.parse_keyword(Keyword::INSERT) {
            return Ok(dml::change(parser)?.map(|change| Self::Change(change, prefix)));
        }
        let starts = [
            &[Keyword::OVERWRITE, Keyword::DIRECTORY][..],
            &[Keyword::OVERWRITE, Keyword::LOCAL, Keyword::DIRECTORY],
        ];
        if !starts.into_iter().any(|words| parser.parse_keywords(words)) {
            return Ok(Some(Self::Insert(insert::insert(parser)?, prefix)));
        }
        let mut create = insert::directory(parser)?;
        create.query = create.query.map(|query| Sql::fill("? ?", [&prefix.with, &query]));
        Ok((!prefix.is_explained).then_some(Self::Create(create)))
    }

    fn query(parser: &mut Parser) -> Result<Option<Self>> {
        let has_options = matches!(parser.peek_tokens(), [_, Token::LParen, Token::Word(word)] if word.keyword != Keyword::SELECT);
        let is_engines = has_options
            || matches!(parser.peek_tokens(), [_, Token::Word(word)] if [Keyword::ANALYZE, Keyword::VERBOSE, Keyword::FORMAT].contains(&word.keyword));
        let is_explained = !is_engines && parser.parse_keyword(Keyword::EXPLAIN);
        let _ = is_explained && (is_word(parser, "EXTENDED") || is_word(parser, "FORMATTED"));
        let starts = [Keyword::SELECT, Keyword::WITH, Keyword::VALUES, Keyword::EXPLAIN];
        if parser.peek_token_ref().token != Token::LParen
            && parser.peek_one_of_keywords(&starts).is_none()
        {
            return Ok(None);
        }
        let (query, statement) = Sql::capture(parser, |parser| parser.parse_statement())?;
        Ok(is_query(&statement)
            .then(|| if is_explained { Self::Explain(query) } else { Self::Query(query) }))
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
