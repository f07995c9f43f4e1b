//! Every query gives the same rows with pruning on and off.

use fastrand::Rng;
use lakebed::{Table, Value, col};
use serde_json::{Value as Json, json};

use crate::support::{Scratch, batch, sorted};

/// A column, and the values that rows and predicates draw from, in rising order.
struct Domain {
    name: &'static str,
    sql_type: &'static str,
    values: Vec<String>,
}

fn domains() -> Vec<Domain> {
    let long = |tail: &str| format!("{}{tail}", "a".repeat(63));
    let domain = |name, sql_type, values: &[&str]| Domain {
        name,
        sql_type,
        values: values.iter().map(|v| v.to_string()).collect(),
    };
    vec![
        domain("i", "INT", &["-2147483648", "-1", "0", "1", "2", "7", "2147483647"]),
        domain(
            "l",
            "LONG",
            &[
                "-9223372036854775808",
                "0",
                "9007199254740992",
                "9007199254740993",
                "9223372036854775807",
            ],
        ),
        domain("x", "DOUBLE", &["-inf", "-1.5", "-0.0", "0.0", "0.1", "1e300", "inf", "NaN"]),
        domain("f", "FLOAT", &["-0.0", "0.1", "1", "16777216", "NaN"]),
        domain(
            "d",
            "DECIMAL(20,2)",
            &[
                "-999999999999999999.99",
                "-0.01",
                "0.00",
                "1.50",
                "999999999999999999.98",
                "999999999999999999.99",
            ],
        ),
        domain(
            "s",
            "STRING",
            &[
                "",
                "a",
                "a\u{7F}",
                &long("a"),
                &long("é"),
                &long("😀z"),
                "ab",
                "b",
                "é",
                "\u{10FFFF}",
            ],
        ),
        domain(
            "t",
            "TIMESTAMP",
            &[
                "0001-01-01T00:00:00Z",
                "1969-12-31T23:59:59.999001Z",
                "2024-01-01T00:00:00Z",
                "2024-01-01T00:00:00.000999Z",
                "9999-12-31T23:59:59.999999Z",
            ],
        ),
        domain("day", "DATE", &["1969-12-31", "2024-01-01", "2024-01-02", "9999-12-31"]),
        domain("n.v", "INT", &["1", "2", "3", "4"]),
    ]
}

/// Files that each cover a short stretch of every domain, so that there is something to skip.
async fn random_table(random: &mut Rng, domains: &[Domain]) -> Scratch {
    let t = Scratch::new();
    let flat = &domains[..domains.len() - 1];
    let ddl: Vec<_> =
        flat.iter().map(|domain| format!("{} {}", domain.name, domain.sql_type)).collect();
    let ddl = format!("id LONG, {}, n STRUCT<v: INT>", ddl.join(", "));
    let partition_by: Vec<_> =
        flat.iter().filter(|_| random.u8(..6) == 0).map(|domain| domain.name).collect();
    for file in 0..8 {
        let stretches: Vec<_> = domains
            .iter()
            .map(|domain| (random.usize(..domain.values.len()), random.usize(1..3), random.u8(..4)))
            .collect();
        let row = |number: i64| {
            let value = |(domain, (start, length, nulls)): (&Domain, &(usize, usize, u8))| {
                let is_null = *nulls == 0 && random.bool();
                json!(domain.values.get(start + random.usize(..*length)).filter(|_| !is_null))
            };
            let mut values: Vec<_> = [json!(file * 10 + number)]
                .into_iter()
                .chain(domains.iter().zip(&stretches).map(value))
                .collect();
            let nested = values.pop().unwrap();
            values.push(if nested.is_null() && number == 0 {
                Json::Null
            } else {
                json!({"v": nested})
            });
            Json::from(values)
        };
        t.table
            .append(batch(&ddl, (0..3).map(row).collect()))
            .partition_by(partition_by.clone())
            .await
            .unwrap();
        if file == 4 {
            t.table.checkpoint().await.unwrap();
        }
    }
    t
}

