//! CHECK constraints and invariants hold on every path by which a row gets in.

use std::sync::Arc;

use futures::stream;
use lakebed::{Error, ErrorKind, Source};
use serde_json::json;

use crate::support::{Scratch, assert_fails, batch};

const TABLE: &str =
    "CREATE TABLE $t (id LONG, low INT, high INT, CONSTRAINT ordered CHECK (low <= high)) $p;
    INSERT INTO $t VALUES (1, 1, 5), (2, 4, 4)";

#[tokio::test]
async fn no_statement_stores_a_row_for_which_the_condition_is_false_or_null() {
    for t in Scratch::both_ways(TABLE).await {
        let merge =
            "MERGE INTO $t t USING (VALUES (2, 9, 0), (3, 9, 0)) s (id, low, high) ON t.id = s.id";
        t.assert_refuses(&[
            (
                "INSERT INTO $t VALUES (3, 1, 2), (4, 3, 2)",
                &["row 2", "ordered (low <= high)", "low = 3, high = 2"],
            ),
            ("INSERT INTO $t VALUES (3, NULL, 2)", &["ordered", "low = NULL"]),
            ("INSERT INTO $t (id, low) VALUES (3, 1)", &["ordered", "high = NULL"]),
            ("INSERT OVERWRITE $t VALUES (3, 3, 2)", &["ordered"]),
            ("INSERT INTO $t REPLACE WHERE id = 1 VALUES (1, 3, 2)", &["ordered"]),
            ("UPDATE $t SET low = low + 1", &["id = 2", "ordered", "low = 5, high = 4"]),
            ("EXPLAIN UPDATE $t SET low = low + 1", &["ordered"]),
            (
                &format!("{merge} WHEN MATCHED THEN UPDATE SET low = s.low"),
                &["ordered", "low = 9, high = 4"],
            ),
            (&format!("{merge} WHEN NOT MATCHED THEN INSERT *"), &["ordered", "low = 9, high = 0"]),
            (&format!("{merge} WHEN NOT MATCHED BY SOURCE THEN UPDATE SET high = 0"), &["ordered"]),
        ])
        .await;
        let bad = || batch("id LONG, low INT, high INT", json!([[1, 3, 2]]));
        assert_fails(t.table.write_files(bad()).await, ErrorKind::InvalidInput, &["ordered"]);
        assert_fails(
            t.table.merge(bad()).on(["id"]).scd2().await,
            ErrorKind::InvalidInput,
            &["ordered"],
        );

        t.sql("UPDATE $t SET low = low + 4 WHERE id = 1; UPDATE $t SET id = id + 10")
            .await
            .unwrap();
        assert_eq!(t.rows().await, ["11|5|5", "12|4|4"]);
    }
}

#[tokio::test]
async fn a_new_constraint_is_checked_against_the_live_rows() {
    for t in Scratch::both_ways("CREATE TABLE $t (id LONG, k STRING) PARTITIONED BY (k) $p; INSERT INTO $t VALUES (1, 'a'), (-2, 'a')").await {
        t.assert_refuses(&[
            ("ALTER TABLE $t ADD CONSTRAINT positive CHECK (id > 0)", &["stored row", "id = -2"]),
            ("ALTER TABLE $t SET TBLPROPERTIES (delta.constraints.positive = 'id > 0')", &["id = -2"]),
            ("ALTER TABLE $t ADD CONSTRAINT never CHECK (false)", &["never met"]),
            ("ALTER TABLE $t ADD CONSTRAINT c CHECK (id + 1)", &["not a condition"]),
            ("ALTER TABLE $t ADD CONSTRAINT c CHECK (nothing > 0)", &["nothing"]),
            ("ALTER TABLE $t ADD CONSTRAINT c CHECK (rand() < 2)", &["random"]),
            ("ALTER TABLE $t ADD CONSTRAINT c CHECK (id IN (SELECT 1))", &["subquery"]),
            ("ALTER TABLE $t DROP CONSTRAINT c", &["no constraint 'c'", "IF EXISTS"]),
        ])
        .await;
        let sneaked = t.table.append(batch("id LONG", json!([[5]]))).property("delta.constraints.c", "id > 0");
        assert_fails(sneaked.await, ErrorKind::InvalidInput, &["ADD CONSTRAINT"]);

        t.sql("DELETE FROM $t WHERE id < 0; ALTER TABLE $t ADD CONSTRAINT Positive CHECK (id > 0 AND k IS NOT NULL)").await.unwrap();
        t.assert_refuses(&[
            ("ALTER TABLE $t ADD CONSTRAINT POSITIVE CHECK (id > -1)", &["already"]),
            // An empty partition value would read back as NULL.
            ("INSERT INTO $t VALUES (1, '')", &["positive"]),
        ])
        .await;
        t.sql("ALTER TABLE $t DROP CONSTRAINT positive; ALTER TABLE $t DROP CONSTRAINT IF EXISTS positive; INSERT INTO $t VALUES (-1, 'b')").await.unwrap();
        assert_eq!(t.rows().await, ["-1|b", "1|a"]);
    }
}

