//! Random statements against a plain list of rows, some of them racing each other.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use lakebed::arrow::array::AsArray;
use lakebed::arrow::datatypes::Int64Type;
use lakebed::{AsOf, Options, Result, Session};

use crate::faulty_store::FaultyStore;
use crate::support::{feed_of, properties, sorted};

/// The columns `id`, `v` and `k`, and the field `s.n`.
type Row = [Option<i64>; 4];
const NAMES: [&str; 4] = ["id", "v", "k", "s.n"];

fn show(value: Option<i64>, null: &str) -> String {
    value.map_or(null.into(), |number| number.to_string())
}

fn line([id, v, k, n]: &Row) -> String {
    format!(
        r#"{}|{}|{}|{{"n":{}}}"#,
        show(*id, "NULL"),
        show(*v, "NULL"),
        show(*k, "NULL"),
        show(*n, "null")
    )
}

fn query(rows: &[Row]) -> String {
    let cast = |value| format!("CAST({} AS BIGINT)", show(value, "NULL"));
    let rows: Vec<_> = rows.iter().map(|row| format!("({})", row.map(cast).join(", "))).collect();
    format!(
        "SELECT id, v, k, named_struct('n', n) AS s FROM (VALUES {}) AS given(id, v, k, n)",
        rows.join(", ")
    )
}

fn rows(random: &mut Rng) -> Vec<Row> {
    let count = random.usize(1..7);
    let mut value = |end: i64| (random.u8(0..8) > 0).then(|| random.i64(0..end));
    (0..count).map(|_| [value(25), value(6), value(3), value(6)]).collect()
}

#[derive(Clone)]
enum Test {
    Less(usize, i64),
    In(usize, [i64; 2]),
    IsNull(usize),
    Not(Box<Test>),
    Or(Box<[Test; 2]>),
}

impl Test {
    fn random(random: &mut Rng) -> Self {
        let column = random.usize(0..4);
        let end = [25, 6, 3, 6][column];
        match random.u8(0..9) {
            0..2 => Self::Less(column, random.i64(0..end)),
            2..6 => Self::In(column, [random.i64(0..end), random.i64(0..end)]),
            6 => Self::IsNull(column),
            7 => Self::Not(Box::new(Self::random(random))),
            _ => Self::Or(Box::new([Self::random(random), Self::random(random)])),
        }
    }

    fn sql(&self, table: &str) -> String {
        match self {
            Self::Less(column, end) => format!("{table}{} < {end}", NAMES[*column]),
            Self::In(column, [a, b]) => format!("{table}{} IN ({a}, {b})", NAMES[*column]),
            Self::IsNull(column) => format!("{table}{} IS NULL", NAMES[*column]),
            Self::Not(inner) => format!("NOT ({})", inner.sql(table)),
            Self::Or(both) => format!("({}) OR ({})", both[0].sql(table), both[1].sql(table)),
        }
    }

    fn of(&self, row: &Row) -> Option<bool> {
        match self {
            Self::Less(column, end) => Some(row[*column]? < *end),
            Self::In(column, values) => Some(values.contains(&row[*column]?)),
            Self::IsNull(column) => Some(row[*column].is_none()),
            Self::Not(inner) => inner.of(row).map(|answer| !answer),
            Self::Or(both) => match [both[0].of(row), both[1].of(row)] {
                answers if answers.contains(&Some(true)) => Some(true),
                [a, b] => a.and(b),
            },
        }
    }

    fn holds(&self, row: &Row) -> bool {
        self.of(row) == Some(true)
    }
}

#[derive(Clone)]
enum Statement {
    Append(Vec<Row>),
    Delete(Test),
    /// Sets the first column to the second plus one.
    Update(Test, usize, usize),
    Replace(Test, Vec<Row>),
    Merge {
        source: Vec<Row>,
        deletes: Test,
        adds_to: Test,
        inserts: Test,
        by_source: Option<Test>,
    },
}

/// A row before and after.
type Change = (Option<Row>, Option<Row>);

