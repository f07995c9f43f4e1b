//! Schema enforcement, `mergeSchema`, `overwriteSchema` and NOT NULL.

use lakebed::{DataType, ErrorKind, Field, Schema, Table};
use serde_json::json;

use crate::support::{Scratch, assert_fails, batch};

#[tokio::test]
async fn merge_schema_adds_columns_and_fields_and_keeps_the_rest() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG COMMENT 'key', s STRUCT<a: LONG>, k STRING) PARTITIONED BY (k) COMMENT 'about' TBLPROPERTIES (owner = 'me');
         INSERT INTO $t VALUES (1, named_struct('a', 10), 'x')",
    )
    .await;
    let wider = batch(
        "extra STRING NOT NULL, k STRING, s STRUCT<b: STRING, A: LONG>, id LONG",
        json!([["e", "x", {"b": "new", "A": 20}, 2]]),
    );
    assert_fails(
        t.table.append(wider.clone()).await,
        ErrorKind::InvalidInput,
        &["'extra'", "mergeSchema"],
    );
    t.table.append(wider).merge_schema(true).await.unwrap();

    assert_eq!(t.rows().await, [r#"1|{"a":10,"b":null}|x|NULL"#, r#"2|{"a":20,"b":"new"}|x|e"#]);
    let (mut before, mut after) = (t.action(0, "metaData"), t.action(2, "metaData"));
    assert!(after["schemaString"].take().as_str().unwrap().contains(r#""comment":"key""#));
    before["schemaString"].take();
    assert_eq!(before, after);
    t.assert_selects(&[
        ("extra IS NULL", &["1"]),
        ("s.b IS NULL", &["1"]),
        ("s.b = 'new'", &["2"]),
    ])
    .await;

    let ddl = "id LONG, s STRUCT<a: LONG, b: STRING>, k STRING, extra STRING";
    t.table
        .merge(batch(ddl, json!([[1, {"a": 11, "b": "old"}, "x", null]])))
        .on(["id"])
        .update_all()
        .await
        .unwrap();
    assert_eq!(t.select("s.b = 'old'").await, ["1"]);
}

#[tokio::test]
async fn merge_schema_reaches_into_lists_and_maps() {
    let t = Scratch::new();
    t.table
        .append(batch(
            "l ARRAY<STRUCT<a: INT>>, m MAP<STRING, STRUCT<a: INT>>",
            json!([[[{"a": 1}], {"k": {"a": 2}}]]),
        ))
        .await
        .unwrap();
    let wider = batch(
        "l ARRAY<STRUCT<b: INT, a: INT>>, m MAP<STRING, STRUCT<b: INT>>",
        json!([[[{"a": 3, "b": 4}], {"k": {"b": 5}}]]),
    );
    t.table.append(wider).merge_schema(true).await.unwrap();
    assert_eq!(
        t.rows().await,
        [
            r#"[{"a":1,"b":null}]|{"k":{"a":2,"b":null}}"#,
            r#"[{"a":3,"b":4}]|{"k":{"a":null,"b":5}}"#
        ]
    );
}

#[tokio::test]
async fn a_missing_nullable_column_is_null_and_a_wrong_type_is_refused() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, v STRING)").await;
    t.table.append(batch("ID INT", json!([[1]]))).await.unwrap();
    assert_eq!(t.rows().await, ["1|NULL"]);
    for merge_schema in [false, true] {
        let text = t.table.append(batch("id STRING", json!([["2"]]))).merge_schema(merge_schema);
        assert_fails(text.await, ErrorKind::InvalidInput, &["'id'", "long", "string"]);
    }
    assert_eq!(t.version().await, 1);
}

#[tokio::test]
async fn not_null_holds_on_every_write_path() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, v LONG NOT NULL)").await;
    let bad = || batch("id LONG, v LONG", json!([[1, 1], [2, null]]));
    let mentions = ["'v'", "NOT NULL", "row 2"];
    assert_fails(t.table.append(bad()).await, ErrorKind::InvalidInput, &mentions);
    assert_fails(
        t.table.append(bad()).merge_schema(true).sort_by(["id"]).await,
        ErrorKind::InvalidInput,
        &mentions,
    );
    assert_fails(t.table.overwrite(bad()).await, ErrorKind::InvalidInput, &mentions);
    assert_fails(
        t.table.merge(bad()).on(["id"]).insert_all().await,
        ErrorKind::InvalidInput,
        &mentions,
    );
    assert_fails(t.table.write_files(bad()).await, ErrorKind::InvalidInput, &mentions);
    assert_fails(
        t.sql("INSERT INTO $t VALUES (1, 1), (2, NULL)").await,
        ErrorKind::InvalidInput,
        &mentions,
    );
    assert_fails(
        t.sql("INSERT INTO $t (id) VALUES (1)").await,
        ErrorKind::InvalidInput,
        &mentions[..2],
    );
    assert_eq!((t.version().await, t.stored_files().len()), (0, 0));

    t.table.overwrite(batch("id LONG, v LONG", json!([[1, 1], [2, 2]]))).await.unwrap();
    t.table.merge(batch("id LONG, v LONG", json!([[2, 5]]))).on(["id"]).update_all().await.unwrap();
    assert_eq!(t.rows().await, ["1|1", "2|5"]);
    assert_eq!(t.table.snapshot().await.unwrap().schema().to_string(), "id long, v long not null");
}

