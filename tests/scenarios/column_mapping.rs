//! Under column mapping, files and the log know a column by a name and an id that never change.

use std::fs::File;
use std::sync::Arc;

use lakebed::arrow::array::{Int64Array, RecordBatch};
use lakebed::arrow::datatypes::{
    DataType as ArrowType, Field as ArrowField, Schema as ArrowSchema,
};
use lakebed::{ErrorKind, col};
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::json;

use crate::support::{Scratch, assert_fails, batch};

/// After `script`, for each mode and each way to change rows. `$p` is the table's properties.
async fn every_way(script: &str) -> Vec<Scratch> {
    let mut tables = Vec::new();
    for (mode, vectors) in [("name", false), ("name", true), ("id", false), ("id", true)] {
        let properties = format!(
            "TBLPROPERTIES (delta.columnMapping.mode = {mode}, delta.enableDeletionVectors = {vectors}, delta.enableChangeDataFeed = true)"
        );
        tables.push(Scratch::after(&script.replace("$p", &properties)).await);
    }
    tables
}

#[tokio::test]
async fn files_statistics_and_partition_values_have_the_stored_names() {
    for t in every_way("CREATE TABLE $t (id LONG, `a b` STRUCT<x: INT>, k INT) PARTITIONED BY (k) $p; INSERT INTO $t VALUES (1, named_struct('x', 2), 3)").await {
        let (schema, add) = (t.schema().await, t.action(1, "add"));
        let [id, nested, k] = ["id", "a b", "k"].map(|name| schema.field(name).unwrap().stored_name());
        assert!(id.starts_with("col-"), "{id}");
        assert_eq!(add["partitionValues"], json!({k: "3"}));
        assert!(add["stats"].as_str().unwrap().contains(&format!(r#""minValues":{{"{id}":1,"{nested}":{{"col-"#)));

        let file = SerializedFileReader::new(File::open(&t.stored_files()[0]).unwrap()).unwrap();
        let stored = file.metadata().file_metadata().schema().get_fields();
        let found: Vec<_> = stored.iter().map(|column| (column.name(), column.get_basic_info().id())).collect();
        assert_eq!(found, [(id, 1), (nested, 2)]);
        assert_eq!(stored[1].get_fields()[0].get_basic_info().id(), 3);
        assert_eq!(t.action(0, "metaData")["configuration"]["delta.columnMapping.maxColumnId"], "4");

        t.assert_selects(&[("k = 3", &["1"]), ("k = 4", &[]), ("`a b`.x = 2", &["1"])]).await;
        assert_eq!((t.files_for("id = 2").await, t.files_for("`a b`.x > 2").await), (0, 0));
    }
}

#[tokio::test]
async fn every_change_works_after_columns_have_swapped_names() {
    let script = "CREATE TABLE $t (a LONG, b STRING, k INT) PARTITIONED BY (k) $p;
        INSERT INTO $t VALUES (1, 'one', 1), (2, 'two', 1), (3, 'three', 2);
        ALTER TABLE $t RENAME COLUMN a TO c; ALTER TABLE $t RENAME COLUMN b TO a;
        ALTER TABLE $t RENAME COLUMN c TO b; ALTER TABLE $t RENAME COLUMN k TO part";
    for t in every_way(script).await {
        t.sql("UPDATE $t SET a = 'uno', part = 5 WHERE b = 1; DELETE FROM $t WHERE a = 'three'")
            .await
            .unwrap();
        let changes = batch(
            "b LONG, a STRING, part INT, extra INT",
            json!([[2, "dos", 1, 7], [4, "four", 2, 8]]),
        );
        t.reopen()
            .merge(changes)
            .on(["b"])
            .update_all()
            .insert_all()
            .merge_schema(true)
            .await
            .unwrap();
        assert_eq!(t.rows().await, ["1|uno|5|NULL", "2|dos|1|7", "4|four|2|8"]);
        t.assert_selects(&[("a = 'dos'", &["2"]), ("part = 5", &["1"]), ("extra IS NULL", &["1"])])
            .await;
        let feed = t.feed(1).await;
        assert_eq!(feed[0], "1|one|1|NULL|insert|1");
        assert_eq!(
            feed[3..6],
            [
                "1|one|1|NULL|update_preimage|6",
                "1|uno|5|NULL|update_postimage|6",
                "3|three|2|NULL|delete|7"
            ]
        );
    }
}

#[tokio::test]
async fn a_dropped_column_does_not_come_back_with_its_name() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG, secret STRING, s STRUCT<old: INT>, l ARRAY<STRUCT<x: INT, y: INT>>, m MAP<STRING, STRUCT<x: INT, y: INT>>);
         INSERT INTO $t VALUES (1, 'hidden', named_struct('old', 5), [named_struct('x', 1, 'y', 2)], map(['k'], [named_struct('x', 3, 'y', 4)])), (2, NULL, NULL, NULL, NULL);
         ALTER TABLE $t SET TBLPROPERTIES (delta.columnMapping.mode = name);
         ALTER TABLE $t ADD COLUMN s.new INT;
         ALTER TABLE $t DROP COLUMNS (secret, s.old, l.element.x, m.value.x);
         ALTER TABLE $t ADD COLUMNS (secret LONG, s.old INT, l.element.x INT, m.value.x INT)",
    )
    .await;
    let first = r#"1|{"new":null,"old":null}|[{"y":2,"x":null}]|{"k":{"y":4,"x":null}}|NULL"#;
    assert_eq!(t.rows().await, [first, "2|NULL|NULL|NULL|NULL"]);
    t.assert_selects(&[("s.old = 5", &[]), ("s IS NULL", &["2"]), ("secret IS NULL", &["1", "2"])])
        .await;
    t.sql("DELETE FROM $t WHERE id = 2").await.unwrap();
    assert_eq!(t.rows().await, [first]);
    assert_eq!(
        t.sql("SELECT secret FROM $t VERSION AS OF 1 WHERE id = 1").await.unwrap(),
        ["hidden"]
    );
}

