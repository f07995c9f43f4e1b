//! What the planner and the table provider skip.

use bytes::Bytes;
use lakebed::datafusion::prelude::SessionContext;
use lakebed::{ErrorKind, Predicate, PruningMethod, ScanPlan, col};
use parquet::file::metadata::ParquetMetaDataReader;
use serde_json::{Value as Json, json};

use crate::support::{Scratch, assert_fails, batch, lines};

/// Six files: ids 0-9, 10-19 and so on, two to a day. The last has only NULL names.
async fn six_files() -> Scratch {
    let t = Scratch::new();
    let row = |id: i64| json!([id, format!("2027-01-0{}", 1 + id / 20), (id < 50).then(|| format!("{}-{id}", char::from(b'a' + id as u8 / 10))), {"x": id * 2}]);
    let rows = batch(
        "id INT, day DATE, name STRING, s STRUCT<x: LONG>",
        (0..60).map(row).collect::<Json>(),
    );
    t.table.write(rows).partition_by(["day"]).max_records_per_file(10).await.unwrap();
    t
}

#[tokio::test]
async fn each_kind_of_predicate_skips_files_with_and_without_sql() {
    let t = six_files().await;
    let cases: Vec<(Predicate, &str, usize)> = vec![
        (col("day").eq("2027-01-02"), "day = '2027-01-02'", 2),
        (col("id").eq(15), "15 = id", 1),
        (col("id").lt(10), "id < 10", 1),
        (col("id").lt_eq(10), "id <= 10", 2),
        (col("id").gt(49), "id > 49", 1),
        (col("id").gt_eq(25).and(col("id").lt_eq(35)), "id BETWEEN 25 AND 35", 2),
        (col("id").is_in([1, 2, 3, 55, 99]), "id IN (1, 2, 3, 55, 99)", 2),
        (col("id").eq(5_000_000_000i64).and(col("id").lt(0)), "id = 5000000000 AND id < 0", 0),
        (col("name").is_null(), "name IS NULL", 1),
        (col("name").is_not_null(), "name IS NOT NULL", 5),
        (col("name").starts_with("c-"), "name LIKE 'c-%'", 1),
        (col("name").starts_with("c-"), "starts_with(name, 'c-')", 1),
        (!col("name").starts_with("c-"), "name NOT LIKE 'c-%'", 4),
        (col("s").field("x").gt(99), "s.x > 99", 1),
        (col("id").lt(5).or(col("day").gt("2027-01-02")), "id < 5 OR day > '2027-01-02'", 3),
        (!col("id").gt_eq(10).and(col("id").lt(50)), "NOT (id >= 10 AND id < 50)", 2),
    ];
    for _ in 0..2 {
        let snapshot = t.reopen().snapshot().await.unwrap();
        for (predicate, sql, files) in &cases {
            assert_eq!(
                snapshot.scan().filter(predicate.clone()).plan().await.unwrap().splits.len(),
                *files,
                "{predicate}"
            );
            assert_eq!(t.files_for(sql).await, *files, "{sql}");
        }
        t.table.checkpoint().await.unwrap();
    }
}

#[tokio::test]
async fn any_deterministic_expression_on_partition_columns_prunes() {
    let t = six_files().await;
    assert_eq!(t.files_for("extract(day FROM day) % 2 = 0").await, 2);
    assert_eq!(t.files_for("CAST(day AS STRING) LIKE '%3' OR id = 1").await, 3);
    assert_eq!(t.files_for("extract(day FROM day) > random() * 100").await, 6);
    assert_eq!(
        t.sql("SELECT count(*) FROM $t WHERE day = (SELECT max(day) FROM $t)").await.unwrap(),
        ["20"]
    );
}

#[tokio::test]
async fn a_plan_counts_each_step_and_serializes() {
    let t = six_files().await;
    let scan = t.table.snapshot().await.unwrap().scan().select(["NAME"]);
    let predicate =
        col("id").gt(45).and(Predicate::Opaque("f(id)".into())).and(col("day").gt("2027-01-01"));
    let plan = scan.clone().filter(predicate).plan().await.unwrap();
    let plan: ScanPlan = serde_json::from_str(&serde_json::to_string(&plan).unwrap()).unwrap();

    let steps: Vec<_> = plan
        .steps
        .iter()
        .map(|step| (step.method, step.condition.as_str(), step.files_skipped))
        .collect();
    assert_eq!(
        steps,
        [
            (PruningMethod::Partition, "day > '2027-01-01'", 2),
            (PruningMethod::Statistics, "id > 45", 2),
            (PruningMethod::None, "f(id)", 0)
        ]
    );
    assert_eq!((plan.table_files, plan.schema.to_string()), (6, "name string".into()));
    assert_eq!(lines(&[plan.partition_values().unwrap()]), ["2027-01-03", "2027-01-03"]);
    assert_fails(
        scan.clone().filter(col("day").eq("soon")).plan().await,
        ErrorKind::InvalidInput,
        &["'day'", "soon"],
    );
    assert_fails(
        scan.filter(col("day").eq(true)).plan().await,
        ErrorKind::InvalidInput,
        &["'day'", "boolean"],
    );
}

