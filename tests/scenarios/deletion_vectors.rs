//! Reading and writing deletion vectors.

use std::fs;
use std::path::PathBuf;

use lakebed::ErrorKind;
use parquet::file::properties::WriterProperties;
use serde_json::{Value as Json, json};

use crate::support::{Scratch, assert_fails, batch, properties};

/// Ids 0 to 5 in three row groups, of which version 2 deletes 0 and 4.
async fn table() -> Scratch {
    let t = Scratch::after(&format!("CREATE TABLE $t (id LONG) {}", properties(true))).await;
    let rows = batch("id LONG", json!([[0], [1], [2], [3], [4], [5]]));
    t.put_foreign_file(
        1,
        &rows,
        WriterProperties::builder().set_max_row_group_row_count(Some(2)).build(),
    );
    t.table.delete("id % 4 = 0").await.unwrap();
    t
}

fn vector_file(t: &Scratch) -> PathBuf {
    t.stored_files().into_iter().find(|file| file.extension().unwrap() == "bin").unwrap()
}

fn set_vector(t: &Scratch, vector: Json) {
    t.edit(2, "add", |add| add["deletionVector"] = vector.clone());
}

async fn assert_reads_right(t: &Scratch) {
    assert_eq!(t.rows().await, ["1", "2", "3", "5"]);
    assert_eq!(t.select("id >= 4").await, ["5"]);
    for (query, expected) in [
        ("SELECT count(*), min(id), max(id), count(id) FROM $t", &["4|1|5|4"][..]),
        ("SELECT count(*) FROM $t", &["4"]),
        ("SELECT id FROM $t LIMIT 1", &["1"]),
        ("SELECT id FROM $t WHERE id IN (0, 4) LIMIT 1", &[]),
        ("SELECT id FROM $t ORDER BY id DESC LIMIT 2", &["5", "3"]),
    ] {
        assert_eq!(t.sql(query).await.unwrap(), expected, "{query}");
    }
}

#[tokio::test]
async fn positions_are_physical_whatever_is_filtered() {
    let t = table().await;
    let add = t.action(2, "add");
    assert_eq!(
        (&add["path"], &add["stats"]),
        (&json!("rows.parquet"), &json!(r#"{"numRecords":6,"tightBounds":false}"#))
    );
    assert_reads_right(&t).await;
    t.table.checkpoint().await.unwrap();
    assert_reads_right(&t).await;

    let snapshot = t.reopen().snapshot().await.unwrap();
    let split = snapshot.scan().plan().await.unwrap().splits.remove(0);
    assert_eq!(
        (snapshot.deleted_rows(&split.file).await.unwrap(), split.num_records()),
        (vec![0, 4], Some(4))
    );
}

#[tokio::test]
async fn the_bounds_of_deleted_rows_are_not_taken_for_data() {
    let [_, t] = Scratch::both_ways(
        "CREATE TABLE $t (id LONG, v INT) $p; INSERT INTO $t VALUES (1, NULL), (2, 2), (3, 3)",
    )
    .await;
    t.sql("DELETE FROM $t WHERE id <> 2").await.unwrap();
    assert_eq!(t.sql("SELECT min(id), max(id), count(v) FROM $t").await.unwrap(), ["2|2|1"]);
    assert_eq!(t.table.delete("id = 2").await.unwrap().files_removed, 1, "no row is left");
    assert!(t.actions(3).iter().all(|action| action.get("add").is_none()));
}

#[tokio::test]
async fn vectors_are_read_from_wherever_they_are_stored() {
    let t = table().await;
    let (written, file) = (t.action(2, "add")["deletionVector"].clone(), vector_file(&t));
    let (bytes, size) =
        (fs::read(&file).unwrap(), written["sizeInBytes"].as_u64().unwrap() as usize);
    fs::create_dir(t.path.join("ab")).unwrap();
    fs::rename(&file, t.path.join("ab").join(file.file_name().unwrap())).unwrap();
    let elsewhere = t.file("else where.bin", [&[1; 9], &bytes[1..]].concat());
    let mut padded = bytes[5..5 + size].to_vec();
    padded.resize(size.next_multiple_of(4), 0);
    for (kind, text, offset) in [
        ("u", format!("ab{}", written["pathOrInlineDv"].as_str().unwrap()), Some(1)),
        ("p", url::Url::from_file_path(elsewhere).unwrap().to_string(), Some(9)),
        ("i", z85::encode(padded), None),
    ] {
        set_vector(
            &t,
            json!({"storageType": kind, "pathOrInlineDv": text, "offset": offset, "sizeInBytes": size, "cardinality": 2}),
        );
        assert_reads_right(&t).await;
    }
}

#[tokio::test]
async fn a_damaged_vector_is_an_error_and_never_extra_rows() {
    let t = table().await;
    let (written, file) = (t.action(2, "add")["deletionVector"].clone(), vector_file(&t));
    let assert_damaged = async |words: &str| {
        for statement in
            ["SELECT * FROM $t", "DELETE FROM $t WHERE id % 5 = 0", "UPDATE $t SET id = 9"]
        {
            assert_fails(
                t.sql(statement).await,
                ErrorKind::Corrupt,
                &["deletion vector of rows.parquet", words],
            );
        }
    };
    let bytes = fs::read(&file).unwrap();
    for at in 1..bytes.len() {
        fs::write(&file, [&bytes[..at], &[bytes[at] ^ 1], &bytes[at + 1..]].concat()).unwrap();
        assert_fails(t.sql("SELECT * FROM $t").await, ErrorKind::Corrupt, &[]);
    }
    assert_damaged("checksum").await;
    fs::write(&file, &bytes[..bytes.len() - 1]).unwrap();
    assert_damaged("shorter").await;
    fs::remove_file(&file).unwrap();
    assert_damaged("deleted or vacuumed").await;

    fs::write(&file, &bytes).unwrap();
    for (key, value, words) in [
        ("cardinality", json!(1), "marks 2 rows"),
        ("storageType", json!("z"), "'z'"),
        ("pathOrInlineDv", json!("é"), ""),
    ] {
        let mut vector = written.clone();
        vector[key] = value;
        set_vector(&t, vector);
        assert_damaged(words).await;
    }
    // The rows 3, 4, 7, 11, 18 and 29, in the older serialization.
    let inline = "wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L";
    set_vector(
        &t,
        json!({"storageType": "i", "pathOrInlineDv": inline, "sizeInBytes": 40, "cardinality": 6}),
    );
    assert_damaged("row 29 of 6").await;
}

#[tokio::test]
async fn a_rewrite_takes_in_the_vector_that_a_file_had() {
    let t = table().await;
    t.sql("ALTER TABLE $t SET TBLPROPERTIES (delta.enableDeletionVectors = false)").await.unwrap();
    let report = t.table.update("id IN (0, 1)").set("id = 10").await.unwrap();
    assert_eq!((report.rows_updated, report.rows_copied), (1, 3));
    assert_eq!(t.rows().await, ["10", "2", "3", "5"]);
    assert_eq!(t.action(4, "add")["deletionVector"], Json::Null);
}
