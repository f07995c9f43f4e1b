//! A table's files, in an object store or on a local disk.
//!
//! Local reads go straight to the file system: they come from the page cache in less time than
//! `object_store` takes to hand them to another thread.

mod background;
mod cloud;
#[cfg(any(feature = "s3", feature = "azure", feature = "gcs"))]
mod cloud_settings;
mod directory;
mod disk;
pub(crate) mod environment;
#[cfg(feature = "files")]
mod folder;
#[cfg(feature = "engine")]
pub(crate) mod footer_cache;
mod lines;
mod location;
mod object;
pub(crate) mod options;
mod probe;
pub(crate) mod reader;
pub(crate) mod task;
pub(crate) mod upload;
pub(crate) mod whole_file;

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

use self::background::Background;
use self::disk::Syncs;
use self::location::Root;
use self::options::Options;
use self::probe::Probe;
use crate::error::{Error, Result, optional};

/// Requests in flight at once.
pub(crate) const CONCURRENT_REQUESTS: usize = 32;

/// Tells one file from a later one of the same name, where the store allows.
pub(crate) type Stamp = Option<String>;

pub(crate) struct FileInfo {
    pub size: u64,
    pub modified_ms: i64,
    pub stamp: Stamp,
    /// For a symbolic link that was not followed, the name of what it leads to.
    #[cfg_attr(not(feature = "engine"), expect(dead_code, reason = "only vacuum minds links"))]
    pub link: Option<String>,
}

impl From<ObjectMeta> for FileInfo {
    fn from(meta: ObjectMeta) -> Self {
        Self {
            size: meta.size,
            modified_ms: meta.last_modified.timestamp_millis(),
            stamp: meta.e_tag,
            link: None,
        }
    }
}

impl FileInfo {
    fn local(metadata: &fs::Metadata) -> Result<Self> {
        let modified = chrono::DateTime::<chrono::Utc>::from(metadata.modified()?);
        let stamp = format!(
            "{}.{}-{}",
            modified.timestamp(),
            modified.timestamp_subsec_nanos(),
            metadata.len()
        );
        Ok(Self {
            size: metadata.len(),
            modified_ms: modified.timestamp_millis(),
            stamp: Some(stamp),
            link: None,
        })
    }
}

/// Whether a location is in an object store. One that may hold a credential is refused.
#[cfg(feature = "files")]
pub(crate) fn is_remote(location: &str) -> Result<bool> {
    location::check_no_secret(location).map(|()| location::remote_url(location).is_some())
}

pub(crate) struct Storage {
    /// The location as the user gave it, for messages.
    pub name: String,
    pub options: Options,
    #[cfg(feature = "engine")]
    pub footers: footer_cache::FooterCache,
    root: Root,
    store: Arc<dyn ObjectStore>,
    local: Option<Arc<LocalFileSystem>>,
    /// `None` on a disk.
    probe: Option<Arc<Probe>>,
    /// Of uploads that were given up.
    aborts: Background,
}

impl Storage {
    pub fn new(location: &str, options: Options) -> Result<Self> {
        location::check_no_secret(location)?;
        Self::connect(location, options).map_err(|error| error.in_table(location))
    }

    fn connect(location: &str, options: Options) -> Result<Self> {
        cloud::check_known(&options.store_settings)?;
        let (root, store, local) = match (&options.store, location::remote_url(location)) {
            (Some(store), _) => (Root::in_store(location)?, store.clone(), None),
            (None, Some(url)) => {
                (Root::in_store(location)?, cloud::connect(&url, &options.store_settings)?, None)
            }
            (None, None) => {
                let local = Arc::new(LocalFileSystem::new().with_fsync(options.sync));
                (Root::local(location)?, local.clone() as Arc<dyn ObjectStore>, Some(local))
            }
        };
        let probe_path = root.locate(probe::FILE_NAME)?;
        Ok(Self {
            name: location.to_owned(),
            options,
            #[cfg(feature = "engine")]
            footers: Default::default(),
            probe: local.is_none().then(|| Probe::new(store.clone(), probe_path)),
            aborts: Background::default(),
            root,
            store,
            local,
        })
    }

    pub fn url(&self) -> &str {
        self.root.url.as_str()
    }

    /// The same for every way of naming one table, symbolic links included.
    pub fn identity(&self) -> String {
        let on_disk = self.on_disk(&self.root.path).ok().flatten();
        // Its last folders may not be there yet.
        let real = on_disk.as_ref().and_then(|path| {
            let (real, rest) = path.ancestors().find_map(|part| {
                Some((part.canonicalize().ok()?, path.strip_prefix(part).ok()?))
            })?;
            Some(real.iter().chain(rest).collect::<PathBuf>())
        });
        real.map_or_else(|| self.url().to_owned(), |path| path.display().to_string())
    }

    pub fn now_ms(&self) -> i64 {
        self.options.environment.now_ms()
    }

    pub fn unique_id(&self) -> uuid::Uuid {
        self.options.environment.unique_id()
    }

    /// The store path of a URI that is absolute or relative to the table.
    pub fn locate(&self, uri: &str) -> Result<Path> {
        self.root.locate(uri)
    }

