//! RESTORE, CLONE and CONVERT: tables made of files that are there already.

use std::fs;

use lakebed::arrow::array::{
    Int64Array, TimestampMillisecondArray, TimestampNanosecondArray, UInt8Array,
};
use lakebed::{AsOf, ErrorKind, Options, Table};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_restore_brings_back_rows_and_is_a_change_like_any_other() {
    for t in Scratch::both_ways("CREATE TABLE $t $p AS SELECT id FROM range(3); DELETE FROM $t WHERE id = 1; INSERT INTO $t VALUES (7); OPTIMIZE $t").await {
        t.sql("RESTORE TABLE $t TO VERSION AS OF 1").await.unwrap();
        assert_eq!(t.rows().await, ["0", "2"]);
        let time = t.table.history(None).await.unwrap().pop().unwrap().timestamp;
        t.sql(&format!("RESTORE $t TIMESTAMP AS OF '{}'", time.to_rfc3339())).await.unwrap();
        assert_eq!(t.rows().await, ["0", "1", "2"]);
        let net = "SELECT id, sum(if(_change_type = 'insert', 1, -1)) AS n FROM table_changes('$d/t', 4) GROUP BY id HAVING n <> 0 ORDER BY id";
        assert_eq!(t.sql(net).await.unwrap(), ["1|1", "7|-1"]);
        assert!(!t.table.restore(AsOf::Version(0)).await.unwrap().committed);
        assert_fails(t.sql("RESTORE $t VERSION AS OF 99").await, ErrorKind::NotFound, &["99", "5"]);
        assert_fails(t.sql("RESTORE $t TIMESTAMP AS OF '2001-01-01'").await, ErrorKind::NotFound, &["earliest is version 0"]);
        assert!(t.table.verify().deep(true).await.unwrap().damage.is_empty());
    }
}

#[tokio::test]
async fn a_restore_brings_back_the_schema_and_never_lowers_the_protocol() {
    let t = Scratch::after("CREATE TABLE $t AS SELECT 1 AS id; ALTER TABLE $t ADD COLUMN n INT; INSERT INTO $t VALUES (2, 2); RESTORE $t VERSION AS OF 0").await;
    assert!(t.actions(3).iter().all(|action| action.get("protocol").is_none()));
    t.sql("ALTER TABLE $t SET TBLPROPERTIES (delta.columnMapping.mode = name, delta.enableInCommitTimestamps = true); ALTER TABLE $t RENAME COLUMN id TO k").await.unwrap();
    let raised = t.reopen().snapshot().await.unwrap().protocol().clone();
    t.sql("RESTORE $t VERSION AS OF 2").await.unwrap();
    let snapshot = t.reopen().snapshot().await.unwrap();
    assert_eq!((snapshot.protocol(), snapshot.properties().len()), (&raised, 0));
    assert_eq!(t.sql("SELECT id, n FROM $t ORDER BY id").await.unwrap(), ["1|NULL", "2|2"]);
    t.sql("RESTORE $t VERSION AS OF 5").await.unwrap();
    assert_eq!(t.sql("SELECT k FROM $t").await.unwrap(), ["1"]);
    assert_eq!(
        t.reopen().snapshot().await.unwrap().properties()["delta.inCommitTimestampEnablementVersion"],
        "7"
    );
}

#[tokio::test]
async fn a_restore_gives_out_no_number_twice() {
    let t = Scratch::after(
        "CREATE TABLE $t (id BIGINT GENERATED ALWAYS AS IDENTITY, v INT) TBLPROPERTIES (delta.enableRowTracking = true, delta.columnMapping.mode = id);
         INSERT INTO $t (v) VALUES (1); ALTER TABLE $t ADD COLUMN a INT; INSERT INTO $t (v, a) VALUES (2, 2);
         RESTORE $t VERSION AS OF 1; ALTER TABLE $t ADD COLUMN b INT; INSERT INTO $t (v) VALUES (3)",
    )
    .await;
    assert_eq!(
        t.sql("SELECT id, _metadata.row_id FROM $t ORDER BY v").await.unwrap(),
        ["1|0", "3|2"]
    );
    assert_eq!(t.schema().await.fields[2].id(), Some(4));
}

