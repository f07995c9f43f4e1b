//! Saving rows as files.

use std::fs;

use lakebed::{ErrorKind, FileFormat, FileWriter, Result, SaveMode, SaveReport};

use crate::support::{Scratch, assert_fails};

const FORMATS: [FileFormat; 3] = [FileFormat::Csv, FileFormat::Json, FileFormat::Parquet];

async fn save(
    t: &Scratch,
    query: &str,
    set: impl FnOnce(FileWriter) -> FileWriter,
) -> Result<SaveReport> {
    set(FileWriter::new(t.session().sql(query).await?)).save(t.directory.path().join("out")).await
}

async fn saved(t: &Scratch, format: FileFormat) -> Vec<String> {
    t.sql(&format!("SELECT id, k FROM {format}.`$d/out` ORDER BY id")).await.unwrap()
}

#[tokio::test]
async fn the_four_modes_with_partitions() {
    for format in FORMATS {
        let t = Scratch::new();
        let with =
            |mode| move |writer: FileWriter| writer.format(format).mode(mode).partition_by(["k"]);
        let first = "SELECT * FROM VALUES (1, 'a/b c'), (2, NULL) AS v(id, k)";
        assert_eq!(save(&t, first, with(SaveMode::ErrorIfExists)).await.unwrap().files_added, 2);
        assert_fails(
            save(&t, first, with(SaveMode::ErrorIfExists)).await,
            ErrorKind::AlreadyExists,
            &["out"],
        );
        assert!(!save(&t, first, with(SaveMode::Ignore)).await.unwrap().written);
        save(&t, "SELECT 3 AS id, 'z' AS k", with(SaveMode::Append)).await.unwrap();
        assert_eq!(saved(&t, format).await, ["1|a/b c", "2|NULL", "3|z"]);

        let dynamic =
            |writer| with(SaveMode::Overwrite)(writer).option("partitionOverwriteMode", "dynamic");
        save(&t, "SELECT 4 AS id, 'z' AS k", dynamic).await.unwrap();
        assert_eq!(saved(&t, format).await, ["1|a/b c", "2|NULL", "4|z"]);
        let own_rows = format!(
            "SELECT id * 10 AS id, k FROM {format}.`{}/out` WHERE k = 'z'",
            t.directory.path().display()
        );
        assert_eq!(save(&t, &own_rows, with(SaveMode::Overwrite)).await.unwrap().files_removed, 3);
        assert_eq!(saved(&t, format).await, ["40|z"]);
        assert_eq!(
            fs::read_dir(t.directory.path().join("out")).unwrap().count(),
            2,
            "k=z and _SUCCESS"
        );
    }
}

#[tokio::test]
async fn an_overwrite_that_fails_leaves_the_old_output() {
    let fails_late = "SELECT 1 DIV (id - 200000) AS id, 'a' AS k FROM range(200001)";
    for (format, single) in
        FORMATS.into_iter().flat_map(|format| [(format, "true"), (format, "false")])
    {
        let t = Scratch::new();
        let overwrite = |writer: FileWriter| {
            writer.format(format).mode(SaveMode::Overwrite).option("singleFile", single)
        };
        save(&t, "SELECT 1 AS id, 'a' AS k", overwrite).await.unwrap();
        assert_fails(save(&t, fails_late, overwrite).await, ErrorKind::InvalidInput, &["zero"]);
        assert_eq!(saved(&t, format).await, ["1|a"]);
        assert_eq!(fs::read_dir(t.directory.path().join("out")).map_or(2, Iterator::count), 2);
    }
}

#[tokio::test]
async fn one_file_too_large_to_hold_appears_whole_or_not_at_all() {
    let t = Scratch::new();
    let size = || fs::metadata(t.directory.path().join("out")).map(|file| file.len()).ok();
    let lines = |last: u64, fails_at: u64| {
        format!("SELECT repeat('x', 999 + 0 DIV (id - {fails_at})) FROM range({last})")
    };
    let as_one = |mode| {
        move |writer: FileWriter| {
            writer.format(FileFormat::Text).mode(mode).option("singleFile", "true")
        }
    };
    save(&t, &lines(40_000, 99_999), as_one(SaveMode::ErrorIfExists)).await.unwrap();
    assert_eq!(size(), Some(40_000_000));
    let failed = save(&t, &lines(90_000, 89_999), as_one(SaveMode::Overwrite)).await;
    assert_fails(failed, ErrorKind::InvalidInput, &["zero"]);
    assert_eq!(size(), Some(40_000_000));
    save(&t, &lines(50_000, 99_999), as_one(SaveMode::Overwrite)).await.unwrap();
    assert_eq!(size(), Some(50_000_000));
    assert_eq!(fs::read_dir(t.directory.path()).unwrap().count(), 1);
}

