//! The log's statistics for DataFusion, which takes whatever is marked exact as data.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};

use crate::format::definition::Definition;
use crate::format::schema::{DataType, Leaf};
use crate::format::stats::{NullCounts, Stats};
use crate::format::stats_json;
use crate::log::file_rows::{FileRows, Rows};

/// Statistics for each file take this many cells at most, a cell being one column of one file.
const MAX_FILE_CELLS: usize = 100_000;

/// Strings and timestamps may be cut, floats may hide NaN, and wide decimals may be rounded.
fn has_exact_bounds(data_type: &DataType) -> bool {
    data_type.is_integer()
        || matches!(data_type, DataType::Date | DataType::Decimal { precision: ..=15, .. })
}

/// What the log says of the files of one scan, for the data columns that it reads.
pub(super) struct ScanStatistics {
    stats: Stats,
    /// For each column in `stats`: its position among the data columns, and whether its bounds are exact.
    columns: Vec<(usize, bool)>,
    data_columns: usize,
    files: usize,
    /// Whether every row that the statistics describe is read. If not, they are only limits.
    is_tight: bool,
}

fn rows_read((FileRows { file, rows }, stored): (&FileRows, Option<i64>)) -> Option<i64> {
    match rows {
        Rows::Only(positions) => Some(positions.len() as i64),
        Rows::LiveExcept(others) if others.is_empty() => {
            stored?.checked_sub_unsigned(file.deletion_vector.as_ref().map_or(0, |v| v.cardinality))
        }
        Rows::LiveExcept(_) => None,
    }
}

fn count(counts: &Int64Array, file: usize) -> Precision<usize> {
    let count = counts.is_valid(file).then(|| usize::try_from(counts.value(file)).ok());
    count.flatten().map_or(Precision::Absent, Precision::Exact)
}

fn sum(counts: &Int64Array) -> Precision<usize> {
    (0..counts.len()).fold(Precision::Exact(0), |total, file| total.add(&count(counts, file)))
}

fn scalar(bounds: &ArrayRef, file: usize) -> Precision<ScalarValue> {
    ScalarValue::try_from_array(bounds, file)
        .ok()
        .filter(|value| !value.is_null())
        .map_or(Precision::Absent, Precision::Exact)
}

impl ScanStatistics {
    pub fn new(
        files: &[FileRows],
        definition: &Definition,
        read: impl Iterator<Item = usize>,
    ) -> Self {
        let fields = &definition.data_schema.fields;

        let mut read: Vec<_> = read
            .filter(|&position| {
                !fields[position].data_type.is_nested()
                    && fields[position].data_type != DataType::Void
            })
            .collect();
        read.sort_unstable();
        read.dedup();
        let leaf = |&position: &usize| Leaf::of_column(&fields[position]);
        let leaves: Vec<_> = read.iter().map(leaf).collect();
        let json = files.iter().map(|rows| rows.file.stats.as_deref());
        let mut stats = stats_json::parse(json, &leaves, NullCounts::Everywhere);
        stats.num_records = files.iter().zip(&stats.num_records).map(rows_read).collect();
        let is_whole = |rows: &FileRows| {
            !stats_json::has_wide_bounds(&rows.file)
                && matches!(&rows.rows, Rows::LiveExcept(others) if others.is_empty())
        };
        Self {
            stats,
            is_tight: files.iter().all(is_whole),
            columns: read
                .into_iter()
                .map(|position| (position, has_exact_bounds(&fields[position].data_type)))
                .collect(),
            data_columns: fields.len(),
            files: files.len(),
        }
    }

    /// How many of the first files it takes to be sure of `rows` rows.
    pub fn files_for(&self, rows: usize) -> usize {
        let mut found = 0usize;
        let enough = |file| {
            found = found.saturating_add(
                count(&self.stats.num_records, file).get_value().copied().unwrap_or(0),
            );
            found >= rows
        };
        (0..self.files).position(enough).map_or(self.files, |last| last + 1)
    }

    /// One file's statistics, which let a dynamic filter skip it unopened.
    pub fn of_file(&self, file: usize) -> Option<Arc<Statistics>> {
        if self.files * self.data_columns > MAX_FILE_CELLS {
            return None;
        }
        let mut column_statistics = vec![ColumnStatistics::new_unknown(); self.data_columns];
        for ((position, _), stats) in
            self.columns.iter().zip(&self.stats.columns).filter(|((_, exact), _)| *exact)
        {
            let column = &mut column_statistics[*position];
            (column.min_value, column.max_value) =
                (scalar(&stats.min, file), scalar(&stats.max, file));
        }
        let num_rows = count(&self.stats.num_records, file);
        Some(Arc::new(Statistics {
            num_rows,
            total_byte_size: Precision::Absent,
            column_statistics,
        }))
    }

    /// The whole scan's statistics, for a schema of `columns` that starts with the data columns.
    pub fn total(&self, columns: usize, bytes: u64) -> Statistics {
        let num_rows = sum(&self.stats.num_records);
        let mut column_statistics = vec![ColumnStatistics::new_unknown(); columns];
        for ((position, exact), stats) in self.columns.iter().zip(&self.stats.columns) {
            let column = &mut column_statistics[*position];
            column.null_count = sum(&stats.null_count);
            if *exact {
                let extreme =
                    |bounds, pick: fn(&Precision<ScalarValue>, &Precision<ScalarValue>) -> _| {
                        (0..self.files)
                            .map(|file| scalar(bounds, file))
                            .reduce(|a, b| pick(&a, &b))
                            .unwrap_or_default()
                    };
                column.min_value = extreme(&stats.min, Precision::<ScalarValue>::min);
                column.max_value = extreme(&stats.max, Precision::<ScalarValue>::max);
            }
            if !self.is_tight {
                *column = column.clone().to_inexact();
            }
        }
        Statistics {
            num_rows,
            total_byte_size: Precision::Inexact(bytes as usize),
            column_statistics,
        }
    }
}
