//! Encodes batches as CSV, JSON Lines or lines of text. Each batch stands alone, even compressed, so
//! many can be encoded at once and joined.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::json::writer::{LineDelimited, WriterBuilder};

use super::options::WriteOptions;
use crate::error::{Error, Result};
use crate::files::format::{Compression, FileFormat};
use crate::format::cells::{Cells, Lossless, TimeFormats};

/// About what a value takes as text.
const CELL_BYTES: usize = 10;

impl WriteOptions {
    /// What a file starts with.
    pub fn header<'a>(&self, names: impl Iterator<Item = &'a str>) -> Result<Vec<u8>> {
        let mut out = String::new();
        if self.header && matches!(self.format, FileFormat::Csv | FileFormat::Tsv) {
            for (position, name) in names.enumerate() {
                out += if position > 0 { &self.separator } else { "" };
                let start = out.len();
                out += name;
                self.quote_from(start, &mut out, false);
            }
            out += self.line_end;
        }
        self.compressed(out.into_bytes())
    }

    pub fn encode(&self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let times = TimeFormats {
            date: self.date_format.as_ref().map(|pattern| &*pattern.printed),
            timestamp: self.timestamp_format.as_ref().map(|pattern| &*pattern.printed),
        };
        if self.format != FileFormat::Json {
            return self.compressed(self.lines(batch, times)?.into_bytes());
        }
        let mut builder = WriterBuilder::new()
            .with_explicit_nulls(!self.omits_nulls)
            .with_encoder_factory(Arc::new(Lossless));
        builder = times
            .date
            .map(str::to_owned)
            .into_iter()
            .fold(builder, WriterBuilder::with_date_format);
        if let Some(format) = times.timestamp {
            builder = builder
                .with_timestamp_format(format.to_owned())
                .with_timestamp_tz_format(format.to_owned());
        }
        let fields = batch.schema_ref().fields().iter();
        let row_bytes: usize = fields.map(|field| field.name().len() + 4 + CELL_BYTES).sum();
        let out = Vec::with_capacity(batch.num_rows() * row_bytes);
        let mut writer = builder.build::<_, LineDelimited>(out);
        writer.write(batch)?;
        self.compressed(writer.into_inner())
    }

    fn lines(&self, batch: &RecordBatch, times: TimeFormats) -> Result<String> {
        let is_plain_text = self.format == FileFormat::Text;
        if is_plain_text && batch.num_columns() != 1 {
            return Err(Error::invalid(format!(
                "the format text takes one column, not {}; join them with concat_ws",
                batch.num_columns()
            )));
        }
        let (json, mut columns) = (times.json_options(), Vec::new());
        let is_lone = batch.num_columns() == 1;
        let is_usual = !self.quotes_all
            && matches!(&*self.separator, "," | ";" | "\t" | "|")
            && self.quote == '"';
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let cells = Cells::new(field, array, times, &json)?;
            let are_plain = |strings| !is_lone && self.need_no_quotes(strings);
            let is_plain =
                || cells.is_number_or_iso_date() || array.as_string_opt().is_some_and(are_plain);
            let may_need_quotes = !(is_plain_text || (is_usual && is_plain()));
            columns.push((cells, array.logical_nulls(), may_need_quotes));
        }
        // In a row of NULLs the first is quoted, or that would be a blank row.
        let quotes = String::from_iter([self.quote; 2]);
        let first_of_nulls =
            if self.null_value.is_empty() && !is_plain_text { &quotes } else { &self.null_value };
        let mut out = String::with_capacity(batch.num_rows() * columns.len() * CELL_BYTES);
        for row in 0..batch.num_rows() {
            let is_all_null = columns
                .iter()
                .all(|(_, nulls, _)| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)));
            for (position, (cells, nulls, may_need_quotes)) in columns.iter_mut().enumerate() {
                match self.separator.as_bytes() {
                    _ if position == 0 => {}
                    [byte] => out.push(char::from(*byte & 0x7F)),
                    _ => out += &self.separator,
                }
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    out += if is_all_null && position == 0 {
                        first_of_nulls
                    } else {
                        &self.null_value
                    };
                    continue;
                }
                let start = out.len();
                cells.append(row, &mut out)?;
                if *may_need_quotes {
                    // With no separator in the file, a reader would take these for one.
                    let is_misleading = is_lone && out[start..].contains([',', ';', '|', '\t']);
                    self.quote_from(start, &mut out, is_misleading);
                }
            }
            out += self.line_end;
        }
        Ok(out)
    }

    #[inline]
    fn has_special(&self, text: &[u8]) -> bool {
        let [quote, separator] = [self.quote as u8, self.separator.as_bytes()[0]];
        text.iter().fold(false, |any, byte| {
            any | (*byte == quote) | (*byte == separator) | (*byte == b'\n') | (*byte == b'\r')
        })
    }

    /// One look at all of them takes a fraction of the time of a look at each.
    fn need_no_quotes(&self, strings: &StringArray) -> bool {
        let offsets = strings.value_offsets();
        let all = offsets[0] as usize..offsets[offsets.len() - 1] as usize;
        !self.has_special(&strings.value_data()[all])
            && strings.iter().flatten().all(|text| !text.trim_ascii_start().is_empty())
    }

    /// Quotes the field at the end of `out`, if it needs that.
    #[inline]
    fn quote_from(&self, start: usize, out: &mut String, in_any_case: bool) {
        let (field, quote) = (&out.as_bytes()[start..], self.quote as u8);
        if let (Some(empty), []) = (&self.empty_value, field) {
            return *out += empty;
        }
        let is_special = self.has_special(field);
        if !(is_special || in_any_case || field.trim_ascii_start().is_empty() || self.quotes_all) {
            return;
        }
        let escape = self.escape.unwrap_or(self.quote);
        if field.iter().any(|byte| *byte == quote || *byte == escape as u8) {
            for c in out.split_off(start).chars() {
                out.extend(
                    (c == self.quote || c == escape).then_some(escape).into_iter().chain([c]),
                );
            }
        }
        out.insert(start, self.quote);
        out.push(self.quote);
    }

    fn compressed(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        Ok(match self.compression {
            None => bytes,
            Some(Compression::Zstd) => zstd::bulk::compress(&bytes, 0)?,
            Some(Compression::Gzip) => {
                let mut encoder =
                    flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(3));
                encoder.write_all(&bytes)?;
                encoder.finish()?
            }
        })
    }
}
