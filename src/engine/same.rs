//! Whether two values are the same in every way: NULLs, nested values and the sign of zero.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, make_comparator};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::DataType as ArrowType;
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::error::Result;

/// The name of [`function`], which takes pairs of values of one type.
pub(crate) const SAME: &str = "__lakebed_same";

/// For each row, whether every pair of columns agrees in it.
pub(crate) fn same_rows(pairs: &[(ArrayRef, ArrayRef)], rows: usize) -> Result<BooleanArray> {
    let mut comparators = Vec::new();
    for (left, right) in pairs {
        let right = cast(right, left.data_type())?;
        comparators.push(make_comparator(left, &right, SortOptions::default())?);
    }
    let is_same = |row| comparators.iter().all(|compare| compare(row, row).is_eq());
    Ok(BooleanArray::from_iter((0..rows).map(|row| Some(is_same(row)))))
}

pub(crate) fn function() -> Arc<ScalarUDF> {
    Arc::new(Same(Signature::variadic_any(Volatility::Immutable)).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Same(Signature);

impl ScalarUDFImpl for Same {
    fn name(&self) -> &str {
        SAME
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[ArrowType]) -> DfResult<ArrowType> {
        Ok(ArrowType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DfResult<ColumnarValue> {
        let arrays = call.args.iter().map(|value| value.to_array(call.number_rows));
        let arrays = arrays.collect::<DfResult<Vec<_>>>()?;
        let pairs: Vec<_> =
            arrays.as_chunks().0.iter().map(|[a, b]| (a.clone(), b.clone())).collect();
        Ok(ColumnarValue::Array(Arc::new(same_rows(&pairs, call.number_rows)?)))
    }
}
