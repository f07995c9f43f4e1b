//! A session, and the frames that start from it.

use std::collections::BTreeMap;
use std::time::Duration;

use lakebed::arrow::array::RecordBatchReader;
use lakebed::{FileReader, Parameters, Schema, Source, parse_size};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::arrow_stream::{import, import_whole};
use crate::errors::{carried, exception, invalid};
use crate::frame::Frame;
use crate::runtime::{OPTIONS, wait};
use crate::table::Table;
use crate::values::{self, value};

#[pyclass(frozen, module = "lakebed._native")]
pub struct Session {
    pub inner: lakebed::Session,
}

#[pymethods]
impl Session {
    #[new]
    fn new(
        warehouse: Option<String>,
        storage_options: BTreeMap<String, String>,
        memory_limit: Option<String>,
        commit_deadline: Option<f64>,
    ) -> PyResult<Self> {
        let mut options = OPTIONS.clone();
        for (key, value) in storage_options {
            options = options.storage_option(key, value);
        }
        if let Some(size) = memory_limit {
            options = options.memory_limit(parse_size(&size).map_err(exception)? as usize);
        }
        if let Some(seconds) = commit_deadline {
            let period = Duration::try_from_secs_f64(seconds);
            options = options.commit_deadline(period.map_err(|error| exception(invalid(error)))?);
        }
        let inner =
            warehouse.into_iter().fold(lakebed::Session::new(options), lakebed::Session::warehouse);
        Ok(Self { inner })
    }

    fn sql(
        &self,
        py: Python<'_>,
        script: String,
        positional: Vec<Bound<'_, PyAny>>,
        named: BTreeMap<String, Bound<'_, PyAny>>,
    ) -> PyResult<Frame> {
        let (session, mut parameters) = (self.inner.clone(), Parameters::new());
        for given in positional {
            parameters = parameters.positional(value(&given)?);
        }
        for (name, given) in named {
            parameters = parameters.named(name, value(&given)?);
        }
        wait(py, async move { session.read_sql(&script, &parameters).await }).map(Frame)
    }

    fn read(
        &self,
        py: Python<'_>,
        paths: Vec<String>,
        format: &str,
        options: Vec<(String, String)>,
        schema: Option<&str>,
    ) -> PyResult<Frame> {
        let reader = FileReader::new(paths).format(format.parse().map_err(exception)?);
        let reader =
            options.into_iter().fold(reader, |reader, (key, value)| reader.option(key, value));
        let reader =
            schema.map(values::schema).transpose()?.into_iter().fold(reader, FileReader::schema);
        let session = self.inner.clone();
        wait(py, async move { session.read(reader).await }).map(Frame)
    }

    fn read_named(&self, py: Python<'_>, name: String) -> PyResult<Frame> {
        let session = self.inner.clone();
        wait(py, async move { session.read_named(&name).await }).map(Frame)
    }

    /// An Arrow object that is in memory.
    fn read_batches(&self, data: &Bound<'_, PyAny>, schema: Option<&str>) -> PyResult<Frame> {
        let (own, batches) = import_whole(data)?;
        Ok(Frame(match schema.map(values::schema).transpose()? {
            Some(schema) => self.inner.read_stream(schema, move || Ok(batches.clone().into())),
            None => self.inner.read_batches(own, batches).map_err(exception)?,
        }))
    }

    /// `open` gives an Arrow object each time that the rows are read.
    fn read_stream(&self, open: &Bound<'_, PyAny>, schema: Option<&str>) -> PyResult<Frame> {
        let first = import(&open.call0()?)?;
        let own = || Schema::from_arrow(&first.schema()).map_err(exception);
        let schema = schema.map_or_else(own, values::schema)?;
        let (first, open) = (Mutex::new(Some(first)), open.clone().unbind());
        Ok(Frame(self.inner.read_stream(schema, move || {
            let again = || Python::attach(|py| import(&open.bind(py).call0()?)).map_err(carried);
            let unread = first.lock().take();
            Ok(Source::from_reader(unread.map_or_else(again, Ok)?))
        })))
    }

    fn location_of(&self, py: Python<'_>, name: String) -> PyResult<String> {
        let session = self.inner.clone();
        wait(py, async move { session.location_of(&name).await })
    }

    fn table(&self, location: &str) -> PyResult<Table> {
        Ok(Table {
            inner: self.inner.table_at(location).map_err(exception)?,
            session: self.inner.clone(),
        })
    }
}
