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
        let mut files = match self.on_disk(&self.root.path)? {
            Some(root) => {
                task::blocking(move || {
                    let mut files = Vec::new();
                    walk_disk(&root, "", &mut files).map(|()| files)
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

fn walk_disk(directory: &Path, prefix: &str, files: &mut Vec<(String, FileInfo)>) -> Result<()> {
    for entry in optional(fs::read_dir(directory).map_err(Error::from))
        .map_err(|error| error.context(directory.display()))?
        .into_iter()
        .flatten()
    {
        let entry = entry.map_err(|error| failed(directory, error))?;
        let path = format!("{prefix}{}", entry.file_name().to_string_lossy());
        match optional(entry.metadata().map_err(Error::from))? {
            Some(found) if found.is_dir() => walk_disk(&entry.path(), &format!("{path}/"), files)?,
            Some(found) => files.push((path, FileInfo::local(&found)?)),
            None => {}
        }
    }
    Ok(())
}
