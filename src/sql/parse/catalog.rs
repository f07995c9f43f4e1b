//! Parses the statements on databases and views, and those that show what there is.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::alter::if_exists;
use super::ddl::{self, CreateTable, Existing, property_key};
use super::dml::is_word;
use crate::engine::declarations::column;
use crate::engine::dialect::parenthesized;
use crate::engine::fragment::Sql;
use crate::engine::table_name::{CATALOG, TableName};
use crate::error::{Error, Result};
use crate::format::schema::fold_case;

pub(super) const DATABASE: [Keyword; 2] = [Keyword::DATABASE, Keyword::SCHEMA];

pub(in crate::sql) enum Edit {
    CreateDatabase {
        name: String,
        existing: Existing,
        comment: Option<String>,
    },
    DropDatabase {
        name: String,
        if_exists: bool,
        cascade: bool,
    },
    Use(String),
    CreateView {
        view: Box<CreateTable>,
        column_names: Vec<String>,
        is_temporary: bool,
    },
    Drop {
        table: TableName,
        if_exists: bool,
        only_view: bool,
    },
    Rename(TableName, TableName),
    /// Whether an overwrite replaces only the partitions that it has rows for.
    OverwriteDynamically(bool),
    /// Whether VACUUM may keep less than a table's retention.
    AllowShortRetention(bool),
}

pub(in crate::sql) enum Show {
    Databases { like: Option<String> },
    Tables { database: Option<String>, like: Option<String>, only_views: bool },
    Columns(TableName),
    Properties(TableName, Option<String>),
    Partitions(TableName),
    CreateTable(TableName),
    Database(String),
    Table { table: TableName, is_extended: bool },
    Query(Sql),
    Detail(TableName),
    History(TableName, Option<usize>),
}

pub(super) fn database(parser: &mut Parser) -> Result<String> {
    let first = fold_case(&parser.parse_identifier()?.value);
    if first == CATALOG && parser.consume_token(&Token::Period) {
        Ok(fold_case(&parser.parse_identifier()?.value))
    } else {
        Ok(first)
    }
}

pub(super) fn create_database(parser: &mut Parser) -> Result<Edit> {
    let (existing, name) = (ddl::existing(parser, Existing::Fail)?, database(parser)?);
    let comment = parser
        .parse_keyword(Keyword::COMMENT)
        .then(|| parser.parse_literal_string())
        .transpose()?;
    Ok(Edit::CreateDatabase { name, existing, comment })
}

/// Parses what follows the word `VIEW`. A view of files has a format in place of a query.
pub(super) fn create_view(
    parser: &mut Parser,
    so_far: Existing,
    is_temporary: bool,
) -> Result<Edit> {
    let existing = ddl::existing(parser, so_far)?;
    let (mut view, mut column_names) =
        (CreateTable::new(TableName::parse(parser)?, existing), Vec::new());
    match parser.peek_tokens() {
        [Token::LParen, _, Token::Comma | Token::RParen] => {
            column_names = parenthesized(parser, |parser| Ok(parser.parse_identifier()?.value))?
        }
        [Token::LParen, ..] => view.columns = parenthesized(parser, column)?,
        _ => {}
    }
    ddl::clauses(parser, &mut view)?;
    if view.format.is_none() {
        parser.expect_keyword_is(Keyword::AS)?;
        view.query = Some(Sql::query(parser)?);
    }
    let has_layout = !(view.partition_by.is_empty() && view.properties.is_empty())
        || view.buckets.is_some()
        || view.cluster_by.is_some();
    let is_sound = match view.format {
        Some(_) => is_temporary && view.location.is_some() && column_names.is_empty(),
        None => view.columns.is_empty() && view.options.is_empty() && view.location.is_none(),
    };
    if has_layout || !is_sound {
        return Err(Error::invalid(
            "a view has column names, a COMMENT and AS SELECT, or if it is temporary columns and USING csv OPTIONS (path '...')",
        ));
    }
    Ok(Edit::CreateView { view: Box::new(view), column_names, is_temporary })
}

/// Parses what follows the word `DROP`.
pub(super) fn drop(parser: &mut Parser) -> Result<Edit> {
    let kind = parser.expect_one_of_keywords(&[
        Keyword::TABLE,
        Keyword::VIEW,
        DATABASE[0],
        DATABASE[1],
    ])?;
    let if_exists = if_exists(parser);
    if DATABASE.contains(&kind) {
        let name = database(parser)?;
        let cascade = parser.parse_one_of_keywords(&[Keyword::CASCADE, Keyword::RESTRICT])
            == Some(Keyword::CASCADE);
        return Ok(Edit::DropDatabase { name, if_exists, cascade });
    }
    let table = TableName::parse(parser)?;
    let _ = parser.parse_keyword(Keyword::PURGE);
    match table {
        TableName::Path { .. } => Err(Error::unsupported(format!(
            "DROP takes a name in the warehouse; to be rid of {table}, delete its files"
        ))),
        table => Ok(Edit::Drop { table, if_exists, only_view: kind == Keyword::VIEW }),
    }
}

