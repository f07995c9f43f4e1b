//! Groups of whole numbers in a small range are found without hashing, and come out the same.

use crate::support::*;

const AGGREGATES: &str =
    "count(*), count(x), sum(x), avg(x), min(s), max(d), sum(d), stddev_pop(x * 0)";

async fn table() -> Scratch {
    Scratch::after(
        "CREATE TABLE $t AS SELECT id, nullif(id % 9000 - 70, 5) AS k, CAST(id % 100 AS BYTE) AS tiny,
           date_add(DATE '1969-01-01', CAST(id % 700 AS INT)) AS day, nullif(id % 11, 3) AS x,
           CAST(id AS STRING) AS s, CAST(id / 8 AS DECIMAL(12, 3)) AS d FROM range(30000)",
    )
    .await
}

/// A key that is an expression has no statistics.
#[tokio::test]
async fn dense_groups_are_those_that_hashing_finds() {
    let t = table().await;
    for (key, condition) in
        [("k", "true"), ("tiny", "x > 4"), ("day", "true"), ("k", "s LIKE '%z%'")]
    {
        let query = |key: &str| {
            format!(
                "SELECT {key} AS g, {AGGREGATES} FROM $t WHERE {condition} GROUP BY 1 ORDER BY 1"
            )
        };
        let (dense, hashed) = (query(key), query(&format!("if(id >= 0, {key}, NULL)")));
        for (query, is_dense) in [(&dense, true), (&hashed, false)] {
            let plan = t.sql(&format!("EXPLAIN {query}")).await.unwrap().concat();
            assert_eq!(plan.contains("dense="), is_dense, "{plan}");
        }
        assert_eq!(t.sql(&dense).await.unwrap(), t.sql(&hashed).await.unwrap(), "{dense}");
    }
}
