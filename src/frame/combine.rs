//! The steps that make one frame of two.

use std::str::FromStr;

use super::DataFrame;
use super::columns::{Column, Columns};
use super::items::Item;
use super::shape::{INPUT, OTHER, Shape, plan};
use crate::engine::fragment::Sql;
use crate::error::{Error, Result};

/// Which rows a join keeps. It parses from Spark's names, such as `left_outer`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JoinKind {
    /// The pairs that match.
    Inner,
    /// Those, and the left rows that match none.
    Left,
    /// Those, and the right rows that match none.
    Right,
    /// Those, and all rows that match none.
    Full,
    /// The left rows that match some.
    Semi,
    /// The left rows that match none.
    Anti,
}

impl FromStr for JoinKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_lowercase().replace('_', "").as_str() {
            "inner" | "cross" => Self::Inner,
            "left" | "leftouter" => Self::Left,
            "right" | "rightouter" => Self::Right,
            "full" | "outer" | "fullouter" => Self::Full,
            "semi" | "leftsemi" => Self::Semi,
            "anti" | "leftanti" => Self::Anti,
            _ => {
                return Err(Error::invalid(format!(
                    "there is no join '{name}'; there are inner, cross, left, right, full, semi and anti"
                )));
            }
        })
    }
}

/// How [`DataFrame::combine`] treats the rows of two frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SetOperation {
    /// All rows of both.
    Union,
    /// Each row that both have, once.
    Intersect,
    /// The same, as often as both have it.
    IntersectAll,
    /// Each row that only the first has, once.
    Except,
    /// Each row as many times as the first has it more often.
    ExceptAll,
}

impl DataFrame {
    /// `condition` gives SQL with keys for names, from the columns of both.
    async fn joined(
        &self,
        other: &Self,
        kind: JoinKind,
        condition: impl FnOnce(&Columns) -> Result<Option<Sql>>,
    ) -> Result<Shape> {
        let (left, right) = (self.shape().await?, other.shape().await?);
        let both = left.columns.0.iter().chain(&right.columns.0);
        let (width, mut columns) =
            (left.columns.0.len(), Columns(both.map(Column::joined).collect()));
        let keys = columns.keys();
        let inputs = vec![
            left.picked(0..width, &keys[..width])?,
            right.picked(0..keys.len() - width, &keys[width..])?,
        ];
        let join = match (kind, condition(&columns)?) {
            (JoinKind::Inner, None) => Sql::fill("CROSS JOIN ?", [&Sql::name(OTHER)]),
            (kind, condition) => {
                let side =
                    if matches!(kind, JoinKind::Semi | JoinKind::Anti) { "LEFT" } else { "" };
                let condition = condition.unwrap_or_else(Sql::always);
                Sql::fill(&format!("{side} {kind:?} JOIN ? ON ?"), [&Sql::name(OTHER), &condition])
            }
        };
        let kept = if matches!(kind, JoinKind::Semi | JoinKind::Anti) { width } else { keys.len() };
        let list = Sql::join(keys[..kept].iter().map(|key| Sql::name(key)), ",");
        let query = Sql::fill("SELECT ? FROM ? ?", [&list, &Sql::name(INPUT), &join]);
        let plan = plan(self.catalog(), &query, inputs, &columns).await?;
        columns.0.truncate(kept);
        Ok(Shape::new(plan, columns))
    }

    /// Pairs the rows that meet a condition, or with none all rows.
    pub async fn join(
        &self,
        other: &Self,
        kind: JoinKind,
        condition: Option<&str>,
    ) -> Result<Self> {
        let condition = condition.map(Sql::parse_expression).transpose()?;
        let resolve = |columns: &Columns| condition.map(|sql| columns.resolve(&sql)).transpose();
        Ok(self.then(self.joined(other, kind, resolve).await?))
    }

