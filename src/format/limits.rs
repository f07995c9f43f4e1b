//! How large the parts of a table may be. Past these, a table could exhaust its reader's memory or
//! stack, so it is neither read nor written.

use super::schema::{DataType, Schema};
use crate::error::{Error, Result};

/// Enough for a schema of about 100,000 columns.
pub(crate) const MAX_LINE_BYTES: usize = 16 << 20;
/// Deeper structs would pass the 128 levels of JSON that `serde_json` parses.
const MAX_TYPE_DEPTH: usize = 40;
/// Enough for any rows of a file of 500 million.
const MAX_VECTOR_BYTES: usize = 64 << 20;

/// Refuses a line that is too long. Gives the start of a line, before which none is.
pub(crate) fn check_lines(text: &[u8]) -> Result<usize> {
    let mut start = 0;
    while let Some(window) = text.get(start..=start + MAX_LINE_BYTES) {
        let Some(end) = window.iter().rposition(|byte| *byte == b'\n') else {
            return Err(Error::unsupported(format!(
                "a line of the log is over the limit of {} MB",
                MAX_LINE_BYTES >> 20
            )));
        };
        start += end + 1;
    }
    Ok(start)
}

pub(super) fn too_deep() -> Error {
    Error::unsupported(format!(
        "its types are nested more than {MAX_TYPE_DEPTH} deep, which is the limit"
    ))
}

pub(super) fn check_depth(schema: &Schema) -> Result<()> {
    fn fits(data_type: &DataType, levels: usize) -> bool {
        match data_type {
            _ if levels == 0 => !data_type.is_nested(),
            DataType::Struct(inner) => inner.fields.iter().all(|f| fits(&f.data_type, levels - 1)),
            DataType::Array { element, .. } => fits(element, levels - 1),
            DataType::Map { key, value, .. } => fits(key, levels - 1) && fits(value, levels - 1),
            _ => true,
        }
    }
    schema
        .fields
        .iter()
        .all(|field| fits(&field.data_type, MAX_TYPE_DEPTH))
        .then_some(())
        .ok_or_else(too_deep)
}

pub(super) fn check_vector(bytes: usize) -> Result<usize> {
    (bytes <= MAX_VECTOR_BYTES).then_some(bytes).ok_or_else(|| {
        Error::unsupported(format!(
            "a deletion vector is over the limit of {} MB",
            MAX_VECTOR_BYTES >> 20
        ))
    })
}
