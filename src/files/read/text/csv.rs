//! Splits separated values into records.
//!
//! The CSV crates accept any quoting, so one stray quote would silently join rows. Here a record
//! with bad quotes ends with its first line, and the next line starts afresh.

use wide::u8x16;

use super::pieces::{after_last_line, after_line_end, end_of_line};
use super::records::{Records, Span};
use crate::files::read::options::ReadOptions;

/// After this much text, an open quote is taken to be a stray one.
pub(super) const MAX_QUOTED_BYTES: usize = 16 << 20;
const BLOCK: usize = 64;

/// The characters that mean something in one file.
#[derive(Clone)]
pub(super) struct Syntax {
    pub separator: String,
    pub trims_start: bool,
}

/// The likely end of the last record: after a line, with an even number of quotes before it.
pub(super) fn cut(text: &str, options: &ReadOptions) -> Option<usize> {
    const MAX_LINES_BACK: usize = 1000;
    let last = after_last_line(text)?;
    let Some(quote) = options.quote else { return Some(last) };
    let is_odd = |text: &str| memchr::memchr_iter(quote, text.as_bytes()).count() % 2 == 1;
    let (mut end, mut is_quoted) = (last, is_odd(&text[..last]));
    for _ in 0..MAX_LINES_BACK {
        let Some(earlier) = after_last_line(&text[..end - 1]).filter(|_| is_quoted) else { break };
        (end, is_quoted) = (earlier, !is_odd(&text[earlier..end]));
    }
    Some(if is_quoted { last } else { end })
}

/// Finds the separators and line ends, a block at a time.
struct Marks<'a> {
    bytes: &'a [u8],
    separator: u8,
    /// Where nothing quotes, a line feed stands in, as that is a stop anyway.
    quote: u8,
    block_start: usize,
    /// A bit for each that is yet to come in the block.
    bits: u64,
    /// A bit for each quote and line end in the block.
    stops: u64,
}

impl Marks<'_> {
    #[inline]
    fn restart(&mut self, at: usize) {
        // The end of the text counts as a line end.
        let (rest, mut padded) = (&self.bytes[at..], [b'\n'; BLOCK]);
        let block = rest.first_chunk::<BLOCK>().unwrap_or_else(|| {
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        });
        let [separator, quote, feed, carriage] =
            [self.separator, self.quote, b'\n', b'\r'].map(u8x16::splat);
        (self.bits, self.stops) = (0, 0);
        for lane in block.as_chunks::<16>().0.iter().rev() {
            let lane = u8x16::from_array(*lane);
            let line_ends = lane.simd_eq(feed) | lane.simd_eq(carriage);
            let with_line_ends =
                |byte: u8x16| u64::from((lane.simd_eq(byte) | line_ends).to_bitmask());
            self.bits = self.bits << 16 | with_line_ends(separator);
            self.stops = self.stops << 16 | with_line_ends(quote);
        }
        self.block_start = at;
    }

    #[inline]
    fn skip_to(&mut self, at: usize) {
        match at - self.block_start {
            passed @ ..BLOCK => self.bits &= u64::MAX << passed,
            _ => self.restart(at),
        }
    }

    #[inline]
    fn next(&mut self) -> usize {
        while self.bits == 0 {
            self.restart(self.block_start + BLOCK);
        }
        let at = self.block_start + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        at
    }

    /// Adds the cells from `at` on that end before any quote or line end. Gives the start of the next.
    #[inline]
    fn plain_cells(&mut self, mut at: usize, cells: &mut Vec<Span>) -> usize {
        loop {
            let (start, passed) = (self.block_start, at.saturating_sub(self.block_start));
            let stops = self.stops & u64::MAX.unbounded_shl(passed as u32);
            let mut ends = self.bits & stops.wrapping_sub(1) & !stops;
            self.bits &= !ends;
            cells.extend((0..ends.count_ones()).map(|_| {
                let end = start + ends.trailing_zeros() as usize;
                ends &= ends - 1;
                cell_between(std::mem::replace(&mut at, end + 1), end)
            }));
            if stops != 0 {
                return at;
            }
            self.restart(start + BLOCK);
        }
    }
}

#[inline]
fn cell_between(start: usize, end: usize) -> Span {
    if start == end { Span::NULL } else { Span::new(start, end) }
}

