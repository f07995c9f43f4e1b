//! The native part of the Python package. It converts values and waits; every rule is in `lakebed`.

#[path = "../../src/bin/table/allocator.rs"]
mod allocator;
mod arrow_stream;
mod errors;
mod frame;
mod reports;
mod runtime;
mod session;
mod table;
mod transaction;
mod values;
mod warnings;

use pyo3::prelude::*;

/// Runs the `table` command, and gives its exit status.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| lakebed::cli::main(arguments, allocator::keep_little_spare))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::arrow_stream::Stream;
    #[pymodule_export]
    use super::frame::Frame;
    #[pymodule_export]
    use super::run_command;
    #[pymodule_export]
    use super::runtime::{finish_background_work, stop_idle_threads};
    #[pymodule_export]
    use super::session::Session;
    #[pymodule_export]
    use super::table::Table;
    #[pymodule_export]
    use super::transaction::Transaction;
    #[pymodule_export]
    use super::values::{arrow_schema, literal, parse_schema, schema_of};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
