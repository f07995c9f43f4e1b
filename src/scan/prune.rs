//! Rules out the files in which no row can meet a predicate.

use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter;

use super::bind::{Binder, Operand, Test};
use super::buckets::BucketFilter;
use super::generated::{Derivation, IN_UTC, derivations};
use super::plan::{PruningMethod, PruningStep};
use super::predicate::{PartitionFilter, Predicate};
use super::ranges::Ranges;
use crate::error::{Error, Result};
use crate::format::action::DataFile;
use crate::format::definition::Definition;
use crate::format::partition;
use crate::format::schema::Leaf;
use crate::format::stats::NullCounts;
use crate::log::replay::LiveFiles;

/// Once partitions leave fewer than one file in this many, statistics are read for those files
/// alone, not as whole columns.
const FEW_FILES_RATIO: usize = 16;
/// Fewer files are quickly tested one by one, which tells better what each step is good for.
const MANY_FILES: usize = 1000;

/// A predicate bound to a table: one test for each of its conjuncts.
pub(crate) struct Pruner {
    definition: Arc<Definition>,
    /// With their counts at zero. Those that need only partition values come first.
    pub steps: Vec<PruningStep>,
    tests: Vec<Test>,
    leaves: Vec<Leaf>,
    derivations: Vec<Derivation>,
    /// If there is one, its step is the last.
    buckets: Option<BucketFilter>,
}

impl Pruner {
    pub fn new(predicate: Predicate, definition: Arc<Definition>) -> Result<Self> {
        let mut binder = Binder { definition: &definition, leaves: Vec::new(), derived: None };
        let (mut bound, derivations) = (Vec::new(), derivations(&definition));
        let step = |method, condition| PruningStep {
            method,
            condition,
            files_skipped: 0,
            files_without_statistics: 0,
        };
        let conjuncts = predicate.into_conjuncts();
        let buckets = BucketFilter::of(&conjuncts, &definition);
        for conjunct in conjuncts {
            let test = binder.bind(&conjunct, true)?;
            let method = match test {
                Test::Always => PruningMethod::None,
                _ if test.any(&|test| matches!(test.operand(), Some(Operand::Stats(_)))) => {
                    PruningMethod::Statistics
                }
                _ => PruningMethod::Partition,
            };
            bound.push((step(method, conjunct.to_string()), test));
            for (index, derivation) in
                derivations.iter().enumerate().filter(|_| method == PruningMethod::Statistics)
            {
                binder.derived = Some((derivation.source.clone(), index));
                let test = binder.bind(&conjunct, true)?;
                binder.derived = None;
                if test.any(&|test| test.operand() == Some(Operand::Derived(index))) {
                    let names = derivation
                        .partitions
                        .iter()
                        .map(|&at| definition.partition_fields[at].name.as_str());
                    let condition =
                        format!("{conjunct}, by way of {}", names.collect::<Vec<_>>().join(", "));
                    bound.push((step(PruningMethod::Partition, condition), test));
                }
            }
        }
        bound.sort_by_key(|(step, _)| step.method);
        let (mut steps, tests): (Vec<_>, _) = bound.into_iter().unzip();
        steps
            .extend(buckets.iter().map(|filter| step(PruningMethod::Partition, filter.describe())));
        let leaves = binder.leaves;
        Ok(Self { definition, steps, tests, leaves, derivations, buckets })
    }

