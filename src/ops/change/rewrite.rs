//! Writes a file anew without its deleted rows and with its patches, decoding only what changes.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::{StreamExt, TryStreamExt, stream};

use parquet::file::metadata::ParquetMetaData;
use tokio::sync::Semaphore;

use super::stored_file::{Piece, StoredFile};
use crate::engine::row_selection::{check_within, row_groups};
use crate::error::Result;
use crate::format::action::DataFile;
use crate::format::buckets::Buckets;
use crate::format::deletion_vector::Positions;
use crate::format::partition;
use crate::log::file_rows::deleted_rows;
use crate::scan::generated::{IN_UTC, tag_as_utc};
use crate::storage::task;
use crate::write::FileOptions;
use crate::write::encode::copy::{StoredColumn, decoded_bytes};
use crate::write::encode::{ColumnData, EncodedRowGroup};
use crate::write::part_file::{PartitionFiles, Target};

/// Files that go to an object store at once, each with a buffer of its own.
const CONCURRENT_UPLOADS: usize = 8;
/// Encoded columns may take this many times the memory that decoded ones may.
const COPY_ALLOWANCE: usize = 4;

struct Rewriter {
    target: Target,
    /// One for each row group in memory.
    slots: Arc<Semaphore>,
    /// The position in the table of each column that a file holds.
    data_columns: Vec<usize>,
    has_failed: AtomicBool,
}

/// One row group of the new file.
struct Job {
    group: usize,
    rows: Positions,
    /// Whether `rows` are all of the old group, so that its chunks can be copied.
    is_whole: bool,
    /// By position among the data columns.
    decoded: Vec<usize>,
}

/// One new file for each of `files`, which must keep some rows. On failure it leaves none behind.
pub(super) async fn rewrite(files: Vec<Arc<StoredFile>>) -> Result<Vec<Arc<DataFile>>> {
    let Some(first) = files.first() else { return Ok(Vec::new()) };
    let (storage, definition) = (first.storage.clone(), first.definition.clone());
    let at_once = task::cores().max(if storage.is_local() { 1 } else { CONCURRENT_UPLOADS });

    let options = FileOptions { target_bytes: Some(u64::MAX), ..FileOptions::default() };
    let rewriter = Arc::new(Rewriter {
        target: Target::new(storage, &definition, options)?,
        slots: Arc::new(Semaphore::new(task::cores() + 1)),
        data_columns: definition.file_columns(),
        has_failed: AtomicBool::new(false),
    });
    let start = |file| {
        let rewriter = rewriter.clone();
        task::spawn(async move {
            if rewriter.has_failed.load(Ordering::Relaxed) {
                return Ok(Vec::new());
            }
            let written = rewriter.clone().rewrite(file).await;
            written.inspect_err(|_| rewriter.has_failed.store(true, Ordering::Relaxed))
        })
    };
    // Every task has ended before anything is deleted.
    let written: Vec<_> = stream::iter(files).map(start).buffered(at_once).collect().await;
    let written =
        rewriter.target.stored().await.and(written.into_iter().collect::<Result<Vec<_>>>());
    if written.is_err() {
        rewriter.target.discard().await;
    }
    Ok(written?.concat())
}

/// A file stays in its bucket, unless a bucket column is set.
fn bucket_tag(file: &StoredFile) -> Option<String> {
    let buckets = Buckets::of(&file.definition).ok()??;
    let mut patched = file.changes.patches.iter().flat_map(|patch| patch.columns.iter());
    let is_moved = patched.any(|&at| buckets.fields.contains(&file.definition.schema.fields[at]));
    let (bucket, count) = buckets.of_file(&file.changes.file).filter(|_| !is_moved)?;
    Some(buckets.tag(bucket, count))
}

impl Rewriter {
    async fn rewrite(self: Arc<Self>, file: Arc<StoredFile>) -> Result<Vec<Arc<DataFile>>> {
        let (old, footer) = (&file.changes.file, file.reader()?.footer().await?);
        let gone = deleted_rows(&file.storage, old).await? | file.changes.leaving();
        check_within(old, &gone, row_groups(&footer).last().map_or(0, |rows| rows.end))?;
        let groups = row_groups(&footer).enumerate();
        let jobs: Vec<_> = groups
            .flat_map(|(group, rows)| self.jobs(&file, &footer, group, rows, &gone))
            .collect();

        // One at a time, so that a file's next group never waits for a slot that a later one has.
        let admit = |job| {
            let slot = self.slots.clone().acquire_owned();
            async move { (job, slot.await.expect("the semaphore is never closed")) }
        };
        let run = |(job, slot)| {
            let (rewriter, file, footer) = (self.clone(), file.clone(), footer.clone());
            task::spawn(async move { Ok((rewriter.run(&file, &footer, job).await?, slot)) })
        };
        let mut groups =
            stream::iter(jobs).then(admit).map(run).buffered(task::cores() + 1).boxed();
        let directory =
            partition::directory(&old.partition_values, &file.definition.partition_fields);
        let mut new =
            PartitionFiles::new(old.partition_values.clone(), directory, bucket_tag(&file));
        while let Some((group, _slot)) = groups.try_next().await? {
            new.append(group, false, &self.target).await?;
        }
        new.close(&self.target).await?;
        if old.has_tag(IN_UTC) {
            tag_as_utc(&mut new.finished, &file.definition);
        }
        Ok(new.finished)
    }

