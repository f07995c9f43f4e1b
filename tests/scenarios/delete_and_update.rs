//! DELETE, TRUNCATE and UPDATE, by rewriting and with deletion vectors.

use std::fs;
use std::sync::Arc;

use lakebed::arrow::array::Float64Array;
use lakebed::{ErrorKind, Options};
use parquet::file::properties::WriterProperties;

use crate::support::{Scratch, assert_fails, columns};

#[tokio::test]
async fn rows_for_which_the_condition_is_null_stay() {
    for partitioning in ["", "PARTITIONED BY (v)"] {
        let script = format!(
            "CREATE TABLE $t (id INT, v INT) {partitioning} $p; INSERT INTO $t VALUES (1, 1), (2, NULL), (3, 2)"
        );
        for t in Scratch::both_ways(&script).await {
            assert!(!t.table.delete("v NOT IN (1, NULL)").await.unwrap().committed);
            assert_eq!(t.table.update("v = 1").set("id = 10").await.unwrap().rows_updated, 1);
            assert_eq!(t.rows().await, ["10|1", "2|NULL", "3|2"]);
            assert_eq!(t.table.delete("v = 1").await.unwrap().rows_deleted, 1);
            assert_eq!(t.table.delete("v >= 0").await.unwrap().rows_deleted, 1);
            assert_eq!(t.rows().await, ["2|NULL"]);
        }
    }
}

#[tokio::test]
async fn nan_is_above_every_number() {
    for t in Scratch::both_ways(
        "CREATE TABLE $t (x DOUBLE) $p; INSERT INTO $t VALUES ('1'), ('NaN'), ('7')",
    )
    .await
    {
        assert_eq!(t.table.delete("x < 10").dry_run(true).await.unwrap().rows_deleted, 2);
        t.sql("DELETE FROM $t WHERE x > 5").await.unwrap();
        assert_eq!(t.rows().await, ["1.0"]);
    }
}

#[tokio::test]
async fn a_delete_that_covers_whole_files_opens_none() {
    let script = "CREATE TABLE $t (id INT, k STRING) PARTITIONED BY (k) $p;
        INSERT INTO $t VALUES (1, 'a'), (2, 'a'), (3, 'b'), (4, 'b'), (5, 'c'), (6, ''), (7, 'd')";
    for t in Scratch::both_ways(script).await {
        t.stored_files().into_iter().for_each(|file| fs::remove_file(file).unwrap());
        for (condition, rows) in
            [("upper(k) = 'A'", 2), ("id BETWEEN 3 AND 5", 3), ("k IS NULL", 1)]
        {
            assert_eq!(t.table.delete(condition).await.unwrap().rows_deleted, rows, "{condition}");
        }
        assert_eq!(t.sql("TRUNCATE TABLE $t").await.unwrap(), ["5|true|1|0|0|1|0"]);
        assert_eq!((t.rows().await.len(), t.stored_files().len()), (0, 0));
        assert_eq!(t.table.history(Some(1)).await.unwrap()[0].operation(), Some("TRUNCATE"));
    }
}

#[tokio::test]
async fn each_value_sees_the_row_as_it_was_and_a_row_can_change_partition() {
    let script = "CREATE TABLE $t (a INT, `b c` INT, k STRING) PARTITIONED BY (k) $p;
        INSERT INTO $t VALUES (1, 2, 'x'), (3, 4, 'x'), (5, 6, 'x')";
    for t in Scratch::both_ways(script).await {
        let update = "UPDATE $t AS r SET r.A = `B C`, `b c` = r.a, k = CASE WHEN a = 1 THEN 'y' ELSE k END WHERE a < 5";
        t.sql(update).await.unwrap();
        assert_eq!(t.rows().await, ["2|1|y", "4|3|x", "5|6|x"]);
        assert_eq!(t.select("k = 'y'").await, ["2"]);
    }
}

