//! Converts a column of text to its type.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, NullBufferBuilder, PrimitiveArray, StringViewBuilder,
};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType,
};

use super::evidence::{Fits, INFERRED, kinds_of, telling_kind};
use super::notation::Notation;
use super::plan::{Plan, Reading};
use super::quick;
use super::records::Findings;
use crate::error::{Error, Result};
use crate::format::schema::DataType;
use crate::format::{text, variant};

pub(super) fn misfit(plan: &Plan, value: &str) -> String {
    const SHOWN_CHARS: usize = 80;
    let (path, data_type) = (&plan.path, &plan.field.data_type);
    let shown: String = value.chars().take(SHOWN_CHARS).collect();
    let more = if shown.len() < value.len() { "..." } else { "" };
    let hint = match data_type {
        DataType::Date => "; the option dateFormat gives its pattern",
        DataType::Timestamp | DataType::TimestampNtz => {
            "; the option timestampFormat gives its pattern"
        }
        DataType::Binary => ", which is spelled in hexadecimal",
        DataType::Variant => ", which is spelled as JSON",
        _ => "",
    };
    format!("column '{path}' is {data_type}, but '{shown}{more}' is not a valid {data_type}{hint}")
}

/// A value that does not convert becomes NULL, and a fault of its row.
pub(super) fn column<'a>(
    cells: impl ExactSizeIterator<Item = Option<&'a str>> + Clone,
    plan: &Plan,
    reading: &Reading,
    findings: &mut Findings,
) -> Result<ArrayRef> {
    let to = &plan.field.data_type;
    if plan.is_empty {
        findings.is_surprised |= cells.clone().flatten().any(|cell| !cell.trim().is_empty());
    }
    let mut converter = Converter { plan, reading, findings };
    Ok(match to {
        DataType::String => {
            let mut strings =
                StringViewBuilder::with_capacity(cells.len()).with_fixed_block_size(64 << 10);
            cells.for_each(|cell| strings.append_option(cell));
            Arc::new(strings.finish())
        }
        DataType::Long => converter.primitive::<Int64Type>(cells, quick::long),
        DataType::Integer => {
            converter.primitive::<Int32Type>(cells, |text| quick::long(text)?.try_into().ok())
        }
        DataType::Double => converter.primitive::<Float64Type>(cells, quick::double),
        DataType::Date => converter.primitive::<Date32Type>(cells, quick::date),
        DataType::Timestamp | DataType::TimestampNtz => {
            converter.primitive::<TimestampMicrosecondType>(cells, quick::timestamp)
        }
        &DataType::Decimal { precision, scale } => {
            let limit = 10u128.pow(precision.into());
            converter.primitive::<Decimal128Type>(cells, |text| {
                quick::decimal(text, scale).filter(|value| value.unsigned_abs() < limit)
            })
        }
        DataType::Binary => {
            let decode = |(row, cell): (usize, Option<&str>)| {
                hex::decode(cell?)
                    .map_err(|_| findings.fault(row, misfit(plan, cell.unwrap_or_default())))
                    .ok()
            };
            Arc::new(cells.enumerate().map(decode).collect::<BinaryArray>())
        }
        DataType::Variant => {
            let (texts, findings) = (cells.collect::<Vec<_>>(), std::cell::RefCell::new(findings));
            variant::parse_json(texts.iter().copied(), |row, _| {
                findings.borrow_mut().fault(row, misfit(plan, texts[row].unwrap_or_default()));
                Ok::<_, Error>(())
            })?
        }
        _ => converter.carefully(&cells.enumerate().collect::<Vec<_>>()),
    })
}

struct Converter<'a> {
    plan: &'a Plan,
    reading: &'a Reading,
    findings: &'a mut Findings,
}

impl Converter<'_> {
    fn primitive<'a, T: ArrowPrimitiveType>(
        &mut self,
        cells: impl ExactSizeIterator<Item = Option<&'a str>>,
        quickly: impl Fn(&[u8]) -> Option<T::Native>,
    ) -> ArrayRef {
        let is_standard =
            self.plan.notation == Notation::Standard && !self.reading.notations.has_decimal_comma;
        let mut others = Vec::new();
        let value = |(row, cell): (usize, Option<&'a str>)| {
            cell.filter(|_| is_standard).and_then(|cell| quickly(cell.as_bytes())).unwrap_or_else(
                || {
                    others.push((row, cell));
                    T::Native::default()
                },
            )
        };
        let mut values: Vec<_> = cells.enumerate().map(value).collect();
        let mut nulls = NullBufferBuilder::new(values.len());
        if !others.is_empty() {
            let parsed = self.carefully(&others);
            for ((row, _), value) in
                others.iter().zip(arrow::array::AsArray::as_primitive::<T>(&parsed))
            {
                nulls.append_n_non_nulls(row - nulls.len());
                nulls.append(value.is_some());
                values[*row] = value.unwrap_or_default();
            }
        }
        nulls.append_n_non_nulls(values.len() - nulls.len());
        Arc::new(
            PrimitiveArray::<T>::new(values.into(), nulls.finish())
                .with_data_type(self.plan.field.data_type.to_arrow()),
        )
    }

    /// The values of some rows, in any spelling that the column's notation reads.
    fn carefully(&mut self, cells: &[(usize, Option<&str>)]) -> ArrayRef {
        let (Self { plan, reading, .. }, to) = (&*self, &self.plan.field.data_type);
        let inferred = INFERRED
            .iter()
            .find(|(_, found)| plan.is_inferred && found == to)
            .map(|(kind, _)| *kind);
        let trimmed = || {
            cells
                .iter()
                .map(|(row, cell)| (*row, cell.map(str::trim).filter(|cell| !cell.is_empty())))
        };
        let respell = |cell| -> Option<Cow<str>> {
            reading
                .notations
                .respell(cell, plan.notation)
                .filter(|standard| inferred.is_none_or(|kind| kinds_of(standard) & kind != 0))
        };
        let parsed = text::parse_each(trimmed().map(|(_, cell)| respell(cell?)), to);
        let (plan, reading, nulls) = (self.plan, self.reading, parsed.logical_nulls());
        for (at, (row, cell)) in trimmed().enumerate() {
            let Some(cell) = cell.filter(|_| nulls.as_ref().is_some_and(|nulls| nulls.is_null(at)))
            else {
                continue;
            };
            let is_in_other_notation = || {
                let (fits, wanted) = (Fits::of(cell, &reading.notations).0, telling_kind(to));
                fits.any() & wanted != 0 && fits.in_notation(plan.notation) & wanted == 0
            };
            self.findings.is_surprised |=
                reading.is_guess && (plan.is_inferred || is_in_other_notation());
            self.findings.fault(row, misfit(plan, cell));
        }
        parsed
    }
}
