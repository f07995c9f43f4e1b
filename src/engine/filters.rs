//! Translates DataFusion's filters into the scan planner's predicates.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType as ArrowType, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Between, BinaryExpr, Cast, Expr, Like, Operator, TryCast};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::sql::unparser::Unparser;
use datafusion::sql::unparser::dialect::CustomDialectBuilder;

use super::layout::engine_schema;
use crate::error::Result;
use crate::format::definition::Definition;
use crate::format::evolution::convertible;
use crate::format::schema::{DataType, Field};
use crate::format::value::Value;
use crate::scan::predicate::{Column, Comparison, PartitionFilter, Predicate, col};
use crate::write::conform::in_layout;

/// Whether partition values alone decide `expr`, the same way every time.
pub(super) fn is_partition_filter(expr: &Expr, definition: &Definition) -> bool {
    let needs_more = |expr: &Expr| {
        Ok(match expr {
            Expr::Column(column) => definition.partition_index(&column.name).is_none(),
            Expr::ScalarSubquery(_)
            | Expr::InSubquery(_)
            | Expr::Exists(_)
            | Expr::SetComparison(_)
            | Expr::Placeholder(_)
            | Expr::OuterReferenceColumn(..) => true,
            // Functions with no arguments include those that describe the row, such as its file.
            Expr::ScalarFunction(call) if call.args.is_empty() => true,
            other => other.is_volatile_node(),
        })
    };
    expr.any_column_refs() && expr.exists(needs_more).is_ok_and(|needs_more| !needs_more)
}

pub(super) struct Translator<'a> {
    pub definition: &'a Definition,
    pub session: &'a dyn Session,
}

impl Translator<'_> {
    /// A predicate that is true, false or NULL exactly when `expr` is, except where it is opaque.
    pub fn translate(&self, expr: &Expr) -> Result<Predicate> {
        if is_partition_filter(expr, self.definition) {
            let schema = engine_schema(
                &self.definition.partition_fields.iter().map(Field::relaxed).collect::<Vec<_>>(),
            );
            let compiled = self.session.create_physical_expr(
                unnormalize_col(expr.clone()),
                &DFSchema::try_from(schema.clone())?,
            )?;
            return Ok(Predicate::Partitions(Arc::new(Compiled {
                text: describe(expr),
                schema,
                compiled,
            })));
        }
        let translated = match expr {
            Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
                let operands = operands(expr, *op)
                    .into_iter()
                    .map(|operand| self.translate(operand))
                    .collect::<Result<_>>()?;
                Some(if *op == Operator::And {
                    Predicate::And(operands)
                } else {
                    Predicate::Or(operands)
                })
            }
            Expr::Not(inner) => Some(!self.translate(inner)?),
            Expr::Alias(alias) => Some(self.translate(&alias.expr)?),
            leaf => self.leaf(leaf),
        };
        Ok(translated.unwrap_or_else(|| Predicate::Opaque(describe(expr))))
    }

    fn leaf(&self, expr: &Expr) -> Option<Predicate> {
        let negate_if =
            |negated: bool, predicate: Predicate| if negated { !predicate } else { predicate };
        Some(match expr {
            Expr::Literal(ScalarValue::Boolean(Some(value)), _) => Predicate::Constant(*value),
            Expr::IsNull(inner) => self.column(inner)?.0.is_null(),
            Expr::IsNotNull(inner) => self.column(inner)?.0.is_not_null(),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                self.compare(left, *op, right).or_else(|| self.compare(right, op.swap()?, left))?
            }
            Expr::Between(Between { expr, negated, low, high }) => negate_if(
                *negated,
                self.compare(expr, Operator::GtEq, low)?.and(self.compare(
                    expr,
                    Operator::LtEq,
                    high,
                )?),
            ),
            Expr::InList(list) => {
                let (column, data_type) = self.column(&list.expr)?;
                let values: Option<Vec<_>> =
                    list.list.iter().map(|item| value(item, &data_type)).collect();
                negate_if(list.negated, column.is_in(values?))
            }
            Expr::Like(Like {
                negated,
                expr,
                pattern,
                escape_char: None,
                case_insensitive: false,
            }) => {
                let prefix =
                    text(pattern)?.strip_suffix('%').filter(|prefix| !prefix.contains(['%', '_']));
                negate_if(
                    *negated,
                    self.starts_with(expr, prefix.filter(|prefix| !prefix.contains('\\'))?)?,
                )
            }
            Expr::ScalarFunction(call) if call.name() == "starts_with" => {
                self.starts_with(call.args.first()?, text(call.args.get(1)?)?)?
            }
            _ => return None,
        })
    }

    fn starts_with(&self, expr: &Expr, prefix: &str) -> Option<Predicate> {
        let (column, data_type) = self.column(expr)?;
        (data_type == DataType::String).then(|| column.starts_with(prefix))
    }

    fn compare(&self, left: &Expr, op: Operator, right: &Expr) -> Option<Predicate> {
        let (column, data_type) = self.column(left)?;
        let value = value(right, &data_type)?;
        let comparison = match op {
            Operator::Eq => Comparison::Eq,
            Operator::NotEq => Comparison::NotEq,
            Operator::Lt => Comparison::Lt,
            Operator::LtEq => Comparison::LtEq,
            Operator::Gt => Comparison::Gt,
            Operator::GtEq => Comparison::GtEq,
            Operator::IsNotDistinctFrom if value != Value::Null => {
                return Some(column.clone().eq(value).and(column.is_not_null()));
            }
            _ => return None,
        };
        Some(Predicate::Compare(column, comparison, value))
    }

    /// The column or struct field that `expr` reads, looking through casts that change no value.
    pub fn column(&self, expr: &Expr) -> Option<(Column, DataType)> {
        let column = match expr {
            Expr::Column(column) => col(&column.name),
            Expr::ScalarFunction(call) if call.name() == "get_field" => {
                let (base, names) = call.args.split_first()?;
                names.iter().try_fold(self.column(base)?.0, |column, name| {
                    Some(column.field(text(name)?))
                })?
            }
            Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
                return self.column(expr).filter(|(_, from)| keeps_values(from, field.data_type()));
            }
            _ => return None,
        };
        let data_type = self.definition.schema.resolve(&column.path).ok()?.data_type;
        Some((column, data_type))
    }
}

