//! NaN has many bit patterns, and Arrow sorts those with the sign bit below every number. On x86
//! arithmetic yields just those, so all are turned into the one that sorts highest.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Float32Type, Float64Type};

pub(crate) fn with_one_nan(array: &ArrayRef) -> ArrayRef {
    macro_rules! replace {
        ($arrow_type:ty, $nan:expr) => {
            if let Some(floats) = array.as_primitive_opt::<$arrow_type>()
                && floats.values().iter().fold(false, |any, value| any | value.is_nan())
            {
                return Arc::new(
                    floats
                        .unary::<_, $arrow_type>(|value| if value.is_nan() { $nan } else { value }),
                );
            }
        };
    }
    replace!(Float32Type, f32::NAN);
    replace!(Float64Type, f64::NAN);
    array.clone()
}
