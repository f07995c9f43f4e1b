//! DELETE, UPDATE, TRUNCATE and MERGE.

use crate::engine::fragment::Sql;
use crate::error::Result;
use crate::format::cast::Strings;
use crate::ops::change::scope::Names;
use crate::ops::change::statement::{self, ChangeReport, Commit};
use crate::ops::edit::Edit;
use crate::ops::merge::{Merge, Request};
use crate::sql::parse::Prefix;
use crate::sql::parse::dml::{Change, ChangeKind};
use crate::sql::session::Session;
use crate::write::source::Source;

impl Session {
    pub(in crate::sql) async fn change(
        &self,
        change: Change,
        prefix: Prefix,
    ) -> Result<ChangeReport> {
        let (table, Prefix { is_explained, with }) = (self.table(&change.table).await?, prefix);
        let log = table.log();
        let names =
            Names { target: change.alias, with, catalog: self.catalog.clone(), ..Names::new(log) };
        let mut edit = match change.kind {
            ChangeKind::Truncate => Edit::truncate(names),
            ChangeKind::Delete(condition) => Edit::delete(names, condition),
            ChangeKind::Update(assignments, condition) => {
                Edit::update(names, condition, assignments)
            }
            ChangeKind::Merge(merge) => {
                let query = Sql::fill("? SELECT * FROM ?", [&names.with, &merge.source]);
                let shape = |batches, _: &_| {
                    Ok(Source { strings: Strings::Convert, ..Source::from(batches) })
                };
                let source = self.source(&table, query, shape).await?;
                let mut request = Request::new(Names { source: merge.source_alias, ..names });
                (request.condition, request.clauses) = (Some(merge.on), merge.clauses);
                let merge =
                    Merge::new(log.clone(), source, request).merge_schema(merge.evolves_schema);
                return merge.dry_run(is_explained).await;
            }
        };
        statement::run(log, &mut edit, Commit { app: None, dry_run: is_explained }).await
    }
}
