//! The one way in which rows change, for DELETE, UPDATE, MERGE and replaceWhere.
//!
//! A statement [`decide`]s what becomes of each row, and gathers that in [`row_changes`]: positions
//! to remove, new values for positions, and rows to add. [`apply`] turns those into deletion
//! vectors or rewritten files, and the change feed.

mod apply;
pub(crate) mod clause;
pub(super) mod decide;
mod patch;
mod rewrite;
pub(super) mod row_changes;
pub(crate) mod scope;
pub(super) mod source_chunk;
pub(super) mod spool;
pub(crate) mod statement;
mod stored_file;
pub(super) mod structs;
pub(crate) mod values;
