//! Guesses how many rows a plan gives.

use arrow::datatypes::DataType as ArrowType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, JoinType, LogicalPlan, Operator};

use super::tree::Tree;
use crate::engine::latest::scanned;
use crate::engine::provider::Provider;

/// The share of rows that a condition keeps, where nothing better is known.
const OF_EQUALITY: f64 = 0.05;
const OF_PATTERN: f64 = 0.1;
const OF_ANYTHING: f64 = 0.4;

/// A column as its table has it, before any filter.
#[derive(Clone, Copy)]
pub(super) struct Domain {
    pub table_rows: f64,
    range: Option<(f64, f64)>,
    distinct: Option<f64>,
}

impl Domain {
    fn most_values(self) -> f64 {
        self.range
            .map_or(self.table_rows, |(low, high)| high - low + 1.0)
            .min(self.table_rows)
            .max(1.0)
    }

    fn values(self) -> f64 {
        self.distinct.map_or(self.most_values(), |count| count.max(1.0))
    }

    /// The share of the pairs of rows that are equal in the two. Unless both are counted, a key is
    /// taken to point into the side that has fewer values, as a foreign key does.
    pub fn share_equal(self, other: Self) -> f64 {
        match self.distinct.and(other.distinct) {
            Some(_) => 1.0 / self.values().max(other.values()),
            None => 1.0 / self.most_values().min(other.most_values()),
        }
    }
}

pub(super) struct Estimate {
    pub rows: f64,
    /// One for each column of the plan.
    pub domains: Vec<Option<Domain>>,
}

impl Estimate {
    pub fn domain(&self, value: &Expr, schema: &DFSchema) -> Option<Domain> {
        match value {
            Expr::Column(column) => *self.domains.get(schema.maybe_index_of_column(column)?)?,
            Expr::Alias(alias) => self.domain(&alias.expr, schema),
            Expr::Cast(cast) => self.domain(&cast.expr, schema),
            _ => None,
        }
    }

    /// For a comparison with a constant: its column, and the stretch of that's range which it keeps.
    fn stretch<'a>(
        &self,
        condition: &'a Expr,
        schema: &DFSchema,
    ) -> Option<(&'a Expr, (f64, f64))> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
        let (domain, constant) = (self.domain(left, schema)?, right.as_literal()?);
        let (low, high) = domain.range?;
        let ScalarValue::Int64(Some(constant)) = constant.cast_to(&ArrowType::Int64).ok()? else {
            return None;
        };
        let at = ((constant as f64 - low) / (high - low + 1.0)).clamp(0.0, 1.0);
        let stretch = match op {
            Operator::Lt | Operator::LtEq => (0.0, at),
            Operator::Gt | Operator::GtEq => (at, 1.0),
            Operator::Eq => (at, at + 1.0 / domain.values()),
            _ => return None,
        };
        Some((left, stretch))
    }

    pub fn share(&self, condition: &Expr, schema: &DFSchema) -> f64 {
        let (mut stretches, mut share) = (Vec::<(&Expr, (f64, f64))>::new(), 1.0);
        for part in split_conjunction(condition) {
            if let Some((column, (from, to))) = self.stretch(part, schema) {
                match stretches.iter_mut().find(|(own, _)| *own == column) {
                    Some((_, both)) => *both = (both.0.max(from), both.1.min(to)),
                    None => stretches.push((column, (from, to))),
                }
                continue;
            }
            let of_one_value = |value: &Expr| {
                let counted = self.domain(value, schema).filter(|domain| domain.distinct.is_some());
                counted.map_or(OF_EQUALITY, |domain| 1.0 / domain.values())
            };
            share *= match part {
                Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) => {
                    let cases = datafusion::logical_expr::utils::split_binary(part, Operator::Or);
                    cases.iter().map(|case| self.share(case, schema)).sum::<f64>().min(1.0)
                }
                Expr::BinaryExpr(BinaryExpr { op: Operator::Eq, left, .. }) => of_one_value(left),
                Expr::InList(list) if !list.negated => {
                    (of_one_value(&list.expr) * list.list.len() as f64).min(OF_ANYTHING)
                }
                Expr::Like(like) if !like.negated => OF_PATTERN,
                Expr::BinaryExpr(BinaryExpr { op: Operator::NotEq, .. })
                | Expr::InList(_)
                | Expr::Like(_)
                | Expr::IsNotNull(_) => 1.0 - OF_PATTERN,
                _ => OF_ANYTHING,
            };
        }
        stretches.iter().fold(share, |share, (_, (from, to))| share * (to - from).max(0.0))
    }
}

/// `None` unless it reads only tables whose facts are known, by steps that are understood.
pub(super) fn estimate(plan: &LogicalPlan) -> Option<Estimate> {
    let input = |at: usize| Some((estimate(plan.inputs()[at])?, plan.inputs()[at].schema()));
    let mut found = match plan {
        LogicalPlan::TableScan(scan) => {
            let table = scanned(plan)?;
            let facts = table.downcast_ref::<Provider>()?.facts()?;
            let domain = |name: &String| {
                let (range, distinct) =
                    (facts.ranges.get(name).copied(), facts.distinct.get(name).copied());
                Some(Domain { table_rows: facts.rows, range, distinct })
            };
            let domains = scan.projected_schema.fields().iter().map(|field| domain(field.name()));
            Estimate { rows: facts.rows, domains: domains.collect() }
        }
        LogicalPlan::Filter(filter) => {
            let (all, schema) = input(0)?;
            Estimate { rows: all.rows * all.share(&filter.predicate, schema), ..all }
        }
        LogicalPlan::Projection(projection) => {
            let (all, schema) = input(0)?;
            let domains = projection.expr.iter().map(|value| all.domain(value, schema)).collect();
            Estimate { domains, ..all }
        }
        LogicalPlan::SubqueryAlias(_) => input(0)?.0,
        LogicalPlan::Aggregate(aggregate) => {
            let (all, schema) = input(0)?;
            let domains: Vec<_> =
                aggregate.group_expr.iter().map(|key| all.domain(key, schema)).collect();
            let groups: f64 =
                domains.iter().map(|key| key.map_or(all.rows, Domain::values)).product();
            Estimate { rows: groups.min(all.rows * OF_ANYTHING), domains }
        }
        LogicalPlan::Join(join) => match join.join_type {
            JoinType::Inner => Tree::of(plan).estimate(plan.schema())?,
            JoinType::LeftSemi | JoinType::LeftAnti => {
                let (all, _) = input(0)?;
                Estimate { rows: all.rows * OF_PATTERN, ..all }
            }
            _ => return None,
        },
        _ => return None,
    };
    found.rows = found.rows.max(1.0);
    found.domains.resize(plan.schema().fields().len(), None);
    Some(found)
}
