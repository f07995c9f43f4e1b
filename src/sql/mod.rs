//! SQL on tables named by path: SELECT, EXPLAIN, CREATE TABLE and INSERT.

mod ddl;
mod output_names;
mod query;
pub(crate) mod session;
pub(crate) mod statement;