#[tokio::test]
async fn counts_come_from_the_log_and_a_limit_opens_only_the_files_that_it_needs() {
    let t = six_files().await;
    let splits = t.table.snapshot().await.unwrap().scan().plan().await.unwrap().splits;
    splits[2..]
        .iter()
        .for_each(|split| std::fs::remove_file(t.path.join(split.file.decoded_path())).unwrap());
    assert_eq!(t.sql("SELECT count(*), count(name), max(id) FROM $t").await.unwrap(), ["60|50|59"]);
    assert_eq!(t.sql("SELECT count(*) FROM $t WHERE day > '2027-01-01'").await.unwrap(), ["40"]);
    assert_eq!(t.sql("SELECT id FROM $t LIMIT 15").await.unwrap().len(), 15);
    assert_eq!(
        t.sql("SELECT count(*) FROM (SELECT * FROM $t LIMIT 12 OFFSET 3)").await.unwrap(),
        ["12"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_joins_dynamic_filter_skips_files_unopened_in_your_own_session() {
    let t = six_files().await;
    let splits = t
        .table
        .snapshot()
        .await
        .unwrap()
        .scan()
        .filter(col("id").gt(19))
        .plan()
        .await
        .unwrap()
        .splits;
    splits
        .iter()
        .for_each(|split| std::fs::remove_file(t.path.join(split.file.decoded_path())).unwrap());
    let context = SessionContext::new();
    context.register_table("t", t.table.provider().await.unwrap()).unwrap();
    context.register_batch("wanted", batch("id INT", json!([[3], [12]]))).unwrap();
    let rows = context
        .sql("SELECT name FROM wanted JOIN t USING (id) ORDER BY 1")
        .await
        .unwrap()
        .collect()
        .await
        .unwrap();
    assert_eq!(lines(&rows), ["a-3", "b-12"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lookup_reads_one_page_of_one_row_group() {
    let t = Scratch::new();
    let row = |id: i64| json!([id, id * 7919 % 100_003]);
    t.table.write(batch("id LONG, v LONG", (0..200_000).map(row).collect::<Json>())).await.unwrap();
    let plan = t.sql("EXPLAIN ANALYZE SELECT v FROM $t WHERE id = 150000").await.unwrap().concat();
    assert!(plan.contains("row_groups_pruned_statistics=2 total → 1 matched"), "{plan}");
    assert!(plan.contains("page_index_pages_pruned=9 total → 1 matched"), "{plan}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_part_of_a_page_index_costs_no_row() {
    let script = "CREATE TABLE $t $p AS SELECT id, id * 2 AS v FROM range(50000) ORDER BY id";
    for (leaf, are_bounds) in [(0, true), (0, false), (1, true), (1, false)] {
        for t in Scratch::both_ways(script).await {
            let path = &t.stored_files()[0];
            let mut bytes = std::fs::read(path).unwrap();
            let footer = ParquetMetaDataReader::new().parse_and_finish(&Bytes::from(bytes.clone()));
            let chunk = footer.unwrap().row_group(0).column(leaf).clone();
            let part = match are_bounds {
                true => chunk.column_index_range().unwrap(),
                false => chunk.offset_index_range().unwrap(),
            };
            bytes[part.start as usize..part.end as usize].fill(0xff);
            std::fs::write(path, bytes).unwrap();

            assert_eq!(t.sql("SELECT v FROM $t WHERE id = 30000").await.unwrap(), ["60000"]);
            assert_eq!(t.sql("SELECT id FROM $t WHERE v = 90000").await.unwrap(), ["45000"]);
            t.sql("UPDATE $t SET v = -1 WHERE id = 30000").await.unwrap();
            t.sql("DELETE FROM $t WHERE v = 90000").await.unwrap();
            let totals = t.sql("SELECT count(v), sum(id), sum(v) FROM $t").await.unwrap();
            assert_eq!(totals, ["49999|1249930000|2499799999"]);
        }
    }
}
