//! SHOW, with Spark's columns.

use std::collections::BTreeSet;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::row::{RowConverter, SortField};
use serde_json::json;

use crate::engine::catalog::Namespace;
use crate::engine::table_name::TableName;
use crate::error::{Error, Result};
use crate::format::schema::Schema;
use crate::sql::namespace::check_database;
use crate::sql::parse::catalog::Show;
use crate::sql::session::Session;
use crate::sql::warehouse::Entry;

/// Rows with the columns that `ddl` declares, each given as a JSON array.
pub(super) fn rows(
    ddl: &str,
    rows: impl IntoIterator<Item = serde_json::Value>,
) -> Result<RecordBatch> {
    let schema = Schema::from_ddl(ddl)?;
    let names = || schema.fields.iter().map(|field| field.name.clone());
    schema.batch_of(
        rows.into_iter()
            .map(|row| names().zip(row.as_array().cloned().unwrap_or_default()).collect()),
    )
}

/// In Spark's patterns `*` is any text, and `|` separates alternatives.
fn is_like(name: &str, pattern: &Option<String>) -> bool {
    let matches = |alternative: &str| {
        let parts: Vec<_> =
            alternative.trim().to_lowercase().split('*').map(glob::Pattern::escape).collect();
        glob::Pattern::new(&parts.join("*").replace("**", "*"))
            .is_ok_and(|pattern| pattern.matches(name))
    };
    pattern.as_ref().is_none_or(|pattern| pattern.split('|').any(matches))
}

impl Session {
    pub(in crate::sql) async fn show(&self, show: Show) -> Result<RecordBatch> {
        match show {
            Show::Databases { like } => {
                let entries = self.names.warehouse.entries().await?;
                rows(
                    "namespace STRING",
                    entries
                        .keys()
                        .filter(|key| !key.contains('.') && is_like(key, &like))
                        .map(|name| json!([name])),
                )
            }
            Show::Tables { database, like, only_views } => {
                let (entries, database) = (
                    self.names.warehouse.entries().await?,
                    database.unwrap_or_else(|| self.names.database()),
                );
                check_database(&entries, &database)?;
                let temporary: Vec<_> = self.names.state.lock().temporary.keys().cloned().collect();
                let stored = entries
                    .iter()
                    .filter(|(_, entry)| !only_views || matches!(entry, Entry::View { .. }));
                let stored = stored
                    .filter_map(|(key, _)| key.split_once('.'))
                    .filter(|(own, _)| *own == database);
                let all = stored
                    .chain(temporary.iter().map(|name| ("", name.as_str())))
                    .filter(|(_, name)| is_like(name, &like));
                let ddl = format!(
                    "namespace STRING, {} STRING, isTemporary BOOLEAN",
                    if only_views { "viewName" } else { "tableName" }
                );
                rows(&ddl, all.map(|(database, name)| json!([database, name, database.is_empty()])))
            }
            Show::Columns(table) => rows(
                "col_name STRING",
                self.columns(&table).await?.into_iter().map(|column| json!([column.name])),
            ),
            Show::Properties(table, key) => {
                let snapshot = self.table(&table).await?.snapshot().await?;
                let (mut properties, protocol) =
                    (snapshot.properties().clone(), snapshot.protocol());
                properties.insert(
                    "delta.minReaderVersion".into(),
                    protocol.min_reader_version.to_string(),
                );
                properties.insert(
                    "delta.minWriterVersion".into(),
                    protocol.min_writer_version.to_string(),
                );
                properties.extend(
                    protocol
                        .writer_features
                        .iter()
                        .flatten()
                        .map(|name| (format!("delta.feature.{name}"), "supported".into())),
                );
                let listed = key.map_or_else(
                    || properties.iter().map(|pair| json!(pair)).collect(),
                    |key| vec![json!([key, properties.get(&key)])],
                );
                rows("key STRING, value STRING", listed)
            }
            Show::Partitions(table) => self.partitions(&table).await,
            Show::CreateTable(table) => {
                rows("createtab_stmt STRING", [json!([self.create_statement(&table).await?])])
            }
            Show::Database(name) => self.describe_database(&name).await,
            Show::Table { table, is_extended } => self.describe_table(&table, is_extended).await,
            Show::Query(query) => self.describe_query(&query).await,
            Show::Detail(table) => self.describe_detail(&table).await,
            Show::History(table, limit) => {
                super::describe::history(&self.table(&table).await?.history(limit).await?)
            }
        }
    }

    /// From the log alone, in order.
    async fn partitions(&self, name: &TableName) -> Result<RecordBatch> {
        let values =
            self.table(name).await?.snapshot().await?.scan().plan().await?.partition_values()?;
        if values.num_columns() == 0 {
            return Err(Error::invalid(format!("{name} is not partitioned")));
        }
        let converter = RowConverter::new(
            values
                .columns()
                .iter()
                .map(|column| SortField::new(column.data_type().clone()))
                .collect(),
        )?;
        let keys = converter.convert_columns(values.columns())?;
        let mut sorted: Vec<_> =
            keys.iter().zip(0..).collect::<BTreeSet<_>>().into_iter().collect();
        sorted.dedup_by_key(|(key, _)| *key);
        Ok(take_record_batch(
            &values,
            &UInt32Array::from_iter_values(sorted.into_iter().map(|(_, row)| row)),
        )?)
    }
}
