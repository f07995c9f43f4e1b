//! Lists one directory of a table.

use std::fs;
use std::path::Path;

use futures::TryStreamExt;
use futures::future::try_join_all;

use super::{FileInfo, Storage, task};
use crate::error::{Error, Result, optional};

/// How many files one task looks up.
const SHARE_FILES: usize = 1024;

type Listed = Vec<(String, Option<FileInfo>)>;

impl Storage {
    /// The files directly in `directory` whose names sort after `after`, in no order. A store
    /// gives their details for free; a disk does not.
    pub async fn list(&self, directory: &str, after: &str) -> Result<Listed> {
        let prefix = self.locate(directory)?;
        let Some(path) = self.on_disk(&prefix)? else {
            let listing = match after {
                "" => self.store.list(Some(&prefix)),
                _ => self.store.list_with_offset(Some(&prefix), &prefix.clone().join(after)),
            };
            let depth = prefix.parts().count() + 1;
            let named = listing.try_filter_map(|meta| async move {
                let name =
                    meta.location.filename().filter(|_| meta.location.parts().count() == depth);
                Ok(name.map(str::to_owned).map(|name| (name, Some(meta.into()))))
            });
            return Ok(named.try_collect().await?);
        };
        let mut files = Vec::new();
        for_each_after(&path, after, |name, _| files.push((name, None)))?;
        Ok(files)
    }

    /// The same with the details of the `wanted` files, unless they were deleted meanwhile.
    pub async fn list_with_info(
        &self,
        directory: &str,
        after: &str,
        wanted: fn(&str) -> bool,
    ) -> Result<Listed> {
        let Some(path) = self.on_disk(&self.locate(directory)?)? else {
            return self.list(directory, after).await;
        };
        let detailed = move |(name, entry): (String, fs::DirEntry)| {
            let found = match entry.file_type() {
                _ if !wanted(&name) => return Ok((name, None)),
                // This spares the file system the walk along the path.
                Ok(kind) if kind.is_file() => entry.metadata(),
                _ => fs::metadata(entry.path()),
            };
            let found = optional(found.map_err(Error::from))?;
            Ok((name, found.as_ref().map(FileInfo::local).transpose()?))
        };
        let (mut shares, mut share) = (Vec::new(), Vec::new());
        for_each_after(&path, after, |name, entry| {
            share.push((name, entry));
            if share.len() == SHARE_FILES {
                let full = std::mem::take(&mut share).into_iter();
                shares.push(task::compute(move || full.map(detailed).collect::<Result<Listed>>()));
            }
        })?;
        let rest = share.into_iter().map(detailed).collect::<Result<Listed>>()?;
        Ok(try_join_all(shares).await?.into_iter().flatten().chain(rest).collect())
    }
}

fn for_each_after(
    directory: &Path,
    after: &str,
    mut visit: impl FnMut(String, fs::DirEntry),
) -> Result<()> {
    for entry in optional(fs::read_dir(directory).map_err(Error::from))?.into_iter().flatten() {
        let entry = entry?;
        if let Some(name) = entry.file_name().into_string().ok().filter(|name| **name > *after) {
            visit(name, entry);
        }
    }
    Ok(())
}
