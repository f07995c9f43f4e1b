//! SQL on tables named by path: SELECT, EXPLAIN, CREATE TABLE and INSERT.

mod alter;
mod columns;
mod ddl;
mod defaults;
mod dml;
mod output_names;
pub(crate) mod session;
pub(crate) mod statement;
