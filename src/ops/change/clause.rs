//! What a statement does to the rows that meet a condition, as its user wrote it.

use datafusion::sql::sqlparser::ast::{ObjectName, ObjectNamePart};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::engine::dialect::{self, list};
use crate::engine::fragment::Sql;
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Clause {
    pub condition: Option<Sql>,
    pub action: Action,
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Delete,
    Update(Values),
    Insert(Values),
}

#[derive(Clone, Debug)]
pub(crate) enum Values {
    /// Each column takes the source's column of the same name.
    All,
    Named(Vec<Assignment>),
    /// One for each column, in the table's order.
    InOrder(Vec<Sql>),
}

#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    /// A column or a field within one, perhaps after the table's alias.
    pub path: Vec<String>,
    pub value: Sql,
}

impl Clause {
    pub fn condition_or_true(&self) -> Sql {
        self.condition.clone().unwrap_or_else(Sql::always)
    }
}

impl Action {
    pub fn values(&self) -> Option<&Values> {
        match self {
            Self::Delete => None,
            Self::Update(values) | Self::Insert(values) => Some(values),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Delete => "delete",
            Self::Update(_) => "update",
            Self::Insert(_) => "insert",
        }
    }
}

pub(crate) fn column_path(parser: &mut Parser) -> Result<Vec<String>> {
    let ObjectName(parts) = parser.parse_object_name(false)?;
    let name = |part: &ObjectNamePart| {
        part.as_ident()
            .map(|name| name.value.clone())
            .ok_or_else(|| Error::invalid(format!("{part} is not a name")))
    };
    parts.iter().map(name).collect()
}

impl Assignment {
    /// Parses `a = 1, b.c = 2`.
    pub fn list(parser: &mut Parser) -> Result<Vec<Self>> {
        list(parser, |parser| {
            let path = column_path(parser)?;
            parser.expect_token(&Token::Eq)?;
            Ok(Self { path, value: Sql::expression(parser)? })
        })
    }

    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let parsed = dialect::tokenize(text).and_then(|tokens| dialect::parse(&tokens, Self::list));
        parsed.map_err(|error| error.context(format_args!("'{text}' is not COLUMN = VALUE")))
    }
}
