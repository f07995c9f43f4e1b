//! Plans the queries of one statement, on one snapshot of each table that they name.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
    MemorySchemaProvider, SchemaProvider, TableProvider,
};
use datafusion::common::TableReference;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ScalarUDF, ident};
use datafusion::sql::parser::Statement as EngineStatement;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::catalog::{Catalog, Found, Origin, Relation, View};
use super::change_feed::ChangeFeed;
use super::fragment::Sql;
use super::names::Spellings;
use super::output_names::{OutputNames, name_expressions};
use super::provider::Provider;
use super::references::{self, OR_PATH, Reference, Wanted};
use super::row_ids::{self, METADATA};
use super::session::{self, CATALOG, DEFAULT_SCHEMA};
use super::table_name::DELTA;
use super::{dialect, latest, spark, time_travel};
use crate::error::{Error, Result};
use crate::format::schema::same_name;
use crate::log::snapshot::Snapshot;
use crate::log::{AsOf, Log};

const MAX_VIEW_DEPTH: usize = 32;

pub(crate) struct Planner {
    pub state: SessionState,
    catalog: Catalog,
    snapshots: HashMap<(String, AsOf), Snapshot>,
    /// What the queries read as the latest version of each table.
    pub latest: Vec<Snapshot>,
    has_added_metadata: bool,
    pub origin: Origin,
    /// So that files are surveyed once, however often they are named.
    found: HashMap<String, Found>,
}

pub(crate) fn parse_query(tokens: &[TokenWithSpan]) -> Result<ast::Statement> {
    dialect::parse(tokens, |parser| Ok(parser.parse_statement()?))
}

impl Planner {
    /// `pinned` stands in for the latest version of its table.
    pub fn new(catalog: &Catalog, pinned: Option<&Snapshot>) -> Result<Self> {
        let pinned =
            pinned.map(|latest| ((latest.storage().identity(), AsOf::Latest), latest.clone()));
        Ok(Self {
            state: session::state(catalog.options.memory_limit)?,
            catalog: catalog.clone(),
            snapshots: pinned.into_iter().collect(),
            latest: Vec::new(),
            has_added_metadata: false,
            origin: Origin::default(),
            found: HashMap::new(),
        })
    }

    pub fn register(&mut self, function: Arc<ScalarUDF>) -> Result<()> {
        Ok(self.state.register_udf(function).map(drop)?)
    }

    /// Plans `query`, in which the `local` tables have plain names. `adjust` has the last word on
    /// its syntax tree.
    pub async fn plan(
        &mut self,
        query: &Sql,
        local: &[(&str, Relation)],
        adjust: fn(&mut ast::Statement),
    ) -> Result<LogicalPlan> {
        let (tokens, local_names): (_, Vec<_>) =
            (query.tokens(), local.iter().map(|(name, _)| *name).collect());
        let references = references::collect(&mut parse_query(&tokens)?, &local_names)?;
        let (mut resolved, mentions) = (Vec::new(), metadata_mentions(&tokens));
        for reference in &references {
            resolved.push(self.resolve(reference, !mentions.is_empty()).await?);
        }
        let has_metadata = |relation: &Relation| relation.columns.field(METADATA).is_some();
        if mentions.contains(&Mention::RowId)
            && !resolved.iter().chain(local.iter().map(|(_, relation)| relation)).any(has_metadata)
        {
            return Err(Error::invalid(
                "_metadata.row_id is only in queries of tables with the property delta.enableRowTracking",
            ));
        }
        if !references.is_empty()
            && references.iter().all(|r| matches!(r.wanted, Wanted::Changes(_)))
        {
            // Spread over several partitions, the changes would lose their order.
            self.state.config_mut().options_mut().execution.target_partitions = 1;
        }

        let mut spellings = Spellings::default();
        for relation in local.iter().map(|(_, relation)| relation).chain(&resolved) {
            spellings.learn(&relation.columns);
        }
        let is_path = |token: &TokenWithSpan| references.iter().any(|r| r.span == Some(token.span));
        let mut query = parse_query(&spellings.apply(&tokens, is_path))?;
        adjust(&mut query);
        let database = self.catalog.namespace.as_ref().map(|namespace| namespace.database());
        spark::adapt(&mut query, database.as_deref())?;

        let keys = references::collect(&mut query, &local_names)?.into_iter().map(|r| r.key);
        let local = local.iter().map(|(name, relation)| (name.to_string(), relation.clone()));
        let (catalog, catalogs) = (MemoryCatalogProvider::new(), MemoryCatalogProviderList::new());
        catalog.register_schema(DELTA, tables(keys.zip(resolved), &mut spellings)?)?;
        catalog.register_schema(DEFAULT_SCHEMA, tables(local, &mut spellings)?)?;
        catalogs.register_catalog(CATALOG.into(), Arc::new(catalog));
        self.state.register_catalog_list(Arc::new(catalogs));
        let plan =
            self.state.statement_to_plan(EngineStatement::Statement(Box::new(query))).await?;
        if !self.has_added_metadata
            || mentions.contains(&Mention::Whole)
            || !plan.schema().has_column_with_unqualified_name(METADATA)
        {
            return Ok(plan);
        }
        // It came with a `*`, which stands for the table's own columns.
        let own = plan.schema().columns().into_iter().filter(|column| column.name != METADATA);
        Ok(LogicalPlanBuilder::from(plan).project(own.map(Expr::Column))?.build()?)
    }

