//! The order of a sequence that is stored as text, in which `9` comes before `10` and one time has
//! several spellings.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::DataType as ArrowType;
use chrono::Utc;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};

use crate::error::{Error, Result};

/// The name of [`function`].
pub(crate) const TEXT_ORDER: &str = "__lakebed_text_order";

fn sort_key(text: &str) -> Result<String> {
    if text.as_bytes().get(4) == Some(&b'-')
        && let Ok(time) = string_to_datetime(&Utc, text)
    {
        return Ok(time.format("t%Y%m%d%H%M%S%.9f").to_string());
    }
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b':') {
        return Err(Error::invalid(format!(
            "the sequence '{text}' is neither an ISO 8601 time nor a counter, so its order is \
             unknown; give the column a type, with --schema for a file"
        )));
    }
    // By length first, which is right in any base and for any fixed width.
    let digits = text.trim_start_matches('0');
    Ok(format!("n{:010}{digits}", digits.len()))
}

/// Strings that sort as the times or counters in `sequence` do. Any other type is its own key.
pub(crate) fn sort_keys(sequence: &ArrayRef) -> Result<ArrayRef> {
    let Some(texts) = sequence.as_string_view_opt() else { return Ok(sequence.clone()) };
    let keys = texts.iter().map(|text| text.map(sort_key).transpose());
    Ok(Arc::new(keys.collect::<Result<StringViewArray>>()?))
}

pub(crate) fn function() -> Arc<ScalarUDF> {
    let apply =
        |args: &[ColumnarValue]| Ok(sort_keys(&ColumnarValue::values_to_arrays(args)?[0])?.into());
    let text = ArrowType::Utf8View;
    Arc::new(create_udf(
        TEXT_ORDER,
        vec![text.clone()],
        text,
        Volatility::Immutable,
        Arc::new(apply),
    ))
}
