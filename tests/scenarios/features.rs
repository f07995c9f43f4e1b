//! A table gets the lowest protocol that it needs, and what is not implemented is refused by name.

use lakebed::ErrorKind;
use serde_json::{Value as Json, json};

use crate::support::{Scratch, assert_fails, batch};

async fn foreign(protocol: Json, configuration: Json) -> Scratch {
    let t = Scratch::after("CREATE TABLE $t (id LONG); INSERT INTO $t VALUES (1)").await;
    t.edit(0, "protocol", |stored| *stored = protocol.clone());
    t.edit(0, "metaData", |metadata| metadata["configuration"] = configuration.clone());
    t
}

fn listing(reader: &[&str], writer: &[&str]) -> Json {
    json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": reader, "writerFeatures": writer})
}

fn legacy(reader: i32, writer: i32) -> Json {
    json!({"minReaderVersion": reader, "minWriterVersion": writer})
}

#[tokio::test]
async fn a_new_table_gets_the_lowest_protocol() {
    let t = Scratch::after("CREATE TABLE $t (id LONG NOT NULL, at TIMESTAMP)").await;
    assert_eq!(t.action(0, "protocol"), legacy(1, 2));
    t.table
        .append(batch("id LONG, local TIMESTAMP_NTZ", json!([[1, null]])))
        .merge_schema(true)
        .await
        .unwrap();
    assert_eq!(
        t.action(1, "protocol"),
        listing(&["timestampNtz"], &["appendOnly", "invariants", "timestampNtz"])
    );

    let t = Scratch::after("CREATE TABLE $t (at TIMESTAMP_NTZ NOT NULL)").await;
    assert_eq!(
        t.action(0, "protocol"),
        listing(&["timestampNtz"], &["invariants", "timestampNtz"])
    );
}

#[tokio::test]
async fn reading_is_refused_by_name() {
    let cases = [
        (listing(&["timeMachine"], &["timeMachine"]), json!({}), "timeMachine"),
        (listing(&["catalogManaged"], &["catalogManaged"]), json!({}), "catalogManaged"),
        (legacy(4, 8), json!({}), "reader version 4"),
    ];
    for (protocol, configuration, name) in cases {
        assert_fails(
            foreign(protocol, configuration).await.sql("SELECT * FROM $t").await,
            ErrorKind::Unsupported,
            &[name],
        );
    }
}

#[tokio::test]
async fn writing_is_refused_by_name_while_reading_works() {
    let cases = [
        (listing(&[], &["icebergCompatV2"]), json!({}), "icebergCompatV2"),
        (listing(&[], &["icebergCompatV9"]), json!({}), "icebergCompatV9"),
        (legacy(1, 8), json!({}), "writer version 8"),
    ];
    for (protocol, configuration, name) in cases {
        let t = foreign(protocol, configuration).await;
        assert_fails(t.sql("INSERT INTO $t VALUES (NULL)").await, ErrorKind::Unsupported, &[name]);
        assert_eq!((t.rows().await, t.stored_files().len()), (vec!["1".to_owned()], 1));
    }
}

#[tokio::test]
async fn a_feature_that_is_allowed_but_unused_is_no_obstacle() {
    let t = foreign(legacy(2, 6), json!({})).await;
    t.sql("INSERT OVERWRITE $t VALUES (2)").await.unwrap();
    assert_eq!(t.rows().await, ["2"]);
    assert!(t.actions(2).iter().all(|action| action.get("protocol").is_none()));
}

#[tokio::test]
async fn a_preview_spelling_stands_for_its_feature() {
    let previews = ["typeWidening-preview", "variantType-preview"];
    let t =
        foreign(listing(&previews, &previews), json!({"delta.enableTypeWidening": "true"})).await;
    t.sql(
        "ALTER TABLE $t ADD COLUMN v VARIANT; ALTER TABLE $t ALTER COLUMN id TYPE DECIMAL(20, 0)",
    )
    .await
    .unwrap();
    assert_eq!(t.rows().await, ["1|NULL"]);
    assert_eq!(
        t.reopen().snapshot().await.unwrap().protocol().reader_features,
        Some(previews.map(Into::into).to_vec())
    );
}

