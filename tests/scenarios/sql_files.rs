//! Runs the sqllogictest files in `tests/sql`, which the interop suite runs on Spark as well.

use lakebed::arrow::array::RecordBatch;
use lakebed::{Error, Options, Session};
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner, parse_file};

struct Database(Session);

/// As `tests/interop/spark/test_dialect.py` shows Spark's.
fn rows(batch: &RecordBatch) -> lakebed::Result<Vec<Vec<String>>> {
    let mut cells = Vec::new();
    lakebed::for_each_cell(batch, |position, value| {
        let is_float = batch.column(position).data_type().is_floating();
        let rounded =
            |text: &str| format!("{:.11e}", text.parse::<f64>().unwrap()).parse::<f64>().unwrap();
        cells.push(match value {
            None => "NULL".into(),
            Some("") => "(empty)".into(),
            Some(text) if is_float => format!("{:?}", rounded(text)),
            Some(text) => text.into(),
        });
    })?;
    Ok(cells.chunks(batch.num_columns().max(1)).map(<[_]>::to_vec).collect())
}

#[async_trait::async_trait]
impl AsyncDB for Database {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let result = self.0.sql(sql).await?;
        let types = vec![DefaultColumnType::Text; result.schema().fields().len()];
        let rows = result.collect().await?.iter().map(rows).collect::<Result<Vec<_>, _>>()?;
        Ok(DBOutput::Rows { types, rows: rows.concat() })
    }

    async fn shutdown(&mut self) {}

    fn engine_name(&self) -> &str {
        "lakebed"
    }
}

async fn failures_in(file: std::path::PathBuf) -> Vec<String> {
    let warehouse = tempfile::tempdir().unwrap();
    let session = Session::new(Options::default().sync(false)).warehouse(warehouse.path());
    let mut runner = Runner::new(move || std::future::ready(Ok(Database(session.clone()))));
    let mut failures = Vec::new();
    for record in parse_file::<DefaultColumnType>(file).unwrap() {
        failures.extend(runner.run_async(record).await.err().map(|error| error.to_string()));
    }
    failures
}

#[tokio::test]
async fn every_record_gives_its_result() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sql")).unwrap();
    let (mut failures, mut count) = (Vec::new(), 0);
    for file in files {
        failures.extend(failures_in(file.unwrap().path()).await);
        count += 1;
    }
    assert!(count > 0 && failures.is_empty(), "{}", failures.join("\n"));
}
