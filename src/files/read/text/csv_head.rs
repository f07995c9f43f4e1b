//! Works out a CSV file's separator and header from its first lines.

use super::csv::{Scanner, Syntax};
use super::evidence::is_typed;
use super::pieces::{Piece, after_lines, end_of_line};
use super::records::Records;
use crate::error::{Error, Result};
use crate::files::read::options::ReadOptions;
use crate::format::schema::{DataType, Field, Schema};

/// The first wins a tie.
const SEPARATORS: [&str; 4] = [",", "\t", ";", "|"];
const SAMPLE_ROWS: usize = 50;

pub(super) struct Head {
    pub syntax: Syntax,
    /// `None` for a column without a name.
    pub names: Vec<Option<String>>,
    pub lines_above_rows: u64,
    /// The lines above the header that were taken for a title.
    pub title_lines: u64,
}

struct Row {
    cells: Vec<String>,
    start: usize,
    next: usize,
    follows_blank: bool,
}

impl Row {
    fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(String::as_str).filter(|cell| !cell.is_empty())
    }

    fn has_typed_cell(&self) -> bool {
        self.filled().any(is_typed)
    }
}

/// The first rows that are not blank, as one separator splits them.
struct Sample {
    separator: String,
    rows: Vec<Row>,
    /// That of most rows.
    width: usize,
}

impl Sample {
    fn of(piece: &Piece, start: usize, separator: &str, options: &ReadOptions) -> Self {
        let syntax = Syntax { separator: separator.to_owned(), trims_start: true };
        let mut scanner = Scanner::new(Records::new(&piece.text, 0), start, true, &syntax, options);
        let (mut rows, mut follows_blank) = (Vec::new(), false);
        while rows.len() < SAMPLE_ROWS
            && let Some(record) = scanner.next()
        {
            let is_blank = record.bad_quote.is_none() && scanner.is_blank_from(0);
            let Records { cells, texts, .. } = &mut scanner.records;
            let cells = cells
                .drain(..)
                .map(|cell| texts.get(cell).unwrap_or_default().trim().to_owned())
                .collect();
            if !is_blank {
                rows.push(Row {
                    cells,
                    start: record.span.start as usize,
                    next: scanner.at,
                    follows_blank,
                });
            }
            follows_blank = is_blank;
        }
        let rows_of =
            |width: &usize| (rows.iter().filter(|row| row.cells.len() == *width).count(), *width);
        let width = rows.iter().map(|row| row.cells.len()).max_by_key(rows_of).unwrap_or(0);
        Self { separator: syntax.separator, rows, width }
    }

    /// The position of the header, if something else stands above it.
    fn header_below_title(&self, known: Option<&Schema>) -> Option<usize> {
        let is_known = |row: &Row| {
            known.is_some_and(|known| {
                row.filled().filter(|name| known.field(name).is_some()).count() * 2
                    > row.cells.len()
            })
        };
        if let Some(at) = self.rows.iter().position(is_known) {
            return Some(at).filter(|at| *at > 0 && self.rows[*at].cells.len() > 1);
        }
        let is_title = |row: &Row| match row.filled().count() {
            // Not a header whose first column has no name.
            1 => self.width > 2 || !row.cells[0].is_empty(),
            filled => filled * 2 <= self.width,
        };
        let is_full = |row: &Row| row.cells.len() == self.width && !is_title(row);
        let at = self.rows.iter().position(is_full).filter(|at| *at > 0 && self.width > 1)?;
        let (above, header, below) = (&self.rows[..at], &self.rows[at], &self.rows[at + 1..]);
        let is_header = match header.follows_blank {
            true => {
                !is_typed(&header.cells[0])
                    && above.iter().all(|row| row.filled().count() < header.filled().count())
            }
            false => {
                let is_named = header.filled().count() == self.width;
                let is_lone = |row: &Row| row.filled().count() == 1;
                // One column of text may have semicolons in it, but no commas without quotes.
                let is_plain_title = |row: &Row| {
                    is_lone(row) && (row.cells.len() == self.width || self.separator == ",")
                };
                let has_title = match below.iter().any(Row::has_typed_cell) {
                    true => above.iter().all(|row| is_title(row) && (is_named || is_lone(row))),
                    false => is_named && !below.is_empty() && above.iter().all(is_plain_title),
                };
                has_title && !header.has_typed_cell()
            }
        };
        is_header.then_some(at)
    }

    /// In `1,5;2,5` the commas belong to the numbers.
    fn splits_only_numbers(&self) -> bool {
        let is_digit = |c: char| c.is_ascii_digit();
        self.rows.iter().all(|row| {
            row.cells
                .windows(2)
                .all(|pair| pair[0].ends_with(is_digit) && pair[1].starts_with(is_digit))
        })
    }

