//! Statistics never hide a row: not through NaN, rounding or truncation, and not by being absent.

use std::fs::File;
use std::sync::Arc;

use lakebed::DataFile;
use lakebed::arrow::array::{Float64Array, Int64Array};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use serde_json::{Value as Json, json};

use crate::support::{Scratch, columns, lines};

fn stats(t: &Scratch, version: u64) -> String {
    t.action(version, "add")["stats"].as_str().unwrap().to_owned()
}

fn set_stats(t: &Scratch, version: u64, stats: &str) {
    t.edit(version, "add", |add| add["stats"] = json!(stats));
}

const NAN_CASES: [(&str, &[&str]); 6] = [
    ("x > 5", &["2"]),
    ("x <> 1", &["2"]),
    ("NOT (x <= 5)", &["2"]),
    ("x NOT IN (1, 2, 3, 4)", &["2"]),
    ("x < 5", &["1"]),
    ("x = CAST('NaN' AS DOUBLE)", &["2"]),
];

#[tokio::test]
async fn nan_is_above_every_number() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, x DOUBLE); INSERT INTO $t VALUES (1, 1.0), (2, CAST('NaN' AS DOUBLE))").await;
    t.assert_selects(&NAN_CASES).await;
}

#[tokio::test]
async fn a_nan_with_the_sign_bit_is_stored_as_the_usual_one() {
    let t = Scratch::new();
    let rows = columns([
        ("id", Arc::new(Int64Array::from(vec![1, 2]))),
        ("x", Arc::new(Float64Array::from(vec![1.0, -f64::NAN]))),
    ]);
    t.table.append(rows).sort_by(["x"]).max_records_per_file(1).await.unwrap();
    t.assert_selects(&NAN_CASES).await;
    assert_eq!(lines(&t.table.read().collect().await.unwrap()), ["1|1.0", "2|NaN"]);
}

#[tokio::test]
async fn a_float_is_compared_with_a_literal_as_a_double() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, f FLOAT); INSERT INTO $t VALUES (1, 0.1); INSERT INTO $t VALUES (2, 0.7)").await;
    t.assert_selects(&[
        ("f > 0.1", &["1", "2"]),
        ("f <> 0.1", &["1", "2"]),
        ("f < 0.7", &["1", "2"]),
    ])
    .await;
    assert_eq!(t.files_for("f > 0.5").await, 1);
}

#[tokio::test]
async fn another_writers_bounds_may_leave_nan_out_of_the_log_row_groups_and_pages() {
    for (group_rows, page_rows) in [(10, 10), (10, 2), (2, 2)] {
        let t = Scratch::after("CREATE TABLE $t (id LONG, x DOUBLE)").await;
        let values = vec![Some(1.0), Some(-f64::NAN), None, None];
        let rows = columns([
            ("id", Arc::new(Int64Array::from(vec![1, 2, 3, 4]))),
            ("x", Arc::new(Float64Array::from(values))),
        ]);
        let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows));
        let properties =
            properties.set_data_page_row_count_limit(page_rows).set_write_batch_size(1).build();
        let path = t.path.join("other.parquet");
        let mut writer =
            ArrowWriter::try_new(File::create(&path).unwrap(), rows.schema(), Some(properties))
                .unwrap();
        writer.write(&rows).unwrap();
        writer.close().unwrap();

        let mut file = DataFile::new("other.parquet", path.metadata().unwrap().len());
        file.stats = Some(
            r#"{"numRecords":4,"minValues":{"x":1.0},"maxValues":{"x":1.0},"nullCount":{"x":2}}"#
                .into(),
        );
        let mut transaction = t.table.transaction().await.unwrap();
        transaction.add_file(file);
        transaction.commit().await.unwrap();
        t.assert_selects(&NAN_CASES).await;
        assert_eq!(t.sql("SELECT id FROM $t ORDER BY x DESC LIMIT 1").await.unwrap(), ["2"]);
    }
}

#[tokio::test]
async fn our_own_files_without_nan_are_skipped_by_their_maximum() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, x DOUBLE); INSERT INTO $t VALUES (1, 1.5); INSERT INTO $t VALUES (2, 7.25)").await;
    for _ in 0..2 {
        assert_eq!(t.files_for("x > 5.5").await, 1);
        t.table.checkpoint().await.unwrap();
    }
}

#[tokio::test]
async fn infinity_and_negative_zero_leave_valid_statistics() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG, x DOUBLE); INSERT INTO $t VALUES (1, CAST('inf' AS DOUBLE)), (2, CAST('-inf' AS DOUBLE));
         INSERT INTO $t VALUES (3, CAST('-0.0' AS DOUBLE))",
    )
    .await;
    assert_eq!(serde_json::from_str::<Json>(&stats(&t, 1)).unwrap()["numRecords"], 2);
    t.assert_selects(&[
        ("x > 1e308", &["1"]),
        ("x < -1e308", &["2"]),
        ("x = 0", &["3"]),
        ("x >= 0", &["1", "3"]),
    ])
    .await;
}

