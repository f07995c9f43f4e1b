//! Finds where the values in JSON text start and end, without building any.
//!
//! A number has to keep its digits until its column's type is known, and a record's keys are nearly
//! always those of the one before. Parsers for general use allow for neither.

use std::borrow::Cow;

use wide::u8x16;

use super::pieces::{after_last_line, end_of_line};
use super::records::Span;
use crate::format::text::same_bytes;

pub(super) const MAX_DEPTH: usize = 32;

/// What should have stood at some byte.
pub(super) struct Expected(pub &'static str, pub usize);
type Scan<T> = Result<T, Expected>;

pub(super) enum Key {
    /// The one at this position among those expected.
    Expected(usize),
    /// With its quotes.
    Other(Span),
}

#[inline]
fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while bytes.get(at).is_some_and(u8::is_ascii_whitespace) {
        at += 1;
    }
    at
}

#[inline]
fn string_end(bytes: &[u8], open: usize) -> Scan<usize> {
    let mut at = open + 1;
    loop {
        while let Some(lane) = bytes.get(at..).and_then(<[u8]>::first_chunk::<16>) {
            let lane = u8x16::from_array(*lane);
            let marks =
                (lane.simd_eq(u8x16::splat(b'"')) | lane.simd_eq(u8x16::splat(b'\\'))).to_bitmask();
            at += marks.trailing_zeros().min(16) as usize;
            if marks != 0 {
                break;
            }
        }
        match bytes.get(at) {
            Some(b'"') => return Ok(at + 1),
            Some(b'\\') => at += 2,
            Some(_) => at += 1,
            None => return Err(Expected("a closing quote", bytes.len())),
        }
    }
}

