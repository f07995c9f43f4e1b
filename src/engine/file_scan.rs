//! Reads data files. Every row that lakebed reads from a table comes through here.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, FieldRef};
use datafusion::catalog::Session;
use datafusion::common::ScalarValue;
use datafusion::common::config::TableParquetOptions;
use datafusion::common::stats::Precision;
use datafusion::datasource::listing::PartitionedFile;

use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use parquet::arrow::RowNumber;

use super::file_columns::FileColumns;
use super::file_reader::{ReaderFactory, object_meta};
use super::layout::{engine_field, engine_schema};
use super::read_ahead::ReadAhead;
use super::row_count::counted;
use super::row_selection::access_plan;
use super::statistics::ScanStatistics;
use super::{row_ids, session};
use crate::error::Result;
use crate::format::definition::Definition;
use crate::format::schema::Field;
use crate::format::{partition, sort_order};
use crate::log::file_rows::{FileRows, Rows};
use crate::storage::{CONCURRENT_REQUESTS, Storage, task};
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};

/// The columns that identify a row: its file's position in the scan, and its own in the file.
pub(crate) const FILE_INDEX: &str = "__lakebed_file";
pub(crate) const ROW_INDEX: &str = "__lakebed_row";
/// DataFusion splits a scan by size. With this many files it is split even if they are small.
const MANY_FILES: usize = 32;
/// So many sorted runs are read side by side and merged, and more are sorted anew.
const MAX_RUNS: usize = 8;
/// What one task reads in a row.
const STRETCH_FILES: usize = 32;
const STRETCH_BYTES: u64 = 4 << 20;

pub(super) fn row_identity_fields() -> [FieldRef; 2] {
    [
        Arc::new(ArrowField::new(FILE_INDEX, ArrowType::UInt64, false)),
        Arc::new(
            ArrowField::new(ROW_INDEX, ArrowType::Int64, false).with_extension_type(RowNumber),
        ),
    ]
}

pub(crate) struct FileScan<'a> {
    pub storage: &'a Arc<Storage>,
    pub definition: &'a Arc<Definition>,
    pub files: Vec<FileRows>,
    /// Columns of the table, or of a row's identity. Row tracking's hidden ones come without gaps.
    pub columns: Vec<&'a str>,
    pub limit: Option<usize>,
    /// Whether filters may skip row groups and pages.
    pub pruning: bool,
    /// Whether filters run before the other columns are decoded, which pays if few rows pass.
    pub filter_first: bool,
    /// Whether the scan's own filters may rule out some of its row groups.
    pub is_filtered: bool,
    /// The columns that its rows will be sorted by, which its files may be already.
    pub wanted_order: &'a [String],
    /// About how many values some of the columns have, by their names.
    pub distinct: Option<&'a HashMap<String, f64>>,
}

impl<'a> FileScan<'a> {
    pub fn new(
        storage: &'a Arc<Storage>,
        definition: &'a Arc<Definition>,
        files: Vec<FileRows>,
        columns: Vec<&'a str>,
    ) -> Self {
        Self {
            storage,
            definition,
            files,
            columns,
            limit: None,
            pruning: true,
            filter_first: false,
            is_filtered: false,
            wanted_order: &[],
            distinct: None,
        }
    }

    pub fn of_all_columns(
        storage: &'a Arc<Storage>,
        definition: &'a Arc<Definition>,
        files: Vec<FileRows>,
    ) -> Self {
        let columns = definition.schema.fields.iter().map(|field| field.name.as_str()).collect();
        Self::new(storage, definition, files, columns)
    }

