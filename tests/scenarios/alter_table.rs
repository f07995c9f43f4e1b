//! ALTER TABLE changes the definition, and leaves the rows as they are.

use lakebed::{DataType, ErrorKind, Field, Position, col};
use serde_json::json;

use crate::support::{Scratch, assert_fails};

const TABLE: &str =
    "CREATE TABLE $t (id LONG NOT NULL, s STRUCT<a: INT, b: STRING>, k INT) PARTITIONED BY (k)
    TBLPROPERTIES (delta.columnMapping.mode = name, delta.dataSkippingStatsColumns = 'id, s.a');
    INSERT INTO $t VALUES (1, named_struct('a', 2, 'b', 'x'), 3)";

#[tokio::test]
async fn sql_adds_moves_renames_describes_and_drops() {
    let t = Scratch::after(TABLE).await;
    t.sql(
        "ALTER TABLE $t ADD COLUMNS (first DATE COMMENT 'when' FIRST, s.mid DOUBLE AFTER a);
         ALTER TABLE $t ALTER COLUMN K AFTER first, s.b FIRST;
         ALTER TABLE $t RENAME COLUMN s.a TO `a z`;
         ALTER TABLE $t ALTER COLUMN id DROP NOT NULL;
         ALTER TABLE $t CHANGE COLUMN id id BIGINT COMMENT 'the key' AFTER s;
         COMMENT ON COLUMN $t.k IS 'part'; COMMENT ON TABLE $t IS 'all';
         ALTER TABLE $t DROP COLUMN IF EXISTS absent",
    )
    .await
    .unwrap();
    let snapshot = t.reopen().snapshot().await.unwrap();
    assert_eq!(
        snapshot.schema().to_string(),
        "first date, k integer, s struct<b string, `a z` integer, mid double>, id long"
    );
    let comments = ["first", "k", "id"]
        .map(|name| snapshot.schema().field(name).unwrap().metadata["comment"].clone());
    assert_eq!(
        (comments, snapshot.description()),
        (["when", "part", "the key"].map(Into::into), Some("all"))
    );
    assert_eq!(snapshot.properties()["delta.dataSkippingStatsColumns"], "id,s.`a z`");
    assert_eq!(
        (snapshot.version(), t.rows().await),
        (8, vec![r#"NULL|3|{"b":"x","a z":2,"mid":null}|1"#.to_owned()])
    );
    assert_eq!(t.action(4, "commitInfo")["operation"], "RENAME COLUMN");
}

#[tokio::test]
async fn rust_makes_several_changes_in_one_commit_or_none() {
    let t = Scratch::after("CREATE TABLE $t (a INT, b INT); INSERT INTO $t VALUES (1, 2)").await;
    let alter = || {
        let alter = t
            .table
            .alter()
            .set_property("delta.columnMapping.mode", "name")
            .set_property("delta.enableTypeWidening", "true");
        let alter = alter
            .rename_column("a", "c")
            .drop_column("b")
            .add_column(Field::new("b", DataType::String));
        alter.widen_column("c", DataType::Long).move_column("b", Position::First).set_not_null("c")
    };
    assert_fails(
        alter().comment_column(col("c").field("x"), "").await,
        ErrorKind::InvalidInput,
        &["no fields"],
    );
    assert_eq!(alter().await.unwrap().version, 2);
    assert_eq!(
        (t.schema().await.to_string(), t.rows().await),
        ("b string, c long not null".into(), vec!["NULL|1".to_owned()])
    );
}

#[tokio::test]
async fn what_would_break_the_table_is_refused() {
    let t = Scratch::after(&format!("{TABLE}; ALTER TABLE $t ADD CONSTRAINT c CHECK (s.a > 0); ALTER TABLE $t ADD COLUMN empty INT")).await;
    t.assert_refuses(&[
        ("ALTER TABLE $t ADD COLUMN ID INT", &["already", "'id'"]),
        ("ALTER TABLE $t ADD COLUMN n INT NOT NULL", &["NULL in the rows"]),
        ("ALTER TABLE $t ADD COLUMN n INT AFTER nothing", &["'nothing'"]),
        ("ALTER TABLE $t ADD COLUMN id.n INT", &["no fields"]),
        ("ALTER TABLE $t RENAME COLUMN id TO K", &["already"]),
        ("ALTER TABLE $t RENAME COLUMN s TO t", &["constraint 'c'"]),
        ("ALTER TABLE $t DROP COLUMN s.a", &["constraint 'c'"]),
        ("ALTER TABLE $t DROP COLUMN k", &["partition"]),
        ("ALTER TABLE $t DROP COLUMN nothing", &["'nothing'"]),
        ("ALTER TABLE $t ALTER COLUMN empty SET NOT NULL", &["stored row", "'empty'"]),
        ("ALTER TABLE $t ALTER COLUMN id SYNC IDENTITY", &["not an identity"]),
        ("ALTER TABLE $t CLUSTER BY (id)", &["partitioned or clustered"]),
        ("ALTER TABLE $t UNSET TBLPROPERTIES (nothing)", &["IF EXISTS"]),
        ("ALTER TABLE $t SET TBLPROPERTIES (delta.enableRowTracking = maybe)", &["true or false"]),
    ])
    .await;
    assert_fails(
        t.sql("ALTER TABLE $t RENAME TO other").await,
        ErrorKind::Unsupported,
        &["name in the warehouse"],
    );
    t.sql("ALTER TABLE $t DROP COLUMNS (s.b, id, empty)").await.unwrap();
    assert_eq!(t.rows().await, [r#"{"a":2}|3"#]);
}

#[tokio::test]
async fn each_switch_adds_its_feature_and_keeps_those_that_the_old_version_implied() {
    let cases: [(&str, &[&str], &[&str]); 7] = [
        ("delta.enableRowTracking = true", &[], &["domainMetadata", "rowTracking"]),
        ("delta.enableInCommitTimestamps = true", &[], &["inCommitTimestamp"]),
        ("delta.enableTypeWidening = true", &["typeWidening"], &["typeWidening"]),
        ("delta.checkpointPolicy = v2", &["v2Checkpoint"], &["v2Checkpoint"]),
        (
            "delta.feature.vacuumProtocolCheck = supported",
            &["vacuumProtocolCheck"],
            &["vacuumProtocolCheck"],
        ),
        (
            "delta.enableVariantShredding = true",
            &["variantShredding", "variantType"],
            &["variantShredding", "variantType"],
        ),
        ("delta.minWriterVersion = 7", &[], &[]),
    ];
    for (property, reader, writer) in cases {
        let t = Scratch::after(&format!(
            "CREATE TABLE $t (id LONG); ALTER TABLE $t SET TBLPROPERTIES ({property})"
        ))
        .await;
        let mut expected = json!({"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ([&["appendOnly", "invariants"], writer].concat())});
        expected["writerFeatures"].as_array_mut().unwrap().sort_by_key(ToString::to_string);
        if !reader.is_empty() {
            (expected["minReaderVersion"], expected["readerFeatures"]) = (json!(3), json!(reader));
        }
        assert_eq!(t.action(1, "protocol"), expected, "{property}");
        assert!(
            !t.reopen()
                .snapshot()
                .await
                .unwrap()
                .properties()
                .keys()
                .any(|key| key.contains("feature") || key.contains("minWriter"))
        );
    }

    // Writer version 6 implies column mapping only with reader version 2.
    let t = Scratch::after("CREATE TABLE $t (id BIGINT GENERATED ALWAYS AS IDENTITY); ALTER TABLE $t SET TBLPROPERTIES (delta.enableTypeWidening = true)").await;
    assert!(!t.action(1, "protocol").to_string().contains("columnMapping"));
}

#[tokio::test]
async fn clustering_columns_are_recorded_and_get_statistics() {
    let t = Scratch::after(
        "CREATE TABLE $t (a INT, s STRUCT<x: INT>, f BOOLEAN) CLUSTER BY (s.x) TBLPROPERTIES (delta.dataSkippingNumIndexedCols = 0);
         INSERT INTO $t VALUES (1, named_struct('x', 2), true)",
    )
    .await;
    assert_eq!(t.action(0, "protocol")["writerFeatures"], json!(["clustering", "domainMetadata"]));
    assert!(
        t.action(0, "domainMetadata")["configuration"]
            .as_str()
            .unwrap()
            .contains(r#""clusteringColumns":[["s","x"]]"#)
    );
    assert_eq!(t.files_for("s.x = 3").await, 0);

    t.table.checkpoint().await.unwrap();
    t.sql("ALTER TABLE $t SET TBLPROPERTIES (delta.columnMapping.mode = name); ALTER TABLE $t RENAME COLUMN s TO r").await.unwrap();
    assert_eq!(t.table.snapshot().await.unwrap().clustering_columns(), ["r.x"]);
    t.assert_refuses(&[
        ("ALTER TABLE $t DROP COLUMN r", &["clustering"]),
        ("ALTER TABLE $t CLUSTER BY (f)", &["no order"]),
        ("ALTER TABLE $t CLUSTER BY (a, A)", &["twice"]),
    ])
    .await;
    t.sql("ALTER TABLE $t CLUSTER BY NONE").await.unwrap();
    assert!(t.table.snapshot().await.unwrap().clustering_columns().is_empty());
}
