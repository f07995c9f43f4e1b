//! A frame's columns, and which of them a name means.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::engine::fragment::Sql;
use crate::error::{Error, Result};
use crate::format::schema::{DataType, Field, Schema, fold_case, same_name};

/// A name that starts so stands for one column of one frame. Its id, a colon and its name follow.
const BOUND: &str = "__lakebed_column_";

/// A column's id in its frame, and in the frames that it came through unchanged.
struct Lineage {
    id: u64,
    earlier: Option<Arc<Lineage>>,
    /// Its frame is a join.
    is_joined: bool,
}

impl Lineage {
    fn after(earlier: Option<Arc<Self>>, is_joined: bool) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { id: NEXT.fetch_add(1, Ordering::Relaxed), earlier, is_joined })
    }
}

#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    pub qualifier: Option<String>,
    /// Only a qualifier or its lineage finds it, as the right key of a join by name.
    pub is_hidden: bool,
    lineage: Arc<Lineage>,
}

impl Column {
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            qualifier: None,
            is_hidden: false,
            lineage: Lineage::after(None, false),
        }
    }

    /// The same column in the next frame.
    pub fn next(&self) -> Self {
        Self { lineage: Lineage::after(Some(self.lineage.clone()), false), ..self.clone() }
    }

    pub fn joined(&self) -> Self {
        Self { lineage: Lineage::after(Some(self.lineage.clone()), true), ..self.clone() }
    }

    pub fn bound_name(&self) -> String {
        format!("{BOUND}{}:{}", self.lineage.id, self.name)
    }

    pub fn is_of(&self, qualifier: &str) -> bool {
        self.qualifier.as_ref().is_some_and(|own| same_name(own, qualifier))
    }

    /// If it descends from that column: whether that went straight into a join, or is itself.
    fn descent_from(&self, id: u64) -> Option<bool> {
        let mut is_direct = true;
        for own in std::iter::successors(Some(&self.lineage), |own| own.earlier.as_ref()) {
            if own.id == id {
                return Some(is_direct);
            }
            is_direct = own.is_joined;
        }
        None
    }
}

#[derive(Clone)]
pub(super) struct Columns(pub Vec<Column>);

fn ambiguous(name: &str) -> Error {
    Error::invalid(format!(
        "more than one column is '{name}'; give the DataFrames aliases and name it as alias.{name}, or rename one"
    ))
}

impl Columns {
    pub fn visible(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.0.iter().enumerate().filter(|(_, column)| !column.is_hidden)
    }

    pub fn names(&self) -> Vec<String> {
        self.visible().map(|(_, column)| column.name.clone()).collect()
    }

    pub fn next(&self) -> Self {
        Self(self.0.iter().map(Column::next).collect())
    }

    pub fn named(&self, name: &str) -> Vec<usize> {
        self.visible().filter(|(_, own)| same_name(&own.name, name)).map(|(at, _)| at).collect()
    }

    /// What DataFusion knows each column by: its name, unless that is not its alone.
    pub fn keys(&self) -> Vec<String> {
        let mut counts = HashMap::<_, usize>::new();
        self.visible().for_each(|(_, own)| *counts.entry(fold_case(&own.name)).or_default() += 1);
        let key = |(at, own): (usize, &Column)| {
            let is_plain =
                !own.is_hidden && !own.name.is_empty() && counts[&fold_case(&own.name)] == 1;
            if is_plain { own.name.clone() } else { format!("__lakebed_{at}") }
        };
        self.0.iter().enumerate().map(key).collect()
    }

    pub fn key_list(&self) -> Sql {
        Sql::join(self.keys().iter().map(|key| Sql::name(key)), ",")
    }

    /// The one column of that name.
    pub fn require(&self, name: &str) -> Result<usize> {
        match self.named(name)[..] {
            [only] => Ok(only),
            [] => {
                let field = |name| Field::new(name, DataType::Void);
                let known = Schema::new(self.names().into_iter().map(field));
                Err(known.require(name).expect_err("no column has the name"))
            }
            _ => Err(ambiguous(name)),
        }
    }

