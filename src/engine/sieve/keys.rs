//! A join's keys while they arrive, and the condition that tests rows against them once all have.

use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, BooleanArray};
use arrow::datatypes::{DataType as ArrowType, Schema as ArrowSchema};
use datafusion::common::ScalarValue;
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use parking_lot::Mutex;

use crate::engine::key_set::KeySet;

/// The bits of more keys would fit no cache.
const MAX_KEYS: usize = 2 << 20;
/// Copying a batch's rows pays only if at most one in this many passes.
const MIN_REDUCTION: usize = 3;
/// After a batch for which it did not pay, twice as many as last time go untested, up to this many.
const MAX_REST: u32 = 32;

#[derive(Debug)]
enum State {
    Arriving { batches: Vec<Vec<ArrayRef>>, rows: usize, partitions_left: usize },
    Known(Arc<KeySet>),
    Unusable,
}

#[derive(Debug)]
pub(super) struct Keys {
    state: Mutex<State>,
    is_started: Mutex<Vec<bool>>,
}

impl Keys {
    pub fn new(partitions: usize) -> Self {
        let state = State::Arriving { batches: Vec::new(), rows: 0, partitions_left: partitions };
        Self { state: Mutex::new(state), is_started: Mutex::new(vec![false; partitions]) }
    }

    /// A plan that runs again, as in a recursive query, may have other keys.
    pub fn start(&self, partition: usize) {
        if std::mem::replace(&mut self.is_started.lock()[partition], true) {
            *self.state.lock() = State::Unusable;
        }
    }

    pub fn add(&self, column: &ArrayRef) {
        let mut state = self.state.lock();
        if let State::Arriving { batches, rows, .. } = &mut *state {
            batches.extend((!column.is_empty()).then(|| vec![column.clone()]));
            *rows += column.len();
            if *rows > MAX_KEYS {
                *state = State::Unusable;
            }
        }
    }

    pub fn finish_partition(&self) -> DfResult<()> {
        let mut state = self.state.lock();
        if let State::Arriving { batches, partitions_left, .. } = &mut *state {
            *partitions_left -= 1;
            if *partitions_left == 0 {
                *state = State::Known(Arc::new(KeySet::of(batches)?));
            }
        }
        Ok(())
    }

    fn known(&self) -> Option<Arc<KeySet>> {
        match &*self.state.lock() {
            State::Known(set) => Some(set.clone()),
            _ => None,
        }
    }
}

/// Which rows a sieve tests.
#[derive(Debug, PartialEq)]
pub(super) enum Rows {
    Every,
    WherePaying,
}

/// A condition that is true at least for the rows whose `column` is among `keys`.
pub(super) fn may_join(
    keys: &Arc<Keys>,
    tested: Rows,
    schema: &ArrowSchema,
    column: usize,
) -> DfResult<Arc<dyn PhysicalExpr>> {
    let function = MayJoin { keys: keys.clone(), tested, resting: 0.into(), next_rest: 1.into() };
    let column = Arc::new(Column::new(schema.field(column).name(), column));
    let call = ScalarFunctionExpr::try_new(
        Arc::new(function.into()),
        vec![column],
        schema,
        Arc::default(),
    );
    Ok(Arc::new(call?))
}

#[derive(Debug)]
struct MayJoin {
    keys: Arc<Keys>,
    tested: Rows,
    /// How many more batches go untested.
    resting: AtomicU32,
    next_rest: AtomicU32,
}

impl PartialEq for MayJoin {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.keys, &other.keys)
    }
}

impl Eq for MayJoin {}

impl Hash for MayJoin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.keys).hash(state);
    }
}

impl ScalarUDFImpl for MayJoin {
    fn name(&self) -> &str {
        "may_join"
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::any(1, Volatility::Volatile));
        &ANY
    }

    fn return_type(&self, _: &[ArrowType]) -> DfResult<ArrowType> {
        Ok(ArrowType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DfResult<ColumnarValue> {
        let all = Ok(ScalarValue::from(true).into());
        let is_resting = self.resting.try_update(Relaxed, Relaxed, |n| n.checked_sub(1)).is_ok();
        let Some(keys) = self.keys.known().filter(|_| !is_resting) else { return all };
        let passed = keys.holds(&[call.args[0].to_array(call.number_rows)?])?;
        if self.tested == Rows::WherePaying
            && passed.count_set_bits() * MIN_REDUCTION > passed.len()
        {
            let rest = self.next_rest.load(Relaxed);
            self.resting.store(rest, Relaxed);
            self.next_rest.store((rest * 2).min(MAX_REST), Relaxed);
            return all;
        }
        self.next_rest.store(1, Relaxed);
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::from(passed))))
    }
}
