//! Writes rows as text files in partition folders, within a budget of memory and of open files.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::options::WriteOptions;
use crate::error::{Error, Result};
use crate::files::format::FileFormat;
use crate::format::action::{DataFile, TextMap};
use crate::format::definition::Definition;
use crate::format::partition;
use crate::storage::upload::Upload;
use crate::storage::{Storage, task};
use crate::write::Written;
use crate::write::split::{joined, split};

const WRITE_BYTES: usize = 1 << 20;
const DEFAULT_BUDGET_BYTES: usize = 128 << 20;
const MAX_OPEN_FILES: usize = 128;

/// Rows of one file.
struct Slice<T> {
    partition: TextMap,
    /// Its file gets no more.
    is_last: bool,
    rows: u64,
    contents: T,
}

#[derive(Default)]
struct Part {
    held: Vec<u8>,
    /// With the file's place in `written`.
    upload: Option<(Upload, usize)>,
}

struct Parts<'a> {
    storage: &'a Storage,
    table: &'a Definition,
    header: Vec<u8>,
    extension: String,
    parts: HashMap<TextMap, Part>,
    held_bytes: usize,
    open_files: usize,
    files: Vec<DataFile>,
}

/// `batches` have the columns of `table`. On failure it leaves no file behind.
pub(super) async fn write(
    storage: &Storage,
    table: &Arc<Definition>,
    batches: BoxStream<'static, Result<RecordBatch>>,
    options: WriteOptions,
) -> Result<Written> {
    let header =
        options.header(table.data_schema.fields.iter().map(|field| field.name.as_str()))?;
    let mut parts = Parts {
        storage,
        table,
        header,
        extension: options.extension(),
        parts: HashMap::new(),
        held_bytes: 0,
        open_files: 0,
        files: Vec::new(),
    };
    let stored = parts.store(encoded(batches, table.clone(), Arc::new(options))).await;
    drop(parts.parts);
    let written = Written {
        files: parts.files.into_iter().map(Arc::new).collect(),
        rows: stored.clone().unwrap_or(0),
    };
    if stored.is_err() {
        written.discard(storage).await;
    }
    stored.map(|_| written)
}

impl WriteOptions {
    pub(super) fn extension(&self) -> String {
        let plain =
            if self.format == FileFormat::Text { "txt".into() } else { self.format.to_string() };
        self.compression
            .map_or(plain.clone(), |compression| format!("{plain}.{}", compression.extension()))
    }
}

fn by_partition(
    batches: Vec<RecordBatch>,
    table: &Definition,
) -> Result<Vec<(TextMap, RecordBatch)>> {
    let fields = &table.partition_fields;
    if fields.is_empty() {
        return Ok(batches.into_iter().map(|batch| (TextMap::new(), batch)).collect());
    }
    let positions: Vec<_> =
        fields.iter().filter_map(|field| table.schema.position(&field.name)).collect();
    let sorted = split(batches, &positions, None)?;
    let (stored, mut start) = (sorted.batch.project(&table.file_columns())?, 0);
    let slice = |(index, end): (usize, &u32)| {
        let rows = stored.slice(start, *end as usize - start);
        start = *end as usize;
        Ok((sorted.partition_values(index, fields)?, rows))
    };
    sorted.ends.iter().enumerate().map(slice).collect()
}

