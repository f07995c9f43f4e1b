//! DESCRIBE and SHOW CREATE TABLE, with Spark's columns.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use serde_json::{Value as Json, json};

use super::show::rows;
use crate::engine::catalog::Origin;
use crate::engine::fragment::Sql;
use crate::engine::planner::Planner;
use crate::engine::spark::type_name;
use crate::engine::table_name::{CATALOG, TableName};
use crate::error::Result;
use crate::format::column_rules::CONSTRAINT_PREFIX;
use crate::format::features;
use crate::format::properties::check_not_internal;
use crate::format::schema::{COMMENT, Field, quoted};
use crate::log::history::HistoryEntry;
use crate::log::snapshot::Snapshot;
use crate::sql::namespace::check_database;
use crate::sql::session::Session;
use crate::sql::warehouse::Entry;

const COLUMNS: &str = "col_name STRING, data_type STRING, comment STRING";

pub(super) struct Described {
    pub name: String,
    type_name: String,
    comment: Option<String>,
}

impl Described {
    fn of(field: &Field) -> Self {
        Self {
            name: field.name.clone(),
            type_name: type_name(&field.data_type.to_arrow()),
            comment: field.metadata.get(COMMENT).and_then(Json::as_str).map(str::to_owned),
        }
    }

    fn row(&self) -> Json {
        json!([self.name, self.type_name, self.comment])
    }
}

fn string(text: &str) -> String {
    Sql::string(text).to_stored_text()
}

fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    names.into_iter().map(|name| quoted(name.as_ref())).collect::<Vec<_>>().join(", ")
}

fn pairs<'a>(pairs: impl Iterator<Item = (&'a String, &'a String)>) -> Option<String> {
    Some(
        pairs
            .map(|(key, value)| format!("{} = {}", string(key), string(value)))
            .collect::<Vec<_>>()
            .join(", "),
    )
    .filter(|text| !text.is_empty())
}

pub(super) fn history(entries: &[HistoryEntry]) -> Result<RecordBatch> {
    let row = |entry: &HistoryEntry| {
        let (text, own) = (
            |key| entry.text(key),
            |key: &str, fits: fn(&Json) -> bool| entry.info.get(key).filter(|value| fits(value)),
        );
        json!([
            entry.version,
            entry.timestamp.timestamp_micros(),
            text("userId"),
            text("userName"),
            entry.operation(),
            entry.texts("operationParameters"),
            text("job"),
            text("notebook"),
            text("clusterId"),
            own("readVersion", Json::is_i64),
            text("isolationLevel"),
            own("isBlindAppend", Json::is_boolean),
            entry.texts("operationMetrics"),
            text("userMetadata"),
            text("engineInfo")
        ])
    };
    let ddl = "version LONG, timestamp TIMESTAMP, userId STRING, userName STRING, operation STRING,
        operationParameters MAP<STRING, STRING>, job STRING, notebook STRING, clusterId STRING,
        readVersion LONG, isolationLevel STRING, isBlindAppend BOOLEAN,
        operationMetrics MAP<STRING, STRING>, userMetadata STRING, engineInfo STRING";
    rows(ddl, entries.iter().map(row))
}

impl Session {
    /// `None` if it is not a Delta table.
    async fn snapshot_of(&self, entry: &Entry) -> Result<Option<Snapshot>> {
        let Some(location) = self.names.location(entry)? else { return Ok(None) };
        self.table_at(&location)?.snapshot().await.map(Some)
    }

    async fn query_columns(&self, query: &Sql) -> Result<Vec<Described>> {
        let mut planner = Planner::new(&self.catalog, None)?;
        let (plan, names) = planner.plan_result(query).await?;
        let typed = planner.state.analyzer().execute_and_check(
            plan,
            planner.state.config_options(),
            |_, _| {},
        )?;
        let column = |(name, field): (String, &arrow::datatypes::FieldRef)| Described {
            name,
            type_name: type_name(field.data_type()),
            comment: None,
        };
        Ok(names.into_iter().zip(typed.schema().fields()).map(column).collect())
    }

    pub(super) async fn columns(&self, table: &TableName) -> Result<Vec<Described>> {
        if let Some(snapshot) =
            self.snapshot_of(&self.names.require(table, &Origin::default()).await?.entry).await?
        {
            return Ok(snapshot.schema().fields.iter().map(Described::of).collect());
        }
        let first = match table {
            TableName::Path { format, .. } => Some(format),
            TableName::Named { database, .. } => database.as_ref(),
        };
        let name = Sql::join(
            first.map(String::as_str).into_iter().chain([table.last()]).map(Sql::name),
            ".",
        );
        self.query_columns(&Sql::fill("SELECT * FROM ?", [&name])).await
    }

