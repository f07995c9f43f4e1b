//! Parses `CREATE TABLE`, whose clauses Spark allows in any order.

use datafusion::sql::sqlparser::ast::TableVersion;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::engine::declarations::{column, stored_expression, typed_column};

use super::dml::is_word;
use crate::engine::dialect::{parenthesized, plain_text};
use crate::engine::fragment::Sql;
use crate::engine::table_name::TableName;
use crate::error::{Error, Result};
use crate::files::format::FileFormat;
use crate::format::column_rules::CONSTRAINT_PREFIX;
use crate::format::schema::{ColumnPath, Field, fold_case};
use crate::ops::change::clause::column_path;

/// What to do if the name is taken.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::sql) enum Existing {
    Fail,
    Keep,
    Replace,
    /// And fail if it is not taken.
    MustReplace,
}

#[derive(Clone)]
pub(in crate::sql) struct CreateTable {
    pub table: TableName,
    pub existing: Existing,
    pub columns: Vec<Field>,
    pub format: Option<FileFormat>,
    pub location: Option<String>,
    pub options: Vec<(String, String)>,
    pub partition_by: Vec<String>,
    pub buckets: Option<(u32, Vec<String>)>,
    pub sort_by: Vec<String>,
    pub cluster_by: Option<Vec<ColumnPath>>,
    pub properties: Vec<(String, String)>,
    pub comment: Option<String>,
    pub query: Option<Sql>,
    pub clone: Option<CloneOf>,
}

#[derive(Clone)]
pub(in crate::sql) struct CloneOf {
    pub source: TableName,
    pub version: Option<Box<TableVersion>>,
    pub is_shallow: bool,
}

pub(super) fn property_key(parser: &mut Parser) -> Result<String> {
    let mut key = parser.parse_identifier()?.value;
    while parser.consume_token(&Token::Period) {
        key = format!("{key}.{}", parser.parse_identifier()?.value);
    }
    Ok(key)
}

pub(super) fn property(parser: &mut Parser) -> Result<(String, String)> {
    let key = property_key(parser)?;
    let _ = parser.consume_token(&Token::Eq);
    Ok((key, plain_text(parser.parse_expr()?)))
}

/// Parses `CONSTRAINT name CHECK (condition)` into those two, if that is what comes next.
pub(super) fn constraint(parser: &mut Parser) -> Result<Option<(String, String)>> {
    let is_check =
        |token: &Token| matches!(token, Token::Word(word) if word.keyword == Keyword::CHECK);
    let [first, second, _] = parser.peek_tokens();
    if is_check(&first) && second == Token::LParen {
        return Err(Error::invalid("a constraint needs a name: CONSTRAINT name CHECK (condition)"));
    }
    if !parser.parse_keyword(Keyword::CONSTRAINT) {
        return Ok(None);
    }
    let name = parser.parse_identifier()?.value;
    if !parser.parse_keyword(Keyword::CHECK) {
        return Err(Error::unsupported(format!(
            "constraint '{name}' is not a CHECK, the one kind that Delta enforces"
        )));
    }
    Ok(Some((name, stored_expression(parser)?)))
}

/// Parses what follows the words `CLUSTER BY`.
pub(super) fn clustering(parser: &mut Parser) -> Result<Vec<ColumnPath>> {
    if parser.parse_keyword(Keyword::NONE) {
        Ok(Vec::new())
    } else {
        parenthesized(parser, column_path)
    }
}

impl CreateTable {
    pub(in crate::sql) fn new(table: TableName, existing: Existing) -> Self {
        let (
            columns,
            format,
            location,
            options,
            partition_by,
            buckets,
            sort_by,
            cluster_by,
            properties,
            comment,
            query,
        ) = Default::default();
        Self {
            table,
            existing,
            columns,
            format,
            location,
            options,
            partition_by,
            buckets,
            sort_by,
            cluster_by,
            properties,
            comment,
            query,
            clone: None,
        }
    }

    fn checked(self) -> Result<Self> {
        if let TableName::Path { format, .. } = &self.table
            && (self.location.is_some()
                || self.format.is_some_and(|using| using.to_string() != *format))
        {
            let using = self.format.map_or(format.clone(), |using| using.to_string());
            return Err(Error::unsupported(format!(
                "{} has its format and location in its name, so it cannot be {using} or elsewhere",
                self.table
            )));
        }
        Ok(self)
    }

