//! A condition is not evaluated where statistics show that it holds.

use crate::support::*;

#[tokio::test]
async fn a_condition_is_dropped_only_if_every_row_that_is_read_meets_it() {
    let insert = |from: u64| {
        format!(
            "INSERT INTO $t SELECT id, nullif(id, 7500), if(id = 9, double('NaN'), id), md5(string(id))
             FROM range({from}, {from} + 5000);"
        )
    };
    let create = "CREATE TABLE $t (id LONG, gaps LONG, x DOUBLE, s STRING) $p;";
    let script =
        [create, &insert(0), &insert(5000), &insert(10000), "DELETE FROM $t WHERE id = 12000"];
    for t in Scratch::both_ways(&script.concat()).await {
        let cases = [
            ("id >= 0", 14_999, false),
            ("id >= 5000 AND id < 10000", 5000, false),
            ("id > 5000", 9998, true),
            ("gaps < 5000", 5000, false),
            ("gaps >= 5000", 9998, true),
            ("x < 5000", 4999, true),
            ("id >= 5000 AND id % 2 = 0", 4999, true),
        ];
        for (condition, rows, is_evaluated) in cases {
            let query = format!("SELECT count(s || id) FROM $t WHERE {condition}");
            assert_eq!(t.sql(&query).await.unwrap(), [rows.to_string()], "{condition}");
            let plan = &t.sql(&format!("EXPLAIN {query}")).await.unwrap()[2];
            assert_eq!(plan.contains("FilterExec"), is_evaluated, "{plan}");
        }
    }
}

#[tokio::test]
async fn what_holds_in_one_table_is_still_evaluated_in_another() {
    let rows = "SELECT id, md5(string(id)) AS s FROM range";
    let t = Scratch::after(&format!(
        "CREATE TABLE $t AS {rows}(100, 5000); CREATE TABLE $u AS {rows}(5000)"
    ))
    .await;
    let side = |table: &str| format!("SELECT count(*) FROM {table} AS a WHERE id >= 100");
    let query = format!("{} UNION ALL {}", side("$t"), side("$u"));
    assert_eq!(t.sql(&query).await.unwrap(), ["4900", "4900"]);
}
