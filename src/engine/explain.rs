//! What EXPLAIN shows: a query's plans, and how many files it reads.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::catalog::Session;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::displayable;
use parking_lot::Mutex;

use crate::error::Result;
use crate::log::snapshot::Snapshot;

/// A line for each scan that a session has planned.
#[derive(Default)]
struct Scans(Mutex<Vec<String>>);

pub(super) fn note_scan(
    session: &dyn Session,
    table: &Snapshot,
    files_read: usize,
    table_files: u64,
) {
    if let Some(scans) = session.config().get_extension::<Scans>() {
        let (name, version) = (&table.storage().name, table.version());
        scans
            .0
            .lock()
            .push(format!("{name} at version {version}: {files_read} of {table_files} files"));
    }
}

pub(crate) async fn explain(mut state: SessionState, plan: &LogicalPlan) -> Result<RecordBatch> {
    let scans = Arc::<Scans>::default();
    state.config_mut().set_extension(scans.clone());
    super::joins::prepare(plan).await?;
    let optimized = state.optimize(plan)?;
    let physical = state.query_planner().create_physical_plan(&optimized, &state).await?;
    let mut rows = vec![
        ("parsed_plan", plan.display_indent().to_string()),
        ("optimized_plan", optimized.display_indent().to_string()),
        ("physical_plan", displayable(physical.as_ref()).indent(false).to_string()),
    ];
    rows.extend(
        Some(scans.0.lock().join("\n"))
            .filter(|lines| !lines.is_empty())
            .map(|lines| ("files_read", lines)),
    );
    let (kinds, texts): (Vec<_>, Vec<_>) =
        rows.iter().map(|(kind, text)| (*kind, text.trim_end())).unzip();
    let column = |texts| Arc::new(StringArray::from(texts)) as ArrayRef;
    Ok(RecordBatch::try_from_iter([("plan_type", column(kinds)), ("plan", column(texts))])?)
}
