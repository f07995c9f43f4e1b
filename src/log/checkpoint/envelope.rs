//! Bounds that hold for all the files of a stretch, from the checkpoint's own footer. In a table that
//! grows by time or by id, they rule out most stretches unread.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, new_null_array};
use arrow::compute::cast;
use parquet::file::statistics::Statistics;

use super::layout::STATS_PARSED;
use super::rows::CheckpointRows;
use crate::format::schema::{DataType, Leaf};
use crate::format::stats::ColumnStats;
use crate::format::stats_json::{MAX_VALUES, MIN_VALUES};

/// A file's times may be cut to milliseconds.
const TIME_SLACK_MICROS: i64 = 999;

impl CheckpointRows {
    /// As the statistics of a single file.
    pub(in crate::log) fn envelope(&self, leaf: &Leaf) -> ColumnStats {
        let bound = |section| {
            self.outermost(section, leaf)
                .unwrap_or_else(|| new_null_array(&leaf.data_type.to_arrow(), 1))
        };
        let unknown = || Int64Array::new_null(1);
        ColumnStats {
            min: bound(MIN_VALUES),
            max: bound(MAX_VALUES),
            null_count: unknown(),
            nan_count: unknown(),
        }
    }

    /// The least of the minima or the greatest of the maxima, if every file has one.
    fn outermost(&self, section: &str, leaf: &Leaf) -> Option<ArrayRef> {
        let names = leaf.stored_path.iter().map(String::as_str);
        let path: Vec<_> = ["add", STATS_PARSED, section].into_iter().chain(names).collect();
        let (bounds, sizes) = (self.own_statistics(&path)?, self.own_statistics(&["add", "size"])?);
        if bounds.null_count_opt()? != sizes.null_count_opt()? {
            return None;
        }
        let is_min = section == MIN_VALUES;
        let number: ArrayRef = match (bounds, &leaf.data_type) {
            (Statistics::Int32(all), DataType::Integer | DataType::Date) => {
                Arc::new(Int32Array::from(vec![*if is_min {
                    all.min_opt()
                } else {
                    all.max_opt()
                }?]))
            }
            (
                Statistics::Int64(all),
                own @ (DataType::Long | DataType::Timestamp | DataType::TimestampNtz),
            ) => {
                let slack = if *own == DataType::Long { 0 } else { TIME_SLACK_MICROS };
                Arc::new(Int64Array::from(vec![match is_min {
                    true => all.min_opt()?.saturating_sub(slack),
                    false => all.max_opt()?.saturating_add(slack),
                }]))
            }
            _ => return None,
        };
        cast(&number, &leaf.data_type.to_arrow()).ok()
    }
}
