//! The scan planner: a snapshot and a predicate give the files to read.
//!
//! Pruning only ever skips a file in which no row can match.

mod bind;
mod buckets;
#[cfg(feature = "engine")]
pub(crate) mod certainty;
pub(crate) mod generated;
pub(crate) mod partition_set;
pub(crate) mod plan;
pub(crate) mod predicate;
pub(crate) mod prune;
pub(crate) mod ranges;
