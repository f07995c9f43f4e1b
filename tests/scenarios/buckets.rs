//! Bucketed tables: a lookup reads one bucket, and never misses a row.

use lakebed::ErrorKind;

use crate::support::{Scratch, assert_fails};

async fn files_read(t: &Scratch, condition: &str) -> usize {
    t.reopen().read().filter(condition).plan().await.unwrap().splits.len()
}

const CREATE: &str = "CREATE TABLE $t PARTITIONED BY (p) CLUSTERED BY (id) INTO 8 BUCKETS $p
    AS SELECT CAST(id AS INT) AS id, id % 2 AS p, 0 AS v FROM range(1000)";

#[tokio::test]
async fn a_lookup_reads_one_file_of_each_partition_and_write() {
    for t in Scratch::both_ways(CREATE).await {
        assert_eq!([files_read(&t, "true").await, files_read(&t, "id = 500").await], [16, 2]);
        assert!(files_read(&t, "id IN (500, 502) AND p = 0").await <= 2);
        t.sql("INSERT INTO $t SELECT id, 0, 1 FROM range(1000); DELETE FROM $t WHERE id % 7 = 0")
            .await
            .unwrap();
        t.reopen().checkpoint().await.unwrap();
        assert_eq!((files_read(&t, "id = 500").await, t.select("id = 500").await.len()), (3, 2));
    }
}

#[tokio::test]
async fn rows_are_found_whatever_becomes_of_the_buckets() {
    for t in Scratch::both_ways(CREATE).await {
        for (change, column, key, rows) in [
            ("UPDATE $t SET id = id + 1 WHERE id BETWEEN 499 AND 520", "id", 501, 1),
            (
                "ALTER TABLE $t SET TBLPROPERTIES (lakebed.buckets = 3); INSERT INTO $t VALUES (7, 0, 0)",
                "id",
                7,
                2,
            ),
            (
                "ALTER TABLE $t SET TBLPROPERTIES (delta.enableTypeWidening = true); ALTER TABLE $t ALTER COLUMN id TYPE BIGINT",
                "id",
                7,
                2,
            ),
            (
                "ALTER TABLE $t SET TBLPROPERTIES (delta.columnMapping.mode = name); ALTER TABLE $t RENAME COLUMN id TO key",
                "key",
                7,
                2,
            ),
            (
                "MERGE INTO $t t USING (SELECT 7 AS key) s ON t.key = s.key WHEN MATCHED THEN DELETE",
                "key",
                7,
                0,
            ),
        ] {
            t.sql(change).await.unwrap();
            assert_eq!(t.select(&format!("{column} = {key}")).await.len(), rows, "{change}");
        }
        assert_fails(
            t.sql("ALTER TABLE $t DROP COLUMN key").await,
            ErrorKind::InvalidInput,
            &["bucket"],
        );
    }
}

#[tokio::test]
async fn several_columns_of_any_exact_type() {
    let t = Scratch::after(
        "CREATE TABLE $t CLUSTERED BY (s, d, n) INTO 16 BUCKETS AS SELECT CAST(id AS STRING) AS s,
         date_add('2024-01-01', id % 9) AS d, CAST(id % 5 AS DECIMAL(20, 2)) AS n FROM range(500)",
    )
    .await;
    let one = "s = '250' AND d = '2024-01-08' AND n = 0";
    assert_eq!((files_read(&t, one).await, t.select(one).await), (1, vec!["250".into()]));
    assert_eq!(
        t.select("s IN ('250', '251') AND d IN ('2024-01-08', '2024-01-09') AND n IN (0, 1)").await,
        ["250", "251"]
    );
    t.assert_refuses(&[
        ("CREATE TABLE $u (x DOUBLE) CLUSTERED BY (x) INTO 4 BUCKETS", &["'x' is double"]),
        (
            "CREATE TABLE $u (a INT, b INT) PARTITIONED BY (a) CLUSTERED BY (a) INTO 4 BUCKETS",
            &["partition column"],
        ),
        ("CREATE TABLE $u (a INT) CLUSTERED BY (a) INTO 0 BUCKETS", &["1 to 100000"]),
    ])
    .await;
}
