//! Turns what a user names (files, folders, globs, standard input) into files that can be read twice.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use tempfile::TempPath;

use super::format::FileFormat;
use crate::error::{Error, Result};

/// Part of the input that one task reads.
pub(super) type Unit =
    Box<dyn FnOnce() -> Result<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>> + Send>;

#[derive(Clone)]
pub(super) struct Input {
    /// For messages.
    pub name: String,
    pub format: FileFormat,
    path: PathBuf,
    /// Deletes the copy, if `path` is one, when the last reader is done.
    _copy: Option<Arc<TempPath>>,
}

impl Input {
    pub fn open(&self) -> Result<File> {
        Ok(File::open(&self.path)?)
    }

    /// Names this file in a result's error. Whatever is wrong with it, the table is not damaged.
    pub fn named<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| match error.kind() {
            crate::ErrorKind::Corrupt => {
                error.with_kind(crate::ErrorKind::InvalidInput).context(&self.name)
            }
            _ => error.context(&self.name),
        })
    }

    /// A unit whose errors name this file.
    pub fn unit<I>(&self, open: impl FnOnce(&Input) -> Result<I> + Send + 'static) -> Unit
    where
        I: Iterator<Item = Result<RecordBatch>> + Send + 'static,
    {
        let input = self.clone();
        Box::new(move || {
            let batches = input.named(open(&input))?;
            Ok(Box::new(batches.map(move |batch| input.named(batch))))
        })
    }

    fn copy_of(name: String, format: FileFormat, mut contents: impl Read) -> Result<Self> {
        let mut copy = tempfile::NamedTempFile::new()?;
        io::copy(&mut contents, &mut copy)?;
        let copy = copy.into_temp_path();
        Ok(Self { name, format, path: copy.to_path_buf(), _copy: Some(Arc::new(copy)) })
    }

    fn of_file(path: PathBuf, format: Option<FileFormat>) -> Result<Self> {
        let name = path.display().to_string();
        let compression =
            path.extension().map(|e| e.to_ascii_lowercase()).filter(|e| e == "gz" || e == "zst");
        let uncompressed_name =
            if compression.is_some() { path.with_extension("") } else { path.clone() };
        let format = format.or(FileFormat::of_path(&uncompressed_name)).ok_or_else(no_format)?;
        let file = File::open(&path)?;
        match compression {
            Some(extension) if extension == "gz" => {
                Self::copy_of(name, format, flate2::read::MultiGzDecoder::new(file))
            }
            Some(_) => Self::copy_of(name, format, zstd::Decoder::new(file)?),
            None if file.metadata()?.is_file() => Ok(Self { name, format, path, _copy: None }),
            None => Self::copy_of(name, format, file),
        }
    }
}

fn no_format() -> Error {
    Error::invalid(
        "its name does not tell its format; give one (--from csv, tsv, json, parquet or arrow)",
    )
}

pub(super) fn resolve(names: &[PathBuf], format: Option<FileFormat>) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for name in names {
        if name == Path::new("-") {
            let name = "standard input";
            let copied = format
                .ok_or_else(no_format)
                .and_then(|format| Input::copy_of(name.into(), format, io::stdin().lock()));
            inputs.push(copied.map_err(|error| error.context(name))?);
            continue;
        }
        for path in expand(name).map_err(|error| error.context(name.display()))? {
            inputs.push(
                Input::of_file(path.clone(), format)
                    .map_err(|error| error.context(path.display()))?,
            );
        }
    }
    Ok(inputs)
}

fn expand(name: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    if name.exists() {
        collect(name.to_owned(), &mut files)?;
    } else if let Ok(matches) = glob::glob(&name.to_string_lossy()) {
        for path in matches {
            let path = path.map_err(io::Error::from)?;
            if !is_hidden(&path) {
                // A folder that the pattern spells out was chosen on purpose.
                let folders = path.ancestors().filter(|folder| !folder.as_os_str().is_empty());
                for folder in folders {
                    check_not_table(folder)?;
                    if !name.starts_with(folder) {
                        check_not_partition(folder)?;
                    }
                }
                collect(path, &mut files)?;
            }
        }
    }
    // `**` and `*` can match both a folder and the files in it.
    files.sort();
    files.dedup();
    if files.is_empty() {
        return Err(Error::not_found(if name.is_dir() {
            "the folder has no data files"
        } else {
            "there is no such file"
        }));
    }
    Ok(files)
}

/// Such as `_SUCCESS` and checksum files, which Spark leaves beside its output.
fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(['.', '_']))
}

fn check_not_table(folder: &Path) -> Result<()> {
    if !folder.join("_delta_log").is_dir() {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{0} is a Delta table, whose files may hold deleted rows; query it as delta.`{0}`",
        folder.display()
    )))
}

/// The partition's column is in its name, and would be lost.
fn check_not_partition(path: &Path) -> Result<()> {
    if !path.is_dir() || !path.file_name().is_some_and(|name| name.to_string_lossy().contains('='))
    {
        return Ok(());
    }
    Err(Error::unsupported(format!(
        "{} is a Hive partition; partitioned folders cannot be loaded",
        path.display()
    )))
}

fn collect(path: PathBuf, files: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() {
        files.push(path);
        return Ok(());
    }
    check_not_table(&path)?;
    for entry in fs::read_dir(path)? {
        let entry = entry?.path();
        if !is_hidden(&entry) {
            check_not_partition(&entry)?;
            collect(entry, files)?;
        }
    }
    Ok(())
}
