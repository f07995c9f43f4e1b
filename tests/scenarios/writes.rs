//! Save modes, file layout and bounded memory.

use std::sync::Arc;

use futures::stream;
use lakebed::arrow::array::{
    Int32Array, Int64Array, RecordBatch, RecordBatchIterator, StringArray,
};
use lakebed::{Error, ErrorKind, Options, SaveMode, Source, Table};
use serde_json::json;

use crate::support::{Scratch, assert_fails, batch, columns, lines, sorted};

/// Rows in scattered order of `id`, with `k = partition(id)`.
fn scattered(rows: i64, partition: fn(i64) -> i32) -> RecordBatch {
    let ids = || (0..rows).map(|row| row * 7919 % rows);
    columns([
        ("id", Arc::new(Int64Array::from_iter_values(ids()))),
        ("k", Arc::new(Int32Array::from_iter_values(ids().map(partition)))),
        (
            "note",
            Arc::new(StringArray::from_iter_values(
                ids().map(|id| format!("{:040x}", id * 0x9E37_79B9)),
            )),
        ),
    ])
}

fn in_batches(rows: &RecordBatch, size: usize) -> Vec<RecordBatch> {
    (0..rows.num_rows())
        .step_by(size)
        .map(|start| rows.slice(start, size.min(rows.num_rows() - start)))
        .collect()
}

async fn rows_per_file(t: &Scratch) -> Vec<u64> {
    t.table
        .snapshot()
        .await
        .unwrap()
        .scan()
        .plan()
        .await
        .unwrap()
        .splits
        .iter()
        .map(|split| split.num_records().unwrap())
        .collect()
}

#[tokio::test]
async fn the_four_save_modes() {
    let t = Scratch::new();
    let write = |id: i64, mode| t.table.write(batch("id LONG", json!([[id]]))).mode(mode);
    write(1, SaveMode::Ignore).await.unwrap();
    assert_fails(write(2, SaveMode::ErrorIfExists).await, ErrorKind::AlreadyExists, &["append"]);
    assert!(!write(3, SaveMode::Ignore).await.unwrap().committed);
    write(4, SaveMode::Append).await.unwrap();
    assert_eq!(t.rows().await, ["1", "4"]);
    let report = write(5, SaveMode::Overwrite).await.unwrap();
    assert_eq!(
        (report.version, report.rows, report.files_added, report.files_removed),
        (2, 1, 1, 2)
    );
    assert_eq!(t.rows().await, ["5"]);
    t.table.overwrite(Vec::new()).await.unwrap();
    assert!(t.rows().await.is_empty());
}

#[tokio::test]
async fn every_type_comes_back() {
    let ddl = "a BOOLEAN, b BYTE, c SHORT, d INT, e LONG, f FLOAT, g DOUBLE, h DECIMAL(1,0), i DECIMAL(18,2), j DECIMAL(38,10), k STRING,
               l BINARY, m DATE, n TIMESTAMP, o TIMESTAMP_NTZ, p ARRAY<STRUCT<x: ARRAY<INT>>>, q MAP<STRING, MAP<STRING, DATE>>, r STRUCT<s: STRUCT<t: STRING>>";
    let rows = batch(
        ddl,
        json!([
            [true, -128, -32768, i32::MIN, i64::MIN, -1.5, "-inf", "-9", "-9999999999999999.99", "-9999999999999999999999999999.9999999999", "",
             "", "0001-01-01", "0001-01-01T00:00:00Z", "1969-12-31T23:59:59.999999", [], {}, {"s": null}],
            [false, 127, 32767, i32::MAX, i64::MAX, "NaN", 5e-324, "9", "0.01", "0.0000000001", "héllo\u{0}😀",
             "00ff", "9999-12-31", "9999-12-31T23:59:59.999999Z", "2027-01-02T03:04:05", [null, {"x": [1, null]}], {"a": {"b": null}, "c": null}, {"s": {"t": "u"}}],
            [],
        ]),
    );
    let t = Scratch::new();
    t.table.append(rows.clone()).await.unwrap();
    t.table.checkpoint().await.unwrap();
    let read = t.reopen().read().collect().await.unwrap();
    assert_eq!((read[0].schema(), lines(&read)), (rows.schema(), lines(&[rows])));
}

