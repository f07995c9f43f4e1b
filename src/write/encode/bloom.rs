//! Parquet's Bloom filters, which let a lookup skip row groups whose bounds say nothing.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType as ArrowType, Int32Type, Int64Type};
use parquet::basic::Type as PhysicalType;
use parquet::bloom_filter::Sbbf;

use crate::error::Result;

/// Low enough for a merge of some hundred keys to skip row groups too.
const FALSE_POSITIVES: f64 = 0.001;

/// Calls `visit` with the bytes that are hashed for each value, in a column stored as `stored`.
pub(crate) fn for_each_key(
    values: &ArrayRef,
    stored: PhysicalType,
    mut visit: impl FnMut(&[u8]),
) -> Result<()> {
    match stored {
        // A value that does not fit becomes NULL, and no such column has it.
        PhysicalType::INT32 => {
            let numbers = cast(values, &ArrowType::Int32)?;
            numbers
                .as_primitive::<Int32Type>()
                .iter()
                .flatten()
                .for_each(|n| visit(&n.to_le_bytes()))
        }
        PhysicalType::INT64 => {
            let numbers = cast(values, &ArrowType::Int64)?;
            numbers
                .as_primitive::<Int64Type>()
                .iter()
                .flatten()
                .for_each(|n| visit(&n.to_le_bytes()))
        }
        _ if matches!(values.data_type(), ArrowType::Dictionary(..)) => {
            return for_each_key(&cast(values, &ArrowType::Utf8View)?, stored, visit);
        }
        _ => {
            cast(values, &ArrowType::BinaryView)?.as_binary_view().iter().flatten().for_each(visit)
        }
    }
    Ok(())
}

pub(super) fn filter_of(arrays: &[ArrayRef], stored: PhysicalType) -> Result<Sbbf> {
    let values: usize = arrays.iter().map(|array| array.len()).sum();
    let mut filter = Sbbf::new_with_ndv_fpp(values as u64, FALSE_POSITIVES / 2.0)?;
    for array in arrays {
        for_each_key(array, stored, |key| filter.insert(key))?;
    }
    filter.fold_to_target_fpp(FALSE_POSITIVES);
    Ok(filter)
}
