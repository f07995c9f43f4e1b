//! Checks the quotes of a CSV file as it is read.
//!
//! The `csv` crate accepts any quoting, so one stray quote would silently join rows or drop quotes.

use std::io::{self, Read};

use crate::error::Error;

#[derive(Clone, Copy, PartialEq)]
enum State {
    LineStart,
    FieldStart,
    Unquoted,
    Comment,
    Quoted,
    Escaped,
    /// After a quote in a quoted field: its end, or the first of a pair.
    AfterQuote,
}

/// The characters that mean something in one file.
#[derive(Clone, Copy)]
pub(super) struct Syntax {
    pub separator: u8,
    /// `None` turns quoting off.
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub comment: Option<u8>,
}

pub(super) struct CheckedQuotes<R> {
    inner: R,
    syntax: Syntax,
    state: State,
    at_start: bool,
    line: u64,
    opened_on_line: u64,
}

impl<R> CheckedQuotes<R> {
    pub fn new(inner: R, syntax: Syntax) -> Self {
        Self { inner, syntax, state: State::LineStart, at_start: true, line: 1, opened_on_line: 1 }
    }

    fn fault(&self, what: &str) -> io::Error {
        io::Error::other(Error::invalid(format!(
            "line {}: a quoted field {what}; a quote inside one must be doubled, unless the option \
             escape says otherwise, and an empty option quote turns quoting off",
            self.opened_on_line
        )))
    }

    fn step(&mut self, byte: u8) -> io::Result<()> {
        use State::*;
        let Syntax { separator, quote, escape, comment } = self.syntax;
        self.state = match self.state {
            Quoted if Some(byte) == quote => AfterQuote,
            Quoted if Some(byte) == escape => Escaped,
            Quoted | Escaped => Quoted,
            AfterQuote if Some(byte) == quote => Quoted,
            _ if byte == b'\n' || byte == b'\r' => LineStart,
            Comment => Comment,
            LineStart if Some(byte) == comment => Comment,
            _ if byte == separator => FieldStart,
            LineStart | FieldStart if Some(byte) == quote => {
                self.opened_on_line = self.line;
                Quoted
            }
            AfterQuote => return Err(self.fault("has text after its closing quote")),
            _ => Unquoted,
        };
        self.line += u64::from(byte == b'\n');
        Ok(())
    }
}

impl<R: Read> Read for CheckedQuotes<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        if count == 0 && matches!(self.state, State::Quoted | State::Escaped) {
            return Err(self.fault("is never closed"));
        }
        let mut rest = &buffer[..count];
        if std::mem::take(&mut self.at_start) {
            rest = rest.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(rest);
        }
        // Outside a quoted field, only the last byte before the next quote decides anything.
        while !rest.is_empty() {
            let skippable = self.state == State::Unquoted && self.syntax.comment.is_none();
            let next_quote = || {
                self.syntax
                    .quote
                    .and_then(|quote| memchr::memchr(quote, rest))
                    .unwrap_or(rest.len())
            };
            let skipped = if skippable { next_quote().saturating_sub(1) } else { 0 };
            if skipped > 0 {
                self.line += memchr::memchr_iter(b'\n', &rest[..skipped]).count() as u64;
            }
            self.step(rest[skipped])?;
            rest = &rest[skipped + 1..];
        }
        Ok(count)
    }
}
