//! A scalar function that is just a name, a result type and a computation on arrays.

use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::DataType as ArrowType;
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::error::{Error, Result};

type Returns = fn(&[ArrowType]) -> Result<ArrowType>;
type Compute = fn(&[ArrayRef]) -> Result<ArrayRef>;

#[derive(Debug)]
struct Builtin {
    name: &'static str,
    arguments: RangeInclusive<usize>,
    returns: Returns,
    compute: Compute,
    signature: Signature,
}

/// What `compute` gives is cast to the result's type.
pub(super) fn function(
    name: &'static str,
    arguments: RangeInclusive<usize>,
    returns: Returns,
    compute: Compute,
) -> Arc<ScalarUDF> {
    Arc::new(
        Builtin {
            name,
            arguments,
            returns,
            compute,
            signature: Signature::variadic_any(Volatility::Immutable),
        }
        .into(),
    )
}

pub(super) fn a_string(_: &[ArrowType]) -> Result<ArrowType> {
    Ok(ArrowType::Utf8)
}

pub(super) fn strings(_: &[ArrowType]) -> Result<ArrowType> {
    Ok(ArrowType::new_list(ArrowType::Utf8, true))
}

pub(super) fn texts(values: &ArrayRef) -> Result<StringArray> {
    Ok(cast(values, &ArrowType::Utf8)?.as_string().clone())
}

pub(super) fn longs(values: &ArrayRef) -> Result<Int64Array> {
    Ok(cast_with_options(
        values,
        &ArrowType::Int64,
        &CastOptions { safe: false, ..CastOptions::default() },
    )?
    .as_primitive()
    .clone())
}

/// The argument at `position`, or if that is left out `default` for each row.
pub(super) fn longs_or(
    arguments: &[ArrayRef],
    position: usize,
    default: i64,
) -> Result<Int64Array> {
    arguments
        .get(position)
        .map_or_else(|| Ok(Int64Array::from_value(default, arguments[0].len())), longs)
}

impl PartialEq for Builtin {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Builtin {}

impl Hash for Builtin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state)
    }
}

impl ScalarUDFImpl for Builtin {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[ArrowType]) -> DfResult<ArrowType> {
        if !self.arguments.contains(&types.len()) {
            Err(Error::invalid(format!("{} cannot take {} arguments", self.name, types.len())))?
        }
        Ok((self.returns)(types).map_err(|error| error.context(self.name))?)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DfResult<ColumnarValue> {
        let arguments = call
            .args
            .iter()
            .map(|argument| argument.to_array(call.number_rows))
            .collect::<DfResult<Vec<_>>>()?;
        let results = (self.compute)(&arguments).map_err(|error| error.context(self.name))?;
        Ok(ColumnarValue::Array(cast(&results, call.return_type())?))
    }
}