#[tokio::test]
async fn an_append_only_table_takes_only_new_rows() {
    let upsert = async |t: &Scratch, id: i64| {
        t.reopen().merge(batch("id LONG", json!([[id]]))).on(["id"]).update_all().insert_all().await
    };
    let t = Scratch::after("CREATE TABLE $t (id LONG) TBLPROPERTIES ('delta.appendOnly' = 'true'); INSERT INTO $t VALUES (1)").await;
    assert_fails(
        t.sql("INSERT OVERWRITE $t VALUES (2)").await,
        ErrorKind::InvalidInput,
        &["delta.appendOnly"],
    );
    assert_fails(upsert(&t, 1).await, ErrorKind::InvalidInput, &["delta.appendOnly"]);
    upsert(&t, 2).await.unwrap();

    for statement in ["DELETE FROM $t WHERE id = 1", "UPDATE $t SET id = 3", "TRUNCATE TABLE $t"] {
        assert_fails(t.sql(statement).await, ErrorKind::InvalidInput, &["delta.appendOnly"]);
    }
}

#[tokio::test]
async fn vectors_and_the_feed_raise_the_protocol_only_as_far_as_they_need() {
    let t = Scratch::after(
        "CREATE TABLE $t (id LONG) TBLPROPERTIES (delta.enableChangeDataFeed = true)",
    )
    .await;
    assert_eq!(t.action(0, "protocol"), legacy(1, 4));
    t.sql("ALTER TABLE $t SET TBLPROPERTIES (delta.enableDeletionVectors = true)").await.unwrap();
    let writer = [
        "appendOnly",
        "changeDataFeed",
        "checkConstraints",
        "deletionVectors",
        "generatedColumns",
        "invariants",
    ];
    assert_eq!(t.action(1, "protocol"), listing(&["deletionVectors"], &writer));
    assert_fails(t.sql("ALTER TABLE $u SET TBLPROPERTIES (a = b)").await, ErrorKind::NotFound, &[]);

    // Readers that this protocol lets in would not know of a vector.
    let t = foreign(legacy(1, 2), json!({"delta.enableDeletionVectors": "true"})).await;
    t.sql("INSERT INTO $t VALUES (2), (3)").await.unwrap();
    assert_eq!(t.reopen().delete("id = 2").await.unwrap().deletion_vectors, 0);
}

#[tokio::test]
async fn a_property_is_honoured_or_refused() {
    let t = Scratch::new();
    let write = |key: &str, value: &str| {
        t.table.append(batch("a LONG, b LONG", json!([[1, 2]]))).property(key, value)
    };
    assert_fails(
        write("delta.feature.icebergCompatV2", "supported").await,
        ErrorKind::Unsupported,
        &["icebergCompatV2"],
    );
    assert_fails(
        write("delta.checkpointIntervl", "5").await,
        ErrorKind::Unsupported,
        &["checkpointIntervl", "delta.checkpointInterval"],
    );
    assert_fails(
        write("delta.checkpointInterval", "0").await,
        ErrorKind::InvalidInput,
        &["positive"],
    );
    assert_fails(
        write("delta.dataSkippingStatsColumns", "c").await,
        ErrorKind::InvalidInput,
        &["'c'"],
    );

    write("DELTA.dataskippingstatscolumns", "B").property("team", "data").await.unwrap();
    assert_eq!(
        t.action(0, "metaData")["configuration"],
        json!({"delta.dataSkippingStatsColumns": "B", "team": "data"})
    );
    assert_eq!(
        t.action(0, "add")["stats"],
        r#"{"numRecords":1,"minValues":{"b":2},"maxValues":{"b":2},"nullCount":{"b":0}}"#
    );
}

#[tokio::test]
async fn statistics_still_prune_from_a_checkpoint_that_has_only_one_form_of_them() {
    for property in ["delta.checkpoint.writeStatsAsJson", "delta.checkpoint.writeStatsAsStruct"] {
        let t = Scratch::after(&format!(
            "CREATE TABLE $t (id LONG, at TIMESTAMP) TBLPROPERTIES ('{property}' = 'false')"
        ))
        .await;
        for id in 1..=3 {
            t.sql(&format!("INSERT INTO $t VALUES ({id}, '2024-01-0{id}')")).await.unwrap();
            t.reopen().checkpoint().await.unwrap();
        }
        assert_eq!(
            (t.files_for("id = 1").await, t.files_for("at > '2024-01-02 12:00:00'").await),
            (1, 1),
            "{property}"
        );
    }
}
