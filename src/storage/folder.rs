//! All the files below a location, whether or not it is a table.

use std::fs;
use std::path::Path;

use futures::TryStreamExt;
use object_store::ObjectStoreExt;

use super::disk::failed;
use super::{FileInfo, Storage, task};
use crate::error::{Error, Result, optional};

impl Storage {
    /// Each file's path from the root, unescaped, in order. Symbolic links are not followed.
    pub async fn walk(&self) -> Result<Vec<(String, FileInfo)>> {
        self.walk_except(|_| false).await
    }

    /// The same, which may leave out the files whose path `is_needless`.
    pub async fn walk_except(
        &self,
        is_needless: fn(&str) -> bool,
    ) -> Result<Vec<(String, FileInfo)>> {
        let mut files = match self.on_disk(&self.root.path)? {
            Some(root) => {
                task::blocking(move || {
                    let mut files = Vec::new();
                    walk_disk(&root, "", is_needless, &mut files).map(|()| files)
                })
                .await?
            }
            None => {
                let depth = self.root.path.parts().count();
                let relative = |meta: object_store::ObjectMeta| {
                    let parts: Vec<_> = meta.location.as_ref().split('/').skip(depth).collect();
                    (parts.join("/"), meta.into())
                };
                self.store.list(Some(&self.root.path)).map_ok(relative).try_collect().await?
            }
        };
        files.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(files)
    }

    pub async fn rename(&self, from: &str, to: &str) -> Result<()> {
        Ok(self.store.rename(&self.locate(from)?, &self.locate(to)?).await?)
    }

    /// Removes a directory and those in it, where they hold no file. A store has none.
    pub fn remove_empty_directories(&self, uri: &str) {
        fn prune(directory: &Path) {
            let entries = fs::read_dir(directory).into_iter().flatten().flatten();
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .for_each(|entry| prune(&entry.path()));
            let _ = fs::remove_dir(directory);
        }
        if let Ok(Some(directory)) = self.locate(uri).and_then(|path| self.on_disk(&path)) {
            prune(&directory);
        }
    }

    /// Deletes files that [`Self::walk`] gave, and the directories that this empties.
    #[cfg(feature = "engine")]
    pub async fn delete_walked(&self, paths: Vec<String>) -> Result<()> {
        use futures::{StreamExt, stream};
        use object_store::path::Path as StorePath;

        let Some(root) = self.on_disk(&self.root.path)? else {
            let root = self.root.path.clone();
            let paths = stream::iter(paths)
                .map(move |path| Ok(StorePath::parse(format!("{root}/{path}"))?));
            let deleted = self.store.delete_stream(paths.boxed());
            return deleted
                .map(|one| optional(one.map_err(Error::from)).map(drop))
                .try_collect()
                .await;
        };
        let delete = |paths: Vec<String>| {
            let root = root.clone();
            task::blocking(move || {
                for path in paths.iter().map(|path| root.join(path)) {
                    optional(fs::remove_file(&path).map_err(Error::from))
                        .map_err(|error| error.context(path.display()))?;
                }
                let folders: std::collections::BTreeSet<_> =
                    paths.iter().flat_map(|path| Path::new(path).ancestors().skip(1)).collect();
                for folder in folders.into_iter().rev().filter(|folder| folder.parent().is_some()) {
                    let _ = fs::remove_dir(root.join(folder));
                }
                Ok(())
            })
        };
        // Much of a deletion is waiting for the disk, so there are more threads than cores.
        let share = paths.len().div_ceil(4 * task::cores()).max(32);
        let shares: Vec<_> = paths.chunks(share).map(|paths| delete(paths.to_vec())).collect();
        futures::future::try_join_all(shares).await.map(drop)
    }

    /// Stores a copy of the file `from` of another location under the new name `to`.
    #[cfg(feature = "engine")]
    pub async fn copy_from(
        &self,
        source: &Storage,
        (from, size): (&str, u64),
        to: &str,
    ) -> Result<()> {
        const PIECE_BYTES: u64 = 8 << 20;
        if let Some((from, to)) =
            source.on_disk(&source.locate(from)?)?.zip(self.on_disk(&self.locate(to)?)?)
        {
            return task::blocking(move || {
                let mut original = fs::File::open(from)?;
                let create = || fs::File::create_new(&to);
                let mut copy = super::disk::in_directory(to.parent().unwrap_or(&to), create)
                    .map_err(|error| failed(&to, error))?;
                match std::io::copy(&mut original, &mut copy).map_err(|error| failed(&to, error))? {
                    copied if copied == size => Ok(()),
                    copied => Err(Error::corrupt(format!(
                        "it has {copied} bytes, but the log says {size}"
                    ))),
                }
            })
            .await;
        }
        let mut upload = self.upload(to)?;
        for start in (0..size).step_by(PIECE_BYTES as usize) {
            upload
                .write(source.read_range(from, start..size.min(start + PIECE_BYTES)).await?.into())
                .await?;
        }
        upload.finish(Vec::new()).await
    }

    /// Deletes everything below the location.
    pub async fn delete_all(&self) -> Result<()> {
        let Some(root) = self.on_disk(&self.root.path)? else {
            let paths = self.store.list(Some(&self.root.path)).map_ok(|meta| meta.location);
            return Ok(self
                .store
                .delete_stream(Box::pin(paths))
                .try_for_each(|_| async { Ok(()) })
                .await?);
        };
        task::blocking(move || optional(fs::remove_dir_all(root).map_err(Error::from)).map(drop))
            .await
    }
}

fn walk_disk(
    directory: &Path,
    prefix: &str,
    is_needless: fn(&str) -> bool,
    files: &mut Vec<(String, FileInfo)>,
) -> Result<()> {
    for entry in optional(fs::read_dir(directory).map_err(Error::from))
        .map_err(|error| error.context(directory.display()))?
        .into_iter()
        .flatten()
    {
        let entry = entry.map_err(|error| failed(directory, error))?;
        let path = format!("{prefix}{}", entry.file_name().to_string_lossy());
        if is_needless(&path) && entry.file_type().is_ok_and(|kind| kind.is_file()) {
            continue;
        }
        match optional(entry.metadata().map_err(Error::from))? {
            Some(found) if found.is_dir() => {
                walk_disk(&entry.path(), &format!("{path}/"), is_needless, files)?
            }
            Some(found) if found.is_symlink() => {
                let target = entry.path().canonicalize().unwrap_or_default();
                let link =
                    Some(target.file_name().unwrap_or_default().to_string_lossy().into_owned());
                files.push((path, FileInfo { link, ..FileInfo::local(&found)? }))
            }
            Some(found) => files.push((path, FileInfo::local(&found)?)),
            None => {}
        }
    }
    Ok(())
}