    /// The path from the table's root, unescaped, of a URI that lies below that.
    pub fn relative(&self, uri: &str) -> Option<String> {
        let path = self.locate(uri).ok()?;
        let rest = path.as_ref().strip_prefix(self.root.path.as_ref())?;
        rest.strip_prefix('/')
            .or(self.root.path.as_ref().is_empty().then_some(rest))
            .map(str::to_owned)
    }

    /// A URI that names the same file from any table in this store.
    #[cfg(feature = "engine")]
    pub fn absolute(&self, uri: &str) -> String {
        self.root.absolute(uri)
    }

    pub fn is_local(&self) -> bool {
        self.local.is_some()
    }

    fn on_disk(&self, path: &Path) -> Result<Option<PathBuf>> {
        Ok(self.local.as_ref().map(|local| local.path_to_filesystem(path)).transpose()?)
    }

    pub async fn info(&self, uri: &str) -> Result<FileInfo> {
        let path = self.locate(uri)?;
        match self.on_disk(&path)? {
            Some(path) => FileInfo::local(&fs::metadata(path)?),
            None => Ok(self.store.head(&path).await?.into()),
        }
    }

    /// Refuses a store in which [`Self::put_if_absent`] cannot be relied on.
    pub async fn check_conditional_put(&self) -> Result<()> {
        match &self.probe {
            Some(probe) => probe.check().await,
            None => Ok(()),
        }
    }

    /// Stores a file whole, or fails with `AlreadyExists`. By the time that it can be
    /// seen, the files `after` are durable.
    pub async fn put_if_absent(&self, uri: &str, bytes: Bytes, after: &[&str]) -> Result<Stamp> {
        let path = self.locate(uri)?;
        Ok(match self.on_disk(&path)? {
            Some(path) => {
                disk::create_if_absent(path, bytes, self.options.sync, self.start_syncs(after)?)
                    .await?
                    .stamp
            }
            None => self.store.put_opts(&path, bytes.into(), PutMode::Create.into()).await?.e_tag,
        })
    }

    /// Stores a file whole, replacing any of that name.
    pub async fn put(&self, uri: &str, bytes: Bytes) -> Result<()> {
        self.store.put(&self.locate(uri)?, bytes.into()).await?;
        Ok(())
    }

    /// Stores a new file that readers can do without. A store's reply is not waited for, and on a
    /// disk a crash may leave the file cut short.
    pub fn put_dispensable(&self, uri: &str, bytes: Bytes) -> Result<()> {
        let (path, store) = (self.locate(uri)?, self.store.clone());
        if let Some(path) = self.on_disk(&path)? {
            return Ok(fs::File::create_new(path)?.write_all(&bytes)?);
        }
        self.options.background.start(async move {
  if let Err(error) = store.put_opts(&path, bytes.into(), PutMode::Create.into()).await {
     tracing::debug!(%path, error = %Error::from(error), "could not store a dispensable file");
  }
});
        Ok(())
    }

    pub async fn delete(&self, uri: &str) -> Result<()> {
        let path = self.locate(uri)?;
        let is_inside = match self.on_disk(&path)?.zip(self.on_disk(&self.root.path)?) {
            // A directory on the way may be a symbolic link.
            Some((file, root)) => {
                file.parent().unwrap_or(&file).canonicalize()?.starts_with(root.canonicalize()?)
            }
            None => path.prefix_matches(&self.root.path),
        };
        if !is_inside {
            return Err(Error::invalid(format!(
                "{uri} lies outside the table, so it is not deleted"
            )));
        }
        Ok(self.store.delete(&path).await?)
    }

    /// Deletes files that no commit refers to. One that stays behind only wastes space.
    pub async fn discard(&self, uris: Vec<String>) {
        let delete = |uri: String| async move {
            if let Err(error) = optional(self.delete(&uri).await) {
                tracing::debug!(uri, %error, "could not delete an unused file");
            }
        };
        self.aborts.wait().await;
        stream::iter(uris).for_each_concurrent(CONCURRENT_REQUESTS, delete).await;
    }

    /// Waits until these files are durable. In an object store they already are.
    pub async fn sync(&self, uris: &[&str]) -> Result<()> {
        self.start_syncs(uris)?.wait().await
    }

    fn start_syncs(&self, uris: &[&str]) -> Result<Syncs> {
        let Some(root) = self.synced_root()? else { return Ok(Syncs::default()) };
        let files =
            uris.iter().map(|uri| Ok(self.on_disk(&self.locate(uri)?)?.unwrap_or_default()));
        Ok(Syncs::start(files.collect::<Result<_>>()?, &root))
    }

    /// Makes the directories of a new table durable.
    pub async fn sync_new_directory(&self, uri: &str) -> Result<()> {
        match self.on_disk(&self.locate(uri)?)?.filter(|_| self.options.sync) {
            Some(directory) => disk::create_directory(directory).await,
            None => Ok(()),
        }
    }

    fn synced_root(&self) -> Result<Option<PathBuf>> {
        Ok(self.on_disk(&self.root.path)?.filter(|_| self.options.sync))
    }
}
