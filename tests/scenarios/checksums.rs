//! Each commit leaves a checksum, by which a log that has lost lines is caught.

use std::fs;

use lakebed::ErrorKind;
use serde_json::Value as Json;

use crate::support::{Scratch, assert_fails, batch};

async fn assert_matches(t: &Scratch) {
    let snapshot = t.reopen().snapshot().await.unwrap();
    let (version, totals) = (snapshot.version(), snapshot.totals().await.unwrap());
    let checksum: Json =
        serde_json::from_slice(&fs::read(t.log_file(version, "crc")).unwrap()).unwrap();
    assert_eq!([&checksum["numFiles"], &checksum["tableSizeBytes"]], [totals.files, totals.bytes]);
    assert_eq!(checksum["txnId"], t.action(version, "commitInfo")["txnId"]);
    assert_eq!(checksum["metadata"]["schemaString"], snapshot.schema().to_json());
    assert_eq!(checksum["protocol"], serde_json::to_value(snapshot.protocol()).unwrap());
}

#[tokio::test]
async fn every_kind_of_commit_counts_right() {
    for t in Scratch::both_ways("CREATE TABLE $t (id LONG) $p").await {
        t.put_foreign_file(1, &batch("id LONG", serde_json::json!([[7], [8]])), Default::default());
        for statement in [
            "INSERT INTO $t VALUES (1), (2), (3)",
            "DELETE FROM $t WHERE id = 1",
            "UPDATE $t SET id = 9 WHERE id IN (2, 7)",
            "ALTER TABLE $t SET TBLPROPERTIES (delta.enableRowTracking = true)",
            "INSERT OVERWRITE $t VALUES (4)",
        ] {
            t.sql(statement).await.unwrap();
            assert_matches(&t).await;
        }
        // A file that is already live.
        let mut transaction = t.table.transaction().await.unwrap();
        transaction
            .add_file(transaction.snapshot().scan().plan().await.unwrap().splits[0].file.clone());
        transaction.commit().await.unwrap();
        assert_matches(&t).await;
    }
}

#[tokio::test]
async fn a_commit_that_lost_a_line_is_an_error_and_a_useless_checksum_is_none() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, k INT) PARTITIONED BY (k); INSERT INTO $t VALUES (1, 1), (2, 2); INSERT INTO $t VALUES (3, 3)").await;
    t.put_commit(1, t.actions(1).split_last().unwrap().1);
    assert_fails(
        t.sql("SELECT * FROM $t").await,
        ErrorKind::Corrupt,
        &["2 files", "says 3", "2.crc"],
    );
    for useless in ["", "{\"numFiles\":", r#"{"txnId":"another","numFiles":9,"tableSizeBytes":1}"#]
    {
        fs::write(t.log_file(2, "crc"), useless).unwrap();
        assert_eq!(t.rows().await, ["1|1", "3|3"]);
    }
}
