//! Transactions, the conflict rules and the one commit loop.

mod backoff;
mod conflict;
pub(crate) mod fence;
mod group;
mod publish;
mod row_ids;
pub(crate) mod run;
pub(crate) mod staged;
mod timestamp;
pub(crate) mod transaction;
pub(crate) mod vectors;
