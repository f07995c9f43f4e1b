//! What a change reads and what it copies. Bytes that must not be decoded are first spoiled.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use bytes::Bytes;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use serde_json::json;

use crate::support::{Scratch, batch};

const SPOILED: u8 = 0xA5;
const ID: usize = 0;
const NOTE: usize = 2;

/// One file of three row groups, in the order of `id` and of `code`.
async fn table(vectors: bool) -> Scratch {
    Scratch::after(&format!(
        "CREATE TABLE $t TBLPROPERTIES (delta.enableDeletionVectors = {vectors}) AS
         SELECT id, id % 10 AS v, 'note ' || id AS note, 'c' || (id + 1000000) AS code
         FROM range(270000) ORDER BY 1"
    ))
    .await
}

fn data_file(t: &Scratch, version: u64) -> (PathBuf, ParquetMetaData) {
    let path = t.path.join(t.action(version, "add")["path"].as_str().unwrap());
    let reader = ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Required);
    let footer = reader.parse_and_finish(&Bytes::from(fs::read(&path).unwrap())).unwrap();
    (path, footer)
}

fn chunk(footer: &ParquetMetaData, group: usize, column: usize) -> Range<usize> {
    let (start, length) = footer.row_group(group).column(column).byte_range();
    start as usize..(start + length) as usize
}

fn spoil(path: &PathBuf, ranges: impl IntoIterator<Item = Range<usize>>) {
    let mut bytes = fs::read(path).unwrap();
    ranges.into_iter().for_each(|range| bytes[range].fill(SPOILED));
    fs::write(path, bytes).unwrap();
}

fn is_spoiled(t: &Scratch, version: u64, group: usize, column: usize) -> bool {
    let (path, footer) = data_file(t, version);
    fs::read(path).unwrap()[chunk(&footer, group, column)].iter().all(|byte| *byte == SPOILED)
}

#[tokio::test]
async fn untouched_row_groups_and_columns_are_copied_as_bytes() {
    let t = table(false).await;
    let (path, footer) = data_file(&t, 0);
    spoil(&path, [0, 2].map(|group| chunk(&footer, group, NOTE)));

    let report = t.reopen().update("id % 1000 = 0").set("v = v + 100").await.unwrap();
    assert_eq!((report.rows_updated, report.rows_copied), (270, 269_730));
    t.reopen().delete("id = 140001").await.unwrap();
    assert!(is_spoiled(&t, 2, 0, NOTE) && is_spoiled(&t, 2, 2, NOTE));
    assert_eq!(
        t.sql("SELECT count(id), max(v), sum(v) FROM $t").await.unwrap(),
        ["269999|100|1241999"]
    );
    assert_eq!(
        t.sql("SELECT note FROM $t WHERE id IN (140001, 140002)").await.unwrap(),
        ["note 140002"]
    );
    assert_eq!(
        t.files_for("v > 100 OR code < 'c1'").await,
        0,
        "the statistics cover copied and new columns"
    );
}

#[tokio::test]
async fn a_vector_needs_only_the_columns_and_the_pages_that_may_match() {
    for (key, column) in [("id", ID), ("code", 3)] {
        let t = table(true).await;
        let (path, footer) = data_file(&t, 0);
        let others = (0..3).flat_map(|group| (0..4).map(move |other| (group, other)));
        spoil(
            &path,
            others
                .filter(|(group, other)| *other != column || *group == 1)
                .map(|(g, c)| chunk(&footer, g, c)),
        );
        let pages = footer.page_index_for_row_group(0).page_locations(column).unwrap().clone();
        spoil(
            &path,
            pages[2..].iter().map(|page| {
                page.offset as usize..(page.offset + page.compressed_page_size as i64) as usize
            }),
        );

        // Too many to be listed in a filter, and so far apart that their range rules nothing out.
        let rows = (0..500)
            .chain(269_500..270_000)
            .map(|id| json!([id, 0, "new", format!("c{}", id + 1_000_000)]));
        let source = batch("id LONG, v LONG, note STRING, code STRING", rows.collect());
        assert_eq!(
            t.reopen().merge(source).on([key]).update_all().await.unwrap().rows_updated,
            1000
        );
    }
}

#[tokio::test]
async fn keys_rule_out_partitions_and_files() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, k STRING) PARTITIONED BY (k); INSERT INTO $t VALUES (1, 'a'), (5, 'b'), (9, 'c')").await;
    let unwanted = t.stored_files().into_iter().find(|file| file.to_str().unwrap().contains("k=b"));
    fs::remove_file(unwanted.unwrap()).unwrap();
    for on in
        ["t.id = s.id", "s.k = t.k AND t.id + 0 = s.id", "t.id + 0 = s.id AND t.k IN ('a', 'c')"]
    {
        let statement = format!(
            "MERGE INTO $t t USING (VALUES (1, 'a'), (9, 'c')) s(id, k) ON {on} WHEN MATCHED THEN UPDATE SET *"
        );
        assert!(t.sql(&statement).await.unwrap()[0].contains("|true|2|2|"), "{on}");
    }
}

#[tokio::test]
async fn a_long_partition_value_is_not_repeated_for_each_row() {
    // 3,000 bytes in each of 800,000 rows would overflow the offsets of one array.
    let script =
        "CREATE TABLE $t PARTITIONED BY (k) AS SELECT id, repeat('x', 3000) AS k FROM range(1)";
    let t = Scratch::after(script).await;
    t.sql("CREATE TABLE $u AS SELECT id FROM range(800000)").await.unwrap();
    let other = lakebed::Table::open(t.path.with_file_name("u")).await.unwrap();
    let mut add =
        json!(other.snapshot().await.unwrap().scan().plan().await.unwrap().splits[0].file);
    (add["path"], add["partitionValues"]) = (
        json!(format!(
            "{}/{}",
            t.path.with_file_name("u").display(),
            add["path"].as_str().unwrap()
        )),
        json!({"k": "x".repeat(3000)}),
    );
    t.put_commit(1, &[json!({"add": add})]);
    assert_eq!(
        t.reopen().delete("id % 2 = 1 OR k = CAST(id AS STRING)").await.unwrap().rows_deleted,
        400_000
    );
}
