//! What a statement has decided: rows to delete, to update and to insert.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow::array::{RecordBatch, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{SortOptions, cast, concat_batches, filter_record_batch};
use futures::TryStreamExt;

use super::patch::Patch;
use super::spool::{Held, Spool, memory_share};
use crate::engine::file_scan::FileScan;
use crate::error::Result;
use crate::format::action::DataFile;
use crate::format::cast::Rejection;
use crate::format::definition::Definition;
use crate::format::deletion_vector::{Positions, positions_of};
use crate::format::features::{CHANGE_DATA_FEED, DELETION_VECTORS};
use crate::format::partition;
use crate::log::file_rows::FileRows;
use crate::ops::rules::Rules;
use crate::storage::Storage;

/// A stored row. Lists of them are given in ascending order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RowId {
    /// As [`RowChanges::enlist`] numbered it.
    pub file: usize,
    pub position: u64,
}

/// Each file's number, with the positions of its rows.
pub(crate) fn by_file(rows: &[RowId]) -> impl Iterator<Item = (usize, Positions)> {
    let positions = |rows: &[RowId]| positions_of(rows.iter().map(|row| row.position));
    rows.chunk_by(|a, b| a.file == b.file).map(move |rows| (rows[0].file, positions(rows)))
}

pub(super) struct FileChanges {
    pub file: Arc<DataFile>,
    /// Every row is deleted, and none has been read.
    pub is_dropped: bool,
    pub deleted: Positions,
    /// Updated where they are, by rewriting the file.
    pub patched: Positions,
    /// Updated by leaving this file for a new one.
    pub moved: Positions,
    /// The new values of both kinds.
    pub patches: Vec<Patch>,
    /// Moved rows whose new values are among the added rows, so that the old are never read.
    pub replaced: Positions,
    claimed: Positions,
}

impl FileChanges {
    /// The rows that the file loses.
    pub fn leaving(&self) -> Positions {
        &self.deleted | &self.moved | &self.replaced
    }

    pub fn updated(&self) -> u64 {
        self.patched.len() + self.moved.len() + self.replaced.len()
    }
}

pub(crate) struct RowChanges {
    pub(super) storage: Arc<Storage>,
    pub(super) definition: Arc<Definition>,
    pub(super) files: Vec<FileChanges>,
    /// Whole rows. Under a change feed, all of them are inserts.
    pub(super) added: Vec<Held>,
    pub(super) rows_inserted: u64,
    numbers: HashMap<String, usize>,
    spool: Spool,
    uses_vectors: bool,
    /// Whether an update must read its old rows even if it sets every column.
    needs_old_rows: bool,
    /// Compiled for the first new value, so that no rule stands in the way of a delete.
    pub(super) rules: OnceLock<Option<Arc<Rules>>>,
}

impl RowChanges {
    /// `definition` is the one that the table will have.
    pub fn new(storage: &Arc<Storage>, definition: &Arc<Definition>) -> Self {
        Self {
            storage: storage.clone(),
            definition: definition.clone(),
            files: Vec::new(),
            added: Vec::new(),
            rows_inserted: 0,
            numbers: HashMap::new(),
            spool: Spool::new(memory_share(&storage.options, 16)),
            uses_vectors: definition.uses(DELETION_VECTORS),
            needs_old_rows: definition.uses(CHANGE_DATA_FEED)
                || definition.row_tracking_fields().is_some(),
            rules: OnceLock::new(),
        }
    }

    /// The number that stands for `file`.
    pub fn enlist(&mut self, file: &Arc<DataFile>) -> usize {
        *self.numbers.entry(file.path.clone()).or_insert_with(|| {
            let [deleted, patched, moved, replaced, claimed] = Default::default();
            let (file, is_dropped, patches) = (file.clone(), false, Vec::new());
            self.files.push(FileChanges {
                file,
                is_dropped,
                deleted,
                patched,
                moved,
                patches,
                replaced,
                claimed,
            });
            self.files.len() - 1
        })
    }

    pub fn file(&self, number: usize) -> &Arc<DataFile> {
        &self.files[number].file
    }

    /// Notes that `rows` are about to change, and finds one that has changed before.
    pub fn claim(&mut self, rows: &[RowId]) -> Option<usize> {
        let mut first_repeat = rows.windows(2).position(|pair| pair[0] == pair[1]).map(|at| at + 1);
        for (file, positions) in by_file(rows) {
            let claimed = &mut self.files[file].claimed;
            let earlier = (&positions & &*claimed).min().map(|position| RowId { file, position });
            first_repeat = first_repeat.or(earlier.and_then(|row| rows.binary_search(&row).ok()));
            *claimed |= positions;
        }
        first_repeat
    }

    pub fn drop_file(&mut self, file: &Arc<DataFile>) {
        let number = self.enlist(file);
        self.files[number].is_dropped = true;
    }

