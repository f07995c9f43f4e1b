//! CSV, JSON, text, Parquet and Arrow files, in and out.

pub(crate) mod format;
mod options;
pub(crate) mod read;
pub(crate) mod write;
