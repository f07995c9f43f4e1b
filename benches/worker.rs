//! lakebed's side of the benchmark's library workloads. `benches/run` starts it, once per timing.
//!
//! It prints one JSON object: the seconds that the workload took, and its answer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lakebed::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use lakebed::arrow::datatypes::Int64Type;
use lakebed::{FileReader, Options, Result, Session, Table};

/// As in the `table` command.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

async fn append(table: Table, ids: impl Iterator<Item = i64>) -> Result<()> {
    for id in ids {
        let row = RecordBatch::try_from_iter([
            ("id", Arc::new(Int64Array::from(vec![id])) as ArrayRef),
            ("note", Arc::new(StringArray::from(vec![format!("row {id}")]))),
        ])?;
        table.append(row).await?;
    }
    Ok(())
}

/// The first append creates the table, and `tasks` share the others.
async fn commits(path: &str, count: i64, tasks: usize) -> Result<i64> {
    let table = Table::at(path, Options::default())?;
    append(table.clone(), 0..1).await?;
    let task = |first| tokio::spawn(append(table.clone(), (first..count).step_by(tasks)));
    for task in (1..=tasks as i64).map(task).collect::<Vec<_>>() {
        task.await.expect("no task panics")?;
    }
    Ok(count)
}

/// Opens the table once, fetches all columns of the rows that meet each condition, and sums `column`.
async fn queries(path: &str, column: &str, conditions: &[&str]) -> Result<i64> {
    let table = Table::open(path).await?;
    let mut sum = 0;
    for condition in conditions {
        for batch in table.read().filter(*condition).collect().await? {
            sum += batch[column].as_primitive::<Int64Type>().iter().flatten().sum::<i64>();
        }
    }
    Ok(sum)
}

/// The value of one aggregate over the rows that meet a condition.
async fn scan(path: &str, total: &str, condition: &str) -> Result<i64> {
    let query = format!("SELECT CAST({total} AS BIGINT) FROM delta.`{path}` WHERE {condition}");
    let batches = Session::default().sql(&query).await?.collect().await?;
    Ok(batches[0].column(0).as_primitive::<Int64Type>().value(0))
}

/// Does what the `table` command's arguments say.
async fn change(arguments: &[&str], path: &str) -> Result<()> {
    let table = Table::at(path, Options::default())?;
    let rows_of = async |file| FileReader::new([file]).load().await;
    match *arguments {
        ["write", file] => _ = table.write(rows_of(file).await?).await?,
        ["write", file, "--mode", "append"] => _ = table.append(rows_of(file).await?).await?,
        ["write", file, "--partition-by", column] => {
            table.write(rows_of(file).await?).partition_by([column]).await?;
        }
        ["delete", "--where", condition] => _ = table.delete(condition).await?,
        ["update", "--set", assignment, "--where", condition] => {
            table.update(condition).set(assignment).await?;
        }
        ["merge", file, "--on", keys] => {
            table.merge(rows_of(file).await?).on(keys.split(',')).update_all().insert_all().await?;
        }
        ["optimize"] => _ = table.optimize().await?,
        ["history", "--limit", limit] => _ = table.history(limit.parse().ok()).await?,
        ["checkpoint"] => _ = table.checkpoint().await?,
        ["vacuum", "--retain-hours", "0", "--force"] => {
            table.vacuum().retain(Duration::ZERO).force(true).await?;
        }
        _ => panic!("no change is spelled {arguments:?}"),
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let started = Instant::now();
    let answer = match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["commits", path, count, tasks] => {
            commits(path, count.parse().expect("a count"), tasks.parse().expect("a count")).await?
        }
        ["queries", path, column, conditions @ ..] => queries(path, column, conditions).await?,
        ["scan", path, total] => scan(path, total, "true").await?,
        ["scan", path, total, condition] => scan(path, total, condition).await?,
        ["change", path, arguments @ ..] => change(arguments, path).await.map(|()| 0)?,
        _ => {
            eprintln!("Run benches/run, which starts this program.");
            return Ok(());
        }
    };
    println!(r#"{{"seconds": {}, "answer": {answer}}}"#, started.elapsed().as_secs_f64());
    Ok(())
}
