//! Settings of a table handle.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use object_store::ObjectStore;

use super::background::Background;
use super::environment::{Environment, System};

/// How a handle reaches its table, and the resources that its operations may use.
#[derive(Clone)]
pub struct Options {
    pub(crate) store: Option<Arc<dyn ObjectStore>>,
    pub(crate) store_settings: StoreSettings,
    pub(crate) environment: Arc<dyn Environment>,
    pub(crate) sync: bool,
    pub(crate) commit_deadline: Duration,
    pub(crate) memory_limit: Option<usize>,
    pub(crate) background: Background,
}

#[derive(Clone, Default)]
pub(crate) struct StoreSettings(pub Vec<(String, String)>);

/// Without the settings' values or the store's insides, either of which may be a credential.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field(
                "storage_options",
                &Vec::from_iter(self.store_settings.0.iter().map(|(key, _)| key)),
            )
            .field("sync", &self.sync)
            .field("commit_deadline", &self.commit_deadline)
            .field("memory_limit", &self.memory_limit)
            .finish_non_exhaustive()
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            store: None,
            store_settings: StoreSettings::default(),
            environment: Arc::new(System),
            sync: true,
            commit_deadline: Duration::from_secs(600),
            memory_limit: None,
            background: Background::default(),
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

    /// Configures the store of an `s3://`, `az://` or `gs://` table. The keys are the usual
    /// environment variables' names, in any letter case, and override those: `aws_endpoint_url`,
    /// `azure_storage_account_key`. An unknown one is an error when the table is reached.
    pub fn storage_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.store_settings.0.push((key.into(), value.into()));
        self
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

    /// Waits for what the handles with these options, or clones of them, are still sending to an
    /// object store: the checksums of their last commits. A process that ends without it loses no
    /// data, but the next writer has to count the table's files.
    pub async fn finish_background_work(&self) {
        self.background.wait().await
    }
}