/// Parses what follows the word `SET`.
pub(super) fn set(parser: &mut Parser) -> Result<Edit> {
    const KEY: &str = "spark.sql.sources.partitionOverwriteMode";
    const RETENTION_CHECK: &str = "spark.databricks.delta.retentionDurationCheck.enabled";
    let (key, value) = ddl::property(parser)?;
    match fold_case(&value).as_str() {
        mode @ ("static" | "dynamic") if key.eq_ignore_ascii_case(KEY) => {
            Ok(Edit::OverwriteDynamically(mode == "dynamic"))
        }
        check @ ("true" | "false") if key.eq_ignore_ascii_case(RETENTION_CHECK) => {
            Ok(Edit::AllowShortRetention(check == "false"))
        }
        _ => Err(Error::unsupported(format!(
            "{key} cannot be set to {value}; the settings are {KEY} (static or dynamic) and {RETENTION_CHECK} (true or false)"
        ))),
    }
}

fn has_from(parser: &mut Parser) -> bool {
    parser.parse_one_of_keywords(&[Keyword::FROM, Keyword::IN]).is_some()
}

fn like(parser: &mut Parser) -> Result<Option<String>> {
    let has_pattern =
        parser.parse_keyword(Keyword::LIKE) || parser.peek_token_ref().token != Token::EOF;
    Ok(has_pattern.then(|| parser.parse_literal_string()).transpose()?)
}

/// Parses what follows the word `SHOW`.
pub(super) fn show(parser: &mut Parser) -> Result<Show> {
    let word = parser.next_token();
    Ok(match word.to_string().to_ascii_uppercase().as_str() {
        "DATABASES" | "SCHEMAS" | "NAMESPACES" => Show::Databases { like: like(parser)? },
        kind @ ("TABLES" | "VIEWS") => Show::Tables {
            database: has_from(parser).then(|| database(parser)).transpose()?,
            like: like(parser)?,
            only_views: kind == "VIEWS",
        },
        "COLUMNS" if has_from(parser) => Show::Columns(TableName::parse(parser)?),
        "TBLPROPERTIES" => {
            let table = TableName::parse(parser)?;
            let has_key = parser.peek_token_ref().token == Token::LParen;
            Show::Properties(
                table,
                if has_key { parenthesized(parser, property_key)?.pop() } else { None },
            )
        }
        "PARTITIONS" => Show::Partitions(TableName::parse(parser)?),
        "CREATE" if parser.parse_keyword(Keyword::TABLE) => {
            Show::CreateTable(TableName::parse(parser)?)
        }
        _ => parser.expected(
            "DATABASES, TABLES, VIEWS, COLUMNS IN, TBLPROPERTIES, PARTITIONS or CREATE TABLE",
            word,
        )?,
    })
}

/// Parses what follows the word `DESCRIBE`.
pub(super) fn describe(parser: &mut Parser) -> Result<Show> {
    // A table may be called `history` too.
    let has_word = |parser: &mut Parser, word| {
        !matches!(parser.peek_nth_token_ref(1).token, Token::EOF | Token::Period)
            && is_word(parser, word)
    };
    let table = TableName::parse_or_path;
    Ok(if has_word(parser, "DETAIL") {
        Show::Detail(table(parser)?)
    } else if has_word(parser, "HISTORY") {
        let table = table(parser)?;
        Show::History(
            table,
            parser
                .parse_keyword(Keyword::LIMIT)
                .then(|| parser.parse_literal_uint())
                .transpose()?
                .map(|limit| limit as usize),
        )
    } else if has_word(parser, "DATABASE") || has_word(parser, "SCHEMA") {
        has_word(parser, "EXTENDED");
        Show::Database(database(parser)?)
    } else if has_word(parser, "QUERY")
        || parser.peek_one_of_keywords(&[Keyword::SELECT, Keyword::WITH, Keyword::VALUES]).is_some()
    {
        Show::Query(Sql::query(parser)?)
    } else {
        has_word(parser, "TABLE");
        let is_extended = has_word(parser, "EXTENDED") || has_word(parser, "FORMATTED");
        Show::Table { table: table(parser)?, is_extended }
    })
}
