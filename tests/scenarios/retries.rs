//! A write lands once, however often it is repeated and whatever the store replies.

use std::sync::Arc;

use lakebed::arrow::array::RecordBatch;
use lakebed::{ErrorKind, Table};
use serde_json::json;

use crate::faulty_store::{Fault, FaultyStore};
use crate::support::{Scratch, assert_fails, batch, sorted};

fn row(id: i64) -> RecordBatch {
    batch("id LONG", json!([[id]]))
}

async fn ids(table: &Table) -> Vec<String> {
    sorted(&table.read().collect().await.unwrap())
}

#[tokio::test]
async fn a_repeated_application_version_does_nothing() {
    let t = Scratch::new();
    let mut committed = Vec::new();
    for (id, app, version) in
        [(1, "job", 1), (2, "job", 1), (3, "job", 0), (4, "other", 0), (5, "job", 2)]
    {
        committed.push(
            t.reopen().append(row(id)).app_transaction(app, version).await.unwrap().committed,
        );
    }
    assert_eq!(committed, [true, false, false, true, true]);
    assert!(
        !t.table
            .merge(row(6))
            .on(["id"])
            .insert_all()
            .app_transaction("job", 2)
            .await
            .unwrap()
            .committed
    );
    assert_eq!(
        (t.rows().await, t.stored_files().len()),
        (vec!["1".into(), "4".into(), "5".into()], 3)
    );
}

#[tokio::test]
async fn of_two_racing_writes_with_one_application_version_one_lands() {
    let store = Arc::new(FaultyStore::default());
    store.table().append(row(0)).await.unwrap();
    store.overtake(store.rival().append(row(1)).app_transaction("job", 1));
    let report = store.table().append(row(2)).app_transaction("job", 1).await.unwrap();
    assert_eq!((report.committed, report.version, report.rows), (false, 1, 0));
    assert_eq!(
        (ids(&store.rival()).await, store.data_files().await),
        (vec!["0".into(), "1".into()], 2)
    );
}

#[tokio::test]
async fn a_commit_lands_once_whatever_becomes_of_the_reply() {
    let store = Arc::new(FaultyStore::default());
    for (id, fault) in
        [Fault::ReplyLost, Fault::Resent, Fault::Refused, Fault::ReplyLost].into_iter().enumerate()
    {
        store.inject(fault);
        assert_eq!(store.table().append(row(id as i64)).await.unwrap().version, id as u64);
    }
    store.inject(Fault::Refused);
    store.overtake(store.rival().append(row(4)));
    assert_eq!(store.table().append(row(5)).await.unwrap().version, 5);
    assert_eq!(ids(&store.rival()).await, ["0", "1", "2", "3", "4", "5"]);
}

#[tokio::test]
async fn an_unknown_outcome_is_reported_as_such_and_keeps_the_data() {
    let store = Arc::new(FaultyStore::default());
    store.table().append(row(0)).await.unwrap();
    store.inject(Fault::Outage);
    assert_fails(
        store.table().append(row(1)).await,
        ErrorKind::UnknownOutcome,
        &["version 1", "timed out"],
    );
    assert_eq!(ids(&store.rival()).await, ["0", "1"]);
}

#[tokio::test]
async fn a_failed_checkpoint_is_not_a_failed_commit() {
    let store = Arc::new(FaultyStore::default());
    *store.refuses_checkpoints.lock().unwrap() = true;
    for id in 0..3 {
        store.table().append(row(id)).property("delta.checkpointInterval", "1").await.unwrap();
    }
    assert_eq!(ids(&store.rival()).await, ["0", "1", "2"]);
    assert_fails(store.table().checkpoint().await, ErrorKind::Io, &["checkpoint.parquet"]);
}

#[tokio::test]
async fn a_sidecar_whose_put_is_resent_is_not_in_its_own_way() {
    let store = Arc::new(FaultyStore::default());
    store.table().append(row(0)).property("delta.checkpointPolicy", "v2").await.unwrap();
    *store.resends_sidecars.lock().unwrap() = true;
    assert_eq!(store.table().checkpoint().await.unwrap(), 0);
    assert_eq!(ids(&store.rival()).await, ["0"]);
}
