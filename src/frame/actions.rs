//! What can be asked of a frame: its columns, its rows, and a place for them.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use datafusion::logical_expr::LogicalPlan;
use futures::future::BoxFuture;

use super::shape::Shape;
use super::steps::Grouping;
use super::{DataFrame, Origin};
use crate::engine::batches::Batches;
use crate::engine::explain::explain;
use crate::engine::latest::followed;
use crate::engine::planner::Planner;
use crate::error::Result;
use crate::files::format::FileFormat;
use crate::files::write::{FileWriter, SaveReport};
use crate::format::schema::{DataType, Field, Schema, same_name};
use crate::log::snapshot::Snapshot;
use crate::ops::write::SaveMode;
use crate::write::source::Source;

const OVERWRITE_MODE: &str = "partitionOverwriteMode";

impl DataFrame {
    /// The names of its columns.
    pub async fn columns(&self) -> Result<Vec<String>> {
        Ok(self.shape().await?.columns.names())
    }

    /// The names and types of its columns.
    pub async fn schema(&self) -> Result<Schema> {
        let shape = self.shape().await?.shown()?;
        let mut schema = shape.types(self.catalog())?;
        schema
            .fields
            .iter_mut()
            .zip(shape.columns.names())
            .for_each(|(field, name)| field.name = name);
        Ok(schema)
    }

    async fn latest_plan(&self, pinned: Option<&Snapshot>) -> Result<(Planner, LogicalPlan)> {
        let mut planner = Planner::new(self.catalog(), pinned)?;
        let plan = planner.advance(self.shape().await?.shown()?.plan).await?;
        Ok((planner, plan))
    }

    /// `pinned` stands in for the latest version of its table.
    fn run(&self, pinned: Option<Snapshot>) -> BoxFuture<'static, Result<Batches>> {
        let frame = self.clone();
        Box::pin(async move {
            let ((planner, plan), names) =
                (frame.latest_plan(pinned.as_ref()).await?, frame.columns().await?);
            let rows = Batches::execute_in_order(planner.state, &plan)
                .await?
                .renamed(|at, _| names[at].clone());
            Ok(rows.repeatable(planner.latest, move |snapshot| {
                let rows = frame.run(Some(snapshot));
                async move { Ok(Source::from(rows.await?).relaxed()) }
            }))
        })
    }

    /// Plans the work, which starts when the first batch is asked for. Rows from memory and from
    /// files keep their order until a step sorts, groups or joins them.
    pub async fn stream(&self) -> Result<Batches> {
        match &self.origin {
            Some(Origin::Table(read)) if self.shape.get().is_none() => {
                read.as_ref().clone().stream().await
            }
            _ => Ok(self.run(None).await?.without_views()),
        }
    }

    /// The rows for a write or a merge. As in Spark, no column of a new table becomes NOT NULL.
    pub async fn source(&self) -> Result<Source> {
        if let Some(Origin::Files(files)) = &self.origin {
            return Ok(files.source().relaxed());
        }
        Ok(Source::from(self.run(None).await?).relaxed())
    }

    /// The number of rows.
    pub async fn count(&self) -> Result<u64> {
        let count = self.aggregate(Grouping::Plain, &[""; 0], &["count(*)"]).await?;
        let batches = count.stream().await?.collect().await?;
        let counts =
            batches.iter().flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values());
        Ok(counts.sum::<i64>() as u64)
    }

    /// What EXPLAIN gives.
    pub async fn explain(&self) -> Result<RecordBatch> {
        let (planner, plan) = self.latest_plan(None).await?;
        explain(planner.state, &plan).await
    }

    /// The same frame with its rows in memory. One that reads the latest version of a table is left
    /// as it is, so that it never gives stale rows.
    pub async fn cache(&self) -> Result<Self> {
        let shape = self.shape().await?;
        if !followed(&shape.plan)?.is_empty() {
            return Ok(self.clone());
        }
        let rows = Batches::execute_in_order(
            Planner::new(self.catalog(), None)?.state,
            &shape.with_keys()?,
        )
        .await?;
        let kept = self.session.read_batches(rows.schema(), rows.collect().await?)?;
        Ok(self.then(Shape::new(kept.shape().await?.plan.clone(), shape.columns.clone())))
    }

    /// Gives it a name in its session's SQL. Unless it `replaces`, the name must be free.
    pub async fn create_view(&self, name: &str, replaces: bool) -> Result<()> {
        self.session.create_plan_view(name, self.named_plan().await?, replaces).await
    }

    async fn named_plan(&self) -> Result<LogicalPlan> {
        let (shape, names) = (self.shape().await?.shown()?, self.columns().await?);
        Schema::new(names.iter().map(|name| Field::new(name, DataType::Void)))
            .check_distinct("")?;
        shape.picked(0..names.len(), &names)
    }

    async fn writer(&self, configure: impl FnOnce(FileWriter) -> FileWriter) -> Result<FileWriter> {
        let writer = FileWriter::new(self.source().await?).storage(self.catalog().options.clone());
        let writer = configure(writer);
        let decides = |(key, _): &(String, String)| {
            [OVERWRITE_MODE, "replaceWhere", "singleFile"].iter().any(|own| same_name(own, key))
        };
        let follows_session = writer.mode == SaveMode::Overwrite
            && writer.format != Some(FileFormat::Arrow)
            && !writer.options.iter().any(decides);
        Ok(match follows_session && self.session.overwrites_dynamically() {
            true => writer.option(OVERWRITE_MODE, "dynamic"),
            false => writer,
        })
    }

    /// Saves its rows at a path or URL, with the writer that `configure` makes.
    pub async fn save(
        &self,
        path: &str,
        configure: impl FnOnce(FileWriter) -> FileWriter,
    ) -> Result<SaveReport> {
        let writer = self.writer(configure).await?;
        match writer.format {
            Some(FileFormat::Delta) => writer.save_table(&self.session.table_at(path)?).await,
            _ => writer.save(path).await,
        }
    }

    /// Saves its rows under a name in the warehouse, with the writer that `configure` makes. A new
    /// table is managed, unless it is given a `location`.
    pub async fn save_as_table(
        &self,
        name: &str,
        location: Option<&str>,
        configure: impl Fn(FileWriter) -> FileWriter + Sync,
    ) -> Result<RecordBatch> {
        loop {
            let writer = self.writer(&configure).await?;
            if let Some(report) =
                Box::pin(self.session.save_named(name, location, self.named_plan().await?, writer))
                    .await?
            {
                return Ok(report);
            }
        }
    }

    /// Adds its rows to a table, or replaces that table's. Columns match by position.
    pub async fn insert_into(&self, name: &str, overwrites: bool) -> Result<RecordBatch> {
        self.session.insert_plan(name, self.shape().await?.shown()?.plan, overwrites).await
    }
}
