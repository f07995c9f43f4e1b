//! Durability on a local disk: syncing files, and creating a commit file atomically.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use tempfile::NamedTempFile;

use super::task::{self, Task};
use super::{CONCURRENT_REQUESTS, FileInfo};
use crate::error::{Error, ErrorKind, Result};

pub(super) fn failed(path: &Path, error: io::Error) -> Error {
    Error::wrap(ErrorKind::Io, error).context(path.display())
}

/// Runs `create`, and again after making `directory` if that was missing.
pub(super) fn in_directory<T>(
    directory: &Path,
    create: impl Fn() -> io::Result<T>,
) -> io::Result<T> {
    // A vacuum may remove the directory again while it is empty.
    (0..3).fold(create(), |created, _| match created {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            fs::create_dir_all(directory).and_then(|()| create())
        }
        other => other,
    })
}

fn sync_path(path: &Path) -> Result<()> {
    // Windows syncs only files that are open for writing, and no directories.
    let synced =
        File::options().read(true).write(cfg!(windows)).open(path).and_then(|file| file.sync_all());
    match synced {
        Err(error)
            if path.is_dir() && (cfg!(windows) || error.kind() == io::ErrorKind::InvalidInput) =>
        {
            Ok(())
        }
        synced => synced.map_err(|error| failed(path, error)),
    }
}

/// Syncs that are under way.
#[derive(Default)]
pub(super) struct Syncs(Vec<Task<()>>);

impl Syncs {
    /// Starts syncing `files`, and each directory from theirs up to `root`: another writer may
    /// have created one of those and not synced it yet.
    pub fn start(mut files: Vec<PathBuf>, root: &Path) -> Self {
        let directories = files
            .iter()
            .flat_map(|file| file.ancestors().skip(1).take_while(|path| path.starts_with(root)));
        let directories: BTreeSet<PathBuf> = directories.map(PathBuf::from).collect();
        files.extend(directories.into_iter().rev());
        // A file system shares one flush among concurrent syncs.
        let threads = files.len().min(CONCURRENT_REQUESTS);
        let queue = Arc::new((files, AtomicUsize::new(0)));
        let worker = |_| {
            let queue = queue.clone();
            task::blocking(move || {
                let (paths, next) = &*queue;
                std::iter::from_fn(|| paths.get(next.fetch_add(1, Ordering::Relaxed)))
                    .try_for_each(|path| sync_path(path))
            })
        };
        Self((0..threads).map(worker).collect())
    }

    pub async fn wait(self) -> Result<()> {
        futures::future::try_join_all(self.0).await.map(drop)
    }
}

/// Creates a directory, and those above it, durably.
pub(super) async fn create_directory(path: PathBuf) -> Result<()> {
    task::blocking(move || {
        fs::create_dir_all(&path).map_err(|error| failed(&path, error))?;
        // A directory that we may not open is not one that we created.
        path.ancestors().take_while(|path| File::open(path).is_ok()).try_for_each(sync_path)
    })
    .await
}

fn stage(directory: &Path, bytes: &[u8], sync: bool) -> io::Result<NamedTempFile> {
    let create = || {
        tempfile::Builder::new().suffix(".tmp").make_in(directory, |path| File::create_new(path))
    };
    let mut staged = in_directory(directory, create)?;
    staged.write_all(bytes)?;
    if sync {
        staged.as_file().sync_data()?;
    }
    Ok(staged)
}

/// Creates `path` whole, unless it exists. Its contents are synced alongside `before`, and it gets
/// its name only once both are done.
pub(super) async fn create_if_absent(
    path: PathBuf,
    bytes: Bytes,
    sync: bool,
    before: Syncs,
) -> Result<FileInfo> {
    task::blocking(move || {
        let directory = path.parent().unwrap_or(&path);
        let staged = stage(directory, &bytes, sync).map_err(|error| failed(directory, error))?;
        futures::executor::block_on(before.wait())?;
        let file =
            staged.persist_noclobber(&path).map_err(|refused| match refused.error.kind() {
                io::ErrorKind::AlreadyExists => {
                    Error::wrap(ErrorKind::AlreadyExists, refused.error)
                }
                _ => failed(&path, refused.error),
            })?;
        // The file can be seen from here on, and after a failed sync a second one proves nothing.
        let synced = if sync { sync_path(directory) } else { Ok(()) };
        synced
            .and_then(|()| FileInfo::local(&file.metadata()?))
            .map_err(|error| error.with_kind(ErrorKind::UnknownOutcome))
    })
    .await
}