fn encoded(
    batches: BoxStream<'static, Result<RecordBatch>>,
    table: Arc<Definition>,
    options: Arc<WriteOptions>,
) -> BoxStream<'static, Result<Slice<Vec<u8>>>> {
    let (max_rows, mut counts) =
        (options.max_rows.unwrap_or(u64::MAX), HashMap::<TextMap, u64>::new());
    let route = move |batches| {
        let table = table.clone();
        task::compute(move || by_partition(batches, &table))
    };
    let cut = move |routed: Vec<(TextMap, RecordBatch)>| {
        let mut slices = Vec::new();
        for (partition, batch) in routed {
            let (count, mut start) = (counts.entry(partition.clone()).or_default(), 0);
            while start < batch.num_rows() {
                let rows = (max_rows - *count).min((batch.num_rows() - start) as u64);
                *count = (*count + rows) % max_rows;
                slices.push(Slice {
                    partition: partition.clone(),
                    is_last: *count == 0,
                    rows,
                    contents: batch.slice(start, rows as usize),
                });
                start += rows as usize;
            }
        }
        slices
    };
    let encode = move |slices: Vec<Slice<RecordBatch>>| {
        let options = options.clone();
        let encode = move |Slice { partition, is_last, rows, contents }| {
            Ok::<_, Error>(Slice { partition, is_last, rows, contents: options.encode(&contents)? })
        };
        task::compute(move || Ok(stream::iter(slices.into_iter().map(encode).collect::<Vec<_>>())))
    };
    joined(batches, 4 << 20)
        .map_ok(route)
        .try_buffered(task::cores())
        .map_ok(cut)
        .map_ok(encode)
        .try_buffered(task::cores() + 1)
        .try_flatten()
        .boxed()
}

impl Parts<'_> {
    /// Gives the number of rows.
    async fn store(
        &mut self,
        mut slices: BoxStream<'static, Result<Slice<Vec<u8>>>>,
    ) -> Result<u64> {
        let budget_bytes =
            self.storage.options.memory_limit.map_or(DEFAULT_BUDGET_BYTES, |limit| limit / 4);
        let max_open_files =
            MAX_OPEN_FILES.min(budget_bytes / self.storage.upload_buffer_bytes().max(1)).max(1);
        let mut rows = 0;
        while let Some(slice) = slices.try_next().await? {
            let part = self.parts.entry(slice.partition.clone()).or_default();
            (rows, self.held_bytes) = (rows + slice.rows, self.held_bytes + slice.contents.len());
            if part.held.is_empty() {
                part.held = slice.contents
            } else {
                part.held.extend(slice.contents)
            }
            let may_stay_open = part.upload.is_some() || self.open_files < max_open_files;
            if slice.is_last || (part.held.len() >= WRITE_BYTES && may_stay_open) {
                self.flush(&slice.partition, slice.is_last).await?;
            }
            while self.held_bytes > budget_bytes {
                let (fullest, part) = self
                    .parts
                    .iter()
                    .max_by_key(|(_, part)| part.held.len())
                    .expect("something is held");
                self.flush(&fullest.clone(), part.upload.is_none()).await?;
            }
        }
        for partition in self.parts.keys().cloned().collect::<Vec<_>>() {
            self.flush(&partition, true).await?;
        }
        Ok(rows)
    }

    async fn flush(&mut self, partition: &TextMap, is_last: bool) -> Result<()> {
        let Part { mut held, upload } = self.parts.remove(partition).unwrap_or_default();
        self.held_bytes -= held.len();
        self.open_files -= usize::from(upload.is_some());
        let (mut upload, number) = match upload {
            Some(open) => open,
            None => {
                // In name order, a partition's files are in the order of its rows.
                let directory = partition::directory(partition, &self.table.partition_fields);
                let uri = partition::encode_path(&format!(
                    "{directory}part-{:05}-{}.{}",
                    self.files.len(),
                    self.storage.unique_id(),
                    self.extension
                ));
                held.splice(..0, self.header.iter().copied());
                self.files.push(DataFile {
                    partition_values: partition.clone(),
                    ..DataFile::new(&uri, 0)
                });
                (self.storage.upload(&uri)?, self.files.len() - 1)
            }
        };
        self.files[number].size += held.len() as u64;
        if is_last {
            return upload.finish(held).await;
        }
        upload.write(held).await?;
        self.open_files += 1;
        self.parts
            .insert(partition.clone(), Part { held: Vec::new(), upload: Some((upload, number)) });
        Ok(())
    }
}
