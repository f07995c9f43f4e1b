//! Some inner joins taken apart into their inputs and conditions, and put together again.

use std::sync::Arc;

use datafusion::common::{DFSchemaRef, NullEquality};
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Join, JoinConstraint, JoinType, LogicalPlan, Projection};

use super::MIN_TABLES;
use super::estimate::{Estimate, estimate};
use super::search::{Graph, Link, MAX_INPUTS, Order, Set};

/// Estimates are rough, so the order that was written stays unless another is this much cheaper.
const MIN_GAIN: f64 = 1.2;
/// The share of rows that a condition across tables keeps, if it is not a key's.
const OF_FILTER: f64 = 0.5;

pub(super) struct Tree {
    pub leaves: Vec<LogicalPlan>,
    keys: Vec<(Expr, Expr)>,
    filters: Vec<Expr>,
    written: Order,
}

/// The join under any projections that only pick columns, if its inputs may change places.
fn plain_join(plan: &LogicalPlan) -> Option<&Join> {
    match plan {
        LogicalPlan::Projection(columns)
            if columns.expr.iter().all(|own| matches!(own, Expr::Column(_))) =>
        {
            plain_join(&columns.input)
        }
        LogicalPlan::Join(join) => Some(join).filter(|join| {
            join.join_type == JoinType::Inner
                && join.null_equality == NullEquality::NullEqualsNothing
                && !join
                    .filter
                    .iter()
                    .chain(join.on.iter().flat_map(|(a, b)| [a, b]))
                    .any(Expr::is_volatile)
        }),
        _ => None,
    }
}

impl Tree {
    /// Anything but a plain join is a tree of one leaf.
    pub fn of(plan: &LogicalPlan) -> Self {
        let (leaves, keys, filters) = Default::default();
        let mut tree = Self { leaves, keys, filters, written: Order::Input(0) };
        tree.written = tree.take_apart(plan);
        tree
    }

    fn take_apart(&mut self, plan: &LogicalPlan) -> Order {
        let Some(join) = plain_join(plan) else {
            self.leaves.push(plan.clone());
            return Order::Input(self.leaves.len() - 1);
        };
        self.keys.extend(join.on.iter().cloned());
        self.filters.extend(join.filter.iter().flat_map(split_conjunction).cloned());
        Order::Join(Box::new([self.take_apart(&join.left), self.take_apart(&join.right)]))
    }

    fn leaves_of(&self, value: &Expr) -> Set {
        let columns = value.column_refs();
        let has_some =
            |at: &usize| columns.iter().any(|own| self.leaves[*at].schema().has_column(own));
        (0..self.leaves.len()).filter(has_some).map(|at| 1 << at).sum()
    }

    /// Whether it can be put together in another order. With the projections between its joins gone,
    /// no two of its columns may have one name.
    fn is_movable(&self) -> bool {
        let is_of_one = |value: &Expr| self.leaves_of(value).is_power_of_two();
        let mut names = std::collections::HashSet::new();
        let mut columns = self.leaves.iter().flat_map(|leaf| leaf.schema().iter());
        (2..=MAX_INPUTS).contains(&self.leaves.len())
            && columns.all(|(table, field)| {
                table.is_some() && names.insert((table.map(|own| own.table()), field.name()))
            })
            && self.keys.iter().all(|(left, right)| is_of_one(left) && is_of_one(right))
            && self.filters.iter().all(|filter| self.leaves_of(filter).count_ones() > 1)
    }

    pub fn only_leaf_of(&self, values: &[Expr]) -> Option<usize> {
        let leaves = self
            .is_movable()
            .then(|| values.iter().fold(0, |all, own| all | self.leaves_of(own)))?;
        leaves.is_power_of_two().then(|| leaves.trailing_zeros() as usize)
    }

