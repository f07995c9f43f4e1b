//! A table's operations.

mod settings;

use std::future::Future;
use std::time::Duration;

use futures::StreamExt;
use lakebed::{Convert, DataFrame, Error, SaveMode, Source, Vacuum};
use parking_lot::Mutex;
use pyo3::prelude::*;
use serde_json::json;

use self::settings::{Merging, Optimizing, Reading, Writing};
use crate::arrow_stream::{Stream, import, import_whole};
use crate::errors::{exception, invalid};
use crate::frame::Frame;
use crate::reports::Report;
use crate::runtime::wait;
use crate::transaction::Transaction;
use crate::values::{self, When, as_of};

#[pyclass(frozen, module = "lakebed._native")]
pub struct Table {
    pub inner: lakebed::Table,
    pub session: lakebed::Session,
}

/// A frame, or an Arrow object and whether that is in memory.
enum Rows {
    Frame(DataFrame),
    Arrow(Source),
}

impl FromPyObject<'_, '_> for Rows {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(frame) = given.cast::<Frame>() {
            return Ok(Self::Frame(frame.get().0.clone()));
        }
        let (data, is_in_memory): (Bound<'_, PyAny>, bool) = given.extract()?;
        if !is_in_memory {
            return Ok(Self::Arrow(Source::from_reader(import(&data)?)));
        }
        let (schema, batches) = import_whole(&data)?;
        Ok(Self::Arrow(Source::from_stream(
            schema,
            futures::stream::iter(batches).map(Ok::<_, Error>),
        )))
    }
}

impl Rows {
    async fn source(self) -> lakebed::Result<Source> {
        match self {
            Self::Frame(frame) => frame.source().await,
            Self::Arrow(source) => Ok(source),
        }
    }
}

fn period(seconds: f64) -> PyResult<Duration> {
    Duration::try_from_secs_f64(seconds)
        .map_err(|_| exception(invalid("a period of time cannot be negative")))
}

impl Table {
    fn ask<T: Send + 'static, F: Future<Output = lakebed::Result<T>> + Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(lakebed::Table) -> F,
    ) -> PyResult<T> {
        wait(py, work(self.inner.clone()))
    }
}

#[pymethods]
impl Table {
    fn exists(&self, py: Python<'_>) -> PyResult<bool> {
        self.ask(py, |table| async move { table.exists().await })
    }

    fn snapshot(&self, py: Python<'_>, when: Option<When>, with_totals: bool) -> PyResult<Report> {
        let at = as_of(when)?;
        self.ask(py, |table| async move {
            let own = table.snapshot_as_of(at).await?;
            let mut facts = json!({
                "version": own.version(),
                "id": own.id(),
                "description": own.description(),
                "schema": own.schema(),
                "partitionColumns": own.partition_columns(),
                "clusteringColumns": own.clustering_columns(),
                "protocol": own.protocol(),
                "properties": own.properties(),
            });
            if with_totals {
                let totals = own.totals().await?;
                facts["numFiles"] = totals.files.into();
                facts["sizeInBytes"] = totals.bytes.into();
                facts["numRecords"] = totals.rows.into();
            }
            Ok(Report(facts))
        })
    }

    fn app_version(&self, py: Python<'_>, app_id: String) -> PyResult<Option<i64>> {
        self.ask(py, |table| async move { Ok(table.snapshot().await?.app_version(&app_id)) })
    }

    fn domain(&self, py: Python<'_>, name: String) -> PyResult<Option<String>> {
        self.ask(
            py,
            |table| async move { Ok(table.snapshot().await?.domain(&name).map(str::to_owned)) },
        )
    }

    fn read(&self, reading: Reading) -> PyResult<Frame> {
        Ok(Frame(self.session.read_table(reading.apply(self.inner.read())?)))
    }

    fn plan(&self, py: Python<'_>, reading: Reading) -> PyResult<Report> {
        let plan = wait(py, reading.apply(self.inner.read())?.plan())?;
        let split = |split: &lakebed::Split| {
            json!({
                "path": split.file.decoded_path(),
                "sizeInBytes": split.file.size,
                "numRecords": split.num_records(),
                "partitionValues": split.file.partition_values,
                "split": json!(split).to_string(),
            })
        };
        let files: Vec<_> = plan.splits.iter().map(split).collect();
        Ok(Report(
            json!({"version": plan.version, "files": files, "tableFiles": plan.table_files, "steps": plan.steps}),
        ))
    }

    fn follow_changes(
        &self,
        py: Python<'_>,
        start: Option<When>,
        seconds: f64,
    ) -> PyResult<Stream> {
        let changes = self.inner.changes(as_of(start)?).follow(period(seconds)?);
        Stream::running(py, wait(py, changes.stream())?)
    }

    fn create(&self, py: Python<'_>, schema: &str, writing: Writing) -> PyResult<Report> {
        let define = self.inner.create_empty(values::schema(schema)?);
        Report::of_row(&wait(py, writing.apply(define).map_err(exception)?)?.to_batch())
            .map_err(exception)
    }

    fn write(&self, py: Python<'_>, rows: Rows, writing: Writing) -> PyResult<Report> {
        self.ask(py, |table| async move {
            let write = writing.apply(table.write(rows.source().await?))?;
            Report::of_row(&write.await?.to_batch())
        })
    }

    fn write_files(&self, py: Python<'_>, rows: Rows) -> PyResult<Vec<String>> {
        self.ask(py, |table| async move {
            let files = table.write_files(rows.source().await?).await?;
            Ok(files.iter().map(|file| json!(file).to_string()).collect())
        })
    }