#[tokio::test]
async fn a_struct_keeps_the_fields_that_are_not_set() {
    let script = "CREATE TABLE $t (x INT, s STRUCT<x: INT, y: STRING, deep: STRUCT<z: INT, w: INT>>) $p;
        INSERT INTO $t SELECT 1, named_struct('x', 2, 'y', 'a', 'deep', named_struct('z', 3, 'w', 4));
        INSERT INTO $t VALUES (5, NULL)";
    for t in Scratch::both_ways(script).await {
        t.sql("UPDATE $t SET s.X = x + 10, s.deep.z = s.deep.w").await.unwrap();
        let expected = [
            r#"1|{"x":11,"y":"a","deep":{"z":4,"w":4}}"#,
            r#"5|{"x":15,"y":null,"deep":{"z":null,"w":null}}"#,
        ];
        assert_eq!(t.rows().await, expected);
        for (assignments, words) in [
            ("s = NULL, s.x = 1", "'s.x' is given two values"),
            ("s = named_struct('x', 1)", "lacks the field 's.y'"),
            ("s.q = 1", "no column 'q'"),
            ("x = s", "column 'x' is integer"),
        ] {
            assert_fails(
                t.table.update("false").set(assignments).await,
                ErrorKind::InvalidInput,
                &[words],
            );
        }
    }
}

#[tokio::test]
async fn subqueries_can_read_any_table() {
    let script = "CREATE TABLE $t (id INT, v INT) $p; INSERT INTO $t SELECT id, id FROM range(8);
        CREATE TABLE $u (ID INT, w INT); INSERT INTO $u VALUES (1, 10), (2, 20), (3, NULL), (NULL, 0)";
    for t in Scratch::both_ways(script).await {
        let script = "DELETE FROM $t WHERE id NOT IN (SELECT id FROM $u);
            DELETE FROM $t WHERE id IN (SELECT id FROM $u WHERE w IS NULL) OR v = (SELECT max(v) FROM $t);
            DELETE FROM $t t WHERE NOT EXISTS (SELECT 1 FROM $u u WHERE u.id = t.id) AND id > 4;
            WITH big AS (SELECT * FROM $u WHERE w > 10) UPDATE $t t SET v = (SELECT max(w) FROM big WHERE big.id = t.id) WHERE id > 0";
        t.sql(script).await.unwrap();
        assert_eq!(t.rows().await, ["0|0", "1|NULL", "2|20", "4|NULL"]);
    }
}

#[tokio::test]
async fn a_value_that_does_not_fit_shows_its_row_and_changes_nothing() {
    let script = "CREATE TABLE $t (id INT NOT NULL, v LONG, note STRING) $p; INSERT INTO $t VALUES (2, 4, 'even'), (3, NULL, 'odd')";
    for t in Scratch::both_ways(script).await {
        for (assignment, words) in [
            ("v = id / 2", "1.5"),
            ("id = v", "NOT NULL"),
            ("v = CASE id WHEN 2 THEN '7' ELSE note END", "'odd'"),
        ] {
            let update = t.table.update("true").set(assignment);
            assert_fails(
                update.await,
                ErrorKind::InvalidInput,
                &["id = 3, v = NULL, note = odd", words],
            );
        }
        for condition in ["", "id = 2; DROP TABLE x", "id = 2) OR (true", "nope = 1", "id"] {
            assert_fails(t.table.delete(condition).await, ErrorKind::InvalidInput, &[]);
        }
        assert_eq!((t.version().await, t.stored_files().len()), (1, 1));
    }
}

