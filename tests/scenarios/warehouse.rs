//! Names in the warehouse. Each call of `Scratch::sql` is a new session, as another process has.

use std::fs;
use std::process::Stdio;

use lakebed::ErrorKind;

use crate::support::{Scratch, assert_fails};

fn folders(t: &Scratch) -> Vec<String> {
    let names = fs::read_dir(t.directory.path().join("warehouse")).unwrap();
    names
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .filter(|name| name != "_catalog")
        .collect()
}

#[tokio::test]
async fn drop_deletes_a_managed_tables_files_and_no_others() {
    let t =
        Scratch::after("SHOW TABLES; DROP TABLE IF EXISTS a; CREATE TEMP VIEW v AS SELECT 1").await;
    assert!(!t.directory.path().join("warehouse").exists());
    t.sql("CREATE TABLE managed AS SELECT 1 AS id; CREATE TABLE external LOCATION '$d/t' AS SELECT 2 AS id").await.unwrap();
    assert_eq!(
        t.sql("SELECT * FROM managed UNION ALL SELECT * FROM external ORDER BY 1").await.unwrap(),
        ["1", "2"]
    );
    let inside =
        format!("CREATE TABLE inner (id INT) LOCATION '$d/warehouse/{}/in'", folders(&t)[0]);
    t.assert_refuses(&[
        (&inside, &["managed"]),
        ("CREATE TABLE other (n INT) LOCATION '$d/t'", &["id integer"]),
        ("CREATE TABLE `../x` (n INT)", &["letters"]),
    ])
    .await;
    assert_fails(
        t.sql("CREATE TABLE failed AS SELECT 1 DIV (id - 5) AS n FROM range(9)").await,
        ErrorKind::InvalidInput,
        &["zero"],
    );

    t.sql("DROP TABLE managed; DROP TABLE external").await.unwrap();
    assert_eq!((folders(&t).len(), t.rows().await), (0, vec!["2".into()]));
    assert_eq!(
        t.sql("CREATE TABLE again USING DELTA LOCATION '$d/t'; SELECT * FROM again").await.unwrap(),
        ["2"]
    );
}

