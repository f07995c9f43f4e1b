//! Opening a log: checkpoints, hints, gaps, damage, time travel and history.

use std::fs::{self, File};
use std::time::{Duration, UNIX_EPOCH};

use lakebed::{AsOf, ErrorKind, Table, parse_timestamp};
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::{Value as Json, json};

use crate::support::{Scratch, assert_fails, batch, sorted};

/// A table whose version `n` adds the id `n`, with a checkpoint every third version.
async fn counted_to(last: u64) -> Scratch {
    let t = Scratch::new();
    for id in 0..=last {
        t.table
            .append(batch("id LONG", json!([[id]])))
            .property("delta.checkpointInterval", "3")
            .await
            .unwrap();
    }
    t
}

fn ids(last: u64) -> Vec<String> {
    (0..=last).map(|id| id.to_string()).collect()
}

#[tokio::test]
async fn checkpoints_are_written_on_the_interval_and_replace_older_commits() {
    let t = counted_to(7).await;
    let checkpointed: Vec<_> =
        (0..=7).filter(|v| t.log_file(*v, "checkpoint.parquet").exists()).collect();
    assert_eq!(checkpointed, [3, 6]);
    let hint: Json =
        serde_json::from_slice(&fs::read(t.path.join("_delta_log/_last_checkpoint")).unwrap())
            .unwrap();
    assert_eq!((&hint["version"], &hint["size"], hint.get("parts")), (&json!(6), &json!(9), None));

    (0..6).for_each(|version| fs::remove_file(t.log_file(version, "json")).unwrap());
    fs::remove_file(t.log_file(3, "checkpoint.parquet")).unwrap();
    assert_eq!(t.rows().await, ids(7));
    assert_fails(
        t.table.snapshot_as_of(AsOf::Version(4)).await,
        ErrorKind::NotFound,
        &["version 4", "earliest is 6"],
    );
    assert_eq!(t.table.history(None).await.unwrap().len(), 2);
    assert_eq!(t.reopen().append(batch("id LONG", json!([[8]]))).await.unwrap().version, 8);
}

