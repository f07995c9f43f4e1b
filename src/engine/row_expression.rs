//! The expressions that a table stores: constraints, generated columns and defaults.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::{DataType as ArrowType, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    Cast, EmptyRelation, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, TryCast, Volatility,
};
use datafusion::sql::sqlparser::ast::{self, AccessExpr, visit_expressions};
use datafusion::sql::sqlparser::tokenizer::TokenWithSpan;

use super::condition::{RowFunction, parse_condition};
use super::layout::engine_schema;
use super::{dialect, session, spark};
use crate::error::{Error, Result};
use crate::format::schema::{ColumnPath, Schema};

/// Far fewer than in a statement, as a table's author may not be its user.
const MAX_OPERATORS: usize = 1_000;
const MAX_BYTES: usize = 256 << 10;
const STACK_BYTES_PER_OPERATOR: usize = 64 << 10;

pub(crate) struct RowExpression {
    /// The ascending positions of the table's columns that it reads.
    pub inputs: Vec<usize>,
    pub data_type: ArrowType,
    /// Whether it reads the clock or random numbers.
    pub volatility: Volatility,
    layout: SchemaRef,
    function: RowFunction,
    stack_bytes: usize,
}

/// DataFusion recurses for each operator, on whatever stack the caller has.
fn with_stack<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(bytes, bytes + (2 << 20), work)
}

fn tokens_of(sql: &str) -> Result<Vec<TokenWithSpan>> {
    if sql.len() > MAX_BYTES {
        return Err(Error::unsupported(format!("it is over the limit of {} KB", MAX_BYTES >> 10)));
    }
    let tokens = dialect::tokenize(sql)?;
    if dialect::count_operators(&tokens) > MAX_OPERATORS {
        return Err(Error::unsupported(format!(
            "it is over the limit of {MAX_OPERATORS} operators"
        )));
    }
    Ok(tokens)
}

fn syntax_of(sql: &str) -> Result<ast::Expr> {
    dialect::parse(&tokens_of(sql)?, |parser| Ok(parser.parse_expr()?))
}

