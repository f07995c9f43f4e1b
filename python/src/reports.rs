//! What an operation did, as Python's dictionaries.

use lakebed::arrow::array::RecordBatch;
use lakebed::arrow::json::WriterBuilder;
use lakebed::arrow::json::writer::JsonArray;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use serde_json::Value as Json;

use crate::errors::invalid;

pub struct Report(pub Json);

impl Report {
    /// A list with a dictionary for each row.
    pub fn of_rows(batch: &RecordBatch) -> lakebed::Result<Self> {
        let mut writer =
            WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(Vec::new());
        writer.write(batch)?;
        writer.finish()?;
        serde_json::from_slice(&writer.into_inner()).map(Self).map_err(invalid)
    }

    pub fn of_row(batch: &RecordBatch) -> lakebed::Result<Self> {
        Ok(Self(Self::of_rows(batch)?.0.get_mut(0).map(Json::take).unwrap_or_default()))
    }
}

impl<'py> IntoPyObject<'py> for Report {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        use pyo3::IntoPyObjectExt;
        match self.0 {
            Json::Null => Ok(py.None().into_bound(py)),
            Json::Bool(value) => value.into_bound_py_any(py),
            Json::Number(number) => match number.as_i64() {
                Some(whole) => whole.into_bound_py_any(py),
                None => number.as_f64().into_bound_py_any(py),
            },
            Json::String(text) => text.into_bound_py_any(py),
            Json::Array(items) => PyList::new(py, items.into_iter().map(Self)).map(Bound::into_any),
            Json::Object(members) => {
                let dict = PyDict::new(py);
                members.into_iter().try_for_each(|(key, value)| dict.set_item(key, Self(value)))?;
                Ok(dict.into_any())
            }
        }
    }
}
