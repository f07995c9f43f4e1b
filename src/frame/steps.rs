//! The steps that make one frame of another.

use std::sync::Arc;

use super::DataFrame;
use super::columns::Column;
use super::items::{Item, expression, parts_of};
use super::shape::{INPUT, Shape, plan, row_numbers};
use crate::engine::batches::Batches;
use crate::engine::catalog::Catalog;
use crate::engine::dialect;
use crate::engine::fragment::Sql;
use crate::engine::mapped::Mapped;
use crate::error::{Error, Result};
use crate::format::schema::{Schema, same_name};
use crate::write::source::Source;

/// Which sets of its keys [`DataFrame::aggregate`] groups by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grouping {
    /// All of them together.
    Plain,
    /// Each run from the first, and none.
    Rollup,
    /// Every subset.
    Cube,
}

impl DataFrame {
    pub(super) fn catalog(&self) -> &Catalog {
        self.session.catalog()
    }

    async fn selected(&self, items: Vec<Item>) -> Result<Self> {
        Ok(self.then(self.shape().await?.select(self.catalog(), items).await?))
    }

    async fn clause(&self, clause: Sql) -> Result<Self> {
        Ok(self.then(self.shape().await?.clause(self.catalog(), &clause).await?))
    }

    /// SQL that means this frame's column, or a field of it, in any frame that is made from this one.
    pub async fn column(&self, name: &str) -> Result<String> {
        let (_, expr) = dialect::parse(&dialect::tokenize(name)?, expression)?;
        let parts =
            parts_of(&expr).ok_or_else(|| Error::invalid(format!("{name} is not a name")))?;
        let columns = &self.shape().await?.columns;
        let (at, taken) = match columns.find(&parts)? {
            Some(found) => found,
            None => (columns.require(parts[0])?, 1),
        };
        let bound = Sql::name(&columns.0[at].bound_name());
        Ok(parts[taken..].iter().fold(bound, |whole, field| whole.dot(field)).to_stored_text())
    }

    /// [`DataFrame::column`] for each of its columns, even if they share a name.
    pub async fn all_columns(&self) -> Result<Vec<String>> {
        let columns = self.shape().await?.columns.visible();
        Ok(columns.map(|(_, own)| Sql::name(&own.bound_name()).to_stored_text()).collect())
    }

    /// Each item is as in a SELECT list: `*`, `alias.*`, `struct.*`, or an expression and its name.
    pub async fn select(&self, items: &[impl AsRef<str> + Sync]) -> Result<Self> {
        self.selected(self.shape().await?.items(self.catalog(), items).await?).await
    }

    /// Each item takes the place of the columns of its name, or else comes last.
    pub async fn with_columns(&self, items: &[impl AsRef<str> + Sync]) -> Result<Self> {
        let shape = self.shape().await?;
        let mut all = shape.all_items();
        for item in shape.items(self.catalog(), items).await? {
            let is_replaced = |own: &Item| same_name(&own.columns[0].name, &item.columns[0].name);
            match all.iter().any(is_replaced) {
                true => all
                    .iter_mut()
                    .filter(|own| is_replaced(own))
                    .for_each(|own| *own = item.clone()),
                false => all.push(item),
            }
        }
        self.selected(all).await
    }

    /// Gives the columns these names, by position.
    pub async fn rename_all(&self, names: &[impl AsRef<str> + Sync]) -> Result<Self> {
        let mut items = self.shape().await?.all_items();
        if items.len() != names.len() {
            return Err(Error::invalid(format!(
                "there are {} names for {} columns",
                names.len(),
                items.len()
            )));
        }
        for (item, name) in items.iter_mut().zip(names) {
            if item.columns[0].name != name.as_ref() {
                item.columns[0] = Column::new(name.as_ref());
            }
        }
        self.selected(items).await
    }

    /// Renames the columns of that name, if there are any.
    pub async fn rename(&self, from: &str, to: &str) -> Result<Self> {
        let names = self.columns().await?;
        let names: Vec<_> =
            names.iter().map(|name| if same_name(name, from) { to } else { name }).collect();
        self.rename_all(&names).await
    }

