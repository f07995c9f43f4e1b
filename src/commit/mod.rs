//! Transactions, the conflict rules and the one commit loop.

mod backoff;
mod conflict;
mod publish;
pub(crate) mod run;
pub(crate) mod staged;
pub(crate) mod transaction;
pub(crate) mod vectors;