    /// The rows as they are stored, file by file.
    pub async fn in_order(self) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        static SERIAL: LazyLock<Result<(SessionState, Arc<TaskContext>)>> = LazyLock::new(|| {
            let mut state = session::state(None)?;
            state.config_mut().options_mut().execution.target_partitions = 1;
            let context = state.task_ctx();
            Ok((state, context))
        });
        let (state, context) = SERIAL.as_ref().map_err(Clone::clone)?;
        let (storage, files) = (self.storage, self.limit.is_none().then(|| self.files.clone()));
        let plan = Self { pruning: false, ..self }.plan(state).await?;
        let rows = execute_stream(plan, context.clone())?.err_into().boxed();
        Ok(match files {
            Some(files) => counted(rows, storage.clone(), files),
            None => rows,
        })
    }

    /// The same, with the next stretches of files read meanwhile. It has no [`FILE_INDEX`].
    pub fn in_order_on_all_cores(self) -> BoxStream<'static, Result<RecordBatch>> {
        let (mut stretches, mut bytes) = (Vec::<Vec<FileRows>>::new(), 0);
        for rows in self.files {
            bytes += rows.file.size;
            match stretches.last_mut() {
                Some(last) if last.len() < STRETCH_FILES && bytes <= STRETCH_BYTES => {
                    last.push(rows)
                }
                _ => {
                    bytes = rows.file.size;
                    stretches.push(vec![rows]);
                }
            }
        }
        let (storage, definition) = (self.storage.clone(), self.definition.clone());
        let columns: Arc<[String]> = self.columns.iter().map(|name| name.to_string()).collect();
        let start = move |files: Vec<FileRows>| {
            let (storage, definition, columns) =
                (storage.clone(), definition.clone(), columns.clone());
            // A small file gives one small batch.
            let ahead = files.len().max(4);
            future::ready(task::stream_ahead(ahead, async move {
                let columns = columns.iter().map(String::as_str).collect();
                FileScan::new(&storage, &definition, files, columns).in_order().await
            }))
        };
        stream::iter(stretches).map(start).buffered(task::cores()).flatten().boxed()
    }

    fn needs_default_ids(&self) -> bool {
        self.columns.contains(&row_ids::DEFAULTS[0])
    }

    fn table_schema(&self) -> TableSchema {
        let definition = self.definition;
        let [file_index, row_index] = row_identity_fields();
        let mut constants: Vec<_> = definition.partition_fields.iter().map(engine_field).collect();
        constants.extend(self.columns.contains(&FILE_INDEX).then_some(file_index));
        constants
            .extend(row_ids::default_fields().into_iter().filter(|_| self.needs_default_ids()));
        TableSchema::builder(engine_schema(&definition.data_schema.fields))
            .with_table_partition_cols(constants)
            .with_virtual_columns(Vec::from_iter(
                self.columns.contains(&ROW_INDEX).then_some(row_index),
            ))
            .build()
    }

    /// The files are read in order by a single partition, unless `session`'s optimizer splits it.
    pub async fn plan(mut self, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let is_wanted = |hidden: &[Field; 2]| {
            hidden.iter().any(|field| self.columns.contains(&field.name.as_str()))
        };
        let Some(hidden) = self.definition.row_tracking_fields().filter(is_wanted) else {
            return self.plan_stored(session).await;
        };
        let wanted = self.columns.len();
        self.columns.extend(
            row_ids::DEFAULTS
                .into_iter()
                .chain((!self.columns.contains(&ROW_INDEX)).then_some(ROW_INDEX)),
        );
        row_ids::completed(self.plan_stored(session).await?, wanted, &hidden, session)
    }

    async fn plan_stored(mut self, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let (definition, schema) = (self.definition, self.table_schema());
        let projection = self
            .columns
            .iter()
            .map(|name| schema.table_schema().index_of(name))
            .collect::<Result<Vec<_>, _>>()?;
        if self.files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(Arc::new(
                schema.table_schema().project(&projection)?,
            ))));
        }

        // A lookup in one file has no use for bounds, and planning with them is much of its time.
        let wants_bounds = self.pruning && (!self.filter_first || self.files.len() > 1);
        let data_columns = projection
            .iter()
            .copied()
            .filter(|position| wants_bounds && *position < definition.data_schema.fields.len());
        let mut known = ScanStatistics::new(&self.files, definition, data_columns.clone());
        if let Some(needed) =
            self.limit.map(|rows| known.files_for(rows)).filter(|needed| *needed < self.files.len())
        {
            self.files.truncate(needed);
            known = ScanStatistics::new(&self.files, definition, data_columns);
        }

        let mut total = known.total(
            schema.table_schema().fields().len(),
            self.files.iter().map(|rows| rows.file.size).sum(),
        );
        for (field, column) in
            definition.data_schema.fields.iter().zip(&mut total.column_statistics)
        {
            let count = self.distinct.and_then(|counts| counts.get(&field.name));
            column.distinct_count =
                count.map_or(Precision::Absent, |count| Precision::Inexact(*count as usize));
        }

        let files =
            FileGroup::new(self.partitioned_files(&schema, self.pruning.then_some(&known)).await?);
        let ahead = ReadAhead::new(self.storage, files.iter().map(|file| &file.object_meta));
        let partitions = session.config().target_partitions();
        let (groups, order) = match self.sorted_runs(&files, &schema) {
            Some((runs, order)) => (runs, vec![order]),
            None if files.len() >= MANY_FILES => (files.split_files(partitions), Vec::new()),
            None => (vec![files], Vec::new()),
        };
        let source = ParquetSource::new(schema)
            .with_table_parquet_options(self.parquet_options())
            .with_parquet_file_reader_factory(Arc::new(ReaderFactory {
                storage: self.storage.clone(),
                table: definition.clone(),
                ahead,
                may_skip_groups: self.is_filtered
                    || self.limit.is_some()
                    || self.files.iter().any(|own| matches!(own.rows, Rows::Only(_))),
                is_one_pass: !self.pruning && self.files.iter().all(FileRows::is_whole),
            }));
        // The reader factory does all the I/O, so any store that the session knows will do here.
        let mut config =
            FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), Arc::new(source))
                .with_projection_indices(Some(projection))?
                .with_file_groups(groups)
                .with_output_ordering(order)
                .with_expr_adapter(Some(Arc::new(FileColumns)))
                .with_limit(self.limit);
        if self.pruning {
            config = config.with_statistics(total);
        }
        Ok(DataSourceExec::from_data_source(config.build()))
    }

    fn sorted_runs(
        &self,
        files: &FileGroup,
        schema: &TableSchema,
    ) -> Option<(Vec<FileGroup>, LexOrdering)> {
        let key = |name: &String| {
            Some(PhysicalSortExpr::new_default(col(name, schema.table_schema()).ok()?))
        };
        let order =
            LexOrdering::new(self.wanted_order.iter().map(key).collect::<Option<Vec<_>>>()?)?;
        let stored = self.files.iter().map(|rows| &*rows.file);
        let runs = sort_order::runs(stored, self.wanted_order, self.definition)?;
        let group = |run: &Vec<usize>| run.iter().map(|at| files[*at].clone()).collect();
        (runs.len() <= MAX_RUNS).then(|| (runs.iter().map(group).collect(), order))
    }

    fn parquet_options(&self) -> TableParquetOptions {
        let mut options = TableParquetOptions::default();
        let global = &mut options.global;
        (global.pruning, global.enable_page_index, global.bloom_filter_on_read) =
            (self.pruning, self.pruning, self.pruning);
        (global.pushdown_filters, global.reorder_filters) = (self.filter_first, self.filter_first);
        options
    }

    async fn partitioned_files(
        &self,
        schema: &TableSchema,
        known: Option<&ScanStatistics>,
    ) -> Result<Vec<PartitionedFile>> {
        let stored: Vec<_> = self.files.iter().map(|rows| rows.file.clone()).collect();
        let values = partition::values_of(&stored, &self.definition.partition_fields)?;
        let values = values.columns().iter().zip(schema.table_partition_cols());
        let values = values
            .map(|(column, field)| cast(column, field.data_type()))
            .collect::<Result<Vec<_>, _>>()?;
        let mut files = Vec::with_capacity(self.files.len());
        let plans = stream::iter(0..stored.len())
            .map(|index| access_plan(self.storage, &self.files[index]));
        let mut plans = plans.buffered(CONCURRENT_REQUESTS);
        for (index, file) in stored.iter().enumerate() {
            let meta = object_meta(self.storage, file)?;
            let mut constants = values
                .iter()
                .map(|column| ScalarValue::try_from_array(column, index))
                .collect::<Result<Vec<_>, _>>()?;
            constants.extend(
                self.columns.contains(&FILE_INDEX).then_some(ScalarValue::from(index as u64)),
            );
            let default_ids =
                [file.base_row_id, file.default_row_commit_version].map(ScalarValue::Int64);
            constants.extend(default_ids.into_iter().filter(|_| self.needs_default_ids()));
            let mut entry = PartitionedFile::new_from_meta(meta).with_partition_values(constants);
            if let Some(statistics) = known.and_then(|known| known.of_file(index)) {
                entry = entry.with_statistics(statistics);
            }
            if let Some(plan) = plans.try_next().await?.flatten() {
                entry = entry.with_extension(plan);
            }
            files.push(entry);
        }
        Ok(files)
    }
}
