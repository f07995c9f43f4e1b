//! The Delta protocol as plain data. Nothing here does I/O.

pub(crate) mod action;
#[cfg(feature = "engine")]
mod adoption;
#[cfg(feature = "engine")]
pub(crate) mod amounts;
pub(crate) mod arrow_types;
pub(crate) mod buckets;
pub(crate) mod calendar;
pub(crate) mod cast;
#[cfg(feature = "files")]
pub(crate) mod cells;
pub(crate) mod change_data;
pub(crate) mod clustering;
pub(crate) mod column_rules;
pub(crate) mod definition;
pub(crate) mod deletion_vector;
pub(crate) mod draft;
pub(crate) mod evolution;
pub(crate) mod features;
#[cfg(feature = "files")]
pub(crate) mod int96;
pub(crate) mod limits;
pub(crate) mod mapping;
pub(crate) mod nan;
pub(crate) mod nested;
#[cfg(feature = "engine")]
pub(crate) mod page_index;
pub(crate) mod parquet_names;
pub(crate) mod partition;
pub(crate) mod properties;
pub(crate) mod property_values;
pub(crate) mod protocol;
pub(crate) mod row_tracking;
pub(crate) mod schema;
pub(crate) mod schema_json;
pub(crate) mod setting;
#[cfg(feature = "engine")]
pub(crate) mod sort_order;
pub(crate) mod stats;
pub(crate) mod stats_json;
mod stats_layout;
pub(crate) mod stored_chunk;
pub(crate) mod text;
#[cfg(feature = "files")]
pub(crate) mod time_pattern;
pub(crate) mod value;
pub(crate) mod variant;
pub(crate) mod widening;

/// A table version: the number of its commit file.
pub type Version = u64;
