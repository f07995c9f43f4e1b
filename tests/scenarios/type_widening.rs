//! Old files keep their narrow types, and read as the wide ones.

use lakebed::ErrorKind;
use serde_json::json;

use crate::support::{Scratch, assert_fails, batch};

const WIDENING: &str = "TBLPROPERTIES (delta.enableTypeWidening = true)";

#[tokio::test]
async fn every_allowed_change_reads_filters_and_rewrites_old_values() {
    let cases = [
        ("TINYINT", "-7", "SMALLINT", "300", "-7"),
        ("INT", "-7", "BIGINT", "5000000000", "-7"),
        ("INT", "-7", "DOUBLE", "0.5", "-7.0"),
        ("BIGINT", "-7", "DECIMAL(22, 2)", "0.25", "-7.00"),
        ("DECIMAL(5, 2)", "-1.25", "DECIMAL(20, 3)", "1234567.891", "-1.250"),
        // As a double it lies above the 0.1 that other writers put in their statistics.
        ("FLOAT", "0.1", "DOUBLE", "0.7", "0.10000000149011612"),
        ("DATE", "'2024-01-02'", "TIMESTAMP_NTZ", "'2025-01-02 03:04:05'", "2024-01-02T00:00:00"),
    ];
    for (from, old, to, new, widened) in cases {
        let t = Scratch::after(&format!("CREATE TABLE $t (id INT, v {from}) {WIDENING}; INSERT INTO $t VALUES (1, {old}), (2, {old})")).await;
        t.edit(1, "add", |add| {
            add["stats"] =
                add["stats"].as_str().unwrap().replace("0.10000000149011612", "0.1").into()
        });
        t.reopen().checkpoint().await.unwrap();
        t.sql(&format!(
            "ALTER TABLE $t ALTER COLUMN v TYPE {to}; INSERT INTO $t VALUES (3, {new})"
        ))
        .await
        .unwrap();
        assert_eq!(t.files_for(&format!("v = {new}")).await, 1, "{from} to {to}");
        let is_old = format!("v = CAST('{widened}' AS {to})");
        t.assert_selects(&[
            (&is_old, &["1", "2"]),
            (&format!("v = {new}"), &["3"]),
            (&format!("v < {new}"), &["1", "2"]),
        ])
        .await;
        t.sql("UPDATE $t SET id = 4 WHERE id = 2").await.unwrap();
        assert_eq!(t.sql("SELECT v FROM $t WHERE id <> 3").await.unwrap(), [widened; 2]);
    }
}

#[tokio::test]
async fn nested_types_and_partition_columns_widen_and_are_recorded() {
    let t = Scratch::after(&format!(
        "CREATE TABLE $t (s STRUCT<x: INT>, m MAP<INT, ARRAY<FLOAT>>, k INT) PARTITIONED BY (k) {WIDENING};
         INSERT INTO $t VALUES (named_struct('x', 1), map([2], [[0.5]]), 3);
         ALTER TABLE $t ALTER COLUMN s.x TYPE BIGINT, m.key TYPE BIGINT, m.value.element TYPE DOUBLE, k TYPE DECIMAL(12, 1)"
    ))
    .await;
    assert_eq!(t.rows().await, [r#"{"x":1}|{"2":[0.5]}|3.0"#]);
    assert_eq!(t.select("s.x = 1 AND k = 3").await.len(), 1);
    assert_eq!(
        t.schema().await.fields[1].metadata["delta.typeChanges"],
        json!([
            {"fromType": "integer", "toType": "long", "fieldPath": "key"},
            {"fromType": "float", "toType": "double", "fieldPath": "value.element"},
        ])
    );
}

#[tokio::test]
async fn other_changes_are_refused() {
    let t =
        Scratch::after("CREATE TABLE $t (i INT, l BIGINT, d DECIMAL(5, 2), a ARRAY<INT>)").await;
    t.assert_refuses(&[
        (
            "ALTER TABLE $t ALTER COLUMN i TYPE BIGINT",
            &["SET TBLPROPERTIES ('delta.enableTypeWidening' = 'true')"],
        ),
        ("ALTER TABLE $t ALTER COLUMN l TYPE INT", &["long to integer"]),
        ("ALTER TABLE $t ALTER COLUMN l TYPE DOUBLE", &["long to double"]),
        ("ALTER TABLE $t ALTER COLUMN d TYPE DECIMAL(5, 3)", &["decimal(5,3)"]),
        ("ALTER TABLE $t ALTER COLUMN a TYPE ARRAY<BIGINT>", &["element"]),
    ])
    .await;
    t.edit(0, "metaData", |metadata| {
        let history =
            r#""metadata":{"delta.typeChanges":[{"fromType":"string","toType":"integer"}]}"#;
        metadata["schemaString"] = metadata["schemaString"]
            .as_str()
            .unwrap()
            .replacen(r#""metadata":{}"#, history, 1)
            .into();
    });
    assert_fails(
        t.sql("SELECT * FROM $t").await,
        ErrorKind::Unsupported,
        &["'i'", "string to integer"],
    );
}

#[tokio::test]
async fn schema_evolution_widens_only_where_it_is_switched_on() {
    let t =
        Scratch::after("CREATE TABLE $t (id INT, n SMALLINT); INSERT INTO $t VALUES (1, 1)").await;
    let append = || t.table.append(batch("id INT, n INT", json!([[2, 70000]]))).merge_schema(true);
    assert_fails(append().await, ErrorKind::InvalidInput, &["70000"]);
    t.sql(&format!("ALTER TABLE $t SET {WIDENING}")).await.unwrap();
    append().await.unwrap();
    let changes = batch("id LONG, n DOUBLE", json!([[1, 5.0], [5_000_000_000i64, 6.0]]));
    t.table.merge(changes).on(["id"]).update_all().insert_all().merge_schema(true).await.unwrap();
    assert_eq!(t.schema().await.to_string(), "id long, n integer");
    assert_eq!(t.rows().await, ["1|5", "2|70000", "5000000000|6"]);
}

#[tokio::test]
async fn schema_evolution_leaves_the_columns_of_a_rule_alone_and_adds_no_rule() {
    let t = Scratch::after(&format!("CREATE TABLE $t (a INT, twice INT GENERATED ALWAYS AS (a * 2), c INT, aa INT, CONSTRAINT c CHECK (C > 0)) {WIDENING}")).await;
    let wider = batch("a LONG, twice LONG, c LONG, aa LONG", json!([[1, 2, 3, 4]]));
    t.table.append(wider).merge_schema(true).await.unwrap();
    let types: Vec<_> = t.schema().await.fields.iter().map(|f| f.data_type.to_string()).collect();
    assert_eq!(types, ["integer", "integer", "integer", "long"]);

    let file = t.file("new.csv", "a,c\n1,1");
    let columns =
        lakebed::Schema::from_ddl("a INT, c INT, g INT GENERATED ALWAYS AS (a + 1)").unwrap();
    let rows = lakebed::FileReader::new([file]).schema(columns).load().await.unwrap();
    assert_fails(
        t.table.append(rows).merge_schema(true).await,
        ErrorKind::InvalidInput,
        &["'g'", "generated"],
    );
}
