//! Upserts.

use std::collections::BTreeMap;

use lakebed::{ErrorKind, Result};
use serde_json::{Value as Json, json};

use crate::support::{Scratch, assert_fails, batch, sorted};

const DDL: &str = "id LONG, v STRING";

async fn upsert(t: &Scratch, source: Json) -> Result<lakebed::ChangeReport> {
    t.table.merge(batch(DDL, source)).on(["id"]).update_all().insert_all().await
}

#[tokio::test]
async fn only_files_with_a_match_are_rewritten() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, v STRING); INSERT INTO $t VALUES (1, 'a'), (3, 'a'); INSERT INTO $t VALUES (10, 'a'), (30, 'a')").await;
    let report = upsert(&t, json!([[3, "b"], [20, "b"]])).await.unwrap();
    assert_eq!(
        (report.rows_updated, report.rows_inserted, report.rows_copied, report.files_removed),
        (1, 1, 1, 1)
    );
    assert_eq!(t.rows().await, ["10|a", "1|a", "20|b", "30|a", "3|b"]);
    assert!(!upsert(&t, json!([])).await.unwrap().committed);
}

#[tokio::test]
async fn each_clause_works_alone() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, v STRING); INSERT INTO $t VALUES (1, 'old')")
        .await;
    t.table
        .merge(batch(DDL, json!([[1, "x"], [1, "y"], [2, "new"]])))
        .on(["id"])
        .insert_all()
        .await
        .unwrap();
    t.table
        .merge(batch(DDL, json!([[2, "updated"], [3, "ignored"]])))
        .on(["id"])
        .update_all()
        .await
        .unwrap();
    assert_eq!(t.rows().await, ["1|old", "2|updated"]);
}

#[tokio::test]
async fn two_source_rows_for_one_target_row_name_the_key() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG, v STRING); INSERT INTO $t VALUES (7, 'a'), (8, 'a'), (8, 'b')",
    )
    .await;
    assert_fails(
        upsert(&t, json!([[7, "x"], [9, "y"], [7, "z"]])).await,
        ErrorKind::InvalidInput,
        &["id = 7", "rows 1 and 3"],
    );
    assert_eq!(upsert(&t, json!([[8, "both"]])).await.unwrap().rows_updated, 2);
    assert_eq!(t.rows().await, ["7|a", "8|both", "8|both"]);
}

#[tokio::test]
async fn a_key_with_one_value_fails_before_pairing_every_row_with_every_other() {
    let t = Scratch::after("CREATE TABLE $t AS SELECT id, 'x' AS v FROM range(200000)").await;
    let merge = t.table.merge(t.table.read().collect().await.unwrap()).on(["v"]).update_all();
    assert_fails(merge.await, ErrorKind::InvalidInput, &["v = x"]);
}

#[tokio::test]
async fn a_null_key_matches_nothing() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, v STRING) PARTITIONED BY (id); INSERT INTO $t VALUES (NULL, 'a'), (1, 'a')").await;
    upsert(&t, json!([[null, "b"], [1, "b"]])).await.unwrap();
    assert_eq!(t.rows().await, ["1|b", "NULL|a", "NULL|b"]);
}

#[tokio::test]
async fn keys_of_other_types_match_by_value() {
    let cases = [
        ("DOUBLE", json!("NaN"), json!("NaN")),
        ("DOUBLE", json!(-0.0), json!(0.0)),
        ("STRING", json!("é".repeat(100)), json!("é".repeat(100))),
        (
            "TIMESTAMP",
            json!("2024-01-01T00:00:00.000001Z"),
            json!("2024-01-01T01:00:00.000001+01:00"),
        ),
        (
            "DECIMAL(38,2)",
            json!("123456789012345678901234567890.12"),
            json!("123456789012345678901234567890.12"),
        ),
        ("BINARY", json!("00ff"), json!("00FF")),
        ("STRUCT<a: INT>", json!({"a": 1}), json!({"a": 1})),
    ];
    for (key_type, stored, given) in cases {
        let (t, ddl) = (Scratch::new(), format!("v LONG, key {key_type}"));
        t.table.append(batch(&ddl, json!([[1, stored]]))).await.unwrap();
        t.table
            .merge(batch(&ddl, json!([[2, given]])))
            .on(["key"])
            .update_all()
            .insert_all()
            .await
            .unwrap();
        assert_eq!(t.select("true").await, ["2"], "{key_type}");
    }
}

