//! The commands that report on a table: `describe`, `history`, `files`, `explain` and `checkpoint`.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;

use serde_json::{Value as Json, json};

use super::output::Output;
use crate::{AsOf, HistoryEntry, PruningMethod, Result, ScanPlan, Schema, Table};

/// Rows with the columns that `ddl` declares.
pub fn rows(ddl: &str, rows: impl IntoIterator<Item = Json>) -> Result<RecordBatch> {
    Schema::from_ddl(ddl)?.batch_of(rows)
}

/// A writer may put any JSON in metadata.
fn text(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub async fn describe(table: Table, as_of: AsOf, out: &mut Output) -> Result<()> {
    let snapshot = table.snapshot_as_of(as_of).await?;
    let totals = snapshot.totals().await?;
    let column = |field: &crate::Field| {
        let metadata: BTreeMap<_, _> =
            field.metadata.iter().map(|(key, value)| (key.clone(), text(value))).collect();
        json!({"name": field.name, "type": field.data_type.to_string(), "nullable": field.nullable, "metadata": metadata})
    };
    let (schema_type, schema) = match out.is_grid() {
        true => ("STRING", json!(snapshot.schema().to_string())),
        false => (
            "ARRAY<STRUCT<name: STRING, type: STRING, nullable: BOOLEAN, metadata: MAP<STRING, STRING>>>",
            snapshot.schema().fields.iter().map(column).collect(),
        ),
    };
    let ddl = format!(
        "version LONG, numFiles LONG, sizeInBytes LONG, numRecords LONG, partitionColumns ARRAY<STRING>,
         schema {schema_type},
         protocol STRUCT<minReaderVersion: INT, minWriterVersion: INT, readerFeatures: ARRAY<STRING>, writerFeatures: ARRAY<STRING>>,
         properties MAP<STRING, STRING>, id STRING, clusteringColumns ARRAY<STRING>, description STRING"
    );
    let row = json!({
        "version": snapshot.version(),
        "numFiles": totals.files,
        "sizeInBytes": totals.bytes,
        "numRecords": totals.rows,
        "partitionColumns": snapshot.partition_columns(),
        "schema": schema,
        "protocol": snapshot.protocol(),
        "properties": snapshot.properties(),
        "id": snapshot.id(),
    "clusteringColumns": snapshot.clustering_columns(),
    "description": snapshot.description(),
    });
    out.report_record(rows(&ddl, [row])?).await
}

pub async fn history(table: Table, limit: Option<usize>, out: &mut Output) -> Result<()> {
    let entries = table.history(limit).await?;
    // So that a commit takes one row of a terminal, and not a line for each column.
    if out.is_grid() && out.screen().width.is_some() {
        let brief = |entry: &HistoryEntry| {
            let mut details = entry.texts("operationParameters").unwrap_or_default();
            details.extend(entry.texts("operationMetrics").unwrap_or_default());
            details.retain(|_, value| {
                !["0", "[]"].contains(&value.as_str()) || entry.operation() == Some("RESTORE")
            });
            json!({"version": entry.version, "timestamp": entry.timestamp.timestamp_micros(), "operation": entry.operation(), "details": details})
        };
        let ddl =
            "version LONG, timestamp TIMESTAMP, operation STRING, details MAP<STRING, STRING>";
        return out.report(rows(ddl, entries.iter().map(brief))?).await;
    }
    let entries = entries.into_iter().map(|entry| {
        json!({
            "version": entry.version,
            "timestamp": entry.timestamp.timestamp_micros(),
            "operation": entry.operation(),
            "operationParameters": entry.texts("operationParameters"),
            "operationMetrics": entry.texts("operationMetrics"),
            "engineInfo": entry.text("engineInfo"),
        })
    });
    let ddl = "version LONG, timestamp TIMESTAMP, operation STRING, operationParameters MAP<STRING, STRING>,
               operationMetrics MAP<STRING, STRING>, engineInfo STRING";
    out.report(rows(ddl, entries)?).await
}

pub async fn files(plan: ScanPlan, out: &mut Output) -> Result<()> {
    let files = plan.splits.iter().map(|split| {
        json!({
            "path": split.file.decoded_path(),
            "sizeInBytes": split.file.size,
            "numRecords": split.num_records(),
            "partitionValues": split.file.partition_values,
        })
    });
    out.report(rows(
        "path STRING, sizeInBytes LONG, numRecords LONG, partitionValues MAP<STRING, STRING>",
        files,
    )?)
    .await
}

pub async fn explain(plan: ScanPlan, out: &mut Output) -> Result<()> {
    let mut left = plan.table_files;
    let mut steps = vec![
        json!({"step": "table", "filesSkipped": 0, "filesLeft": left, "reason": format!("the files of version {}", plan.version)}),
    ];
    for step in &plan.steps {
        left -= step.files_skipped;
        let (name, reason) = match (step.method, step.files_without_statistics) {
            (PruningMethod::None, _) => ("rows", "only the rows themselves can decide this".into()),
            (PruningMethod::Partition, _) => {
                ("partition", "checked against each file's partition values or bucket".into())
            }
            (PruningMethod::Statistics, 0) => {
                ("statistics", "checked against each file's minimum, maximum and NULL count".into())
            }
            (PruningMethod::Statistics, unknown) => {
                ("statistics", format!("{unknown} of the files left have no bounds for this"))
            }
        };
        steps.push(json!({"step": name, "condition": step.condition, "filesSkipped": step.files_skipped, "filesLeft": left, "reason": reason}));
    }
    out.report(rows(
        "step STRING, condition STRING, filesSkipped LONG, filesLeft LONG, reason STRING",
        steps,
    )?)
    .await
}

pub async fn checkpoint(table: Table, out: &mut Output) -> Result<()> {
    let version = super::progress::showing("Writing a checkpoint", table.checkpoint()).await?;
    out.report(rows("version LONG", [json!({"version": version})])?).await
}
