//! Results as aligned columns, for people.

use std::io::Write;

use comfy_table::{CellAlignment, Table, presets};
use lakebed::arrow::array::RecordBatch;
use lakebed::arrow::datatypes::SchemaRef;
use lakebed::{Result, for_each_cell};

/// Aligning needs all the rows at hand, so a long result is printed as several grids.
const PAGE_ROWS: usize = 1000;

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

/// For a message, which may quote data and may have several lines.
pub fn escape_message(text: &str) -> String {
    escape(text, |c| c == '\n')
}

pub struct Grid<W> {
    out: W,
    schema: SchemaRef,
    rows: Vec<Vec<String>>,
    has_printed: bool,
}

impl<W: Write> Grid<W> {
    pub fn new(out: W, schema: SchemaRef) -> Self {
        Self { out, schema, rows: Vec::new(), has_printed: false }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let is_plan =
            self.schema.fields().iter().map(|field| field.name()).eq(["plan_type", "plan"]);
        for_each_cell(batch, |position, value| {
            if position == 0 {
                self.rows.push(Vec::new());
            }
            let cell =
                value.map_or_else(|| "NULL".into(), |text| escape(text, |c| is_plan && c == '\n'));
            self.rows.last_mut().expect("pushed above").push(cell);
        })?;
        while self.rows.len() >= PAGE_ROWS {
            self.print(PAGE_ROWS)?;
        }
        Ok(())
    }

    /// Prints the rows so far, or if there never were any, the header.
    pub fn flush(&mut self) -> Result<()> {
        if self.has_printed && self.rows.is_empty() { Ok(()) } else { self.print(self.rows.len()) }
    }

    fn print(&mut self, rows: usize) -> Result<()> {
        let mut grid = Table::new();
        grid.load_style(presets::ASCII_FULL_CONDENSED);
        grid.set_header(self.schema.fields().iter().map(|field| escape(field.name(), |_| false)));
        grid.add_rows(self.rows.drain(..rows));
        for (column, field) in grid.column_iter_mut().zip(self.schema.fields()) {
            if field.data_type().is_numeric() {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        self.has_printed = true;
        Ok(self.out.write_all(format!("{grid}\n").as_bytes())?)
    }
}

/// Prints one row as a line per column.
pub fn write_record(mut out: impl Write, record: &RecordBatch) -> Result<()> {
    let (fields, mut lines) = (record.schema_ref().fields(), String::new());
    let width = fields.iter().map(|field| field.name().len()).max().unwrap_or(0);
    for_each_cell(record, |position, value| {
        lines += &format!(
            "{:width$}  {}\n",
            fields[position].name(),
            escape(value.unwrap_or("NULL"), |_| false)
        );
    })?;
    Ok(out.write_all(lines.as_bytes())?)
}