    /// Leaves out every column that has one of `names`, and those that the SQL of `columns` means.
    /// Either may be missing.
    pub async fn drop(
        &self,
        names: &[impl AsRef<str> + Sync],
        columns: &[impl AsRef<str> + Sync],
    ) -> Result<Self> {
        let shape = self.shape().await?;
        let mut gone: Vec<_> =
            names.iter().flat_map(|name| shape.columns.named(name.as_ref())).collect();
        for column in columns {
            let (_, expr) = dialect::parse(&dialect::tokenize(column.as_ref())?, expression)?;
            let Some(parts) = parts_of(&expr) else { continue };
            match shape.columns.find(&parts) {
                Ok(Some((at, taken))) if taken == parts.len() => gone.push(at),
                Ok(None) if parts.len() == 1 && !shape.columns.named(parts[0]).is_empty() => {
                    gone.push(shape.columns.require(parts[0])?)
                }
                Err(error) if error.kind() != crate::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        let kept = shape.columns.visible().filter(|(at, _)| !gone.contains(at));
        self.selected(kept.map(|(at, own)| Item::of_column(at, own.next())).collect()).await
    }

    /// Lets its columns be named as `alias.column`.
    pub async fn alias(&self, alias: &str) -> Result<Self> {
        let mut shape = self.shape().await?.shown()?;
        shape.columns.0.iter_mut().for_each(|column| column.qualifier = Some(alias.into()));
        Ok(self.then(shape))
    }

    /// Keeps the rows that meet a condition.
    pub async fn filter(&self, condition: &str) -> Result<Self> {
        self.clause(Sql::fill("WHERE ?", [&Sql::parse_expression(condition)?])).await
    }

    /// Each key is as in ORDER BY, such as `total DESC NULLS FIRST`.
    pub async fn sort(&self, keys: &[impl AsRef<str> + Sync]) -> Result<Self> {
        let key = |text: &str| {
            dialect::parse(&dialect::tokenize(text)?, |parser| {
                Ok(Sql::capture(parser, |parser| parser.parse_order_by_expr())?.0)
            })
        };
        let keys = keys.iter().map(|text| key(text.as_ref())).collect::<Result<Vec<_>>>()?;
        self.clause(Sql::fill("ORDER BY ?", [&Sql::join(keys, ",")])).await
    }

    /// Skips some rows, and then keeps at most `count`.
    pub async fn limit(&self, skip: usize, count: Option<usize>) -> Result<Self> {
        let capped = |rows: usize| rows.min(i64::MAX as usize / 2);
        let limit = count.map(|count| format!("LIMIT {}", capped(count))).unwrap_or_default();
        self.clause(Sql::fill(&format!("{limit} OFFSET {}", capped(skip)), [])).await
    }

    /// Keeps the first row for each value of the columns `by`, or of all columns.
    pub async fn distinct(&self, by: Option<&[impl AsRef<str> + Sync]>) -> Result<Self> {
        let shape = self.shape().await?.shown()?;
        let (keys, input) = (shape.columns.keys(), Sql::name(INPUT));
        let (query, rows) = match by {
            None => (Sql::fill("SELECT DISTINCT * FROM ?", [&input]), shape.plan.clone()),
            Some(names) => {
                let mut by = Vec::from_iter(names.is_empty().then(Sql::always));
                for name in names.iter().map(AsRef::as_ref) {
                    let found = shape.columns.named(name);
                    let found =
                        if found.is_empty() { vec![shape.columns.require(name)?] } else { found };
                    by.extend(found.into_iter().map(|at| Sql::name(&keys[at])));
                }
                let query = Sql::fill(
                    "SELECT ? FROM (
                        SELECT *, row_number() OVER (PARTITION BY ? ORDER BY __lakebed_at) AS __lakebed_rank
                        FROM (SELECT *, ? AS __lakebed_at FROM ?)
                    ) WHERE __lakebed_rank = 1",
                    [&shape.columns.key_list(), &Sql::join(by, ","), &row_numbers(), &input],
                );
                (query, shape.in_order(self.catalog())?)
            }
        };
        let plan = plan(self.catalog(), &query, vec![rows], &shape.columns).await?;
        Ok(self.then(Shape::new(plan, shape.columns)))
    }

    /// The `keys` and then the `values` of each group, both as items of [`DataFrame::select`].
    pub async fn aggregate(
        &self,
        grouping: Grouping,
        keys: &[impl AsRef<str> + Sync],
        values: &[impl AsRef<str> + Sync],
    ) -> Result<Self> {
        let (shape, catalog) = (self.shape().await?, self.catalog());
        let (mut items, names) = (shape.items(catalog, keys).await?, shape.columns.keys());
        let keys = Sql::join(items.iter().map(|item| item.sql(&names)), ",");
        // By position, as a key that is a number would be taken for one.
        let positions = Sql::join((1..=items.len()).map(|at| Sql::fill(&at.to_string(), [])), ",");
        let tail = match grouping {
            _ if items.is_empty() => Sql::default(),
            Grouping::Plain => Sql::fill("GROUP BY ?", [&positions]),
            Grouping::Rollup => Sql::fill("GROUP BY ROLLUP (?)", [&keys]),
            Grouping::Cube => Sql::fill("GROUP BY CUBE (?)", [&keys]),
        };
        items.extend(shape.items(catalog, values).await?);
        Ok(self.then(shape.query(catalog, &items, &tail).await?))
    }

    /// The rows that `function` makes of these. Each time that they are read, it is called once with
    /// all the batches. Its columns become those of `schema` by position.
    pub async fn map_batches(
        &self,
        schema: Schema,
        function: impl Fn(Batches) -> Result<Source> + Send + Sync + 'static,
    ) -> Result<Self> {
        let shape = self.shape().await?.shown()?;
        let names = shape.columns.names();
        let named =
            move |rows: Batches| function(rows.renamed(|at, _| names[at].clone()).without_views());
        let mapped = Mapped {
            input: shape.plan,
            function: Arc::new(named),
            columns: schema,
            memory_limit: self.catalog().options.memory_limit,
        };
        Ok(self.then(Shape::of_table("mapped", Arc::new(mapped))?))
    }
}