impl Statement {
    fn random(random: &mut Rng) -> Self {
        let (test, mut source) = (Test::random(random), rows(random));
        match random.u8(0..10) {
            0..3 => Self::Append(source),
            3 => Self::Delete(test),
            4..6 => Self::Update(test, random.usize(0..4), random.usize(1..4)),
            6 if source.iter().any(|row| test.holds(row)) => {
                source.retain(|row| test.holds(row));
                Self::Replace(test, source)
            }
            _ => {
                source.sort();
                source.dedup_by_key(|row| row[0]);
                let (adds_to, inserts) =
                    (Test::random(random), Test::Not(Box::new(Test::random(random))));
                let by_source = random.bool().then(|| Test::random(random));
                Self::Merge { source, deletes: test, adds_to, inserts, by_source }
            }
        }
    }

    fn sql(&self) -> String {
        match self {
            Self::Append(rows) => format!("INSERT INTO $t {}", query(rows)),
            Self::Delete(test) => format!("DELETE FROM $t WHERE {}", test.sql("")),
            Self::Update(test, to, from) => format!(
                "UPDATE $t SET {} = {} + 1 WHERE {}",
                NAMES[*to],
                NAMES[*from],
                test.sql("")
            ),
            Self::Replace(test, rows) => {
                format!("INSERT INTO $t REPLACE WHERE {} {}", test.sql(""), query(rows))
            }
            Self::Merge { source, deletes, adds_to, inserts, by_source } => format!(
                "MERGE INTO $t t USING ({}) u ON t.id = u.id WHEN MATCHED AND {} THEN DELETE
                 WHEN MATCHED AND {} THEN UPDATE SET v = t.v + u.v WHEN MATCHED THEN UPDATE SET *
                 WHEN NOT MATCHED AND {} THEN INSERT * {}",
                query(source),
                deletes.sql("u."),
                adds_to.sql("t."),
                inserts.sql("u."),
                by_source.as_ref().map_or(String::new(), |test| format!(
                    "WHEN NOT MATCHED BY SOURCE AND {} THEN UPDATE SET s.n = 0",
                    test.sql("t.")
                ))
            ),
        }
    }

    /// What becomes of a stored row: `None` if it is left alone.
    fn change(&self, old: &Row) -> Option<Option<Row>> {
        let with = |column: usize, value| {
            let mut new = *old;
            new[column] = value;
            Some(new)
        };
        match self {
            Self::Append(_) => None,
            Self::Delete(test) | Self::Replace(test, _) => test.holds(old).then_some(None),
            Self::Update(test, to, from) => {
                test.holds(old).then(|| with(*to, old[*from].map(|n| n + 1)))
            }
            Self::Merge { source, deletes, adds_to, by_source, .. } => {
                match source.iter().find(|row| old[0].is_some() && row[0] == old[0]) {
                    Some(row) if deletes.holds(row) => Some(None),
                    Some(row) if adds_to.holds(old) => {
                        Some(with(1, old[1].zip(row[1]).map(|(a, b)| a + b)))
                    }
                    Some(row) => Some(Some(*row)),
                    None => by_source.as_ref()?.holds(old).then(|| with(3, Some(0))),
                }
            }
        }
    }

    fn apply(&self, table: &mut Vec<Row>) -> Vec<Change> {
        let inserted = match self {
            Self::Append(rows) | Self::Replace(_, rows) => rows.clone(),
            Self::Merge { source, inserts, .. } => {
                let is_new =
                    |row: &Row| row[0].is_none() || table.iter().all(|old| old[0] != row[0]);
                source.iter().filter(|row| is_new(row) && inserts.holds(row)).copied().collect()
            }
            _ => Vec::new(),
        };
        let mut changes: Vec<Change> =
            table.iter().filter_map(|old| Some((Some(*old), self.change(old)?))).collect();
        changes.extend(inserted.into_iter().map(|row| (None, Some(row))));
        table.retain(|old| self.change(old).is_none());
        table.extend(changes.iter().filter_map(|(_, new)| *new));
        changes
    }
}

