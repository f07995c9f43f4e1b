//! Where frames come from.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{FutureExt, StreamExt, future, stream};

use super::columns::{Column, Columns};
use super::shape::Shape;
use super::{DataFrame, Origin};
use crate::engine::fragment::Sql;
use crate::engine::planner::Planner;
use crate::engine::table_name::TableName;
use crate::engine::{dialect, streamed};
use crate::error::{Error, Result};
use crate::files::read::FileReader;
use crate::format::schema::Schema;
use crate::ops::read::Read;
use crate::sql::file_table;
use crate::sql::parameters::Parameters;
use crate::sql::session::Session;
use crate::write::source::Source;

impl Origin {
    pub(super) async fn shape(&self) -> Result<Shape> {
        match self {
            Self::Table(read) => Ok(Shape::of_plan(read.logical_plan().await?)),
            Self::Files(files) => {
                Shape::of_table("files", file_table::relation(files.certain().await?).table)
            }
            Self::Rows(schema, open) => {
                // The names may be alike, which those of a table cannot be.
                let columns =
                    Columns(schema.fields.iter().map(|field| Column::new(&field.name)).collect());
                let (mut schema, open) = (schema.clone(), open.clone());
                schema
                    .fields
                    .iter_mut()
                    .zip(columns.keys())
                    .for_each(|(field, key)| field.name = key);
                let table = streamed::of_sources(schema, move || open())?;
                Ok(Shape::new(Shape::of_table("rows", table)?.plan, columns))
            }
        }
    }
}

impl Session {
    /// Files, or a table. Those that a folder holds are listed now.
    pub async fn read(&self, reader: FileReader) -> Result<DataFrame> {
        let reader = reader.storage(self.catalog().options.clone());
        if !reader.is_table() {
            return Ok(DataFrame::of_origin(self, Origin::Files(reader.open().await?)));
        }
        let frame = self.read_table(reader.table_read(|path| self.table_at(path))?);
        frame.shape().await?;
        Ok(frame)
    }

    /// The rows of a read. Nothing is checked until they or their columns are asked for.
    pub fn read_table(&self, read: Read) -> DataFrame {
        DataFrame::of_origin(self, Origin::Table(Arc::new(read)))
    }

    /// Rows in memory, which are not copied.
    pub fn read_batches(&self, schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<DataFrame> {
        let columns = Schema::from_arrow(&schema)?;
        Ok(self.read_stream(columns, move || {
            Ok(Source::from_stream(
                schema.clone(),
                stream::iter(batches.clone()).map(Ok::<_, Error>),
            ))
        }))
    }

    /// The rows that `open` gives, each time that they are read. Its columns become those of
    /// `schema` by position, if that changes no value.
    pub fn read_stream(
        &self,
        schema: Schema,
        open: impl Fn() -> Result<Source> + Send + Sync + 'static,
    ) -> DataFrame {
        DataFrame::of_origin(
            self,
            Origin::Rows(schema, Arc::new(move || future::ready(open()).boxed())),
        )
    }

    /// A table or a view, by its name in SQL.
    pub async fn read_named(&self, name: &str) -> Result<DataFrame> {
        let tokens = dialect::tokenize(name)?;
        let table = dialect::parse(&tokens, TableName::parse)?;
        let frame = self.planned(&Sql::fill("SELECT * FROM ?", [&Sql::of_tokens(&tokens)])).await?;
        frame.alias(table.last()).await
    }

    /// Runs a script, as [`Session::sql_with`] does. If it ends in a query, that is only planned.
    pub async fn read_sql(&self, script: &str, parameters: &Parameters) -> Result<DataFrame> {
        let last = self.run_up_to_last(script, parameters).await?;
        let frame = async {
            if let Some(query) = last.query() {
                return self.planned(&query).await;
            }
            let report = Box::pin(self.execute(&last)).await?;
            self.read_batches(report.schema(), report.collect().await?)
        };
        frame.await.map_err(|error| last.locate(error))
    }

    async fn planned(&self, query: &Sql) -> Result<DataFrame> {
        let (plan, names) =
            Box::pin(Planner::new(self.catalog(), None)?.plan_result(query)).await?;
        let columns = Columns(names.into_iter().map(Column::new).collect());
        Ok(DataFrame::of_shape(self, Shape::new(plan, columns)))
    }
}
