//! Partition values come back as they were written, whatever they spell.

use std::sync::Arc;

use lakebed::arrow::array::{BinaryArray, Int64Array};
use lakebed::{ErrorKind, col};
use serde_json::{Value as Json, json};

use crate::support::{Scratch, assert_fails, batch, columns, sorted};

#[tokio::test]
async fn awkward_strings_survive_two_writes_a_rewrite_and_a_checkpoint() {
    let long = "é".repeat(300);
    let values = [
        "a b",
        "a/b",
        "/x/",
        "%20",
        "a%2Fb",
        "a=b",
        "é?#",
        "a+b",
        "..",
        "__HIVE_DEFAULT_PARTITION__",
        "a\nb",
        "x#1",
        &long,
    ];
    let rows = |first: usize| {
        batch(
            "id LONG, k STRING",
            (first..).zip(values).map(|(id, k)| json!([id, k])).collect::<Json>(),
        )
    };
    let t = Scratch::new();
    t.table.append(rows(0)).partition_by(["k"]).await.unwrap();
    t.table.append(rows(100)).await.unwrap();
    t.table.merge(rows(0)).on(["id"]).update_all().await.unwrap();
    for _ in 0..2 {
        assert_eq!(t.rows().await, sorted(&[rows(0), rows(100)]));
        let snapshot = t.reopen().snapshot().await.unwrap();
        for value in values {
            let plan = snapshot.scan().filter(col("k").eq(value)).plan().await.unwrap();
            assert_eq!(sorted(&[plan.partition_values().unwrap()]), [value, value]);
            assert!(
                plan.splits.iter().all(|split| t.path.join(split.file.decoded_path()).is_file())
            );
        }
        t.table.checkpoint().await.unwrap();
    }
}

#[tokio::test]
async fn a_value_comes_from_the_log_and_never_from_the_directory() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG, k STRING) PARTITIONED BY (k); INSERT INTO $t VALUES (1, 'a')",
    )
    .await;
    t.edit(1, "add", |add| add["partitionValues"]["k"] = json!("b%20c"));
    assert_eq!(t.rows().await, ["1|b%20c"]);
}

#[tokio::test]
async fn the_empty_string_is_null() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, k STRING) PARTITIONED BY (k); INSERT INTO $t VALUES (1, ''), (2, NULL), (3, 'a')").await;
    assert_eq!(t.rows().await, ["1|NULL", "2|NULL", "3|a"]);
    t.edit(1, "add", |add| {
        if add["partitionValues"]["k"].is_null() {
            add["partitionValues"]["k"] = json!("");
        }
    });
    t.assert_selects(&[
        ("k IS NULL", &["1", "2"]),
        ("k = ''", &[]),
        ("k <> 'a'", &[]),
        ("k IS NOT NULL", &["3"]),
    ])
    .await;
}

#[tokio::test]
async fn the_empty_string_is_refused_in_a_not_null_partition_column() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, k STRING NOT NULL) PARTITIONED BY (k)").await;
    assert_fails(
        t.sql("INSERT INTO $t VALUES (1, 'a'), (2, '')").await,
        ErrorKind::InvalidInput,
        &["'k'", "NOT NULL"],
    );
    assert_eq!((t.version().await, t.stored_files().len()), (0, 0));
}

#[tokio::test]
async fn binary_values_are_the_bytes_themselves() {
    let t = Scratch::new();
    let row = |bytes: &[u8]| {
        columns([
            ("id", Arc::new(Int64Array::from(vec![1]))),
            ("k", Arc::new(BinaryArray::from(vec![bytes]))),
        ])
    };
    t.table.append(row(&[1, 0x41])).partition_by(["k"]).await.unwrap();
    assert_eq!(t.rows().await, ["1|0141"]);
    assert_fails(t.table.append(row(&[0xFF])).await, ErrorKind::InvalidInput, &["'k'", "UTF-8"]);
}

#[tokio::test]
async fn decimals_are_written_at_full_scale_and_read_at_any() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, k DECIMAL(5,2)) PARTITIONED BY (k); INSERT INTO $t VALUES (1, -0.05); INSERT INTO $t VALUES (2, 1.5)").await;
    assert_eq!(t.action(1, "add")["partitionValues"], json!({"k": "-0.05"}));
    assert_eq!(t.action(2, "add")["partitionValues"], json!({"k": "1.50"}));
    t.edit(2, "add", |add| add["partitionValues"]["k"] = json!("1.5"));
    assert_eq!(t.rows().await, ["1|-0.05", "2|1.50"]);

    let replacement = batch("id LONG, k DECIMAL(5,2)", json!([[3, "1.50"]]));
    t.reopen().overwrite(replacement).dynamic_partition_overwrite(true).await.unwrap();
    assert_eq!(t.rows().await, ["1|-0.05", "3|1.50"]);
}

#[tokio::test]
async fn timestamps_are_read_in_both_forms() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, k TIMESTAMP) PARTITIONED BY (k); INSERT INTO $t VALUES (1, '1969-12-31 23:59:59.5')").await;
    assert_eq!(t.action(1, "add")["partitionValues"]["k"], "1969-12-31T23:59:59.500000Z");
    assert_eq!(t.rows().await, ["1|1969-12-31T23:59:59.500Z"]);
    t.edit(1, "add", |add| add["partitionValues"]["k"] = json!("1969-12-31 23:59:59.5"));
    t.assert_selects(&[("k = '1969-12-31 23:59:59.5'", &["1"]), ("k >= '1970-01-01'", &[])]).await;
}

#[tokio::test]
async fn every_primitive_type_can_partition() {
    let ddl = "id LONG, a BOOLEAN, b BYTE, c SHORT, d INT, e FLOAT, f DOUBLE, g DATE, h TIMESTAMP_NTZ, i DECIMAL(38,10)";
    let rows = batch(
        ddl,
        json!([
            [
                1,
                true,
                -128,
                300,
                -5,
                0.1,
                "NaN",
                "0001-01-01",
                "9999-12-31T23:59:59.999999",
                "-1234567890123456789012345678.0123456789"
            ],
            [2, false, 0, 0, 0, "-inf", 1e300, "2027-01-02", "1969-12-31T23:59:59.5", "0"],
            [3, null, null, null, null, null, null, null, null, null],
        ]),
    );
    let t = Scratch::new();
    t.table
        .append(rows.clone())
        .partition_by(["i", "h", "g", "f", "e", "d", "c", "b", "a"])
        .await
        .unwrap();
    t.assert_selects(&[
        ("f > 1e301", &["1"]),
        ("a", &["1"]),
        ("e < 0", &["2"]),
        ("g IS NULL", &["3"]),
    ])
    .await;
    assert_eq!(t.rows().await, sorted(&[rows]));
}

#[tokio::test]
async fn a_value_of_the_wrong_type_is_damage_and_not_null() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG, k INT) PARTITIONED BY (k); INSERT INTO $t VALUES (1, 5)",
    )
    .await;
    t.edit(1, "add", |add| add["partitionValues"]["k"] = json!("five"));
    assert_fails(t.sql("SELECT * FROM $t").await, ErrorKind::Corrupt, &["'k'", "five"]);
    assert_fails(
        t.sql("SELECT id FROM $t WHERE k = 5").await,
        ErrorKind::Corrupt,
        &["'k'", "five"],
    );
}
