//! A Bloom filter of a join's keys. Testing a bit is far cheaper than probing the hash table, and
//! when few rows match, the others need no more than that.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType as ArrowType;
use datafusion::common::hash_utils::{RandomState, with_hashes};
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::error::Result;

/// The name of [`function`].
pub(crate) const MAY_BE_KEY: &str = "__lakebed_may_be_key";
/// So that about one in this many other values passes.
const BITS_PER_KEY: usize = 32;

/// True for every row of the columns `keys`, which are in the layout that it will be called with.
pub(crate) fn function(keys: &[ArrayRef]) -> Result<Arc<ScalarUDF>> {
    let size = (keys[0].len() * BITS_PER_KEY).next_power_of_two();
    let mut bits = BooleanBufferBuilder::new(size);
    bits.append_n(size, false);
    with_hashes(keys, &RandomState::default(), |hashes| {
        hashes.iter().for_each(|hash| bits.set_bit(*hash as usize & (size - 1), true));
        Ok(())
    })?;
    let types = keys.iter().map(|column| column.data_type().clone()).collect();
    let signature = Signature::exact(types, Volatility::Immutable);
    Ok(Arc::new(KeyFilter { signature, bits: bits.finish() }.into()))
}

#[derive(Debug, PartialEq, Eq)]
struct KeyFilter {
    signature: Signature,
    bits: BooleanBuffer,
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
        let (bytes, last_bit) = (self.bits.values(), self.bits.len() - 1);
        let passed = with_hashes(&columns, &RandomState::default(), |hashes| {
            Ok(BooleanBuffer::collect_bool(hashes.len(), |row| {
                arrow::util::bit_util::get_bit(bytes, hashes[row] as usize & last_bit)
            }))
        })?;
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::from(passed))))
    }
}
