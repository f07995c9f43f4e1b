//! Assembles encoded pages into a column chunk, with its page index and metadata.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use bytes::Bytes;
use parquet::basic::{BoundaryOrder, Compression, Encoding, PageType, Type as PhysicalType};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::hybrid;
use super::levels::Levels;
use crate::error::{Error, Result};

/// A lookup decodes one page of each column, so pages are short.
pub(super) const PAGE_ROWS: usize = 8192;
/// Compression costs every later read, so it must save at least this share of a sample.
const MIN_SAVING_PERCENT: usize = 20;
const COMPRESSION_SAMPLE_BYTES: usize = 16 << 10;

pub(crate) struct EncodedChunk {
    pub bytes: Bytes,
    pub close: ColumnCloseResult,
}

/// The entries of a page, and their positions among the column's values that are not NULL.
pub(super) struct Span {
    entries: Range<usize>,
    pub values: Range<usize>,
}

/// A page's minimum and maximum, plain-encoded.
pub(super) type Bounds = (Vec<u8>, Vec<u8>);

struct DataPage {
    body: Vec<u8>,
    rows: usize,
    entries: usize,
    nulls: usize,
    bounds: Option<Bounds>,
}

/// Which of a column's entries are values. Unless it is in a list, its entries are its rows.
enum Presence {
    Flat(Option<BooleanBuffer>),
    Nested(Levels),
}

pub(super) struct Chunk {
    column: ColumnDescPtr,
    entries: usize,
    values: usize,
    presence: Presence,
    dictionary: Option<(Vec<u8>, usize)>,
    pages: Vec<DataPage>,
}

impl Chunk {
    pub fn flat(column: ColumnDescPtr, arrays: &[ArrayRef]) -> Self {
        let rows = arrays.iter().map(|array| array.len()).sum();
        let validity = arrays.iter().any(|array| array.null_count() > 0).then(|| {
            let mut validity = BooleanBufferBuilder::new(rows);
            for array in arrays {
                match array.nulls() {
                    Some(nulls) => validity.append_buffer(nulls.inner()),
                    None => validity.append_n(array.len(), true),
                }
            }
            validity.finish()
        });
        Self::new(column, rows, Presence::Flat(validity), arrays)
    }

    pub fn nested(column: ColumnDescPtr, levels: Levels, arrays: &[ArrayRef]) -> Self {
        Self::new(column, levels.definition.len(), Presence::Nested(levels), arrays)
    }

    fn new(column: ColumnDescPtr, entries: usize, presence: Presence, arrays: &[ArrayRef]) -> Self {
        let values = arrays.iter().map(|array| array.len() - array.null_count()).sum();
        Self { column, entries, values, presence, dictionary: None, pages: Vec::new() }
    }

    pub fn column(&self) -> &ColumnDescPtr {
        &self.column
    }

    pub fn value_count(&self) -> usize {
        self.values
    }

    pub fn null_count(&self) -> u64 {
        (self.entries - self.values) as u64
    }

    /// Known only once it has a dictionary.
    pub fn distinct_count(&self) -> Option<u64> {
        self.dictionary.as_ref().map(|(_, entries)| *entries as u64)
    }

    /// Pages of up to so many values, and the rest of their last row.
    pub fn spans(&self, page_values: usize) -> Vec<Span> {
        let (mut spans, mut start, mut first_value) = (Vec::<Span>::new(), 0, 0);
        while start < self.entries {
            let end = self.entries.min(start + page_values);
            let (end, values) = match &self.presence {
                Presence::Flat(None) => (end, end - start),
                Presence::Flat(Some(validity)) => {
                    (end, validity.slice(start, end - start).count_set_bits())
                }
                Presence::Nested(levels) => {
                    let end = levels.row_start(end);
                    (end, levels.values_in(start..end))
                }
            };
            let own = Span { entries: start..end, values: first_value..first_value + values };
            (start, first_value) = (end, own.values.end);
            match spans.last_mut() {
                // A few long values among many NULLs must not make a page of each NULL.
                Some(last)
                    if last.values.len() + values <= page_values
                        && end - last.entries.start <= PAGE_ROWS =>
                {
                    (last.entries.end, last.values.end) = (end, first_value)
                }
                _ => spans.push(own),
            }
        }
        spans
    }

    pub fn set_dictionary(&mut self, plain_values: Vec<u8>, entries: usize) {
        self.dictionary = Some((plain_values, entries));
    }

    /// Adds a page whose values, about `size_hint` bytes of them, `put_values` appends.
    pub fn add_page(
        &mut self,
        span: &Span,
        bounds: Option<Bounds>,
        size_hint: usize,
        put_values: impl FnOnce(&mut Vec<u8>),
    ) {
        let (column, own) = (&self.column, || span.entries.clone());
        let (entries, present) = (span.entries.len(), span.values.len());
        let mut body = Vec::with_capacity(size_hint + entries / 8 + 64);
        let rows = match &self.presence {
            Presence::Flat(_) if column.max_def_level() == 0 => entries,
            Presence::Flat(validity) => {
                let validity = validity.as_ref().map(|all| all.slice(own().start, entries));
                hybrid::put_validity(entries, present, validity, &mut body);
                entries
            }
            Presence::Nested(levels) => {
                hybrid::put_levels(&levels.repetition[own()], column.max_rep_level(), &mut body);
                hybrid::put_levels(&levels.definition[own()], column.max_def_level(), &mut body);
                levels.rows_in(own())
            }
        };
        put_values(&mut body);
        self.pages.push(DataPage { body, rows, entries, nulls: entries - present, bounds });
    }

