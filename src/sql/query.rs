//! Plans and runs the query of a statement, on one snapshot of each table that it names.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
    MemorySchemaProvider, SchemaProvider, TableProvider,
};
use datafusion::common::{DFSchema, ScalarValue, TableReference};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{LogicalPlanBuilder, cast, ident};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::parser::Statement as EngineStatement;
use datafusion::sql::sqlparser::ast::{
    self, ExprWithAlias, Ident, ObjectName, Query, SetExpr, TableFactor, TableVersion, VisitMut,
    VisitorMut,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::output_names::{OutputNames, name_expressions};
use super::session::Session;
use super::statement::{Command, PATH_PREFIX, Statement, table_path};
use crate::engine::batches::Batches;
use crate::engine::literals;
use crate::engine::names::Spellings;
use crate::engine::provider::Provider;
use crate::engine::session::{self, CATALOG};
use crate::error::{Error, Result};
use crate::format::schema::{DataType, fold_case};
use crate::format::text::parse_timestamp;
use crate::log::AsOf;
use crate::log::snapshot::Snapshot;

/// A table as a query names it.
struct Reference {
    path: String,
    span: Span,
    version: Option<TableVersion>,
    /// Its name in the statement's catalog, where each version of a table is a table of its own.
    key: String,
}

/// Collects the tables of a query, and renames each to its key. DataFusion would ignore `AS OF`.
#[derive(Default)]
struct Tables {
    found: Vec<Reference>,
    defined_by_with: HashSet<String>,
}

impl VisitorMut for Tables {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let defined = query.with.iter().flat_map(|with| &with.cte_tables);
        self.defined_by_with.extend(defined.map(|table| fold_case(&table.alias.name.value)));
        if counts_duplicates(&query.body) {
            return ControlFlow::Break(Error::unsupported(
                "EXCEPT ALL and INTERSECT ALL are not supported; leave out ALL, or count with GROUP BY",
            ));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, version, args: None, sample, partitions, .. } = factor
        else {
            return ControlFlow::Continue(());
        };
        if sample.is_some() || !partitions.is_empty() {
            return ControlFlow::Break(Error::unsupported(
                "TABLESAMPLE and PARTITION are not supported in FROM",
            ));
        }
        let is_defined = |part: &Ident| self.defined_by_with.contains(&fold_case(&part.value));
        if version.is_none()
            && matches!(&name.0[..], [only] if only.as_ident().is_some_and(is_defined))
        {
            return ControlFlow::Continue(());
        }
        let path = match table_path(name) {
            Ok(path) => path.clone(),
            Err(error) => return ControlFlow::Break(error),
        };
        let version = version.take();
        let key = version
            .as_ref()
            .map_or_else(|| path.value.clone(), |version| format!("{} {version}", path.value));
        *name = ObjectName::from(vec![Ident::new(PATH_PREFIX), Ident::with_quote('`', &key)]);
        self.found.push(Reference { path: path.value, span: path.span, version, key });
        ControlFlow::Continue(())
    }
}

/// DataFusion runs these as joins, which get the number of duplicates wrong.
fn counts_duplicates(body: &SetExpr) -> bool {
    let SetExpr::SetOperation { op, set_quantifier, left, right } = body else { return false };
    (*op != ast::SetOperator::Union && *set_quantifier == ast::SetQuantifier::All)
        || counts_duplicates(left)
        || counts_duplicates(right)
}

fn references(query: &mut ast::Statement) -> Result<Vec<Reference>> {
    let mut tables = Tables::default();
    query.visit(&mut tables).break_value().map_or(Ok(tables.found), Err)
}

pub(super) struct Answer {
    pub batches: Batches,
    /// What the query read as the latest version of each table.
    pub latest: Vec<Snapshot>,
}