    pub(super) async fn describe_query(&self, query: &Sql) -> Result<RecordBatch> {
        rows(COLUMNS, self.query_columns(query).await?.iter().map(Described::row))
    }

    pub(super) async fn describe_table(
        &self,
        table: &TableName,
        is_extended: bool,
    ) -> Result<RecordBatch> {
        let named = self.names.require(table, &Origin::default()).await?;
        let (snapshot, mut all): (_, Vec<_>) = (
            self.snapshot_of(&named.entry).await?,
            self.columns(table).await?.iter().map(Described::row).collect(),
        );
        let partitions =
            snapshot.as_ref().map_or(&[][..], |snapshot| &snapshot.definition().partition_fields);
        if !partitions.is_empty() {
            all.extend([
                json!(["# Partition Information", "", ""]),
                json!(["# col_name", "data_type", "comment"]),
            ]);
            all.extend(partitions.iter().map(|field| Described::of(field).row()));
        }
        if !is_extended {
            return rows(COLUMNS, all);
        }
        let (kind, mut facts) = match named.entry {
            Entry::Managed { .. } => ("MANAGED", Vec::new()),
            Entry::Plan(_) => ("VIEW", Vec::new()),
            Entry::View { query, comment, .. } => {
                ("VIEW", vec![("Comment", comment), ("View Text", Some(query))])
            }
            Entry::Files { format, location, .. } if snapshot.is_none() => {
                ("EXTERNAL", vec![("Location", Some(location)), ("Provider", Some(format))])
            }
            _ => ("EXTERNAL", Vec::new()),
        };
        if let Some(snapshot) = snapshot {
            let properties: Vec<_> =
                snapshot.properties().iter().map(|(key, value)| format!("{key}={value}")).collect();
            facts = vec![
                ("Comment", snapshot.description().map(str::to_owned)),
                ("Location", Some(location_of(&snapshot))),
                ("Provider", Some("delta".into())),
                ("Table Properties", Some(format!("[{}]", properties.join(",")))),
            ];
        }
        all.extend([
            json!(["", "", ""]),
            json!(["# Detailed Table Information", "", ""]),
            json!(["Name", named.key, ""]),
            json!(["Type", kind, ""]),
        ]);
        all.extend(facts.into_iter().filter_map(|(name, value)| Some(json!([name, value?, ""]))));
        rows(COLUMNS, all)
    }

    pub(super) async fn describe_database(&self, name: &str) -> Result<RecordBatch> {
        let entries = self.names.warehouse.entries().await?;
        check_database(&entries, name)?;
        let comment =
            if let Entry::Database { comment } = &entries[name] { comment.clone() } else { None };
        let facts = [
            json!(["Catalog Name", CATALOG]),
            json!(["Namespace Name", name]),
            json!(["Comment", comment]),
            json!(["Location", self.absolute(&self.names.warehouse.location)?]),
        ];
        rows("info_name STRING, info_value STRING", facts)
    }

    pub(super) async fn describe_detail(&self, name: &TableName) -> Result<RecordBatch> {
        let table = self.table(name).await?;
        let snapshot = table.snapshot().await?;
        let (totals, protocol, last) =
            (snapshot.totals().await?, snapshot.protocol(), table.history(Some(1)).await?);
        let own_name =
            self.names.place(name).ok().map(|(database, name)| format!("{database}.{name}"));
        let features: Vec<_> = features::names().filter(|name| protocol.supports(name)).collect();
        let times = [
            snapshot.definition().metadata.created_time.map(|ms| ms.saturating_mul(1000)),
            last.first().map(|entry| entry.timestamp.timestamp_micros()),
        ];
        let row = json!([
            "delta",
            snapshot.id(),
            own_name,
            snapshot.description(),
            location_of(&snapshot),
            times[0],
            times[1],
            snapshot.partition_columns(),
            snapshot.clustering_columns(),
            totals.files,
            totals.bytes,
            snapshot.properties(),
            protocol.min_reader_version,
            protocol.min_writer_version,
            features
        ]);
        let ddl = "format STRING, id STRING, name STRING, description STRING, location STRING,
            createdAt TIMESTAMP, lastModified TIMESTAMP, partitionColumns ARRAY<STRING>,
            clusteringColumns ARRAY<STRING>, numFiles LONG, sizeInBytes LONG, properties MAP<STRING, STRING>,
            minReaderVersion INT, minWriterVersion INT, tableFeatures ARRAY<STRING>";
        rows(ddl, [row])
    }

