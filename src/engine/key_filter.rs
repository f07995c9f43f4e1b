//! A function that tests rows against keys which are known when a query is planned.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::DataType as ArrowType;
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::key_set::KeySet;
use crate::error::Result;

/// The name of [`function`].
pub(crate) const MAY_BE_KEY: &str = "__lakebed_may_be_key";

/// True for every row of the columns `keys`, which are in the layout that it will be called with.
pub(crate) fn function(keys: &[ArrayRef]) -> Result<Arc<ScalarUDF>> {
    let types = keys.iter().map(|column| column.data_type().clone()).collect();
    let signature = Signature::exact(types, Volatility::Immutable);
    Ok(Arc::new(KeyFilter { signature, keys: KeySet::of(&[keys.to_vec()])? }.into()))
}

#[derive(Debug, PartialEq, Eq)]
struct KeyFilter {
    signature: Signature,
    keys: KeySet,
}

impl Hash for KeyFilter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.signature.hash(state);
    }
}

impl ScalarUDFImpl for KeyFilter {
    fn name(&self) -> &str {
        MAY_BE_KEY
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[ArrowType]) -> DfResult<ArrowType> {
        Ok(ArrowType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DfResult<ColumnarValue> {
        let columns = call.args.iter().map(|values| values.to_array(call.number_rows));
        let columns = columns.collect::<DfResult<Vec<_>>>()?;
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::from(self.keys.holds(&columns)?))))
    }
}
