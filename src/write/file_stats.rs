//! A file's statistics for the log, drawn from its Parquet footer.

use std::collections::HashMap;

use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

use crate::format::schema::{DataType, Leaf};
use crate::format::stats_json::{self, ColumnSummary};
use crate::format::value::Value;

/// The columns that get statistics, each with its position among the file's leaf columns.
pub(crate) struct StatsColumns(Vec<(Leaf, usize)>);

impl StatsColumns {
    pub fn new(leaves: &[Leaf], schema: &SchemaDescriptor) -> Self {
        let positions: HashMap<_, _> =
            schema.columns().iter().zip(0..).map(|(c, at)| (c.path().parts(), at)).collect();
        Self(
            leaves
                .iter()
                .filter_map(|leaf| Some((leaf.clone(), *positions.get(&leaf.stored_path[..])?)))
                .collect(),
        )
    }

    pub fn json(&self, footer: &ParquetMetaData) -> String {
        let summaries = self
            .0
            .iter()
            .map(|(leaf, position)| (leaf, summarize(footer, *position, &leaf.data_type)));
        stats_json::write(footer.file_metadata().num_rows() as u64, summaries)
    }
}

fn summarize(footer: &ParquetMetaData, position: usize, data_type: &DataType) -> ColumnSummary {
    let (mut null_count, mut nan_count, mut ranges) = (Some(0), Some(0), Vec::new());
    for group in footer.row_groups() {
        let Some(statistics) = group.column(position).statistics() else {
            return ColumnSummary::default();
        };
        null_count = null_count.zip(statistics.null_count_opt()).map(|(sum, nulls)| sum + nulls);
        if statistics.null_count_opt() != Some(group.num_rows() as u64) {
            nan_count = nan_count.zip(statistics.nan_count_opt()).map(|(sum, nans)| sum + nans);
            ranges.push(range(statistics, data_type, group.column(position).column_descr()));
        }
    }
    let widen = |(min, max), (low, high)| {
        (if low < min { low } else { min }, if high > max { high } else { max })
    };
    let ranges: Option<Vec<(Value, Value)>> = ranges.into_iter().collect();
    // NaN is above every number, and JSON cannot say so.
    let bounded = !data_type.is_float() || nan_count == Some(0);
    let (min, max) =
        ranges.filter(|_| bounded).and_then(|ranges| ranges.into_iter().reduce(widen)).unzip();
    ColumnSummary { min, max, null_count, nan_count }
}

fn range(
    statistics: &Statistics,
    data_type: &DataType,
    column: &ColumnDescriptor,
) -> Option<(Value, Value)> {
    // Both are only in other writers' files. Their old bounds compared bytes as signed.
    let is_in_millis = column.converted_type() == ConvertedType::TIMESTAMP_MILLIS
        || matches!(column.logical_type_ref(), Some(LogicalType::Timestamp(time)) if time.unit == TimeUnit::MILLIS);
    let is_bytes =
        matches!(statistics, Statistics::ByteArray(_) | Statistics::FixedLenByteArray(_));
    if is_bytes && statistics.is_min_max_deprecated() {
        return None;
    }
    let micros = |number: i128| (number as i64).checked_mul(if is_in_millis { 1000 } else { 1 });
    let integer = |number: i128| {
        Some(match data_type {
            DataType::Decimal { scale, .. } => Value::Decimal { unscaled: number, scale: *scale },
            DataType::Date => Value::Date(number as i32),
            DataType::Timestamp => Value::Timestamp(micros(number)?),
            DataType::TimestampNtz => Value::TimestampNtz(micros(number)?),
            _ => Value::Long(number as i64),
        })
    };
    let value = |bytes: &[u8]| match statistics {
        Statistics::Int32(_) => integer(i32::from_le_bytes(bytes.try_into().ok()?).into()),
        Statistics::Int64(_) => integer(i64::from_le_bytes(bytes.try_into().ok()?).into()),
        Statistics::Float(_) => Some(Value::Float(f32::from_le_bytes(bytes.try_into().ok()?))),
        Statistics::Double(_) => Some(Value::Double(f64::from_le_bytes(bytes.try_into().ok()?))),
        Statistics::ByteArray(_) if *data_type == DataType::String => {
            std::str::from_utf8(bytes).ok().map(Value::from)
        }
        Statistics::FixedLenByteArray(_) => {
            let sign = i128::from(*bytes.first()? as i8) >> 7;
            integer(bytes.iter().fold(sign, |number, byte| number << 8 | i128::from(*byte)))
        }
        _ => None,
    };
    value(statistics.min_bytes_opt()?).zip(value(statistics.max_bytes_opt()?))
}
