//! A table's size, and the ranges and numbers of its columns' values. They only guide, so they may be off.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType as ArrowType, Int64Type};
use parquet::file::metadata::ColumnChunkMetaData;

use crate::engine::file_reader::DataFileReader;
use crate::error::Result;
use crate::format::action::DataFile;
use crate::format::schema::{DataType, Leaf};
use crate::format::stats::NullCounts;
use crate::format::stats_json;
use crate::log::replay::Totals;
use crate::log::snapshot::Snapshot;

/// Past this, listing the files may take longer than a query that prunes them.
const MAX_FILES: u64 = 50_000;
const SAMPLE_FILES: usize = 500;
/// A row group whose values repeat this often has hardly missed any.
const MIN_REPEATS: u64 = 8;

#[derive(Debug)]
pub(in crate::engine) struct Facts {
    pub(super) rows: f64,
    /// Of whole numbers and dates, by the column's name.
    pub(super) ranges: HashMap<String, (f64, f64)>,
    pub distinct: HashMap<String, f64>,
}

impl Facts {
    pub async fn of(table: &Snapshot) -> Result<Option<Self>> {
        let Totals { rows: Some(rows), files: ..=MAX_FILES, .. } = table.totals().await? else {
            return Ok(None);
        };
        let fields = table.definition().data_schema.fields.iter();
        let is_counted =
            |data_type: &DataType| data_type.is_integer() || *data_type == DataType::Date;
        let leaves: Vec<_> =
            fields.filter(|field| is_counted(&field.data_type)).map(Leaf::of_column).collect();
        let files = table.live_files().await?;
        let sample = files.iter().step_by(files.len().div_ceil(SAMPLE_FILES).max(1));
        let stats = stats_json::parse(
            sample.map(|file| file.stats.as_deref()),
            &leaves,
            NullCounts::Everywhere,
        );
        let mut ranges = HashMap::new();
        for (leaf, bounds) in leaves.iter().zip(&stats.columns) {
            let (low, high) =
                (cast(&bounds.min, &ArrowType::Int64)?, cast(&bounds.max, &ArrowType::Int64)?);
            let range =
                min(low.as_primitive::<Int64Type>()).zip(max(high.as_primitive::<Int64Type>()));
            ranges
                .extend(range.map(|(low, high)| (leaf.path[0].clone(), (low as f64, high as f64))));
        }
        // A file that cannot be read is an error only if the query needs it.
        let distinct = distinct_counts(table, &files).await.unwrap_or_default();
        Ok(Some(Self { rows: rows as f64, ranges, distinct }))
    }
}

/// What the first and the last row group record, for the columns where that seems true of the table.
async fn distinct_counts(
    table: &Snapshot,
    files: &[Arc<DataFile>],
) -> Result<HashMap<String, f64>> {
    let Some((first, last)) = files.first().zip(files.last()) else { return Ok(HashMap::new()) };
    let footer = async |file| {
        DataFileReader::of(table.storage(), file)?.footer_for(table.definition()).await
    };
    let (start, end) = match files.len() {
        1 => footer(first).await.map(|only| (only.clone(), only))?,
        _ => futures::try_join!(footer(first), footer(last))?,
    };
    let is_whole_table = files.len() == 1 && start.num_row_groups() == 1;
    let count = |(a, b): (&ColumnChunkMetaData, &ColumnChunkMetaData)| {
        let [name] = a.column_path().parts() else { return None };
        let (own, other) = (a.statistics()?, b.statistics()?);
        let count = own.distinct_count_opt()?.max(other.distinct_count_opt()?);
        let are_alike = a.column_path() == b.column_path()
            && (own.min_bytes_opt(), own.max_bytes_opt())
                == (other.min_bytes_opt(), other.max_bytes_opt());
        let has_seen_all = are_alike && count <= a.num_values() as u64 / MIN_REPEATS;
        (is_whole_table || has_seen_all).then(|| (name.clone(), count as f64))
    };
    let groups = start.row_groups().first().into_iter().zip(end.row_groups().last());
    Ok(groups.flat_map(|(a, b)| a.columns().iter().zip(b.columns())).filter_map(count).collect())
}