    fn transaction(&self, py: Python<'_>) -> PyResult<Transaction> {
        self.ask(py, |table| async move {
            Ok(Transaction(Mutex::new(Some(table.transaction().await?))))
        })
    }

    fn merge(&self, py: Python<'_>, rows: Rows, merging: Merging) -> PyResult<Report> {
        self.ask(py, |table| async move {
            let merge = merging.apply(table.merge(rows.source().await?));
            Report::of_row(&merge.await?.to_batch())
        })
    }

    fn delete(
        &self,
        py: Python<'_>,
        condition: Option<&str>,
        dry_run: bool,
        app: Option<(String, i64)>,
    ) -> PyResult<Report> {
        let delete = condition
            .map_or_else(|| self.inner.truncate(), |condition| self.inner.delete(condition));
        let delete = app.into_iter().fold(delete.dry_run(dry_run), |delete, (id, version)| {
            delete.app_transaction(id, version)
        });
        wait(py, async { Report::of_row(&delete.await?.to_batch()) })
    }

    fn update(
        &self,
        py: Python<'_>,
        condition: &str,
        assignments: &str,
        dry_run: bool,
        app: Option<(String, i64)>,
    ) -> PyResult<Report> {
        let update = self.inner.update(condition).set(assignments).dry_run(dry_run);
        let update = app
            .into_iter()
            .fold(update, |update, (id, version)| update.app_transaction(id, version));
        wait(py, async { Report::of_row(&update.await?.to_batch()) })
    }

    fn checkpoint(&self, py: Python<'_>) -> PyResult<u64> {
        self.ask(py, |table| async move { table.checkpoint().await })
    }

    fn optimize(&self, py: Python<'_>, optimizing: Optimizing) -> PyResult<Report> {
        let optimize = optimizing.apply(self.inner.optimize()).map_err(exception)?;
        wait(py, async { Report::of_row(&optimize.await?.to_batch()) })
    }

    fn vacuum(
        &self,
        py: Python<'_>,
        hours: Option<f64>,
        force: bool,
        dry_run: bool,
    ) -> PyResult<Report> {
        let retention = hours.map(|hours| period(hours * 3600.0)).transpose()?;
        let vacuum = retention.into_iter().fold(self.inner.vacuum(), Vacuum::retain);
        wait(py, async move {
            let report = vacuum.force(force).dry_run(dry_run).await?;
            let mut counts = Report::of_row(&report.to_batch())?;
            counts.0["files"] = report.files.iter().map(|file| file.path.as_str()).collect();
            Ok(counts)
        })
    }

    fn restore(&self, py: Python<'_>, to: When) -> PyResult<Report> {
        let to = as_of(Some(to))?;
        self.ask(py, |table| async move { Report::of_row(&table.restore(to).await?.to_batch()) })
    }

    fn clone_to(
        &self,
        py: Python<'_>,
        target: &Self,
        when: Option<When>,
        shallow: bool,
        replace: bool,
        properties: Vec<(String, String)>,
    ) -> PyResult<Report> {
        let mode = if replace { SaveMode::Overwrite } else { SaveMode::ErrorIfExists };
        let clone =
            self.inner.clone_to(&target.inner).as_of(as_of(when)?).shallow(shallow).mode(mode);
        let clone =
            properties.into_iter().fold(clone, |clone, (key, value)| clone.property(key, value));
        wait(py, async { Report::of_row(&clone.await?.to_batch()) })
    }

    fn convert(&self, py: Python<'_>, partitions: Option<&str>) -> PyResult<Report> {
        let partitions = partitions.map(values::schema).transpose()?;
        let convert = partitions.into_iter().fold(self.inner.convert(), Convert::partitioned_by);
        wait(py, async { Report::of_row(&convert.await?.to_batch()) })
    }

    /// The columns that differ, and the rows.
    fn diff(&self, py: Python<'_>, before: When, after: When) -> PyResult<(Report, Stream)> {
        let (from, to) = (as_of(Some(before))?, as_of(Some(after))?);
        let (columns, rows) = self.ask(py, |table| async move {
            let diff = table.diff(from, to).await?;
            Ok((diff.columns(), diff.rows().await?))
        })?;
        let columns = columns.iter().map(|one| json!({"column": one.column, "change": one.change, "from": one.from, "to": one.to}));
        Ok((Report(columns.collect()), Stream::running(py, rows)?))
    }

    fn verify(&self, py: Python<'_>, deep: bool) -> PyResult<Report> {
        let damage = wait(py, self.inner.verify().deep(deep))?.damage;
        let found = damage
            .iter()
            .map(|one| json!({"file": one.file, "problem": one.problem, "remedy": one.remedy}));
        Ok(Report(found.collect()))
    }

    fn repair(&self, py: Python<'_>, dry_run: bool) -> PyResult<Report> {
        let repair = self.inner.repair().dry_run(dry_run);
        wait(py, async {
            let report = repair.await?;
            let mut counts = Report::of_row(&report.to_batch())?;
            counts.0["files"] = Report::of_rows(&report.files_to_batch()?)?.0;
            Ok(counts)
        })
    }

    fn doctor(&self, py: Python<'_>) -> PyResult<Report> {
        let findings = self.ask(py, |table| async move { table.doctor().await })?;
        let finding = |one: lakebed::Finding| {
            let figures: serde_json::Map<_, _> =
                one.figures.into_iter().map(|(name, figure)| (name, figure.into())).collect();
            json!({"check": one.check, "isProblem": one.is_problem, "summary": one.summary, "fix": one.fix, "figures": figures})
        };
        Ok(Report(findings.into_iter().map(finding).collect()))
    }
}
