//! The function that stands for an expression of one column, and computes it for distinct values.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_empty_array};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType as ArrowType, Date32Type, FieldRef, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::PhysicalExpr;
use parking_lot::Mutex;

use super::numbering::{Numbered, Numbering};

/// Fewer rows are computed sooner than they are numbered.
const MIN_ROWS: usize = 128;
/// Strings must repeat this often within a batch.
const MIN_REPEATS: usize = 4;
/// The days of almost a century, unless their results are large.
const MAX_DAYS: usize = 1 << 15;
const MAX_RESULT_BYTES: usize = 16 << 20;
/// After a batch of too many values, so many are not even tried.
const PAUSE_BATCHES: usize = 32;

/// The results for the dates of earlier batches.
struct Days {
    numbering: Numbering<i32>,
    results: ArrayRef,
}

pub(super) struct PerValue {
    name: String,
    expr: Expr,
    compiled: Arc<dyn PhysicalExpr>,
    column: SchemaRef,
    result: FieldRef,
    signature: Signature,
    /// A core takes one out while it works.
    days: Mutex<Vec<Days>>,
    pause: AtomicUsize,
}

impl PerValue {
    pub fn new(
        expr: &Expr,
        compiled: Arc<dyn PhysicalExpr>,
        column: SchemaRef,
        result: FieldRef,
    ) -> Self {
        Self {
            name: format!("per_value[{expr}]"),
            expr: expr.clone(),
            compiled,
            column,
            result,
            signature: Signature::any(1, Volatility::Immutable),
            days: Mutex::default(),
            pause: AtomicUsize::new(0),
        }
    }

    fn compute(&self, values: ArrayRef) -> DfResult<ArrayRef> {
        let rows = RecordBatch::try_new(self.column.clone(), vec![values])?;
        self.compiled.evaluate(&rows)?.into_array(rows.num_rows())
    }

    /// Strings from one entry of a Parquet dictionary have equal views.
    fn of_strings(&self, column: &ArrayRef, views: &[u128]) -> DfResult<Option<ArrayRef>> {
        let numbered = Numbering::default().number(column, views, views.len() / MIN_REPEATS);
        let Some(Numbered { numbers, new_rows }) = numbered else { return Ok(None) };
        Ok(Some(take(&self.compute(take(column, &new_rows, None)?)?, &numbers, None)?))
    }

    fn of_dates(&self, column: &ArrayRef, dates: &[i32]) -> DfResult<Option<ArrayRef>> {
        let Days { mut numbering, mut results } = self.days.lock().pop().unwrap_or_else(|| Days {
            numbering: Numbering::default(),
            results: new_empty_array(self.result.data_type()),
        });
        let Some(Numbered { numbers, new_rows }) = numbering.number(column, dates, MAX_DAYS) else {
            return Ok(None);
        };
        if !new_rows.is_empty() {
            results = concat(&[&results, &self.compute(take(column, &new_rows, None)?)?])?;
        }
        let of_rows = take(&results, &numbers, None)?;
        if new_rows.is_empty() || results.get_array_memory_size() <= MAX_RESULT_BYTES {
            self.days.lock().push(Days { numbering, results });
        }
        Ok(Some(of_rows))
    }
}

impl ScalarUDFImpl for PerValue {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[ArrowType]) -> DfResult<ArrowType> {
        Ok(self.result.data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> DfResult<FieldRef> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DfResult<ColumnarValue> {
        let column = match &call.args[0] {
            ColumnarValue::Array(column) => column,
            ColumnarValue::Scalar(value) => {
                let result = self.compute(value.to_array()?)?;
                return Ok(ScalarValue::try_from_array(&result, 0)?.into());
            }
        };
        let count_down = |left: usize| left.checked_sub(1);
        if column.len() >= MIN_ROWS
            && self.pause.try_update(Ordering::Relaxed, Ordering::Relaxed, count_down).is_err()
        {
            let results = match column.data_type() {
                ArrowType::Utf8View => self.of_strings(column, column.as_string_view().views())?,
                ArrowType::Date32 => {
                    self.of_dates(column, column.as_primitive::<Date32Type>().values())?
                }
                _ => None,
            };
            match results {
                Some(results) => return Ok(results.into()),
                None => self.pause.store(PAUSE_BATCHES, Ordering::Relaxed),
            }
        }
        Ok(self.compute(column.clone())?.into())
    }
}

impl PartialEq for PerValue {
    fn eq(&self, other: &Self) -> bool {
        self.expr == other.expr
    }
}

impl Eq for PerValue {}

impl Hash for PerValue {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.expr.hash(state)
    }
}

impl fmt::Debug for PerValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
