//! Merges of change events, with and without a history.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use lakebed::{ErrorKind, Merge, Options};
use serde_json::{Value as Json, json};

use crate::support::{Scratch, assert_fails, batch, sorted};

const TABLE: &str = "CREATE TABLE $t (id LONG, v STRING NOT NULL, ts LONG) $p; INSERT INTO $t VALUES (1, 'a', 10), (2, 'a', 10), (3, 'a', 10)";

fn apply(t: &Scratch, events: Json) -> Merge {
    let events = batch("op STRING, id INT, v STRING, ts INT", events);
    t.table.merge(events).on(["id"]).sequence_by("ts").delete_when("op = 'D'")
}

#[tokio::test]
async fn the_latest_event_of_each_key_wins_unless_the_stored_row_is_newer() {
    for t in Scratch::both_ways(TABLE).await {
        let events = json!([
            ["U", 1, "c", 12],
            ["U", 1, "b", 11],
            ["U", 1, "c", 12],
            ["U", 2, "stale", 9],
            ["D", 3, null, 11],
            ["D", 4, null, 2],
            ["I", 4, "gone", 1],
            ["D", 5, null, 1],
            ["I", 5, "back", 2],
            ["I", null, "n", 1]
        ]);
        let report = apply(&t, events.clone()).await.unwrap();
        assert_eq!(
            (report.source_rows, report.rows_updated, report.rows_inserted, report.rows_deleted),
            (10, 1, 2, 1)
        );
        assert_eq!(t.rows().await, ["1|c|12", "2|a|10", "5|back|2", "NULL|n|1"]);
        assert!(!apply(&t, events).await.unwrap().committed, "a replay changes nothing");
        assert!(!apply(&t, json!([["D", 1, null, 11]])).await.unwrap().committed);
        assert!(!apply(&t, json!([])).await.unwrap().committed);
    }
}

#[tokio::test]
async fn events_whose_order_is_unknown_are_refused() {
    let [t, _] = Scratch::both_ways(TABLE).await;
    for (events, words) in [
        (json!([["U", 7, "x", 20], ["U", 7, "y", 20]]), ["id = 7", "sequence 20"]),
        (json!([["U", 7, "x", 20], ["D", 7, "x", 20]]), ["id = 7", "sequence 20"]),
        (
            json!([["U", 7, "x", 20], ["U", 8, "y", null]]),
            ["row 2", "NULL in the column to sequence by"],
        ),
        (json!([["U", 7, null, 20]]), ["id = 7", "NOT NULL"]),
    ] {
        assert_fails(apply(&t, events).await, ErrorKind::InvalidInput, &words);
    }
    let events = batch(
        "id INT, v STRING, ts INT, gone BOOLEAN",
        json!([[7, "x", 1, false], [7, "x", 1, true]]),
    );
    assert_fails(
        t.table.merge(events).on(["id"]).delete_when("gone").await,
        ErrorKind::InvalidInput,
        &["id = 7", "--sequence-by"],
    );
}

#[tokio::test]
async fn a_column_that_the_table_lacks_is_dropped_only_on_request() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG, v STRING); INSERT INTO $t VALUES (1, 'a'), (2, 'a')",
    )
    .await;
    t.file("events.csv", "id,v,lsn,op\n1,c,2,U\n1,b,1,U\n");
    t.file("deletes.csv", "id,op\n2,D\n");
    let merge = [
        "merge",
        "t",
        "events.csv",
        "--on",
        "id",
        "--sequence-by",
        "lsn",
        "--delete-when",
        "op = 'D'",
    ];
    let refusal = String::from_utf8(t.command(&merge).output().unwrap().stderr).unwrap();
    assert!(refusal.contains("'lsn'") && refusal.contains("--ignore-columns"), "{refusal}");
    t.run(&[&merge[..], &["--ignore-columns", "lsn"]].concat());
    t.run(&["merge", "t", "deletes.csv", "--on", "id", "--delete-when", "op = 'D'"]);
    assert_eq!(t.rows().await, ["1|c"]);
    t.run(&[&merge[..], &["--merge-schema"]].concat());
    assert_eq!(t.rows().await, ["1|c|2"]);
}