#[test]
fn processes_that_race_for_names_leave_one_table_each() {
    let t = Scratch::new();
    let start = |number: usize| {
        let script = format!("CREATE DATABASE IF NOT EXISTS db; CREATE TABLE own{number} (id INT); CREATE TABLE IF NOT EXISTS shared (id INT);
            INSERT INTO shared VALUES ({number}); CREATE TABLE only_one AS SELECT {number} AS id");
        t.command(&["sql", &script]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let outputs: Vec<_> = (0..6)
        .map(start)
        .collect::<Vec<_>>()
        .into_iter()
        .map(|child| child.wait_with_output().unwrap())
        .collect();
    let losers = outputs.iter().filter(|output| {
        String::from_utf8_lossy(&output.stderr).contains("only_one already exists")
    });
    assert_eq!(losers.count(), 5, "{outputs:?}");
    assert_eq!(t.run(&["sql", "SELECT count(*) AS n FROM shared", "--format", "csv"]), "n\n6\n");
    assert_eq!(
        (folders(&t).len(), t.run(&["sql", "SHOW TABLES", "--format", "json"]).lines().count()),
        (8, 8)
    );
}

#[test]
fn a_view_keeps_its_columns_database_and_directory() {
    let t = Scratch::new();
    t.file("in.csv", "id\n1\n");
    t.run(&["sql", "CREATE DATABASE db; USE db; CREATE TABLE t AS SELECT 2 AS id;
        CREATE VIEW default.v AS SELECT * FROM t UNION ALL SELECT * FROM csv.`in.csv`; CREATE VIEW w AS SELECT * FROM t; ALTER TABLE t RENAME TO u; CREATE TABLE t AS SELECT 3 AS id"]);
    let elsewhere = tempfile::tempdir().unwrap();
    let mut command = t.command(&["sql", "SELECT sum(id) AS n FROM v", "--format", "csv"]);
    let output = command
        .current_dir(elsewhere.path())
        .env("LAKEBED_WAREHOUSE", t.directory.path().join("warehouse"))
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "n\n4\n", "{output:?}");
    t.run(&["sql", "ALTER TABLE db.t ADD COLUMN more INT"]);
    assert_eq!(t.run(&["sql", "SELECT * FROM db.w", "--format", "csv"]), "id\n3\n");
}

#[tokio::test]
async fn a_view_cannot_be_part_of_itself_and_a_with_hides_a_table_only_after_it() {
    let t =
        Scratch::after("CREATE VIEW a AS SELECT 1 AS n; CREATE VIEW b AS SELECT * FROM a").await;
    t.assert_refuses(&[("CREATE OR REPLACE VIEW a AS SELECT * FROM b", &["part of itself"])]).await;
    let query =
        "WITH a AS (SELECT n + 1 AS n FROM a), c AS (SELECT n * 10 AS n FROM a) SELECT * FROM c, b";
    assert_eq!(t.sql(query).await.unwrap(), ["20|1"]);
}

#[tokio::test]
async fn files_can_have_a_name_too() {
    let t = Scratch::new();
    t.file("in/a.csv", "1;5/1/2024\n");
    let options = "OPTIONS (path '$d/in', sep ';', header false, dateFormat 'd/M/y')";
    t.sql(&format!("CREATE TABLE f (id INT, day DATE) USING csv {options}; INSERT INTO f VALUES (2, '2024-02-01')")).await.unwrap();
    assert_eq!(
        t.sql("SELECT * FROM f ORDER BY id").await.unwrap(),
        ["1|2024-01-05", "2|2024-02-01"]
    );
    assert_eq!(
        t.sql(&format!("CREATE TEMP VIEW v USING csv {options}; SELECT max(_c1) FROM v"))
            .await
            .unwrap(),
        ["2024-02-01"]
    );
    let by_path =
        "SELECT day FROM csv.`$d/in/a.csv` WITH (header = false, schema = 'id INT, day STRING')";
    assert_eq!(t.sql(by_path).await.unwrap(), ["5/1/2024"]);
    t.sql("DROP TABLE f").await.unwrap();
    assert!(t.directory.path().join("in/a.csv").exists());
}

#[tokio::test]
async fn replace_starts_over_but_keeps_the_history() {
    let t = Scratch::after(
        "CREATE TABLE $t (id INT, k INT, CONSTRAINT small CHECK (id < 5)) PARTITIONED BY (k) COMMENT 'old' TBLPROPERTIES (team = a);
         INSERT INTO $t VALUES (1, 1);
         CREATE OR REPLACE TABLE $t AS SELECT id + 10 AS id FROM $t",
    ).await;
    let snapshot = t.table.snapshot().await.unwrap();
    assert_eq!(
        (snapshot.properties().len(), snapshot.description(), snapshot.partition_columns().len()),
        (0, None, 0)
    );
    assert_eq!(t.sql("SELECT * FROM $t, $t VERSION AS OF 1").await.unwrap(), ["11|1|1"]);
    let history = t.sql("DESCRIBE HISTORY $t LIMIT 2").await.unwrap();
    assert!(
        history.len() == 2 && history[0].contains("|CREATE OR REPLACE TABLE AS SELECT|"),
        "{history:?}"
    );
}

#[tokio::test]
async fn what_show_create_table_gives_makes_the_same_table() {
    let create = "CREATE TABLE a (id BIGINT GENERATED ALWAYS AS IDENTITY, `x y` VARCHAR(3) NOT NULL COMMENT 'it''s',
        s STRUCT<n: ARRAY<INT>>, k INT GENERATED ALWAYS AS (length(`x y`)), CONSTRAINT c CHECK (k > 0))
        PARTITIONED BY (k) COMMENT 'all' TBLPROPERTIES (delta.enableRowTracking = true)";
    let t = Scratch::after(create).await;
    let (shown, before) =
        (t.sql("SHOW CREATE TABLE a").await.unwrap(), t.sql("DESCRIBE a").await.unwrap());
    t.sql(&format!("DROP TABLE a; {}", shown[0])).await.unwrap();
    assert_eq!(
        (t.sql("SHOW CREATE TABLE a").await.unwrap(), t.sql("DESCRIBE a").await.unwrap()),
        (shown, before)
    );
    let detail = t.sql("DESCRIBE DETAIL a").await.unwrap().remove(0);
    assert!(
        detail.contains("|default.a|all|")
            && detail.contains(&folders(&t)[0])
            && detail.contains("rowTracking"),
        "{detail}"
    );
}

#[tokio::test]
async fn an_insert_into_files_follows_their_columns_and_folders() {
    let t = Scratch::new();
    for format in ["parquet", "csv"] {
        let script = format!(
            "CREATE OR REPLACE TABLE a USING {format} PARTITIONED BY (k) LOCATION '$d/{format}' AS SELECT '1' AS s, 1 AS k;
             INSERT INTO a VALUES ('2', 2); CREATE OR REPLACE TABLE b USING {format} LOCATION '$d/{format}';
             INSERT INTO b SELECT '3' AS k, 3 AS s; SELECT typeof(s), * FROM a ORDER BY k"
        );
        assert_eq!(t.sql(&script).await.unwrap(), ["string|1|1", "string|2|2", "string|3|3"]);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn nothing_that_is_meant_to_be_external_can_be_dropped_with_a_managed_table() {
    let t = Scratch::after("CREATE TABLE n AS SELECT 1 AS a").await;
    let folder = t.sql("DESCRIBE DETAIL n").await.unwrap()[0]
        .split('|')
        .find(|cell| cell.starts_with('/'))
        .unwrap()
        .to_owned();
    std::os::unix::fs::symlink(folder, t.directory.path().join("link")).unwrap();
    t.assert_refuses(&[
        ("CREATE TABLE x LOCATION '$d/link/sub' AS SELECT 1 AS a", &["managed table"]),
        ("CREATE EXTERNAL TABLE x AS SELECT 1 AS a", &["LOCATION"]),
        ("DROP TABLE 'n'", &["is a string"]),
    ])
    .await;
}