#[tokio::test]
async fn a_dry_run_and_explain_count_and_write_nothing() {
    for t in Scratch::both_ways(
        "CREATE TABLE $t (id INT, v INT) $p; INSERT INTO $t VALUES (1, 1), (2, 2), (3, 3)",
    )
    .await
    {
        t.file("new.csv", "id,v\n3,30\n4,40\n");
        let count = |args: &[&str], name: &str| {
            let report: serde_json::Value =
                serde_json::from_str(&t.run(&[args, &["--dry-run", "--format", "json"]].concat()))
                    .unwrap();
            assert_eq!((&report["version"], &report["committed"]), (&1.into(), &false.into()));
            report[name].as_u64().unwrap()
        };
        assert_eq!(count(&["delete", "t", "--where", "id > 1"], "numRowsDeleted"), 2);
        assert_eq!(
            count(
                &["update", "t", "--set", "v = 0", "--set", "id = 0", "--where", "id = 1"],
                "numRowsUpdated"
            ),
            1
        );
        assert_eq!(count(&["merge", "t", "new.csv", "--on", "id"], "numRowsInserted"), 1);
        assert_eq!(
            count(&["write", "t", "new.csv", "--replace-where", "id > 1"], "numRowsDeleted"),
            2
        );
        assert!(t.sql("EXPLAIN DELETE FROM $t").await.unwrap()[0].starts_with("1|false|3|"));
        assert_fails(
            t.sql("EXPLAIN INSERT INTO $t VALUES (5, 5)").await,
            ErrorKind::Unsupported,
            &["dry run"],
        );
        assert_eq!((t.version().await, t.stored_files().len()), (1, 1));
    }
}

#[tokio::test]
async fn a_random_condition_is_drawn_once_for_each_row() {
    for t in Scratch::both_ways(
        "CREATE TABLE $t (id LONG, v DOUBLE) $p; INSERT INTO $t SELECT id, 2 FROM range(2000)",
    )
    .await
    {
        let updated =
            t.table.update("random() < 0.5").set("v = random()").await.unwrap().rows_updated;
        assert_eq!(
            t.sql("SELECT count(*) FILTER (WHERE v < 2), count(DISTINCT id) FROM $t")
                .await
                .unwrap(),
            [format!("{updated}|2000")]
        );
        let new_rows = t
            .feed(2)
            .await
            .into_iter()
            .filter_map(|line| Some(line.strip_suffix("|update_postimage|2")?.to_owned()));
        let stored = t.rows().await.into_iter().filter(|row| !row.ends_with("|2.0"));
        assert!((700..1300).contains(&updated) && new_rows.eq(stored));
    }
}

#[tokio::test]
async fn another_writers_negative_nan_is_above_every_number_too() {
    let t = Scratch::after("CREATE TABLE $t (x DOUBLE)").await;
    let rows = columns([("x", Arc::new(Float64Array::from(vec![1.0, f64::NAN, -f64::NAN])))]);
    t.put_foreign_file(1, &rows, WriterProperties::default());
    assert_eq!(t.table.delete("x < 5").await.unwrap().rows_deleted, 1);
    assert_eq!(t.rows().await, ["NaN", "NaN"]);
}

#[tokio::test]
async fn a_small_subquery_needs_no_memory_for_the_table() {
    let t = Scratch::with_options(Options::default().sync(false).memory_limit(2 << 20));
    t.sql("CREATE TABLE $t AS SELECT id FROM range(400000); CREATE TABLE $u AS SELECT 7 AS id")
        .await
        .unwrap();
    let condition =
        format!("id IN (SELECT id FROM delta.`{}`)", t.path.with_file_name("u").display());
    assert_eq!(t.table.delete(condition).dry_run(true).await.unwrap().rows_deleted, 1);
}

#[tokio::test]
async fn errors_speak_of_the_users_own_names() {
    let t = Scratch::after("CREATE TABLE $t AS SELECT 1 AS id; CREATE TABLE $u AS SELECT 1 AS id")
        .await;
    let unknown = t.table.delete("nope = 1").await.unwrap_err().to_string();
    assert!(unknown.ends_with("the columns are id") && !unknown.contains("__lakebed"), "{unknown}");
    let correlated = "UPDATE $t t SET id = (SELECT u.id FROM $u u WHERE u.id = t.id)";
    assert_fails(t.sql(correlated).await, ErrorKind::InvalidInput, &["max()"]);
}
