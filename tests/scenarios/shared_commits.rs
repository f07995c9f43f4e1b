//! Appends that wait for one handle share a commit.

use std::sync::Arc;

use futures::FutureExt;
use futures::channel::oneshot;
use lakebed::{ErrorKind, Result, Table, WriteReport};
use serde_json::json;
use tokio::task::JoinHandle;

use crate::faulty_store::{Fault, FaultyStore};
use crate::support::{batch, sorted};

/// An append of id 1 that is held up in its commit, and appends of 2, 3 and 4 that wait for it.
struct Queue {
    store: Arc<FaultyStore>,
    appends: Vec<JoinHandle<Result<WriteReport>>>,
    first: Option<oneshot::Sender<()>>,
}

/// Lets every task go as far as it can.
async fn settle() {
    for _ in 0..500 {
        tokio::task::yield_now().await;
    }
}

/// The next commit waits until the result is dropped.
fn hold_up(store: &FaultyStore) -> oneshot::Sender<()> {
    let (gate, opened) = oneshot::channel();
    store.inject(Fault::Overtaken(opened.map(drop).boxed()));
    gate
}

impl Queue {
    async fn new() -> Self {
        Self::of(|table, id| table.append(batch("id LONG", json!([[id]])))).await
    }

    async fn of(append: impl Fn(&Table, i64) -> lakebed::Write) -> Self {
        let store = Arc::new(FaultyStore::default());
        let table = store.table();
        table.append(batch("id LONG", json!([[0]]))).await.unwrap();
        let (first, mut appends) = (Some(hold_up(&store)), Vec::new());
        for id in 1..=4 {
            appends.push(tokio::spawn(append(&table, id).into_future()));
            settle().await;
        }
        Self { store, appends, first }
    }

    /// The version of each append that was not cancelled, and the table's rows.
    async fn finish(&mut self) -> (Vec<Result<u64, ErrorKind>>, Vec<String>) {
        self.first = None;
        let mut versions = Vec::new();
        for append in self.appends.drain(..) {
            if let Ok(report) = append.await {
                report.iter().for_each(|report| assert_eq!(report.rows, 1));
                versions.push(report.map(|report| report.version).map_err(|error| error.kind()));
            }
        }
        (versions, sorted(&self.store.rival().read().collect().await.unwrap()))
    }
}

#[tokio::test]
async fn those_that_wait_land_in_one_version() {
    let mut queue = Queue::new().await;
    let (versions, rows) = queue.finish().await;
    assert_eq!(versions, [Ok(1), Ok(2), Ok(2), Ok(2)]);
    assert_eq!(rows, ["0", "1", "2", "3", "4"]);
    let history = queue.store.rival().history(Some(1)).await.unwrap();
    assert_eq!(history[0].info["operationMetrics"]["numOutputRows"], "3");
}

#[tokio::test]
async fn one_with_an_application_version_has_a_commit_of_its_own() {
    let append = |table: &Table, id| {
        table.append(batch("id LONG", json!([[id]]))).app_transaction(format!("app {id}"), 1)
    };
    assert_eq!(Queue::of(append).await.finish().await.0, [Ok(1), Ok(2), Ok(3), Ok(4)]);
}

#[tokio::test]
async fn after_a_new_constraint_each_is_judged_by_its_own_rows() {
    let mut queue = Queue::new().await;
    queue.store.overtake(queue.store.rival().alter().add_constraint("not_three", "id <> 3"));
    let (versions, rows) = queue.finish().await;
    assert_eq!(versions[2], Err(ErrorKind::Conflict));
    assert_eq!(rows, ["0", "1", "2", "4"]);
    assert_eq!(queue.store.data_files().await, 4);
}

#[tokio::test]
async fn an_unknown_outcome_is_unknown_to_all_and_keeps_their_files() {
    let mut queue = Queue::new().await;
    queue.store.inject(Fault::Outage);
    let (versions, rows) = queue.finish().await;
    assert_eq!(versions[1..], [Err(ErrorKind::UnknownOutcome); 3]);
    assert_eq!(rows, ["0", "1", "2", "3", "4"]);
}

#[tokio::test]
async fn one_that_is_cancelled_while_it_waits_is_left_out() {
    let mut queue = Queue::new().await;
    queue.appends[2].abort();
    settle().await;
    let (versions, rows) = queue.finish().await;
    assert_eq!(versions, [Ok(1), Ok(2), Ok(2)]);
    assert_eq!(rows, ["0", "1", "2", "4"]);
}

#[tokio::test]
async fn the_others_land_if_the_one_that_commits_for_them_is_cancelled() {
    let mut queue = Queue::new().await;
    let _second = hold_up(&queue.store);
    queue.first = None;
    settle().await;
    queue.appends[1].abort();
    let (versions, rows) = queue.finish().await;
    assert_eq!(versions, [Ok(1), Ok(2), Ok(3)]);
    assert_eq!(rows, ["0", "1", "3", "4"]);
}