/// One condition, as SQL and as a predicate.
fn random_condition(
    random: &mut Rng,
    domains: &[Domain],
    depth: u8,
) -> (String, lakebed::Predicate) {
    if depth > 0 && random.u8(..3) > 0 {
        let ((a, first), (b, second)) = (
            random_condition(random, domains, depth - 1),
            random_condition(random, domains, depth - 1),
        );
        return match random.u8(..3) {
            0 => (format!("({a} AND {b})"), first.and(second)),
            1 => (format!("({a} OR {b})"), first.or(second)),
            _ => (format!("(NOT {a})"), !first),
        };
    }
    let Domain { name, sql_type, values } = &domains[random.usize(..domains.len())];
    let column =
        name.split_once('.').map_or_else(|| col(*name), |(parent, field)| col(parent).field(field));
    let kind = random.u8(..10);
    let mut literal = || match values.get(random.usize(..=values.len() + usize::from(kind == 6))) {
        Some(value) => (format!("CAST('{value}' AS {sql_type})"), Value::from(value.as_str())),
        None => ("NULL".into(), Value::Null),
    };
    let (sql, value) = literal();
    match kind {
        0 => (format!("({name} = {sql})"), column.eq(value)),
        1 => (format!("({name} <> {sql})"), column.not_eq(value)),
        2 => (format!("({name} < {sql})"), column.lt(value)),
        3 => (format!("({sql} >= {name})"), column.lt_eq(value)),
        4 => (format!("({name} > {sql})"), column.gt(value)),
        5 => (format!("({name} >= {sql})"), column.gt_eq(value)),
        6 => {
            let (texts, values): (Vec<_>, Vec<_>) =
                [(sql, value), literal(), literal(), literal()].into_iter().unzip();
            (format!("({name} IN ({}))", texts.join(", ")), column.is_in(values))
        }
        7 => (format!("({name} IS NULL)"), column.is_null()),
        8 => {
            let prefix = ["", "a", "aaaa", "é", "\u{10FFFF}"][random.usize(..5)];
            (format!("(s LIKE '{prefix}%')"), col("s").starts_with(prefix))
        }
        _ => {
            let mixed = [
                "i > 1.5",
                "l = 9007199254740992e0",
                "f = 0.1",
                "f > 0.1",
                "f <> 0.1",
                "f IN (0.1, 1, 2, 3)",
                "d <= 1.495",
                "i <> 0.5",
                "x <= 0.1",
                "d > 1",
                "t < day",
                "day >= '2024-01-02'",
                "t > DATE '2024-01-01'",
                "i % 2 = 0",
                "i <=> 1",
            ];
            let sql = mixed[random.usize(..mixed.len())];
            (format!("({sql})"), lakebed::Predicate::Opaque(sql.into()))
        }
    }
}

/// The ids in one file, read without lakebed.
fn ids_in_file(t: &Scratch, path: &str) -> Vec<String> {
    let file = std::fs::File::open(t.path.join(path)).unwrap();
    let reader =
        parquet::arrow::arrow_reader::ParquetRecordBatchReader::try_new(file, 100).unwrap();
    sorted(&reader.map(|rows| rows.unwrap().project(&[0]).unwrap()).collect::<Vec<_>>())
}

async fn check_seed(seed: u64) -> (usize, usize) {
    let (mut random, domains) = (Rng::with_seed(seed), domains());
    let t = random_table(&mut random, &domains).await;
    let table: Table = t.reopen();
    let (mut planned, mut stored) = (0, 0);
    for _ in 0..25 {
        let (sql, predicate) = random_condition(&mut random, &domains, 2);
        let read = async |pruning| {
            sorted(
                &table.read().filter(&sql).select(["id"]).pruning(pruning).collect().await.unwrap(),
            )
        };
        let expected = read(false).await;
        assert_eq!(read(true).await, expected, "seed {seed}: {sql}");

        let plan = table.snapshot().await.unwrap().scan().filter(predicate).plan().await.unwrap();
        let kept: Vec<_> = plan
            .splits
            .iter()
            .flat_map(|split| ids_in_file(&t, &split.file.decoded_path()))
            .collect();
        assert!(
            expected.iter().all(|id| kept.contains(id)),
            "seed {seed}: the plan for {sql} lacks a row"
        );
        (planned, stored) = (planned + plan.splits.len(), stored + plan.table_files);
    }
    (planned, stored)
}

/// `LAKEBED_SEEDS=1000 cargo test pruning_property` runs it for longer.
#[tokio::test]
async fn pruning_never_changes_the_rows() {
    let seeds = std::env::var("LAKEBED_SEEDS").map_or(12, |count| count.parse().unwrap());
    let (mut planned, mut stored) = (0, 0);
    for seed in 0..seeds {
        let counts = check_seed(seed).await;
        (planned, stored) = (planned + counts.0, stored + counts.1);
    }
    assert!(
        planned * 4 < stored * 3,
        "{planned} of {stored} files were kept, so pruning was hardly tested"
    );
}