#[tokio::test]
async fn dynamic_overwrite_replaces_only_the_partitions_in_the_data() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, a INT, b STRING) PARTITIONED BY (a, b); INSERT INTO $t VALUES (1, 1, 'x'), (2, 1, 'y'), (3, 2, 'x'), (4, 2, NULL)").await;
    let replace = |rows| {
        t.table
            .overwrite(batch("id LONG, a INT, b STRING", rows))
            .option("partitionOverwriteMode", "DYNAMIC")
            .unwrap()
    };
    replace(json!([[5, 1, "x"], [6, 2, null], [7, 3, "y"]])).await.unwrap();
    replace(json!([])).await.unwrap();
    assert_eq!(t.rows().await, ["2|1|y", "3|2|x", "5|1|x", "6|2|NULL", "7|3|y"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn files_end_at_the_row_limit_or_the_target_size() {
    let t = Scratch::new();
    t.table
        .overwrite(in_batches(&scattered(2500, |_| 0), 333))
        .max_records_per_file(1000)
        .await
        .unwrap();
    assert_eq!(rows_per_file(&t).await, [1000, 1000, 500]);

    t.table.overwrite(scattered(60_000, |_| 0)).target_file_size(128 << 10).await.unwrap();
    let splits = t.table.snapshot().await.unwrap().scan().plan().await.unwrap().splits;
    let sizes: Vec<_> = splits.iter().map(|split| split.file.size >> 10).collect();
    assert!(
        sizes.len() > 3
            && sizes[..sizes.len() - 1].iter().all(|kilobytes| (128..192).contains(kilobytes)),
        "{sizes:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn sorting_spills_and_gives_each_file_its_own_range() {
    let t = Scratch::with_options(Options::default().sync(false).memory_limit(16 << 20));
    let rows = in_batches(&scattered(200_000, |id| (id % 2) as i32), 4096);
    t.table
        .write(rows)
        .partition_by(["k"])
        .sort_by(["id"])
        .max_records_per_file(25_000)
        .await
        .unwrap();
    assert_eq!(rows_per_file(&t).await, [25_000; 8]);
    assert_eq!(t.files_for("id BETWEEN 60000 AND 90000").await, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn many_partitions_under_a_small_memory_limit_get_one_file_each() {
    // One partition is large enough to be written as it comes, and the others are spilled.
    let rows = scattered(120_000, |id| if id % 2 == 0 { -1 } else { (id / 2 % 1500) as i32 });
    let t = Scratch::with_options(Options::default().sync(false).memory_limit(4 << 20));
    let report = t.table.write(in_batches(&rows, 1000)).partition_by(["k"]).await.unwrap();
    assert_eq!(report.files_added, 1501);
    assert_eq!(t.rows().await, sorted(&[rows]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_source_that_fails_midway_commits_nothing_and_leaves_no_file() {
    let t = Scratch::new();
    let rows = scattered(5000, |id| (id % 3) as i32);
    let batches =
        [Ok(rows.clone()), Ok(rows.clone()), Err(Error::new(ErrorKind::Io, "the feed broke"))];
    let write = t
        .table
        .write(Source::from_stream(rows.schema(), stream::iter(batches)))
        .max_records_per_file(100);
    assert_fails(write.await, ErrorKind::Io, &["the feed broke"]);
    assert!(!t.table.exists().await.unwrap() && t.stored_files().is_empty());
}

#[tokio::test]
async fn a_blocking_reader_of_single_rows_is_a_source() {
    let (t, rows) = (Scratch::new(), scattered(1000, |_| 0));
    let reader = RecordBatchIterator::new(in_batches(&rows, 1).into_iter().map(Ok), rows.schema());
    t.table.write(Source::from_reader(reader)).await.unwrap();
    assert_eq!(lines(&t.table.read().collect().await.unwrap()), lines(&[rows]));
}

#[tokio::test]
async fn a_location_is_text_whatever_it_spells() {
    let t = Scratch::new();
    let path = t.directory.path().join("a b/100%25 é#1?/../x=1 [*]");
    Table::at(&path, Options::default())
        .unwrap()
        .append(batch("id LONG, k STRING", json!([[1, "%"]])))
        .partition_by(["k"])
        .await
        .unwrap();
    assert!(t.directory.path().join("a b/x=1 [*]/_delta_log").is_dir());
    let url = Table::open(&path)
        .await
        .unwrap()
        .snapshot()
        .await
        .unwrap()
        .scan()
        .plan()
        .await
        .unwrap()
        .table_url;
    assert_eq!(sorted(&Table::open(url).await.unwrap().read().collect().await.unwrap()), ["1|%"]);
    assert_fails(Table::open("hdfs://cluster/t").await, ErrorKind::Unsupported, &["hdfs"]);
}

#[tokio::test]
async fn partition_columns_must_leave_something_to_store() {
    let t = Scratch::new();
    assert_fails(
        t.sql("CREATE TABLE $t (a INT) PARTITIONED BY (a)").await,
        ErrorKind::InvalidInput,
        &["every column"],
    );
    assert_fails(
        t.sql("CREATE TABLE $t (a INT, b ARRAY<INT>) PARTITIONED BY (b)").await,
        ErrorKind::InvalidInput,
        &["'b'"],
    );
    assert_fails(
        t.sql("CREATE TABLE $t (a INT, b INT) PARTITIONED BY (c)").await,
        ErrorKind::InvalidInput,
        &["'c'"],
    );
}
