//! SQL statements in Spark's dialect, and the warehouse that gives tables their names.

pub(crate) mod file_table;
mod namespace;
pub(crate) mod parameters;
mod parse;
mod run;
pub(crate) mod session;
pub(crate) mod statement;
mod warehouse;