    /// A row of units, or the second row of a header, has words where all the others have values.
    fn has_words_above_values(&self, row: usize) -> bool {
        let [first, rest @ ..] = &self.rows[row.min(self.rows.len())..] else { return false };
        let holds_values = |column: &usize| {
            let mut filled = rest
                .iter()
                .filter_map(|row| row.cells.get(*column))
                .filter(|cell| !cell.is_empty());
            filled.next().is_some_and(|cell| is_typed(cell)) && filled.all(|cell| is_typed(cell))
        };
        let columns: Vec<_> = (0..first.cells.len()).filter(holds_values).collect();
        rest.len() > 1
            && columns.len() > 1
            && !first.has_typed_cell()
            && columns.iter().any(|column| !first.cells[*column].is_empty())
    }
}

/// `None` if the file has no record. `piece` is its first, and `separator` the one that its format has.
pub(super) fn read(
    piece: &Piece,
    separator: Option<&str>,
    options: &ReadOptions,
    known: Option<&Schema>,
) -> Result<Option<Head>> {
    let text = piece.text.as_str();
    let mut start = after_lines(text, 0, options.skip_rows.unwrap_or(0));
    // Excel takes a first line such as `sep=;`.
    let (first_end, second_line) = end_of_line(text, start);
    let announced = text[start..first_end].strip_prefix("sep=").filter(|rest| rest.len() == 1);
    start = if announced.is_some() { second_line } else { start };

    let given = options.separator.as_deref().or(announced).or(separator);
    let candidates = given.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
    let placed = |separator: &&str| {
        let sample = Sample::of(piece, start, separator, options);
        let header = sample
            .header_below_title(known)
            .filter(|_| options.header && options.skip_rows.is_none());
        (sample, header.unwrap_or(0))
    };
    let likelihood = |(sample, header): &(Sample, usize)| {
        let width = sample.rows.get(*header).map_or(0, |row| row.cells.len());
        let is_regular = width > 1 && width == sample.width;
        (
            is_regular,
            is_regular && !(sample.separator == "," && sample.splits_only_numbers()),
            width > 1 && *header == 0,
            width,
        )
    };
    let (sample, header) =
        candidates.iter().rev().map(placed).max_by_key(likelihood).expect("there are candidates");
    let lines_before = |at: usize| {
        std::iter::successors(Some(0), |start| Some(end_of_line(text, *start).1))
            .take_while(|start| *start < at)
            .count() as u64
    };
    let line_at = |at: usize| 1 + lines_before(at);
    let Some(first) = sample.rows.get(header) else {
        return if piece.is_last {
            Ok(None)
        } else {
            Err(Error::invalid("no row is near the start of the file"))
        };
    };
    let has_bad_quote = |separator: &&str| {
        Sample::of(piece, first.start, separator, options)
            .rows
            .first()
            .is_some_and(|row| row.cells.is_empty())
    };
    if first.cells.is_empty() || (first.cells.len() == 1 && candidates.iter().any(has_bad_quote)) {
        return Err(Error::invalid(format!(
            "line {}: its quotes do not match; an empty option quote turns quoting off",
            line_at(first.start)
        )));
    }

    let is_spaced = |row: &Row| {
        let count = |pattern: &str| text[row.start..row.next].trim_end().matches(pattern).count();
        row.cells.len() > 1
            && count(&format!("{} ", sample.separator))
                + 1
                + usize::from(row.cells.last().is_some_and(String::is_empty))
                >= row.cells.len()
    };
    let trims_start = options
        .trims_start
        .unwrap_or_else(|| options.header && sample.rows[header..].iter().take(2).all(is_spaced));
    let syntax = Syntax { separator: sample.separator.clone(), trims_start };
    if !options.header {
        return Ok(Some(Head {
            syntax,
            names: vec![None; first.cells.len()],
            lines_above_rows: lines_before(start),
            title_lines: 0,
        }));
    }

    let is_inferred = known.is_none() && options.infer_schema && options.null_value.is_empty();
    if is_inferred
        && options.skip_rows_after_header.is_none()
        && sample.has_words_above_values(header + 1)
    {
        return Err(Error::invalid(format!(
            "line {} looks like a second row of the header, or one of units; skip a row with the option skipRows=1 or skipRowsAfterHeader=1, or keep it as data with skipRowsAfterHeader=0",
            line_at(sample.rows[header + 1].start)
        )));
    }
    Schema::new(first.filled().map(|name| Field::new(name, DataType::String)))
        .check_distinct("")?;
    Ok(Some(Head {
        syntax,
        names: first
            .cells
            .iter()
            .map(|name| Some(name.clone()).filter(|name| !name.is_empty()))
            .collect(),
        lines_above_rows: lines_before(first.next)
            + options.skip_rows_after_header.unwrap_or(0) as u64,
        title_lines: if header > 0 { line_at(first.start) - 1 } else { 0 },
    }))
}