    /// Ids and versions are never copied, as the old file's defaults must be written out.
    fn copyable<'a>(
        &self,
        file: &StoredFile,
        footer: &'a ParquetMetaData,
        group: usize,
    ) -> Vec<Option<StoredColumn<'a>>> {
        let mut columns = self.target.encoder.copyable(footer, group);
        columns
            .iter_mut()
            .rev()
            .take(file.tracking_columns().len())
            .for_each(|column| *column = None);
        columns
    }

    fn jobs(
        &self,
        file: &StoredFile,
        footer: &ParquetMetaData,
        group: usize,
        rows: Range<u64>,
        gone: &Positions,
    ) -> Vec<Job> {
        let kept = |range: Range<u64>| {
            let mut positions = Positions::new();
            positions.insert_range(range);
            positions - gone
        };
        let all_columns = || (0..self.data_columns.len()).collect::<Vec<_>>();
        let stored = self.copyable(file, footer, group);
        let patches: Vec<_> = file.changes.patches.iter().filter(|p| p.overlaps(&rows)).collect();
        let is_patched = |column: usize| {
            patches
                .iter()
                .any(|patch| patch.columns.binary_search(&self.data_columns[column]).is_ok())
        };
        let mut decoded = all_columns();
        decoded.retain(|&column| stored[column].is_none() || is_patched(column));

        let (mut bytes, mut copied_bytes) = (decoded_bytes(footer.row_group(group).columns()), 0);
        for (_, column) in
            stored.iter().enumerate().filter(|(at, _)| decoded.binary_search(at).is_err())
        {
            let column = column.as_ref().expect("the others are decoded");
            bytes = bytes.saturating_sub(column.decoded_bytes());
            copied_bytes +=
                column.byte_ranges().iter().map(|r| (r.end - r.start) as usize).sum::<usize>();
        }
        let fits = bytes.max(copied_bytes / COPY_ALLOWANCE) <= file.piece_bytes();
        let mut jobs = match fits && gone.range_cardinality(rows.clone()) == 0 {
            true => vec![Job { group, rows: kept(rows), is_whole: true, decoded }],
            false => {
                let job = |range| Job {
                    group,
                    rows: kept(range),
                    is_whole: false,
                    decoded: all_columns(),
                };
                file.pieces(footer, group, rows).into_iter().map(job).collect()
            }
        };
        jobs.retain(|job| !job.rows.is_empty());
        jobs
    }

    async fn run(
        &self,
        file: &StoredFile,
        footer: &ParquetMetaData,
        job: Job,
    ) -> Result<EncodedRowGroup> {
        let Job { group, rows, is_whole, decoded } = job;
        let (encoder, count) = (&self.target.encoder, rows.len() as usize);
        let stored = self.copyable(file, footer, group);
        let mut columns: Vec<Option<ColumnData>> = stored.iter().map(|_| None).collect();
        if !decoded.is_empty() {
            let positions: Vec<_> =
                decoded.iter().map(|&column| self.data_columns[column]).collect();
            let Piece { batches, overlay } = file.read(&positions, rows).await?;
            for (index, (&column, &position)) in decoded.iter().zip(&positions).enumerate() {
                let (mut arrays, mut is_changed) = (Vec::new(), false);
                for (number, batch) in batches.iter().enumerate() {
                    let new = overlay.apply(number, position, batch.column(index))?;
                    is_changed |= new.is_some();
                    arrays.push(new.unwrap_or_else(|| batch.column(index).clone()));
                }
                // A column that was set to the values that it had is copied like any other.
                if is_changed || !is_whole || stored[column].is_none() {
                    columns[column] = Some(ColumnData::Values(arrays));
                }
            }
        }

        let copied = || {
            stored.iter().zip(&columns).filter(|(_, new)| new.is_none()).flat_map(|(old, _)| old)
        };
        let ranges: Vec<_> = copied().flat_map(|column| column.byte_ranges()).collect();
        let mut bytes = file.reader()?.read(ranges).await?.into_iter();
        let columns = columns.into_iter().zip(&stored).map(|(new, old)| match (new, old) {
            (Some(values), _) => Ok(values),
            (None, old) => old.as_ref().expect("the others are decoded").with_bytes(&mut bytes),
        });
        encoder.assemble(count, columns.collect::<Result<_>>()?)
    }
}
