//! A snapshot as a DataFusion table.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use tokio::sync::OnceCell;

use super::explain;
use super::file_scan::FileScan;
use super::filters::{Translator, is_partition_filter};
use super::joins::facts::Facts;
use super::layout::engine_schema;
use super::lookup::is_lookup;
use crate::error::{Error, Result};
use crate::format::action::total_size;
use crate::format::definition::Definition;
use crate::format::schema::Field;
use crate::log::file_rows::FileRows;
use crate::log::replay::Totals;
use crate::log::snapshot::Snapshot;
use crate::log::{AsOf, Log};
use crate::scan::certainty::split_covered;
use crate::scan::plan::Split;
use crate::scan::predicate::Predicate;

/// Less is filtered sooner than a filter is shown to be needless.
const MIN_PROVEN_BYTES: u64 = 64 << 10;

/// One version of a table, for your own DataFusion session to read. Top-level strings are
/// `Utf8View`.
///
/// ```
/// # use lakebed::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let directory = tempfile::tempdir()?;
/// # let table = Table::at(directory.path(), Options::default())?;
/// # let orders = FileReader::new(["examples/orders.csv"]).load().await?;
/// # table.append(orders).await?;
/// let context = lakebed::datafusion::prelude::SessionContext::new();
/// context.register_table("orders", table.provider().await?)?;
/// assert_eq!(context.sql("SELECT * FROM orders WHERE id = 1").await?.count().await?, 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Provider {
    snapshot: Snapshot,
    /// The snapshot's, perhaps with hidden columns.
    definition: Arc<Definition>,
    schema: SchemaRef,
    pruning: bool,
    /// Set if a plan that is run again is to read that table's latest version.
    pub(super) follows: Option<Arc<Log>>,
    /// The only files to read, in place of all the snapshot's.
    splits: Option<Arc<[Split]>>,
    wanted_order: Vec<String>,
    facts: Arc<OnceCell<Option<Facts>>>,
}

impl std::fmt::Debug for Provider {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Provider").field(&self.snapshot).finish()
    }
}

impl Provider {
    /// A provider of this version.
    pub fn new(snapshot: Snapshot) -> Self {
        let definition = snapshot.definition().clone();
        Self {
            schema: engine_schema(&definition.schema.fields),
            definition,
            snapshot,
            pruning: true,
            follows: None,
            splits: None,
            wanted_order: Vec::new(),
            facts: Arc::default(),
        }
    }

    pub(crate) fn following(self, log: &Arc<Log>, as_of: AsOf) -> Self {
        Self { follows: (as_of == AsOf::Latest).then(|| log.clone()), ..self }
    }

    pub(crate) fn only(self, splits: Option<Arc<[Split]>>) -> Self {
        Self { splits, ..self }
    }

    pub(super) fn wanted_in_order_of(self, columns: Vec<String>) -> Self {
        Self { wanted_order: if self.pruning { columns } else { Vec::new() }, ..self }
    }

    pub(super) async fn load_facts(&self) -> Result<()> {
        if self.pruning {
            self.facts.get_or_try_init(|| Facts::of(&self.snapshot)).await?;
        }
        Ok(())
    }

    pub(super) fn facts(&self) -> Option<&Facts> {
        self.facts.get()?.as_ref()
    }

    /// The same on another version.
    pub(super) fn at(&self, snapshot: Snapshot) -> Self {
        if (snapshot.id(), snapshot.version()) == (self.snapshot.id(), self.snapshot.version()) {
            return self.clone();
        }
        let hidden = &self.definition.schema.fields[self.snapshot.schema().fields.len()..];
        let new =
            Self { pruning: self.pruning, follows: self.follows.clone(), ..Self::new(snapshot) };
        <[Field; 2]>::try_from(hidden.to_vec()).into_iter().fold(new, Self::with_hidden)
    }

    pub(super) fn definition(&self) -> &Definition {
        &self.definition
    }

    pub(super) fn with_hidden(self, fields: [Field; 2]) -> Self {
        let definition = Arc::new(self.definition.with_hidden(fields));
        Self { schema: engine_schema(&definition.schema.fields), definition, ..self }
    }

    /// With pruning off, every row is read and no statistic is used. The results are the same,
    /// unless a writer recorded wrong statistics.
    pub fn pruning(self, pruning: bool) -> Self {
        Self { pruning, ..self }
    }