/// The columns and fields that `sql` names, even if lakebed cannot compute it.
pub(crate) fn paths_in(sql: &str) -> Result<Vec<ColumnPath>> {
    let mut paths = Vec::new();
    let _ = visit_expressions(&syntax_of(sql)?, |expr| {
        match expr {
            ast::Expr::Identifier(name) => paths.push(vec![name.value.clone()]),
            ast::Expr::CompoundIdentifier(names) => {
                paths.push(names.iter().map(|name| name.value.clone()).collect())
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(paths)
}

fn differs_from_spark(what: impl std::fmt::Display) -> Error {
    Error::unsupported(format!("lakebed cannot yet compute {what} exactly as Spark does"))
}

/// Whether Spark has this piece of syntax, with the same meaning.
fn is_shared(expr: &ast::Expr) -> bool {
    use ast::Expr::*;
    use ast::{BinaryOperator as Op, DateTimeField as Part, UnaryOperator as Sign};
    match expr {
        Function(call) => spark::functions::is_known(call) && call.over.is_none(),
        CompoundFieldAccess { access_chain, .. } => {
            access_chain.iter().all(|step| matches!(step, AccessExpr::Dot(_)))
        }
        Extract { field, .. } => matches!(
            field,
            Part::Year
                | Part::Quarter
                | Part::Month
                | Part::Week(None)
                | Part::Day
                | Part::Doy
                | Part::Hour
                | Part::Minute
        ),
        BinaryOp { op, .. } => matches!(
            op,
            Op::Plus
                | Op::Minus
                | Op::Multiply
                | Op::Divide
                | Op::Modulo
                | Op::StringConcat
                | Op::Gt
                | Op::Lt
                | Op::GtEq
                | Op::LtEq
                | Op::Spaceship
                | Op::Eq
                | Op::NotEq
                | Op::And
                | Op::Or
                | Op::BitwiseAnd
                | Op::BitwiseOr
        ),
        UnaryOp { op, .. } => matches!(op, Sign::Plus | Sign::Minus | Sign::Not),
        RLike { pattern, .. } => matches!(**pattern, Value(_)),
        Identifier(_)
        | CompoundIdentifier(_)
        | Value(_)
        | TypedString(_)
        | Interval(_)
        | Nested(_) => true,
        IsNull(_) | IsNotNull(_) | IsTrue(_) | IsNotTrue(_) | IsFalse(_) | IsNotFalse(_) => true,
        IsDistinctFrom(..)
        | IsNotDistinctFrom(..)
        | Between { .. }
        | InList { .. }
        | Case { .. } => true,
        Like { .. } | ILike { .. } | Cast { .. } | Ceil { .. } | Floor { .. } | Trim { .. } => true,
        Substring { .. } | Position { .. } => true,
        _ => false,
    }
}

fn check_syntax(sql: &str, state: &SessionState) -> Result<()> {
    let is_aggregate = |name: &ast::ObjectName| {
        state.aggregate_functions().contains_key(&name.to_string().to_lowercase())
    };
    let outcome = visit_expressions(&syntax_of(sql)?, |expr| {
        ControlFlow::Break(match expr {
            _ if is_shared(expr) => return ControlFlow::Continue(()),
            ast::Expr::Subquery(_) | ast::Expr::InSubquery { .. } | ast::Expr::Exists { .. } => {
                Error::invalid("it cannot have a subquery")
            }
            ast::Expr::Function(call) if is_aggregate(&call.name) => {
                Error::invalid("it is about one row, so it cannot have an aggregate")
            }
            ast::Expr::Function(call) => {
                differs_from_spark(format_args!("the function {}", call.name))
            }
            ast::Expr::CompoundFieldAccess { .. } => differs_from_spark("a subscript"),
            other => differs_from_spark(other),
        })
    });
    outcome.break_value().map_or(Ok(()), Err)
}

/// Refuses to write values of the type `from` as `to`, if that is a string that Spark spells otherwise.
pub(crate) fn check_spelling(from: &ArrowType, to: &ArrowType) -> Result<()> {
    let is_time = matches!(from, ArrowType::Timestamp(..));
    match to.is_string() && (is_time || from.is_floating() || from.is_nested()) {
        true => Err(differs_from_spark("a timestamp, a float or a nested value as a string")),
        false => Ok(()),
    }
}

/// Refuses the operations whose result differs from Spark's for some types.
fn check_types(expr: &Expr, schema: &DFSchema) -> Result<()> {
    expr.exists(|part| {
        match part {
            Expr::Cast(Cast { expr: value, field })
            | Expr::TryCast(TryCast { expr: value, field }) => {
                check_spelling(&value.get_type(schema)?, field.data_type())?
            }
            _ => {}
        }
        Ok(false)
    })?;
    Ok(())
}

impl RowExpression {
    pub fn compile(sql: &str, table: &Schema, state: &SessionState) -> Result<Self> {
        let operators = dialect::count_operators(&tokens_of(sql)?);
        let stack_bytes = operators * STACK_BYTES_PER_OPERATOR;
        with_stack(stack_bytes, || Self::plan(sql, table, state, stack_bytes))
    }

    fn plan(sql: &str, table: &Schema, state: &SessionState, stack_bytes: usize) -> Result<Self> {
        check_syntax(sql, state)?;
        let all = engine_schema(&table.relaxed().fields);
        let schema = Arc::new(DFSchema::try_from(all.clone())?);
        let rows = LogicalPlan::EmptyRelation(EmptyRelation {
            produce_one_row: false,
            schema: schema.clone(),
        });
        let plan = LogicalPlanBuilder::from(rows)
            .project([parse_condition(sql, table, &schema, state)?])?
            .build()?;
        let plan = state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {})?;
        let expr = plan.expressions().swap_remove(0).unalias();
        check_types(&expr, &schema)?;

        let mut volatility = Volatility::Immutable;
        expr.exists(|part| {
            if let Expr::ScalarFunction(call) = part {
                volatility = volatility.max(call.func.signature().volatility);
            }
            Ok(false)
        })?;
        let mut inputs: Vec<_> = expr
            .column_refs()
            .into_iter()
            .filter_map(|c| schema.maybe_index_of_column(c))
            .collect();
        inputs.sort_unstable();
        let (layout, data_type) = (Arc::new(all.project(&inputs)?), expr.get_type(&schema)?);
        let expr = session::simplifier(state, schema).simplify(expr)?;
        let function = RowFunction::new(&expr, &DFSchema::try_from(layout.clone())?, state)?;
        Ok(Self { inputs, data_type, volatility, layout, function, stack_bytes })
    }

    /// The columns that it reads, of `rows` rows that have `columns` in the table's positions.
    pub fn arguments(&self, columns: &[Option<ArrayRef>], rows: usize) -> Result<RecordBatch> {
        let column = |(&position, field): (&usize, &arrow::datatypes::FieldRef)| {
            cast(
                columns[position].as_ref().expect("the caller gives every input"),
                field.data_type(),
            )
        };
        let arguments =
            self.inputs.iter().zip(self.layout.fields()).map(column).collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(self.layout.clone(), arguments, &options)?)
    }

    pub fn values(&self, arguments: &RecordBatch) -> Result<ArrayRef> {
        with_stack(self.stack_bytes, || self.function.values(arguments))
    }

    /// NULL counts as false.
    pub fn is_true(&self, arguments: &RecordBatch) -> Result<BooleanArray> {
        with_stack(self.stack_bytes, || self.function.is_true(arguments))
    }
}