#[tokio::test]
async fn not_null_holds_inside_structs_and_lists_unless_the_parent_is_null() {
    let t = Scratch::new();
    let inner = Schema::new([Field::new("a", DataType::Long).not_null()]);
    let list = DataType::Array { element: Box::new(DataType::Long), contains_null: false };
    Table::create(
        &t.path,
        Schema::new([Field::new("s", DataType::Struct(inner)), Field::new("l", list)]),
    )
    .await
    .unwrap();
    let append = |rows| t.table.append(batch("s STRUCT<a: LONG>, l ARRAY<LONG>", rows));
    assert_fails(append(json!([[{"a": null}, []]])).await, ErrorKind::InvalidInput, &["'s.a'"]);
    assert_fails(
        append(json!([[null, [1, 2]], [null, [3, null]]])).await,
        ErrorKind::InvalidInput,
        &["'l[]'", "row 2"],
    );
    append(json!([[null, null], [{"a": 1}, [2]]])).await.unwrap();
    assert_eq!(t.rows().await, ["NULL|NULL", r#"{"a":1}|[2]"#]);
}

#[tokio::test]
async fn overwrite_schema_replaces_columns_and_partitioning_but_not_the_past() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG, k STRING) PARTITIONED BY (k); INSERT INTO $t VALUES (1, 'a')",
    )
    .await;
    t.table.checkpoint().await.unwrap();
    let other = || batch("id STRING, k INT", json!([["x", 7]]));
    assert_fails(t.table.overwrite(other()).await, ErrorKind::InvalidInput, &["overwriteSchema"]);
    assert_fails(
        t.table.append(other()).overwrite_schema(true).await,
        ErrorKind::InvalidInput,
        &["overwriteSchema"],
    );
    assert_fails(
        t.table.append(batch("id LONG", json!([[1]]))).partition_by(["id"]).await,
        ErrorKind::InvalidInput,
        &["partitioned by [k]"],
    );

    t.table.overwrite(other()).overwrite_schema(true).partition_by(["k"]).await.unwrap();
    t.assert_selects(&[("k = 7 AND id = 'x'", &["x"])]).await;
    assert_eq!(t.sql("SELECT * FROM $t VERSION AS OF 1").await.unwrap(), ["1|a"]);
    assert_eq!(t.action(0, "metaData")["id"], t.action(2, "metaData")["id"]);
}
