//! V2 checkpoints, compaction files, and checkpoints of logs that are too large to load.

use std::fs;
use std::sync::Arc;

use lakebed::ErrorKind;
use lakebed::arrow::array::{Array, ArrayRef, AsArray, NullArray, RecordBatch, StructArray};
use lakebed::arrow::datatypes::Field;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::file::metadata::ParquetMetaDataReader;
use serde_json::{Value as Json, json};

use crate::support::{Scratch, assert_fails};

async fn with_three_inserts(properties: &str) -> Scratch {
    Scratch::after(&format!(
        "CREATE TABLE $t (id LONG) TBLPROPERTIES ({properties}); INSERT INTO $t VALUES (1); INSERT INTO $t VALUES (2);
         DELETE FROM $t WHERE id = 1; INSERT INTO $t VALUES (3)"
    ))
    .await
}

fn remove_commits(t: &Scratch, versions: std::ops::Range<u64>) {
    versions.for_each(|version| fs::remove_file(t.log_file(version, "json")).unwrap());
}

fn put_lines(t: &Scratch, version: u64, suffix: &str, actions: impl IntoIterator<Item = Json>) {
    let lines: Vec<_> = actions.into_iter().map(|action| action.to_string()).collect();
    fs::write(t.log_file(version, suffix), lines.join("\n")).unwrap();
}

#[tokio::test]
async fn a_v2_checkpoint_keeps_its_files_in_a_sidecar() {
    let t = with_three_inserts("delta.checkpointPolicy = v2, delta.checkpointInterval = 2").await;
    let sidecars = t.log_names("_sidecars");
    assert_eq!(sidecars.len(), 2);

    // Without its sidecar it is damaged, and the one before it serves.
    let newest = t.path.join(format!("_delta_log/_sidecars/{}{}", "0".repeat(19), sidecars[1]));
    fs::remove_file(newest).unwrap();
    remove_commits(&t, 0..2);
    assert_eq!(t.rows().await, ["2", "3"]);

    t.reopen().checkpoint().await.unwrap();
    remove_commits(&t, 2..4);
    assert_eq!(
        (t.rows().await, t.files_for("id = 3").await),
        (vec!["2".to_owned(), "3".to_owned()], 1)
    );
}

#[tokio::test]
async fn a_json_checkpoint_may_hold_its_files_itself() {
    let t = with_three_inserts("delta.checkpointPolicy = v2").await;
    let state = [(0, "protocol"), (0, "metaData"), (1, "add"), (2, "add")]
        .map(|(version, kind)| json!({kind: t.action(version, kind)}));
    let name = "checkpoint.80a083e8-7026-4e79-81be-64bd76c43a11.json";
    put_lines(
        &t,
        2,
        name,
        [json!({"checkpointMetadata": {"version": 2}})].into_iter().chain(state),
    );
    remove_commits(&t, 0..2);
    assert_eq!(t.rows().await, ["2", "3"]);
    t.reopen().checkpoint().await.unwrap();
    remove_commits(&t, 2..4);
    assert_eq!(t.rows().await, ["2", "3"]);
}

#[tokio::test]
async fn a_compaction_file_stands_in_for_its_commits() {
    let t = with_three_inserts("a = b").await;
    let name = format!("{:020}.compacted.json", 3);
    fs::write(t.log_file(1, &name), "{\"add\":").unwrap();
    assert_eq!(t.rows().await, ["2", "3"]);

    put_lines(
        &t,
        1,
        &name,
        [json!({"add": t.action(2, "add")}), json!({"remove": t.action(3, "remove")})],
    );
    assert_eq!(t.sql("SELECT * FROM $t VERSION AS OF 2 ORDER BY id").await.unwrap(), ["1", "2"]);
    remove_commits(&t, 1..4);
    assert_eq!(t.rows().await, ["2", "3"]);
    assert_eq!(t.sql("SELECT * FROM $t VERSION AS OF 3").await.unwrap(), ["2"]);
    assert_fails(
        t.sql("SELECT * FROM $t VERSION AS OF 2").await,
        ErrorKind::Corrupt,
        &["1.json is missing"],
    );
    assert_eq!(t.reopen().checkpoint().await.unwrap(), 4);

    // Its commits' actions, thrown together.
    fs::remove_file(t.log_file(4, "checkpoint.parquet")).unwrap();
    put_lines(
        &t,
        1,
        &name,
        [json!({"remove": {"path": "a"}}), json!({"add": {"path": "a", "size": 1}})],
    );
    assert_fails(t.sql("SELECT * FROM $t").await, ErrorKind::Corrupt, &["both adds and removes"]);
}

