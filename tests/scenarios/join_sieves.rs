//! Rows that a join will not match are dropped as they are read, and the result stays the same.

use crate::support::*;

async fn tables() -> Scratch {
    Scratch::after(
        "CREATE TABLE big AS SELECT id, nullif(id % 1000, 5) AS k, CAST(id % 999 AS STRING) AS s,
             if(id < 30000, id % 10, id) AS early FROM range(60000);
         CREATE TABLE few AS SELECT id, nullif(id * 3, 9) AS k, CAST(id * 7 AS STRING) AS s FROM range(20)",
    )
    .await
}

#[tokio::test]
async fn a_sieve_stands_on_the_scan_under_an_aggregate() {
    let query = "EXPLAIN SELECT * FROM few JOIN (SELECT k, sum(id) FROM big GROUP BY k) USING (k)";
    let plans = tables().await.sql(query).await.unwrap();
    let lines: Vec<_> =
        plans.iter().filter(|plan| plan.contains("Exec")).flat_map(|plan| plan.lines()).collect();
    let scan = lines.iter().position(|line| line.contains("/big-")).unwrap();
    assert!(lines[scan - 1].contains("may_join(k@"), "{lines:#?}");
}

/// A key that is an expression has no sieve.
#[tokio::test]
async fn no_sieve_changes_the_rows() {
    let t = tables().await;
    let sides = [
        "big",
        "(SELECT k, s, sum(id) AS id, max(early) AS early FROM big GROUP BY k, s)",
        "(SELECT k, s, sum(id) AS id, 0 AS early FROM big GROUP BY ROLLUP (k, s))",
        "(SELECT * FROM big ORDER BY id DESC LIMIT 25000)",
        "(SELECT k, s, early, row_number() OVER (ORDER BY id) AS id FROM big)",
        "(SELECT x.id, y.k, x.s, y.early FROM big x LEFT JOIN big y ON x.id = y.id * 2)",
        "(SELECT * FROM big x WHERE NOT EXISTS (SELECT 1 FROM big y WHERE y.early = x.k))",
    ];
    let joins = ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", "SEMI JOIN", "ANTI JOIN"];
    let keys = ["a.k = {b.k}", "a.s = {b.s}", "a.k <=> {b.k}", "a.id = {b.early} AND a.k = {b.k}"];
    for (turn, (side, join)) in sides.iter().flat_map(|side| joins.map(|j| (side, j))).enumerate() {
        let key = keys[(turn + turn / joins.len()) % keys.len()];
        let kept = if join.contains("SEMI") || join.contains("ANTI") { "a" } else { "b" };
        let query = format!(
            "SELECT count(*), sum(a.id), sum({kept}.id) FROM few a {join} {side} b ON {key}"
        );
        let unsieved = query.replace('{', "nullif(").replace('}', ", '-1')");
        let sieved = query.replace(['{', '}'], "");
        assert_eq!(t.sql(&sieved).await.unwrap(), t.sql(&unsieved).await.unwrap(), "{sieved}");
    }
}

/// The first batches are worth no sieve, so group 15000 keeps its first row and loses its last.
#[tokio::test]
async fn a_group_that_lost_rows_is_never_used() {
    let query = "SELECT count(*), min(ratio) FROM few JOIN (
        SELECT early, 1 / sum(n) AS ratio FROM skewed GROUP BY early) ON few.id = early";
    let t = tables().await;
    t.sql(
        "CREATE TABLE skewed AS SELECT if(id IN (0, 299999), 15000, if(id < 30000, id % 10, id)) AS early,
         if(id = 0, 0, 1) AS n FROM range(300000) ORDER BY id",
    )
    .await
    .unwrap();
    assert!(t.sql(query).await.unwrap()[0].starts_with("10"));
}

#[tokio::test]
async fn each_round_of_a_recursion_has_its_own_keys() {
    let query = "WITH RECURSIVE walk AS (SELECT CAST(1 AS LONG) AS at UNION ALL
        SELECT id * 2 FROM walk JOIN big ON id = at) SELECT max(at) FROM walk";
    assert_eq!(tables().await.sql(query).await.unwrap(), ["65536"]);
}
