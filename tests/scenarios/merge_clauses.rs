//! The whole of MERGE: conditions, clauses and schema evolution.

use lakebed::{ErrorKind, Options, When};
use serde_json::json;

use crate::support::{Scratch, assert_fails, batch};

const TABLE: &str = "CREATE TABLE $t (id LONG, v LONG, k STRING) PARTITIONED BY (k) $p;
    INSERT INTO $t VALUES (1, NULL, 'a'), (2, 5, 'a'), (3, 6, 'a'), (4, 7, 'b'), (NULL, 8, NULL)";

fn merge(source: &str, rest: &str) -> String {
    format!("MERGE INTO $t t USING (VALUES {source}) AS s(id, v) ON {rest}")
}

#[tokio::test]
async fn each_row_goes_to_the_first_clause_that_takes_it() {
    for t in Scratch::both_ways(TABLE).await {
        let statement = merge(
            "(1, 0), (2, 2), (3, -1), (9, 0), (10, 5), (11, -1)",
            "t.id = s.id
             WHEN MATCHED AND s.v = 0 THEN DELETE
             WHEN MATCHED AND s.v >= 0 THEN UPDATE SET v = 10 / s.v, k = 'moved'
             WHEN NOT MATCHED AND v = 0 THEN INSERT (id) VALUES (id)
             WHEN NOT MATCHED BY TARGET AND s.v >= 0 THEN INSERT VALUES (s.id, 10 / s.v, 'new')
             WHEN NOT MATCHED BY SOURCE AND id IS NULL THEN DELETE
             WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = -v",
        );
        assert!(t.sql(&statement).await.unwrap()[0].starts_with("2|true|6|2|2|2|"));
        assert_eq!(t.rows().await, ["10|2|new", "2|5|moved", "3|6|a", "4|-7|b", "9|NULL|NULL"]);
    }
}

#[tokio::test]
async fn a_condition_on_the_target_narrows_the_match_and_nothing_else() {
    for t in Scratch::both_ways(TABLE).await {
        let update = merge(
            "(1, 7), (2, 8)",
            "t.id = s.id AND t.v IS NULL WHEN MATCHED THEN UPDATE SET v = s.v",
        );
        t.sql(&update).await.unwrap();
        assert_eq!(t.rows().await[..2], ["1|7|a", "2|5|a"]);
        let prune = merge(
            "(2, 0), (4, 0)",
            "t.id = s.id AND t.k = 'a' WHEN NOT MATCHED BY SOURCE THEN DELETE",
        );
        t.sql(&prune).await.unwrap();
        assert_eq!(t.rows().await, ["2|5|a"]);
    }
}

#[tokio::test]
async fn any_condition_can_join() {
    let cases = [
        ("(NULL, 0)", "t.id = s.id", vec![]),
        ("(NULL, 0), (2, 0)", "t.id IS NOT DISTINCT FROM s.id", vec!["2", "NULL"]),
        ("(NULL, NULL)", "t.k <=> CAST(s.v AS STRING)", vec!["NULL"]),
        ("(2, 3)", "t.id BETWEEN s.id AND s.v", vec!["2", "3"]),
        ("(1, 7)", "t.id = s.id OR t.v = s.v", vec!["1", "4"]),
        ("(1, 0), (3, 0)", "s.id + 1 = t.id", vec!["2", "4"]),
        ("(2.5, 0), (3.0, 0)", "t.id = s.id", vec!["3"]),
        ("(2, 0), (3, 0)", "t.id = s.id AND t.v IN (SELECT min(v) FROM $t)", vec!["2"]),
    ];
    for (source, on, ids) in cases {
        let [_, t] = Scratch::both_ways(TABLE).await;
        t.sql(&merge(source, &format!("{on} WHEN MATCHED THEN UPDATE SET v = 99"))).await.unwrap();
        assert_eq!(t.select("v = 99").await, ids, "{on}");
    }
}

#[tokio::test]
async fn clauses_can_have_subqueries() {
    let [t, _] =
        Scratch::both_ways(&format!("{TABLE}; CREATE TABLE $u AS SELECT 2 AS id, 20 AS w")).await;
    let clauses = "t.id = s.id
        WHEN MATCHED AND s.id IN (SELECT id FROM $u) THEN UPDATE SET v = (SELECT max(w) FROM $u)
        WHEN NOT MATCHED AND EXISTS (SELECT 1 FROM $u u WHERE u.w = s.id) THEN INSERT (id) VALUES (s.id)";
    t.sql(&merge("(2, 0), (3, 0), (20, 0), (21, 0)", clauses)).await.unwrap();
    assert_eq!(t.select("v = 20 OR id > 10").await, ["2", "20"]);
}

