//! The change data feed.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use futures::TryStreamExt;
use lakebed::{AsOf, ErrorKind};
use serde_json::json;

use crate::support::{Scratch, assert_fails, batch, lines};

const TABLE: &str = "CREATE TABLE $t (id LONG, k STRING) PARTITIONED BY (k) $p;
    INSERT INTO $t VALUES (1, 'a'), (2, 'a'), (3, 'b');
    UPDATE $t SET k = 'c' WHERE id = 1;
    DELETE FROM $t WHERE k = 'b';
    INSERT OVERWRITE $t VALUES (4, NULL)";

const FEED: [&str; 9] = [
    "1|a|insert|1",
    "2|a|insert|1",
    "3|b|insert|1",
    "1|a|update_preimage|2",
    "1|c|update_postimage|2",
    "3|b|delete|3",
    "1|c|delete|4",
    "2|a|delete|4",
    "4|NULL|insert|4",
];

#[tokio::test]
async fn every_operation_is_in_the_feed_through_every_interface() {
    for t in Scratch::both_ways(TABLE).await {
        assert_eq!(t.feed(0).await, FEED);
        let path = t.path.display();
        for table in [format!("'{path}'"), "'$t'".into(), "$t".into()] {
            let query = format!(
                "SELECT id, K, _change_type, _commit_version FROM table_changes({table}, 2, 3) WHERE id = 3"
            );
            assert_eq!(t.sql(&query).await.unwrap(), FEED[5..6]);
        }
        let printed =
            t.run(&["changes", "t", "--from-version", "3", "--to-version", "3", "--format", "csv"]);
        assert!(
            printed.starts_with(
                "id,k,_change_type,_commit_version,_commit_timestamp\n3,b,delete,3,20"
            ),
            "{printed}"
        );
        assert_eq!(printed.lines().count(), 2);
    }
}

#[tokio::test]
async fn a_range_of_times_has_the_commits_within_it() {
    let [t, _] = Scratch::both_ways(TABLE).await;
    let times: Vec<_> =
        t.table.history(None).await.unwrap().iter().rev().map(|entry| entry.timestamp).collect();
    let versions = async |from, to| {
        let batches =
            t.table.changes(AsOf::Timestamp(from)).to(AsOf::Timestamp(to)).collect().await.unwrap();
        let mut found =
            lines(&batches.iter().map(|batch| batch.project(&[3]).unwrap()).collect::<Vec<_>>());
        found.dedup();
        found
    };
    let tick = Duration::from_micros(1);
    assert_eq!(versions(times[2], times[3]).await, ["2", "3"]);
    assert_eq!(versions(times[1] + tick, times[3] - tick).await, ["2"]);
    assert!(versions(times[4] + tick, times[4] + tick * 2).await.is_empty());
    let query = "SELECT count(DISTINCT _commit_timestamp) FROM table_changes('$t', '2020-01-01')";
    assert_eq!(t.sql(query).await.unwrap(), ["4"]);
}

#[tokio::test]
async fn a_range_that_cannot_be_read_whole_is_refused() {
    let script = "CREATE TABLE $t AS SELECT 1 AS id; ALTER TABLE $t SET TBLPROPERTIES (delta.enableChangeDataFeed = true); INSERT INTO $t VALUES (2)";
    let t = Scratch::after(script).await;
    let changes = |from, to| t.table.changes(AsOf::Version(from)).to(AsOf::Version(to)).collect();
    assert_fails(
        changes(0, 2).await,
        ErrorKind::InvalidInput,
        &["version 0", "delta.enableChangeDataFeed was set in version 1"],
    );
    assert_fails(changes(1, 99).await, ErrorKind::NotFound, &["99", "latest is 2"]);
    assert_fails(changes(2, 1).await, ErrorKind::InvalidInput, &["comes after"]);
    assert!(t.feed(3).await.is_empty(), "a reader that has seen everything starts here");

    t.table.append(batch("id LONG, v INT", json!([[3, 3]]))).merge_schema(true).await.unwrap();
    assert_eq!(t.feed(1).await, ["2|NULL|insert|2", "3|3|insert|3"]);
    t.table.overwrite(batch("id STRING", json!([["x"]]))).overwrite_schema(true).await.unwrap();
    assert_fails(changes(2, 4).await, ErrorKind::InvalidInput, &["version 2", "schema change"]);
    assert_fails(changes(4, 4).await, ErrorKind::InvalidInput, &["schema change"]);
    let reserved = t.table.append(batch("_change_type STRING", json!([]))).merge_schema(true);
    assert_fails(reserved.await, ErrorKind::InvalidInput, &["'_change_type'"]);
}