#[inline]
fn number_end(bytes: &[u8], start: usize) -> Scan<usize> {
    let digits = |from: usize| {
        let count = bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        if count > 0 { Ok(from + count) } else { Err(Expected("a value", from)) }
    };
    let mut at = digits(start + usize::from(bytes[start] == b'-'))?;
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if matches!(bytes.get(at), Some(b'e' | b'E')) {
        at = digits(at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Ok(at)
}

#[inline]
fn value_end(bytes: &[u8], at: usize, depth: usize) -> Scan<usize> {
    match bytes.get(at..).unwrap_or_default() {
        [b'"', ..] => string_end(bytes, at),
        [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => number_end(bytes, at),
        _ => other_value_end(bytes, at, depth),
    }
}

fn other_value_end(bytes: &[u8], at: usize, depth: usize) -> Scan<usize> {
    match bytes.get(at..).unwrap_or_default() {
        [b'{' | b'[', ..] if depth >= MAX_DEPTH => {
            Err(Expected("values nested no more than 32 deep", at))
        }
        [b'{', ..] => members(bytes, at, depth + 1, &[], &mut |_, _| None),
        [b'[', ..] => elements(bytes, at, depth + 1, &mut |_| {}),
        rest => {
            let words = ["null", "true", "false", "NaN", "Infinity", "-Infinity"];
            let word = words.into_iter().find(|word| rest.starts_with(word.as_bytes()));
            word.map(|word| at + word.len()).ok_or(Expected("a value", at))
        }
    }
}

/// Runs `item` at the start of each item of the object or array at `open`, and gives its end.
#[inline]
fn items(
    bytes: &[u8],
    open: usize,
    close: u8,
    mut item: impl FnMut(usize) -> Scan<usize>,
) -> Scan<usize> {
    let mut at = skip_space(bytes, open + 1);
    // A comma after the last item does no harm.
    while bytes.get(at) != Some(&close) {
        at = skip_space(bytes, item(at)?);
        match bytes.get(at) {
            Some(b',') => at = skip_space(bytes, at + 1),
            Some(byte) if *byte == close => {}
            _ => return Err(Expected("a comma or a closing bracket", at)),
        }
    }
    Ok(at + 1)
}

/// Visits the members of the object at `open`, and gives its end. The `expected` keys are spelled
/// with their quotes, and `visit` says which of them a key was, if any.
#[inline]
pub(super) fn members(
    bytes: &[u8],
    open: usize,
    depth: usize,
    expected: &[String],
    visit: &mut impl FnMut(Key, Span) -> Option<usize>,
) -> Scan<usize> {
    let mut next = 0;
    items(bytes, open, b'}', |at| {
        let likeliest = expected.get(next).filter(|key| {
            bytes.get(at..at + key.len()).is_some_and(|found| same_bytes(found, key.as_bytes()))
        });
        let (key, key_end) = match likeliest {
            Some(key) => (Key::Expected(next), at + key.len()),
            None if bytes.get(at) == Some(&b'"') => {
                string_end(bytes, at).map(|end| (Key::Other(Span::new(at, end)), end))?
            }
            None => return Err(Expected("a key in double quotes", at)),
        };
        let colon = skip_space(bytes, key_end);
        if bytes.get(colon) != Some(&b':') {
            return Err(Expected("a colon", colon));
        }
        let start = skip_space(bytes, colon + 1);
        let end = value_end(bytes, start, depth)?;
        next = visit(key, Span::new(start, end)).map_or(next, |position| position + 1);
        Ok(end)
    })
}

pub(super) fn elements(
    bytes: &[u8],
    open: usize,
    depth: usize,
    visit: &mut impl FnMut(Span),
) -> Scan<usize> {
    items(bytes, open, b']', |at| {
        value_end(bytes, at, depth).inspect(|end| visit(Span::new(at, *end)))
    })
}

pub(super) fn is_value(text: &str) -> bool {
    value_end(text.as_bytes(), 0, 0).is_ok_and(|end| end == text.len())
}

/// What a string stands for, or `None` if it has a bad escape.
pub(super) fn unquoted(string: &str) -> Option<Cow<'_, str>> {
    match string.contains('\\') {
        true => serde_json::from_str(string).ok().map(Cow::Owned),
        false => Some(Cow::Borrowed(&string[1..string.len() - 1])),
    }
}

/// How a file's records are set apart.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Framing {
    Lines,
    /// Objects on any number of lines, perhaps in an array.
    Free {
        is_array: bool,
    },
}

const BETWEEN_RECORDS: &[u8] = b" \t\r\n,[]";

impl Framing {
    pub fn of(start: &str, multi_line: Option<bool>) -> Self {
        let start = start.trim_ascii_start();
        let is_array = start.starts_with('[');
        let spans_lines = || {
            let first_line = end_of_line(start, 0).0;
            start[..first_line].trim_ascii() == "{"
                || (start.starts_with('{')
                    && value_end(start.as_bytes(), 0, 0).is_ok_and(|end| end > first_line))
        };
        if multi_line.unwrap_or_else(|| is_array || spans_lines()) {
            Self::Free { is_array }
        } else {
            Self::Lines
        }
    }

    /// After the last whole record.
    pub fn cut(self, text: &str) -> Option<usize> {
        if self == Self::Lines {
            return after_last_line(text);
        }
        let (bytes, mut at, mut depth, mut last) = (text.as_bytes(), 0, 0usize, None);
        while let Some(byte) = bytes.get(at) {
            at += 1;
            match byte {
                b'"' => at = string_end(bytes, at - 1).unwrap_or(bytes.len()),
                b'{' => depth += 1,
                b'}' if depth <= 1 => (depth, last) = (0, Some(at)),
                b'}' => depth -= 1,
                _ => {}
            }
        }
        last
    }

    /// Calls `read` for each record, with text that has all of it and its start. `read` gives the
    /// object's end. `done` then gets the record, and why it is bad if it is.
    ///
    /// Without lines to go by, there is no next record after bad syntax. That fault is the result.
    pub fn each_record<S>(
        self,
        text: &str,
        is_last: bool,
        state: &mut S,
        read: impl Fn(&mut S, &[u8], usize) -> Scan<usize>,
        done: impl Fn(&mut S, Span, Option<String>),
    ) -> Result<(), (usize, String)> {
        let bytes = text.as_bytes();
        let object = |state: &mut S, bytes: &[u8], at: usize| match bytes[at] {
            b'{' => read(state, bytes, at),
            _ => Err(Expected("an object", at)),
        };
        let describe = |Expected(what, at): Expected, end: usize| match text
            .get(at..end)
            .unwrap_or_default()
            .chars()
            .take(20)
            .collect::<String>()
            .lines()
            .next()
        {
            Some(found) => format!("the JSON has '{found}' where it needs {what}"),
            None => format!("the JSON ends where it needs {what}"),
        };
        let mut at = 0;
        let Self::Free { is_array } = self else {
            while let start = skip_space(bytes, at)
                && start < bytes.len()
            {
                at = end_of_line(text, start).0;
                let line = &bytes[..at];
                let rest =
                    object(state, line, start).and_then(|end| match line[end..].trim_ascii() {
                        b"" | b"," => Ok(()),
                        _ => Err(Expected("the end of the line", end)),
                    });
                let fault = rest.err().map(|expected| describe(expected, at) + "; each line must hold one whole JSON object, unless the option multiLine is set");
                done(state, Span::new(start, at), fault);
            }
            return Ok(());
        };
        while let Some(start) = bytes[at..]
            .iter()
            .position(|byte| !BETWEEN_RECORDS.contains(byte))
            .map(|skipped| at + skipped)
        {
            let stop =
                |expected: Expected| (expected.1.min(text.len()), describe(expected, text.len()));
            at = if bytes[start] == b'{' {
                object(state, bytes, start)
            } else {
                value_end(bytes, start, 0)
            }
            .map_err(stop)?;
            done(
                state,
                Span::new(start, at),
                (bytes[start] != b'{').then(|| describe(Expected("an object", start), at)),
            );
        }
        match is_array && is_last && !text.trim_ascii_end().ends_with(']') {
            true => Err((
                text.len(),
                "the JSON array is never closed, so the file may be cut short".into(),
            )),
            false => Ok(()),
        }
    }
}
