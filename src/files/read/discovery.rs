//! Turns what a user names (files, folders, globs, URLs, standard input) into files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use glob::{MatchOptions, Pattern};

use super::inputs::{Input, Place};
use crate::error::{Error, Result, optional};
use crate::format::partition::is_hidden;
use crate::format::partition::{encode_path, parse_directory};
use crate::log::listing::LOG_DIRECTORY;
use crate::storage::options::Options;
use crate::storage::{Storage, is_remote, task};

const WILDCARDS: [char; 3] = ['*', '?', '['];

#[derive(Clone)]
pub(super) struct Search {
    pub storage: Options,
    /// The folder below which `key=value` folders count, if not the one that was named.
    pub base: Option<String>,
    /// What a file's own name must match.
    pub name_filter: Option<Pattern>,
}

fn is_a_table(folder: impl std::fmt::Display) -> Error {
    Error::invalid(format!(
        "{folder} is a Delta table, and only its log says which files and rows count; use the format delta, or in SQL delta.`{folder}`"
    ))
}

/// The folders before the first with a wildcard, and the rest.
fn split_pattern(pattern: &str) -> (&str, &str) {
    let first = pattern.find(WILDCARDS).unwrap_or(pattern.len());
    pattern.split_at(pattern[..first].rfind(std::path::is_separator).map_or(0, |slash| slash + 1))
}

impl Search {
    pub async fn find(&self, names: &[PathBuf]) -> Result<Vec<Input>> {
        let mut inputs = Vec::new();
        for name in names {
            let text = name.to_string_lossy().into_owned();
            let found = if text != "-" && (is_remote(&text)? || self.storage.store.is_some()) {
                self.in_store(&text).await
            } else {
                let (search, name) = (self.clone(), name.clone());
                task::blocking(move || search.on_disk(&name)).await
            };
            let found = found.and_then(|found| match found.is_empty() {
                true if name.is_dir() => Err(Error::not_found("the folder has no data files")),
                true => Err(Error::not_found("there is no such file")),
                false => Ok(found),
            });
            inputs.extend(found.map_err(|error| error.context(text))?);
        }
        Ok(inputs)
    }

    /// `None` if the filter leaves it out.
    fn input(&self, name: String, place: Place, named_folder: &str) -> Result<Option<Input>> {
        let path = Path::new(&name);
        let own_name = path.file_name().unwrap_or_default().to_string_lossy();
        if self.name_filter.as_ref().is_some_and(|filter| !filter.matches(&own_name)) {
            return Ok(None);
        }
        let plain = |path: &Path| -> PathBuf {
            path.components().filter(|part| part.as_os_str() != ".").collect()
        };
        let (path, base) =
            (plain(path), plain(Path::new(self.base.as_deref().unwrap_or(named_folder))));
        let below = path.strip_prefix(&base).map_err(|_| {
            Error::invalid(format!("{name} is not below the basePath {}", base.display()))
        })?;
        let folders = below.parent().into_iter().flat_map(Path::components);
        let partition =
            folders.filter_map(|folder| parse_directory(folder.as_os_str().to_str()?)).collect();
        Ok(Some(Input { name, place, partition }))
    }

    fn on_disk(&self, name: &Path) -> Result<Vec<Input>> {
        if name == Path::new("-") {
            let place = Place::copy_of(io::stdin().lock())?;
            return Ok(vec![Input { name: "standard input".into(), place, partition: Vec::new() }]);
        }
        let (text, mut files) = (name.to_string_lossy(), Vec::new());
        let named_folder = if name.exists() {
            collect(name.to_owned(), &mut files)?;
            &*text
        } else {
            for path in glob::glob(&text).into_iter().flatten() {
                let path = path.map_err(io::Error::from)?;
                let mut matched = path.ancestors().take_while(|folder| !name.starts_with(folder));
                check_outside_tables(&path)?;
                if !matched.any(has_hidden_name) {
                    collect(path, &mut files)?;
                }
            }
            split_pattern(&text).0
        };
        // `**` and `*` can match both a folder and the files in it.
        files.sort();
        files.dedup();
        let input = |path: PathBuf| {
            let name = path.display().to_string();
            let place = if path.is_file() {
                Place::Disk(path)
            } else {
                Place::copy_of(fs::File::open(path)?)?
            };
            self.input(name, place, named_folder)
        };
        files.into_iter().filter_map(|path| input(path).transpose()).collect()
    }

    async fn in_store(&self, location: &str) -> Result<Vec<Input>> {
        let open = |folder: &str| Storage::new(folder, self.storage.clone()).map(Arc::new);
        let (mut folder, mut pattern) = split_pattern(location);
        if !pattern.contains(WILDCARDS) {
            if !pattern.is_empty() && !folder.ends_with("://") {
                let storage = open(folder)?;
                if let Some(info) = optional(storage.info(pattern).await)? {
                    let place = Place::Store(storage.clone(), storage.locate(pattern)?, info.size);
                    return Ok(Vec::from_iter(self.input(location.to_owned(), place, location)?));
                }
            }
            (folder, pattern) = (location, "*");
        }
        let pattern = Pattern::new(pattern.trim_end_matches('/'))
            .map_err(|error| Error::invalid(error.to_string()))?;
        let by_folder = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let (storage, mut inputs) = (open(folder)?, Vec::new());
        let listed = storage.walk().await?;
        let in_folder = |relative: &str| Path::new(folder).join(relative).display().to_string();
        let is_log = |relative: &str| {
            relative.find(&format!("{LOG_DIRECTORY}/")).map(|at| relative[..at].to_owned())
        };
        let mut tables: Vec<_> =
            listed.iter().filter_map(|(relative, _)| is_log(relative)).collect();
        tables.dedup();
        for (relative, info) in listed {
            let mut folders =
                Path::new(&relative).ancestors().filter(|path| !path.as_os_str().is_empty());
            if relative.split('/').any(is_hidden)
                || !folders.any(|path| pattern.matches_path_with(path, by_folder))
            {
                continue;
            }
            if let Some(table) = tables.iter().find(|table| relative.starts_with(*table)) {
                return Err(is_a_table(in_folder(table)));
            }
            let place =
                Place::Store(storage.clone(), storage.locate(&encode_path(&relative))?, info.size);
            inputs.extend(self.input(in_folder(&relative), place, folder)?);
        }
        Ok(inputs)
    }
}

fn has_hidden_name(path: &Path) -> bool {
    path.file_name().is_some_and(|name| is_hidden(&name.to_string_lossy()))
}

pub(crate) fn check_outside_tables(path: &Path) -> Result<()> {
    path.ancestors().filter(|folder| !folder.as_os_str().is_empty()).try_for_each(check_not_table)
}

fn check_not_table(folder: &Path) -> Result<()> {
    if folder.join(LOG_DIRECTORY).is_dir() { Err(is_a_table(folder.display())) } else { Ok(()) }
}

fn collect(path: PathBuf, files: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() {
        files.push(path);
        return Ok(());
    }
    check_not_table(&path)?;
    for entry in fs::read_dir(path)? {
        let entry = entry?.path();
        if !has_hidden_name(&entry) {
            collect(entry, files)?;
        }
    }
    Ok(())
}
