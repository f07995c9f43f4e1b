//! NaN has many bit patterns, and Arrow sorts those with the sign bit below every number. On x86
//! arithmetic yields just those, so all are turned into the one that sorts highest.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::datatypes::{DataType as ArrowType, Float32Type, Float64Type};

pub(crate) fn holds_floats(data_type: &ArrowType) -> bool {
    match data_type {
        ArrowType::Struct(fields) => fields.iter().any(|field| holds_floats(field.data_type())),
        ArrowType::List(inner) | ArrowType::Map(inner, _) => holds_floats(inner.data_type()),
        other => other.is_floating(),
    }
}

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
    if !array.data_type().is_nested() || !holds_floats(array.data_type()) {
        return array.clone();
    }
    let data = array.to_data();
    let children =
        data.child_data().iter().map(|child| with_one_nan(&make_array(child.clone())).into_data());
    let children: Vec<_> = children.collect();
    if children.iter().zip(data.child_data()).all(|(new, old)| new.ptr_eq(old)) {
        return array.clone();
    }
    make_array(data.into_builder().child_data(children).build().expect("only values have changed"))
}
