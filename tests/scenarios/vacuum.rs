//! VACUUM deletes what has expired, and nothing that anyone needs.

use std::fs;
use std::time::Duration;

use lakebed::{AsOf, ErrorKind, Table, VacuumReport};
use serde_json::json;

use crate::support::*;

const ORPHAN: &str = "part-1b4e28ba-2fa1-11d2-883f-0016d3cca427.parquet";

async fn vacuum_all(table: &Table) -> VacuumReport {
    table.vacuum().retain(Duration::ZERO).force(true).await.unwrap()
}

/// Makes the commits up to `version`, and all the data files, as old as `days`.
fn age_until(t: &Scratch, version: u64, days: u64) {
    t.stored_files().iter().for_each(|file| age(file, days));
    for version in 0..=version {
        t.edit(version, "remove", |remove| remove["deletionTimestamp"] = json!(0));
        age(t.log_file(version, "json"), days);
    }
}

fn paths(report: &VacuumReport) -> Vec<&str> {
    report.files.iter().map(|file| file.path.as_str()).collect()
}

#[tokio::test]
async fn every_version_of_the_retention_period_stays_whole() {
    let script = "CREATE TABLE $t $p AS SELECT id FROM range(5); DELETE FROM $t WHERE id = 0; DELETE FROM $t WHERE id = 1; DELETE FROM $t WHERE id = 2";
    for (t, expired) in Scratch::both_ways(script).await.iter().zip([4, 3]) {
        assert!(!t.reopen().vacuum().await.unwrap().committed);
        age_until(t, 2, 8);
        let (stored, listed) = (t.stored_files().len(), t.sql("VACUUM $t DRY RUN").await.unwrap());
        assert_eq!((listed.len(), t.stored_files().len(), t.version().await), (expired, stored, 3));
        assert!(t.sql("VACUUM $t RETAIN 240 HOURS").await.unwrap()[0].contains("false|0|0"));

        let report = t.reopen().vacuum().await.unwrap();
        assert_eq!(
            (report.files.len(), report.version, t.stored_files().len()),
            (expired, 5, stored - expired)
        );
        assert_eq!(t.sql("SELECT sum(id) FROM $t VERSION AS OF 2").await.unwrap(), ["9"]);
        assert_eq!(t.feed(3).await, ["2|delete|3"]);
        assert_fails(
            t.sql("SELECT sum(id) FROM $t VERSION AS OF 1").await,
            ErrorKind::Corrupt,
            &["vacuumed"],
        );
    }
}

#[tokio::test]
async fn less_than_the_tables_retention_must_be_forced() {
    let t = Scratch::after("CREATE TABLE $t AS SELECT 1 AS id; INSERT OVERWRITE $t SELECT 2").await;
    t.assert_refuses(&[("VACUUM $t RETAIN 167.5 HOURS", &["168 hours", "--force"])]).await;
    t.edit(0, "metaData", |table| {
        table["configuration"] = json!({"delta.deletedFileRetentionDuration": "a year"})
    });
    t.assert_refuses(&[("VACUUM $t", &["'a year'"])]).await;
    t.sql("SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM '$d/t' RETAIN 0 HOURS").await.unwrap();
    assert_eq!((t.stored_files().len(), t.rows().await), (1, vec!["2".to_owned()]));
}

#[tokio::test]
async fn live_files_stay_whatever_their_names_and_whoever_committed_them() {
    let t = Scratch::after("CREATE TABLE $t (id INT, _k STRING) PARTITIONED BY (_k)").await;
    t.table.snapshot().await.unwrap();
    let values = [
        "a b",
        "a/b",
        "/x/",
        "%20",
        "a%2Fb",
        "a=b",
        "é?#",
        "a+b",
        "..",
        "__HIVE_DEFAULT_PARTITION__",
    ];
    let rows = values.map(|value| format!("(1, '{value}')")).join(", ");
    t.sql(&format!("INSERT INTO $t VALUES {rows}; INSERT INTO $t VALUES {rows}; OPTIMIZE $t; INSERT INTO $t VALUES (2, 'gone'); DELETE FROM $t WHERE id = 2")).await.unwrap();
    let before = t.rows().await;
    assert_eq!(vacuum_all(&t.table).await.files.len(), 21);
    assert_eq!(
        (t.rows().await, t.stored_files().len(), t.path.join("_k=gone").exists()),
        (before.clone(), 10, false)
    );

    t.sql("OPTIMIZE $t FULL").await.unwrap();
    t.run(&["vacuum", "./t/../t", "--retain-hours", "0", "--force"]);
    assert_eq!((t.rows().await, t.stored_files().len()), (before, 10));
}

#[tokio::test]
async fn an_old_file_is_found_after_a_checkpoint_has_dropped_its_tombstone() {
    let t = Scratch::after("CREATE TABLE $t AS SELECT 1 AS id; INSERT OVERWRITE $t SELECT 2").await;
    age_until(&t, 1, 40);
    t.reopen().checkpoint().await.unwrap();
    assert!(!t.log_file(0, "json").exists());
    assert_eq!(t.reopen().vacuum().await.unwrap().files.len(), 1);
    assert_eq!(t.rows().await, ["2"]);
}

