//! A checkpoint deletes the log files that no version within the retention period needs.

use std::fs;
use std::sync::Arc;

use lakebed::{AsOf, ErrorKind};
use serde_json::json;

use crate::faulty_store::FaultyStore;
use crate::support::{Scratch, age, assert_fails, batch};

/// Versions 0 to 5, of which the first `expired` are past the retention period.
async fn table(properties: &str, checkpoints: &[u64], expired: u64) -> Scratch {
    let t =
        Scratch::after(&format!("CREATE TABLE $t (id LONG) TBLPROPERTIES ({properties})")).await;
    for version in 1..=5 {
        t.sql(&format!("INSERT INTO $t VALUES ({version})")).await.unwrap();
        if checkpoints.contains(&version) {
            t.reopen().checkpoint().await.unwrap();
        }
    }
    (0..expired).for_each(|version| age(t.log_file(version, "json"), 32));
    t
}

async fn first_name_after_cleanup(t: &Scratch) -> String {
    t.reopen().checkpoint().await.unwrap();
    assert_eq!(t.rows().await.len(), 5);
    t.log_names("").remove(0)
}

#[tokio::test]
async fn nothing_goes_that_a_version_in_retention_needs() {
    assert_eq!(first_name_after_cleanup(&table("a = b", &[], 3).await).await, "0.crc");
    assert_eq!(
        first_name_after_cleanup(&table("delta.enableExpiredLogCleanup = false", &[], 6).await)
            .await,
        "0.crc"
    );
    assert_eq!(
        first_name_after_cleanup(
            &table("delta.logRetentionDuration = 'interval 5 weeks'", &[], 6).await
        )
        .await,
        "0.crc"
    );
    // Their own times are new, whatever those of their files.
    assert_eq!(
        first_name_after_cleanup(&table("delta.enableInCommitTimestamps = true", &[], 6).await)
            .await,
        "0.crc"
    );

    let t = table("a = b", &[1, 2, 4], 4).await;
    assert_eq!(first_name_after_cleanup(&t).await, "2.checkpoint.parquet");
    assert_eq!(t.sql("SELECT count(*) FROM $t VERSION AS OF 3").await.unwrap(), ["3"]);
    assert_fails(
        t.sql("SELECT * FROM $t VERSION AS OF 1").await,
        ErrorKind::NotFound,
        &["earliest is 2"],
    );
}

#[tokio::test]
async fn with_everything_expired_the_last_checkpoint_and_its_commit_stay() {
    let t = table("a = b", &[2], 6).await;
    let kept_open = t.reopen();
    kept_open.snapshot_as_of(AsOf::Latest).await.unwrap();
    fs::write(t.log_file(1, &format!("{:020}.compacted.json", 2)), "").unwrap();
    first_name_after_cleanup(&t).await;
    assert_eq!(t.log_names(""), ["5.checkpoint.parquet", "5.crc", "5.json", "_last_checkpoint"]);
    assert_eq!(kept_open.delete("id = 1").await.unwrap().version, 6);
}

#[tokio::test]
async fn history_is_not_given_up_for_a_damaged_checkpoint() {
    let t = table("a = b", &[2, 4], 5).await;
    fs::write(t.log_file(4, "checkpoint.parquet"), "PAR1").unwrap();
    assert_eq!(first_name_after_cleanup(&t).await, "2.checkpoint.parquet");
}

#[tokio::test]
async fn a_sidecar_goes_once_it_is_old_and_no_checkpoint_has_it() {
    let t = table("delta.checkpointPolicy = v2", &[1, 2, 4], 5).await;
    let sidecars: Vec<_> = fs::read_dir(t.path.join("_delta_log/_sidecars"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    sidecars
        .iter()
        .filter(|path| !path.to_str().unwrap().contains("02.checkpoint"))
        .for_each(|path| age(path, 3));
    assert_eq!(first_name_after_cleanup(&t).await, "4.checkpoint.parquet");
    let versions: Vec<_> =
        t.log_names("_sidecars").iter().map(|name| name[..1].to_owned()).collect();
    assert_eq!(versions, ["2", "4", "5"]);
}

#[tokio::test]
async fn protected_checkpoints_go_only_all_at_once() {
    let t = table("delta.feature.checkpointProtection = supported", &[], 0).await;
    t.edit(0, "metaData", |metadata| {
        metadata["configuration"]["delta.requireCheckpointProtectionBeforeVersion"] = "6".into()
    });
    (0..6).for_each(|version| age(t.log_file(version, "json"), 32));
    assert_eq!(first_name_after_cleanup(&t).await, "0.crc");
}

/// A writer can finish its checkpoint after another has cleaned up past it.
#[tokio::test]
async fn a_checkpoint_that_outlived_its_commits_is_neither_the_latest_nor_damage() {
    let t = Scratch::after("CREATE TABLE $t (id LONG); INSERT INTO $t VALUES (1)").await;
    t.table.checkpoint().await.unwrap();
    t.sql("INSERT INTO $t VALUES (2); INSERT INTO $t VALUES (3)").await.unwrap();
    t.reopen().checkpoint().await.unwrap();
    (0..3).for_each(|version| std::fs::remove_file(t.log_file(version, "json")).unwrap());

    assert_eq!(t.table.snapshot().await.unwrap().version(), 3);
    let gone = t.table.snapshot_as_of(AsOf::Version(2)).await;
    assert_fails(gone, ErrorKind::NotFound, &["cleaned out"]);
}

/// Versions 0 to 2.
async fn store_with_a_feed() -> Arc<FaultyStore> {
    let store = Arc::new(FaultyStore::default());
    for id in 0..3 {
        store
            .rival()
            .append(batch("id LONG", json!([[id]])))
            .property("delta.enableChangeDataFeed", "true")
            .await
            .unwrap();
    }
    store
}

#[tokio::test]
async fn a_checkpoint_that_cleanup_overtakes_does_not_fail() {
    for (file, version) in [("01.json", 3), ("02.checkpoint.parquet", 2)] {
        let store = store_with_a_feed().await;
        store.clean_up_before_reading(file);
        assert_eq!(store.table().checkpoint().await.unwrap(), version);
        assert_eq!(store.rival().snapshot().await.unwrap().version(), 3);
    }
}

#[tokio::test]
async fn a_feed_that_cleanup_overtakes_is_gone_and_not_damaged() {
    let store = store_with_a_feed().await;
    store.rival().checkpoint().await.unwrap();
    store.clean_up_before_reading("01.json");
    assert_fails(
        store.table().changes(AsOf::Version(0)).collect().await,
        ErrorKind::NotFound,
        &["no longer has version 0"],
    );
}
