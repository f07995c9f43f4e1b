//! The Delta protocol as plain data. Nothing here does I/O.

pub(crate) mod action;
pub(crate) mod arrow_types;
pub(crate) mod cast;
pub(crate) mod change_data;
pub(crate) mod definition;
pub(crate) mod deletion_vector;
pub(crate) mod evolution;
pub(crate) mod features;
pub(crate) mod nan;
pub(crate) mod partition;
pub(crate) mod properties;
pub(crate) mod schema;
pub(crate) mod schema_json;
pub(crate) mod stats;
pub(crate) mod stats_json;
mod stats_layout;
pub(crate) mod text;
pub(crate) mod value;

/// A table version: the number of its commit file.
pub type Version = u64;
