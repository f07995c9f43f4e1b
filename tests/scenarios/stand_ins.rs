//! The steps that stand in for DataFusion's give the rows that those give.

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

const KEYS: [&str; 11] =
    ["few", "wide", "x", "day", "at", "amount", "huge", "word", "code", "flag", "same"];

/// Every type of key, with NULLs, ties and extremes.
async fn keys_of_every_type(rows: usize) -> Scratch {
    Scratch::after(&format!(
        "CREATE TABLE $t AS SELECT id, nullif(h % 7, 2) AS few,
           if(h % 5 = 0, 9223372036854775807 - id % 3, -9223372036854775807 + pmod(h, 900)) AS wide,
           element_at(array(-0.0D, 0.0D, double('NaN'), double('-inf'), NULL, h / 7.0D), int(id % 6) + 1) AS x,
           date_add(DATE '1970-01-01', h % 40) AS day, CAST(nullif(h % 999, 0) AS TIMESTAMP) AS at,
           CAST(h % 50 / 4 AS DECIMAL(9, 2)) AS amount,
           CAST(h % 9 AS DECIMAL(10, 0)) * 1000000000000000000000000BD + id % 2 AS huge,
           element_at(array('', 'a', 'a\\0', 'é', NULL, 'a longer string than twelve'), pmod(h, 6) + 1) AS word,
           concat('urn:example:', pmod(h, 3), '-and-more-', pmod(h, 5000)) AS code, nullif(h % 3, 0) > 0 AS flag,
           1 AS same, array(id, h) AS list
         FROM (SELECT id, hash(id) AS h FROM range({rows}))"
    ))
    .await
}

fn some_keys(random: &mut fastrand::Rng, most: usize) -> Vec<&'static str> {
    let mut keys = KEYS.to_vec();
    random.shuffle(&mut keys);
    keys.truncate(random.usize(1..=most));
    keys
}

fn some_order(random: &mut fastrand::Rng, keys: &[&str]) -> String {
    let ways = ["", "DESC", "NULLS LAST", "DESC NULLS FIRST"];
    keys.iter()
        .map(|key| format!("{key} {}", ways[random.usize(..4)]))
        .collect::<Vec<_>>()
        .join(", ")
}

/// With a LIMIT, DataFusion sorts.
#[tokio::test]
async fn a_packed_sort_gives_the_order_that_comparing_does() {
    let (t, mut random) = (keys_of_every_type(10_000).await, fastrand::Rng::with_seed(1));
    for round in 0..24 {
        let keys = some_keys(&mut random, 6);
        let rows = ["true", "id % 3 = 0", "id * 2 = 8", "id * 2 = 7"][round % 4];
        let query = format!(
            "SELECT id, word, list FROM $t WHERE {rows} ORDER BY {}, id",
            some_order(&mut random, &keys)
        );
        let compared = format!("{query} LIMIT 9999");
        for (query, is_packed) in [(&query, true), (&compared, false)] {
            let plan = t.sql(&format!("EXPLAIN {query}")).await.unwrap().concat();
            assert_eq!(plan.contains("packed"), is_packed, "{plan}");
        }
        let mut sorted = t.sql(&query).await.unwrap();
        sorted.truncate(9999);
        assert!(sorted == t.sql(&compared).await.unwrap(), "{query}");
    }
}

/// Beside a count, DataFusion computes them.
#[tokio::test]
async fn ranks_and_neighbours_are_the_same_by_batch() {
    let (t, mut random) = (keys_of_every_type(20_000).await, fastrand::Rng::with_seed(2));
    for round in 0..12 {
        let keys = [some_keys(&mut random, 2), some_keys(&mut random, 2)];
        let partition = if round % 4 == 0 {
            String::new()
        } else {
            format!("PARTITION BY {}", keys[0].join(", "))
        };
        let order = some_order(&mut random, &keys[1]);
        let (calls, order) = match round % 2 {
            0 => (&["rank()", "dense_rank()"][..], order),
            _ => {
                let calls = &[
                    "row_number()",
                    "lag(word)",
                    "lead(id, 3)",
                    "lag(id, 900, -1)",
                    "lead(code, -2, 'none')",
                    "lead(list, 0)",
                ];
                (&calls[..], format!("{order}, id"))
            }
        };
        let window = format!("OVER ({partition} ORDER BY {order})");
        let calls: Vec<_> =
            calls.iter().zip(0..).map(|(call, n)| format!("{call} {window} AS c{n}")).collect();
        let query = |last: &str| {
            format!("SELECT id, {}, {last} AS last FROM $t ORDER BY id", calls.join(", "))
        };
        let (by_batch, by_partition) = (query("true"), query(&format!("count(id) {window} > 0")));
        for (query, is_by_batch) in [(&by_batch, true), (&by_partition, false)] {
            let plan = t.sql(&format!("EXPLAIN {query}")).await.unwrap().concat();
            assert_eq!(plan.contains("by_batch"), is_by_batch, "{plan}");
        }
        assert!(
            t.sql(&by_batch).await.unwrap() == t.sql(&by_partition).await.unwrap(),
            "{by_batch}"
        );
    }
}

#[tokio::test]
async fn a_group_without_values_collects_an_empty_list() {
    let query = "SELECT id % 3, sort_array(collect_list(x)), sort_array(collect_set(x)),
          collect_list(x) FILTER (WHERE id = 4)
        FROM (SELECT id, if(id % 3 = 0 OR id = 8, NULL, id DIV 5) AS x FROM range(9)) GROUP BY 1 ORDER BY 1";
    assert_eq!(
        Scratch::new().sql(query).await.unwrap(),
        ["0|[]|[]|[]", "1|[0,0,1]|[0,1]|[0]", "2|[0,1]|[0,1]|[]"]
    );
}