#[tokio::test]
async fn decimal_bounds_keep_every_digit() {
    let script = "CREATE TABLE $t (id LONG, a DECIMAL(18,0), b DECIMAL(38,6));
                  INSERT INTO $t VALUES (1, 999999999999999999, 12345678901234567890.123456);
                  INSERT INTO $t VALUES (2, 123456789012345678, -12345678901234567890.123456)";
    let cases: [(&str, &[&str]); 4] = [
        ("a = 999999999999999999", &["1"]),
        ("b = 12345678901234567890.123456", &["1"]),
        ("a = 123456789012345678", &["2"]),
        ("b = -12345678901234567890.123456", &["2"]),
    ];
    let t = Scratch::after(script).await;
    assert!(stats(&t, 1).contains(
        r#""maxValues":{"id":1,"a":999999999999999999,"b":12345678901234567890.123456}"#
    ));
    t.assert_selects(&cases).await;

    let through_doubles = Scratch::after(script).await;
    for (version, bounds) in [
        (1, r#"{"a":1e18,"b":1.2345678901234567e19}"#),
        (2, r#"{"a":1.2345678901234568e17,"b":-1.2345678901234567e19}"#),
    ] {
        set_stats(
            &through_doubles,
            version,
            &format!(r#"{{"numRecords":1,"minValues":{bounds},"maxValues":{bounds}}}"#),
        );
    }
    through_doubles.assert_selects(&cases).await;
}

#[tokio::test]
async fn cut_timestamps_and_strings_are_still_found() {
    let text = format!("{}😀z", "a".repeat(32));
    for logged_max in
        ["a".repeat(32), format!("{}\u{FFFD}", "a".repeat(32)), format!("{}\u{7F}", "a".repeat(32))]
    {
        let t = Scratch::after(&format!("CREATE TABLE $t (id LONG, at TIMESTAMP, s STRING); INSERT INTO $t VALUES (1, '2024-01-01 00:00:00.123456', '{text}')")).await;
        let bounds = |s: &str| json!({"at": "2024-01-01T00:00:00.123Z", "s": s});
        set_stats(&t, 1, &json!({"numRecords": 1, "minValues": bounds(&"a".repeat(32)), "maxValues": bounds(&logged_max)}).to_string());
        t.assert_selects(&[
            ("at = '2024-01-01 00:00:00.123456'", &["1"]),
            (&format!("s = '{text}'"), &["1"]),
        ])
        .await;
        assert_eq!(
            t.sql("SELECT max(at), max(s) FROM $t").await.unwrap(),
            [format!("2024-01-01T00:00:00.123456Z|{text}")]
        );
        assert_eq!(t.files_for("s > 'b' OR at > '2024-01-01 00:00:00.124'").await, 0);
    }
}

#[tokio::test]
async fn widening_a_bound_does_not_overflow() {
    let top = "\u{10FFFF}".repeat(40);
    let t = Scratch::after(&format!("CREATE TABLE $t (id LONG, at TIMESTAMP, s STRING); INSERT INTO $t VALUES (1, '9999-12-31 23:59:59.999999', '{top}')")).await;
    t.assert_selects(&[
        (&format!("s = '{top}'"), &["1"]),
        ("at > '9999-12-31 23:59:59.999'", &["1"]),
        ("at > DATE '9999-12-31'", &["1"]),
    ])
    .await;
}

#[tokio::test]
async fn missing_statistics_rule_nothing_out() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, c LONG)").await;
    for id in 1..=4 {
        t.sql(&format!("INSERT INTO $t VALUES ({id}, NULL), (1{id}, 5)")).await.unwrap();
    }
    t.edit(1, "add", |add| add["stats"] = Json::Null);
    set_stats(&t, 2, r#"{"numRecords":2}"#);
    set_stats(&t, 3, r#"{"numRecords":2,"minValues":{"c":5},"maxValues":{"c":5}}"#);
    set_stats(&t, 4, "not json");
    t.assert_selects(&[("c IS NULL", &["1", "2", "3", "4"]), ("c = 5", &["11", "12", "13", "14"])])
        .await;
    assert_eq!(t.sql("SELECT count(*), count(c), min(id) FROM $t").await.unwrap(), ["8|4|1"]);
    assert_eq!(t.table.snapshot().await.unwrap().totals().await.unwrap().rows, None);
}

#[tokio::test]
async fn a_condition_that_cannot_be_judged_keeps_its_whole_or() {
    let t = Scratch::after("CREATE TABLE $t (v LONG, k STRING) PARTITIONED BY (k); INSERT INTO $t VALUES (1, 'a'), (2, 'b'), (3, NULL)").await;
    t.assert_selects(&[
        ("k <> 'a'", &["2"]),
        ("k IS NULL", &["3"]),
        ("k = 'a' OR abs(v) = 3", &["1", "3"]),
        ("NOT (k = 'a' AND abs(v) = 3)", &["1", "2"]),
        ("v NOT IN (1, NULL)", &[]),
    ])
    .await;
}