    /// The files that may hold a match, and the steps with their counts for this set.
    pub async fn keep(
        &self,
        mut live: LiveFiles,
    ) -> Result<(Vec<Arc<DataFile>>, Vec<PruningStep>)> {
        let mut steps = self.steps.clone();
        if let Some(at) = self.step_that_skips_all(&live)? {
            steps[at].files_skipped = live.rows.count_set_bits();
            return Ok((Vec::new(), steps));
        }
        let mut loaded: Option<(PruningMethod, Columns)> = None;
        for (step, test) in steps.iter_mut().zip(&self.tests) {
            let before = live.rows.count_set_bits();
            if before == 0 || step.method == PruningMethod::None {
                break;
            }
            let columns = match &mut loaded {
                Some((method, columns)) if *method == step.method => &*columns,
                _ => {
                    if step.method == PruningMethod::Statistics
                        && before * FEW_FILES_RATIO < live.set.len()
                    {
                        live = LiveFiles::all(live.set.files(&live.rows).await?);
                    }
                    &loaded.insert((step.method, self.load(&live, step.method).await?)).1
                }
            };
            live.rows = columns.passing(test, &live.rows)?;
            step.files_skipped = before - live.rows.count_set_bits();
            step.files_without_statistics = columns.unbounded(test, &live.rows);
        }
        let mut files = live.set.files(&live.rows).await?;
        if let Some((buckets, step)) = self.buckets.as_ref().zip(steps.last_mut()) {
            let before = files.len();
            buckets.retain(&mut files);
            step.files_skipped = before - files.len();
        }
        Ok((files, steps))
    }

    fn step_that_skips_all(&self, live: &LiveFiles) -> Result<Option<usize>> {
        let is_large = live.set.len() >= MANY_FILES;
        let Some(envelope) = is_large.then(|| live.set.envelope(&self.leaves)).flatten() else {
            return Ok(None);
        };
        let ranges = |column| Ranges::of_stats(column, &envelope.num_records);
        let stats = envelope.columns.iter().map(ranges).collect::<Result<_>>()?;
        let (partitions, partition_ranges, derived) = Default::default();
        let columns =
            Columns { definition: &self.definition, partitions, partition_ranges, stats, derived };
        let needs_more = |test: &Test| {
            matches!(test, Test::Partitions(..))
                || matches!(test.operand(), Some(Operand::Partition(_) | Operand::Derived(_)))
        };
        for (at, test) in self.tests.iter().enumerate().filter(|(_, test)| !test.any(&needs_more)) {
            if !columns.passing(test, &BooleanBuffer::new_set(1))?.value(0) {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    async fn load(&self, live: &LiveFiles, method: PruningMethod) -> Result<Columns<'_>> {
        let tests = || {
            self.steps
                .iter()
                .zip(&self.tests)
                .filter(|(step, _)| step.method == method)
                .map(|(_, test)| test)
        };
        let mut partitions = Vec::new();
        for (index, field) in self.definition.partition_fields.iter().enumerate() {
            let reads_it = |test: &Test| {
                matches!(test, Test::Partitions(..))
                    || match test.operand() {
                        Some(Operand::Derived(at)) => {
                            self.derivations[at].partitions.contains(&index)
                        }
                        other => other == Some(Operand::Partition(index)),
                    }
            };
            partitions.push(if tests().any(|test| test.any(&reads_it)) {
                let column = live.set.partition_column(field).await?;
                column.check(field, |row| live.rows.value(row))?;
                column.values.clone()
            } else {
                new_null_array(&field.data_type.to_arrow(), 0)
            });
        }
        let mut stats = Vec::new();
        if method == PruningMethod::Statistics {
            let asks_for_nulls = tests()
                .any(|test| test.any(&|test| matches!(test, Test::IsNull(Operand::Stats(_)))));
            let null_counts =
                if asks_for_nulls { NullCounts::Everywhere } else { NullCounts::WhereUnbounded };
            let loaded = live.set.stats(&self.leaves, null_counts, &self.definition).await?;
            for column in &loaded.columns {
                stats.push(Ranges::of_stats(column, &loaded.num_records)?);
            }
        }
        let mut derived = Vec::new();
        for (index, derivation) in self.derivations.iter().enumerate() {
            let is_tested = tests()
                .any(|test| test.any(&|test| test.operand() == Some(Operand::Derived(index))));
            let in_utc = match is_tested && derivation.depends_on_zone {
                true => live.set.tagged(IN_UTC).await?,
                false => BooleanBuffer::new_unset(live.set.len()),
            };
            derived.push(is_tested.then(|| derivation.ranges(&partitions, &in_utc)));
        }
        let partition_ranges = partitions.iter().map(Ranges::of_partition).collect();
        Ok(Columns { definition: &self.definition, partitions, partition_ranges, stats, derived })
    }
}

/// The columns of one set of files that some tests read. The others are left empty.
struct Columns<'a> {
    definition: &'a Definition,
    partitions: Vec<arrow::array::ArrayRef>,
    partition_ranges: Vec<Ranges>,
    stats: Vec<Ranges>,
    derived: Vec<Option<Ranges>>,
}

impl Columns<'_> {
    fn ranges(&self, operand: &Operand) -> &Ranges {
        match operand {
            Operand::Partition(index) => &self.partition_ranges[*index],
            Operand::Stats(index) => &self.stats[*index],
            Operand::Derived(index) => {
                self.derived[*index].as_ref().expect("it is tested, so it was loaded")
            }
        }
    }

