//! DataFusion's errors in lakebed's words.

use datafusion::common::{Column, SchemaError};
use datafusion::error::DataFusionError;

use crate::error::{Error, ErrorKind};
use crate::format::schema::{DataType, Field, Schema, did_you_mean};

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let kind = match error.find_root() {
            DataFusionError::NotImplemented(_) => ErrorKind::Unsupported,
            DataFusionError::ParquetError(_) => ErrorKind::Corrupt,
            DataFusionError::IoError(_)
            | DataFusionError::ObjectStore(_)
            | DataFusionError::ResourcesExhausted(_) => ErrorKind::Io,
            _ => ErrorKind::InvalidInput,
        };
        // The outer layers only name the optimizer rule that was running.
        let message = match (kind, error.find_root().message()) {
            (ErrorKind::Unsupported, what) => {
                // What follows is a dump of the expression.
                let is_subquery =
                    what.contains("Physical plan does not support") && what.contains("ubquery");
                let what = if is_subquery { "a subquery of this form; use a join" } else { &what };
                let what = what.trim_start_matches("Unsupported ast node ");
                format!("this SQL is not supported: {}", what.split(" { ").next().unwrap_or(what))
            }
            (_, message) if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) => {
                format!(
                    "the memory limit is too low for this query; raise it, or to join two large tables use MERGE ({message})"
                )
            }
            _ if let DataFusionError::SchemaError(fault, _) = error.find_root()
                && let SchemaError::FieldNotFound { field, valid_fields } = &**fault =>
            {
                no_such_column(field, valid_fields)
            }
            (_, message) if message.contains("must be aggregated") => {
                "a subquery that refers to the outer row must be an aggregate; wrap its value in \
                 max(), or use a join or MERGE"
                    .into()
            }
            (_, message) => without_hidden_columns(&message),
        };
        Self::wrap_as(kind, message, error)
    }
}

fn no_such_column(wanted: &Column, columns: &[Column]) -> String {
    let columns = columns.iter().filter(|column| !column.name.starts_with("__lakebed"));
    let guess = did_you_mean(&wanted.name, columns.clone().map(|column| column.name.as_str()));
    // Where the name is right, it is the table before it that is wrong.
    let is_misplaced = columns.clone().any(|column| column.name == wanted.name);
    let name = |column: &Column| {
        if is_misplaced && !column.flat_name().starts_with("__lakebed") {
            column.flat_name()
        } else {
            column.name.clone()
        }
    };
    let mut known = Schema::new(columns.map(|column| Field::new(name(column), DataType::Void)));
    known.fields.dedup();
    let guess = if is_misplaced { "" } else { &guess };
    let list = if known.fields.is_empty() {
        String::new()
    } else {
        format!("; the columns are {}", known.names())
    };
    format!("there is no column '{}'{guess}{list}", wanted.flat_name())
}

/// A list of the valid names has those by which rows are identified too.
fn without_hidden_columns(message: &str) -> String {
    let shown = |(index, part): &(usize, &str)| *index == 0 || !part.contains("__lakebed");
    let parts = message.split(", ").enumerate().filter(shown).map(|(_, part)| part);
    parts.collect::<Vec<_>>().join(", ")
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}
