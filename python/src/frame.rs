//! A DataFrame's steps and actions.

use std::future::Future;

use lakebed::{DataFrame, FileWriter, Grouping, JoinKind, SetOperation};
use pyo3::prelude::*;

use crate::arrow_stream::{Stream, source_of_parts};
use crate::errors::{carried, exception};
use crate::reports::Report;
use crate::runtime::wait;
use crate::values;

#[pyclass(frozen, module = "lakebed._native")]
pub struct Frame(pub DataFrame);

/// A `DataFrameWriter`'s settings.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Saving {
    format: String,
    mode: String,
    options: Vec<(String, String)>,
    partition_by: Vec<String>,
    buckets: Option<(u32, Vec<String>)>,
    sort_by: Vec<String>,
}

impl Saving {
    fn configuration(self) -> lakebed::Result<impl Fn(FileWriter) -> FileWriter> {
        let (format, mode) = (self.format.parse()?, self.mode.parse()?);
        Ok(move |writer: FileWriter| {
            let writer = writer
                .format(format)
                .mode(mode)
                .partition_by(&self.partition_by)
                .sort_by(&self.sort_by);
            let writer = self
                .buckets
                .iter()
                .fold(writer, |writer, (count, by)| writer.bucket_by(*count, by));
            self.options.iter().fold(writer, |writer, (key, value)| writer.option(key, value))
        })
    }
}

impl Frame {
    fn ask<T: Send + 'static, F: Future<Output = lakebed::Result<T>> + Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(DataFrame) -> F,
    ) -> PyResult<T> {
        wait(py, work(self.0.clone()))
    }
}

#[pymethods]
impl Frame {
    fn columns(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.ask(py, |frame| async move { frame.columns().await })
    }

    fn schema(&self, py: Python<'_>) -> PyResult<String> {
        self.ask(py, |frame| async move { Ok(frame.schema().await?.to_json()) })
    }

    fn column(&self, py: Python<'_>, name: String) -> PyResult<String> {
        self.ask(py, |frame| async move { frame.column(&name).await })
    }

    fn all_columns(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.ask(py, |frame| async move { frame.all_columns().await })
    }

    fn select(&self, py: Python<'_>, items: Vec<String>) -> PyResult<Self> {
        self.ask(py, |frame| async move { frame.select(&items).await }).map(Self)
    }

    fn with_columns(&self, py: Python<'_>, items: Vec<String>) -> PyResult<Self> {
        self.ask(py, |frame| async move { frame.with_columns(&items).await }).map(Self)
    }

    fn rename(&self, py: Python<'_>, old: String, new: String) -> PyResult<Self> {
        self.ask(py, |frame| async move { frame.rename(&old, &new).await }).map(Self)
    }