    /// In a self-join both sides may descend from the column. It means the side that is its frame.
    fn bound(&self, word: &str) -> Result<Option<usize>> {
        let parts = word.strip_prefix(BOUND).and_then(|rest| rest.split_once(':'));
        let Some((Ok(id), name)) = parts.map(|(id, name)| (id.parse(), name)) else {
            return Ok(None);
        };
        let rank = |(at, own): (usize, &Column)| Some((!own.descent_from(id)?, own.is_hidden, at));
        let mut found: Vec<_> = self.0.iter().enumerate().filter_map(rank).collect();
        found.sort_unstable();
        match found[..] {
            [] => Err(Error::not_found(format!(
                "the column '{name}' is of another DataFrame, or has been dropped or replaced; name it by text"
            ))),
            [first, second, ..] if (first.0, first.1) == (second.0, second.1) => {
                Err(ambiguous(name))
            }
            [(.., at), ..] => Ok(Some(at)),
        }
    }

    fn qualified(&self, qualifier: &str, name: &str) -> Result<Option<usize>> {
        let is_it = |own: &Column| own.is_of(qualifier) && same_name(&own.name, name);
        let mut found = (0..self.0.len()).filter(|at| is_it(&self.0[*at]));
        match (found.next(), found.next()) {
            (_, Some(_)) => Err(ambiguous(name)),
            (only, None) => Ok(only),
        }
    }

    /// The column that a dotted name starts with, and how many of its parts name that.
    pub fn find(&self, parts: &[&str]) -> Result<Option<(usize, usize)>> {
        if let Some(at) = self.bound(parts[0])? {
            return Ok(Some((at, 1)));
        }
        if let [qualifier, name, ..] = parts
            && let Some(at) = self.qualified(qualifier, name)?
        {
            return Ok(Some((at, 2)));
        }
        Ok(if let [only] = self.named(parts[0])[..] { Some((only, 1)) } else { None })
    }

    /// `tokens` with all the keys in place of a `*` among a function's arguments.
    pub fn spread(&self, tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
        let expand = |(at, own): (usize, &TokenWithSpan)| {
            let token = |at: Option<usize>| Some(&tokens.get(at?)?.token);
            match [at.checked_sub(2), at.checked_sub(1), Some(at), Some(at + 1)].map(token) {
                [Some(Token::Word(name)), ..] if same_name(&name.value, "count") => {
                    vec![own.clone()]
                }
                [
                    _,
                    Some(Token::LParen | Token::Comma),
                    Some(Token::Mul),
                    Some(Token::RParen | Token::Comma),
                ] => {
                    let keys = self.keys();
                    Sql::join(self.visible().map(|(at, _)| Sql::name(&keys[at])), ",").tokens()
                }
                _ => vec![own.clone()],
            }
        };
        tokens.iter().enumerate().flat_map(expand).collect()
    }

    /// `sql` with a key for each name that is bound or qualified.
    pub fn resolve(&self, sql: &Sql) -> Result<Sql> {
        let (tokens, keys, mut resolved, mut at) =
            (self.spread(&sql.tokens()), self.keys(), Vec::new(), 0);
        let token = |at: usize| tokens.get(at).map(|token| &token.token);
        while let Some(own) = token(at) {
            let follows_dot = at > 0 && token(at - 1) == Some(&Token::Period);
            let found = match (own, token(at + 1), token(at + 2)) {
                _ if follows_dot => None,
                (Token::Word(first), Some(Token::Period), Some(Token::Word(second))) => {
                    self.find(&[&first.value, &second.value])?
                }
                (Token::Word(word), ..) => self.bound(&word.value)?.map(|column| (column, 1)),
                _ => None,
            };
            let key = found.map(|(column, _)| Token::make_word(&keys[column], Some('`')));
            resolved.push(TokenWithSpan::wrap(key.unwrap_or_else(|| own.clone())));
            at += found.map_or(1, |(_, parts)| 2 * parts - 1);
        }
        Ok(Sql::of_tokens(&resolved))
    }

    /// To DataFusion, a name that several columns have is missing.
    pub fn explained(&self, error: Error) -> Error {
        let is_meant = |name: &&String| {
            let missing = format!("there is no column '{}'", fold_case(name));
            self.named(name).len() > 1 && fold_case(error.message()).starts_with(&missing)
        };
        self.names().iter().find(is_meant).map(|name| ambiguous(name)).unwrap_or(error)
    }
}