#[tokio::test]
async fn what_is_not_its_own_output_is_never_replaced() {
    let t = Scratch::after("CREATE TABLE $t AS SELECT 1 AS id").await;
    t.file("out/notes.md", "mine");
    let export =
        |folder: &str| format!("INSERT OVERWRITE DIRECTORY '$d/{folder}' USING csv SELECT 1 AS id");
    t.assert_refuses(&[
        (&export("out"), &["notes.md"]),
        (&export("t"), &["Delta table"]),
        (&export("t/in"), &["Delta table"]),
        (&export(""), &["Delta table"]),
    ])
    .await;
    t.sql(&export("more")).await.unwrap();
    t.assert_refuses(&[("INSERT INTO json.`$d/more` SELECT 2 AS id", &["another format"]), ("CREATE TABLE csv.`$d/long` PARTITIONED BY (k) AS SELECT 1 AS id, repeat('x', 300) AS k", &["too long"])]).await;
}

#[tokio::test]
async fn files_are_cut_compressed_and_spelled_as_asked() {
    let t = Scratch::new();
    let options =
        "sep ';', header false, nullValue 'NA', dateFormat 'd.M.y', escape '\\\\', singleFile true";
    let row = "SELECT -0.05 AS x, 'a;\"b' AS s, DATE '2024-01-05' AS d, NULL AS n";
    t.sql(&format!("CREATE TABLE csv.`$d/one.csv` OPTIONS ({options}) AS {row}")).await.unwrap();
    assert_eq!(
        fs::read_to_string(t.directory.path().join("one.csv")).unwrap(),
        "-0.05;\"a;\\\"b\";5.1.2024;NA\n"
    );
    for (format, compression) in [("csv", "gzip"), ("json", "zstd")] {
        let clauses = format!(
            "USING {format} OPTIONS (compression '{compression}', maxRecordsPerFile 20000) PARTITIONED BY (k)"
        );
        let report = t.sql(&format!("INSERT OVERWRITE DIRECTORY '$d/{format}' {clauses} SELECT id, id % 2 AS k FROM range(100000)")).await.unwrap();
        assert!(report[0].starts_with("true|100000|6|"), "{report:?}");
        assert_eq!(
            t.sql(&format!("SELECT count(DISTINCT id), sum(k) FROM {format}.`$d/{format}`"))
                .await
                .unwrap(),
            ["100000|50000"]
        );
    }
    t.sql("CREATE TABLE csv.`$d/none` AS SELECT 1 AS id WHERE false").await.unwrap();
    assert_eq!(t.sql("SHOW COLUMNS IN csv.`$d/none`").await.unwrap(), ["id"]);
}

#[test]
fn the_command_writes_a_file_or_a_folder() {
    let t = Scratch::new();
    t.run(&["sql", "CREATE TABLE delta.`t` AS SELECT id, id % 2 AS k FROM range(4)"]);
    t.run(&["read", "t", "-o", "out/", "--format", "json", "--partition-by", "k"]);
    t.run(&[
        "read",
        "t",
        "-o",
        "out/",
        "--format",
        "json",
        "--partition-by",
        "k",
        "--mode",
        "append",
    ]);
    t.run(&[
        "sql",
        "SELECT k, count(*) AS n FROM json.`out` GROUP BY k ORDER BY k",
        "-o",
        "n.csv.gz",
    ]);
    assert_eq!(
        t.run(&["sql", "SELECT * FROM csv.`n.csv.gz`", "--format", "csv", "--option", "sep=;"]),
        "k;n\n0;4\n1;4\n"
    );
    assert!(
        !t.command(&["read", "t", "-o", "n.csv.gz", "--mode", "error"])
            .output()
            .unwrap()
            .status
            .success()
    );
}

#[tokio::test]
async fn no_row_or_partition_is_lost_on_the_way_out_and_back() {
    let t = Scratch::new();
    for (number, (clauses, rows, expected)) in [
        ("", "(1, 'a'), (NULL, NULL), (NULL, ' ')", &["1|a", "NULL| ", "NULL|NULL"][..]),
        ("", "('a@x;b@x'), ('c@x;5')", &["a@x;b@x", "c@x;5"]),
        ("PARTITIONED BY (col2)", "(1, '1.10'), (2, '1.1')", &["1|1.10", "2|1.1"]),
    ]
    .into_iter()
    .enumerate()
    {
        let files = format!("csv.`$d/{number}`");
        let mut found = t.sql(&format!("CREATE TABLE {files} {clauses} AS SELECT * FROM VALUES {rows}; SELECT * FROM {files}")).await.unwrap();
        found.sort();
        assert_eq!(found, expected);
    }
}