    /// Those of `candidates` that pass.
    fn passing(&self, test: &Test, candidates: &BooleanBuffer) -> Result<BooleanBuffer> {
        let none = || BooleanBuffer::new_unset(candidates.len());
        let passed = match test {
            Test::Always => candidates.clone(),
            Test::Never => none(),
            Test::Compare(operand, comparison, value) => {
                self.ranges(operand).may_compare(*comparison, value)?
            }
            Test::In(operand, values) => self.ranges(operand).may_be_in(values, candidates)?,
            Test::NotIn(operand, values) => {
                self.ranges(operand).may_be_outside(values, candidates)?
            }
            Test::IsNull(operand) => self.ranges(operand).may_be_null.clone(),
            Test::IsNotNull(operand) => self.ranges(operand).may_have_value.clone(),
            Test::All(tests) => {
                tests.iter().try_fold(candidates.clone(), |left, test| self.passing(test, &left))?
            }
            Test::Any(tests) => tests.iter().try_fold(none(), |passed, test| {
                Ok::<_, Error>(&passed | &self.passing(test, &(candidates & &!&passed))?)
            })?,
            Test::Partitions(filter, outcome) => {
                self.answering(filter.as_ref(), *outcome, candidates)?
            }
        };
        Ok(&passed & candidates)
    }

    /// Shows the filter only the candidates: it may fail on values that an earlier test rules out.
    fn answering(
        &self,
        condition: &dyn PartitionFilter,
        outcome: bool,
        candidates: &BooleanBuffer,
    ) -> Result<BooleanBuffer> {
        let (chosen, count) = (BooleanArray::from(candidates.clone()), candidates.count_set_bits());
        let columns = self
            .partitions
            .iter()
            .map(|column| filter(column, &chosen))
            .collect::<Result<_, _>>()?;
        let answers = condition.evaluate(&partition::batch(
            &self.definition.partition_fields,
            columns,
            count,
        )?)?;
        if answers.len() != count {
            return Err(Error::invalid(format!(
                "the partition filter {condition} did not give one answer per row"
            )));
        }
        let mut passed = BooleanBufferBuilder::new(candidates.len());
        passed.append_n(candidates.len(), false);
        for (row, answer) in candidates.set_indices().zip(&answers) {
            passed.set_bit(row, answer == Some(outcome));
        }
        Ok(passed.finish())
    }

    /// How many of `kept` lack bounds that `test` compares with.
    fn unbounded(&self, test: &Test, kept: &BooleanBuffer) -> usize {
        let compares = |index: usize| {
            test.any(&|t| {
                t.operand() == Some(Operand::Stats(index))
                    && !matches!(t, Test::IsNull(_) | Test::IsNotNull(_))
            })
        };
        let compared = self.stats.iter().enumerate().filter(|(index, _)| compares(*index));
        let unbounded = compared.fold(BooleanBuffer::new_unset(kept.len()), |all, (_, ranges)| {
            &all | &ranges.unbounded()
        });
        (&unbounded & kept).count_set_bits()
    }
}
