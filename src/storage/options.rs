//! Settings of a table handle.

use std::sync::Arc;
use std::time::Duration;

use object_store::ObjectStore;

use super::environment::{Environment, System};

/// How a handle reaches its table, and the resources that its operations may use.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) store: Option<Arc<dyn ObjectStore>>,
    pub(crate) environment: Arc<dyn Environment>,
    pub(crate) sync: bool,
    pub(crate) commit_deadline: Duration,
    pub(crate) memory_limit: Option<usize>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            store: None,
            environment: Arc::new(System),
            sync: true,
            commit_deadline: Duration::from_secs(600),
            memory_limit: None,
        }
    }
}

impl Options {
    /// Keeps the table in this store, which must support [`PutMode::Create`]. The table's location
    /// is then a path within the store, or a URL whose path is.
    ///
    /// [`PutMode::Create`]: object_store::PutMode::Create
    pub fn store(self, store: Arc<dyn ObjectStore>) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Replaces the system's clock and random ids.
    pub fn environment(self, environment: Arc<dyn Environment>) -> Self {
        Self { environment, ..self }
    }

    /// Whether a local commit waits for the disk (the default). If not, a power failure can lose
    /// acknowledged commits or damage the table.
    pub fn sync(self, sync: bool) -> Self {
        Self { sync, ..self }
    }

    /// How long a writer keeps trying after it first loses to another: ten minutes by default.
    pub fn commit_deadline(self, commit_deadline: Duration) -> Self {
        Self { commit_deadline, ..self }
    }

    /// Bytes that an operation may buffer before it spills to temporary files.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }
}
