//! SQL on tables named by path: SELECT, EXPLAIN, CREATE TABLE and INSERT.

mod ddl;
mod dml;
mod output_names;
pub(crate) mod session;
pub(crate) mod statement;
