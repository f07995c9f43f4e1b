//! Spark's spellings that the tokenizer takes apart: `1.5D`, `r'\d'`, `'\u00e9'`, and the function `exists`.

use std::sync::LazyLock;

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};
use regex::{Captures, Regex};

use crate::engine::fragment::Sql;

pub(in crate::engine) fn adapt(tokens: Vec<TokenWithSpan>, sql: &str) -> Vec<TokenWithSpan> {
    let (mut adapted, mut at) = (Vec::with_capacity(tokens.len()), 0);
    let (mut source, has_escapes) =
        (Source { rest: sql, at: Location::new(1, 1) }, sql.contains('\\'));
    while let Some(first) = tokens.get(at) {
        let joined = tokens.get(at + 1).filter(|next| next.span.start == first.span.end);
        let (replacement, taken) = match (&first.token, joined.map(|next| &next.token)) {
            (Token::Number(digits, true), _) => (typed_number(digits, "L"), 1),
            (Token::Number(digits, _), Some(Token::Word(suffix))) => {
                (typed_number(digits, &suffix.value), 2)
            }
            (Token::Word(r), Some(Token::SingleQuotedString(_) | Token::DoubleQuotedString(_)))
                if r.value.eq_ignore_ascii_case("r") =>
            {
                (joined.and_then(|string| source.between_quotes(string.span)).map(Sql::string), 2)
            }
            (Token::SingleQuotedString(_) | Token::DoubleQuotedString(_), _) if has_escapes => {
                let quote =
                    if matches!(first.token, Token::SingleQuotedString(_)) { "'" } else { "\"" };
                (
                    source
                        .between_quotes(first.span)
                        .and_then(|typed| with_codes(typed, quote))
                        .map(|text| Sql::string(&text)),
                    1,
                )
            }
            (Token::Word(word), _)
                if word.keyword == Keyword::EXISTS && takes_lambda(&tokens[at + 1..]) =>
            {
                (Some(Sql::fill("array_any_match", [])), 1)
            }
            _ => (None, 1),
        };
        match replacement {
            Some(sql) => adapted.extend(
                sql.tokens().into_iter().map(|token| TokenWithSpan::new(token.token, first.span)),
            ),
            None => adapted.push(first.clone()),
        }
        at += if adapted.last() == Some(first) { 1 } else { taken };
    }
    adapted
}

fn typed_number(digits: &str, suffix: &str) -> Option<Sql> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let sql_type = match suffix.to_ascii_uppercase().as_str() {
        "Y" => "TINYINT".into(),
        "S" => "SMALLINT".into(),
        "L" => "BIGINT".into(),
        "F" => "FLOAT".into(),
        "D" => "DOUBLE".into(),
        "BD" => format!(
            "DECIMAL({}, {})",
            (whole.trim_start_matches('0').len() + fraction.len()).max(1),
            fraction.len()
        ),
        _ => return None,
    };
    Some(Sql::fill(&format!("CAST(? AS {sql_type})"), [&Sql::string(digits)]))
}

/// The SQL from some place on.
struct Source<'a> {
    rest: &'a str,
    at: Location,
}

impl<'a> Source<'a> {
    fn take_until(&mut self, end: Location) -> &'a str {
        let mut length = 0;
        for c in self.rest.chars() {
            if self.at >= end {
                break;
            }
            length += c.len_utf8();
            self.at = if c == '\n' {
                Location::new(self.at.line + 1, 1)
            } else {
                Location::new(self.at.line, self.at.column + 1)
            };
        }
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    /// A string's text as it was typed. Strings must be asked for in their order.
    fn between_quotes(&mut self, string: Span) -> Option<&'a str> {
        self.take_until(string.start);
        let quoted = self.take_until(string.end);
        quoted.get(1..quoted.len().checked_sub(1)?)
    }
}

/// A string's value, if it gives a character by its code: `\u00e9`, `\U0001F600` or `\101`.
fn with_codes(typed: &str, quote: &str) -> Option<String> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?s)((?:\\u[[:xdigit:]]{4})+)|\\U([[:xdigit:]]{8})|\\([01][0-7]{2})|\\(.)|''|"""#,
        )
        .expect("it is a pattern")
    });
    let mut has_code = false;
    let decoded = ESCAPE.replace_all(typed, |found: &Captures| {
        let code = |group: usize, radix| {
            Some(
                char::from_u32(u32::from_str_radix(found.get(group)?.as_str(), radix).ok()?)?
                    .to_string(),
            )
        };
        let units = |all: regex::Match| {
            let units =
                all.as_str().split("\\u").filter_map(|unit| u16::from_str_radix(unit, 16).ok());
            String::from_utf16_lossy(&units.collect::<Vec<_>>())
        };
        if let Some(text) = found.get(1).map(units).or_else(|| code(2, 16)).or_else(|| code(3, 8)) {
            has_code = true;
            return text;
        }
        let named = [
            ("0", "\0"),
            ("b", "\x08"),
            ("n", "\n"),
            ("r", "\r"),
            ("t", "\t"),
            ("Z", "\x1a"),
            ("%", "\\%"),
            ("_", "\\_"),
        ];
        match found.get(4).map(|escaped| escaped.as_str()) {
            Some(escaped) => named
                .iter()
                .find(|(name, _)| *name == escaped)
                .map_or(escaped, |(_, text)| text)
                .to_owned(),
            None => found[0].replace(&quote.repeat(2), quote),
        }
    });
    has_code.then(|| decoded.into_owned())
}

/// Whether parentheses come next, with an arrow directly inside them.
fn takes_lambda(rest: &[TokenWithSpan]) -> bool {
    let depths = rest.iter().scan(0, |depth, token| {
        *depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        Some((*depth, &token.token)).filter(|(depth, _)| *depth > 0)
    });
    let is_subquery = matches!(rest.get(1), Some(TokenWithSpan { token: Token::Word(word), .. }) if [Keyword::SELECT, Keyword::WITH].contains(&word.keyword));
    !is_subquery && depths.into_iter().any(|place| place == (1, &Token::Arrow))
}
