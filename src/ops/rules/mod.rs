//! What a table asks of each row that it takes in: constraints, and generated, identity and default
//! values. Writes and row changes both come through here.

pub(super) mod identity;
pub(super) mod rule;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};

use datafusion::logical_expr::Volatility;
use futures::StreamExt;

use self::identity::Counter;
use self::rule::{Columns, Rule, check_default};
use crate::engine::layout::{engine_field, stored_values};

use crate::engine::same::same_rows;

use crate::error::{Error, Result};
use crate::format::cast::{Rejection, brief, check_not_null};
use crate::format::definition::Definition;
use crate::format::schema::{Field, Schema, quoted};
use crate::write::conform::conform_to;
use crate::write::source::Source;

pub(crate) struct Rules {
    table: Arc<Definition>,
    /// Each by the position of its column. A default matters only to rows that lack the column.
    defaults: Vec<(usize, Result<Rule>)>,
    counters: Vec<(usize, Counter)>,
    generated: Vec<(usize, Rule)>,
    checks: Vec<Rule>,
}

impl Rules {
    /// `None` if the table has none.
    pub fn of(table: &Arc<Definition>) -> Result<Option<Self>> {
        if !table.has_rules() {
            return Ok(None);
        }
        let (schema, (defaults, counters, generated, checks)) = (&table.schema, Default::default());
        let mut rules = Self { table: table.clone(), defaults, counters, generated, checks };
        for (position, field) in schema.fields.iter().enumerate() {
            let name = &field.name;
            rules.defaults.extend(
                field.default_expression().map(|sql| (position, Rule::default_of(field, sql))),
            );
            rules.counters.extend(Counter::of(field).map(|counter| (position, counter)));
            if let Some(sql) = field.generation_expression() {
                rules.generated.push((
                    position,
                    Rule::new(format!("the expression of '{name}'"), sql, schema)?,
                ));
            }
            if let Some(chars) = field.max_chars() {
                let sql = format!("coalesce(length({}), 0) <= {chars}", quoted(name));
                let rule = Rule::new(String::new(), &sql, schema)?;
                rules.checks.push(Rule {
                    what: format!("the limit of {chars} characters on '{name}'"),
                    ..rule
                });
            }
        }
        for field in schema.all_fields() {
            let invariant = field
                .invariant()
                .map(|sql| Rule::new(format!("the invariant of '{}'", field.name), &sql, schema));
            rules.checks.extend(invariant.transpose()?);
        }
        for (name, sql) in table.constraints() {
            rules.checks.push(Rule::constraint(name, sql, schema)?);
        }
        Ok(Some(rules))
    }

    /// Refuses a new table's expressions, if they could fail every write or differ between writers.
    pub fn check_declared(&self) -> Result<()> {
        let fields = &self.table.schema.fields;
        fields.iter().try_for_each(check_default)?;
        let no_rows: Columns =
            fields.iter().map(|f| Some(new_null_array(&f.data_type.to_arrow(), 0))).collect();
        for (position, rule) in &self.generated {
            let is_computed = |&input: &usize| {
                fields[input].generation_expression().is_some()
                    || fields[input].identity_rule().is_some()
            };
            if rule.inputs().iter().any(is_computed) {
                return Err(rule.refusal("cannot use a generated or identity column"));
            }
            if rule.expression.volatility != Volatility::Immutable {
                return Err(
                    rule.refusal("cannot use the clock or random values; use DEFAULT for that")
                );
            }
            rule.values_for(&fields[*position], &no_rows, 0)
                .map_err(|rejection| rejection.error)?;
        }
        Ok(())
    }