#[tokio::test]
async fn a_stored_condition_keeps_its_quotes_and_backslashes() {
    let t = Scratch::after(r"CREATE TABLE $t (`a``b` STRING, CONSTRAINT c CHECK (`a``b` RLIKE '^\\d+$' OR `a``b` IN ('it''s', 'x')))").await;
    let stored = &t.action(0, "metaData")["configuration"]["delta.constraints.c"];
    assert_eq!(stored, r"`a``b` RLIKE '^\\d+$' OR `a``b` IN ('it\'s', 'x')");
    t.sql("INSERT INTO $t VALUES ('123'), ('it''s')").await.unwrap();
    t.assert_refuses(&[("INSERT INTO $t VALUES ('ddd')", &["constraint c"])]).await;
}

#[tokio::test]
async fn an_append_that_a_new_constraint_overtakes_is_checked_against_it() {
    for (id, is_allowed) in [(5, true), (-5, false)] {
        let t = Scratch::after("CREATE TABLE $t (id LONG)").await;
        let (rows, other) = (batch("id LONG", json!([[id]])), t.reopen());
        let schema = rows.schema();
        let late = stream::once(async move {
            other.alter().add_constraint("positive", "id > 0").await?;
            Ok::<_, Error>(rows)
        });
        let appended = t.table.append(Source::from_stream(schema, late)).await;
        if !is_allowed {
            assert_fails(appended, ErrorKind::Conflict, &["positive"]);
        }
        assert_eq!(
            (t.rows().await.len(), t.stored_files().len()),
            (usize::from(is_allowed), usize::from(is_allowed))
        );
    }
}

#[tokio::test]
async fn invariants_and_lengths_are_enforced() {
    let t = Scratch::after("CREATE TABLE $t (code VARCHAR(3), s STRUCT<x: INT>)").await;
    t.edit(0, "metaData", |metadata| {
        let mut schema: serde_json::Value =
            serde_json::from_str(metadata["schemaString"].as_str().unwrap()).unwrap();
        schema["fields"][1]["type"]["fields"][0]["metadata"] =
            json!({"delta.invariants": r#"{"expression":{"expression":"s.x > 3"}}"#});
        metadata["schemaString"] = schema.to_string().into();
    });
    t.sql("INSERT INTO $t VALUES ('åäö', named_struct('x', 4)), (NULL, named_struct('x', 5))")
        .await
        .unwrap();
    t.assert_refuses(&[
        ("INSERT INTO $t VALUES ('a', named_struct('x', 3))", &["invariant of 'x'", "s.x > 3"]),
        ("UPDATE $t SET s.x = 0", &["invariant"]),
        ("UPDATE $t SET code = 'four'", &["3 characters", "code = four"]),
    ])
    .await;
}

#[tokio::test]
async fn an_expression_that_might_differ_from_sparks_is_refused_by_name() {
    for (condition, name) in [
        ("soundex(name) = 'A'", "soundex"),
        ("tags[0] = 1", "subscript"),
        ("name ~ 'a'", "~"),
        ("EXTRACT(DAYOFWEEK FROM now()) > 0", "DAYOFWEEK"),
    ] {
        let t = Scratch::after("CREATE TABLE $t (name STRING, price DECIMAL(5, 2), tags ARRAY<INT>); INSERT INTO $t (name) VALUES ('a'), ('b')").await;
        t.edit(0, "metaData", |metadata| {
            metadata["configuration"] = json!({"delta.constraints.c": condition})
        });
        assert_fails(
            t.sql("INSERT INTO $t (name) VALUES ('c')").await,
            ErrorKind::Unsupported,
            &[name, condition],
        );
        t.sql("DELETE FROM $t WHERE name = 'a'; ALTER TABLE $t DROP CONSTRAINT c; INSERT INTO $t (name) VALUES ('c')").await.unwrap();
    }
}

#[tokio::test]
async fn a_limit_on_length_can_only_be_raised_or_dropped() {
    let t = Scratch::after("CREATE TABLE $t (code VARCHAR(3), note STRING); ALTER TABLE $t ALTER code TYPE VARCHAR(4); INSERT INTO $t VALUES ('four', '')").await;
    t.assert_refuses(&[
        ("UPDATE $t SET code = 'fives'", &["4 characters"]),
        ("ALTER TABLE $t ALTER code TYPE VARCHAR(2)", &["CHECK"]),
        ("ALTER TABLE $t ALTER note TYPE VARCHAR(9)", &["CHECK"]),
    ])
    .await;
    t.sql("ALTER TABLE $t ALTER code TYPE STRING; UPDATE $t SET code = 'fives'").await.unwrap();
}

#[tokio::test]
async fn an_append_follows_changes_to_a_column_that_it_lacks() {
    for (change, row) in [
        ("ALTER d SET DEFAULT 7", "1|7"),
        ("RENAME COLUMN d TO e", "1|NULL"),
        ("DROP COLUMN d", "1"),
    ] {
        let t = Arc::new(
            Scratch::after(
                "CREATE TABLE $t (id LONG, d INT) TBLPROPERTIES (delta.columnMapping.mode = name)",
            )
            .await,
        );
        let (rows, other) = (batch("id LONG", json!([[1]])), t.clone());
        let schema = rows.schema();
        let late = stream::once(async move {
            other.sql(&format!("ALTER TABLE $t {change}")).await.map(|_| rows)
        });
        t.table.append(Source::from_stream(schema, late)).await.unwrap();
        assert_eq!(t.rows().await, [row]);
    }
}
