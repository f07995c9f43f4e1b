//! A frame's plan with its columns, and the two steps that most others are made of.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

use super::casts::with_casts;
use super::columns::{Column, Columns};
use super::items::{Item, Value};
use crate::engine::batches::Batches;
use crate::engine::catalog::{Catalog, Relation};
use crate::engine::fragment::Sql;
use crate::engine::mapped::Mapped;
use crate::engine::order::{IN_ORDER, POSITION, is_sorted};
use crate::engine::planner::Planner;
use crate::error::Result;
use crate::format::schema::Schema;

/// The names under which a step's SQL finds its inputs.
pub(super) const INPUT: &str = "__lakebed_input";
pub(super) const OTHER: &str = "__lakebed_other";
/// How many steps back a filter or a sort can find a column that has been dropped.
const MAX_STEPS_BACK: usize = 8;

/// Functions whose results depend on the order of their input.
const SEE_ORDER: &[&str] = &[
    "any_value",
    "array_agg",
    "collect_list",
    "explode",
    "explode_outer",
    "first",
    "first_value",
    "lag",
    "last",
    "last_value",
    "lead",
    "listagg",
    "posexplode",
    "row_number",
];

#[derive(Clone)]
enum Step {
    Select(Vec<Item>),
    Clause(Sql),
}

#[derive(Clone)]
pub(super) struct Shape {
    /// It has a column for each of `columns`, under any name.
    pub plan: LogicalPlan,
    pub columns: Columns,
    made_by: Option<(Arc<Shape>, Step)>,
}

/// Plans `query` on `inputs`, which have `columns` between them.
pub(super) async fn plan(
    catalog: &Catalog,
    query: &Sql,
    mut inputs: Vec<LogicalPlan>,
    columns: &Columns,
) -> Result<LogicalPlan> {
    let query = &with_casts(query, &inputs);
    if query.has_word(&[POSITION]) {
        let numbered = Sql::fill(
            "SELECT *, ? AS ? FROM ?",
            [&row_numbers(), &Sql::name(POSITION), &Sql::name(INPUT)],
        );
        inputs[0] = plan_as_it_is(catalog, &numbered, vec![inputs[0].clone()]).await?;
    }
    plan_as_it_is(catalog, query, inputs).await.map_err(|error| columns.explained(error))
}

pub(super) fn row_numbers() -> Sql {
    Sql::fill("count(*) OVER (ROWS UNBOUNDED PRECEDING) - 1", [])
}

async fn plan_as_it_is(
    catalog: &Catalog,
    query: &Sql,
    inputs: Vec<LogicalPlan>,
) -> Result<LogicalPlan> {
    let inputs: Vec<_> =
        [INPUT, OTHER].into_iter().zip(inputs.into_iter().map(Relation::of_plan)).collect();
    let mut planner = Planner::new(catalog, None)?;
    Box::pin(planner.plan(query, &inputs, |_| {})).await
}

impl Shape {
    pub fn new(plan: LogicalPlan, columns: Columns) -> Self {
        Self { plan, columns, made_by: None }
    }

    pub fn of_plan(plan: LogicalPlan) -> Self {
        let columns = plan.schema().fields().iter().map(|field| Column::new(field.name()));
        let columns = Columns(columns.collect());
        Self::new(plan, columns)
    }

    pub fn of_table(name: &str, table: Arc<dyn TableProvider>) -> Result<Self> {
        Ok(Self::of_plan(LogicalPlanBuilder::scan(name, provider_as_source(table), None)?.build()?))
    }

    /// The plan of the columns at `positions`, under `names`.
    pub fn picked(
        &self,
        positions: impl IntoIterator<Item = usize>,
        names: &[String],
    ) -> Result<LogicalPlan> {
        let (own, positions) = (self.plan.schema().columns(), Vec::from_iter(positions));
        if positions.iter().copied().eq(0..own.len()) && own.iter().map(|own| &own.name).eq(names) {
            return Ok(self.plan.clone());
        }
        let named = |(at, name): (usize, &String)| Expr::Column(own[at].clone()).alias(name);
        let values = positions.into_iter().zip(names).map(named);
        Ok(LogicalPlanBuilder::from(self.plan.clone()).project(values)?.build()?)
    }

    pub fn with_keys(&self) -> Result<LogicalPlan> {
        self.picked(0..self.columns.0.len(), &self.columns.keys())
    }

    pub fn types(&self, catalog: &Catalog) -> Result<Schema> {
        let state = Planner::new(catalog, None)?.state;
        let plan = state.analyzer().execute_and_check(
            self.with_keys()?,
            state.config_options(),
            |_, _| {},
        )?;
        Schema::from_arrow(plan.schema().as_arrow())
    }