/// Runs the query in `statement`. `pinned` stands in for the latest version of its table.
pub(super) async fn run(
    session: &Session,
    statement: &Statement,
    pinned: Option<&Snapshot>,
) -> Result<Answer> {
    let parse = |tokens: &[_]| {
        Ok::<_, Error>(Command::parse(tokens)?.into_query().expect("the statement has a query"))
    };
    let mut state = session::state(session.options.memory_limit)?;
    let mut query = parse(&statement.tokens)?;
    let mut output_names = OutputNames::of(&mut query);
    let references = references(&mut query)?;

    let mut spellings = Spellings::default();
    let mut snapshots: HashMap<(String, AsOf), Snapshot> = HashMap::new();
    snapshots.extend(
        pinned.map(|snapshot| ((snapshot.storage().identity(), AsOf::Latest), snapshot.clone())),
    );
    let (mut resolved, mut latest) = (Vec::new(), Vec::new());
    for reference in &references {
        let table = session.table(&reference.path)?;
        let key = (table.log().storage.identity(), as_of(reference.version.as_ref(), &state)?);
        let snapshot = match snapshots.get(&key) {
            Some(snapshot) => snapshot.clone(),
            None => table.snapshot_as_of(key.1).await?,
        };
        spellings.learn(snapshot.schema());
        latest.extend((key.1 == AsOf::Latest).then(|| snapshot.clone()));
        snapshots.insert(key, snapshot.clone());
        resolved.push(snapshot);
    }

    let tokens = spellings.apply(&statement.tokens, |token| {
        references.iter().any(|reference| reference.span == token.span)
    });
    let mut query = parse(&tokens)?;
    name_expressions(&mut query);
    literals::give_types(&mut query);
    let tables = MemorySchemaProvider::new();
    for (reference, snapshot) in self::references(&mut query)?.into_iter().zip(resolved) {
        if !tables.table_exist(&reference.key) {
            tables.register_table(
                reference.key.clone(),
                respelled(snapshot, &reference.key, &mut spellings)?,
            )?;
        }
    }
    let (catalog, catalogs) = (MemoryCatalogProvider::new(), MemoryCatalogProviderList::new());
    catalog.register_schema(PATH_PREFIX, Arc::new(tables))?;
    catalogs.register_catalog(CATALOG.into(), Arc::new(catalog));
    state.register_catalog_list(Arc::new(catalogs));

    let plan = state.statement_to_plan(EngineStatement::Statement(Box::new(query))).await?;
    let batches = Batches::execute(&state, &plan).await?;
    Ok(Answer { batches: batches.renamed(|_, name| output_names.next(name)), latest })
}

/// The table, behind a view if another table of the statement spells a column differently.
fn respelled(
    snapshot: Snapshot,
    key: &str,
    spellings: &mut Spellings,
) -> Result<Arc<dyn TableProvider>> {
    let names: Vec<_> = snapshot
        .schema()
        .fields
        .iter()
        .map(|field| (field.name.clone(), spellings.of(&field.name).to_owned()))
        .collect();
    let provider = Arc::new(Provider::new(snapshot));
    if names.iter().all(|(stored, used)| stored == used) {
        return Ok(provider);
    }
    let scan =
        LogicalPlanBuilder::scan(TableReference::bare(key), provider_as_source(provider), None)?;
    let view =
        scan.project(names.into_iter().map(|(stored, used)| ident(stored).alias(used)))?.build()?;
    Ok(Arc::new(ViewTable::new(view, None)))
}

fn as_of(version: Option<&TableVersion>, state: &SessionState) -> Result<AsOf> {
    match version {
        None => Ok(AsOf::Latest),
        Some(TableVersion::VersionAsOf(number)) => {
            let invalid = |_| Error::invalid(format!("{number} is not a version number"));
            number.to_string().parse().map(AsOf::Version).map_err(invalid)
        }
        Some(TableVersion::TimestampAsOf(time) | TableVersion::ForSystemTimeAsOf(time)) => {
            let expr = state.create_logical_expr_from_sql_expr(
                ExprWithAlias { expr: time.clone(), alias: None },
                &DFSchema::empty(),
            )?;
            if let Some(text) = expr.as_literal().and_then(|value| value.try_as_str()?) {
                return parse_timestamp(text).map(AsOf::Timestamp);
            }
            let context = SimplifyContext::builder()
                .with_config_options(state.config_options().clone())
                .with_query_execution_start_time(
                    state.execution_props().query_execution_start_time,
                );
            let simplifier = ExprSimplifier::new(context.build());
            let value = simplifier.simplify(
                simplifier
                    .coerce(cast(expr, DataType::Timestamp.to_arrow()), &DFSchema::empty())?,
            )?;
            let time = match value.as_literal() {
                Some(ScalarValue::TimestampMicrosecond(Some(micros), _)) => {
                    chrono::DateTime::from_timestamp_micros(*micros)
                }
                _ => None,
            };
            time.map(AsOf::Timestamp)
                .ok_or_else(|| Error::invalid("TIMESTAMP AS OF needs a constant time"))
        }
        Some(other) => Err(Error::unsupported(format!(
            "{other} is not supported; use VERSION AS OF or TIMESTAMP AS OF"
        ))),
    }
}