#[tokio::test]
async fn leftovers_go_and_what_is_someones_own_stays() {
    let t = Scratch::after(
        "CREATE TABLE $t AS SELECT 1 AS id; CREATE TABLE delta.`$d/t/inner` AS SELECT 2 AS id",
    )
    .await;
    let leftovers = [
        "_change_data/a.parquet",
        "_delta_log/.tmpAbc.tmp",
        "deletion_vector_1.bin",
        "k=1/b.parquet",
        "k=1/c.parquet#1",
    ];
    let own = [
        "notes.md",
        "rows.csv",
        "_checkpoints/a.parquet",
        ".hidden.parquet",
        "inner/stray.parquet",
        "../outside/a.parquet",
    ];
    for name in leftovers.iter().chain(&own).chain(&["k=1/.b.parquet.crc"]) {
        age(t.file(&format!("t/{name}"), "x"), 8);
    }
    t.stored_files().iter().for_each(|file| age(file, 8));
    #[cfg(unix)]
    std::os::unix::fs::symlink(t.directory.path().join("outside"), t.path.join("link.parquet"))
        .unwrap();
    t.file("t/young.parquet", "x");

    assert_eq!(paths(&t.table.vacuum().await.unwrap()), leftovers);
    assert_eq!(paths(&vacuum_all(&t.table).await), ["young.parquet"]);
    assert!(own.iter().all(|name| t.path.join(name).exists()) && !t.path.join("k=1").exists());
    assert_eq!(
        t.sql("SELECT * FROM $t UNION ALL SELECT * FROM delta.`$d/t/inner` ORDER BY 1")
            .await
            .unwrap(),
        ["1", "2"]
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_that_the_log_names_by_another_way_stays() {
    let t = Scratch::after("CREATE TABLE $t AS SELECT 1 AS id; INSERT INTO $t VALUES (2)").await;
    let alias = t.directory.path().join("alias");
    std::os::unix::fs::symlink(&t.path, &alias).unwrap();
    t.edit(0, "add", |add| {
        add["path"] = json!(format!("file://{}/{}", alias.display(), add["path"].as_str().unwrap()))
    });
    let linked = t.path.join(t.action(1, "add")["path"].as_str().unwrap());
    fs::rename(&linked, t.path.join("real.parquet")).unwrap();
    std::os::unix::fs::symlink("real.parquet", linked).unwrap();
    age_until(&t, 1, 8);
    assert!(vacuum_all(&t.reopen()).await.files.is_empty());
    assert_eq!(t.rows().await, ["1", "2"]);
}

#[tokio::test]
async fn a_running_writers_files_are_spared_or_else_it_cannot_commit_them() {
    let t = Scratch::after("CREATE TABLE $t AS SELECT 1 AS id; INSERT OVERWRITE $t SELECT 2").await;
    let commit = async |file: lakebed::DataFile| {
        let mut transaction = t.table.transaction().await?;
        transaction.add_file(file);
        transaction.commit().await
    };
    let file = t.table.write_files(batch("id INT", json!([[3]]))).await.unwrap().remove(0);
    let report = vacuum_all(&t.table).await;
    assert_eq!((report.files.len(), report.files_spared), (1, 1));
    commit((*file).clone()).await.unwrap();

    fs::copy(t.path.join(&file.path), t.path.join(ORPHAN)).unwrap();
    age(t.path.join(ORPHAN), 8);
    assert_eq!(paths(&t.table.vacuum().await.unwrap()), [ORPHAN]);
    t.table.checkpoint().await.unwrap();
    // As if the vacuum had not got to it yet.
    fs::copy(t.path.join(&file.path), t.path.join(ORPHAN)).unwrap();
    let mut stalled = lakebed::DataFile::new(ORPHAN, file.size);
    stalled.modification_time = file.modification_time - 8 * 86_400_000;
    assert_fails(commit(stalled).await, ErrorKind::Conflict, &["vacuum"]);
    assert_eq!(t.rows().await, ["2", "3"]);
}

#[tokio::test]
async fn a_log_that_has_lost_a_line_deletes_nothing() {
    let t = Scratch::after("CREATE TABLE $t AS SELECT 1 AS id; INSERT INTO $t VALUES (2)").await;
    t.put_commit(1, &t.actions(1)[..1]);
    age_until(&t, 1, 8);
    assert_fails(t.reopen().vacuum().await, ErrorKind::Corrupt, &["checksum"]);
    assert_eq!(t.stored_files().len(), 2);
}

#[tokio::test]
async fn a_version_whose_files_a_vacuum_has_doomed_is_not_restored() {
    let t = Scratch::after("CREATE TABLE $t AS SELECT 1 AS id; INSERT OVERWRITE $t SELECT 2; INSERT INTO $t VALUES (3)").await;
    let name = t.action(0, "add")["path"].as_str().unwrap().to_owned();
    let bytes = fs::read(t.path.join(&name)).unwrap();
    vacuum_all(&t.table).await;
    assert_fails(
        t.table.restore(AsOf::Version(0)).await,
        ErrorKind::NotFound,
        &[&name, "vacuumed"],
    );
    // As if the vacuum had not got to it yet.
    fs::write(t.path.join(&name), bytes).unwrap();
    assert_fails(t.table.restore(AsOf::Version(0)).await, ErrorKind::NotFound, &[&name]);
    t.table.restore(AsOf::Version(1)).await.unwrap();
    assert_eq!(t.rows().await, ["2"]);
}

#[cfg(unix)]
#[tokio::test]
async fn hives_files_go_and_a_nested_table_whose_log_is_a_link_stays() {
    let t = Scratch::after("CREATE TABLE $t (id LONG)").await;
    let [hives, nested] = ["t/000001_0", "t/inner/a.parquet"].map(|name| t.file(name, "rows"));
    std::os::unix::fs::symlink(t.path.join("_delta_log"), t.path.join("inner/_delta_log")).unwrap();
    [&hives, &nested].iter().for_each(|file| age(file, 30));
    t.table.vacuum().await.unwrap();
    assert!(!hives.exists() && nested.exists());
}