    fn graph(&self) -> Option<(Graph, Vec<Estimate>)> {
        let inputs = self
            .is_movable()
            .then(|| self.leaves.iter().map(estimate))?
            .collect::<Option<Vec<_>>>()?;
        let domain = |value: &Expr| {
            let at = self.leaves_of(value).trailing_zeros() as usize;
            inputs[at].domain(value, self.leaves[at].schema())
        };
        let mut links = Vec::<Link>::new();
        for (left, right) in &self.keys {
            let (pair, sides) =
                (self.leaves_of(left) | self.leaves_of(right), [domain(left)?, domain(right)?]);
            let share = sides[0].share_equal(sides[1]);
            match links.iter_mut().find(|link| link.inputs == pair) {
                // A key of several columns has no more values than its table has rows.
                Some(link) => {
                    link.share =
                        (link.share * share).max(1.0 / sides[0].table_rows.min(sides[1].table_rows))
                }
                None => links.push(Link { inputs: pair, share, is_key: true }),
            }
        }
        let filters = self.filters.iter().map(|filter| self.leaves_of(filter));
        links.extend(filters.map(|inputs| Link { inputs, share: OF_FILTER, is_key: false }));
        Some((Graph { rows: inputs.iter().map(|input| input.rows).collect(), links }, inputs))
    }

    pub fn estimate(&self, schema: &DFSchemaRef) -> Option<Estimate> {
        let (graph, inputs) = self.graph()?;
        let domain = |column| {
            let column = Expr::Column(column);
            inputs
                .iter()
                .zip(&self.leaves)
                .find_map(|(input, leaf)| input.domain(&column, leaf.schema()))
        };
        Some(Estimate {
            rows: graph.rows_of(self.written.inputs()),
            domains: schema.columns().into_iter().map(domain).collect(),
        })
    }

    /// The same rows with the columns of `schema`, if there is a clearly cheaper way to them.
    pub fn ordered(&self, schema: &DFSchemaRef) -> DfResult<Option<LogicalPlan>> {
        let Some((graph, _)) = (self.leaves.len() >= MIN_TABLES).then(|| self.graph()).flatten()
        else {
            return Ok(None);
        };
        let best =
            graph.best().filter(|best| graph.cost(best) * MIN_GAIN < graph.cost(&self.written));
        best.map(|best| self.with_columns(&best, schema)).transpose()
    }

    pub fn as_written(&self, schema: &DFSchemaRef) -> DfResult<LogicalPlan> {
        self.with_columns(&self.written, schema)
    }

    fn with_columns(&self, order: &Order, schema: &DFSchemaRef) -> DfResult<LogicalPlan> {
        let columns = schema.columns().into_iter().map(Expr::Column).collect();
        Projection::try_new(columns, Arc::new(self.joined(order)?)).map(LogicalPlan::Projection)
    }

    /// Each condition goes to the first join that has all its columns.
    fn joined(&self, order: &Order) -> DfResult<LogicalPlan> {
        let sides = match order {
            Order::Input(at) => return Ok(self.leaves[*at].clone()),
            Order::Join(sides) => sides,
        };
        let (left, right) = (sides[0].inputs(), sides[1].inputs());
        let is_due =
            |needs: Set| needs & !(left | right) == 0 && needs & left != 0 && needs & right != 0;
        let key = |(a, b): &(Expr, Expr)| {
            let pair = if self.leaves_of(a) & left != 0 { (a, b) } else { (b, a) };
            is_due(self.leaves_of(a) | self.leaves_of(b)).then(|| (pair.0.clone(), pair.1.clone()))
        };
        let filters = self.filters.iter().filter(|filter| is_due(self.leaves_of(filter)));
        let join = Join::try_new(
            Arc::new(self.joined(&sides[0])?),
            Arc::new(self.joined(&sides[1])?),
            self.keys.iter().filter_map(key).collect(),
            conjunction(filters.cloned()),
            JoinType::Inner,
            JoinConstraint::On,
            NullEquality::NullEqualsNothing,
            false,
        );
        join.map(LogicalPlan::Join)
    }
}
