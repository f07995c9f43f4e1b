//! A column chunk of one Parquet file, as another takes it over without decoding it.

use std::ops::Range;

use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use crate::error::Result;

pub(crate) fn start_of(chunk: &ColumnChunkMetaData) -> i64 {
    chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())
}

pub(crate) fn byte_range(chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
    let start = start_of(chunk);
    // Some writers give a chunk without a dictionary the offset zero for one.
    let start =
        u64::try_from(start).ok().filter(|_| (1..=chunk.data_page_offset()).contains(&start))?;
    Some(start..start.checked_add(chunk.compressed_size().try_into().ok()?)?)
}

/// What a writer needs to append the bytes of the chunk's [`byte_range`].
pub(crate) fn description(
    footer: &ParquetMetaData,
    group: usize,
    leaf: usize,
) -> Result<ColumnCloseResult> {
    let (pages, group) = (footer.page_index_for_row_group(group), footer.row_group(group));
    let chunk = group.column(leaf);
    let start = start_of(chunk);
    let mut offset_index = pages.offset_index(leaf).cloned();
    for page in offset_index.iter_mut().flat_map(|index| &mut index.page_locations) {
        page.offset -= start;
    }
    let metadata = chunk
        .clone()
        .into_builder()
        .set_dictionary_page_offset(chunk.dictionary_page_offset().map(|_| 0))
        .set_data_page_offset(chunk.data_page_offset() - start)
        .build()?;
    Ok(ColumnCloseResult {
        bytes_written: chunk.compressed_size() as u64,
        rows_written: group.num_rows() as u64,
        metadata,
        bloom_filter: None,
        column_index: pages.column_index(leaf).cloned(),
        offset_index,
    })
}
