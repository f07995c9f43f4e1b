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

/// The rows of a page, and their positions among the column's values that are not NULL.
pub(super) struct Span {
    pub rows: Range<usize>,
    pub values: Range<usize>,
}

/// A page's minimum and maximum, plain-encoded.
pub(super) type Bounds = (Vec<u8>, Vec<u8>);

struct DataPage {
    body: Vec<u8>,
    rows: usize,
    nulls: usize,
    bounds: Option<Bounds>,
}

pub(super) struct Chunk {
    column: ColumnDescPtr,
    rows: usize,
    validity: Option<BooleanBuffer>,
    dictionary: Option<(Vec<u8>, usize)>,
    pages: Vec<DataPage>,
}

impl Chunk {
    pub fn new(column: ColumnDescPtr, arrays: &[ArrayRef]) -> Self {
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
        Self { column, rows, validity, dictionary: None, pages: Vec::new() }
    }

    pub fn column(&self) -> &ColumnDescPtr {
        &self.column
    }

    pub fn value_count(&self) -> usize {
        self.validity.as_ref().map_or(self.rows, BooleanBuffer::count_set_bits)
    }

    pub fn null_count(&self) -> u64 {
        (self.rows - self.value_count()) as u64
    }

    /// Known only once it has a dictionary.
    pub fn distinct_count(&self) -> Option<u64> {
        self.dictionary.as_ref().map(|(_, entries)| *entries as u64)
    }

    pub fn spans(&self, page_rows: usize) -> Vec<Span> {
        let mut next_value = 0;
        let span = |start: usize| {
            let rows = page_rows.min(self.rows - start);
            let present = self
                .validity
                .as_ref()
                .map_or(rows, |validity| validity.slice(start, rows).count_set_bits());
            next_value += present;
            Span { rows: start..start + rows, values: next_value - present..next_value }
        };
        (0..self.rows).step_by(page_rows).map(span).collect()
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
        let (rows, present) = (span.rows.len(), span.values.len());
        let mut body = Vec::with_capacity(size_hint + rows / 8 + 64);
        if self.column.max_def_level() > 0 {
            let validity =
                self.validity.as_ref().map(|validity| validity.slice(span.rows.start, rows));
            hybrid::put_levels(rows, present, validity, &mut body);
        }
        put_values(&mut body);
        self.pages.push(DataPage { body, rows, nulls: rows - present, bounds });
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
        for DataPage { body, rows, .. } in std::mem::take(&mut self.pages) {
            let size = body.len();
            let page = Page::DataPage {
                buf: stored(body)?,
                num_values: rows as u32,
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
        let (mut offsets, mut uncompressed_bytes, mut first_data_page) =
            (OffsetIndexBuilder::new(), 0, None);
        for page in pages {
            let written = writer.write_page(page)?;
            uncompressed_bytes += written.uncompressed_size as i64;
            if written.page_type == PageType::DATA_PAGE {
                first_data_page.get_or_insert(written.offset as i64);
                offsets
                    .append_offset_and_size(written.offset as i64, written.compressed_size as i32);
                offsets.append_row_count(written.num_values.into());
            }
        }
        let bytes = Bytes::from(sink.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(self.column)
            .set_compression(if compress { Compression::SNAPPY } else { Compression::UNCOMPRESSED })
            .set_encodings(encodings)
            .set_page_encoding_stats(counts)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed_bytes)
            .set_num_values(self.rows as i64)
            .set_dictionary_page_offset(first_data_page.filter(|offset| *offset > 0).map(|_| 0))
            .set_data_page_offset(first_data_page.unwrap_or(0))
            .set_statistics(statistics)
            .build()?;
        let close = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.rows as u64,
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
            let all_null = page.nulls == page.rows;
            let Some((min, max)) = page.bounds.take().or(all_null.then(Bounds::default)) else {
                return Ok(None);
            };
            index.append(all_null, min, max, page.nulls as i64, nan_count);
        }
        Ok(Some(index.build()?))
    }
}
