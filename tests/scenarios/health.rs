//! `verify`, `repair` and `doctor`.

use std::fs;

use serde_json::json;

use crate::support::*;

/// Versions 0 to 3, with a checkpoint at 2 and a deletion vector on the first file.
async fn table() -> Scratch {
    let t = Scratch::after(
        "CREATE TABLE $t TBLPROPERTIES (delta.enableDeletionVectors = true) AS SELECT id, 'n' || id AS s FROM range(5);
         DELETE FROM $t WHERE id = 1; INSERT INTO $t VALUES (7, NULL)",
    )
    .await;
    t.table.checkpoint().await.unwrap();
    t.sql("INSERT INTO $t VALUES (8, 'x'), (9, NULL)").await.unwrap();
    t
}

fn data_file(t: &Scratch, version: u64) -> std::path::PathBuf {
    t.path.join(t.action(version, "add")["path"].as_str().unwrap())
}

fn vector_file(t: &Scratch) -> std::path::PathBuf {
    t.stored_files().into_iter().find(|file| file.extension().unwrap() == "bin").unwrap()
}

fn edit_stats(t: &Scratch, from: &str, to: &str) {
    t.edit(3, "add", |add| add["stats"] = add["stats"].as_str().unwrap().replace(from, to).into())
}

#[tokio::test]
async fn each_kind_of_damage_is_named_with_its_file() {
    assert_eq!(table().await.table.verify().deep(true).await.unwrap().damage, []);
    type Case = (fn(&Scratch), bool, &'static str, &'static str);
    let cases: [Case; 17] = [
        (|t| fs::write(t.log_file(3, "crc"), "junk").unwrap(), false, "03.crc", "not a checksum"),
        (
            |t| {
                let checksum = fs::read_to_string(t.log_file(3, "crc")).unwrap();
                fs::write(t.log_file(3, "crc"), checksum.replace("long", "date")).unwrap()
            },
            false,
            "03.crc",
            "metadata",
        ),
        (
            |t| fs::write(t.path.join("_delta_log/_last_checkpoint"), r#"{"version":4}"#).unwrap(),
            false,
            "04.json",
            "missing",
        ),
        (|t| fs::remove_file(t.log_file(1, "json")).unwrap(), false, "01.json", "missing"),
        (|t| fs::remove_file(t.log_file(3, "json")).unwrap(), false, "03.json", "missing"),
        (|t| fs::write(t.log_file(3, "json"), "{").unwrap(), false, "03.json", "damaged"),
        (|t| t.put_commit(3, &t.actions(3)[..1]), false, "03.crc", "says 3 files"),
        (
            |t| fs::write(t.log_file(2, "checkpoint.parquet"), "PAR1").unwrap(),
            false,
            "02.checkpoint",
            "damaged",
        ),
        (
            |t| t.edit(2, "add", |add| add["path"] = "other.parquet".into()),
            false,
            "02.checkpoint",
            "other.parquet",
        ),
        (|t| fs::remove_file(data_file(t, 2)).unwrap(), false, "part-", "missing"),
        (|t| fs::write(data_file(t, 2), "cut").unwrap(), false, "part-", "3 bytes"),
        (|t| fs::remove_file(vector_file(t)).unwrap(), false, "deletion_vector", "deleted"),
        (|t| fs::write(vector_file(t), [1; 60]).unwrap(), false, "deletion_vector", "size"),
        (|t| edit_stats(t, "\"numRecords\":2", "\"numRecords\":3"), false, "part-", "2 rows"),
        (|t| edit_stats(t, "\"id\":9", "\"id\":8"), true, "part-", "has 9, but the log gives 8"),
        (|t| edit_stats(t, "\"s\":1", "\"s\":0"), true, "part-", "1 NULLs"),
        (
            |t| {
                let mut table = t.action(0, "metaData");
                table["configuration"]["delta.constraints.small"] = "id < 9".into();
                t.put_commit(4, &[json!({"metaData": table})])
            },
            true,
            "part-",
            "small (id < 9) is not met by id = 9",
        ),
    ];
    for (damage, needs_deep, file, problem) in cases {
        let t = table().await;
        damage(&t);
        assert_eq!(t.reopen().verify().await.unwrap().damage.is_empty(), needs_deep, "{problem}");
        let found = t.reopen().verify().deep(true).await.unwrap().damage;
        assert!(
            matches!(&found[..], [one] if one.file.contains(file) && one.problem.contains(problem)),
            "{problem}: {found:?}"
        );
    }
}

#[tokio::test]
async fn a_log_that_was_cleaned_up_is_sound() {
    let t = table().await;
    for version in 0..=1 {
        fs::remove_file(t.log_file(version, "json")).unwrap();
        assert_eq!(t.reopen().verify().await.unwrap().damage, []);
    }
}

#[tokio::test]
async fn repair_shows_what_is_lost_and_drops_just_that() {
    let t = table().await;
    [data_file(&t, 2), vector_file(&t)].iter().for_each(|file| fs::remove_file(file).unwrap());
    let verified =
        t.command(&["verify", "t", "--format", "json", "-o", "found.json"]).output().unwrap();
    assert_eq!(verified.status.code(), Some(1));
    assert_eq!(
        fs::read_to_string(t.directory.path().join("found.json"))
            .unwrap()
            .matches("table repair")
            .count(),
        2
    );
    assert_eq!(
        (t.sql("FSCK REPAIR TABLE $t DRY RUN").await.unwrap().len(), t.version().await),
        (2, 3)
    );

    let repaired = t.command(&["repair", "t", "--format", "csv"]).output().unwrap();
    assert_eq!(
        String::from_utf8(repaired.stdout).unwrap(),
        "version,committed,numFilesRemoved,numRowsLost\n4,true,2,5\n"
    );
    assert!(String::from_utf8(repaired.stderr).unwrap().contains("deletion vector"));
    assert_eq!(t.rows().await, ["8|x", "9|NULL"]);
    assert!(t.run(&["verify", "t"]).starts_with("No damage"));
}

async fn problems(t: &Scratch) -> Vec<(&'static str, String)> {
    let findings = t.reopen().doctor().await.unwrap().into_iter();
    findings
        .filter(|finding| finding.is_problem)
        .map(|finding| (finding.check, finding.fix.unwrap()))
        .collect()
}

#[cfg(unix)]
#[tokio::test]
async fn each_of_the_doctors_commands_cures_what_it_is_for() {
    let inserts = "INSERT INTO $t SELECT id, 1 FROM range(9);".repeat(10);
    let cases = [
        ("small files", format!("CREATE TABLE $t (id LONG, k INT); {inserts}")),
        ("overlap", format!("CREATE TABLE $t (id LONG, k INT) CLUSTER BY (id); {inserts}")),
        ("partitions", "CREATE TABLE $t PARTITIONED BY (`a k`) AS SELECT id, id AS `a k` FROM range(100)".into()),
        ("skew", "CREATE TABLE $t PARTITIONED BY (k) AS SELECT md5(string(id)) AS s, least(id, 3) AS k FROM range(3000)".into()),
        ("deleted rows", format!("CREATE TABLE $t {} AS SELECT id FROM range(9); DELETE FROM $t WHERE id = 1", properties(true))),
        ("statistics", "CREATE TABLE $t (id LONG)".into()),
        ("log", "CREATE TABLE $t (id LONG)".into()),
        ("storage", "CREATE TABLE $t (id LONG)".into()),
    ];
    for (check, script) in cases {
        let t = Scratch::after(&script).await;
        match check {
            "statistics" => {
                t.put_foreign_file(1, &batch("id LONG", json!([[1]])), Default::default())
            }
            "log" => {
                (1..=101).for_each(|version| t.put_commit(version, &[json!({"commitInfo": {}})]))
            }
            "storage" => age(t.file("t/old.parquet", "x"), 8),
            _ => {}
        }
        let (rows, found) = (t.sql("SELECT count(*) FROM $t").await.unwrap(), problems(&t).await);
        let (_, fix) = found
            .iter()
            .find(|(name, _)| *name == check)
            .unwrap_or_else(|| panic!("{check}: {found:?}"));
        let script = format!("table() {{ '{}' \"$@\"; }}; {fix}", env!("CARGO_BIN_EXE_table"));
        assert!(
            std::process::Command::new("sh")
                .args(["-c", &script])
                .output()
                .unwrap()
                .status
                .success(),
            "{fix}"
        );
        assert_eq!(
            (problems(&t).await, t.sql("SELECT count(*) FROM $t").await.unwrap()),
            (vec![], rows),
            "{fix}"
        );
    }
}

#[tokio::test]
async fn the_doctor_measures_overlap_and_names_the_readers_that_are_shut_out() {
    let inserts: String = (0..4)
        .map(|part| format!("INSERT INTO $t SELECT {part} * 10 + id, id FROM range(10);"))
        .collect();
    let t = Scratch::after(&format!("CREATE TABLE $t (id LONG, v LONG) TBLPROPERTIES (delta.columnMapping.mode = name); {inserts}")).await;
    let findings = t.table.doctor().await.unwrap();
    let finding = |check| findings.iter().find(|finding| finding.check == check).unwrap();
    assert_eq!(finding("overlap").figures, [("id".to_owned(), 0.25), ("v".to_owned(), 1.0)]);
    assert_eq!(finding("small files").figures[0], ("under 64 KB".to_owned(), 4.0));
    assert_eq!(
        finding("readers").summary,
        "its protocol shuts out Delta for Spark before 1.2 (columnMapping); Polars 2.2 (columnMapping)"
    );
}

#[tokio::test]
async fn a_checkpoint_with_other_partition_values_is_damage() {
    let t = Scratch::after("CREATE TABLE $t PARTITIONED BY (k) AS SELECT 1 AS id, 'a' AS k").await;
    t.table.checkpoint().await.unwrap();
    t.edit(0, "add", |add| add["partitionValues"]["k"] = "b".into());
    let damage = t.reopen().verify().await.unwrap().damage;
    assert!(damage[0].file.contains("checkpoint"), "{damage:?}");
}

#[tokio::test]
async fn a_page_that_ends_early_is_damage_and_is_never_rewritten() {
    let t = Scratch::after("CREATE TABLE $t (id LONG)").await;
    let rows = batch("id LONG", (0..100).map(|id| json!([id])).collect());
    let plain =
        parquet::file::properties::WriterProperties::builder().set_dictionary_enabled(false);
    t.put_foreign_file(1, &rows, plain.build());
    t.sql("INSERT INTO $t VALUES (1)").await.unwrap();
    // The count in the page's header, as Thrift spells 100, becomes 36.
    let mut bytes = fs::read(data_file(&t, 1)).unwrap();
    let at = bytes.windows(4).position(|part| part == [0x2c, 0x15, 0xc8, 0x01]).unwrap();
    bytes[at + 3] = 0;
    fs::write(data_file(&t, 1), bytes).unwrap();
    let damage = t.reopen().verify().deep(true).await.unwrap().damage;
    assert!(damage[0].problem.contains("36 of 100 rows"), "{damage:?}");
    assert_fails(t.reopen().optimize().await, lakebed::ErrorKind::Corrupt, &["37 of 101 rows"]);
}
