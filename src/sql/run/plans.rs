//! What a DataFrame's plan can be made: a temporary view, a table, or an INSERT's rows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::logical_expr::LogicalPlan;

use super::catalog::put;
use super::create::taken;
use crate::engine::catalog::Origin;
use crate::engine::dialect;
use crate::engine::fragment::Sql;
use crate::engine::table_name::TableName;
use crate::error::{Error, ErrorKind, Result};
use crate::files::format::FileFormat;
use crate::files::write::FileWriter;
use crate::ops::write::SaveMode;
use crate::sql::parse::ddl::{CreateTable, Existing};
use crate::sql::session::Session;
use crate::sql::statement::Statement;
use crate::sql::warehouse::Entry;

const ROWS: &str = "__lakebed_rows";

fn parse_name(name: &str) -> Result<(Sql, TableName)> {
    dialect::parse(&dialect::tokenize(name)?, |parser| Sql::capture(parser, TableName::parse))
}

impl Session {
    pub(crate) async fn create_plan_view(
        &self,
        name: &str,
        plan: LogicalPlan,
        replaces: bool,
    ) -> Result<()> {
        let (key, entry) = (self.key_for(&parse_name(name)?.1, true)?, Entry::Plan(Arc::new(plan)));
        let existing = if replaces { Existing::Replace } else { Existing::Fail };
        self.edit_entries(true, |entries| put(entries, &key, entry.clone(), existing)).await
    }

    /// A copy of the session, and a query that gives `plan` there.
    fn with_rows(&self, plan: LogicalPlan) -> (Self, Sql) {
        let copy = self.detached();
        copy.names.state.lock().temporary.insert(ROWS.into(), Entry::Plan(Arc::new(plan)));
        (copy, Sql::fill("SELECT * FROM ?", [&Sql::name(ROWS)]))
    }

    pub(crate) async fn insert_plan(
        &self,
        name: &str,
        plan: LogicalPlan,
        overwrites: bool,
    ) -> Result<RecordBatch> {
        let (session, query) = self.with_rows(plan);
        let template = if overwrites { "INSERT OVERWRITE ? ?" } else { "INSERT INTO ? ?" };
        let statement = Statement::alone(&Sql::fill(template, [&parse_name(name)?.0, &query]));
        Ok(session.execute(&statement).await?.collect().await?.remove(0))
    }

    /// `writer` has the rows of `plan`. It gives `None` if another process has just made the table.
    pub(crate) async fn save_named(
        &self,
        name: &str,
        location: Option<&str>,
        plan: LogicalPlan,
        writer: FileWriter,
    ) -> Result<Option<RecordBatch>> {
        let (table, stored) =
            (parse_name(name)?.1, Origin { is_stored: true, ..Origin::default() });
        let location = location.map(|location| self.absolute(location)).transpose()?;
        if let Some(named) = self.names.lookup(&table, &stored).await? {
            let is_delta = writer.format.is_none_or(|format| format == FileFormat::Delta);
            let is_here =
                |own: &String| is_delta && location.as_ref().is_none_or(|given| given == own);
            return match self.names.location(&named.entry)?.filter(is_here) {
                _ if writer.mode == SaveMode::ErrorIfExists
                    && !matches!(table, TableName::Path { .. }) =>
                {
                    Err(taken(&named.key))
                }
                Some(own) => Ok(Some(writer.save_table(&self.table_at(&own)?).await?.to_batch())),
                None => Err(Error::invalid(format!(
                    "{table} exists, and is not a Delta table at that place; use insertInto, or DROP it first"
                ))),
            };
        }
        let FileWriter { format, mode, options, partition_by, buckets, sort_by, .. } = writer;
        let ((session, query), name) = (self.with_rows(plan), table.clone());
        let create = CreateTable {
            format,
            location,
            options,
            partition_by,
            buckets,
            sort_by,
            query: Some(query),
            ..CreateTable::new(table, Existing::Fail)
        };
        match Box::pin(session.create(create)).await {
            Err(error)
                if error.kind() == ErrorKind::AlreadyExists && mode != SaveMode::ErrorIfExists =>
            {
                self.names.lookup(&name, &stored).await?.map_or(Err(error), |_| Ok(None))
            }
            created => created.map(Some),
        }
    }
}