#[tokio::test]
async fn the_last_checkpoint_file_is_only_a_hint() {
    let t = counted_to(7).await;
    let hint = t.path.join("_delta_log/_last_checkpoint");
    for contents in
        ["", "{", r#"{"version":3}"#, r#"{"version":5}"#, r#"{"version":99}"#, r#"{"version":-1}"#]
    {
        fs::write(&hint, contents).unwrap();
        assert_eq!(t.rows().await, ids(7), "{contents}");
    }
    fs::remove_file(hint).unwrap();
    assert_eq!(t.rows().await, ids(7));
}

#[tokio::test]
async fn a_damaged_checkpoint_gives_way_to_older_history_and_can_be_rewritten() {
    let t = counted_to(6).await;
    let path = t.log_file(6, "checkpoint.parquet");
    // The first pages are those of `add.path`, which is not read until a scan needs it.
    let mut bad_pages = fs::read(&path).unwrap();
    bad_pages[4..60].fill(0xFF);
    for damaged in [b"not parquet".to_vec(), bad_pages] {
        fs::write(&path, &damaged).unwrap();
        assert_eq!(t.rows().await, ids(6));
        t.reopen().checkpoint().await.unwrap();
        assert_ne!(fs::read(&path).unwrap(), damaged);
    }
    (0..6).for_each(|version| fs::remove_file(t.log_file(version, "json")).unwrap());
    assert_eq!(t.rows().await, ids(6));
    fs::write(&path, "not parquet").unwrap();
    assert_fails(t.reopen().snapshot().await, ErrorKind::Corrupt, &["6.checkpoint.parquet"]);
}

#[tokio::test]
async fn a_missing_or_damaged_commit_is_an_error_that_names_it() {
    let t = counted_to(2).await;
    for contents in ["", "{\"add\":{\"path\":", "{\"add\":{\"size\":1}}", "[1]"] {
        fs::write(t.log_file(1, "json"), contents).unwrap();
        assert_fails(
            t.reopen().snapshot().await,
            ErrorKind::Corrupt,
            &["00000000000000000001.json", "damaged"],
        );
    }
    fs::remove_file(t.log_file(1, "json")).unwrap();
    assert_fails(
        t.reopen().append(batch("id LONG", json!([[9]]))).await,
        ErrorKind::Corrupt,
        &["00000000000000000001.json", "missing"],
    );
    assert!(!t.log_file(1, "json").exists() && !t.log_file(3, "json").exists());
}

#[tokio::test]
async fn a_missing_table_or_data_file_is_named() {
    let t = Scratch::new();
    assert_fails(Table::open(&t.path).await, ErrorKind::NotFound, &[t.path.to_str().unwrap()]);
    assert!(!t.path.exists());
    t.table.append(batch("id LONG", json!([[1]]))).await.unwrap();
    let file = t.stored_files().remove(0);
    let name = file.file_name().unwrap().to_str().unwrap();
    fs::write(&file, "cut short").unwrap();
    assert_fails(t.reopen().read().collect().await, ErrorKind::Corrupt, &[name]);
    fs::remove_file(&file).unwrap();
    assert_fails(t.reopen().read().collect().await, ErrorKind::Corrupt, &[name, "missing"]);
}

#[tokio::test]
async fn a_commit_that_removes_and_adds_one_file_keeps_it_and_unknown_actions_are_ignored() {
    let t = counted_to(0).await;
    let add = t.action(0, "add");
    t.put_commit(
        1,
        &[
            json!({"remove": {"path": add["path"], "dataChange": true}}),
            json!({"add": add}),
            json!({"future": {"x": 1}}),
        ],
    );
    t.assert_selects(&[("true", &["0"])]).await;
}

#[tokio::test]
async fn commits_override_the_checkpoint_however_they_escape_a_path() {
    let t = counted_to(3).await;
    let (first, second) = (t.action(0, "add"), t.action(1, "add"));
    let escaped = first["path"].as_str().unwrap().replace('-', "%2D");
    t.put_commit(
        4,
        &[json!({"remove": {"path": escaped, "dataChange": true}}), json!({"add": second})],
    );
    t.assert_selects(&[("true", &["1", "2", "3"])]).await;
}

#[tokio::test]
async fn a_checkpoint_keeps_tombstones_until_they_expire_and_application_versions() {
    let rows_of_checkpoint = async |retention: &str| {
        let t = Scratch::new();
        let row = || batch("id LONG", json!([[1]]));
        t.table
            .append(row())
            .app_transaction("job", 7)
            .property("delta.deletedFileRetentionDuration", retention)
            .await
            .unwrap();
        t.table.overwrite(row()).await.unwrap();
        t.table.checkpoint().await.unwrap();
        t.table.append(row()).await.unwrap();
        t.table.checkpoint().await.unwrap();
        assert_eq!(t.reopen().snapshot().await.unwrap().app_version("job"), Some(7));
        SerializedFileReader::new(File::open(t.log_file(2, "checkpoint.parquet")).unwrap())
            .unwrap()
            .metadata()
            .file_metadata()
            .num_rows()
    };
    // Protocol, metadata, the application and two files.
    assert_eq!(rows_of_checkpoint("interval 0 days").await, 5);
    assert_eq!(rows_of_checkpoint("interval 1 week").await, 6);
}

#[tokio::test]
async fn a_handle_catches_up_even_after_cleanup_or_recreation() {
    let t = counted_to(1).await;
    let (current, stale) = (t.reopen(), t.reopen());
    stale.snapshot().await.unwrap();
    for id in 2..=4 {
        t.table.append(batch("id LONG", json!([[id]]))).await.unwrap();
        assert_eq!(sorted(&current.read().collect().await.unwrap()), ids(id));
    }
    (0..3).for_each(|version| fs::remove_file(t.log_file(version, "json")).unwrap());
    assert_eq!(stale.append(batch("id LONG", json!([[5]]))).await.unwrap().version, 5);

    fs::remove_dir_all(&t.path).unwrap();
    t.sql("CREATE TABLE $t AS SELECT 'new' AS name").await.unwrap();
    assert_eq!(sorted(&current.read().collect().await.unwrap()), ["new"]);
}

#[tokio::test]
async fn time_travel_finds_versions_and_names_the_ones_there_are() {
    let t = counted_to(4).await;
    // Version 2 is dated before version 1, so it counts as a millisecond after it.
    for (version, day) in [(0, 1), (1, 3), (2, 2), (3, 5), (4, 6)] {
        let file = File::options().append(true).open(t.log_file(version, "json")).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs((day - 1) * 86_400)).unwrap();
    }
    let at = |time: &str| t.table.snapshot_as_of(AsOf::Timestamp(parse_timestamp(time).unwrap()));
    for (time, version) in [
        ("1970-01-01", 0),
        ("1970-01-02 12:00", 0),
        ("1970-01-03", 1),
        ("1970-01-04", 2),
        ("1970-01-06T01:00:00+02:00", 3),
        ("2100-01-01", 4),
    ] {
        assert_eq!(at(time).await.unwrap().version(), version, "{time}");
    }
    assert_fails(at("1969-12-31").await, ErrorKind::NotFound, &["version 0, at 1970-01-01"]);
    assert_fails(
        t.table.snapshot_as_of(AsOf::Version(99)).await,
        ErrorKind::NotFound,
        &["99", "latest is 4"],
    );

    for entry in t.table.history(None).await.unwrap() {
        let rows = t.table.read().as_of(AsOf::Timestamp(entry.timestamp)).collect().await.unwrap();
        assert_eq!((sorted(&rows), entry.operation()), (ids(entry.version), Some("WRITE")));
    }
    assert_eq!(
        t.table
            .history(Some(2))
            .await
            .unwrap()
            .iter()
            .map(|entry| entry.version)
            .collect::<Vec<_>>(),
        [4, 3]
    );
}
