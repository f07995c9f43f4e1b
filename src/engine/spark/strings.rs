//! Spark's functions on strings that `datafusion-spark` lacks.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, ListBuilder, StringArray, StringBuilder};
use arrow::datatypes::DataType as ArrowType;
use datafusion::logical_expr::ScalarUDF;
use regex::Regex;

use super::builtin::{a_string, function, longs_or, strings, texts};
use super::spelling::type_name;
use crate::error::{Error, Result};
use crate::format::buckets;

pub(super) fn all() -> [Arc<ScalarUDF>; 8] {
    [
        function("split", 2..=3, strings, split),
        function("regexp_extract", 2..=3, a_string, extract),
        function("regexp_extract_all", 2..=3, strings, extract_all),
        function("regexp_replace_all", 3..=3, a_string, replace),
        function("initcap", 1..=1, a_string, |values| {
            Ok(Arc::new(
                texts(&values[0])?
                    .iter()
                    .map(|text| text.map(capitalized))
                    .collect::<StringArray>(),
            ))
        }),
        function("group_digits", 1..=1, a_string, |values| {
            Ok(Arc::new(
                texts(&values[0])?.iter().map(|text| text.map(grouped)).collect::<StringArray>(),
            ))
        }),
        function(
            "hash",
            1..=usize::MAX,
            |_| Ok(ArrowType::Int32),
            |values| Ok(Arc::new(Int32Array::from(buckets::hash(values)?))),
        ),
        function("typeof", 1..=1, a_string, |values| {
            Ok(Arc::new(StringArray::from(vec![type_name(values[0].data_type()); values[0].len()])))
        }),
    ]
}

/// In Java `\d`, `\s` and `\w` match only ASCII. `None` if the pattern has none of them.
pub(super) fn with_ascii_classes(pattern: &str) -> Option<String> {
    let (mut ascii, mut chars) = (String::new(), pattern.chars());
    while let Some(next) = chars.next() {
        let escaped = if next == '\\' { chars.next() } else { None };
        let class = match escaped.map(|letter| letter.to_ascii_lowercase()) {
            Some('d') => "digit",
            Some('s') => "space",
            Some('w') => "word",
            _ => {
                ascii.extend([next].into_iter().chain(escaped));
                continue;
            }
        };
        let negation = if escaped.is_some_and(char::is_uppercase) { "^" } else { "" };
        ascii += &format!("[[:{negation}{class}:]]");
    }
    (ascii != pattern).then_some(ascii)
}

/// Calls `visit` with each row's text, pattern and third argument, or `None` if one is NULL.
fn each_match<T>(
    arguments: &[ArrayRef],
    thirds: impl IntoIterator<Item = Option<T>>,
    mut visit: impl FnMut(Option<(&str, &Regex, T)>) -> Result<()>,
) -> Result<()> {
    let (texts, patterns) = (texts(&arguments[0])?, texts(&arguments[1])?);
    let mut last: Option<(&str, Regex)> = None;
    for ((text, pattern), third) in texts.iter().zip(&patterns).zip(thirds) {
        if let Some(pattern) =
            pattern.filter(|pattern| last.as_ref().is_none_or(|(known, _)| known != pattern))
        {
            let compiled = Regex::new(&with_ascii_classes(pattern).unwrap_or(pattern.to_owned()));
            last = Some((pattern, compiled.map_err(|error| Error::invalid(error.to_string()))?));
        }
        visit(
            text.zip(pattern.and(last.as_ref()))
                .zip(third)
                .map(|((text, (_, regex)), third)| (text, regex, third)),
        )?;
    }
    Ok(())
}

fn split(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let mut lists = ListBuilder::new(StringBuilder::new());
    each_match(arguments, &longs_or(arguments, 2, -1)?, |row| {
        lists.append_option(row.map(|(text, regex, limit)| {
            // A match of nothing at either end makes no empty part.
            let cuts = regex
                .find_iter(text)
                .filter(|found| !found.is_empty() || (1..text.len()).contains(&found.start()));
            let (mut parts, mut start) = (Vec::new(), 0);
            for found in cuts.take(if limit > 0 { limit as usize - 1 } else { usize::MAX }) {
                parts.push(Some(&text[std::mem::replace(&mut start, found.end())..found.start()]));
            }
            parts.into_iter().chain([Some(&text[start..])])
        }));
        Ok(())
    })?;
    Ok(Arc::new(lists.finish()))
}

/// What a group matched in each match.
fn groups<'a>(text: &'a str, regex: &Regex, group: i64) -> Result<impl Iterator<Item = &'a str>> {
    let group = usize::try_from(group).ok().filter(|group| *group < regex.captures_len());
    let group = group.ok_or_else(|| {
        Error::invalid(format!(
            "the pattern has {} groups; 0 is the whole match",
            regex.captures_len() - 1
        ))
    })?;
    Ok(regex
        .captures_iter(text)
        .map(move |found| found.get(group).map_or("", |part| part.as_str())))
}

fn extract(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let mut results = StringBuilder::new();
    each_match(arguments, &longs_or(arguments, 2, 1)?, |row| {
        let found = row.map(|(text, regex, group)| {
            groups(text, regex, group).map(|mut all| all.next().unwrap_or_default())
        });
        found.transpose().map(|found| results.append_option(found))
    })?;
    Ok(Arc::new(results.finish()))
}

fn extract_all(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let mut lists = ListBuilder::new(StringBuilder::new());
    each_match(arguments, &longs_or(arguments, 2, 1)?, |row| {
        let found =
            row.map(|(text, regex, group)| groups(text, regex, group).map(|all| all.map(Some)));
        found.transpose().map(|found| lists.append_option(found))
    })?;
    Ok(Arc::new(lists.finish()))
}

fn replace(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let mut results = StringBuilder::new();
    each_match(arguments, &texts(&arguments[2])?, |row| {
        results.append_option(
            row.map(|(text, regex, with)| regex.replace_all(text, replacement(with))),
        );
        Ok(())
    })?;
    Ok(Arc::new(results.finish()))
}

/// In Java `$1_` is a group and an underscore, and a backslash escapes what follows.
fn replacement(java: &str) -> String {
    let (mut own, mut chars) = (String::new(), java.chars().peekable());
    while let Some(next) = chars.next() {
        match (next, chars.next_if(|after| next == '\\' || (next == '$' && after.is_ascii_digit())))
        {
            ('$', Some(digit)) => own += &format!("${{{digit}}}"),
            (_, Some('$')) => own += "$$",
            (_, Some(plain)) | (plain, None) => own.push(plain),
        }
    }
    own
}

/// Only a space starts a word.
fn capitalized(text: &str) -> String {
    let word = |word: &str| {
        let mut chars = word.chars();
        chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect::<String>()
    };
    text.to_lowercase().split(' ').map(word).collect::<Vec<_>>().join(" ")
}

/// A number with commas between its thousands.
fn grouped(number: &str) -> String {
    let (mut grouped, sign) = (number.to_owned(), usize::from(number.starts_with('-')));
    let end = sign + number[sign..].bytes().take_while(u8::is_ascii_digit).count();
    (sign + 1..end).rev().skip(2).step_by(3).for_each(|at| grouped.insert(at, ','));
    grouped
}
