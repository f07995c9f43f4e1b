//! A Parquet file's page index, of which each column chunk's part is decoded on first use. A query
//! seldom needs more than a few columns of it.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parquet::basic::Type as PhysicalType;
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::metadata::page_index::PageIndexProvider;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};
use parquet::file::page_index::offset_index::OffsetIndexMetaData;

/// About how much memory a stored byte takes once it is decoded as well.
const BYTES_PER_STORED_BYTE: usize = 6;

#[derive(Debug)]
pub(crate) struct LazyPageIndex {
    /// The file's bytes from `start` on.
    stored: Box<[u8]>,
    start: u64,
    /// By row group, and then by leaf.
    chunks: Vec<Vec<Chunk>>,
}

#[derive(Debug)]
struct Chunk {
    physical_type: PhysicalType,
    bounds: Option<Part<ColumnIndexMetaData>>,
    offsets: Option<Part<OffsetIndexMetaData>>,
}

#[derive(Debug)]
struct Part<T> {
    range: Range<u64>,
    decoded: OnceLock<Option<Box<T>>>,
}

impl<T> Part<T> {
    fn at(range: Range<u64>) -> Self {
        Self { range, decoded: OnceLock::new() }
    }
}

impl LazyPageIndex {
    /// The stretch of the file that holds the index, if it has one.
    pub fn range_in(footer: &ParquetMetaData) -> Option<Range<u64>> {
        (footer.row_groups().iter().flat_map(|group| group.columns()))
            .flat_map(|chunk| [chunk.column_index_range(), chunk.offset_index_range()])
            .flatten()
            .reduce(|all, own| all.start.min(own.start)..all.end.max(own.end))
    }

    /// `footer` with the index that is in `stored`, the file's bytes from `start` on.
    pub fn attach(footer: ParquetMetaData, start: u64, stored: &[u8]) -> ParquetMetaData {
        let chunks = footer.row_groups().iter().map(|group| {
            let own = group.columns().iter().map(|chunk| Chunk {
                physical_type: chunk.column_type(),
                bounds: chunk.column_index_range().map(Part::at),
                offsets: chunk.offset_index_range().map(Part::at),
            });
            own.collect()
        });
        let index = Self { stored: stored.into(), start, chunks: chunks.collect() };
        footer.into_builder().set_page_index(Some(Arc::new(index))).build()
    }

    /// What `footer`'s index may grow to, which [`ParquetMetaData::memory_size`] leaves out.
    pub fn memory_size_in(footer: &ParquetMetaData) -> usize {
        let index = footer.page_index().and_then(|index| index.as_any().downcast_ref::<Self>());
        index.map_or(0, |index| {
            index.stored.len() * BYTES_PER_STORED_BYTE
                + index.chunks.iter().map(|group| size_of_val(group.as_slice())).sum::<usize>()
        })
    }

    /// A damaged part counts as absent, so its chunk is read whole.
    fn decoded<'a, T>(
        &self,
        part: &'a Part<T>,
        decode: impl FnOnce(&[u8]) -> ParquetResult<T>,
    ) -> Option<&'a T> {
        let within = |offset: u64| usize::try_from(offset.checked_sub(self.start)?).ok();
        let decoded = part.decoded.get_or_init(|| {
            let bytes = self.stored.get(within(part.range.start)?..within(part.range.end)?)?;
            decode(bytes).ok().map(Box::new)
        });
        decoded.as_deref()
    }
}

impl PageIndexProvider for LazyPageIndex {
    fn has_offset_indexes(&self) -> bool {
        self.chunks.iter().flatten().any(|chunk| chunk.offsets.is_some())
    }

    fn has_column_indexes(&self) -> bool {
        self.chunks.iter().flatten().any(|chunk| chunk.bounds.is_some())
    }

    fn column_index(&self, group: usize, leaf: usize) -> Option<&ColumnIndexMetaData> {
        let chunk = self.chunks.get(group)?.get(leaf)?;
        let decode = |bytes: &[u8]| decode_column_index(bytes, chunk.physical_type);
        self.decoded(chunk.bounds.as_ref()?, decode)
    }

    fn offset_index(&self, group: usize, leaf: usize) -> Option<&OffsetIndexMetaData> {
        self.decoded(self.chunks.get(group)?.get(leaf)?.offsets.as_ref()?, decode_offset_index)
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}
