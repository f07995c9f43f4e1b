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

use super::catalog::Catalog;
use super::change_feed::ChangeFeed;
use super::fragment::Sql;
use super::names::Spellings;
use super::provider::Provider;
use super::references::{self, PATH_PREFIX, Reference, Wanted};
use super::row_ids::{self, METADATA};
use super::session::{self, CATALOG, DEFAULT_SCHEMA};
use super::{dialect, literals, spark_functions};
use crate::error::{Error, Result};
use crate::format::schema::Schema;
use crate::log::AsOf;
use crate::log::snapshot::Snapshot;

/// A table that a query can read.
#[derive(Clone)]
pub(crate) struct Relation {
    pub table: Arc<dyn TableProvider>,
    /// Those of its columns that users may name.
    pub columns: Schema,
}

pub(crate) struct Planner {
    pub state: SessionState,
    catalog: Catalog,
    snapshots: HashMap<(String, AsOf), Snapshot>,
    /// What the queries read as the latest version of each table.
    pub latest: Vec<Snapshot>,
    has_added_metadata: bool,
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
        let is_path = |token: &TokenWithSpan| references.iter().any(|r| r.span == token.span);
        let mut query = parse_query(&spellings.apply(&tokens, is_path))?;
        adjust(&mut query);
        spark_functions::expand(&mut query)?;
        literals::give_types(&mut query);

        let keys = references::collect(&mut query, &local_names)?.into_iter().map(|r| r.key);
        let local = local.iter().map(|(name, relation)| (name.to_string(), relation.clone()));
        let (catalog, catalogs) = (MemoryCatalogProvider::new(), MemoryCatalogProviderList::new());
        catalog.register_schema(PATH_PREFIX, tables(keys.zip(resolved), &mut spellings)?)?;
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

    async fn resolve(&mut self, reference: &Reference, with_metadata: bool) -> Result<Relation> {
        match &reference.wanted {
            Wanted::Rows(version) => {
                let as_of = references::as_of(version.as_deref(), &self.state)?;
                let snapshot = self.snapshot(&reference.path, as_of).await?;
                let own_columns = snapshot.schema().fields.len();
                let relation = row_ids::relation(Provider::new(snapshot), with_metadata)?;
                self.has_added_metadata |= relation.columns.fields.len() > own_columns;
                Ok(relation)
            }
            Wanted::Changes(bounds) => {
                let bound = |position| {
                    let bound = bounds.get(position);
                    bound
                        .map_or(Ok(AsOf::Latest), |at| references::version_or_time(at, &self.state))
                };
                let (from, to) = (bound(0)?, bound(1)?);
                let latest = self.snapshot(&reference.path, AsOf::Latest).await?;
                let log = self.catalog.log(&reference.path)?;
                let feed = log.named(ChangeFeed::open(log.clone(), latest, from, to).await)?;
                Ok(Relation { columns: feed.schema.clone(), table: feed.into_table()? })
            }
        }
    }

    async fn snapshot(&mut self, path: &str, as_of: AsOf) -> Result<Snapshot> {
        let log = self.catalog.log(path)?;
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
