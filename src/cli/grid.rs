//! Results as aligned columns that fit the terminal, for people.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use comfy_table::{CellAlignment, ContentArrangement, Table, presets};
use console::{Alignment, Style, Term, measure_text_width, pad_str};

use super::human;
use crate::{Result, for_each_cell};

/// Aligning needs all the rows at hand, so a long result is printed as several grids.
const PAGE_ROWS: usize = 1000;
/// A column is not wrapped into less than this. Rows that would need it get a line per column.
const MIN_WRAPPED_WIDTH: usize = 20;

/// What is known of where the text goes.
#[derive(Clone, Copy, Default)]
pub struct Screen {
    /// `None` unless it is a terminal.
    pub width: Option<usize>,
    has_colour: bool,
}

impl Screen {
    pub fn of(term: &Term) -> Self {
        let is_unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|kind| kind == "dumb");
        Self {
            width: term.is_term().then(|| term.size().1.into()),
            has_colour: term.is_term() && !is_unwanted,
        }
    }

    pub fn paint(self, text: &str, style: Style) -> String {
        style.force_styling(self.has_colour).apply_to(text).to_string()
    }
}

/// Shows the characters that would otherwise drive the terminal, except those that `keep` picks.
fn escape(text: &str, keep: impl Fn(char) -> bool) -> String {
    let reorders_text = |c| matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if (c.is_control() || reorders_text(c)) && !keep(c) {
            escaped.extend(c.escape_default())
        } else {
            escaped.push(c)
        }
    }
    escaped
}

pub fn escape_line(text: &str) -> String {
    escape(text, |_| false)
}

/// For a message, which may quote data and may have several lines.
pub fn escape_message(text: &str) -> String {
    escape(text, |c| c == '\n')
}

/// `text` in lines of at most `width`, cut between words where it can be.
pub fn wrapped(text: &str, width: usize) -> Vec<String> {
    if measure_text_width(text) <= width {
        return text.split('\n').map(str::to_owned).collect();
    }
    let mut cell = Table::new();
    cell.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    cell.set_width(width.try_into().unwrap_or(u16::MAX)).add_row([text]);
    for column in cell.column_iter_mut() {
        column.set_padding((0, 0));
    }
    cell.lines().map(|line| line.trim_end().to_owned()).collect()
}

pub struct Grid<W> {
    out: W,
    schema: SchemaRef,
    screen: Screen,
    /// Its rows are lakebed's own, and not data.
    is_report: bool,
    rows: Vec<Vec<String>>,
    printed: Option<usize>,
}

impl<W: Write> Grid<W> {
    pub fn new(out: W, schema: SchemaRef, screen: Screen, is_report: bool) -> Self {
        Self { out, schema, screen, is_report, rows: Vec::new(), printed: None }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let is_plan =
            self.schema.fields().iter().map(|field| field.name()).eq(["plan_type", "plan"]);
        #[expect(
            clippy::disallowed_methods,
            reason = "it only tells a reader how long ago something was"
        )]
        let now = self.screen.width.map(|_| chrono::Utc::now());
        for_each_cell(batch, |position, value| {
            if position == 0 {
                self.rows.push(Vec::new());
            }
            let cell = match value {
                None => "NULL".into(),
                Some(text) if self.is_report => {
                    escape_line(&human::cell(self.schema.field(position), text, now))
                }
                Some(text) => escape(text, |c| is_plan && c == '\n'),
            };
            self.rows.last_mut().expect("pushed above").push(cell);
        })?;
        let rows = std::mem::take(&mut self.rows);
        let (pages, rest) = rows.as_chunks::<PAGE_ROWS>();
        pages.iter().try_for_each(|page| self.print(page))?;
        self.rows = rest.to_vec();
        Ok(())
    }

    /// Prints the rows so far, or if there never were any, the header.
    pub fn flush(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.rows);
        if self.printed.is_some() && rows.is_empty() { Ok(()) } else { self.print(&rows) }
    }

    /// Prints its one row as a line per column.
    pub fn flush_record(&mut self) -> Result<()> {
        let text = self.record(&self.rows[0]);
        Ok(self.out.write_all(text.as_bytes())?)
    }

    fn names(&self) -> Vec<String> {
        self.schema.fields().iter().map(|field| escape_line(field.name())).collect()
    }

    fn record(&self, row: &[String]) -> String {
        let names = self.names();
        let indent = names.iter().map(|name| measure_text_width(name)).max().unwrap_or(0) + 2;
        let room = self
            .screen
            .width
            .map_or(usize::MAX, |width| width.saturating_sub(indent).max(MIN_WRAPPED_WIDTH));
        let line = |(name, value): (&String, &String)| {
            let name = self
                .screen
                .paint(&pad_str(name, indent, Alignment::Left, None), Style::new().bold());
            format!(
                "{}\n",
                format!("{name}{}", wrapped(value, room).join(&format!("\n{:indent$}", "")))
                    .trim_end()
            )
        };
        names.iter().zip(row).map(line).collect()
    }

    fn print(&mut self, rows: &[Vec<String>]) -> Result<()> {
        let (mut grid, before) = (Table::new(), self.printed.unwrap_or(0));
        self.printed = Some(before + rows.len());
        grid.load_style(presets::ASCII_FULL_CONDENSED).set_header(self.names()).add_rows(rows);
        for (column, field) in grid.column_iter_mut().zip(self.schema.fields()) {
            if field.data_type().is_numeric() {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        if let Some(width) = self.screen.width {
            let least = |own: &u16| usize::from(*own).min(MIN_WRAPPED_WIDTH) + " | ".len();
            if grid.column_max_content_widths().iter().map(least).sum::<usize>() >= width
                && !rows.is_empty()
            {
                for (row, number) in rows.iter().zip(before + 1..) {
                    let title = if (before, rows.len()) == (0, 1) {
                        String::new()
                    } else {
                        format!("-- row {number}\n")
                    };
                    let text = self.screen.paint(&title, Style::new().dim()) + &self.record(row);
                    self.out.write_all(text.as_bytes())?;
                }
                return Ok(());
            }
            grid.set_content_arrangement(ContentArrangement::Dynamic)
                .set_width(width.try_into().unwrap_or(u16::MAX));
        }
        Ok(self.out.write_all(format!("{grid}\n").as_bytes())?)
    }
}