#[tokio::test]
async fn a_clone_has_the_rows_and_a_life_of_its_own() {
    for kind in ["DEEP", "SHALLOW"] {
        let t = Scratch::after(&format!(
            "CREATE TABLE $u PARTITIONED BY (k) TBLPROPERTIES (delta.enableDeletionVectors = true, delta.enableRowTracking = true, delta.columnMapping.mode = name, delta.enableInCommitTimestamps = true)
                 AS SELECT id, 'a %' || id % 2 AS k FROM range(6);
             DELETE FROM $u WHERE id = 1; INSERT INTO $u VALUES (9, NULL);
             CREATE TABLE $t {kind} CLONE $u VERSION AS OF 1 TBLPROPERTIES (note = 'x')"
        ))
        .await;
        let ids = |from: &str| format!("SELECT id, k, _metadata.row_id FROM {from} ORDER BY id");
        assert_eq!(
            t.sql(&ids("$t")).await.unwrap(),
            t.sql(&ids("$u VERSION AS OF 1")).await.unwrap()
        );
        assert_eq!(t.stored_files().len(), if kind == "DEEP" { 3 } else { 1 });

        t.sql("INSERT INTO $t VALUES (8, 'a %0'); DELETE FROM $t WHERE id = 2; OPTIMIZE $t")
            .await
            .unwrap();
        t.table.vacuum().retain(Default::default()).force(true).await.unwrap();
        assert_eq!(
            t.sql("SELECT sum(id), count(DISTINCT _metadata.row_id) FROM $t").await.unwrap(),
            ["20|5"]
        );
        assert_eq!(t.sql("SELECT sum(id) FROM $u").await.unwrap(), ["23"]);
        assert!(t.table.verify().deep(true).await.unwrap().damage.is_empty());
    }
}

#[tokio::test]
async fn a_clone_replaces_a_table_only_when_told_and_a_failed_one_leaves_nothing() {
    let t = Scratch::after("CREATE TABLE $t AS SELECT 1 AS id; CREATE TABLE $u AS SELECT 'a' AS s; INSERT INTO $u VALUES ('b')").await;
    assert_fails(t.sql("CREATE TABLE $t CLONE $u").await, ErrorKind::AlreadyExists, &["replace"]);
    t.assert_refuses(&[("CREATE OR REPLACE TABLE $t SHALLOW CLONE $t", &["its own clone"])]).await;
    t.sql("CREATE TABLE IF NOT EXISTS $t CLONE $u").await.unwrap();
    assert_eq!(t.rows().await, ["1"]);
    t.sql("CREATE OR REPLACE TABLE $t SHALLOW CLONE $u; CREATE OR REPLACE TABLE $t SHALLOW CLONE $u; CREATE TABLE named CLONE $t").await.unwrap();
    assert_eq!(t.sql("SELECT * FROM named ORDER BY s").await.unwrap(), ["a", "b"]);

    let elsewhere = Table::at(
        "t",
        Options::default()
            .store(std::sync::Arc::new(lakebed::object_store::memory::InMemory::new())),
    )
    .unwrap();
    assert_fails(
        t.table.clone_to(&elsewhere).shallow(true).await,
        ErrorKind::InvalidInput,
        &["same store"],
    );
    t.table.clone_to(&elsewhere).await.unwrap();
    assert_eq!(sorted(&elsewhere.read().collect().await.unwrap()), ["a", "b"]);

    let (broken, target) = (
        Scratch::after("CREATE TABLE $t AS SELECT 1 AS id; INSERT INTO $t VALUES (2)").await,
        Scratch::new(),
    );
    fs::remove_file(&broken.stored_files()[1]).unwrap();
    for is_shallow in [false, true] {
        assert_fails(
            broken.table.clone_to(&target.table).shallow(is_shallow).await,
            ErrorKind::NotFound,
            &["part-"],
        );
        assert!(target.stored_files().is_empty() && !target.table.exists().await.unwrap());
    }
}

fn put_parquet(t: &Scratch, name: &str, rows: lakebed::arrow::array::RecordBatch) {
    let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    t.file(&format!("t/{name}"), writer.into_inner().unwrap());
}