#[tokio::test]
async fn two_source_rows_are_ambiguous_only_if_both_would_change_the_row() {
    for t in Scratch::both_ways(TABLE).await {
        let twice = |clauses: &str| merge("(2, 1), (2, 2)", &format!("t.id = s.id {clauses}"));
        for clauses in [
            "WHEN MATCHED THEN UPDATE SET v = s.v",
            "WHEN MATCHED AND s.v = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET v = 0",
        ] {
            assert_fails(t.sql(&twice(clauses)).await, ErrorKind::InvalidInput, &["id = 2"]);
        }
        let ranged = merge("(1, 0), (2, 0)", "t.id > s.id WHEN MATCHED THEN UPDATE SET v = 0");
        assert_fails(
            t.sql(&ranged).await,
            ErrorKind::InvalidInput,
            &["row 2 of the source (id = 2, v = 0)"],
        );
        t.sql(&twice("WHEN MATCHED AND s.v = 2 THEN UPDATE SET v = s.v")).await.unwrap();
        assert!(
            t.sql(&twice("WHEN MATCHED THEN DELETE")).await.unwrap()[0]
                .starts_with("3|true|2|0|0|1|")
        );
        assert_eq!(t.feed(3).await, ["2|2|a|delete|3"]);
    }
}

#[tokio::test]
async fn a_random_source_is_drawn_once() {
    for t in Scratch::both_ways(
        "CREATE TABLE $t (id LONG, v LONG) $p; INSERT INTO $t SELECT id, 0 FROM range(500)",
    )
    .await
    {
        let statement = "MERGE INTO $t t USING (SELECT id, 1 AS v FROM range(1000) WHERE random() < 0.5) s
            ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT * WHEN NOT MATCHED BY SOURCE THEN DELETE";
        let report = t.sql(statement).await.unwrap().remove(0);
        let rows = report.split('|').nth(2).unwrap();
        assert_eq!(
            t.sql("SELECT count(DISTINCT id), sum(v) FROM $t").await.unwrap(),
            [format!("{rows}|{rows}")]
        );
    }
}

#[tokio::test]
async fn values_are_checked_as_an_append_checks_them() {
    let t = Scratch::after("CREATE TABLE $t (id LONG NOT NULL, v LONG)").await;
    for (source, clause, words) in [
        (
            "(1, 1), (2, 7.99)",
            "INSERT *",
            ["row 2 of the source (id = 2, v = 7.99)", "7.99 exactly"],
        ),
        ("(NULL, 1)", "INSERT *", ["(id = NULL, v = 1)", "NOT NULL"]),
        ("(1, 1)", "INSERT (v) VALUES (s.v)", ["row 1", "'id' is NOT NULL"]),
        ("(1, 1)", "INSERT (id) VALUES (t.id)", ["t.id", ""]),
        ("(1, 1)", "INSERT VALUES (1)", ["1 values", "id, v"]),
        ("(1, 1)", "DELETE", ["WHEN NOT MATCHED cannot delete", ""]),
        ("(1, 1)", "INSERT * WHEN NOT MATCHED THEN INSERT *", ["only the last", ""]),
    ] {
        let statement = merge(source, &format!("t.id = s.id WHEN NOT MATCHED THEN {clause}"));
        assert_fails(t.sql(&statement).await, ErrorKind::InvalidInput, &words);
    }
    assert_eq!((t.version().await, t.stored_files().len()), (0, 0));
}

