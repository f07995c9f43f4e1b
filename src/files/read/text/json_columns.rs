//! Turns JSON records into columns, one level of nesting at a time.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;

use super::json::{self, Framing, Key};
use super::notation::Notation;
use super::plan::{Plan, Reading};
use super::records::{Findings, Records, Span, Texts};
use super::values;
use crate::error::Result;
use crate::format::arrow_types::{list_element, map_entries, map_entry_fields, struct_fields};
use crate::format::schema::DataType;

/// Adds a row with the members of the object at `open`, and gives its end.
#[inline]
fn add_row(
    records: &mut Records,
    bytes: &[u8],
    open: usize,
    plan: &Plan,
) -> Result<usize, json::Expected> {
    let Records { cells, findings, texts, rows, width, .. } = records;
    let (row, first_cell) = (rows.len(), cells.len());
    cells.resize(first_cell + *width, Span::NULL);
    json::members(bytes, open, 0, &plan.quoted_keys, &mut |key, value| {
        let position = match key {
            Key::Expected(position) => position,
            Key::Other(key) => {
                let key = json::unquoted(&texts.text[key.range()]).unwrap_or_default();
                let Some(position) = plan.position(&key) else {
                    if plan.ignores_others {
                        return None;
                    }
                    findings.is_surprised |= plan.is_inferred;
                    findings
                        .fault(row, format!("it has a key '{key}' that the given schema lacks"));
                    return None;
                };
                position
            }
        };
        if std::mem::replace(&mut cells[first_cell + position], value) != Span::NULL {
            findings.fault(
                row,
                format!(
                    "it has the key '{}' twice, in any letter case",
                    plan.children[position].path
                ),
            );
        }
        Some(position)
    })
}

/// The records, with a cell for each of the children of `root`. An error comes with its position.
pub(super) fn split<'a>(
    text: &'a str,
    is_last: bool,
    framing: Framing,
    root: &Plan,
) -> Result<Records<'a>, (usize, String)> {
    let mut records = Records::new(text, root.children.len());
    let read = |records: &mut Records, bytes: &[u8], open| add_row(records, bytes, open, root);
    let done = |records: &mut Records, span, fault: Option<String>| {
        if let Some(reason) = fault {
            let (row, first_cell) = (records.rows.len(), records.rows.len() * records.width);
            records.cells.truncate(first_cell);
            records.cells.resize(first_cell + records.width, Span::NULL);
            while records.findings.faults.pop_if(|fault| fault.row == row).is_some() {}
            records.findings.fault(row, reason);
        }
        records.rows.push(span);
    };
    framing.each_record(text, is_last, &mut records, read, done).map(|()| records)
}

pub(super) struct Builder<'a> {
    text: &'a str,
    reading: &'a Reading,
    has_escapes: bool,
}

impl<'a> Builder<'a> {
    pub fn new(text: &'a str, reading: &'a Reading) -> Self {
        Self { text, reading, has_escapes: memchr::memchr(b'\\', text.as_bytes()).is_some() }
    }

    #[inline]
    fn first_byte(&self, span: Span) -> Option<u8> {
        self.text.as_bytes().get(span.start as usize).copied().filter(|byte| *byte != b'n')
    }

    pub fn column(
        &self,
        mut spans: Vec<Span>,
        plan: &Plan,
        findings: &mut Findings,
    ) -> Result<ArrayRef> {
        let open = match plan.field.data_type {
            DataType::Struct(_) | DataType::Map { .. } => b'{',
            DataType::Array { .. } => b'[',
            _ => return self.plain(spans, plan, findings),
        };
        for (row, span) in spans.iter_mut().enumerate() {
            let first = self.first_byte(*span);
            if first.is_some_and(|first| first != open) {
                findings.is_surprised |= plan.is_inferred;
                findings.fault(row, values::misfit(plan, &self.text[span.range()]));
            }
            if first != Some(open) {
                *span = Span::NULL;
            }
        }
        let nulls = NullBuffer::from_iter(spans.iter().map(|span| *span != Span::NULL));
        let (bytes, nulls) = (self.text.as_bytes(), Some(nulls));
        let present =
            || spans.iter().map(|span| (*span != Span::NULL).then_some(span.start as usize));
        // These values have been scanned once, so their syntax is good.
        Ok(match &plan.field.data_type.relaxed() {
            DataType::Struct(schema) => {
                let mut records = Records::new(self.text, plan.children.len());
                for (open, span) in present().zip(&spans) {
                    let _ = open.map(|open| add_row(&mut records, bytes, open, plan));
                    records.rows.push(*span);
                    records.cells.resize(records.rows.len() * records.width, Span::NULL);
                }
                let child = |(at, child)| self.nested(records.spans(at).collect(), child, findings);
                let children =
                    plan.children.iter().enumerate().map(child).collect::<Result<_>>()?;
                findings.is_surprised |= records.findings.is_surprised;
                findings.faults.append(&mut records.findings.faults);
                Arc::new(StructArray::try_new_with_length(
                    struct_fields(schema),
                    children,
                    nulls,
                    spans.len(),
                )?)
            }
            DataType::Array { element, .. } => {
                let mut items = Vec::new();
                let ends = present().map(|open| {
                    let _ = open
                        .map(|open| json::elements(bytes, open, 0, &mut |item| items.push(item)));
                    items.len() as i32
                });
                let offsets = OffsetBuffer::new([0].into_iter().chain(ends).collect());
                let values = self.in_lists(items, &offsets, &plan.children[0], findings)?;
                Arc::new(ListArray::try_new(list_element(element), offsets, values, nulls)?)
            }
            DataType::Map { key, value, .. } => {
                let (mut keys, mut items) = (Vec::new(), Vec::new());
                let ends = present().map(|open| {
                    let mut visit = |key, item| {
                        keys.extend(if let Key::Other(key) = key { Some(key) } else { None });
                        items.push(item);
                        None
                    };
                    let _ = open.map(|open| json::members(bytes, open, 0, &[], &mut visit));
                    items.len() as i32
                });
                let offsets = OffsetBuffer::new([0].into_iter().chain(ends).collect());
                let keys = self.in_lists(keys, &offsets, &plan.children[0], findings)?;
                let items = self.in_lists(items, &offsets, &plan.children[1], findings)?;
                let (offsets, parts) = without_null_keys(offsets, keys, items)?;
                let entries = StructArray::try_new(map_entry_fields(key, value), parts, None)?;
                Arc::new(MapArray::try_new(
                    map_entries(key, value),
                    offsets,
                    entries,
                    nulls,
                    false,
                )?)
            }
            _ => unreachable!("the others are plain"),
        })
    }

