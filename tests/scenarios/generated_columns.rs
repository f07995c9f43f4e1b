//! A generated column always equals its expression, and as a partition column prunes by its source.

use lakebed::{PruningMethod, col};
use serde_json::json;

use crate::support::{Scratch, batch};

#[tokio::test]
async fn it_is_computed_when_left_out_checked_when_given_and_follows_updates() {
    let script = "CREATE TABLE $t (id LONG, at TIMESTAMP, n INT, day DATE NOT NULL GENERATED ALWAYS AS (CAST(at AS DATE)),
        total LONG GENERATED ALWAYS AS (id * n), CONSTRAINT small CHECK (total < 100)) PARTITIONED BY (day) $p;
        INSERT INTO $t (id, at, n) VALUES (1, '2024-01-01 10:00:00', 2);
        INSERT INTO $t VALUES (2, '2024-01-02 23:59:59', 3, '2024-01-02', DEFAULT)";
    for t in Scratch::both_ways(script).await {
        t.assert_refuses(&[
            (
                "INSERT INTO $t VALUES (3, '2024-01-03', 1, '2024-01-04', 3)",
                &["'day'", "gives 2024-01-03, not 2024-01-04"],
            ),
            ("INSERT INTO $t (id) VALUES (3)", &["'day' is NOT NULL"]),
            ("UPDATE $t SET total = 0", &["'total'", "not 0"]),
            ("UPDATE $t SET n = 50", &["small", "total = 100"]),
        ])
        .await;
        t.sql("UPDATE $t SET n = 10 WHERE id = 2; UPDATE $t SET at = at + INTERVAL 7 DAYS WHERE id = 1").await.unwrap();
        let changes = batch(
            "id LONG, at TIMESTAMP, n INT",
            json!([[2, "2024-02-02T00:00:00Z", 4], [3, "2024-03-03T00:00:00Z", 5]]),
        );
        t.table.merge(changes).on(["id"]).update_all().insert_all().await.unwrap();
        let rows = t.sql("SELECT id, day, total FROM $t ORDER BY id").await.unwrap();
        assert_eq!(rows, ["1|2024-01-08|2", "2|2024-02-02|8", "3|2024-03-03|15"]);
        assert!(t.feed(3).await[0].ends_with("|10|2024-01-02|20|update_postimage|3"));
    }
}

#[tokio::test]
async fn an_expression_that_could_not_hold_is_refused_when_the_table_is_created() {
    let create = |columns: &str| format!("CREATE TABLE $t (a INT, {columns})");
    Scratch::new()
        .assert_refuses(&[
            (&create("b INT GENERATED ALWAYS AS (c)"), &["'b'", "c"]),
            (&create("b INT GENERATED ALWAYS AS (b + 1)"), &["generated"]),
            (
                &create("b INT GENERATED ALWAYS AS (a), c INT GENERATED ALWAYS AS (b)"),
                &["generated"],
            ),
            (&create("b DATE GENERATED ALWAYS AS (current_date())"), &["clock"]),
            (&create("b DATE GENERATED ALWAYS AS (a + 1)"), &["date"]),
            (&create("b INT DEFAULT 1 GENERATED ALWAYS AS (a)"), &["only one"]),
        ])
        .await;
}

const TIMES: &str = "('2023-12-31 23:30:00'), ('2024-01-01 00:00:00'), ('2024-01-01 01:15:00'), ('2024-01-09 12:00:00'), ('2024-02-15 12:00:00'), (NULL)";

/// With no statistics, so that only its partitions can prune.
async fn partitioned_by(columns: &[(&str, &str)]) -> Scratch {
    let declare = |(at, (kind, expression)): (usize, &(&str, &str))| {
        format!("p{at} {kind} GENERATED ALWAYS AS ({expression})")
    };
    let declared: Vec<_> = columns.iter().enumerate().map(declare).collect();
    Scratch::after(&format!(
        "CREATE TABLE $t (at TIMESTAMP) PARTITIONED BY ({}) TBLPROPERTIES (delta.dataSkippingNumIndexedCols = 0);
         INSERT INTO $t (at) VALUES {TIMES}",
        declared.join(", ")
    ))
    .await
}

#[tokio::test]
async fn a_filter_on_the_source_prunes_each_usual_kind_of_partition() {
    let parts =
        [("INT", "YEAR(at)"), ("INT", "month(at)"), ("INT", "day(`at`)"), ("INT", "hour(at)")];
    // The files that can hold the second time. That of the NULL may always.
    let layouts: [(&[(&str, &str)], usize); 9] = [
        (&[("DATE", "CAST(at AS DATE)")], 2),
        (&[("DATE", "date(at)")], 2),
        (&[("TIMESTAMP", "date_trunc('MONTH', at)")], 2),
        (&[("STRING", "date_format(at, 'yyyy-MM')")], 2),
        (&[("STRING", "date_format(at, 'yyyy-MM-dd-HH')")], 2),
        (&parts[..1], 2),
        (&parts[..3], 2),
        (&parts, 2),
        // A month without its year bounds nothing.
        (&parts[1..2], 4),
    ];
    for (columns, files) in layouts {
        let t = partitioned_by(columns).await;
        for _ in 0..2 {
            assert_eq!(t.files_for("at = '2024-01-01 00:00:00'").await, files, "{columns:?}");
            for (condition, rows) in [
                ("at = '2024-01-01 00:00:00'", 1),
                ("at < '2024-01-01 00:00:00'", 1),
                ("at <= '2024-01-01 00:00:00'", 2),
                ("at > '2024-01-01 01:00:00' AND at < '2024-02-15 12:00:01'", 3),
                ("at IN ('2023-12-31 23:30:00', '2024-02-15 12:00:00') OR at IS NULL", 3),
                ("NOT at >= '2024-01-01 01:15:00'", 2),
                ("at <> '2024-01-09 12:00:00'", 4),
            ] {
                assert_eq!(t.select(condition).await.len(), rows, "{columns:?}: {condition}");
            }
            t.table.checkpoint().await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_prefix_prunes_strings() {
    let t = Scratch::after(
        "CREATE TABLE $t (name STRING, p STRING GENERATED ALWAYS AS (SUBSTRING(name, 1, 2))) PARTITIONED BY (p);
         INSERT INTO $t (name) VALUES ('abc'), ('a'), ('bcd'), ('')",
    )
    .await;
    let plan = t
        .table
        .snapshot()
        .await
        .unwrap()
        .scan()
        .filter(col("name").eq("bcd"))
        .plan()
        .await
        .unwrap();
    assert_eq!(plan.files_skipped_by(PruningMethod::Partition), 2);
    t.assert_selects(&[
        ("name = ''", &[""]),
        ("name > 'ab'", &["abc", "bcd"]),
        ("name LIKE 'a%'", &["a", "abc"]),
    ])
    .await;
}

#[tokio::test]
async fn a_day_that_another_writer_took_in_its_own_zone_loses_no_row() {
    let t = partitioned_by(&[("DATE", "CAST(at AS DATE)")]).await;
    // In Tokyo the last half hour of 2023 is in the new year.
    t.edit(1, "add", |add| {
        add.as_object_mut().unwrap().remove("tags");
        if add["partitionValues"]["p0"] == "2023-12-31" {
            add["partitionValues"]["p0"] = "2024-01-01".into();
        }
    });
    assert_eq!(t.select("at < '2024-01-01'").await.len(), 1);
    assert_eq!(t.files_for("at < '2024-01-01'").await, 3);
    assert_eq!(t.reopen().delete("at >= '2024-01-01'").await.unwrap().rows_deleted, 4);
}
