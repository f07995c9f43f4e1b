//! The scan planner: a snapshot and a predicate give the files to read.
//!
//! Pruning only ever skips a file in which no row can match.

mod bind;
pub(crate) mod plan;
pub(crate) mod predicate;
pub(crate) mod prune;
mod ranges;