    fn rename_all(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Self> {
        self.ask(py, |frame| async move { frame.rename_all(&names).await }).map(Self)
    }

    fn drop(&self, py: Python<'_>, names: Vec<String>, columns: Vec<String>) -> PyResult<Self> {
        self.ask(py, |frame| async move { frame.drop(&names, &columns).await }).map(Self)
    }

    fn alias(&self, py: Python<'_>, alias: String) -> PyResult<Self> {
        self.ask(py, |frame| async move { frame.alias(&alias).await }).map(Self)
    }

    fn filter(&self, py: Python<'_>, condition: String) -> PyResult<Self> {
        self.ask(py, |frame| async move { frame.filter(&condition).await }).map(Self)
    }

    fn sort(&self, py: Python<'_>, keys: Vec<String>) -> PyResult<Self> {
        self.ask(py, |frame| async move { frame.sort(&keys).await }).map(Self)
    }

    fn limit(&self, py: Python<'_>, skip: usize, count: Option<usize>) -> PyResult<Self> {
        self.ask(py, |frame| async move { frame.limit(skip, count).await }).map(Self)
    }

    fn distinct(&self, py: Python<'_>, by: Option<Vec<String>>) -> PyResult<Self> {
        self.ask(py, |frame| async move { frame.distinct(by.as_deref()).await }).map(Self)
    }

    fn aggregate(
        &self,
        py: Python<'_>,
        grouping: &str,
        keys: Vec<String>,
        values: Vec<String>,
    ) -> PyResult<Self> {
        let grouping = match grouping {
            "rollup" => Grouping::Rollup,
            "cube" => Grouping::Cube,
            _ => Grouping::Plain,
        };
        self.ask(py, |frame| async move { frame.aggregate(grouping, &keys, &values).await })
            .map(Self)
    }

    fn join(
        &self,
        py: Python<'_>,
        other: &Self,
        how: &str,
        condition: Option<String>,
    ) -> PyResult<Self> {
        let (other, kind) = (other.0.clone(), how.parse::<JoinKind>().map_err(exception)?);
        self.ask(py, |frame| async move { frame.join(&other, kind, condition.as_deref()).await })
            .map(Self)
    }

    fn join_using(
        &self,
        py: Python<'_>,
        other: &Self,
        how: &str,
        names: Vec<String>,
    ) -> PyResult<Self> {
        let (other, kind) = (other.0.clone(), how.parse::<JoinKind>().map_err(exception)?);
        self.ask(py, |frame| async move { frame.join_using(&other, kind, &names).await }).map(Self)
    }

    fn combine(&self, py: Python<'_>, other: &Self, operation: &str) -> PyResult<Self> {
        let operation = match operation {
            "intersect" => SetOperation::Intersect,
            "intersectAll" => SetOperation::IntersectAll,
            "subtract" => SetOperation::Except,
            "exceptAll" => SetOperation::ExceptAll,
            _ => SetOperation::Union,
        };
        let other = other.0.clone();
        self.ask(py, |frame| async move { frame.combine(&other, operation).await }).map(Self)
    }

    fn union_by_name(&self, py: Python<'_>, other: &Self, allows_missing: bool) -> PyResult<Self> {
        let other = other.0.clone();
        self.ask(py, |frame| async move { frame.union_by_name(&other, allows_missing).await })
            .map(Self)
    }

    /// `function` takes a `Stream`, and is a generator of Arrow objects, so none of it runs yet.
    fn map_batches(&self, py: Python<'_>, schema: &str, function: Py<PyAny>) -> PyResult<Self> {
        let schema = values::schema(schema)?;
        let layout = schema.to_arrow();
        let map = move |rows| {
            let call = |py: Python<'_>| {
                Ok(function.bind(py).call1((Stream::running(py, rows)?,))?.try_iter()?.unbind())
            };
            Ok(source_of_parts(layout.clone(), Python::attach(call).map_err(carried)?))
        };
        self.ask(py, |frame| async move { frame.map_batches(schema, map).await }).map(Self)
    }

    fn cache(&self, py: Python<'_>) -> PyResult<Self> {
        self.ask(py, |frame| async move { frame.cache().await }).map(Self)
    }

    fn count(&self, py: Python<'_>) -> PyResult<u64> {
        self.ask(py, |frame| async move { frame.count().await })
    }

    fn explain(&self, py: Python<'_>) -> PyResult<Report> {
        self.ask(py, |frame| async move { Report::of_rows(&frame.explain().await?) })
    }

    fn stream(&self, py: Python<'_>) -> PyResult<Stream> {
        Stream::running(py, self.ask(py, |frame| async move { frame.stream().await })?)
    }

    /// Unlike one that passes through another library, an error here keeps its class.
    fn collect(&self, py: Python<'_>) -> PyResult<Stream> {
        self.ask(py, |frame| async move {
            let rows = frame.stream().await?;
            Ok(Stream::whole(rows.schema(), rows.collect().await?))
        })
    }

    fn create_view(&self, py: Python<'_>, name: String, replaces: bool) -> PyResult<()> {
        self.ask(py, |frame| async move { frame.create_view(&name, replaces).await })
    }

    fn save(&self, py: Python<'_>, path: String, saving: Saving) -> PyResult<Report> {
        let configure = saving.configuration().map_err(exception)?;
        self.ask(py, |frame| async move {
            Report::of_row(&frame.save(&path, configure).await?.to_batch())
        })
    }

    fn save_as_table(
        &self,
        py: Python<'_>,
        name: String,
        path: Option<String>,
        saving: Saving,
    ) -> PyResult<Report> {
        let configure = saving.configuration().map_err(exception)?;
        self.ask(py, |frame| async move {
            Report::of_row(&frame.save_as_table(&name, path.as_deref(), configure).await?)
        })
    }

    fn insert_into(&self, py: Python<'_>, name: String, overwrites: bool) -> PyResult<Report> {
        self.ask(
            py,
            |frame| async move { Report::of_row(&frame.insert_into(&name, overwrites).await?) },
        )
    }
}
