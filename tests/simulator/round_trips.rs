//! What operations cost in a store that takes 30 ms of simulated time to answer.

use std::sync::Arc;

use lakebed::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use lakebed::{Options, Table, col};
use serde_json::json;

use crate::history::Dice;
use crate::history::files::Put;
use crate::history::store::{Connection, STATEMENT};
use crate::history::world::{Process, World};

const LATENCY_MS: i64 = 30;

#[derive(Clone)]
struct Meter(World);

impl Meter {
    fn run<F: Future<Output = ()> + Send + 'static>(work: impl FnOnce(Meter) -> F) {
        let world = World::new(Dice::from_bytes(Vec::new()));
        world.state().weather.latency_ms = Some(LATENCY_MS);
        world.run(STATEMENT.scope(0, work(Meter(world.clone()))));
    }

    fn new_handle(&self) -> Table {
        let process = Process::new(&self.0, 0);
        Table::at(
            "t",
            Options::default().store(Arc::new(Connection::new(&process))).environment(process),
        )
        .unwrap()
    }

    /// Lets the requests end that nobody waits for.
    async fn settle(&self) {
        self.0.sleep(10 * LATENCY_MS).await
    }

    /// Asserts how many round trips followed one another, and how many requests there were in all.
    async fn expect<T>(
        &self,
        cost: (i64, usize),
        work: impl IntoFuture<Output = lakebed::Result<T>>,
    ) -> T {
        self.settle().await;
        let (started_ms, earlier) = {
            let state = self.0.state();
            (state.now_ms, state.trace.len())
        };
        let result = work.await.unwrap();
        let elapsed_ms = self.0.state().now_ms - started_ms;
        self.settle().await;
        let state = self.0.state();
        let requests = &state.trace[earlier..];
        assert_eq!((elapsed_ms / LATENCY_MS, requests.len()), cost, "{requests:#?}");
        result
    }
}

/// With this many columns of noise.
fn rows(ids: std::ops::Range<i64>, noise: usize) -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(0);
    let column = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
    let noise = (0..noise)
        .map(|n| (format!("c{n}"), column(ids.clone().map(|_| random.i64(..)).collect())));
    RecordBatch::try_from_iter(
        [("id".to_owned(), column(ids.clone().collect()))].into_iter().chain(noise),
    )
    .unwrap()
}

/// Versions 0 to 13, with a checkpoint at 10.
async fn table_with_history(meter: &Meter) -> Table {
    let table = meter.new_handle();
    for id in 0..14 {
        table.append(rows(id..id + 1, 0)).property("delta.checkpointInterval", "10").await.unwrap();
    }
    table
}

#[test]
fn opening_takes_a_listing_and_then_one_round_of_reads() {
    Meter::run(|meter| async move {
        let writer = table_with_history(&meter).await;
        // The hint and the listing; the checkpoint, three commits and the checksum.
        let table = meter.new_handle();
        let snapshot = meter.expect((2, 7), table.snapshot()).await;
        meter.expect((0, 0), snapshot.scan().plan()).await;

        meter.expect((1, 1), table.snapshot()).await;
        for id in 20..25 {
            writer.append(rows(id..id + 1, 0)).await.unwrap();
        }
        meter.expect((2, 6), table.snapshot()).await;
    });
}

#[test]
fn a_query_reads_only_the_files_that_it_needs_and_all_at_once() {
    Meter::run(|meter| async move {
        table_with_history(&meter).await;
        let table = meter.new_handle();
        meter.expect((3, 8), table.read().filter("id = 3").collect()).await;
        meter.expect((2, 14), table.read().filter("id <> 3").collect()).await;
    });
}

#[test]
fn row_groups_are_fetched_together_unless_a_filter_may_skip_them() {
    Meter::run(|meter| async move {
        const ROWS: i64 = 12 * 131_072;
        let (ids, mut random) = (rows(0..ROWS, 0), fastrand::Rng::with_seed(0));
        let noise = Int64Array::from_iter_values((0..ROWS).map(|_| random.i64(0..1 << 20)));
        let columns = [("id", ids.column(0).clone()), ("noise", Arc::new(noise))];
        meter.new_handle().append(RecordBatch::try_from_iter(columns).unwrap()).await.unwrap();
        let table = meter.new_handle();
        let all = table.read().collect().await.unwrap();
        assert_eq!(all.iter().map(RecordBatch::num_rows).sum::<usize>(), ROWS as usize);
        meter.expect((2, 13), table.read().collect()).await;
        meter.expect((2, 2), table.read().filter("id < 131072").collect()).await;
    });
}

#[test]
fn a_large_file_takes_one_request_for_its_footer_and_one_for_neighbouring_columns() {
    Meter::run(|meter| async move {
        meter.new_handle().append(rows(0..50_000, 8)).await.unwrap();
        let table = meter.new_handle();
        table.snapshot().await.unwrap();
        meter.expect((3, 3), table.read().filter("id > 10").collect()).await;
        meter.expect((2, 2), table.read().filter("id > 10").collect()).await;
    });
}

#[test]
fn a_commit_takes_a_look_its_files_and_itself() {
    Meter::run(|meter| async move {
        let table = table_with_history(&meter).await;
        meter.expect((3, 4), table.append(rows(0..9, 0))).await;
        // A new handle tests the store alongside the upload.
        let fresh = meter.new_handle();
        meter.expect((4, 12), fresh.append(rows(0..9, 0))).await;
        meter.expect((3, 23), fresh.append(rows(0..20, 0)).max_records_per_file(1)).await;
    });
}

#[test]
fn a_large_checkpoint_is_read_a_few_columns_at_a_time() {
    Meter::run(|meter| async move {
        let table = table_with_history(&meter).await;
        let mut random = fastrand::Rng::with_seed(0);
        let add = |id| {
            let stats = json!({"numRecords": 1, "minValues": {"id": id}, "maxValues": {"id": id}})
                .to_string();
            let path = format!("{:x}{:x}.parquet", random.u128(..), random.u128(..));
            format!(
                "{}\n",
                json!({"add": {"path": path, "size": 1, "partitionValues": {}, "stats": stats}})
            )
        };
        let commit = Put {
            path: format!("t/_delta_log/{:020}.json", 14).into(),
            bytes: (100..40_000).map(add).collect::<String>().into(),
            only_if_absent: true,
            statement: Some(0),
        };
        meter.0.state().files.put(commit, 0).unwrap();
        table.checkpoint().await.unwrap();

        let snapshot = meter.expect((3, 5), meter.new_handle().snapshot()).await;
        let plan = meter.expect((1, 2), snapshot.scan().filter(col("id").eq(777)).plan()).await;
        assert_eq!(plan.splits.len(), 1);
    });
}