enum Stop {
    /// More text may close the quote.
    Unfinished,
    BadQuote(&'static str),
}

const NEVER_CLOSED: Stop = Stop::BadQuote("is never closed");

const JOINS_LINES: Stop =
    Stop::BadQuote("runs on over several lines, and leaves the wrong number of fields");

pub(super) struct Record {
    pub span: Span,
    /// Where its cells start among those of all the records.
    pub first_cell: usize,
    pub bad_quote: Option<&'static str>,
}

pub(super) struct Scanner<'a, 'b> {
    pub records: Records<'a>,
    /// Where the next record starts.
    pub at: usize,
    marks: Marks<'a>,
    is_last: bool,
    syntax: &'b Syntax,
    options: &'b ReadOptions,
}

impl<'a, 'b> Scanner<'a, 'b> {
    pub fn new(
        records: Records<'a>,
        at: usize,
        is_last: bool,
        syntax: &'b Syntax,
        options: &'b ReadOptions,
    ) -> Self {
        let mut marks = Marks {
            bytes: records.texts.text.as_bytes(),
            separator: syntax.separator.as_bytes()[0],
            quote: options.quote.unwrap_or(b'\n'),
            block_start: 0,
            bits: 0,
            stops: 0,
        };
        marks.restart(at);
        Self { records, at, marks, is_last, syntax, options }
    }

    /// Adds the cells of the next record, blank or not. `None` if no whole one is left.
    #[inline]
    pub fn next(&mut self) -> Option<Record> {
        let (text, bytes) = (self.records.texts.text, self.marks.bytes);
        while Some(*bytes.get(self.at)?) == self.options.comment {
            self.at = end_of_line(text, self.at).1;
        }
        let (start, first_cell) = (self.at, self.records.cells.len());
        self.marks.skip_to(start);
        let cells = self.cells(start).and_then(|end| {
            // Two stray quotes may have joined lines, and those between them may be good.
            let is_joined = self.has_wrong_width(first_cell) && end_of_line(text, start).0 < end;
            if is_joined { Err(JOINS_LINES) } else { Ok(end) }
        });
        let (end, bad_quote) = match cells {
            Ok(end) => (end, None),
            Err(stop) => {
                self.records.cells.truncate(first_cell);
                let Stop::BadQuote(what) = stop else { return None };
                self.marks.restart(start);
                (end_of_line(text, start).0, Some(what))
            }
        };
        self.at = after_line_end(bytes, end);
        Some(Record { span: Span::new(start, end), first_cell, bad_quote })
    }

    /// Empty cells after the last column do no harm. A width of zero is not known yet.
    #[inline]
    fn has_wrong_width(&self, first_cell: usize) -> bool {
        let (width, found) = (self.records.width, self.records.cells.len() - first_cell);
        width > 0 && found != width && (found < width || !self.is_blank_from(first_cell + width))
    }

    /// Gives the end of the record.
    #[inline]
    fn cells(&mut self, start: usize) -> Result<usize, Stop> {
        let (bytes, separator, quote) =
            (self.marks.bytes, self.marks.separator, self.options.quote);
        let (first_cell, is_plain) = (
            self.records.cells.len(),
            self.syntax.separator.len() == 1 && !self.syntax.trims_start,
        );
        let (mut at, mut checked) = (start, start);
        let is_quoted = |at: usize| quote.is_some() && bytes.get(at).copied() == quote;
        loop {
            if !is_plain {
                while self.syntax.trims_start
                    && bytes.get(at).is_some_and(|byte| b" \t".contains(byte) && *byte != separator)
                {
                    at += 1;
                }
                self.marks.skip_to(at);
            } else if !is_quoted(at) {
                at = self.marks.plain_cells(at, &mut self.records.cells);
            }
            let end = if is_quoted(at) {
                // Stray quotes could otherwise join all the lines that follow, once for each line.
                let is_one_too_many = self.records.cells.len() - first_cell > self.records.width;
                if is_one_too_many
                    && self.records.width > 0
                    && memchr::memrchr2(b'\n', b'\r', &bytes[checked..at]).is_some()
                {
                    return Err(JOINS_LINES);
                }
                checked = if is_one_too_many { at } else { checked };
                self.quoted(at)?
            } else {
                let end = if is_plain { self.marks.next() } else { self.end_of_cell() };
                self.records.cells.push(cell_between(at, end));
                end
            };
            if bytes.get(end) != Some(&separator) {
                return Ok(end);
            }
            at = end + self.syntax.separator.len();
        }
    }

    #[inline]
    fn end_of_cell(&mut self) -> usize {
        let (bytes, separator) = (self.marks.bytes, self.syntax.separator.as_bytes());
        loop {
            let end = self.marks.next();
            if separator.len() == 1
                || bytes.get(end) != separator.first()
                || bytes[end..].starts_with(separator)
            {
                return end;
            }
        }
    }