#[tokio::test]
async fn the_source_must_have_exactly_the_tables_columns() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, s STRUCT<a: INT, b: INT>)").await;
    let merge = |ddl: &str, key: &str| {
        t.table.merge(batch(ddl, json!([[1]]))).on([key]).update_all().insert_all()
    };
    assert_fails(merge("id LONG", "id").await, ErrorKind::InvalidInput, &["lacks the column 's'"]);
    assert_fails(
        merge("id LONG, s STRUCT<a: INT>", "id").await,
        ErrorKind::InvalidInput,
        &["'s.b'"],
    );
    assert_fails(
        merge("id LONG, s STRUCT<a: INT, b: INT>, op STRING", "id").await,
        ErrorKind::InvalidInput,
        &["'op'"],
    );
    assert_fails(
        merge("id LONG, s STRUCT<a: INT, b: INT>", "key").await,
        ErrorKind::InvalidInput,
        &["'key'"],
    );
    assert_fails(
        Scratch::new().table.merge(batch(DDL, json!([]))).on(["id"]).insert_all().await,
        ErrorKind::NotFound,
        &[],
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_table_merges_with_itself() {
    let t = Scratch::after("CREATE TABLE $t AS SELECT id, id % 7 AS v FROM range(150000)").await;
    let source = t.table.read().filter("id >= 20000").stream().await.unwrap();
    let report = t.table.merge(source).on(["id"]).update_all().insert_all().await.unwrap();
    assert_eq!(
        (report.rows_updated, report.rows_inserted, report.rows_copied),
        (130_000, 0, 20_000)
    );
    assert_eq!(
        t.sql("SELECT count(DISTINCT id), count(id) FROM $t WHERE v = id % 7").await.unwrap(),
        ["150000|150000"]
    );
}

#[tokio::test]
async fn random_upserts_agree_with_a_map() {
    let ddl = "a LONG, b STRING, k INT, v LONG";
    let t = Scratch::after(&format!(
        "CREATE TABLE $t ({ddl}) PARTITIONED BY (k) TBLPROPERTIES (delta.checkpointInterval = 4)"
    ))
    .await;
    let (mut random, mut model) = (fastrand::Rng::with_seed(7), BTreeMap::new());
    for round in 0..15 {
        let start = random.i64(0..60);
        let keys = (0..random.usize(1..20))
            .map(|_| (start + random.i64(0..15), random.char('x'..='y')))
            .collect::<Vec<_>>();
        // A row may move to another partition.
        let source: BTreeMap<_, _> = keys
            .into_iter()
            .map(|(a, b)| ((a, b), json!([a, b, random.i32(0..3), round])))
            .collect();
        let updated = source.keys().filter(|key| model.contains_key(*key)).count() as u64;
        let report = t
            .table
            .merge(batch(ddl, source.values().cloned().collect()))
            .on(["a", "b"])
            .update_all()
            .insert_all()
            .await
            .unwrap();
        model.extend(source);
        assert_eq!(report.rows_updated, updated);
        assert_eq!(
            t.rows().await,
            sorted(&[batch(ddl, model.values().cloned().collect())]),
            "round {round}"
        );
    }
}

#[tokio::test]
async fn a_key_is_compared_as_the_table_would_store_it() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG, v STRING); INSERT INTO $t VALUES (9007199254740993, 'kept')",
    )
    .await;
    let close = batch("id DOUBLE, v STRING", json!([[9007199254740992.0, "new"]]));
    t.table.merge(close).on(["id"]).update_all().insert_all().await.unwrap();
    assert_eq!(t.rows().await, ["9007199254740992|new", "9007199254740993|kept"]);

    let t = Scratch::after("CREATE TABLE $t (id LONG, v STRING) PARTITIONED BY (v)").await;
    for as_events in [false, false, true] {
        let merge =
            t.table.merge(batch(DDL, json!([[1, ""]]))).on(["id", "v"]).update_all().insert_all();
        if as_events { merge.delete_when("false") } else { merge }.await.unwrap();
        assert_eq!(t.rows().await, ["1|NULL"]);
    }
    let keyless =
        t.table.merge(batch(DDL, json!([]))).on(["id"]).insert_all().ignore_columns(["ID"]);
    assert_fails(keyless.await, ErrorKind::InvalidInput, &["key column 'id'"]);
}