    /// Pairs the rows that are equal in these columns, which then come first, and once.
    pub async fn join_using(
        &self,
        other: &Self,
        kind: JoinKind,
        names: &[impl AsRef<str> + Sync],
    ) -> Result<Self> {
        let (left, right) = (&self.shape().await?.columns, &other.shape().await?.columns);
        let pair = |name: &str| Ok((left.require(name)?, left.0.len() + right.require(name)?));
        let pairs = names.iter().map(|name| pair(name.as_ref())).collect::<Result<Vec<_>>>()?;
        let both = |template: &str, keys: &[String], (left, right): (usize, usize)| {
            Sql::fill(template, [&Sql::name(&keys[left]), &Sql::name(&keys[right])])
        };
        let equal = |columns: &Columns| {
            let keys = columns.keys();
            Ok((!pairs.is_empty())
                .then(|| Sql::all(pairs.iter().map(|pair| both("? = ?", &keys, *pair)))))
        };
        let shape = self.joined(other, kind, equal).await?;
        let (keys, own) =
            (shape.columns.keys(), |at: usize| Item::of_column(at, shape.columns.0[at].clone()));
        let first = pairs.iter().map(|&(left, right)| match kind {
            JoinKind::Full => Item::of_expression(
                both("coalesce(?, ?)", &keys, (left, right)),
                &shape.columns.0[left].name,
            ),
            JoinKind::Right => own(right),
            _ => own(left),
        });
        let mut items: Vec<_> = first.collect();
        for (at, column) in shape.columns.0.iter().enumerate() {
            if !items[..pairs.len()].iter().any(|item| item.passes(at, column)) {
                let mut item = own(at);
                item.columns[0].is_hidden |=
                    pairs.iter().any(|(left, right)| [left, right].contains(&&at));
                items.push(item);
            }
        }
        Ok(self.then(shape.query(self.catalog(), &items, &Sql::default()).await?))
    }

    /// Columns match by position.
    pub async fn combine(&self, other: &Self, operation: SetOperation) -> Result<Self> {
        let (left, right) = (self.shape().await?.shown()?, other.shape().await?.shown()?);
        let (keys, width) = (left.columns.keys(), right.columns.0.len());
        if keys.len() != width {
            return Err(Error::invalid(format!(
                "one DataFrame has {} columns and the other {width}; select the same from both",
                keys.len()
            )));
        }
        let operator = match operation {
            SetOperation::Union => "UNION ALL",
            SetOperation::Intersect => "INTERSECT",
            SetOperation::IntersectAll => "INTERSECT ALL",
            SetOperation::Except => "EXCEPT",
            SetOperation::ExceptAll => "EXCEPT ALL",
        };
        let template = format!("SELECT * FROM ? {operator} SELECT * FROM ?");
        let query = Sql::fill(&template, [&Sql::name(INPUT), &Sql::name(OTHER)]);
        let inputs = vec![left.plan, right.picked(0..width, &keys)?];
        let plan = plan(self.catalog(), &query, inputs, &left.columns).await?;
        Ok(self.then(Shape::new(plan, left.columns)))
    }

    /// All rows of both, with columns matched by name. If it `allows_missing`, a column that one of
    /// them lacks is NULL there.
    pub async fn union_by_name(&self, other: &Self, allows_missing: bool) -> Result<Self> {
        let (mut names, own) = (self.columns().await?, &self.shape().await?.columns);
        names.extend(other.columns().await?.into_iter().filter(|name| own.named(name).is_empty()));
        let left = self.arranged(&names, allows_missing).await?;
        left.combine(&other.arranged(&names, allows_missing).await?, SetOperation::Union).await
    }

    async fn arranged(&self, names: &[String], allows_missing: bool) -> Result<Self> {
        let shape = self.shape().await?;
        let item = |name: &String| match allows_missing && shape.columns.named(name).is_empty() {
            true => Ok(Item::of_expression(Sql::fill("NULL", []), name)),
            false => shape
                .columns
                .require(name)
                .map(|at| Item::of_column(at, shape.columns.0[at].next())),
        };
        let items = names.iter().map(item).collect::<Result<Vec<_>>>()?;
        Ok(self.then(shape.query(self.catalog(), &items, &Sql::default()).await?))
    }
}