#[tokio::test]
async fn a_history_keeps_every_version() {
    for t in Scratch::both_ways(TABLE).await {
        let events = json!([
            ["U", 1, "c", 13],
            ["U", 1, "b", 11],
            ["U", 1, "b", 12],
            ["U", 1, "stale", 9],
            ["U", 2, "a", 15],
            ["D", 3, null, 11],
            ["I", 3, "back", 14],
            ["I", 4, "brief", 1],
            ["D", 4, null, 2]
        ]);
        apply(&t, events.clone()).scd2().await.unwrap();
        let history = [
            "1|a|10|NULL|11",
            "1|b|12|11|13",
            "1|c|13|13|NULL",
            "2|a|15|NULL|NULL",
            "3|a|10|NULL|11",
            "3|back|14|14|NULL",
            "4|brief|1|1|2",
        ];
        assert_eq!(t.rows().await, history);
        assert!(!apply(&t, events).scd2().await.unwrap().committed, "a replay changes nothing");
        assert!(!apply(&t, json!([["U", 2, "late", 12]])).scd2().await.unwrap().committed);
    }
}

#[tokio::test]
async fn a_history_without_a_sequence_goes_by_the_clock() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, v STRING, is_current BOOLEAN)").await;
    for rows in ["1,a\n2,a", "1,b\n2,a"] {
        t.file("today.csv", format!("id,v\n{rows}\n"));
        t.run(&["merge", "t", "today.csv", "--on", "id", "--scd2"]);
    }
    let query = "SELECT id, v, is_current, valid_from <= now(), valid_to = (SELECT max(valid_from) FROM $t) FROM $t ORDER BY id, v";
    assert_eq!(
        t.sql(query).await.unwrap(),
        ["1|a|false|true|true", "1|b|true|true|NULL", "2|a|true|true|NULL"]
    );
}

/// Many batches of the sorted source, so that keys lie across their ends.
#[tokio::test(flavor = "multi_thread")]
async fn shuffled_events_agree_with_applying_them_in_order() {
    let mut random = fastrand::Rng::with_seed(3);
    let events: Vec<_> =
        (0..24_000).map(|ts| (random.i64(0..700), random.char('a'..='c'), ts)).collect();
    for keeps_history in [false, true] {
        let t = Scratch::with_options(Options::default().sync(false).memory_limit(4 << 20));
        t.sql("CREATE TABLE $t (id LONG, v STRING, ts LONG)").await.unwrap();
        for part in events.chunks(18_000) {
            let mut rows: Vec<_> = part
                .iter()
                .map(|(id, v, ts)| json!([if *v == 'c' { "D" } else { "U" }, id, v, ts]))
                .collect();
            random.shuffle(&mut rows);
            let merge = apply(&t, rows.into());
            if keeps_history { merge.scd2() } else { merge }.await.unwrap();
        }
        let (mut current, mut ended) = (BTreeMap::new(), 0);
        for &(id, v, ts) in &events {
            let before = if v == 'c' { current.remove(&id) } else { current.insert(id, (v, ts)) };
            ended += usize::from(before.is_some_and(|(old, _)| old != v));
        }
        let rows = t
            .table
            .read()
            .filter(if keeps_history { "valid_to IS NULL" } else { "true" })
            .select(["id", "v", "ts"]);
        let expected = current.iter().map(|(id, (v, ts))| json!([id, v, ts])).collect();
        assert_eq!(
            sorted(&rows.collect().await.unwrap()),
            sorted(&[batch("id LONG, v STRING, ts LONG", expected)])
        );
        assert_eq!(t.rows().await.len(), current.len() + if keeps_history { ended } else { 0 });
    }
}

#[tokio::test]
async fn a_history_remembers_an_event_that_changed_nothing() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, v STRING)").await;
    for (v, ts) in [("x", 1), ("x", 5), ("late", 3)] {
        apply(&t, json!([["U", 1, v, ts]])).scd2().await.unwrap();
    }
    assert_eq!(
        t.sql("SELECT id, v, ts, valid_from, valid_to FROM $t").await.unwrap(),
        ["1|x|5|1|NULL"]
    );
}