#[tokio::test]
async fn commits_that_are_read_in_pieces_reconcile_as_whole_ones_do() {
    let t = Scratch::after("CREATE TABLE $t (id LONG)").await;
    // Long enough for each commit to take several pieces.
    let path = |n: u64| format!("{n}-{}.parquet", "x".repeat(1000));
    let add = |n: u64, size: u64| json!({"add": {"path": path(n), "size": size, "stats": r#"{"numRecords":1}"#}});
    let remove =
        |n: u64| json!({"remove": {"path": path(n), "deletionTimestamp": 4_102_444_800_000i64}});
    put_lines(&t, 1, "json", (0..5000).map(|n| add(n, 1)));
    // Files 0 to 999 go. File 4999 is added again and, illegally, removed too.
    let second = [add(4999, 7)]
        .into_iter()
        .chain((5000..8000).map(|n| add(n, 1)))
        .chain((0..1000).chain([4999]).map(remove));
    put_lines(&t, 2, "json", second);
    for version in [2, 3] {
        let replayed = t.reopen().snapshot().await.unwrap().totals().await.unwrap();
        assert_eq!(t.reopen().checkpoint().await.unwrap(), version);
        assert_eq!(t.reopen().snapshot().await.unwrap().totals().await.unwrap(), replayed);
        assert_eq!((replayed.files, replayed.bytes), (7000, 7006));
        put_lines(&t, version + 1, "json", [remove(1000), add(0, 1)]);
    }
    let hint: Json =
        serde_json::from_slice(&fs::read(t.path.join("_delta_log/_last_checkpoint")).unwrap())
            .unwrap();
    assert_eq!(
        (&hint["numOfAddFiles"], &hint["size"], hint.get("parts")),
        (&json!(7000), &json!(8002), None)
    );
}

/// The rows in each row group of a checkpoint, and where a column starts that only copying reads.
fn row_groups(t: &Scratch, version: u64) -> Vec<(i64, usize)> {
    let file = fs::File::open(t.log_file(version, "checkpoint.parquet")).unwrap();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    let groups = footer.row_groups().iter();
    groups.map(|group| (group.num_rows(), group.column(4).data_page_offset() as usize)).collect()
}

#[tokio::test]
async fn a_row_group_is_taken_over_unless_a_file_in_it_changed_or_it_is_damaged() {
    let t = Scratch::after("CREATE TABLE $t (id LONG)").await;
    let add = |n: u64, size: u64| {
        let stats = json!({"numRecords": 1, "minValues": {"id": n}, "maxValues": {"id": n}, "nullCount": {"id": 0}});
        json!({"add": {"path": format!("a%20{n}.parquet"), "size": size, "stats": stats.to_string()}})
    };
    let checkpointed = async |version: u64, actions: Vec<Json>| {
        put_lines(&t, version, "json", actions);
        assert_eq!(t.reopen().checkpoint().await.unwrap(), version);
        let totals = t.reopen().snapshot().await.unwrap().totals().await.unwrap();
        let groups: Vec<_> = row_groups(&t, version).into_iter().map(|(rows, _)| rows).collect();
        (totals.files, totals.bytes, groups)
    };
    let first = checkpointed(1, (0..33_000).map(|n| add(n, 1)).collect()).await;
    assert_eq!(first, (33_000, 33_000, vec![2, 33_000]));
    // A group that is copied takes in no new file.
    assert_eq!(checkpointed(2, vec![add(40_000, 1)]).await, (33_001, 33_001, vec![2, 33_000, 1]));
    assert_eq!((t.files_for("id = 31000").await, t.files_for("id = 35000").await), (1, 0));

    let path = t.log_file(2, "checkpoint.parquet");
    let (mut bytes, start) = (fs::read(&path).unwrap(), row_groups(&t, 2)[1].1);
    bytes[start..start + 16].fill(0xFF);
    fs::write(&path, bytes).unwrap();
    assert_eq!(checkpointed(3, vec![add(40_001, 1)]).await, (33_002, 33_002, vec![2, 33_000, 2]));
    assert_eq!(t.files_for("id = 31000").await, 1);

    let spelled_otherwise = json!({"add": {"path": "a 5.parquet", "size": 11}});
    assert_eq!(checkpointed(4, vec![spelled_otherwise]).await, (33_002, 33_012, vec![2, 33_002]));
}

#[tokio::test]
async fn a_checkpoint_whose_statistics_column_has_no_type_is_read_and_followed() {
    let t = with_three_inserts("a = b").await;
    t.table.checkpoint().await.unwrap();
    let path = t.log_file(4, "checkpoint.parquet");
    let mut reader = ParquetRecordBatchReader::try_new(fs::File::open(&path).unwrap(), 99).unwrap();
    let (schema, mut columns, rows) = reader.next().unwrap().unwrap().into_parts();
    let add = columns[0].as_struct();
    let members = add.column_names().into_iter().zip(add.columns().to_vec());
    let (fields, members): (Vec<_>, _) = members
        .filter(|(name, _)| !name.starts_with("stats"))
        .chain([("stats", Arc::new(NullArray::new(rows)) as ArrayRef)])
        .map(|(name, member)| (Field::new(name, member.data_type().clone(), true), member))
        .unzip();
    columns[0] = Arc::new(StructArray::new(fields.into(), members, add.nulls().cloned()));
    let named = schema.fields().iter().map(|field| field.name()).zip(columns);
    let untyped = RecordBatch::try_from_iter(named).unwrap();
    let file = fs::File::create(&path).unwrap();
    let mut writer = ArrowWriter::try_new(file, untyped.schema(), None).unwrap();
    writer.write(&untyped).unwrap();
    writer.close().unwrap();
    remove_commits(&t, 0..4);

    assert_eq!(t.files_for("id = 2").await, 2);
    put_lines(&t, 5, "json", [json!({"commitInfo": {}})]);
    assert_eq!(t.reopen().checkpoint().await.unwrap(), 5);
    assert_eq!(t.rows().await, ["2", "3"]);
}

#[tokio::test]
async fn the_history_of_a_large_commit_is_found_wherever_it_stands() {
    let t = Scratch::after("CREATE TABLE $t (id LONG)").await;
    let adds = || (0..3000).map(|n| json!({"add": {"path": format!("{n:0200}"), "size": 1}}));
    let info = |operation: &str| [json!({"commitInfo": {"operation": operation}})];
    put_lines(&t, 1, "json", info("FIRST").into_iter().chain(adds()));
    put_lines(&t, 2, "json", adds().chain(info("LAST")));
    put_lines(&t, 3, "json", adds());
    let history = t.reopen().history(Some(3)).await.unwrap();
    let operations: Vec<_> = history.iter().map(|entry| entry.operation()).collect();
    assert_eq!(operations, [None, Some("LAST"), Some("FIRST")]);
}

#[tokio::test]
async fn a_stretch_is_skipped_only_by_bounds_that_all_its_files_have() {
    let t = Scratch::after("CREATE TABLE $t (id LONG, day DATE, at TIMESTAMP, n INT)").await;
    let add = |id: u64| {
        let mut bounds = json!({"id": id, "day": "2027-01-02", "at": "2027-01-02T00:00:00.001Z"});
        bounds["n"] = if id == 1500 { Json::Null } else { json!(1) };
        let stats = json!({"numRecords": 1, "minValues": bounds, "maxValues": bounds});
        json!({"add": {"path": format!("{id}.parquet"), "size": 1, "stats": stats.to_string()}})
    };
    put_lines(&t, 1, "json", (1000..2500).map(add));
    t.reopen().checkpoint().await.unwrap();
    let cases = [
        ("id < 1000", 0),
        ("id <= 1000", 1),
        ("id IN (3, 2499)", 1),
        ("id > 2499 OR day = '2027-01-02'", 1500),
        ("day <> '2027-01-02'", 0),
        ("at >= '2027-01-02 00:00:00.001999'", 1500),
        ("at >= '2027-01-02 00:00:00.002'", 0),
        ("n = 2", 1),
        ("id IS NULL", 1500),
    ];
    for (condition, files) in cases {
        assert_eq!(t.files_for(condition).await, files, "{condition}");
    }
}