#[tokio::test]
async fn id_mode_goes_by_ids_alone_and_refuses_a_file_without_them() {
    let rows = |ids: [Option<&str>; 2]| {
        let field = |(name, id): (&str, Option<&str>)| {
            let id = id.map(|id| ("PARQUET:field_id".to_owned(), id.to_owned()));
            ArrowField::new(name, ArrowType::Int64, true)
                .with_metadata(id.into_iter().collect::<std::collections::HashMap<_, _>>())
        };
        let schema =
            ArrowSchema::new(["a", "b"].into_iter().zip(ids).map(field).collect::<Vec<_>>());
        RecordBatch::try_new(
            Arc::new(schema),
            [10, 20].map(|n| Arc::new(Int64Array::from(vec![n])) as _).to_vec(),
        )
        .unwrap()
    };
    let t = Scratch::after(
        "CREATE TABLE $t (a LONG, b LONG) TBLPROPERTIES (delta.columnMapping.mode = id)",
    )
    .await;
    t.put_foreign_file(1, &rows([Some("2"), Some("9")]), Default::default());
    assert_eq!(t.rows().await, ["NULL|10"]);
    t.put_foreign_file(1, &rows([None, None]), Default::default());
    assert_fails(
        t.sql("SELECT * FROM $t").await,
        ErrorKind::Corrupt,
        &["rows.parquet", "field ids"],
    );
}

#[tokio::test]
async fn a_file_may_spell_nested_fields_in_another_case() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG, s STRUCT<city: STRING>, l ARRAY<STRUCT<n: INT>>)",
    )
    .await;
    let rows = batch(
        "ID LONG, S STRUCT<City: STRING>, L ARRAY<STRUCT<N: INT>>",
        json!([[1, {"City": "Oslo"}, [{"N": 2}]]]),
    );
    t.put_foreign_file(1, &rows, Default::default());
    assert_eq!(t.rows().await, [r#"1|{"city":"Oslo"}|[{"n":2}]"#]);
    assert_eq!(t.select("s.city = 'Oslo'").await, ["1"]);
}

#[tokio::test]
async fn the_mode_only_goes_from_none_to_name() {
    let t = Scratch::after("CREATE TABLE $t (a LONG, b LONG)").await;
    let statement = format!(
        "ALTER TABLE delta.`{}` SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')",
        t.path.display()
    );
    t.assert_refuses(&[
        ("ALTER TABLE $t RENAME COLUMN a TO c", &[&statement]),
        ("ALTER TABLE $t DROP COLUMN a", &[&statement]),
        ("ALTER TABLE $t SET TBLPROPERTIES (delta.columnMapping.mode = id)", &["none to name"]),
    ])
    .await;
    t.sql(&statement).await.unwrap();
    assert_eq!(t.action(1, "protocol"), json!({"minReaderVersion": 2, "minWriterVersion": 5}));
    t.assert_refuses(&[
        ("ALTER TABLE $t SET TBLPROPERTIES (delta.columnMapping.mode = none)", &["none to name"]),
        ("ALTER TABLE $t UNSET TBLPROPERTIES (delta.columnMapping.mode)", &["none to name"]),
        (
            "ALTER TABLE $t SET TBLPROPERTIES (delta.columnMapping.maxColumnId = 1)",
            &["kept by the table"],
        ),
    ])
    .await;
}

#[tokio::test]
async fn an_overwritten_schema_never_reuses_an_id() {
    let t =
        &every_way("CREATE TABLE $t (a LONG, b LONG) $p; INSERT INTO $t VALUES (1, 2)").await[2];
    let rows = batch("b STRING, a LONG", json!([["x", 3]]));
    t.reopen().overwrite(rows).overwrite_schema(true).await.unwrap();
    assert_eq!(
        t.schema().await.fields.iter().map(|field| field.id()).collect::<Vec<_>>(),
        [Some(3), Some(1)]
    );
    assert_eq!(t.rows().await, ["x|3"]);
    assert!(
        t.reopen()
            .snapshot()
            .await
            .unwrap()
            .scan()
            .filter(col("a").eq(3))
            .plan()
            .await
            .unwrap()
            .matches_by_id
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn writers_that_each_add_a_column_all_land_with_their_own_values() {
    for t in every_way("CREATE TABLE $t (id LONG) $p").await {
        let append = |n: i64| {
            let rows = batch(&format!("id LONG, c{n} LONG"), json!([[n, n * 10]]));
            tokio::spawn(t.reopen().append(rows).merge_schema(true).into_future())
        };
        for writer in (1..=4).map(append).collect::<Vec<_>>() {
            writer.await.unwrap().unwrap();
        }
        let rows = t.sql("SELECT id, c1, c2, c3, c4 FROM $t ORDER BY id").await.unwrap();
        assert_eq!(
            rows,
            [
                "1|10|NULL|NULL|NULL",
                "2|NULL|20|NULL|NULL",
                "3|NULL|NULL|30|NULL",
                "4|NULL|NULL|NULL|40"
            ]
        );
        assert_eq!(t.stored_files().len(), 4);
    }
}