/// The rows inserted, updated and deleted, by the statement's report.
async fn run(options: Options, sql: String) -> Result<[usize; 3]> {
    let report = Session::new(options)
        .sql(&sql.replace("$t", "delta.`lake/t`"))
        .await?
        .collect()
        .await?
        .remove(0);
    let count = |name: &str| {
        report
            .column_by_name(name)
            .map_or(0, |count| count.as_primitive::<Int64Type>().value(0) as usize)
    };
    Ok([
        count("numRows") + count("numRowsInserted"),
        count("numRowsUpdated"),
        count("numRowsDeleted"),
    ])
}

#[derive(Default)]
struct Model {
    rows: Vec<Row>,
    versions: Vec<Vec<String>>,
    feed: Vec<String>,
}

impl Model {
    fn apply(&mut self, statement: &Statement, counts: [usize; 3]) {
        let (changes, version) = (statement.apply(&mut self.rows), self.versions.len() + 1);
        let count = |shape| {
            changes.iter().filter(|(old, new)| (old.is_some(), new.is_some()) == shape).count()
        };
        assert_eq!(
            counts,
            [(false, true), (true, true), (true, false)].map(count),
            "{}",
            statement.sql()
        );
        if changes.is_empty() {
            return;
        }
        let start = self.feed.len();
        for (old, new) in changes {
            let kinds = if old.is_some() && new.is_some() {
                ["update_preimage", "update_postimage"]
            } else {
                ["delete", "insert"]
            };
            let images = [old, new].into_iter().zip(kinds);
            self.feed.extend(
                images.filter_map(|(row, kind)| Some(format!("{}|{kind}|{version}", line(&row?)))),
            );
        }
        self.feed[start..].sort();
        self.versions.push(self.rows.iter().map(line).collect());
        self.versions[version - 1].sort();
    }
}

async fn check(seed: u64, vectors: bool, has_feed: bool) {
    let (store, mut random, mut model) =
        (Arc::new(FaultyStore::default()), Rng::with_seed(seed), Model::default());
    let partitioning = if seed.is_multiple_of(2) { "PARTITIONED BY (k)" } else { "" };
    let properties = properties(vectors)
        .replace("Feed = true", &format!("Feed = {has_feed}, delta.checkpointInterval = 7"));
    let create = format!(
        "CREATE TABLE $t (id LONG, v LONG, k LONG, s STRUCT<n: LONG>) {partitioning} {properties}"
    );
    run(store.options(), create).await.unwrap();
    for _ in 0..20 {
        let (ours, theirs) = (Statement::random(&mut random), Statement::random(&mut random));
        let their_counts = Arc::new(Mutex::new(None));
        if random.bool() {
            let (rival, counts) = (run(store.rival_options(), theirs.sql()), their_counts.clone());
            store.overtake(async move {
                rival.await.map(|found| *counts.lock().unwrap() = Some(found))
            });
        }
        let counts = run(store.options(), ours.sql())
            .await
            .unwrap_or_else(|error| panic!("{error}: {}", ours.sql()));
        store.heal();
        their_counts.lock().unwrap().into_iter().for_each(|counts| model.apply(&theirs, counts));
        model.apply(&ours, counts);
    }

    let table = store.rival();
    assert_eq!(
        table.snapshot().await.unwrap().version(),
        model.versions.len() as u64,
        "seed {seed}"
    );
    for (expected, version) in model.versions.iter().zip(1..) {
        let rows = table.read().as_of(AsOf::Version(version)).collect().await.unwrap();
        assert_eq!(&sorted(&rows), expected, "seed {seed}, version {version}");
        let totals =
            table.snapshot_as_of(AsOf::Version(version)).await.unwrap().totals().await.unwrap();
        assert_eq!(totals.rows, Some(expected.len() as u64));
    }
    if has_feed {
        assert_eq!(feed_of(&table, 0).await, model.feed, "seed {seed}");
    }
}

/// `LAKEBED_SEEDS` asks for a longer run.
async fn check_seeds(vectors: bool) {
    let seeds = std::env::var("LAKEBED_SEEDS").map_or(6, |count| count.parse().unwrap());
    for seed in 0..seeds {
        check(seed, vectors, seed % 3 > 0).await;
    }
}

#[tokio::test]
async fn rewriting_agrees_with_the_model() {
    check_seeds(false).await;
}

#[tokio::test]
async fn deletion_vectors_agree_with_the_model() {
    check_seeds(true).await;
}
