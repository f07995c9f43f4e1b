//! Python's values, versions and schemas as the library's.

use lakebed::{AsOf, Schema, Value, parse_timestamp};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString};

use crate::arrow_stream::{Stream, import_whole};
use crate::errors::{exception, invalid};

/// `lakebed._values` gives any value but None, a bool, a number and text as a kind and its parts.
pub fn value(given: &Bound<'_, PyAny>) -> PyResult<Value> {
    Ok(if given.is_none() {
        Value::Null
    } else if given.is_instance_of::<PyBool>() {
        Value::Boolean(given.extract()?)
    } else if given.is_instance_of::<PyInt>() {
        Value::Long(given.extract()?)
    } else if given.is_instance_of::<PyFloat>() {
        Value::Double(given.extract()?)
    } else if given.is_instance_of::<PyString>() {
        Value::String(given.extract()?)
    } else {
        let part = given.get_item(1)?;
        match given.get_item(0)?.extract::<String>()?.as_str() {
            "binary" => Value::Binary(part.extract()?),
            "date" => Value::Date(part.extract()?),
            "timestamp" => Value::Timestamp(part.extract()?),
            _ => Value::Decimal { unscaled: part.extract()?, scale: given.get_item(2)?.extract()? },
        }
    })
}

#[pyfunction]
pub fn literal(given: &Bound<'_, PyAny>) -> PyResult<String> {
    Ok(value(given)?.to_sql())
}

/// A version, or a time as text.
#[derive(FromPyObject)]
pub enum When {
    Version(i64),
    Time(String),
}

pub fn as_of(when: Option<When>) -> PyResult<AsOf> {
    let as_of = match when {
        None => Ok(AsOf::Latest),
        Some(When::Version(version)) => version
            .try_into()
            .map(AsOf::Version)
            .map_err(|_| invalid(format!("there is no version {version}"))),
        Some(When::Time(time)) => parse_timestamp(&time).map(AsOf::Timestamp),
    };
    as_of.map_err(exception)
}

pub fn schema(json: &str) -> PyResult<Schema> {
    Schema::from_json(json).map_err(|error| exception(invalid(error)))
}

/// DDL as the JSON that Spark and Delta share.
#[pyfunction]
pub fn parse_schema(ddl: &str) -> PyResult<String> {
    Ok(Schema::from_ddl(ddl).map_err(exception)?.to_json())
}

/// No rows, with the Arrow types of a schema.
#[pyfunction]
pub fn arrow_schema(json: &str) -> PyResult<Stream> {
    Ok(Stream::whole(schema(json)?.to_arrow(), Vec::new()))
}

/// The schema of an Arrow object, as JSON.
#[pyfunction]
pub fn schema_of(data: &Bound<'_, PyAny>) -> PyResult<String> {
    Ok(Schema::from_arrow(&import_whole(data)?.0).map_err(exception)?.to_json())
}