    /// The plan of a query whose rows are a result, and the names of its columns.
    pub async fn plan_result(&mut self, query: &Sql) -> Result<(LogicalPlan, Vec<String>)> {
        let mut names = OutputNames::of(&mut parse_query(&query.tokens())?);
        let plan = self.plan(query, &[], name_expressions).await?;
        let names = plan.schema().fields().iter().map(|field| names.next(field.name())).collect();
        Ok((plan, names))
    }

    async fn view(&mut self, view: &View) -> Result<Relation> {
        let (mut origin, name) = (view.origin.clone(), &view.name);
        origin.views = [&self.origin.views[..], std::slice::from_ref(name)].concat();
        if self.origin.views.contains(name) || origin.views.len() > MAX_VIEW_DEPTH {
            return Err(Error::invalid(format!(
                "the view {name} would be part of itself, or of more than {MAX_VIEW_DEPTH} others"
            )));
        }
        let outer = (
            std::mem::replace(&mut self.origin, origin),
            self.has_added_metadata,
            self.state.config().target_partitions(),
        );
        let planned = Box::pin(self.plan_result(&view.query)).await;
        (
            self.origin,
            self.has_added_metadata,
            self.state.config_mut().options_mut().execution.target_partitions,
        ) = outer;
        let (plan, names) =
            planned.map_err(|error| error.context(format_args!("in the view {name}")))?;
        let planned = plan.schema().columns();
        let column = |(own, shown): &(String, String)| match names
            .iter()
            .position(|name| same_name(name, own))
        {
            Some(position) => Ok(Expr::Column(planned[position].clone()).alias(shown)),
            None => Err(Error::invalid(format!(
                "the query of the view {name} has lost its column '{own}'; create the view again"
            ))),
        };
        let columns = view.columns.iter().map(column).collect::<Result<Vec<_>>>()?;
        Ok(Relation::of_plan(LogicalPlanBuilder::from(plan).project(columns)?.build()?))
    }

    /// A plan that was made earlier, on this statement's version of the tables that it follows.
    pub async fn advance(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let mut snapshots = Vec::new();
        for log in latest::followed(&plan)? {
            snapshots.push((log.clone(), self.snapshot(&log, AsOf::Latest).await?));
        }
        Ok(if snapshots.is_empty() { plan } else { latest::advanced(plan, &snapshots)? })
    }

    async fn find(&mut self, reference: &Reference) -> Result<Found> {
        let Reference { name, options, key, .. } = reference;
        if let [(option, path)] = &options[..]
            && option == OR_PATH
        {
            let path = self.origin.locate(path);
            return match self.catalog.log(&path)?.latest_if_exists().await {
                Ok(None) => self.catalog.find(name, &[], &self.origin).await,
                _ => Ok(Found::Table(path)),
            };
        }
        let key = format!("{key} in {:?}", self.origin.views.last());
        if !self.found.contains_key(&key) {
            self.found.insert(key.clone(), self.catalog.find(name, options, &self.origin).await?);
        }
        Ok(self.found[&key].clone())
    }

