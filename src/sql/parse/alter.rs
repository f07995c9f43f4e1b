//! Parses `ALTER TABLE` and `COMMENT ON`.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::ddl::{clustering, constraint, property, property_key};
use super::dml::is_word;
use crate::engine::declarations::{default_expression, max_chars, typed_column};
use crate::engine::dialect::{delta_type, list, parenthesized};
use crate::engine::table_name::TableName;
use crate::error::{Error, Result};
use crate::format::schema::COMMENT;
use crate::ops::alter::alteration::{Alteration, ColumnChange, Position};
use crate::ops::change::clause::column_path;

pub(in crate::sql) struct AlterTable {
    pub table: TableName,
    pub alterations: Vec<Alteration>,
}

fn unsupported() -> Error {
    Error::unsupported(
        "ALTER TABLE can ADD, DROP, RENAME and ALTER COLUMN, ADD and DROP CONSTRAINT, SET and UNSET \
         TBLPROPERTIES, CLUSTER BY and RENAME TO",
    )
}

pub(super) fn if_exists(parser: &mut Parser) -> bool {
    parser.parse_keywords(&[Keyword::IF, Keyword::EXISTS])
}

fn has_column_word(parser: &mut Parser) -> bool {
    parser.parse_one_of_keywords(&[Keyword::COLUMN, Keyword::COLUMNS]).is_some()
}

/// Items separated by commas, with or without parentheses around them.
fn items<T>(parser: &mut Parser, item: impl FnMut(&mut Parser) -> Result<T>) -> Result<Vec<T>> {
    if parser.peek_token_ref().token == Token::LParen {
        parenthesized(parser, item)
    } else {
        list(parser, item)
    }
}

/// Parses what follows the table's name.
pub(super) fn alter_table(parser: &mut Parser, table: TableName) -> Result<AlterTable> {
    let verbs = [
        Keyword::ADD,
        Keyword::DROP,
        Keyword::RENAME,
        Keyword::ALTER,
        Keyword::CHANGE,
        Keyword::SET,
        Keyword::UNSET,
        Keyword::CLUSTER,
    ];
    let alterations = match parser.parse_one_of_keywords(&verbs).ok_or_else(unsupported)? {
        Keyword::ADD => match constraint(parser)? {
            Some((name, condition)) => vec![Alteration::AddConstraint { name, condition }],
            None if has_column_word(parser) => {
                if parser.parse_keywords(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS]) {
                    return Err(Error::unsupported("ADD COLUMN has no IF NOT EXISTS"));
                }
                items(parser, new_column)?
            }
            None => return Err(unsupported()),
        },
        Keyword::DROP if parser.parse_keyword(Keyword::CONSTRAINT) => {
            vec![Alteration::DropConstraint {
                if_exists: if_exists(parser),
                name: parser.parse_identifier()?.value,
            }]
        }
        Keyword::DROP if has_column_word(parser) => {
            let if_exists = if_exists(parser);
            items(parser, |parser| Ok(Alteration::Drop { path: column_path(parser)?, if_exists }))?
        }
        Keyword::RENAME if has_column_word(parser) => {
            let column = column_path(parser)?;
            parser.expect_keyword_is(Keyword::TO)?;
            vec![Alteration::Column(column, ColumnChange::Rename(parser.parse_identifier()?.value))]
        }
        Keyword::ALTER | Keyword::CHANGE => {
            has_column_word(parser);
            list(parser, changed_column)?.into_iter().flatten().collect()
        }
        Keyword::SET if parser.parse_keyword(Keyword::TBLPROPERTIES) => {
            parenthesized(parser, |parser| {
                property(parser).map(|(key, value)| Alteration::SetProperty { key, value })
            })?
        }
        Keyword::UNSET if parser.parse_keyword(Keyword::TBLPROPERTIES) => {
            let if_exists = if_exists(parser);
            parenthesized(parser, |parser| {
                Ok(Alteration::UnsetProperty { key: property_key(parser)?, if_exists })
            })?
        }
        Keyword::CLUSTER if parser.parse_keyword(Keyword::BY) => {
            vec![Alteration::ClusterBy(clustering(parser)?)]
        }
        _ => return Err(unsupported()),
    };
    Ok(AlterTable { table, alterations })
}

