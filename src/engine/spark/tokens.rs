//! Spark's spellings that the tokenizer takes apart: `1.5D`, `r'\d'`, and the function `exists`.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};

use crate::engine::fragment::Sql;

pub(in crate::engine) fn adapt(tokens: Vec<TokenWithSpan>, sql: &str) -> Vec<TokenWithSpan> {
    let (mut adapted, mut at) = (Vec::with_capacity(tokens.len()), 0);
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
                (joined.and_then(|string| between_quotes(sql, string.span)).map(Sql::string), 2)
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

/// A string's text as it was typed.
fn between_quotes(sql: &str, string: Span) -> Option<&str> {
    let offset = |Location { line, column }| {
        let start: usize = sql.split_inclusive('\n').take(line as usize - 1).map(str::len).sum();
        start + sql[start..].chars().take(column as usize - 1).map(char::len_utf8).sum::<usize>()
    };
    sql.get(offset(string.start) + 1..offset(string.end).checked_sub(1)?)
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
