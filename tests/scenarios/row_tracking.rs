//! A row keeps its id for life, and its commit version until it is updated.

use serde_json::json;

use crate::support::{Scratch, batch, sorted};

const ENABLE: &str = "ALTER TABLE $t SET TBLPROPERTIES (delta.enableRowTracking = true)";

async fn tracked(t: &Scratch) -> Vec<String> {
    t.sql("SELECT name, _metadata.row_id, _metadata.row_commit_version FROM $t ORDER BY name")
        .await
        .unwrap()
}

#[tokio::test]
async fn ids_survive_every_kind_of_rewrite() {
    let script = format!(
        "CREATE TABLE $t (name STRING, n INT, k INT) PARTITIONED BY (k) $p; {ENABLE};
         INSERT INTO $t VALUES ('a', 0, 1), ('b', 0, 1), ('c', 0, 1), ('d', 0, 1), ('e', 0, 1), ('f', 0, 1)"
    );
    for t in Scratch::both_ways(&script).await {
        t.sql("DELETE FROM $t WHERE name = 'a'; UPDATE $t SET n = 1 WHERE name = 'c'; UPDATE $t SET k = 2 WHERE name = 'd'").await.unwrap();
        t.reopen().checkpoint().await.unwrap();
        let changes = batch("name STRING, n INT, k INT", json!([["e", 2, 1], ["c", 2, 3]]));
        t.reopen().merge(changes).on(["name"]).update_all().await.unwrap();
        assert_eq!(tracked(&t).await, ["b|1|2", "c|2|6", "d|3|5", "e|4|6", "f|5|2"]);
        assert_eq!(
            t.action(6, "commitInfo")["tags"],
            json!({"delta.rowTracking.preserved": "true"})
        );
        assert_eq!(t.feed(6).await[0], "c|1|1|update_preimage|6");

        t.sql("INSERT INTO $t VALUES ('g', 0, 1)").await.unwrap();
        assert_eq!(t.sql("SELECT count(DISTINCT _metadata.row_id) FROM $t").await.unwrap(), ["6"]);
        assert_eq!(
            t.sql("SELECT *, _metadata.row_id FROM $t WHERE _metadata.row_id = 3").await.unwrap(),
            ["d|0|2|3"]
        );
        let read = t.table.read().filter("_metadata.row_commit_version = 5");
        assert_eq!(sorted(&read.clone().collect().await.unwrap()), ["d|0|2"]);
        assert_eq!(
            sorted(&read.select(["_metadata"]).collect().await.unwrap()),
            [r#"{"row_id":3,"row_commit_version":5}"#]
        );
    }
}

#[tokio::test]
async fn switching_it_on_numbers_the_rows_that_are_there_without_changing_any() {
    for t in Scratch::both_ways("CREATE TABLE $t (name STRING) $p; INSERT INTO $t VALUES ('a'), ('b'); DELETE FROM $t WHERE name = 'a'").await {
        t.put_foreign_file(3, &batch("name STRING", json!([["c"], ["d"]])), Default::default());
        t.sql(&format!("{ENABLE}; INSERT INTO $t VALUES ('e')")).await.unwrap();
        assert_eq!(t.action(4, "add")["dataChange"], false);
        assert_eq!(t.feed(4).await, ["e|insert|5"]);
        let ids = "SELECT count(*), count(DISTINCT _metadata.row_id), min(_metadata.row_commit_version) FROM $t";
        assert_eq!(t.sql(ids).await.unwrap(), ["4|4|4"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn appends_that_race_with_each_other_and_with_the_switch_get_distinct_ids() {
    let t = Scratch::after("CREATE TABLE $t (n LONG); INSERT INTO $t VALUES (-1)").await;
    let append =
        |n: i64| tokio::spawn(t.reopen().append(batch("n LONG", json!([[n], [n]]))).into_future());
    let early: Vec<_> = (0..6).map(append).collect();
    t.sql(ENABLE).await.unwrap();
    for writer in early.into_iter().chain((6..12).map(append)).collect::<Vec<_>>() {
        writer.await.unwrap().unwrap();
    }
    let ids = t
        .sql("SELECT count(DISTINCT _metadata.row_id), max(_metadata.row_id) FROM $t")
        .await
        .unwrap();
    assert_eq!(ids, ["25|24"]);
    assert_eq!(
        t.reopen().snapshot().await.unwrap().domain("delta.rowTracking"),
        Some(r#"{"rowIdHighWaterMark":24}"#)
    );
}