    /// Parses a column, a constraint, or a column followed by constraints.
    fn item(&mut self, parser: &mut Parser) -> Result<()> {
        let mut next = constraint(parser)?;
        if next.is_none() {
            self.columns.push(column(parser)?);
            next = constraint(parser)?;
        }
        while let Some((name, condition)) = next {
            let key = fold_case(&format!("{CONSTRAINT_PREFIX}{name}"));
            if self.properties.iter().any(|(other, _)| *other == key) {
                return Err(Error::invalid(format!("there are two constraints named '{name}'")));
            }
            self.properties.push((key, condition));
            next = constraint(parser)?;
        }
        Ok(())
    }
}

/// Parses `IF NOT EXISTS`, if that comes next.
pub(super) fn existing(parser: &mut Parser, so_far: Existing) -> Result<Existing> {
    match (parser.parse_keywords(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS]), so_far) {
        (false, _) => Ok(so_far),
        (true, Existing::Fail) => Ok(Existing::Keep),
        (true, _) => Err(Error::invalid("REPLACE and IF NOT EXISTS cannot go together")),
    }
}

/// Parses what follows the word `TABLE`.
pub(super) fn create_table(parser: &mut Parser, so_far: Existing) -> Result<CreateTable> {
    let existing = existing(parser, so_far)?;
    let mut create = CreateTable::new(TableName::parse(parser)?, existing);
    let is_shallow = is_word(parser, "SHALLOW");
    if is_shallow || is_word(parser, "DEEP") || parser.peek_keyword(Keyword::CLONE) {
        parser.expect_keyword_is(Keyword::CLONE)?;
        let source = TableName::parse_or_path(parser)?;
        let version = parser.maybe_parse_table_version()?.map(Box::new);
        create.clone = Some(CloneOf { source, version, is_shallow });
        while let Some(clause) =
            parser.parse_one_of_keywords(&[Keyword::TBLPROPERTIES, Keyword::LOCATION])
        {
            match clause {
                Keyword::LOCATION => create.location = Some(parser.parse_literal_string()?),
                _ => create.properties.extend(parenthesized(parser, property)?),
            }
        }
        return create.checked();
    }
    if parser.peek_token_ref().token == Token::LParen {
        parenthesized(parser, |parser| create.item(parser))?;
    }
    clauses(parser, &mut create)?;
    if parser.parse_keyword(Keyword::AS) || parser.peek_keyword(Keyword::SELECT) {
        create.query = Some(Sql::query(parser)?);
        if !create.columns.is_empty() {
            return Err(Error::invalid("CREATE TABLE takes either columns or AS SELECT, not both"));
        }
    }
    create.checked()
}

fn names(parser: &mut Parser) -> Result<Vec<String>> {
    parenthesized(parser, |parser| Ok(parser.parse_identifier()?.value))
}

pub(super) fn clauses(parser: &mut Parser, create: &mut CreateTable) -> Result<()> {
    loop {
        if parser.parse_keyword(Keyword::USING) {
            create.format = Some(parser.parse_identifier()?.value.parse()?);
        } else if parser.parse_keyword(Keyword::LOCATION) {
            create.location = Some(parser.parse_literal_string()?);
        } else if parser.parse_keyword(Keyword::OPTIONS) {
            for (key, value) in parenthesized(parser, property)? {
                if key.eq_ignore_ascii_case("path") {
                    create.location = Some(value)
                } else {
                    create.options.push((key, value))
                }
            }
        } else if parser.parse_keywords(&[Keyword::CLUSTERED, Keyword::BY]) {
            let columns = names(parser)?;
            if parser.parse_keywords(&[Keyword::SORTED, Keyword::BY]) {
                create.sort_by = names(parser)?;
            }
            parser.expect_keyword_is(Keyword::INTO)?;
            create.buckets =
                Some((parser.parse_literal_uint()?.try_into().unwrap_or(u32::MAX), columns));
            parser.expect_keyword_is(Keyword::BUCKETS)?;
        } else if parser.parse_keywords(&[Keyword::PARTITIONED, Keyword::BY]) {
            create.partition_by = parenthesized(parser, |parser| {
                let name = parser.parse_identifier()?.value;
                if !matches!(parser.peek_token_ref().token, Token::Comma | Token::RParen) {
                    create.columns.push(typed_column(parser, name.clone())?);
                }
                Ok(name)
            })?;
        } else if parser.parse_keyword(Keyword::TBLPROPERTIES) {
            create.properties.extend(parenthesized(parser, property)?);
        } else if parser.parse_keywords(&[Keyword::CLUSTER, Keyword::BY]) {
            create.cluster_by = Some(clustering(parser)?).filter(|columns| !columns.is_empty());
        } else if parser.parse_keyword(Keyword::COMMENT) {
            create.comment = Some(parser.parse_literal_string()?);
        } else {
            return Ok(());
        }
    }
}