    /// Adds the cell whose opening quote is at `open`, and gives its end.
    fn quoted(&mut self, open: usize) -> Result<usize, Stop> {
        let (text, bytes) = (self.records.texts.text, self.marks.bytes);
        let (quote, escape) = (bytes[open], self.options.escape.unwrap_or(bytes[open]));
        let limit = match self.options.multi_line {
            Some(false) => end_of_line(text, open).0,
            _ => bytes.len(),
        };
        let (mut at, mut escapes) = (open + 1, Vec::new());
        let close = loop {
            let Some(found) =
                memchr::memchr2(quote, escape, &bytes[at..limit]).map(|found| at + found)
            else {
                let may_close =
                    !self.is_last && limit == bytes.len() && limit - open < MAX_QUOTED_BYTES;
                return Err(if may_close { Stop::Unfinished } else { NEVER_CLOSED });
            };
            at = found + 1;
            if bytes[at..limit].first().is_some_and(|next| *next == quote || *next == bytes[found])
            {
                escapes.push(found);
                at += 1;
            } else if bytes[found] == quote {
                break found;
            }
        };
        self.marks.skip_to(close + 1);
        let end = self.end_of_cell();
        if end > close + 1 && !bytes[close + 1..end].trim_ascii().is_empty() {
            return Err(Stop::BadQuote("has text after its closing quote"));
        }
        let cell = match (escapes.is_empty(), &self.options.empty_value) {
            (true, _) if close > open + 1 => Span::new(open + 1, close),
            (true, None) => Span::NULL,
            (true, Some(empty)) => self.records.texts.add(|cell| *cell += empty),
            (false, _) => self.records.texts.add(|cell| {
                escapes.into_iter().chain([close]).fold(open, |skipped, next| {
                    *cell += &text[skipped + 1..next];
                    next
                });
            }),
        };
        self.records.cells.push(cell);
        Ok(end)
    }

    /// Whether the cells from this one on are empty.
    #[inline]
    pub fn is_blank_from(&self, first_cell: usize) -> bool {
        let Records { cells, texts, .. } = &self.records;
        cells[first_cell..]
            .iter()
            .all(|cell| texts.get(*cell).is_none_or(|text| text.trim_ascii_start().is_empty()))
    }
}

/// The records from `start` on, each with `width` cells.
pub(super) fn split<'a>(
    text: &'a str,
    start: usize,
    is_last: bool,
    width: usize,
    syntax: &Syntax,
    options: &ReadOptions,
) -> Records<'a> {
    let mut scanner = Scanner::new(Records::new(text, width), start, is_last, syntax, options);
    scanner.records.cells.reserve(text.len() / 6);
    while let Some(Record { span, first_cell, bad_quote }) = scanner.next() {
        let (row, found) = (scanner.records.rows.len(), scanner.records.cells.len() - first_cell);
        if let Some(what) = bad_quote {
            scanner.records.findings.fault(row, format!("a quoted field {what}; a quote inside one must be doubled, unless the option escape says otherwise, and an empty option quote turns quoting off"));
        } else if scanner.is_blank_from(first_cell) {
            // A spreadsheet saves an empty row as separators alone. A row with quotes was meant.
            let is_kept = found == width
                && (options.keeps_empty_rows
                    || (width == 1 && span.start < span.end)
                    || text[span.range()].bytes().any(|byte| Some(byte) == options.quote));
            if !is_kept {
                scanner.records.cells.truncate(first_cell);
                continue;
            }
        } else if scanner.has_wrong_width(first_cell) {
            scanner.records.findings.fault(row, format!("there are {found} fields for {width} columns; check the quotes and the separator (option sep), and skip any lines above the header with skipRows"));
        }
        scanner.records.cells.resize(first_cell + width, Span::NULL);
        scanner.records.rows.push(span);
    }
    let mut records = Records { consumed: scanner.at, ..scanner.records };
    if options.trims_end || !options.null_value.is_empty() {
        tidy(&mut records, options);
    }
    records
}

fn tidy(records: &mut Records, options: &ReadOptions) {
    for cell in &mut records.cells {
        let Some(whole) = records.texts.get(*cell).filter(|text| !text.is_empty()) else {
            continue;
        };
        let text = if options.trims_end { whole.trim_ascii_end() } else { whole };
        cell.end -= (whole.len() - text.len()) as u32;
        if text.is_empty() || text == options.null_value {
            *cell = Span::NULL;
        }
    }
}
