//! Turns decided changes into files and log actions.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::SchemaRef;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::rewrite::rewrite;
use super::row_changes::{FileChanges, RowChanges};
use super::spool::Held;
use super::statement::ChangeReport;
use super::stored_file::{Images, StoredFile, images};
use crate::commit::staged::Staged;
use crate::commit::vectors::Deletion;
use crate::engine::change_feed::{
    DELETE, DIRECTORY, INSERT, POSTIMAGE, PREIMAGE, stored_definition,
};
use crate::engine::file_scan::FileScan;
use crate::engine::layout::engine_schema;
use crate::error::{Error, Result};
use crate::format::definition::Definition;
use crate::format::features::{CHANGE_DATA_FEED, Change, DELETION_VECTORS};
use crate::format::stats_json;
use crate::log::file_rows::FileRows;
use crate::scan::generated::{IN_UTC, tag_as_utc};
use crate::storage::{CONCURRENT_REQUESTS, Storage};
use crate::write::source::Source;
use crate::write::{FileOptions, write_files};

type Rows = BoxStream<'static, Result<RecordBatch>>;

/// Changes whose counts are known, and for which nothing has been written yet.
pub(crate) struct Prepared {
    pub report: ChangeReport,
    storage: Arc<Storage>,
    definition: Arc<Definition>,
    added: Vec<Held>,
    /// Every file that changes, and of those, the ones to rewrite.
    files: Vec<Arc<StoredFile>>,
    rewritten: Vec<Arc<StoredFile>>,
}

impl StoredFile {
    /// Rows in the file, deleted ones included.
    async fn stored_rows(&self) -> Result<u64> {
        match stats_json::num_records(&self.changes.file).filter(|_| self.changes.is_dropped) {
            Some(rows) => Ok(rows),
            None => Ok(self.reader()?.footer().await?.file_metadata().num_rows() as u64),
        }
    }
}

impl RowChanges {
    /// Counts the changes, and records in `staged` the files that go or get a deletion vector.
    pub async fn prepare(self, staged: &mut Staged) -> Result<Prepared> {
        let Self { storage, definition, files, added, rows_inserted, rules, .. } = self;
        if let Some(rules) = rules.into_inner().flatten() {
            staged.definition = rules.definition()?;
        }
        let tracked = Arc::new(definition.with_row_tracking());
        let is_changed =
            |file: &FileChanges| file.is_dropped || file.deleted.len() + file.updated() > 0;
        let stored = |changes| {
            Arc::new(StoredFile { storage: storage.clone(), definition: tracked.clone(), changes })
        };
        let files: Vec<_> = files.into_iter().filter(is_changed).map(stored).collect();
        if !files.is_empty() {
            definition.check_write(Change::RemoveRows)?;
        }
        let count = |file: Arc<StoredFile>| async move {
            Ok::<_, Error>((file.stored_rows().await?, file))
        };
        let mut counted =
            stream::iter(files.clone()).map(count).buffered(CONCURRENT_REQUESTS).boxed();

        let (mut report, mut rewritten) =
            (ChangeReport { rows_inserted, ..Default::default() }, Vec::new());
        let uses_vectors = definition.uses(DELETION_VECTORS);
        while let Some((stored_rows, stored)) = counted.try_next().await? {
            let changes @ FileChanges { file, is_dropped, .. } = &stored.changes;
            let live = stored_rows
                .saturating_sub(file.deletion_vector.as_ref().map_or(0, |v| v.cardinality));
            let leaving = changes.leaving();
            let staying = if *is_dropped { 0 } else { live - leaving.len() };
            report.rows_deleted += if *is_dropped { live } else { changes.deleted.len() };
            report.rows_updated += changes.updated();
            if uses_vectors && staying > 0 {
                report.deletion_vectors += 1;
                staged.deletions.push(Deletion {
                    file: file.clone(),
                    stored_rows,
                    positions: Arc::new(leaving),
                });
                continue;
            }
            report.files_removed += 1;
            report.rows_copied += staying - changes.patched.len();
            staged.removes.push(file.clone());
            rewritten.extend((staying > 0).then(|| stored.clone()));
        }
        Ok(Prepared { report, storage, definition, added, files, rewritten })
    }
}