    /// [`Self::with_keys`], but with a last sort in a query of its own. DataFusion drops a sort whose
    /// order no step asks for, and Spark's users rely on it.
    pub fn in_order(&self, catalog: &Catalog) -> Result<LogicalPlan> {
        let (input, columns) =
            (self.with_keys()?, is_sorted(&self.plan).then(|| self.types(catalog)));
        let Some(Ok(columns)) = columns else { return Ok(input) };
        let (function, memory_limit) =
            (Arc::new(|rows: Batches| Ok(rows.into())), catalog.options.memory_limit);
        Ok(Self::of_table(IN_ORDER, Arc::new(Mapped { input, function, columns, memory_limit }))?
            .plan)
    }

    /// Without its hidden columns, and with keys for names.
    pub fn shown(&self) -> Result<Self> {
        let (positions, columns): (Vec<_>, _) =
            self.columns.visible().map(|(at, own)| (at, own.next())).unzip();
        let columns = Columns(columns);
        Ok(Self::new(self.picked(positions, &columns.keys())?, columns))
    }

    /// `SELECT items FROM self`, followed by `tail`.
    pub async fn query(&self, catalog: &Catalog, items: &[Item], tail: &Sql) -> Result<Self> {
        let columns = Columns(items.iter().flat_map(|item| item.columns.clone()).collect());
        let (own_keys, keys) = (self.columns.keys(), columns.keys());
        let position =
            |item: &Item| if let Value::Column(at) = item.value { Some(at) } else { None };
        if tail.is_empty()
            && let Some(positions) = items.iter().map(position).collect::<Option<Vec<_>>>()
        {
            return Ok(Self::new(self.picked(positions, &keys)?, columns));
        }
        let mut aliases = keys.iter().map(|key| Sql::name(key));
        let list = items.iter().map(|item| {
            let aliases = Sql::join(aliases.by_ref().take(item.columns.len()), ",");
            let template = if let Value::Generator(_) = item.value { "? AS (?)" } else { "? AS ?" };
            Sql::fill(template, [&item.sql(&own_keys), &aliases])
        });
        let query =
            Sql::fill("SELECT ? FROM ? ?", [&Sql::join(list, ","), &Sql::name(INPUT), tail]);
        let input =
            if query.has_word(SEE_ORDER) { self.in_order(catalog)? } else { self.with_keys()? };
        Ok(Self::new(plan(catalog, &query, vec![input], &self.columns).await?, columns))
    }

    pub async fn select(self: &Arc<Self>, catalog: &Catalog, items: Vec<Item>) -> Result<Self> {
        let selected = self.query(catalog, &items, &Sql::default()).await?;
        Ok(Self { made_by: Some((self.clone(), Step::Select(items))), ..selected })
    }

    /// The same columns after `clause`, such as WHERE. As in Spark, that may name a column which
    /// the steps just before have dropped.
    pub async fn clause(self: &Arc<Self>, catalog: &Catalog, clause: &Sql) -> Result<Self> {
        let error = match self.direct_clause(catalog, clause).await {
            Ok(shape) => return Ok(shape),
            Err(error) => error,
        };
        let retry = async {
            let wide = self.widened(catalog, MAX_STEPS_BACK).await?;
            let shape = wide.direct_clause(catalog, clause).await?;
            let own = shape.columns.0.iter().enumerate().take(self.columns.0.len());
            let items = own.map(|(at, column)| Item::of_column(at, column.clone())).collect();
            Arc::new(shape).select(catalog, items).await
        };
        retry.await.or(Err(error))
    }

    async fn direct_clause(self: &Arc<Self>, catalog: &Catalog, clause: &Sql) -> Result<Self> {
        let clause = self.columns.resolve(clause)?;
        let query =
            Sql::fill("SELECT ? FROM ? ?", [&self.columns.key_list(), &Sql::name(INPUT), &clause]);
        let plan = plan(catalog, &query, vec![self.with_keys()?], &self.columns).await?;
        let made_by = Some((self.clone(), Step::Clause(clause)));
        Ok(Self { plan, columns: self.columns.next(), made_by })
    }

    /// Its own columns, and after them those that its last `steps` have dropped.
    async fn widened(self: &Arc<Self>, catalog: &Catalog, steps: usize) -> Result<Arc<Self>> {
        let Some((input, step)) = self.made_by.as_ref().filter(|_| steps > 0) else {
            return Ok(self.clone());
        };
        let input = Box::pin(input.widened(catalog, steps - 1)).await?;
        let mut wide = match step {
            Step::Clause(clause) => input.direct_clause(catalog, clause).await?,
            Step::Select(items) => {
                let extra = |(at, own): (usize, &Column)| {
                    let mut column = own.next();
                    column.is_hidden |= !self.columns.named(&own.name).is_empty();
                    let is_kept = items.iter().any(|item| item.passes(at, own));
                    (!is_kept).then(|| Item::of_column(at, column))
                };
                let extras = input.columns.0.iter().enumerate().filter_map(extra);
                input.select(catalog, items.iter().cloned().chain(extras).collect()).await?
            }
        };
        wide.columns.0.splice(..self.columns.0.len(), self.columns.0.clone());
        Ok(Arc::new(wide))
    }
}