    /// In the layout that nested values have.
    fn nested(&self, spans: Vec<Span>, plan: &Plan, findings: &mut Findings) -> Result<ArrayRef> {
        let column = self.column(spans, plan, findings)?;
        Ok(if plan.field.data_type == DataType::String {
            cast(&column, &DataType::String.to_arrow())?
        } else {
            column
        })
    }

    /// The same, with each fault put down to the list that holds it.
    fn in_lists(
        &self,
        spans: Vec<Span>,
        offsets: &OffsetBuffer<i32>,
        plan: &Plan,
        findings: &mut Findings,
    ) -> Result<ArrayRef> {
        let earlier = findings.faults.len();
        let values = self.nested(spans, plan, findings)?;
        for fault in &mut findings.faults[earlier..] {
            fault.row = offsets.partition_point(|&start| start as usize <= fault.row) - 1;
        }
        Ok(values)
    }

    fn plain(
        &self,
        mut spans: Vec<Span>,
        plan: &Plan,
        findings: &mut Findings,
    ) -> Result<ArrayRef> {
        let mut texts = Texts::new(self.text);
        // With its quotes, a string does not pass for the number that was inferred.
        let keeps_quotes = match plan.field.data_type {
            DataType::Variant => true,
            DataType::String => false,
            _ => plan.is_inferred && plan.notation != Notation::Pattern,
        };
        for (row, span) in spans.iter_mut().enumerate() {
            *span = match self.first_byte(*span) {
                None => Span::NULL,
                Some(b'"') if keeps_quotes => *span,
                Some(b'"') if self.has_escapes && self.text[span.range()].contains('\\') => {
                    match json::unquoted(&self.text[span.range()]) {
                        Some(string) => texts.add(|cell| *cell += &string),
                        None => {
                            findings.fault(row, format!("column '{}' has a string with a bad escape or control character", plan.path));
                            Span::NULL
                        }
                    }
                }
                Some(b'"') => Span { start: span.start + 1, end: span.end - 1 },
                Some(_) => *span,
            };
        }
        values::column(spans.iter().map(|span| texts.get(*span)), plan, self.reading, findings)
    }
}

/// A key that did not convert is a fault of its row, and a map cannot hold it as NULL.
fn without_null_keys(
    offsets: OffsetBuffer<i32>,
    keys: ArrayRef,
    values: ArrayRef,
) -> Result<(OffsetBuffer<i32>, Vec<ArrayRef>)> {
    if keys.null_count() == 0 {
        return Ok((offsets, vec![keys, values]));
    }
    let kept = arrow::compute::is_not_null(&keys)?;
    let lengths = offsets
        .windows(2)
        .map(|ends| kept.slice(ends[0] as usize, (ends[1] - ends[0]) as usize).true_count());
    let parts = [keys, values]
        .iter()
        .map(|part| arrow::compute::filter(part, &kept))
        .collect::<Result<_, _>>()?;
    Ok((OffsetBuffer::from_lengths(lengths), parts))
}

/// A nested column of a CSV file, whose cells are JSON.
pub(super) fn of_cells<'a>(
    cells: impl Iterator<Item = Option<&'a str>>,
    plan: &Plan,
    reading: &Reading,
    findings: &mut Findings,
) -> Result<ArrayRef> {
    let mut text = String::new();
    let span = |(row, cell): (usize, Option<&str>)| match cell
        .map(str::trim)
        .filter(|cell| !cell.is_empty())
    {
        Some(cell) if json::is_value(cell) => {
            text += cell;
            Span::new(text.len() - cell.len(), text.len())
        }
        other => {
            other.inspect(|cell| {
                findings.fault(row, values::misfit(plan, cell) + ", which is spelled as JSON")
            });
            Span::NULL
        }
    };
    let spans = cells.enumerate().map(span).collect();
    Builder::new(&text, reading).column(spans, plan, findings)
}
