//! CSV, JSON Lines, Parquet and Arrow files, in and out.

mod columnar;
mod csv;
mod csv_quotes;
pub(crate) mod format;
mod infer;
mod inputs;
mod json;
pub(crate) mod output;
pub(crate) mod reader;
mod text_output;
mod typing;
