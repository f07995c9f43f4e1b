//! Finds out whether a store really refuses to create a file that exists. Some accept the condition
//! and ignore it, and there two writers would both take a version and one's commit would be lost.

use std::sync::Arc;

use object_store::path::Path;
use object_store::{ObjectStore, PutMode, PutPayload};
use tokio::sync::OnceCell;

use crate::error::{Error, ErrorKind, Result};

/// An empty file in the table's root. It stays, so that later writers need only one request.
pub(super) const FILE_NAME: &str = "_lakebed_probe";

pub(super) struct Probe {
    store: Arc<dyn ObjectStore>,
    path: Path,
    passed: OnceCell<()>,
}

impl Probe {
    pub fn new(store: Arc<dyn ObjectStore>, path: Path) -> Arc<Self> {
        Arc::new(Self { store, path, passed: OnceCell::new() })
    }

    /// Has the answer ready by the time that the files being written are committed.
    pub fn start(self: &Arc<Self>) {
        if !self.passed.initialized() {
            let probe = self.clone();
            tokio::spawn(async move { probe.check().await });
        }
    }

    pub async fn check(&self) -> Result<()> {
        self.passed.get_or_try_init(|| self.run()).await.copied()
    }

    async fn run(&self) -> Result<()> {
        for _ in 0..2 {
            let put = self.store.put_opts(&self.path, PutPayload::new(), PutMode::Create.into());
            match put.await.map_err(Error::from) {
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    return Err(refusal(&error.to_string()));
                }
                Err(error) => return Err(error),
            }
        }
        Err(refusal("it overwrote one"))
    }
}

fn refusal(cause: &str) -> Error {
    Error::unsupported(format!(
        "the store cannot create a file only if it is absent ({cause}), so concurrent commits would \
         be lost; the table can be read, but writing needs a store with conditional puts"
    ))
}
