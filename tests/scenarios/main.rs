//! Scenarios by behaviour, in one binary because each binary takes long to link.

mod bounds;
mod cli;
mod column_names;
mod conflicts;
mod conversions;
mod encodings;
mod faulty_store;
mod features;
mod input_files;
mod log_replay;
mod merge;
mod partition_values;
mod processes;
mod pruning;
mod pruning_property;
mod retries;
mod schema_changes;
mod sql;
mod support;
mod transactions;
mod writes;