/// The operands of a chain of one operator, without recursing along it.
pub(super) fn operands(expr: &Expr, chained: Operator) -> Vec<&Expr> {
    let (mut pending, mut found) = (vec![expr], Vec::new());
    while let Some(expr) = pending.pop() {
        match expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if *op == chained => {
                pending.extend([&**right, &**left])
            }
            operand => found.push(operand),
        }
    }
    found
}

fn keeps_values(from: &DataType, to: &ArrowType) -> bool {
    let digits = |data_type: &DataType| match *data_type {
        DataType::Byte => Some((3, 0)),
        DataType::Short => Some((5, 0)),
        DataType::Integer => Some((10, 0)),
        DataType::Long => Some((19, 0)),
        DataType::Decimal { precision, scale } => Some((precision - scale, scale)),
        _ => None,
    };
    let in_utc = matches!(to, ArrowType::Timestamp(arrow::datatypes::TimeUnit::Microsecond, zone)
        if zone.as_deref().is_none_or(|zone| ["UTC", "+00:00"].contains(&zone)));
    let Some(to) = DataType::from_arrow(to).ok().filter(|_| !to.is_unsigned_integer()) else {
        return false;
    };
    match (from, &to) {
        (from, _) if from.is_temporal() => in_utc,
        (DataType::String, DataType::String) => true,
        (
            DataType::Byte | DataType::Short | DataType::Integer | DataType::Float,
            DataType::Double,
        ) => true,
        (DataType::Decimal { .. }, to) if to.is_integer() => false,
        _ => {
            digits(from).zip(digits(&to)).is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1)
        }
    }
}

/// The literal that `expr` is, if the planner can compare it with a column of this type.
fn value(expr: &Expr, column_type: &DataType) -> Option<Value> {
    let array = expr.as_literal()?.to_array().ok()?;
    let comparable = convertible(&DataType::from_arrow(array.data_type()).ok()?, column_type);
    Value::at(&array, 0).filter(|_| comparable)
}

fn text(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

fn describe(expr: &Expr) -> String {
    let expr = unnormalize_col(expr.clone());
    let dialect = CustomDialectBuilder::new().with_identifier_quote_style('`').build();
    match Unparser::new(&dialect).with_pretty(true).expr_to_sql(&expr) {
        Ok(sql) => sql.to_string(),
        Err(_) => expr.human_display().to_string(),
    }
}

#[derive(Debug)]
struct Compiled {
    text: String,
    schema: SchemaRef,
    compiled: Arc<dyn PhysicalExpr>,
}

impl fmt::Display for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl PartitionFilter for Compiled {
    fn evaluate(&self, partitions: &RecordBatch) -> Result<BooleanArray> {
        let answers = self
            .compiled
            .evaluate(&in_layout(partitions, &self.schema)?)?
            .into_array(partitions.num_rows())?;
        Ok(arrow::compute::cast(&answers, &ArrowType::Boolean)?.as_boolean().clone())
    }
}
