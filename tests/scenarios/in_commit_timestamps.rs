//! With in-commit timestamps, a version's time is in its commit and not in its file.

use futures::TryStreamExt;

use crate::support::{Scratch, age};

#[tokio::test]
async fn times_always_increase_and_outlive_the_files_times() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG) TBLPROPERTIES (delta.enableInCommitTimestamps = true)",
    )
    .await;
    // By a writer whose clock runs far ahead.
    let ahead = 4_102_444_800_000i64;
    t.edit(0, "commitInfo", |info| info["inCommitTimestamp"] = ahead.into());
    t.sql("INSERT INTO $t VALUES (1)").await.unwrap();
    t.reopen().checkpoint().await.unwrap();
    t.sql("INSERT INTO $t VALUES (2)").await.unwrap();
    assert_eq!(t.actions(2)[0]["commitInfo"]["inCommitTimestamp"], ahead + 2);

    (0..=2).for_each(|version| age(t.log_file(version, "json"), 5));
    let times: Vec<_> = t
        .reopen()
        .history(None)
        .await
        .unwrap()
        .iter()
        .map(|entry| entry.timestamp.timestamp_millis())
        .collect();
    assert_eq!(times, [ahead + 2, ahead + 1, ahead]);
    assert_eq!(
        t.sql("SELECT * FROM $t TIMESTAMP AS OF '2100-01-01 00:00:00.001'").await.unwrap(),
        ["1"]
    );
}

#[tokio::test]
async fn the_properties_say_since_when() {
    let switch = |on: bool| {
        format!("ALTER TABLE $t SET TBLPROPERTIES (delta.enableInCommitTimestamps = {on})")
    };
    let t = Scratch::after(&format!(
        "CREATE TABLE $t (id LONG); INSERT INTO $t VALUES (1); {}",
        switch(true)
    ))
    .await;
    let (properties, time) = (
        &t.action(2, "metaData")["configuration"],
        &t.action(2, "commitInfo")["inCommitTimestamp"],
    );
    assert_eq!(properties["delta.inCommitTimestampEnablementVersion"], "2");
    assert_eq!(properties["delta.inCommitTimestampEnablementTimestamp"], time.to_string());
    let history = t.reopen().history(None).await.unwrap();
    assert!(history[0].timestamp > history[1].timestamp);

    t.sql(&switch(false)).await.unwrap();
    assert!(!t.actions(3).iter().any(|action| action.to_string().contains("inCommitTimestamp")));
}

#[tokio::test]
async fn a_feed_from_a_recorded_time_ignores_the_files_of_earlier_commits() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG) TBLPROPERTIES (delta.enableChangeDataFeed = true); INSERT INTO $t VALUES (1);
         ALTER TABLE $t SET TBLPROPERTIES (delta.enableInCommitTimestamps = true); INSERT INTO $t VALUES (2)",
    ).await;
    // As in a copy, whose files are younger than any of its commits.
    for (version, ms) in [(2, 1_000), (3, 3_000)] {
        t.edit(version, "commitInfo", |info| info["inCommitTimestamp"] = ms.into());
    }
    let since = chrono::DateTime::from_timestamp_millis(2_000).unwrap();
    let rows: Vec<_> = t
        .reopen()
        .changes(lakebed::AsOf::Timestamp(since))
        .stream()
        .await
        .unwrap()
        .try_collect()
        .await
        .unwrap();
    assert_eq!(rows.iter().map(|batch| batch.num_rows()).sum::<usize>(), 1);
}
