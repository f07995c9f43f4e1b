//! A writer that loses a race gives the result of running after the winner.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use lakebed::arrow::array::RecordBatch;
use lakebed::{AsOf, ErrorKind, Merge, SaveMode, Session, Table};
use serde_json::{Value as Json, json};

use crate::faulty_store::FaultyStore;
use crate::support::{Scratch, assert_fails, batch, sorted};

fn rows(rows: Json) -> RecordBatch {
    batch("id LONG, v STRING, k STRING", rows)
}

fn upsert(table: &Table, source: Json) -> Merge {
    table.merge(rows(source)).on(["id"]).update_all().insert_all()
}

/// Ids 1 and 2 in one file of partition a, and id 100 in partition b.
async fn store() -> Arc<FaultyStore> {
    let store = Arc::new(FaultyStore::default());
    let first = rows(json!([[1, "old", "a"], [2, "old", "a"], [100, "old", "b"]]));
    store.rival().append(first).partition_by(["k"]).await.unwrap();
    store
}

async fn contents(store: &FaultyStore) -> Vec<String> {
    sorted(&store.rival().read().collect().await.unwrap())
}

/// The version that the last commit was worked out on: older than its predecessor if it rebased.
async fn read_version(store: &FaultyStore) -> Json {
    store.rival().history(Some(1)).await.unwrap()[0].info["readVersion"].clone()
}

#[tokio::test]
async fn two_upserts_of_one_new_key_do_not_duplicate_it() {
    let store = store().await;
    store.overtake(upsert(&store.rival(), json!([[5, "first", "a"]])));
    let report = upsert(&store.table(), json!([[5, "second", "b"]])).await.unwrap();
    assert_eq!((report.version, report.rows_updated, report.rows_inserted), (2, 1, 0));
    assert_eq!(contents(&store).await, ["100|old|b", "1|old|a", "2|old|a", "5|second|b"]);
    assert_eq!(store.data_files().await, 4, "the first attempt's file is deleted");
}

#[tokio::test]
async fn two_upserts_in_one_file_keep_both_changes() {
    let store = store().await;
    store.overtake(upsert(&store.rival(), json!([[1, "theirs", "a"]])));
    upsert(&store.table(), json!([[2, "ours", "a"]])).await.unwrap();
    assert_eq!(contents(&store).await, ["100|old|b", "1|theirs|a", "2|ours|a"]);
    assert_eq!(read_version(&store).await, 1);
}

#[tokio::test]
async fn statistics_rule_a_conflict_out() {
    let store = store().await;
    store.overtake(store.rival().append(rows(json!([[50, "theirs", "a"]]))));
    store.overtake(upsert(&store.rival(), json!([[100, "theirs", "b"]])));
    assert_eq!(upsert(&store.table(), json!([[2, "ours", "a"]])).await.unwrap().version, 3);
    assert_eq!(contents(&store).await, ["100|theirs|b", "1|old|a", "2|ours|a", "50|theirs|a"]);
    assert_eq!(read_version(&store).await, 0);
}

#[tokio::test]
async fn an_insert_only_merge_runs_again_if_a_key_that_it_skipped_is_removed() {
    let store = store().await;
    store.overtake(store.rival().overwrite(rows(json!([]))));
    store
        .table()
        .merge(rows(json!([[1, "new", "a"], [7, "new", "a"]])))
        .on(["id"])
        .insert_all()
        .await
        .unwrap();
    assert_eq!(contents(&store).await, ["1|new|a", "7|new|a"]);
}

#[tokio::test]
async fn an_overwrite_also_replaces_what_was_appended_meanwhile() {
    let store = store().await;
    store.overtake(store.rival().append(rows(json!([[3, "theirs", "c"]]))));
    assert_eq!(
        store.table().overwrite(rows(json!([[4, "ours", "a"]]))).await.unwrap().files_removed,
        3
    );
    assert_eq!(contents(&store).await, ["4|ours|a"]);
}

#[tokio::test]
async fn dynamic_overwrites_conflict_only_within_a_partition() {
    let replace = |table: Table, row: Json| {
        table.overwrite(rows(json!([row]))).dynamic_partition_overwrite(true)
    };
    let store = store().await;
    store.overtake(replace(store.rival(), json!([3, "theirs", "a"])));
    replace(store.table(), json!([4, "ours", "a"])).await.unwrap();
    assert_eq!(
        (contents(&store).await, read_version(&store).await),
        (vec!["100|old|b".into(), "4|ours|a".into()], json!(1))
    );

    store.overtake(replace(store.rival(), json!([5, "theirs", "b"])));
    replace(store.table(), json!([6, "ours", "a"])).await.unwrap();
    assert_eq!(
        (contents(&store).await, read_version(&store).await),
        (vec!["5|theirs|b".into(), "6|ours|a".into()], json!(2))
    );
}

#[tokio::test]
async fn a_statement_that_reads_its_own_table_runs_again() {
    let store = store().await;
    store.overtake(store.rival().append(rows(json!([[3, "theirs", "a"]]))));
    let statement =
        "INSERT OVERWRITE delta.`lake/t` SELECT id, upper(v), k FROM delta.`lake/t/` WHERE id < 10";
    drop(Session::new(store.options()).sql(statement).await.unwrap());
    assert_eq!(contents(&store).await, ["1|OLD|a", "2|OLD|a", "3|THEIRS|a"]);
}

