//! Rows in and out through the Arrow PyCapsule stream, with no copy.

use std::ffi::CStr;
use std::sync::Arc;

use futures::StreamExt;
use lakebed::arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use lakebed::arrow::datatypes::SchemaRef;
use lakebed::arrow::error::ArrowError;
use lakebed::arrow::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use lakebed::{Batches, Source};
use parking_lot::Mutex;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyIterator};
use tokio::runtime::Runtime;

use crate::errors::{carried, exception, invalid};
use crate::runtime::{threads, wait};

const CAPSULE: &CStr = c"arrow_array_stream";

pub fn import(data: &Bound<'_, PyAny>) -> PyResult<RecordBatchStreamReader> {
    let capsule = data.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(CAPSULE))?.cast::<FFI_ArrowArrayStream>();
    // SAFETY: a capsule of this name holds an ArrowArrayStream, which its consumer may move out.
    unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr()) }
        .map_err(|error| exception(error.into()))
}

/// For data that is in memory already.
pub fn import_whole(data: &Bound<'_, PyAny>) -> PyResult<(SchemaRef, Vec<RecordBatch>)> {
    let reader = import(data)?;
    let schema = reader.schema();
    Ok((schema, reader.collect::<Result<_, _>>().map_err(|error| exception(error.into()))?))
}

/// The rows of each Arrow object that `parts` gives. They need not have just that `schema`.
pub fn source_of_parts(schema: SchemaRef, parts: Py<PyIterator>) -> Source {
    let next = move || {
        let part = |py: Python<'_>| parts.bind(py).clone().next().map(|part| import_whole(&part?));
        Some(match Python::try_attach(part).flatten()? {
            Ok((_, batches)) => batches.into_iter().map(Ok).collect(),
            Err(raised) => vec![Err(carried(raised))],
        })
    };
    Source::from_reader(RecordBatchIterator::new(std::iter::from_fn(next).flatten(), schema))
}

struct Running {
    schema: SchemaRef,
    /// With the threads that do its work. `None` after its end.
    rows: Option<(Batches, Arc<Runtime>)>,
}

impl Running {
    fn next_batch(&mut self, py: Python<'_>) -> PyResult<Option<RecordBatch>> {
        let Some((mut rows, threads)) = self.rows.take() else { return Ok(None) };
        let (batch, rows) = wait(py, async move { Ok((rows.next().await.transpose()?, rows)) })?;
        self.rows = batch.is_some().then_some((rows, threads));
        Ok(batch)
    }
}

impl Iterator for Running {
    type Item = Result<RecordBatch, ArrowError>;

    /// A consumer may hold the GIL, which the work may need; so it is taken, and then released.
    fn next(&mut self) -> Option<Self::Item> {
        let next = |py: Python<'_>| {
            self.next_batch(py).map_err(|raised| {
                // The C interface ends a message at a NUL.
                let message = raised.to_string().replace('\0', r"\0");
                if raised.is_instance_of::<PyKeyboardInterrupt>(py) {
                    // SAFETY: any thread may call it. Only a message can pass through the consumer.
                    unsafe { pyo3::ffi::PyErr_SetInterrupt() }
                }
                ArrowError::CDataInterface(message)
            })
        };
        let has_ended = || Err(ArrowError::CDataInterface("Python has shut down".into()));
        Python::try_attach(next).unwrap_or_else(has_ended).transpose()
    }
}

impl RecordBatchReader for Running {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

enum Rows {
    Whole(SchemaRef, Vec<RecordBatch>),
    Running(Running),
}

/// Rows that one consumer of Arrow can take.
#[pyclass(frozen, module = "lakebed._native")]
pub struct Stream(Mutex<Option<Rows>>);

impl Stream {
    pub fn whole(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self(Mutex::new(Some(Rows::Whole(schema, batches))))
    }

    pub fn running(py: Python<'_>, rows: Batches) -> PyResult<Self> {
        let running = Running { schema: rows.schema(), rows: Some((rows, threads(py)?)) };
        Ok(Self(Mutex::new(Some(Rows::Running(running)))))
    }

    fn take(&self) -> PyResult<Rows> {
        let rows = self.0.lock().take();
        rows.ok_or_else(|| exception(invalid("these rows have been read")))
    }
}

#[pymethods]
impl Stream {
    /// The next of its rows, or None after the last. An error keeps its class.
    fn next_batch(&self, py: Python<'_>) -> PyResult<Option<Self>> {
        let (next, rest) = match self.take()? {
            Rows::Whole(schema, batches) => (
                (!batches.is_empty()).then(|| Self::whole(schema.clone(), batches)),
                Rows::Whole(schema, Vec::new()),
            ),
            Rows::Running(mut rows) => (
                rows.next_batch(py)?.map(|batch| Self::whole(rows.schema(), vec![batch])),
                Rows::Running(rows),
            ),
        };
        *self.0.lock() = Some(rest);
        Ok(next)
    }

    /// The protocol lets a producer pass over the schema that is asked for.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let reader: Box<dyn RecordBatchReader + Send> = match self.take()? {
            Rows::Whole(schema, batches) => {
                Box::new(RecordBatchIterator::new(batches.into_iter().map(Ok), schema))
            }
            Rows::Running(rows) => Box::new(rows),
        };
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(reader), CAPSULE)
    }
}
