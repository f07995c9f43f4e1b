//! With deletion vectors, writers conflict by row and not by file.

use std::sync::Arc;

use lakebed::{Options, Result, Session};

use crate::faulty_store::FaultyStore;
use crate::support::{feed_of, properties, sorted};

async fn run(options: Options, script: String) -> Result<()> {
    Session::new(options).sql(&script.replace("$t", "delta.`lake/t`")).await.map(drop)
}

/// One file with the ids 1 to 4, after `ours` has lost the race to `theirs`. Also whether `ours`
/// committed without running again.
async fn race(theirs: &str, ours: &str) -> (Arc<FaultyStore>, Vec<String>, bool) {
    let store = Arc::new(FaultyStore::default());
    let create =
        format!("CREATE TABLE $t {} AS SELECT id, 0 AS v FROM range(1, 5)", properties(true));
    run(store.rival_options(), create).await.unwrap();
    store.overtake(run(store.rival_options(), theirs.into()));
    run(store.options(), ours.into()).await.unwrap();
    let last = store.rival().history(Some(1)).await.unwrap().remove(0);
    let rows = sorted(&store.rival().read().collect().await.unwrap());
    (store, rows, last.version > 1 && last.info["readVersion"] == 0)
}

fn upsert(id: i32, v: i32) -> String {
    format!(
        "MERGE INTO $t t USING (SELECT {id} AS id, {v} AS v) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )
}

#[tokio::test]
async fn changes_to_different_rows_of_one_file_both_commit_without_a_rerun() {
    let theirs = format!(
        "{}; DELETE FROM $t WHERE id = 4; INSERT INTO $t VALUES (0, 0), (9, 0)",
        upsert(1, 7)
    );
    for ours in [upsert(2, 8).as_str(), "UPDATE $t SET v = 8 WHERE id = 2"] {
        let (store, rows, rebased) = race(&theirs, ours).await;
        assert_eq!((rows.join(" "), rebased), ("0|0 1|7 2|8 3|0 9|0".into(), true));
        assert_eq!(
            feed_of(&store.rival(), 4).await,
            ["2|0|update_preimage|4", "2|8|update_postimage|4"]
        );
        // Four data files, three change files and three vectors. The outdated vector is gone.
        assert_eq!(store.data_files().await, 10);
    }
    let (_, rows, rebased) =
        race(&upsert(1, 7), "INSERT INTO $t REPLACE WHERE id = 2 VALUES (2, 8)").await;
    assert_eq!((rows.join(" "), rebased), ("1|7 2|8 3|0 4|0".into(), true));
}

#[tokio::test]
async fn two_deletes_that_together_empty_a_file_remove_it() {
    let (store, rows, rebased) =
        race("DELETE FROM $t WHERE id % 2 = 0", "DELETE FROM $t WHERE id % 2 = 1").await;
    assert!(rows.is_empty() && rebased);
    assert_eq!(store.rival().snapshot().await.unwrap().totals().await.unwrap().files, 0);
}

#[tokio::test]
async fn a_change_to_anything_that_was_read_means_a_rerun() {
    let by_source = "MERGE INTO $t t USING (SELECT 1 AS id) s ON t.id = s.id WHEN NOT MATCHED BY SOURCE AND v > 0 OR id = 2 THEN DELETE";
    let insert_only = "MERGE INTO $t t USING (VALUES (1, 9), (6, 9)) s(id, v) ON t.id = s.id WHEN NOT MATCHED THEN INSERT *";
    let cases = [
        // One new key, one row deleted twice, and a row that moves into the condition.
        (upsert(5, 1), upsert(5, 2), "1|0 2|0 3|0 4|0 5|2"),
        ("DELETE FROM $t WHERE id < 3".into(), "DELETE FROM $t WHERE id IN (2, 3)".into(), "4|0"),
        (upsert(4, 1), "DELETE FROM $t WHERE v = 1 OR id = 1".into(), "2|0 3|0"),
        (upsert(4, 1), by_source.into(), "1|0 3|0"),
        ("DELETE FROM $t WHERE id = 1".into(), insert_only.into(), "1|9 2|0 3|0 4|0 6|9"),
        // Write skew: each reads the row that the other writes.
        (
            upsert(1, 5),
            "UPDATE $t SET v = (SELECT max(v) FROM $t) + 1 WHERE id = 2".into(),
            "1|5 2|6 3|0 4|0",
        ),
        (
            upsert(1, 5),
            "DELETE FROM $t WHERE id = 2 AND random() < 2 OR random() > 2".into(),
            "1|5 3|0 4|0",
        ),
        // The positions name a file that is gone.
        ("INSERT OVERWRITE $t SELECT 5 - id, v FROM $t".into(), upsert(1, 1), "1|1 2|0 3|0 4|0"),
    ];
    for (theirs, ours, expected) in cases {
        let (_, rows, rebased) = race(&theirs, &ours).await;
        assert_eq!((rows.join(" "), rebased), (expected.into(), false), "{ours}");
    }
}

#[tokio::test]
async fn a_delete_that_loses_to_a_compaction_finds_its_rows_again() {
    use lakebed::object_store::{ObjectStoreExt, path::Path};

    let (store, ..) = race("SELECT 1", "DELETE FROM $t WHERE id = 1").await;
    let (rival, inner) = (store.rival(), store.clone());
    store.overtake(async move {
        let old = rival.snapshot().await?.scan().plan().await?.splits.remove(0).file;
        let mut new = lakebed::DataFile::clone(&rival.write_files(rival.read().collect().await?).await?[0]);
        new.data_change = false;
        let removal = serde_json::json!({"path": old.path, "deletionVector": old.deletion_vector, "dataChange": false});
        let commit = format!("{}\n{}", serde_json::json!({"remove": removal}), serde_json::json!({"add": new}));
        Ok(inner.put(&Path::from(format!("lake/t/_delta_log/{:020}.json", 2)), commit.into()).await?)
    });
    assert_eq!(store.table().delete("id = 2").await.unwrap().version, 3);
    assert_eq!(sorted(&store.rival().read().collect().await.unwrap()), ["3|0", "4|0"]);
    assert_eq!(feed_of(&store.rival(), 2).await, ["2|0|delete|3"]);
}
