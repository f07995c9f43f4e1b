//! Joins are put in a cheaper order, and give the rows that they give as written.

use crate::support::*;

/// Each table is there twice: `t` is a table, and `t_files` the same rows as files, which have no
/// statistics, so that their joins stay as written.
async fn star() -> Scratch {
    let tables = [
        (
            "sales",
            "SELECT id, nullif(id % 50, 7) AS shop, id % 400 AS item, id % 3 AS n FROM range(4000)",
        ),
        ("items", "SELECT id, id % 7 AS n FROM range(380)"),
        ("shops", "SELECT id, id % 5 AS town, id % 4 AS n FROM range(50) UNION ALL SELECT 3, 1, 1"),
        ("towns", "SELECT id, id AS n FROM range(5)"),
    ];
    let create = |(name, rows)| {
        format!(
            "CREATE TABLE {name} AS {rows}; CREATE TABLE {name}_files USING parquet LOCATION '$d/{name}' AS {rows};"
        )
    };
    Scratch::after(&tables.map(create).concat()).await
}

#[tokio::test]
async fn the_most_selective_join_comes_first() {
    let query = "EXPLAIN SELECT count(*) FROM sales a JOIN items b ON a.item = b.id
        JOIN shops c ON a.shop = c.id JOIN towns d ON c.town = d.id WHERE d.n = 1";
    let plan = &star().await.sql(query).await.unwrap()[1];
    let depth = |key: &str| plan.lines().find(|line| line.contains(key)).unwrap().find("Inner");
    assert!(depth("c.town") > depth("a.shop") && depth("a.shop") > depth("a.item"), "{plan}");
}

#[tokio::test]
async fn no_order_changes_the_rows() {
    let (t, mut random) = (star().await, fastrand::Rng::with_seed(1));
    let conditions = [
        "d.n = 1",
        "b.n < 2",
        "a.id > 3000",
        "a.n < b.n",
        "a.n + c.n > d.n",
        "b.n = d.n",
        "(b.n = 1 OR c.n = 2)",
        "c.id IN (SELECT id * 3 FROM towns$)",
        "b.id NOT IN (SELECT shop FROM sales$ WHERE id < 5)",
        "c.id NOT IN (SELECT shop FROM sales$ WHERE id < 9)",
        "NOT EXISTS (SELECT 1 FROM towns$ e WHERE e.id = b.n)",
        "a.n <=> c.n",
    ];
    for _ in 0..40 {
        let mut tables = ["sales$ a", "items$ b", "shops$ c", "towns$ d"];
        random.shuffle(&mut tables);
        let extra: Vec<_> =
            (0..random.usize(1..4)).map(|_| conditions[random.usize(..conditions.len())]).collect();
        let query = format!(
            "SELECT d.id, count(*), sum(a.id), sum(b.n), sum(c.n) FROM {} WHERE a.item = b.id AND a.shop = c.id
             AND c.town = d.id AND {} GROUP BY 1 ORDER BY 1",
            tables.join(", "),
            extra.join(" AND ")
        );
        let as_written = t.sql(&query.replace('$', "_files")).await.unwrap();
        assert_eq!(t.sql(&query.replace('$', "")).await.unwrap(), as_written, "{query}");
    }
}

#[tokio::test]
async fn counts_of_distinct_strings_decide_which_join_comes_first() {
    let t = Scratch::after(
        "CREATE TABLE sales AS SELECT 'i' || id % 400 AS item, 's' || id % 400 AS shop FROM range(8000);
         CREATE TABLE items AS SELECT 'i' || id AS id, 'k' || id % 2 AS few, 'k' || id % 80 AS many FROM range(400);
         CREATE TABLE shops AS SELECT 's' || id AS id, 'k' || id % 2 AS few, 'k' || id % 80 AS many FROM range(400)",
    )
    .await;
    for (condition, first, second) in [
        ("b.few = 'k1' AND c.many = 'k1'", "a.shop", "a.item"),
        ("b.many = 'k1' AND c.few = 'k1'", "a.item", "a.shop"),
    ] {
        let query = format!(
            "SELECT count(*) FROM sales a JOIN items b ON a.item = b.id JOIN shops c ON a.shop = c.id WHERE {condition}"
        );
        let plan = &t.sql(&format!("EXPLAIN {query}")).await.unwrap()[1];
        let depth = |key: &str| plan.lines().find(|line| line.contains(key)).unwrap().find("Inner");
        assert!(depth(first) > depth(second), "{plan}");
        assert_eq!(t.sql(&query).await.unwrap(), ["100"]);
    }
}