    pub fn delete(&mut self, rows: &[RowId]) {
        by_file(rows).for_each(|(file, positions)| self.files[file].deleted |= positions);
    }

    fn rules(&self) -> Result<Option<Arc<Rules>>> {
        if let Some(rules) = self.rules.get() {
            return Ok(rules.clone());
        }
        let rules = Rules::of(&self.definition)?.map(Arc::new);
        Ok(self.rules.get_or_init(|| rules).clone())
    }

    /// Adds rows that have the table's `columns`, and lack only those that it fills in.
    pub fn insert(&mut self, columns: &[usize], mut rows: RecordBatch) -> Result<(), Rejection> {
        if let Some(rules) = self.rules()? {
            rows = rules.inserted(columns, &rows)?;
        }
        self.rows_inserted += rows.num_rows() as u64;
        self.added.push(self.spool.hold(rows)?);
        Ok(())
    }

    /// The table's `columns` of `rows`, as they are stored.
    async fn old_values(&mut self, rows: &[RowId], columns: &[usize]) -> Result<RecordBatch> {
        let files = by_file(rows)
            .map(|(file, positions)| FileRows::only(self.file(file).clone(), positions));
        let names =
            columns.iter().map(|&column| self.definition.schema.fields[column].name.as_str());
        let scan = FileScan::new(&self.storage, &self.definition, files.collect(), names.collect());
        let batches: Vec<_> = scan.in_order().await?.try_collect().await?;
        Ok(concat_batches(batches[0].schema_ref(), &batches)?)
    }

    /// Gives `rows` the `values` for the table's `columns`, which are ascending positions.
    pub async fn update(
        &mut self,
        rows: &[RowId],
        columns: &Arc<[usize]>,
        mut values: RecordBatch,
    ) -> Result<(), Rejection> {
        let mut columns = columns.clone();
        if let Some(rules) = self.rules()? {
            let ((changed, needed), mut old) = (rules.reach(&columns), Vec::new());
            if !needed.is_empty() {
                rules.spread(&needed, &self.old_values(rows, &needed).await?, &mut old)?;
            }
            values = rules.updated(&columns, &values, old, &changed)?;
            columns = changed.into();
        }
        let mut start = 0;
        for rows in rows.chunk_by(|a, b| a.file == b.file) {
            self.update_file(rows, &columns, values.slice(start, rows.len()))?;
            start += rows.len();
        }
        Ok(())
    }

    fn update_file(
        &mut self,
        rows: &[RowId],
        columns: &Arc<[usize]>,
        values: RecordBatch,
    ) -> Result<()> {
        let moves = self.moves(rows[0].file, columns, &values)?;
        let (stays, file) = (!&moves, &mut self.files[rows[0].file]);
        let positions = |chosen: &BooleanBuffer| -> Vec<_> {
            chosen.set_indices().map(|row| rows[row].position).collect()
        };
        let values_of =
            |chosen: &BooleanBuffer| filter_record_batch(&values, &chosen.clone().into());
        file.patched |= positions_of(positions(&stays));
        let needs_old_rows =
            columns.len() < self.definition.schema.fields.len() || self.needs_old_rows;
        let to_patch = if needs_old_rows {
            file.moved |= positions_of(positions(&moves));
            BooleanBuffer::new_set(rows.len())
        } else {
            file.replaced |= positions_of(positions(&moves));
            if moves.count_set_bits() > 0 {
                self.added.push(self.spool.hold(values_of(&moves)?)?);
            }
            stays
        };
        let block_bytes = memory_share(&self.storage.options, 1024);
        file.patches.extend(Patch::cut(
            columns,
            positions(&to_patch),
            &values_of(&to_patch)?,
            block_bytes,
            &mut self.spool,
        )?);
        Ok(())
    }

    /// The rows that cannot stay in their file with these values.
    fn moves(&self, file: usize, columns: &[usize], values: &RecordBatch) -> Result<BooleanBuffer> {
        let rows = values.num_rows();
        if self.uses_vectors {
            return Ok(BooleanBuffer::new_set(rows));
        }
        let mut moves = BooleanBuffer::new_unset(rows);
        for (&position, new) in columns.iter().zip(values.columns()) {
            let field = &self.definition.schema.fields[position];
            if self.definition.partition_index(&field.name).is_some() {
                let (file, field) =
                    (std::slice::from_ref(self.file(file)), std::slice::from_ref(field));
                let old = cast(partition::values_of(file, field)?.column(0), new.data_type())?;
                let compare = make_comparator(new, &old, SortOptions::default())?;
                moves = &moves | &BooleanBuffer::collect_bool(rows, |row| compare(row, 0).is_ne());
            }
        }
        Ok(moves)
    }
}
