//! Overwrites of the rows that meet a condition.

use lakebed::{ErrorKind, SaveMode};
use serde_json::json;

use crate::support::{Scratch, assert_fails, batch};

const DDL: &str = "id INT, v INT";
const TABLE: &str =
    "CREATE TABLE $t (id INT, v INT) $p; INSERT INTO $t VALUES (1, 1), (2, NULL), (3, 2)";

#[tokio::test]
async fn only_rows_that_meet_the_condition_are_replaced() {
    for table in [TABLE.to_owned(), TABLE.replace("$p", "PARTITIONED BY (v) $p")] {
        for t in Scratch::both_ways(&table).await {
            let write =
                t.table.overwrite(batch(DDL, json!([[4, 1], [5, 1]]))).replace_where("v = 1");
            let report = write.await.unwrap();
            assert_eq!((report.rows, report.replaced.unwrap().rows_deleted), (2, 1));
            assert_eq!(t.feed(2).await, ["1|1|delete|2", "4|1|insert|2", "5|1|insert|2"]);
            t.sql("INSERT INTO $t REPLACE WHERE id >= 5 VALUES (6, 6)").await.unwrap();
            t.table
                .overwrite(batch(DDL, json!([])))
                .option("replaceWhere", "v = 2")
                .unwrap()
                .await
                .unwrap();
            assert_eq!(t.rows().await, ["2|NULL", "4|1", "6|6"]);
        }
    }
}

#[tokio::test]
async fn nothing_reaches_outside_the_condition() {
    for t in Scratch::both_ways(TABLE).await {
        let write = |rows, condition| t.table.overwrite(batch(DDL, rows)).replace_where(condition);
        let refused = [
            (write(json!([[4, 1], [5, 2]]), "v = 1"), "row 2 of the data (id = 5, v = 2)"),
            (write(json!([[4, null]]), "v = 1"), "(id = 4, v = NULL) is outside"),
            (write(json!([]), "v = "), "replaceWhere"),
            (write(json!([]), ""), "replaceWhere"),
            (write(json!([]), "w = 1"), "w"),
            (write(json!([]), "random() < 2"), "random"),
            (write(json!([]), "v = 1").overwrite_schema(true), "overwriteSchema"),
            (write(json!([]), "v = 1").mode(SaveMode::Append), "mode overwrite"),
        ];
        for (write, words) in refused {
            assert_fails(write.await, ErrorKind::InvalidInput, &[words]);
        }
        assert_eq!((t.version().await, t.stored_files().len()), (1, 1));
    }
}

#[tokio::test]
async fn it_can_create_the_table_and_add_columns() {
    let t = Scratch::new();
    t.file("a.csv", "id,v\n1,1\n2,1\n");
    t.file("b.csv", "id,v,w\n2,5,x\n");
    t.run(&["write", "t", "a.csv", "--replace-where", "v = 1"]);
    t.run(&["write", "t", "b.csv", "--replace-where", "id = 2", "--merge-schema"]);
    t.file("c.csv", "id,z\n3,7\n");
    t.run(&["write", "t", "c.csv", "--replace-where", "z = 7", "--merge-schema"]);
    assert_eq!(t.rows().await, ["1|1|NULL|NULL", "2|5|x|NULL", "3|NULL|NULL|7"]);
}
