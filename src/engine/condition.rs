//! What can be known of a SQL condition before any row is read.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType as ArrowType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::sql::sqlparser::ast::ExprWithAlias;

use super::catalog::Relation;
use super::filters::{Translator, operands};
use super::fragment::Sql;
use super::names::Spellings;
use super::planner::Planner;
use super::{dialect, session, spark};
use crate::error::{Error, Result};
use crate::format::definition::Definition;
use crate::format::schema::{DataType, Schema};
use crate::scan::predicate::{Column, Predicate};

/// A condition on the rows of one table, or on pairs of rows of two.
pub(crate) struct Condition {
    expr: Expr,
    schema: DFSchemaRef,
    /// How many columns of `schema` are the first table's.
    first_columns: usize,
    /// False if it can give one row different answers, as with `random()`.
    pub is_deterministic: bool,
    pub has_subquery: bool,
}

/// A column of the first table that must equal a value of the second.
pub(crate) struct JoinKey {
    pub column: Column,
    pub data_type: DataType,
    pub value: RowFunction,
    pub nulls_match: bool,
}

/// An expression that is ready to run on batches.
#[derive(Clone)]
pub(crate) struct RowFunction(Arc<dyn PhysicalExpr>);

impl RowFunction {
    pub(super) fn new(expr: &Expr, schema: &DFSchema, state: &SessionState) -> Result<Self> {
        Ok(Self(state.create_physical_expr(expr.clone(), schema)?))
    }

    pub fn values(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        Ok(self.0.evaluate(batch)?.into_array(batch.num_rows())?)
    }

    /// NULL counts as false.
    pub fn is_true(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        let answers = cast(&self.values(batch)?, &ArrowType::Boolean)?;
        Ok(match answers.as_boolean().clone().into_parts() {
            (values, Some(known)) => &values & known.inner(),
            (values, None) => values,
        }
        .into())
    }
}

pub(crate) fn has_subquery(plan: &LogicalPlan) -> Result<bool> {
    let stop_at_one = |node: &LogicalPlan| {
        let is_subquery = matches!(node, LogicalPlan::Subquery(_));
        Ok(if is_subquery { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    Ok(plan.apply_with_subqueries(stop_at_one)? == TreeNodeRecursion::Stop)
}

impl Condition {
    /// Reads the condition of a plan for `SELECT ... FROM tables WHERE condition`.
    pub fn of(plan: LogicalPlan, first_columns: usize, state: &SessionState) -> Result<Self> {
        let plan = state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {})?;
        let (mut is_deterministic, has_subquery) = (true, has_subquery(&plan)?);
        plan.apply_with_subqueries(|node| {
            node.apply_expressions(|expr| {
                is_deterministic &= !expr.is_volatile();
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        let [LogicalPlan::Filter(filter)] = plan.inputs()[..] else {
            return Err(Error::invalid("a condition cannot use aggregate or window functions"));
        };
        let schema = filter.input.schema().clone();
        let expr = session::simplifier(state, schema.clone()).simplify(filter.predicate.clone())?;
        Ok(Self { expr, schema, first_columns, is_deterministic, has_subquery })
    }

    /// A condition that each row of `rows` decides by itself. `what` names it in errors.
    pub async fn on_rows(
        planner: &mut Planner,
        (name, rows): (&Sql, Relation),
        condition: &Sql,
        what: &str,
    ) -> Result<(RowFunction, Vec<usize>)> {
        const ROWS: &str = "__lakebed_rows";
        let query =
            Sql::fill("SELECT 1 FROM ? AS ? WHERE (?)", [&Sql::name(ROWS), name, condition]);
        let plan = planner.plan(&query, &[(ROWS, rows)], |_| {}).await;
        let condition = Self::of(plan.map_err(|error| error.context(what))?, 0, &planner.state)?;
        if condition.has_subquery || !condition.is_deterministic {
            return Err(Error::invalid(format!(
                "{what} cannot have a subquery or a random value; use MERGE for that"
            )));
        }
        let function = RowFunction::new(&condition.expr, &condition.schema, &planner.state)?;
        Ok((function, condition.positions(&condition.expr).collect()))
    }

    fn positions(&self, expr: &Expr) -> impl Iterator<Item = usize> {
        expr.column_refs()
            .into_iter()
            .filter_map(|column| self.schema.maybe_index_of_column(column))
    }

    fn reads_only_first(&self, expr: &Expr) -> bool {
        self.positions(expr).all(|position| position < self.first_columns)
    }

    /// What it asks of the first table alone. If there is no other, that is all of it.
    pub fn predicate(&self, definition: &Definition, state: &SessionState) -> Result<Predicate> {
        let translator = Translator { definition, session: state };
        let own =
            operands(&self.expr, Operator::And).into_iter().filter(|e| self.reads_only_first(e));
        Ok(Predicate::And(own.map(|expr| translator.translate(expr)).collect::<Result<_>>()?))
    }

    pub fn join_keys(&self, definition: &Definition, state: &SessionState) -> Result<Vec<JoinKey>> {
        let translator = Translator { definition, session: state };
        let second = self.schema.iter().skip(self.first_columns);
        let second = second.map(|(table, field)| (table.cloned(), field.clone())).collect();
        let second = DFSchema::new_with_metadata(second, std::collections::HashMap::new())?;
        let key = |stored: &Expr, value: &Expr, op: Operator| {
            let (column, data_type) =
                translator.column(stored).filter(|_| self.reads_only_first(stored))?;
            let is_usable = value.any_column_refs() && !value.is_volatile();
            // This fails for a value that needs more than a row of the second table.
            let value = RowFunction::new(value, &second, state).ok().filter(|_| is_usable)?;
            Some(JoinKey { column, data_type, value, nulls_match: op != Operator::Eq })
        };
        let keys = operands(&self.expr, Operator::And).into_iter().filter_map(|expr| match expr {
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::Eq | Operator::IsNotDistinctFrom),
                right,
            }) => key(left, right, *op).or_else(|| key(right, left, *op)),
            _ => None,
        });
        Ok(keys.collect())
    }
}

/// A condition without subqueries on a table with these `columns`, which `schema` describes.
pub(crate) fn parse_condition(
    sql: &str,
    columns: &Schema,
    schema: &DFSchema,
    state: &SessionState,
) -> Result<Expr> {
    let mut spellings = Spellings::default();
    spellings.learn(columns);
    let tokens = spellings.apply(&dialect::tokenize(sql)?, |_| false);
    let mut expr = dialect::parse(&tokens, |parser| Ok(parser.parse_expr()?))?;
    spark::adapt(&mut expr, None)?;
    Ok(state.create_logical_expr_from_sql_expr(ExprWithAlias { expr, alias: None }, schema)?)
}
