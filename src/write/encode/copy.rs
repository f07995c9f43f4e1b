//! Takes column chunks from an existing file as they are, without decoding them.

use std::ops::Range;

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::schema::types::SchemaDescriptor;

use super::chunk::EncodedChunk;
use super::{ColumnData, RowGroupEncoder};
use crate::error::Result;
use crate::format::stored_chunk::{byte_range, description};

/// The chunks of one top-level column in one row group.
pub(crate) struct StoredColumn<'a> {
    footer: &'a ParquetMetaData,
    group: usize,
    leaves: Range<usize>,
}

impl RowGroupEncoder {
    /// Each data column's chunks in a row group of another file, if they could be this writer's:
    /// of the same Parquet type, and with the statistics and page index that its files promise.
    pub fn copyable<'a>(
        &self,
        footer: &'a ParquetMetaData,
        group: usize,
    ) -> Vec<Option<StoredColumn<'a>>> {
        let (schema, pages) =
            (footer.file_metadata().schema_descr(), footer.page_index_for_row_group(group));
        let is_sound = |leaf: usize| {
            let chunk = footer.row_group(group).column(leaf);
            let has_statistics = chunk.statistics().is_some_and(|statistics| {
                let is_bounded = statistics.min_bytes_opt().is_some();
                statistics.null_count_opt().is_some()
                    && !(is_bounded && statistics.is_min_max_deprecated())
            });
            has_statistics
                && byte_range(chunk).is_some()
                && pages.offset_index(leaf).is_some()
                && (self.allow_delta
                    || chunk.encodings().all(|e| e != Encoding::DELTA_BINARY_PACKED))
        };
        let all_leaves = leaves_of_columns(schema);
        let stored = schema.root_schema().get_fields();
        let own = self.schema.root_schema().get_fields().iter().zip(&self.columns).enumerate();
        own.map(|(index, (field, column))| {
            let in_place = (stored.get(index) == Some(field)).then_some(index);
            let position = in_place.or_else(|| stored.iter().position(|f| f == field))?;
            let leaves = all_leaves[position].clone();
            (!column.has_bloom_filter && leaves.clone().all(is_sound)).then_some(StoredColumn {
                footer,
                group,
                leaves,
            })
        })
        .collect()
    }
}

fn leaves_of_columns(schema: &SchemaDescriptor) -> Vec<Range<usize>> {
    let mut ranges = vec![0..0; schema.root_schema().get_fields().len()];
    for leaf in 0..schema.num_columns() {
        let own = &mut ranges[schema.get_column_root_idx(leaf)];
        *own = leaf - own.len()..leaf + 1;
    }
    ranges
}

impl StoredColumn<'_> {
    fn chunks(&self) -> &[ColumnChunkMetaData] {
        &self.footer.row_group(self.group).columns()[self.leaves.clone()]
    }

    pub fn byte_ranges(&self) -> Vec<Range<u64>> {
        self.chunks().iter().filter_map(byte_range).collect()
    }

    /// About how much memory its values take once they are decoded.
    pub fn decoded_bytes(&self) -> usize {
        decoded_bytes(self.chunks())
    }

    /// Takes those of [`Self::byte_ranges`] from `bytes`.
    pub fn with_bytes(&self, bytes: &mut impl Iterator<Item = Bytes>) -> Result<ColumnData> {
        let copy = |(leaf, bytes)| {
            Ok(EncodedChunk { bytes, close: description(self.footer, self.group, leaf)? })
        };
        self.leaves.clone().zip(bytes).map(copy).collect::<Result<_>>().map(ColumnData::Copied)
    }
}

/// A string is a view into its page, so a dictionary's strings are not repeated.
pub(crate) fn decoded_bytes(chunks: &[ColumnChunkMetaData]) -> usize {
    const VALUE_BYTES: i64 = 12;
    let bytes = |chunk: &ColumnChunkMetaData| {
        let values = chunk.num_values().saturating_mul(VALUE_BYTES);
        values.saturating_add(chunk.uncompressed_size()).max(0) as usize
    };
    chunks.iter().map(bytes).fold(0, usize::saturating_add)
}