    async fn resolve(&mut self, reference: &Reference, with_metadata: bool) -> Result<Relation> {
        let path = match (self.find(reference).await?, &reference.wanted) {
            (Found::Table(path), _) => path,
            (Found::View(view), Wanted::Rows(None)) => return self.view(&view).await,
            (Found::Files(relation), Wanted::Rows(None)) => return Ok(relation),
            (Found::Plan(plan), Wanted::Rows(None)) => {
                return self.advance(Arc::unwrap_or_clone(plan)).await.map(Relation::of_plan);
            }
            _ => {
                return Err(Error::invalid(format!(
                    "{} is not a Delta table, so it has no versions",
                    reference.name
                )));
            }
        };
        let log = self.catalog.log(&path)?;
        match &reference.wanted {
            Wanted::Rows(version) => {
                let as_of = time_travel::as_of(version.as_deref(), &self.state)?;
                let snapshot = self.snapshot(&log, as_of).await?;
                let own_columns = snapshot.schema().fields.len();
                let relation = row_ids::relation(
                    Provider::new(snapshot).following(&log, as_of),
                    with_metadata,
                )?;
                self.has_added_metadata |= relation.columns.fields.len() > own_columns;
                Ok(relation)
            }
            Wanted::Changes(bounds) => {
                let bound = |position| {
                    let bound = bounds.get(position);
                    bound.map_or(Ok(AsOf::Latest), |at| {
                        time_travel::version_or_time(at, &self.state)
                    })
                };
                let (from, to) = (bound(0)?, bound(1)?);
                let latest = self.snapshot(&log, AsOf::Latest).await?;
                let feed = log.named(ChangeFeed::open(log.clone(), latest, from, to).await)?;
                Ok(Relation { columns: feed.schema.clone(), table: feed.into_table()? })
            }
        }
    }

    async fn snapshot(&mut self, log: &Log, as_of: AsOf) -> Result<Snapshot> {
        let key = (log.storage.identity(), as_of);
        let snapshot = match self.snapshots.get(&key) {
            Some(snapshot) => snapshot.clone(),
            None => log.named(log.snapshot(as_of).await)?,
        };
        self.latest.extend((as_of == AsOf::Latest).then(|| snapshot.clone()));
        self.snapshots.insert(key, snapshot.clone());
        Ok(snapshot)
    }
}

#[derive(PartialEq)]
enum Mention {
    Whole,
    RowId,
    Field,
}

/// Each place where a query names [`METADATA`].
fn metadata_mentions(tokens: &[TokenWithSpan]) -> Vec<Mention> {
    let is_it = |at: &usize| matches!(&tokens[*at].token, Token::Word(word) if word.value.eq_ignore_ascii_case(METADATA));
    let kind = |at: usize| match tokens.get(at + 1).map(|next| &next.token) {
        Some(Token::Period)
            if tokens.get(at + 2).is_some_and(|next| next.to_string() == "row_id") =>
        {
            Mention::RowId
        }
        Some(Token::Period) => Mention::Field,
        _ => Mention::Whole,
    };
    (0..tokens.len()).filter(is_it).map(kind).collect()
}

fn tables(
    relations: impl Iterator<Item = (String, Relation)>,
    spellings: &mut Spellings,
) -> Result<Arc<MemorySchemaProvider>> {
    let tables = MemorySchemaProvider::new();
    for (name, relation) in relations {
        if !tables.table_exist(&name) {
            let table = respelled(relation.table, &name, spellings)?;
            tables.register_table(name, table)?;
        }
    }
    Ok(Arc::new(tables))
}

/// The table, behind a view if another table of the statement spells a column differently.
fn respelled(
    table: Arc<dyn TableProvider>,
    name: &str,
    spellings: &mut Spellings,
) -> Result<Arc<dyn TableProvider>> {
    let schema = table.schema();
    let stored = schema.fields().iter().map(|field| field.name());
    let names: Vec<_> = stored.map(|name| (name, spellings.of(name).to_owned())).collect();
    if names.iter().all(|(stored, used)| *stored == used) {
        return Ok(table);
    }
    let scan =
        LogicalPlanBuilder::scan(TableReference::bare(name), provider_as_source(table), None)?;
    let view =
        scan.project(names.into_iter().map(|(stored, used)| ident(stored).alias(used)))?.build()?;
    Ok(Arc::new(ViewTable::new(view, None)))
}