    /// One that would make the same table again, without its rows.
    pub(super) async fn create_statement(&self, table: &TableName) -> Result<String> {
        let entry = self.names.require(table, &Origin::default()).await?.entry;
        let (snapshot, mut clauses) = (self.snapshot_of(&entry).await?, Vec::new());
        let mut clause = |words: &str, text: Option<String>| {
            clauses.extend(text.map(|text| words.replace('?', &text)))
        };
        let in_list = |names: Vec<String>| (!names.is_empty()).then(|| listed(&names));
        match (&entry, &snapshot) {
            (Entry::View { query, columns, comment, .. }, _) => {
                let comment = comment
                    .as_ref()
                    .map(|text| format!(" COMMENT {}", string(text)))
                    .unwrap_or_default();
                return Ok(format!(
                    "CREATE VIEW {table} ({}){comment} AS {query}",
                    listed(columns.iter().map(|(_, shown)| shown))
                ));
            }
            (Entry::Plan(_), _) => {
                return Err(crate::Error::invalid(format!(
                    "{table} is a DataFrame, which no statement makes"
                )));
            }
            (Entry::Files { format, options, schema, partition_by, .. }, None) => {
                let columns = schema.as_deref().map(crate::Schema::from_json).transpose()?;
                clause(
                    "(?)",
                    columns.map(|schema| {
                        schema.fields.iter().map(declaration).collect::<Vec<_>>().join(", ")
                    }),
                );
                clause("USING ?", Some(format.clone()));
                clause("OPTIONS (?)", pairs(options.iter().map(|(key, value)| (key, value))));
                clause("PARTITIONED BY (?)", in_list(partition_by.clone()));
            }
            (_, Some(snapshot)) => {
                let constraints = snapshot.definition().constraints().map(|(name, condition)| {
                    format!("CONSTRAINT {} CHECK ({condition})", quoted(name))
                });
                let items: Vec<_> =
                    snapshot.schema().fields.iter().map(declaration).chain(constraints).collect();
                clause("(?) USING DELTA", Some(items.join(", ")));
                clause("PARTITIONED BY (?)", in_list(snapshot.partition_columns()));
                clause(
                    "CLUSTER BY (?)",
                    Some(snapshot.clustering_columns().join(", ")).filter(|text| !text.is_empty()),
                );
                clause("COMMENT ?", snapshot.description().map(string));
                let properties: BTreeMap<_, _> = snapshot
                    .properties()
                    .iter()
                    .filter(|(key, _)| {
                        check_not_internal(key).is_ok() && !key.starts_with(CONSTRAINT_PREFIX)
                    })
                    .collect();
                clause("TBLPROPERTIES (?)", pairs(properties.into_iter()));
            }
            _ => {}
        }
        if let (
            TableName::Named { .. },
            Entry::External { location } | Entry::Files { location, .. },
        ) = (table, &entry)
        {
            clause("LOCATION ?", Some(string(location)));
        }
        Ok(format!("CREATE TABLE {table} {}", clauses.join(" ")))
    }
}

/// A path that `table` and other engines take as it is.
fn location_of(snapshot: &Snapshot) -> String {
    snapshot.storage().identity().trim_end_matches('/').to_owned()
}

fn declaration(field: &Field) -> String {
    let data_type = field.max_chars().map_or_else(
        || type_name(&field.data_type.to_arrow()),
        |chars| format!("varchar({chars})"),
    );
    let identity = field.identity_rule().map(|rule| {
        format!(
            "GENERATED {} AS IDENTITY (START WITH {} INCREMENT BY {})",
            if rule.allows_values { "BY DEFAULT" } else { "ALWAYS" },
            rule.start,
            rule.step
        )
    });
    let words = [
        Some(format!("{} {data_type}", quoted(&field.name))),
        (!field.nullable).then(|| "NOT NULL".into()),
        field.generation_expression().map(|sql| format!("GENERATED ALWAYS AS ({sql})")),
        identity,
        field.default_expression().map(|sql| format!("DEFAULT {sql}")),
        Described::of(field).comment.map(|text| format!("COMMENT {}", string(&text))),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