#[tokio::test]
async fn a_converted_folder_has_its_rows_and_prunes_by_folders_and_footers() {
    let t = Scratch::new();
    let seen = |ms| {
        std::sync::Arc::new(TimestampMillisecondArray::from(vec![ms]).with_timezone("UTC")) as _
    };
    put_parquet(
        &t,
        "day=2024-01-05/zip=007/a b%.parquet",
        columns([
            ("id", std::sync::Arc::new(Int64Array::from(vec![1])) as _),
            ("seen", seen(86_400_000)),
        ]),
    );
    put_parquet(
        &t,
        "day=2024-01-06/zip=a%2Fb/0",
        batch("id LONG, x DOUBLE", json!([[2, "NaN"], [3, 1.5]])),
    );
    put_parquet(
        &t,
        "day=__HIVE_DEFAULT_PARTITION__/zip=1/c.parquet",
        batch("ID LONG", json!([[4]])),
    );
    t.file("t/_SUCCESS", "");
    assert!(t.sql("CONVERT TO DELTA parquet.`$d/t`").await.unwrap()[0].starts_with("0|true|3|"));
    assert_eq!(
        t.rows().await,
        [
            "1|1970-01-02T00:00:00Z|NULL|2024-01-05|007",
            "2|NULL|NaN|2024-01-06|a/b",
            "3|NULL|1.5|2024-01-06|a/b",
            "4|NULL|NULL|NULL|1"
        ]
    );
    t.assert_selects(&[
        ("seen >= '1970-01-02'", &["1"]),
        ("x > 2", &["2"]),
        ("day IS NULL", &["4"]),
    ])
    .await;
    assert_eq!(
        (
            t.files_for("id > 1 AND day IS NOT NULL").await,
            t.table.convert().await.unwrap().committed
        ),
        (1, false)
    );
    assert!(t.table.verify().deep(true).await.unwrap().damage.is_empty());

    t.sql("CREATE TABLE p USING parquet PARTITIONED BY (k) LOCATION '$d/p' AS SELECT 1 AS id, 2 AS k; CONVERT TO DELTA p PARTITIONED BY (k STRING); UPDATE p SET k = 'x'").await.unwrap();
    assert_eq!(t.sql("SELECT * FROM p").await.unwrap(), ["1|x"]);
}

#[tokio::test]
async fn a_folder_that_would_not_read_as_a_table_is_not_converted() {
    let ids = || batch("id LONG", json!([[1]]));
    let one = |values: lakebed::arrow::array::ArrayRef| columns([("n", values)]);
    for (name, rows, words) in [
        (
            "b.parquet",
            Some(batch("id INT", json!([[1]]))),
            &["b.parquet", "'id' is integer", "long"][..],
        ),
        ("b.parquet", Some(one(std::sync::Arc::new(UInt8Array::from(vec![1])))), &["'n' is UInt8"]),
        (
            "b.parquet",
            Some(one(std::sync::Arc::new(TimestampNanosecondArray::from(vec![1])))),
            &["'n'", "table write"],
        ),
        ("k=1/b.parquet", Some(ids()), &["k=1/b.parquet", "[k]"]),
        (
            "b.parquet",
            Some(columns([("a", ids().column(0).clone()), ("A", ids().column(0).clone())])),
            &["b.parquet", "'A'"],
        ),
        ("notes.txt", None, &["notes.txt", "not a Parquet file"]),
        ("inner/_delta_log/0.json", None, &["inner", "Delta table"]),
    ] {
        let t = Scratch::new();
        put_parquet(&t, "a.parquet", ids());
        rows.map_or_else(
            || drop(t.file(&format!("t/{name}"), "some text, and more")),
            |rows| put_parquet(&t, name, rows),
        );
        let error = t.table.convert().await.unwrap_err().to_string();
        assert!(
            words.iter().all(|word| error.contains(word)) && !t.path.join("_delta_log").exists(),
            "{error}"
        );
    }
    let t = Scratch::after("CREATE TABLE $t PARTITIONED BY (k) AS SELECT 1 AS id, 2 AS k").await;
    t.assert_refuses(&[("CONVERT TO DELTA parquet.`$d/t/k=2`", &["Delta table"])]).await;
    assert_eq!(t.table.snapshot_as_of(AsOf::Latest).await.unwrap().version(), 0);
}

#[tokio::test]
async fn a_partition_column_in_the_files_keeps_its_type_and_must_agree_with_the_folder() {
    let t = Scratch::new();
    put_parquet(&t, "zip=10001/a.parquet", batch("id LONG, zip STRING", json!([[1, "10001"]])));
    put_parquet(&t, "zip=2/b.parquet", batch("id LONG, zip STRING", json!([[2, "3"]])));
    let refusal = t.table.convert().await;
    assert_fails(refusal, lakebed::ErrorKind::InvalidInput, &["zip=2/b.parquet", "zip = 3"]);
    std::fs::rename(t.path.join("zip=2"), t.path.join("zip=3")).unwrap();
    t.table.convert().await.unwrap();
    assert_eq!(t.schema().await.field("zip").unwrap().data_type, lakebed::DataType::String);
}

#[test]
fn no_table_can_be_in_a_log() {
    let inside = lakebed::Table::at("orders/_delta_log/x", Default::default());
    assert_fails(inside.map(drop), lakebed::ErrorKind::InvalidInput, &["log of the table orders"]);
}