/// Parses what follows the words `COMMENT ON`.
pub(super) fn comment_on(parser: &mut Parser) -> Result<AlterTable> {
    let is_column =
        parser.expect_one_of_keywords(&[Keyword::TABLE, Keyword::COLUMN])? == Keyword::COLUMN;
    let mut parts = column_path(parser)?;
    // A name of two parts is a column of a table in the current database.
    let column = is_column.then(|| parts.split_off(if parts.len() > 2 { 2 } else { 1 }));
    if column.as_ref().is_some_and(Vec::is_empty) {
        return Err(Error::invalid(
            "name the column with its table, as in orders.id or delta.`data/orders`.id",
        ));
    }
    let table = TableName::of_parts(&parts)?;
    parser.expect_keyword_is(Keyword::IS)?;
    let text = (!parser.parse_keyword(Keyword::NULL))
        .then(|| parser.parse_literal_string())
        .transpose()?;
    let alteration = match column {
        Some(column) => Alteration::Column(column, ColumnChange::Comment(text)),
        None => Alteration::Describe(text),
    };
    Ok(AlterTable { table, alterations: vec![alteration] })
}

fn position(parser: &mut Parser) -> Result<Option<Position>> {
    Ok(match parser.parse_one_of_keywords(&[Keyword::FIRST, Keyword::AFTER]) {
        Some(Keyword::FIRST) => Some(Position::First),
        Some(_) => Some(Position::After(parser.parse_identifier()?.value)),
        None => None,
    })
}

fn new_column(parser: &mut Parser) -> Result<Alteration> {
    let mut parent = column_path(parser)?;
    let field = typed_column(parser, parent.pop().unwrap_or_default())?;
    Ok(Alteration::Add { parent, field, position: position(parser)? })
}

fn changed_column(parser: &mut Parser) -> Result<Vec<Alteration>> {
    let (path, mut changes) = (column_path(parser)?, Vec::new());
    while let Some(change) = column_change(parser)? {
        changes.push(change);
    }
    let repeats_name = |last: &String| is_word(parser, last);
    if changes.is_empty() && path.last().is_some_and(repeats_name) {
        // Hive's form: the name again, and the column as it is to be.
        let field = typed_column(parser, String::new())?;
        let comment = field
            .metadata
            .get(COMMENT)
            .map(|text| ColumnChange::Comment(text.as_str().map(str::to_owned)));
        if field.fills_itself() || !field.nullable {
            return Err(Error::unsupported(
                "this form changes only a type, a comment and a position; use ALTER COLUMN name SET",
            ));
        }
        changes.push(
            field.max_chars().map_or(ColumnChange::Retype(field.data_type), ColumnChange::Lengthen),
        );
        changes.extend(comment.into_iter().chain(position(parser)?.map(ColumnChange::Move)));
    }
    if changes.is_empty() {
        let expected = "TYPE, COMMENT, FIRST, AFTER, SET or DROP NOT NULL, SET or DROP DEFAULT, or SYNC IDENTITY";
        return Ok(parser.expected(expected, parser.peek_token())?);
    }
    Ok(changes.into_iter().map(|change| Alteration::Column(path.clone(), change)).collect())
}

fn column_change(parser: &mut Parser) -> Result<Option<ColumnChange>> {
    use Keyword::{COMMENT, DATA, DEFAULT, DROP, IDENTITY, NOT, NULL, SET, SYNC, TYPE};
    Ok(Some(if parser.parse_keyword(TYPE) || parser.parse_keywords(&[SET, DATA, TYPE]) {
        let sql_type = parser.parse_data_type()?;
        max_chars(&sql_type)
            .map_or(ColumnChange::Retype(delta_type(&sql_type)?), ColumnChange::Lengthen)
    } else if parser.parse_keyword(COMMENT) {
        ColumnChange::Comment(Some(parser.parse_literal_string()?))
    } else if parser.parse_keywords(&[SET, NOT, NULL]) {
        ColumnChange::Nullable(false)
    } else if parser.parse_keywords(&[DROP, NOT, NULL]) {
        ColumnChange::Nullable(true)
    } else if parser.parse_keywords(&[SET, DEFAULT]) {
        ColumnChange::Default(Some(default_expression(parser)?))
    } else if parser.parse_keywords(&[DROP, DEFAULT]) {
        ColumnChange::Default(None)
    } else if parser.parse_keywords(&[SYNC, IDENTITY]) {
        ColumnChange::SyncIdentity
    } else {
        return Ok(position(parser)?.map(ColumnChange::Move));
    }))
}