#[tokio::test]
async fn without_change_files_the_feed_is_what_the_log_shows() {
    let [_, t] = Scratch::both_ways("CREATE TABLE $t (id LONG) $p; INSERT INTO $t VALUES (1), (2), (3); DELETE FROM $t WHERE id = 1; DELETE FROM $t WHERE id = 2").await;
    let mut actions = t.actions(3);
    actions.retain(|action| action.get("cdc").is_none());
    t.put_commit(3, &actions);
    // A RESTORE, a compaction, and a removal with nothing but the path.
    let (first, last) = (t.action(1, "add"), t.action(3, "add"));
    t.put_commit(4, &[json!({"remove": last}), json!({"add": first})]);
    let mut copy = first.clone();
    (copy["path"], copy["dataChange"]) = (json!("copy.parquet"), json!(false));
    std::fs::copy(t.path.join(first["path"].as_str().unwrap()), t.path.join("copy.parquet"))
        .unwrap();
    t.put_commit(
        5,
        &[json!({"remove": {"path": first["path"], "dataChange": false}}), json!({"add": copy})],
    );
    t.put_commit(6, &[json!({"remove": {"path": "copy.parquet", "dataChange": true}})]);
    assert_eq!(
        t.feed(3).await,
        ["2|delete|3", "1|insert|4", "2|insert|4", "1|delete|6", "2|delete|6", "3|delete|6"]
    );
}

#[tokio::test]
async fn a_plain_scan_ignores_a_stored_change_type() {
    let [t, _] = Scratch::both_ways("CREATE TABLE $t (id LONG) $p; INSERT INTO $t VALUES (1), (2); UPDATE $t SET id = 3 WHERE id = 1").await;
    let mut stored = t.action(2, "cdc");
    stored["dataChange"] = true.into();
    t.put_commit(3, &[json!({"add": stored})]);
    t.sql("UPDATE $t SET id = 4 WHERE id = 1").await.unwrap();
    assert_eq!(t.rows().await, ["2", "3", "3", "4"]);
}

#[tokio::test]
async fn a_follower_gets_each_new_commit_until_the_schema_changes() {
    let [t, _] =
        Scratch::both_ways("CREATE TABLE $t (id LONG) $p; INSERT INTO $t VALUES (1)").await;
    let mut feed =
        t.reopen().changes(AsOf::Latest).follow(Duration::from_millis(1)).stream().await.unwrap();
    t.sql("INSERT INTO $t VALUES (2); DELETE FROM $t WHERE id = 1").await.unwrap();
    t.table.append(batch("v INT", json!([[3]]))).merge_schema(true).await.unwrap();
    for expected in ["2|insert|2|", "1|delete|3|"] {
        assert!(lines(&[feed.try_next().await.unwrap().unwrap()])[0].starts_with(expected));
    }
    assert_fails(feed.try_next().await, ErrorKind::InvalidInput, &["version 4"]);
}

#[tokio::test]
async fn the_command_prints_changes_as_they_come() {
    let [t, _] =
        Scratch::both_ways("CREATE TABLE $t (id LONG) $p; INSERT INTO $t VALUES (1)").await;
    let mut command =
        t.command(&["changes", "t", "--from-version", "0", "--follow", "--format", "json"]);
    let mut follower = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut printed = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    let first = printed.next();
    t.sql("INSERT INTO $t VALUES (2)").await.unwrap();
    let second = printed.next();
    follower.kill().and_then(|()| follower.wait()).unwrap();
    assert!(
        first.unwrap().starts_with(r#"{"id":1,"#) && second.unwrap().starts_with(r#"{"id":2,"#)
    );
}

#[tokio::test]
async fn a_later_not_null_does_not_hide_earlier_nulls() {
    let [t, _] =
        Scratch::both_ways("CREATE TABLE $t (id LONG) $p; INSERT INTO $t VALUES (NULL)").await;
    t.table
        .overwrite(batch("id LONG NOT NULL", json!([[1]])))
        .overwrite_schema(true)
        .await
        .unwrap();
    assert_eq!(t.feed(0).await, ["NULL|insert|1", "1|insert|2", "NULL|delete|2"]);
}