    /// What the scan planner makes of DataFusion's filters.
    pub(crate) fn predicate(&self, session: &dyn Session, filters: &[Expr]) -> Result<Predicate> {
        let translator = Translator { definition: self.snapshot.definition(), session };
        Ok(Predicate::And(
            filters.iter().map(|filter| translator.translate(filter)).collect::<Result<_>>()?,
        ))
    }

    /// Those of `conditions` that every row meets in the files that `filters` leave.
    pub(super) async fn proven<'a>(
        &self,
        session: &dyn Session,
        filters: &[Expr],
        conditions: Vec<&'a Expr>,
    ) -> Result<Vec<&'a Expr>> {
        let (table, mut proven) = (&self.snapshot, Vec::new());
        if !self.pruning || self.splits.is_some() {
            return Ok(proven);
        }
        let find = async {
            let files =
                table.scan().filter(self.predicate(session, filters)?).plan().await?.files();
            if total_size(&files) < MIN_PROVEN_BYTES {
                return Ok(proven);
            }
            for condition in conditions {
                let predicate = self.predicate(session, std::slice::from_ref(condition))?;
                let is_covered = async |files: &[_]| {
                    let split = split_covered(files.to_vec(), &predicate, table.definition()).await;
                    split.map(|(_, doubtful)| doubtful.is_empty())
                };
                let is_proven = is_covered(&files[..1]).await? && is_covered(&files[1..]).await?;
                proven.extend(is_proven.then_some(condition));
            }
            Ok(proven)
        };
        find.await.map_err(|error: Error| error.in_table(&table.storage().name))
    }

    /// Whether the choice of files leaves nothing for `filter` to do.
    fn settles(&self, filter: &Expr) -> bool {
        self.splits.is_none() && is_partition_filter(filter, self.snapshot.definition())
    }

    async fn plan(
        &self,
        session: &dyn Session,
        columns: Vec<&str>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        // To count a table's rows, not even its list of files is needed.
        if self.pruning
            && self.splits.is_none()
            && columns.is_empty()
            && filters.is_empty()
            && let Totals { rows: Some(rows), files, .. } = self.snapshot.totals().await?
        {
            explain::note_scan(session, &self.snapshot, 0, files);
            let options = RecordBatchOptions::new().with_row_count(Some(rows as usize));
            let rows = RecordBatch::try_new_with_options(
                Arc::new(ArrowSchema::empty()),
                Vec::new(),
                &options,
            )?;
            return Ok(MemorySourceConfig::try_new_exec(
                &[vec![rows.clone()]],
                rows.schema(),
                None,
            )?);
        }
        let predicate = self.predicate(session, filters)?;
        let files: Vec<_> = match &self.splits {
            Some(splits) => splits.iter().map(|split| split.file.clone()).collect(),
            None => {
                let plan = self.snapshot.scan().filter(predicate.clone()).plan().await?;
                explain::note_scan(
                    session,
                    &self.snapshot,
                    plan.splits.len(),
                    plan.table_files as u64,
                );
                plan.files()
            }
        };
        let filter_first = is_lookup(&predicate, &self.snapshot, &files).await?;
        let files = files.into_iter().map(FileRows::live).collect();
        // Rows can only be counted towards the limit if no filter is left to apply to them.
        let is_filtered = !filters.iter().all(|filter| self.settles(filter));
        let limit = limit.filter(|_| !is_filtered);
        FileScan {
            limit,
            pruning: self.pruning,
            filter_first,
            is_filtered,
            distinct: self.facts().map(|facts| &facts.distinct),
            wanted_order: &self.wanted_order,
            ..FileScan::new(self.snapshot.storage(), &self.definition, files, columns)
        }
        .plan(session)
        .await
    }
}

pub(super) fn column_names<'a>(
    schema: &'a SchemaRef,
    projection: Option<&[usize]>,
) -> Vec<&'a str> {
    let name = |position: usize| schema.field(position).name().as_str();
    match projection {
        Some(positions) => positions.iter().copied().map(name).collect(),
        None => (0..schema.fields().len()).map(name).collect(),
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DfResult<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.pruning {
            false => TableProviderFilterPushDown::Unsupported,
            true if self.settles(filter) => TableProviderFilterPushDown::Exact,
            true => TableProviderFilterPushDown::Inexact,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        let columns = column_names(&self.schema, projection);
        let plan = self.plan(session, columns, filters, limit).await;
        Ok(plan.map_err(|error| error.in_table(&self.snapshot.storage().name))?)
    }
}
