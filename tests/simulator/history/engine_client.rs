//! The statements that need the query engine.

use std::time::Duration;

use lakebed::arrow::array::AsArray;
use lakebed::arrow::datatypes::Int64Type;
use lakebed::{AsOf, ChangeReport, DataType, Field, Outcome, Result, When};

use super::client::{Answer, Client, written};
use super::statement::{COLUMNS, Condition, EngineStatement};
use super::{LOCATION, rows};

fn sql(condition: &Condition) -> String {
    format!("{} = {}", COLUMNS[condition.0], condition.1)
}

impl Client {
    pub async fn run_on_engine(&self, statement: &EngineStatement) -> Result<Answer> {
        use EngineStatement::*;
        let table = &self.table;
        let changed = |report: ChangeReport| Answer::of(report.committed, report.version);
        let altered = |outcome: Outcome| Answer::of(outcome.committed, outcome.version);
        match statement {
            Delete(condition) => table.delete(sql(condition)).await.map(changed),
            Truncate => table.truncate().await.map(changed),
            Update(condition) => table.update(sql(condition)).set("v = v + 1").await.map(changed),
            Merge(source, doomed) => {
                let merge = table
                    .merge(rows::batch(source))
                    .on(["id"])
                    .when(When::matched().update("v = source.v"));
                let merge = merge
                    .when(When::not_matched().insert("id = source.id, k = source.k, v = source.v"));
                let delete = |condition| {
                    When::not_matched_by_source().and(format!("target.{}", sql(condition))).delete()
                };
                doomed.iter().map(delete).fold(merge, lakebed::Merge::when).await.map(changed)
            }
            Replace(k, rows) => {
                written(table.overwrite(rows::batch(rows)).replace_where(&format!("k = {k}"))).await
            }
            InsertCount(condition, [id, k, _]) => {
                let (t, condition) = (format!("delta.`{LOCATION}`"), sql(condition));
                let insert = format!(
                    "INSERT INTO {t} (id, k, v) SELECT {id}, {k}, count(*) FROM {t} WHERE {condition}"
                );
                let report = self.session.sql(&insert).await?.collect().await?;
                let version = lakebed::arrow::compute::cast(
                    &report[0]["version"],
                    &DataType::Long.to_arrow(),
                )?;
                Ok(Answer::Committed(version.as_primitive::<Int64Type>().value(0) as u64))
            }
            AddColumn(number) => table
                .alter()
                .add_column(Field::new(format!("c{number}"), DataType::Long))
                .await
                .map(altered),
            Forbid(v) => table
                .alter()
                .add_constraint(format!("not_{v}"), format!("v <> {v}"))
                .await
                .map(altered),
            Allow(v) => table.alter().drop_constraint(format!("not_{v}")).await.map(altered),
            Switch(key, value) => table.alter().set_property(*key, *value).await.map(altered),
            Optimize(kind) => {
                let columns = if *kind == 1 { &["id", "v"][..] } else { &[] };
                let report =
                    table.optimize().zorder_by(columns.iter().copied()).purge(*kind == 2).await?;
                Ok(Answer::of(report.committed, report.version))
            }
            Vacuum(hours) => {
                let report =
                    table.vacuum().retain(Duration::from_secs(hours * 3600)).force(true).await?;
                Ok(Answer::of(report.committed, report.version))
            }
            Restore(version) => {
                let report = table.restore(AsOf::Version(*version)).await?;
                Ok(Answer::of(report.committed, report.version))
            }
            Query(condition) => {
                let batches = table.read().filter(sql(condition)).collect().await?;
                let mut found: Vec<_> = batches.iter().flat_map(rows::of_batch).collect();
                found.sort_unstable();
                Ok(Answer::Rows(found, Some(*condition), None))
            }
            Changes(back) => {
                let last = table.snapshot().await?.version();
                let (first, mut taken_and_given) =
                    (last.saturating_sub(*back), [Vec::new(), Vec::new()]);
                for batch in
                    table.changes(AsOf::Version(first)).to(AsOf::Version(last)).collect().await?
                {
                    let kinds = lakebed::arrow::compute::cast(
                        &batch["_change_type"],
                        &DataType::String.to_arrow(),
                    )?;
                    for (row, kind) in rows::of_batch(&batch).zip(kinds.as_string::<i32>()) {
                        taken_and_given
                            [usize::from(matches!(kind, Some("insert" | "update_postimage")))]
                        .push(row);
                    }
                }
                Ok(Answer::Changes(first..=last, taken_and_given))
            }
        }
    }
}