    /// `source` with all of the table's columns. It fails at the first row that breaks a rule.
    pub fn enforce(self: &Arc<Self>, source: Source) -> Result<Source> {
        let (table, incoming) = (&self.table, source.schema.clone()?);
        let is_given =
            |field: &Field| !field.fills_itself() || incoming.field(&field.name).is_some();
        let given: Vec<_> = (0..table.schema.fields.len())
            .filter(|&at| is_given(&table.schema.fields[at]))
            .collect();
        let columns = Schema::new(given.iter().map(|&at| table.schema.fields[at].clone()));
        let (rules, mut rows_seen) = (self.clone(), 0);
        let complete = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            let completed = rules.inserted(&given, &batch);
            let completed = completed.map_err(|fault| {
                fault.located(|row| format!("row {} of the data", rows_seen + row + 1))
            });
            rows_seen += batch.num_rows();
            completed
        };
        Ok(Source::new(
            table.schema.clone(),
            conform_to(source, columns, table.clone()).map(complete).boxed(),
        ))
    }

    /// Puts `values`, which are the table's columns at `positions`, in their places.
    pub fn spread(
        &self,
        positions: &[usize],
        values: &RecordBatch,
        columns: &mut Columns,
    ) -> Result<()> {
        columns.resize(self.table.schema.fields.len(), None);
        for (&position, values) in positions.iter().zip(values.columns()) {
            columns[position] =
                Some(stored_values(values, &self.table.schema.fields[position].name, &self.table)?);
        }
        Ok(())
    }

    /// Whole rows from new ones that have the columns at `positions`, and lack only those that the
    /// table fills.
    pub fn inserted(
        &self,
        positions: &[usize],
        values: &RecordBatch,
    ) -> Result<RecordBatch, Rejection> {
        let (fields, rows, mut columns) =
            (&self.table.schema.fields, values.num_rows(), Columns::new());
        self.spread(positions, values, &mut columns)?;
        for (position, rule) in
            self.defaults.iter().filter(|(position, _)| !positions.contains(position))
        {
            let values = rule.as_ref().map_err(Clone::clone)?.values_for(
                &fields[*position],
                &columns,
                rows,
            )?;
            columns[*position] = Some(self.settled(*position, &values)?);
        }
        for (position, counter) in &self.counters {
            let name = &fields[*position].name;
            match &columns[*position] {
                None => columns[*position] = Some(counter.take(rows)?),
                Some(values) if counter.identity.allows_values => {
                    check_not_null(values, None, name).map(|()| counter.skip(values))?;
                }
                Some(_) => {
                    return Err(Error::invalid(format!(
                        "column '{name}' is GENERATED ALWAYS AS IDENTITY, so it takes no values; leave it out"
                    ))
                    .into());
                }
            }
        }
        self.generate_and_check(&mut columns, rows, |_| true)?;
        Ok(self.gathered(&(0..fields.len()).collect::<Vec<_>>(), columns, rows)?)
    }

    /// For an update of the `assigned` columns: all that it changes, and which old values it needs.
    pub fn reach(&self, assigned: &[usize]) -> (Vec<usize>, Vec<usize>) {
        let reads = |rule: &Rule, columns: &[usize]| {
            rule.inputs().iter().any(|input| columns.contains(input))
        };
        let generated = self
            .generated
            .iter()
            .filter(|(at, rule)| assigned.contains(at) || reads(rule, assigned));
        let changed = sorted(generated.clone().map(|(at, _)| *at).chain(assigned.iter().copied()));
        let checks = self.checks.iter().filter(|rule| reads(rule, &changed));
        let inputs = generated.map(|(_, rule)| rule).chain(checks).flat_map(Rule::inputs).copied();
        let identities = self.counters.iter().map(|(at, _)| *at).filter(|at| assigned.contains(at));
        let old = sorted(inputs.filter(|input| !changed.contains(input)).chain(identities));
        (changed, old)
    }

    /// The `changed` columns of rows that have the `old` values of [`Self::reach`], and that get
    /// `values` at `positions`.
    pub fn updated(
        &self,
        positions: &[usize],
        values: &RecordBatch,
        old: Columns,
        changed: &[usize],
    ) -> Result<RecordBatch, Rejection> {
        let (rows, mut columns) = (values.num_rows(), old.clone());
        self.spread(positions, values, &mut columns)?;
        for (position, _) in
            self.counters.iter().filter(|(position, _)| positions.contains(position))
        {
            let pair =
                [&columns, &old].map(|columns| columns[*position].clone().expect("both are given"));
            if let Some(row) = first_difference(pair)? {
                let name = &self.table.schema.fields[*position].name;
                return Err(Rejection::at(
                    row,
                    format!("column '{name}' is an identity, so it cannot be changed"),
                ));
            }
        }
        self.generate_and_check(&mut columns, rows, |position| changed.contains(&position))?;
        Ok(self.gathered(changed, columns, rows)?)
    }

    fn generate_and_check(
        &self,
        columns: &mut Columns,
        rows: usize,
        is_new: impl Fn(usize) -> bool,
    ) -> Result<(), Rejection> {
        for (position, rule) in self.generated.iter().filter(|(position, _)| is_new(*position)) {
            let field = &self.table.schema.fields[*position];
            let computed = self.settled(*position, &rule.values_for(field, columns, rows)?)?;
            if let Some(given) = columns[*position].replace(computed.clone())
                && let Some(row) = first_difference([computed.clone(), given.clone()])?
            {
                let show = |values: &ArrayRef| {
                    if values.is_null(row) { "NULL".into() } else { brief(values, row) }
                };
                let message = format!(
                    "{} gives {}, not {}; leave the column out",
                    rule.what,
                    show(&computed),
                    show(&given)
                );
                return Err(Rejection::at(row, message));
            }
        }
        let is_due = |rule: &&Rule| {
            rule.inputs().is_empty() || rule.inputs().iter().any(|input| is_new(*input))
        };
        self.checks.iter().filter(is_due).try_for_each(|rule| rule.check(columns, rows))
    }

    /// Holds the constraints against rows that have all of the table's columns.
    pub fn check_stored(&self, batch: &RecordBatch) -> Result<(), Rejection> {
        let columns = batch.columns().iter().cloned().map(Some).collect();
        self.checks.iter().try_for_each(|rule| rule.check(&columns, batch.num_rows()))
    }

    /// A column that the table has computed, as it will be stored.
    fn settled(&self, position: usize, values: &ArrayRef) -> Result<ArrayRef, Rejection> {
        let Field { name, nullable, .. } = &self.table.schema.fields[position];
        let values = stored_values(values, name, &self.table)?;
        if *nullable { Ok(values) } else { check_not_null(&values, None, name).map(|()| values) }
    }

    fn gathered(
        &self,
        positions: &[usize],
        mut columns: Columns,
        rows: usize,
    ) -> Result<RecordBatch> {
        let column = |&position: &usize| {
            let field = &self.table.schema.fields[position];
            let values = columns[position]
                .take()
                .unwrap_or_else(|| new_null_array(engine_field(field).data_type(), rows));
            (&field.name, values, true)
        };
        Ok(RecordBatch::try_from_iter_with_nullable(positions.iter().map(column))?)
    }

    /// The table's definition after the rows so far, which may have used up identity numbers.
    pub fn definition(&self) -> Result<Arc<Definition>> {
        let moved = |(position, counter): &(usize, Counter)| {
            let before = self.table.schema.fields[*position].last_identity();
            counter.last().filter(|last| Some(*last) != before).map(|last| (*position, last))
        };
        match &self.counters.iter().filter_map(moved).collect::<Vec<_>>()[..] {
            [] => Ok(self.table.clone()),
            moved => self.table.with_last_identities(moved).map(Arc::new),
        }
    }
}

fn sorted(positions: impl Iterator<Item = usize>) -> Vec<usize> {
    positions.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

fn first_difference([left, right]: [ArrayRef; 2]) -> Result<Option<usize>> {
    let rows = left.len();
    Ok((!same_rows(&[(left, right)], rows)?.values()).set_indices().next())
}
