//! Pieces of SQL that are put together as tokens, so that no name or string is ever read as syntax.

use std::fmt;

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};

use super::dialect;
use crate::error::{Error, Result};

#[derive(Clone, Debug, Default)]
pub(crate) struct Sql(Vec<Token>);

impl Sql {
    /// What `rule` gives, with the tokens that it consumed.
    pub fn capture<T, E: Into<Error>>(
        parser: &mut Parser,
        rule: impl FnOnce(&mut Parser) -> Result<T, E>,
    ) -> Result<(Self, T)> {
        let start = parser.index();
        let parsed = rule(parser).map_err(Into::into)?;
        let tokens = (start..parser.index()).map(|index| parser.token_at(index).token.clone());
        Ok((Self(tokens.filter(|token| *token != Token::EOF).collect()), parsed))
    }

    pub fn expression(parser: &mut Parser) -> Result<Self> {
        Ok(Self::capture(parser, |parser| parser.parse_expr())?.0)
    }

    pub fn query(parser: &mut Parser) -> Result<Self> {
        Ok(Self::capture(parser, |parser| parser.parse_query())?.0)
    }

    /// `text`, which must be one expression.
    pub fn parse_expression(text: &str) -> Result<Self> {
        dialect::parse(&dialect::tokenize(text)?, Self::expression)
    }

    pub fn of_tokens(tokens: &[TokenWithSpan]) -> Self {
        Self(tokens.iter().map(|token| token.token.clone()).collect())
    }

    pub fn string(text: &str) -> Self {
        Self(vec![Token::SingleQuotedString(text.to_owned())])
    }

    pub fn always() -> Self {
        Self::fill("true", [])
    }

    pub fn name(name: &str) -> Self {
        Self(vec![Token::make_word(name, Some('`'))])
    }

    /// A column or a field of this table or struct.
    pub fn dot(&self, name: &str) -> Self {
        Self::fill("?.?", [self, &Self::name(name)])
    }

    /// `template` with each `?` replaced by the next of `parts`.
    pub fn fill<const N: usize>(template: &str, parts: [&Self; N]) -> Self {
        let mut tokens = Vec::new();
        for (text, part) in template.split('?').zip(parts.into_iter().map(Some).chain([None])) {
            let words = dialect::tokenize(text).expect("a template is valid SQL");
            tokens.extend(words.into_iter().map(|word| word.token));
            tokens.extend(part.into_iter().flat_map(|part| part.0.iter().cloned()));
        }
        Self(tokens)
    }

    pub fn join(parts: impl IntoIterator<Item = Self>, separator: &str) -> Self {
        let parts: Vec<_> = parts.into_iter().map(|part| part.0).collect();
        Self(parts.join(&Self::fill(separator, []).0[..]))
    }

    /// True if all of `conditions` are.
    pub fn all(conditions: impl IntoIterator<Item = Self>) -> Self {
        Self::chain(conditions, "AND")
    }

    pub fn any(conditions: impl IntoIterator<Item = Self>) -> Self {
        Self::chain(conditions, "OR")
    }

    fn chain(operands: impl IntoIterator<Item = Self>, operator: &str) -> Self {
        Self::join(operands.into_iter().map(|operand| Self::fill("(?)", [&operand])), operator)
    }

    pub fn has_word(&self, words: &[&str]) -> bool {
        let is_wanted = |own: &str| words.iter().any(|word| word.eq_ignore_ascii_case(own));
        self.0.iter().any(|token| matches!(token, Token::Word(own) if is_wanted(&own.value)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it is just the keyword `DEFAULT`.
    pub fn is_default(&self) -> bool {
        self.0.len() == 1 && self.has_default()
    }

    pub fn has_default(&self) -> bool {
        self.0
            .iter()
            .any(|token| matches!(token, Token::Word(word) if word.keyword == Keyword::DEFAULT))
    }

    /// Text that reads back as the same tokens, here and in Spark.
    pub fn to_stored_text(&self) -> String {
        let escaped = |text: &str| format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"));
        let mut text = String::new();
        for (index, token) in self.0.iter().enumerate() {
            let operators = [
                Keyword::AND,
                Keyword::OR,
                Keyword::NOT,
                Keyword::IN,
                Keyword::THEN,
                Keyword::ELSE,
            ];
            let is_joined = match (self.0[..index].last(), token) {
                (None | Some(Token::LParen | Token::Period), _) => true,
                (_, Token::RParen | Token::Comma | Token::Period) => true,
                (Some(Token::Word(word)), Token::LParen) => !operators.contains(&word.keyword),
                (Some(Token::Minus), Token::Number(..)) => index == 1,
                _ => false,
            };
            text.extend((!is_joined).then_some(' '));
            text += &match token {
                Token::SingleQuotedString(value) | Token::DoubleQuotedString(value) => {
                    escaped(value)
                }
                Token::Word(word) if word.quote_style.is_some() => {
                    format!("`{}`", word.value.replace('`', "``"))
                }
                other => other.to_string(),
            };
        }
        text
    }

    /// Each token gets a place of its own, by which it is found again once parsed.
    pub fn tokens(&self) -> Vec<TokenWithSpan> {
        let span = |column| Span::new(Location::new(1, column), Location::new(1, column + 1));
        self.0
            .iter()
            .zip(1..)
            .map(|(token, at)| TokenWithSpan::new(token.clone(), span(at)))
            .collect()
    }
}

/// An expression as people write it, for messages and the history.
impl fmt::Display for Sql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match dialect::parse(&self.tokens(), |parser| Ok(parser.parse_expr()?)) {
            Ok(expr) => expr.fmt(f),
            Err(_) => self.0.iter().try_for_each(|token| write!(f, "{token} ")),
        }
    }
}
