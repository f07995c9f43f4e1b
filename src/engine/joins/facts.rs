//! A table's size and the ranges of its whole numbers and dates. They only guide, so they may be off.

use arrow::array::AsArray;
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType as ArrowType, Int64Type};

use crate::error::Result;
use crate::format::schema::{DataType, Leaf};
use crate::format::stats::NullCounts;
use crate::format::stats_json;
use crate::log::replay::Totals;
use crate::log::snapshot::Snapshot;

/// Past this, listing the files may take longer than a query that prunes them.
const MAX_FILES: u64 = 50_000;
const SAMPLE_FILES: usize = 500;

#[derive(Debug)]
pub(in crate::engine) struct Facts {
    pub(super) rows: f64,
    /// By the column's name.
    pub(super) ranges: Vec<(String, (f64, f64))>,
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
        let mut ranges = Vec::new();
        for (leaf, bounds) in leaves.iter().zip(&stats.columns) {
            let (low, high) =
                (cast(&bounds.min, &ArrowType::Int64)?, cast(&bounds.max, &ArrowType::Int64)?);
            let range =
                min(low.as_primitive::<Int64Type>()).zip(max(high.as_primitive::<Int64Type>()));
            ranges
                .extend(range.map(|(low, high)| (leaf.path[0].clone(), (low as f64, high as f64))));
        }
        Ok(Some(Self { rows: rows as f64, ranges }))
    }
}