    fn is_worth_compressing(&self, snappy: &mut snap::raw::Encoder) -> bool {
        let page_bytes: usize = self.pages.iter().map(|page| page.body.len()).sum();
        let bulk = match &self.dictionary {
            Some((dictionary, _)) if dictionary.len() > page_bytes => dictionary,
            _ => self
                .pages
                .iter()
                .map(|page| &page.body)
                .max_by_key(|body| body.len())
                .expect("a chunk has rows"),
        };
        let sample = &bulk[bulk.len().saturating_sub(COMPRESSION_SAMPLE_BYTES)..];
        sample.len() > 128
            && snappy
                .compress_vec(sample)
                .is_ok_and(|packed| packed.len() * 100 <= sample.len() * (100 - MIN_SAVING_PERCENT))
    }

    pub fn finish(mut self, encoding: Encoding, statistics: Statistics) -> Result<EncodedChunk> {
        let mut snappy = snap::raw::Encoder::new();
        let compress = self.is_worth_compressing(&mut snappy);
        let name = self.column.name().to_owned();
        if self.column.max_def_level() == 0 && self.values < self.entries {
            return Err(Error::invalid(format!("column '{name}' cannot be NULL")));
        }
        let mut stored = |body: Vec<u8>| -> Result<Bytes> {
            let too_large = || {
                Error::invalid(format!("column '{name}' has a value too large for Parquet (2 GB)"))
            };
            i32::try_from(body.len()).map_err(|_| too_large())?;
            Ok(if compress { snappy.compress_vec(&body).map_err(|_| too_large())? } else { body }
                .into())
        };

        let mut pages = Vec::with_capacity(self.pages.len() + 1);
        let mut counts = vec![PageEncodingStats {
            page_type: PageType::DATA_PAGE,
            encoding,
            count: self.pages.len() as i32,
        }];
        let mut encodings = vec![Encoding::RLE, encoding];
        if let Some((body, entries)) = self.dictionary.take() {
            let (size, num_values, encoding) = (body.len(), entries as u32, Encoding::PLAIN);
            pages.push(CompressedPage::new(
                Page::DictionaryPage { buf: stored(body)?, num_values, encoding, is_sorted: false },
                size,
            ));
            counts.insert(
                0,
                PageEncodingStats { page_type: PageType::DICTIONARY_PAGE, encoding, count: 1 },
            );
            encodings.push(encoding);
        }
        let column_index = self.column_index()?;
        let mut offsets = OffsetIndexBuilder::new();
        self.pages.iter().for_each(|page| offsets.append_row_count(page.rows as i64));
        let rows: usize = self.pages.iter().map(|page| page.rows).sum();
        for DataPage { body, entries, .. } in std::mem::take(&mut self.pages) {
            let size = body.len();
            let page = Page::DataPage {
                buf: stored(body)?,
                num_values: entries as u32,
                encoding,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            };
            pages.push(CompressedPage::new(page, size));
        }

        const HEADER_BYTES: usize = 32;
        let mut sink = TrackedWrite::new(Vec::with_capacity(
            pages.iter().map(|page| page.compressed_size() + HEADER_BYTES).sum(),
        ));
        let mut writer = SerializedPageWriter::new(&mut sink);
        let (mut uncompressed_bytes, mut first_data_page) = (0, None);
        for page in pages {
            let written = writer.write_page(page)?;
            uncompressed_bytes += written.uncompressed_size as i64;
            if written.page_type == PageType::DATA_PAGE {
                first_data_page.get_or_insert(written.offset as i64);
                offsets
                    .append_offset_and_size(written.offset as i64, written.compressed_size as i32);
            }
        }
        let bytes = Bytes::from(sink.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(self.column)
            .set_compression(if compress { Compression::SNAPPY } else { Compression::UNCOMPRESSED })
            .set_encodings(encodings)
            .set_page_encoding_stats(counts)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed_bytes)
            .set_num_values(self.entries as i64)
            .set_dictionary_page_offset(first_data_page.filter(|offset| *offset > 0).map(|_| 0))
            .set_data_page_offset(first_data_page.unwrap_or(0))
            .set_statistics(statistics)
            .build()?;
        let close = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: rows as u64,
            metadata,
            bloom_filter: None,
            column_index,
            offset_index: Some(offsets.build()),
        };
        Ok(EncodedChunk { bytes, close })
    }

    /// `None` if a page with values has no bounds, which the format cannot express.
    fn column_index(
        &mut self,
    ) -> Result<Option<parquet::file::page_index::column_index::ColumnIndexMetaData>> {
        let physical_type = self.column.physical_type();
        let nan_count =
            matches!(physical_type, PhysicalType::FLOAT | PhysicalType::DOUBLE).then_some(0);
        let mut index = ColumnIndexBuilder::new(physical_type);
        index.set_boundary_order(BoundaryOrder::UNORDERED);
        for page in &mut self.pages {
            let all_null = page.nulls == page.entries;
            let Some((min, max)) = page.bounds.take().or(all_null.then(Bounds::default)) else {
                return Ok(None);
            };
            index.append(all_null, min, max, page.nulls as i64, nan_count);
        }
        Ok(Some(index.build()?))
    }
}