#[tokio::test]
async fn schema_evolution_adds_what_is_assigned_and_keeps_what_the_source_lacks() {
    let table = "CREATE TABLE $t (id LONG, kept STRING, s STRUCT<a: INT, b: INT>) $p;
        INSERT INTO $t SELECT id, 'x', named_struct('a', 1, 'b', 2) FROM range(2)";
    for t in Scratch::both_ways(table).await {
        let source = || {
            batch(
                "S STRUCT<c: INT, A: INT>, ID LONG, extra DATE",
                json!([[{"c": 7, "A": 8}, 1, "2027-01-02"], [null, 2, null]]),
            )
        };
        let upsert = || {
            t.table.merge(source()).on_condition("target.id = source.id").update_all().insert_all()
        };
        assert_fails(upsert().await, ErrorKind::InvalidInput, &["lacks the column 'kept'"]);
        upsert().merge_schema(true).await.unwrap();
        let expected = [
            r#"0|x|{"a":1,"b":2,"c":null}|NULL"#,
            r#"1|x|{"a":8,"b":2,"c":7}|2027-01-02"#,
            "2|NULL|NULL|NULL",
        ];
        assert_eq!(t.rows().await, expected);

        let statement =
            "MERGE WITH SCHEMA EVOLUTION INTO $t t USING (SELECT 0 AS id, 5 AS used, 6 AS unused) u
            ON t.id = u.id WHEN MATCHED THEN UPDATE SET t.used = u.used";
        t.sql(statement).await.unwrap();
        assert_eq!(
            t.sql("SELECT * EXCEPT (s) FROM $t WHERE used = 5").await.unwrap(),
            ["0|x|NULL|5"]
        );
    }
}

#[tokio::test]
async fn the_builder_has_every_clause() {
    let [t, _] = Scratch::both_ways(TABLE).await;
    let source =
        batch("id INT, n INT, op STRING", json!([[2, 1, "add"], [3, 0, "drop"], [9, 9, "add"]]));
    let merge = t.table.merge(source).aliases("old", "new").on(["id"]).on_condition("old.k = 'a'");
    let report = merge
        .when(When::matched().and("new.op = 'drop'").delete())
        .when(When::matched().update("v = old.v + n"))
        .when(When::not_matched().insert("id = new.id, v = n, k = op"))
        .when(When::not_matched_by_source().and("k = 'b'").and("v > 0").update("v = 0"))
        .await
        .unwrap();
    assert_eq!((report.rows_updated, report.rows_inserted, report.rows_deleted), (2, 1, 1));
    assert_eq!(t.rows().await, ["1|NULL|a", "2|6|a", "4|0|b", "9|9|add", "NULL|8|NULL"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_merge_far_larger_than_the_memory_limit_gives_the_same_rows() {
    for vectors in [false, true] {
        let t = Scratch::with_options(Options::default().sync(false).memory_limit(1 << 20));
        let rows = |first: u32, text: &str| {
            format!(
                "SELECT id * 7919 % 30011 AS id, repeat('{text}', 150) || id AS note FROM range({first}, {})",
                first + 20_000
            )
        };
        let script = format!(
            "CREATE TABLE $t {} AS {}; CREATE TABLE $u AS {}",
            crate::support::properties(vectors),
            rows(0, "a"),
            rows(10_000, "b")
        );
        t.sql(&script).await.unwrap();
        let source = lakebed::Table::open(t.path.with_file_name("u"))
            .await
            .unwrap()
            .read()
            .stream()
            .await
            .unwrap();
        let merge = t.table.merge(source).on(["id"]).update_all().insert_all();
        let report =
            merge.when(When::not_matched_by_source().and("id % 2 = 0").delete()).await.unwrap();
        assert_eq!((report.rows_updated, report.rows_inserted), (10_000, 10_000));
        let expected = "SELECT * FROM $u UNION ALL SELECT * FROM $t VERSION AS OF 0 WHERE id % 2 = 1 AND id NOT IN (SELECT id FROM $u)";
        assert_eq!(
            t.sql("SELECT * FROM $t ORDER BY id").await.unwrap(),
            t.sql(&format!("{expected} ORDER BY id")).await.unwrap()
        );
    }
}

#[tokio::test]
async fn a_partial_struct_that_is_null_on_both_sides_stays_null() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, s STRUCT<a: INT, b: INT>)").await;
    t.table
        .append(batch(
            "id LONG, s STRUCT<a: INT, b: INT>",
            json!([[1, null], [2, {"a": 1, "b": 2}]]),
        ))
        .await
        .unwrap();
    let source = batch("id LONG, s STRUCT<a: INT>", json!([[1, null], [2, null]]));
    t.table.merge(source).on(["id"]).update_all().merge_schema(true).await.unwrap();
    assert_eq!(t.rows().await, ["1|NULL", r#"2|{"a":null,"b":2}"#]);
}