#[tokio::test]
async fn a_history_that_would_go_wrong_is_refused() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG, v STRING, valid_from TIMESTAMP, valid_to TIMESTAMP, is_current BOOLEAN);
         INSERT INTO $t VALUES (1, 'a', '2020-01-01', '9999-12-31', true), (2, 'a', '2999-01-01', NULL, true)",
    )
    .await;
    for (ddl, row, words) in [
        ("id LONG, v STRING", json!([1, "b"]), "set valid_to to NULL"),
        ("id LONG, v STRING", json!([2, "b"]), "after the present time"),
        ("id LONG", json!([3]), "lacks the column 'v'"),
    ] {
        let merge = t.table.merge(batch(ddl, json!([row]))).on(["id"]).scd2().merge_schema(true);
        assert_fails(merge.await, ErrorKind::InvalidInput, &[words]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_merges_by_the_clock_leave_an_unbroken_history() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, v LONG)").await;
    let merge = |v| t.reopen().merge(batch("id LONG, v LONG", json!([[1, v]]))).on(["id"]).scd2();
    try_join_all((0..6).map(|v| tokio::spawn(merge(v).into_future())))
        .await
        .unwrap()
        .into_iter()
        .for_each(|done| assert!(done.unwrap().committed));
    let query =
        "SELECT count(*), count(valid_to), count(*) FILTER (WHERE valid_to < valid_from) FROM $t";
    assert_eq!(t.sql(query).await.unwrap(), ["6|5|0"]);
}

#[tokio::test]
async fn a_sequence_in_text_is_ordered_as_a_time_or_a_counter() {
    for [older, newer] in [
        ["2027-01-02T10:00:00Z", "2027-01-02T10:00:00.500Z"],
        ["2027-01-02T11:00:00+02:00", "2027-01-02 10:00:00"],
        ["9", "010"],
        ["0000000F", "00000010"],
    ] {
        for keeps_history in [false, true] {
            let t = Scratch::after("CREATE TABLE $t (id LONG, v STRING, ts STRING)").await;
            for events in
                [json!([[1, "new", newer], [1, "old", older]]), json!([[1, "late", older]])]
            {
                let merge = t
                    .table
                    .merge(batch("id LONG, v STRING, ts STRING", events))
                    .on(["id"])
                    .sequence_by("ts");
                if keeps_history { merge.scd2() } else { merge }.await.unwrap();
            }
            let current = if keeps_history { "valid_to IS NULL" } else { "true" };
            assert_eq!(
                t.sql(&format!("SELECT v FROM $t WHERE {current}")).await.unwrap(),
                ["new"],
                "{older}"
            );
        }
    }
    let t = Scratch::after("CREATE TABLE $t (id LONG, ts STRING)").await;
    let merge = t
        .table
        .merge(batch("id LONG, ts STRING", json!([[1, "1/2/2027"]])))
        .on(["id"])
        .sequence_by("ts");
    assert_fails(merge.await, ErrorKind::InvalidInput, &["'1/2/2027'", "--schema"]);
}

#[tokio::test]
async fn quiet_and_sparse_files_of_events_are_taken() {
    let [t, _] = Scratch::both_ways(TABLE).await;
    for (name, contents, condition) in [
        ("empty.json", "", "op = 'D'"),
        ("header.csv", "id,v,ts,gone\n", "gone"),
        ("unflagged.csv", "id,v,ts,gone\n1,b,11,\n", "gone"),
        ("null.json", r#"{"id": 4, "v": "b", "ts": 11, "gone": null}"#, "gone = true"),
        ("keys.csv", "id,v,ts,gone\n2,,11,1\n3,b,11,0\n", "gone"),
    ] {
        t.file(name, contents);
        t.run(&[
            "merge",
            "t",
            name,
            "--on",
            "id",
            "--sequence-by",
            "ts",
            "--delete-when",
            condition,
            "--ignore-columns",
            "other",
        ]);
    }
    assert_eq!(t.rows().await, ["1|b|11", "3|b|11", "4|b|11"]);
}

#[tokio::test]
async fn a_plain_upsert_does_not_flatten_a_history() {
    let [t, _] = Scratch::both_ways(TABLE).await;
    apply(&t, json!([["U", 1, "b", 11]])).scd2().await.unwrap();
    let forgetful = apply(&t, json!([["U", 1, "c", 12]])).merge_schema(true);
    assert_fails(forgetful.await, ErrorKind::InvalidInput, &["--scd2"]);
}
