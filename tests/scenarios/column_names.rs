//! Names match in any letter case, and may hold spaces and dots.

use lakebed::{ErrorKind, col};
use serde_json::json;

use crate::support::{Scratch, assert_fails, batch};

#[tokio::test]
async fn a_merge_matches_source_columns_in_any_case() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, v LONG); INSERT INTO $t VALUES (1, 1)").await;
    t.table
        .merge(batch("V LONG, id LONG", json!([[5, 1], [6, 2]])))
        .on(["ID"])
        .update_all()
        .insert_all()
        .await
        .unwrap();
    assert_eq!(t.rows().await, ["1|5", "2|6"]);
}

#[tokio::test]
async fn odd_names_work_in_every_operation() {
    let ddl = "myId LONG NOT NULL, `a b` STRING, `c.d` LONG, c STRUCT<D: LONG>";
    let t = Scratch::new();
    t.table
        .write(batch(ddl, json!([[1, "x", 10, {"D": 100}]])))
        .partition_by(["A B"])
        .sort_by(["C.D"])
        .await
        .unwrap();
    t.sql("INSERT INTO $t (MYID, `A b`, `c.d`, C) VALUES (2, 'y', 20, named_struct('d', 200))")
        .await
        .unwrap();
    t.table
        .merge(batch(ddl, json!([[3, "y", 20, {"D": 300}]])))
        .on(["c.d", "a b"])
        .update_all()
        .await
        .unwrap();

    t.assert_selects(&[
        ("myid = 1", &["1"]),
        ("`A B` = 'y'", &["3"]),
        ("`c.d` = 20", &["3"]),
        ("c.d = 100", &["1"]),
        ("c.d = 10", &[]),
    ])
    .await;
    for condition in ["MYID = 1", "`c.d` = 20", "C.d = 100"] {
        assert_eq!(t.files_for(condition).await, 1, "{condition}");
    }
    let scan = t.table.snapshot().await.unwrap().scan();
    assert_eq!(scan.clone().filter(col("c.d").eq(10)).plan().await.unwrap().splits.len(), 1);
    assert_eq!(scan.filter(col("c").field("d").eq(10)).plan().await.unwrap().splits.len(), 0);
    assert_eq!(
        t.sql("SELECT X.MYID AS Key, x.c.d FROM $t AS x ORDER BY key").await.unwrap(),
        ["1|100", "3|300"]
    );
}

#[tokio::test]
async fn tables_that_spell_a_column_differently_can_be_joined() {
    let t = Scratch::after(
        "CREATE TABLE $t AS SELECT 1 AS Id, 'a' AS v; CREATE TABLE $u AS SELECT 1 AS ID, 'b' AS w",
    )
    .await;
    assert_eq!(t.sql("SELECT id, v, w FROM $t JOIN $u USING (iD)").await.unwrap(), ["1|a|b"]);
    assert_eq!(t.table.snapshot().await.unwrap().schema().to_string(), "Id integer, v string");
}

#[tokio::test]
async fn a_data_file_may_spell_a_column_in_another_case() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG, name STRING); INSERT INTO $t VALUES (1, 'a'), (2, 'b')",
    )
    .await;
    t.edit(0, "metaData", |metadata| {
        metadata["schemaString"] =
            json!(metadata["schemaString"].as_str().unwrap().replace("\"id\"", "\"ID\""))
    });
    assert_eq!(t.rows().await, ["1|a", "2|b"]);
    assert_eq!(t.select("id = 2").await, ["2"]);
}

#[tokio::test]
async fn names_that_differ_only_in_case_are_refused() {
    let t = Scratch::new();
    assert_fails(
        t.sql("CREATE TABLE $t (a INT, A INT)").await,
        ErrorKind::InvalidInput,
        &["'a'", "'A'"],
    );
    assert_fails(
        t.sql("CREATE TABLE $t (s STRUCT<b: INT, B: INT>)").await,
        ErrorKind::InvalidInput,
        &["'s.b'", "'s.B'"],
    );
    assert!(!t.table.exists().await.unwrap());
}

#[tokio::test]
async fn an_unknown_column_is_named_with_the_known_ones() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, total LONG)").await;
    let scan = t.table.snapshot().await.unwrap().scan();
    assert_fails(
        scan.clone().filter(col("totl").eq(1)).plan().await,
        ErrorKind::InvalidInput,
        &["totl", "total"],
    );
    assert_fails(scan.select(["totl"]).plan().await, ErrorKind::InvalidInput, &["totl", "total"]);
    assert_fails(
        t.table.read().filter("totl = 1").collect().await,
        ErrorKind::InvalidInput,
        &["totl", "total"],
    );
    assert_fails(
        t.table.append(batch("id LONG", json!([[1]]))).sort_by(["totl"]).await,
        ErrorKind::InvalidInput,
        &["totl"],
    );
}
