//! Parses OPTIMIZE, REORG, VACUUM, RESTORE, CONVERT and FSCK.

use std::time::Duration;

use datafusion::sql::sqlparser::ast::TableVersion;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::dml::{condition_after, is_word};
use crate::engine::declarations::column;
use crate::engine::dialect::{list, parenthesized};
use crate::engine::fragment::Sql;
use crate::engine::table_name::TableName;
use crate::error::{Error, Result};
use crate::format::schema::{ColumnPath, Schema};
use crate::ops::change::clause::column_path;

pub(in crate::sql) enum Admin {
    Optimize { condition: Option<Sql>, zorder_by: Vec<ColumnPath>, is_full: bool, is_purge: bool },
    Vacuum { retention: Option<Duration>, is_dry_run: bool },
    Restore(Box<TableVersion>),
    Convert(Option<Schema>),
    Repair { is_dry_run: bool },
}

fn expect(parser: &mut Parser, words: &str) -> Result<()> {
    for word in words.split(' ') {
        if !is_word(parser, word) {
            return Ok(parser.expected(word, parser.peek_token())?);
        }
    }
    Ok(())
}

/// Whether `words` come next. The first of them decides.
fn has(parser: &mut Parser, words: &str) -> Result<bool> {
    let (first, rest) = words.split_once(' ').expect("there are several");
    Ok(is_word(parser, first) && expect(parser, rest).map(|()| true)?)
}

fn optimize(parser: &mut Parser) -> Result<Admin> {
    let (is_full, condition) = (is_word(parser, "FULL"), condition_after(parser, Keyword::WHERE)?);
    let zorder_by = match has(parser, "ZORDER BY")? {
        true if parser.peek_token_ref().token == Token::LParen => {
            parenthesized(parser, column_path)?
        }
        true => list(parser, column_path)?,
        false => Vec::new(),
    };
    Ok(Admin::Optimize {
        condition,
        zorder_by,
        is_full: is_full || is_word(parser, "FULL"),
        is_purge: false,
    })
}

fn vacuum(parser: &mut Parser) -> Result<Admin> {
    let mut retention = None;
    // What LITE would find in the log, the listing finds too.
    let _ = is_word(parser, "FULL") || is_word(parser, "LITE");
    if is_word(parser, "RETAIN") {
        let hours = parser.parse_number_value()?.to_string();
        let period = hours
            .parse()
            .ok()
            .and_then(|hours: f64| Duration::try_from_secs_f64(hours * 3600.0).ok());
        retention = Some(
            period.ok_or_else(|| Error::invalid(format!("{hours} is not a number of hours")))?,
        );
        expect(parser, "HOURS")?;
    }
    Ok(Admin::Vacuum { retention, is_dry_run: has(parser, "DRY RUN")? })
}

/// `None` if the statement is of another kind.
pub(super) fn admin(parser: &mut Parser) -> Result<Option<(TableName, Admin)>> {
    let verb = parser.next_token().to_string().to_ascii_uppercase();
    match verb.as_str() {
        "OPTIMIZE" | "VACUUM" => {}
        "RESTORE" => drop(parser.parse_keyword(Keyword::TABLE)),
        "REORG" => expect(parser, "TABLE")?,
        "CONVERT" => expect(parser, "TO DELTA")?,
        "FSCK" => expect(parser, "REPAIR TABLE")?,
        _ => return Ok(None),
    }
    let table = TableName::parse_or_path(parser)?;
    let admin = match verb.as_str() {
        "OPTIMIZE" => optimize(parser)?,
        "VACUUM" => vacuum(parser)?,
        "RESTORE" => {
            let _ = parser.parse_keyword(Keyword::TO);
            match parser.maybe_parse_table_version()? {
                Some(version) => Admin::Restore(Box::new(version)),
                None => parser.expected("VERSION AS OF or TIMESTAMP AS OF", parser.peek_token())?,
            }
        }
        "REORG" => {
            let condition = condition_after(parser, Keyword::WHERE)?;
            expect(parser, "APPLY")?;
            parenthesized(parser, |parser| expect(parser, "PURGE"))?;
            Admin::Optimize { condition, zorder_by: Vec::new(), is_full: false, is_purge: true }
        }
        "CONVERT" => {
            // They come with the footers, which are read in any case.
            has(parser, "NO STATISTICS")?;
            let columns = has(parser, "PARTITIONED BY")?.then(|| parenthesized(parser, column));
            Admin::Convert(columns.transpose()?.map(Schema::new))
        }
        _ => Admin::Repair { is_dry_run: has(parser, "DRY RUN")? },
    };
    Ok(Some((table, admin)))
}
