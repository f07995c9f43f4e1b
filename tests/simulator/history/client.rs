//! Runs statements through the library's public interface.

use std::sync::Arc;

use lakebed::object_store::path::Path;
use lakebed::object_store::{self, ObjectStore, PutMode};
use lakebed::{
    AsOf, Environment, Error, ErrorKind, Options, Result, SaveMode, Snapshot, Table, Transaction,
    Write, col,
};
use serde_json::json;

use super::statement::{COLUMNS, Condition, Layout, Row, Statement};
use super::store::Connection;
use super::world::Process;
use super::{LOCATION, rows};

pub const DOMAIN: &str = "counter";

/// What a statement said that it did or saw.
#[derive(Clone, Debug)]
pub enum Answer {
    Committed(u64),
    /// On this version there was nothing to do.
    Unchanged(u64),
    /// The sorted rows that meet the condition, if any, in the version, if it is known.
    Rows(Vec<Row>, Option<Condition>, Option<u64>),
    /// The rows that the versions in a range took away, and those that they gave.
    #[cfg(feature = "engine")]
    Changes(std::ops::RangeInclusive<u64>, [Vec<Row>; 2]),
}

impl Answer {
    pub fn of(committed: bool, version: u64) -> Self {
        if committed { Self::Committed(version) } else { Self::Unchanged(version) }
    }
}

pub struct Client {
    pub table: Table,
    #[cfg(feature = "engine")]
    pub session: lakebed::Session,
    pub process: Arc<Process>,
    store: Arc<Connection>,
    layout: Layout,
}

pub fn counter(snapshot: &Snapshot) -> i64 {
    snapshot.domain(DOMAIN).map_or(0, |text| text.parse().unwrap())
}

pub async fn written(write: Write) -> Result<Answer> {
    write.await.map(|report| Answer::of(report.committed, report.version))
}

async fn commit(transaction: Transaction) -> Result<Answer> {
    transaction.commit().await.map(|outcome| Answer::of(outcome.committed, outcome.version))
}

impl Client {
    pub fn new(process: Arc<Process>, layout: Layout) -> Self {
        let store = Arc::new(Connection::new(&process));
        let options = Options::default().store(store.clone()).environment(process.clone());
        Self {
            #[cfg(feature = "engine")]
            session: lakebed::Session::new(options.clone()),
            table: Table::at(LOCATION, options).unwrap(),
            process,
            store,
            layout,
        }
    }

    pub async fn run(&self, statement: &Statement) -> Result<Answer> {
        let table = &self.table;
        match statement {
            Statement::Create => {
                let write = table.write(rows::batch(&[])).mode(SaveMode::Ignore);
                let write = write.partition_by(self.layout.is_partitioned.then_some("k"));
                written(
                    self.layout
                        .properties
                        .iter()
                        .fold(write, |write, (key, value)| write.property(*key, *value)),
                )
                .await
            }
            Statement::Append(rows, None) => written(table.append(rows::batch(rows))).await,
            Statement::Append(rows, Some((name, version))) => {
                written(table.append(rows::batch(rows)).app_transaction(*name, *version)).await
            }
            Statement::Overwrite(rows) => written(table.overwrite(rows::batch(rows))).await,
            Statement::OverwritePartitions(rows) => {
                written(table.overwrite(rows::batch(rows)).dynamic_partition_overwrite(true)).await
            }
            Statement::Count(condition, [id, k, _]) => {
                let mut transaction = table.transaction().await?;
                let plan = transaction.scan(col(COLUMNS[condition.0]).eq(condition.1)).await?;
                let found = rows::live(&*self.store, transaction.snapshot(), &plan.splits).await?;
                let count = found.iter().filter(|row| condition.holds(row)).count();
                self.add_rows(&mut transaction, &[[*id, *k, count as i64]]).await?;
                commit(transaction).await
            }
            Statement::Repack => {
                let mut transaction = table.transaction().await?;
                let snapshot = transaction.snapshot().clone();
                let mut splits = snapshot.scan().plan().await?.splits;
                splits.truncate(2);
                self.add_rows(
                    &mut transaction,
                    &rows::live(&*self.store, &snapshot, &splits).await?,
                )
                .await?;
                splits.into_iter().for_each(|split| transaction.remove_file(split.file));
                commit(transaction).await
            }
            Statement::Compact => self.compact_as_another_engine().await,
            Statement::Increment => {
                let mut transaction = table.transaction().await?;
                transaction.set_domain(DOMAIN, (counter(transaction.snapshot()) + 1).to_string());
                commit(transaction).await
            }
            Statement::Checkpoint => table.checkpoint().await.map(Answer::Unchanged),
            Statement::Scan => self.scan(AsOf::Latest).await,
            Statement::TimeTravel(version) => self.scan(AsOf::Version(*version)).await,
            #[cfg(feature = "engine")]
            Statement::Engine(statement) => self.run_on_engine(statement).await,
        }
    }

    async fn add_rows(&self, transaction: &mut Transaction, rows: &[Row]) -> Result<()> {
        let files = self.table.write_files(rows::batch(rows)).await?;
        files.into_iter().for_each(|file| transaction.add_file(file));
        Ok(())
    }

    async fn scan(&self, as_of: AsOf) -> Result<Answer> {
        let snapshot = self.table.snapshot_as_of(as_of).await?;
        let rows =
            rows::live(&*self.store, &snapshot, &snapshot.scan().plan().await?.splits).await?;
        Ok(Answer::Rows(rows, None, Some(snapshot.version())))
    }

    /// It tries the next version once, and knows nothing of row ids or in-commit timestamps.
    async fn compact_as_another_engine(&self) -> Result<Answer> {
        let (started_ms, snapshot) = (self.process.now_ms(), self.table.snapshot().await?);
        let mut splits = snapshot.scan().plan().await?.splits;
        splits.truncate(2);
        let rows = rows::live(&*self.store, &snapshot, &splits).await?;
        let files = self.table.write_files(rows::batch(&rows)).await?;
        let mut features = snapshot.protocol().writer_features.iter().flatten();
        let is_beyond_it =
            features.any(|name| ["rowTracking", "inCommitTimestamp"].contains(&name.as_str()));
        if is_beyond_it || splits.is_empty() || self.process.now_ms() - started_ms > 60_000 {
            return Ok(Answer::Unchanged(snapshot.version()));
        }
        let removes = splits.iter().map(|split| ("remove", &split.file));
        let line = |(kind, file): (&str, _)| {
            let mut action = json!(file);
            (action["dataChange"], action["deletionTimestamp"]) = (false.into(), started_ms.into());
            format!("{}\n", json!({kind: action}))
        };
        let lines: String =
            removes.chain(files.iter().map(|file| ("add", file))).map(line).collect();
        let version = snapshot.version() + 1;
        let path = Path::from(format!("{LOCATION}/_delta_log/{version:020}.json"));
        let put = self.store.put_opts(&path, lines.into(), PutMode::Create.into()).await;
        let in_doubt =
            |error: object_store::Error| Error::new(ErrorKind::UnknownOutcome, error.to_string());
        put.map(|_| Answer::Committed(version)).map_err(in_doubt)
    }
}