impl Prepared {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.added.is_empty()
    }

    /// Writes the files, and adds each to `staged` and its URI to `written`. The files that `staged`
    /// already adds count as inserted.
    pub async fn write(
        self,
        staged: &mut Staged,
        written: &mut Vec<String>,
    ) -> Result<ChangeReport> {
        let (storage, definition) = (&self.storage, &self.definition);
        // Whole files that come and go are their own feed.
        let is_partial = self.report.rows_updated + self.report.deletion_vectors > 0
            || !self.rewritten.is_empty();
        if is_partial && definition.uses(CHANGE_DATA_FEED) {
            let stored = Arc::new(stored_definition(definition)?);
            let rows = Source::new(
                stored.schema.clone(),
                self.feed(staged, engine_schema(&stored.schema.fields)).await?,
            );
            let options = FileOptions { directory: DIRECTORY, ..FileOptions::default() };
            staged.change_files = write_files(storage, &stored, rows, options).await?.files;
            written.extend(staged.change_files.iter().map(|file| file.path.clone()));
        }

        let mut files = rewrite(self.rewritten.clone()).await?;
        written.extend(files.iter().map(|file| file.path.clone()));
        let first_moved = self.files.iter().find(|file| !file.changes.moved.is_empty());
        if !self.added.is_empty() || first_moved.is_some() {
            // Rows that move take their ids along.
            let layout = first_moved.map_or(definition, |file| &file.definition);
            let moved =
                images(&self.files, |changes| changes.moved.clone()).map_ok(|rows| rows.new);
            let rows = Source::new(layout.schema.clone(), moved.chain(self.added()).boxed());
            let mut new = write_files(storage, layout, rows, FileOptions::default()).await?.files;
            if self
                .files
                .iter()
                .all(|file| file.changes.moved.is_empty() || file.changes.file.has_tag(IN_UTC))
            {
                tag_as_utc(&mut new, definition);
            }
            written.extend(new.iter().map(|file| file.path.clone()));
            files.extend(new);
        }
        let report = ChangeReport { files_added: files.len() as u64, ..self.report };
        staged.adds.extend(files);
        Ok(report)
    }

    fn added(&self) -> Rows {
        stream::iter(self.added.clone()).map(|rows| rows.load()).boxed()
    }

    /// The rows of the change files: deletes, then updates with each old row before its new one,
    /// and then inserts.
    async fn feed(&self, staged: &Staged, layout: SchemaRef) -> Result<Rows> {
        let read = |files: Vec<FileRows>| {
            FileScan::of_all_columns(&self.storage, &self.definition, files).in_order()
        };
        let dropped = self.files.iter().filter(|file| file.changes.is_dropped);
        let dropped =
            read(dropped.map(|file| FileRows::live(file.changes.file.clone())).collect()).await?;
        let deleted =
            images(&self.files, |changes| changes.deleted.clone()).map_ok(|rows| rows.old);
        let updated = images(&self.files, |changes| &changes.patched | &changes.moved);
        let inserted = read(staged.adds.iter().cloned().map(FileRows::live).collect()).await?;

        let labelled = |rows: Rows, change_types: &'static [&'static str]| {
            let layout = layout.clone();
            rows.map(move |batch| {
                let (_, mut columns, rows) = batch?.into_parts();
                let labels =
                    StringViewArray::from_iter_values(change_types.iter().cycle().take(rows));
                // A change file has no row ids.
                columns.truncate(layout.fields().len() - 1);
                columns.push(Arc::new(labels) as ArrayRef);
                Ok(RecordBatch::try_new(layout.clone(), columns)?)
            })
        };
        let paired = updated.map(|images| {
            let Images { old, new } = images?;
            let rows: Vec<_> = (0..old.num_rows()).flat_map(|row| [(0, row), (1, row)]).collect();
            Ok(interleave_record_batch(&[&old, &new], &rows)?)
        });
        let rows = labelled(dropped.chain(deleted).boxed(), &[DELETE])
            .chain(labelled(paired.boxed(), &[PREIMAGE, POSTIMAGE]))
            .chain(labelled(self.added().chain(inserted).boxed(), &[INSERT]));
        Ok(rows.boxed())
    }
}
