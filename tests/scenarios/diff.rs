//! The rows and columns in which two versions differ.

use lakebed::{AsOf, Options, Table};

use crate::support::*;

async fn diff(table: &Table, from: u64, to: u64) -> Vec<String> {
    let diff = table.diff(AsOf::Version(from), AsOf::Version(to)).await.unwrap();
    sorted(&diff.rows().await.unwrap().collect().await.unwrap())
}

#[tokio::test]
async fn duplicates_count_and_compaction_is_no_change() {
    let script = "CREATE TABLE $t (id INT, m MAP<STRING, DOUBLE>, v VARIANT, k STRING) PARTITIONED BY (k) $p;
        INSERT INTO $t SELECT 1, map('a', double('NaN')), parse_json('[1]'), 'x' FROM range(3);
        INSERT INTO $t (id, k) VALUES (2, 'x'), (3, 'x'), (4, NULL);
        OPTIMIZE $t; UPDATE $t SET id = 3 WHERE id = 2; DELETE FROM $t WHERE id = 1;
        INSERT INTO $t SELECT 1, map('a', double('NaN')), parse_json('[1]'), 'x'";
    for t in Scratch::both_ways(script).await {
        assert_eq!((diff(&t.table, 2, 3).await, diff(&t.table, 4, 4).await), (vec![], vec![]));
        assert_eq!(diff(&t.table, 3, 4).await, ["2|NULL|NULL|x|delete", "3|NULL|NULL|x|insert"]);
        assert_eq!(diff(&t.table, 4, 2).await, ["2|NULL|NULL|x|insert", "3|NULL|NULL|x|delete"]);
        assert_eq!(diff(&t.table, 4, 6).await, [r#"1|{"a":"NaN"}|[1]|x|delete"#; 2]);
    }
}

#[tokio::test]
async fn only_the_files_that_differ_are_read_in_bounded_memory() {
    let t = Scratch::after("CREATE TABLE $t AS SELECT -1L AS id; INSERT INTO $t SELECT id FROM range(30000); DELETE FROM $t WHERE id > 0 AND id % 10000 = 7").await;
    std::fs::remove_file(t.path.join(t.action(0, "add")["path"].as_str().unwrap())).unwrap();
    let table = Table::at(&t.path, Options::default().memory_limit(1 << 20)).unwrap();
    assert_eq!(diff(&table, 1, 2).await, ["10007|delete", "20007|delete", "7|delete"]);
}

#[tokio::test]
async fn an_altered_column_changes_no_row_and_a_replaced_schema_shows_both() {
    let t = Scratch::after(
        "CREATE TABLE $t (id INT, old INT, s STRUCT<a: INT>) TBLPROPERTIES (delta.columnMapping.mode = name, delta.enableTypeWidening = true);
         INSERT INTO $t VALUES (1, 1, named_struct('a', 1));
         ALTER TABLE $t DROP COLUMN old; ALTER TABLE $t RENAME COLUMN id TO k; ALTER TABLE $t ALTER COLUMN k TYPE BIGINT;
         ALTER TABLE $t ADD COLUMN s.b STRING; OPTIMIZE $t FULL; CREATE OR REPLACE TABLE $t AS SELECT 'x' AS k, 2 AS n",
    )
    .await;
    assert_eq!(diff(&t.table, 1, 6).await, [""; 0]);
    assert_eq!(
        diff(&t.table, 6, 7).await,
        [r#"1|NULL|{"a":1,"b":null}|delete"#, "x|2|NULL|insert"]
    );
    assert_eq!(
        t.run(&["diff", "t", "1", "6", "--schema", "--format", "csv"]),
        "column,change,from,to\nold,dropped,integer,\nk,renamed,id,k\nk,retyped,integer,long\ns.b,added,,string\n"
    );
}