#[tokio::test]
async fn rows_read_from_a_table_and_written_back_undo_no_commit() {
    let store = store().await;
    let table = store.table();
    let kept = table.read().filter("id < 10").stream().await.unwrap();
    store.rival().append(rows(json!([[3, "before", "a"]]))).await.unwrap();
    store.overtake(store.rival().append(rows(json!([[4, "during", "a"]]))));
    table.overwrite(kept).await.unwrap();
    assert_eq!(contents(&store).await, ["1|old|a", "2|old|a", "3|before|a", "4|during|a"]);

    let changed = Session::new(store.options())
        .sql("SELECT id, v || '!' AS v, k FROM delta.`lake/t` WHERE id = 1")
        .await
        .unwrap();
    store.overtake(upsert(&store.rival(), json!([[1, "new", "a"]])));
    table.merge(changed).on(["id"]).update_all().await.unwrap();
    assert_eq!(contents(&store).await[0], "1|new!|a");

    table.overwrite(table.read().as_of(AsOf::Version(0)).stream().await.unwrap()).await.unwrap();
    assert_eq!(contents(&store).await, ["100|old|b", "1|old|a", "2|old|a"]);
}

#[tokio::test]
async fn an_append_follows_a_new_column_but_not_a_schema_that_its_rows_do_not_fit() {
    let store = store().await;
    store.overtake(
        store.rival().append(batch("id LONG, extra INT", json!([[3, 9]]))).merge_schema(true),
    );
    store
        .table()
        .append(batch("id LONG, other INT", json!([[4, 8]])))
        .merge_schema(true)
        .await
        .unwrap();
    assert_eq!(contents(&store).await[3..], ["3|NULL|NULL|9|NULL", "4|NULL|NULL|NULL|8"]);

    store.overtake(
        store
            .rival()
            .overwrite(batch("id INT, k STRING", json!([[5, "a"]])))
            .overwrite_schema(true)
            .partition_by(["k"]),
    );
    assert_fails(
        store.table().append(batch("id LONG", json!([[6_000_000_000i64]]))).await,
        ErrorKind::Conflict,
        &["schema changed"],
    );
    store
        .overtake(store.rival().append(batch("id INT, z INT", json!([[7, 7]]))).merge_schema(true));
    let merge =
        store.table().merge(batch("id INT, k STRING", json!([[5, "b"]]))).on(["id"]).update_all();
    assert_fails(merge.await, ErrorKind::InvalidInput, &["lacks the column 'z'"]);
    assert_eq!(contents(&store).await, ["5|a|NULL", "7|NULL|7"]);
}

#[tokio::test]
async fn losing_the_race_to_create_a_table_follows_the_save_mode() {
    for (mode, expected) in [
        (SaveMode::Append, &["1", "2"][..]),
        (SaveMode::Overwrite, &["2"]),
        (SaveMode::Ignore, &["1"]),
        (SaveMode::ErrorIfExists, &["1"]),
    ] {
        let store = Arc::new(FaultyStore::default());
        store.overtake(store.rival().append(batch("id LONG", json!([[1]]))));
        let written = store.table().write(batch("id LONG", json!([[2]]))).mode(mode).await;
        assert_eq!(
            written.err().map(|error| error.kind()),
            (mode == SaveMode::ErrorIfExists).then_some(ErrorKind::AlreadyExists)
        );
        assert_eq!(contents(&store).await, expected);
    }
}

#[tokio::test]
async fn a_writer_that_always_loses_gives_up_at_the_deadline_and_leaves_nothing() {
    let store = store().await;
    for _ in 0..50 {
        store.overtake(upsert(&store.rival(), json!([[1, "theirs", "a"]])));
    }
    let table =
        Table::at("lake/t", store.options().commit_deadline(Duration::from_millis(5))).unwrap();
    assert_fails(
        upsert(&table, json!([[2, "ours", "a"]])).await,
        ErrorKind::Conflict,
        &["gave up", "nothing was committed"],
    );
    assert_eq!(contents(&store).await, ["100|old|b", "1|theirs|a", "2|old|a"]);
    assert_eq!(
        store.data_files().await as u64,
        2 + store.rival().snapshot().await.unwrap().version()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn blind_appends_all_land_even_on_a_table_that_is_not_there_yet() {
    let t = Scratch::new();
    let writer = |number: i64| {
        // Half share a handle, and half have their own.
        let table = if number % 2 == 0 { t.table.clone() } else { t.reopen() };
        tokio::spawn(async move {
            for id in number * 10..number * 10 + 10 {
                table.append(batch("id LONG", json!([[id]]))).await.unwrap();
            }
        })
    };
    try_join_all((0..8).map(writer)).await.unwrap();
    assert_eq!(t.sql("SELECT count(id), count(DISTINCT id) FROM $t").await.unwrap(), ["80|80"]);
    // Only the 40 appends through one handle can share commits, at most four to each.
    assert!((49..=79).contains(&t.version().await));
}
