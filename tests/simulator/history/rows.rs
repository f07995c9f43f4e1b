//! Rows to and from Arrow, and a reader of scan plans that needs no engine.

use std::sync::Arc;

use lakebed::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use lakebed::arrow::datatypes::Int64Type;
use lakebed::object_store::path::Path;
use lakebed::object_store::{ObjectStore, ObjectStoreExt};
use lakebed::{DataFile, Result, Snapshot, Split};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::LOCATION;
use super::statement::{COLUMNS, Row};

pub fn batch(rows: &[Row]) -> RecordBatch {
    let column = |at: usize| {
        Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row[at]))) as ArrayRef
    };
    RecordBatch::try_from_iter_with_nullable((0..3).map(|at| (COLUMNS[at], column(at), true)))
        .unwrap()
}

#[cfg(feature = "engine")]
pub fn of_batch(batch: &RecordBatch) -> impl Iterator<Item = Row> {
    (0..batch.num_rows())
        .map(|row| COLUMNS.map(|name| batch[name].as_primitive::<Int64Type>().value(row)))
}

/// With those that its deletion vector marks.
pub async fn stored(
    store: &dyn ObjectStore,
    snapshot: &Snapshot,
    file: &DataFile,
) -> Result<Vec<Row>> {
    let path = Path::parse(format!("{LOCATION}/{}", file.decoded_path())).unwrap();
    let (bytes, mut rows) = (store.get(&path).await?.bytes().await?, Vec::new());
    let names = COLUMNS.map(|name| snapshot.schema().field(name).unwrap().stored_name());
    for batch in ParquetRecordBatchReader::try_new(bytes, 1024)? {
        let batch = batch?;
        let value = |name: &str, row| match file.partition_values.get(name) {
            Some(text) => text.as_ref().unwrap().parse().unwrap(),
            None => batch[name].as_primitive::<Int64Type>().value(row),
        };
        rows.extend((0..batch.num_rows()).map(|row| names.map(|name| value(name, row))));
    }
    Ok(rows)
}

pub async fn without_deleted(
    rows: &[Row],
    snapshot: &Snapshot,
    file: &DataFile,
) -> Result<Vec<Row>> {
    let deleted = snapshot.deleted_rows(file).await?;
    Ok((0..).zip(rows).filter(|(at, _)| !deleted.contains(at)).map(|(_, row)| *row).collect())
}

/// Sorted.
pub async fn live(
    store: &dyn ObjectStore,
    snapshot: &Snapshot,
    splits: &[Split],
) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for Split { file, .. } in splits {
        rows.extend(without_deleted(&stored(store, snapshot, file).await?, snapshot, file).await?);
    }
    rows.sort_unstable();
    Ok(rows)
}
