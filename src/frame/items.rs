//! What a frame is asked to select: columns, `*`, expressions and generators.

use arrow::datatypes::DataType as ArrowType;
use datafusion::sql::sqlparser::ast::{Expr, Function};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::columns::Column;
use super::shape::Shape;
use crate::engine::catalog::Catalog;
use crate::engine::dialect::{self, parenthesized};
use crate::engine::fragment::Sql;
use crate::engine::spark::generated;
use crate::error::{Error, Result};
use crate::format::schema::same_name;

/// Its SQL has keys for names.
#[derive(Clone)]
pub(super) enum Value {
    Column(usize),
    Expression(Sql),
    Generator(Sql),
}

#[derive(Clone)]
pub(super) struct Item {
    pub value: Value,
    pub columns: Vec<Column>,
}

impl Item {
    pub fn of_column(at: usize, column: Column) -> Self {
        Self { value: Value::Column(at), columns: vec![column] }
    }

    pub fn of_expression(value: Sql, name: impl Into<String>) -> Self {
        Self { value: Value::Expression(value), columns: vec![Column::new(name)] }
    }

    pub fn sql(&self, keys: &[String]) -> Sql {
        match &self.value {
            Value::Column(at) => Sql::name(&keys[*at]),
            Value::Expression(sql) | Value::Generator(sql) => sql.clone(),
        }
    }

    /// Whether it is just that column of the input, under its own name.
    pub fn passes(&self, at: usize, column: &Column) -> bool {
        matches!(self.value, Value::Column(own) if own == at)
            && same_name(&self.columns[0].name, &column.name)
    }
}

/// The parts of a name with dots.
pub(super) fn parts_of(expr: &Expr) -> Option<Vec<&str>> {
    match expr {
        Expr::Identifier(name) => Some(vec![&name.value]),
        Expr::CompoundIdentifier(parts) => Some(parts.iter().map(|part| &*part.value).collect()),
        _ => None,
    }
}

pub(super) fn expression(parser: &mut Parser) -> Result<(Sql, Expr)> {
    Sql::capture(parser, |parser| parser.parse_expr())
}

fn aliases(parser: &mut Parser) -> Result<Vec<String>> {
    let name = |parser: &mut Parser| Ok(parser.parse_identifier()?.value);
    match (parser.parse_keyword(Keyword::AS), parser.peek_token().token) {
        (true, Token::LParen) => parenthesized(parser, name),
        (false, Token::EOF) => Ok(Vec::new()),
        _ => Ok(vec![name(parser)?]),
    }
}

impl Shape {
    pub fn all_items(&self) -> Vec<Item> {
        self.columns.visible().map(|(at, own)| Item::of_column(at, own.next())).collect()
    }

    pub async fn items(&self, catalog: &Catalog, texts: &[impl AsRef<str>]) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for text in texts {
            items.extend(self.items_of(catalog, text.as_ref()).await?);
        }
        Ok(items)
    }

    async fn type_of(&self, catalog: &Catalog, value: &Sql) -> Result<ArrowType> {
        let item = Item::of_expression(value.clone(), "value");
        let shape = self.query(catalog, &[item], &Sql::default()).await?;
        Ok(shape.plan.schema().field(0).data_type().clone())
    }

    async fn items_of(&self, catalog: &Catalog, text: &str) -> Result<Vec<Item>> {
        let tokens = self.columns.spread(&dialect::tokenize(text)?);
        match &tokens[..] {
            [star] if star.token == Token::Mul => return Ok(self.all_items()),
            [whole @ .., dot, star]
                if [&dot.token, &star.token] == [&Token::Period, &Token::Mul] =>
            {
                return self.parts(catalog, dialect::parse(whole, expression)?).await;
            }
            _ => {}
        }
        let ((sql, expr), aliases) =
            dialect::parse(&tokens, |parser| Ok((expression(parser)?, aliases(parser)?)))?;
        let (sql, parts) = (self.columns.resolve(&sql)?, parts_of(&expr));
        let found = parts.as_ref().map(|parts| self.columns.find(parts)).transpose()?.flatten();
        let mut items = match (&expr, parts.as_deref(), found) {
            (_, Some(parts), Some((at, taken))) if taken == parts.len() => {
                let mut column = self.columns.0[at].next();
                column.is_hidden = false;
                if same_name(parts[taken - 1], &column.name) {
                    column.name = parts[taken - 1].into();
                }
                vec![Item::of_column(at, column)]
            }
            (_, Some(parts), Some((at, taken)))
                if let ([field], ArrowType::List(_)) =
                    (&parts[taken..], self.plan.schema().field(at).data_type()) =>
            {
                let (list, key) = (Sql::name(&self.columns.keys()[at]), Sql::string(field));
                let each =
                    Sql::fill("transform(?, __lakebed_one -> __lakebed_one[?])", [&list, &key]);
                vec![Item::of_expression(each, *field)]
            }
            (_, Some(parts), _) => vec![Item::of_expression(sql, parts[parts.len() - 1])],
            (Expr::Function(call), ..) if let Some(columns) = generated(call)? => {
                self.generator(
                    catalog,
                    call,
                    sql,
                    columns.into_iter().map(|(name, _)| name).collect(),
                )
                .await?
            }
            _ => vec![Item::of_expression(sql, expr.to_string())],
        };
        let columns: Vec<_> = items.iter_mut().flat_map(|item| &mut item.columns).collect();
        if !aliases.is_empty() && aliases.len() != columns.len() {
            return Err(Error::invalid(format!(
                "the names {} are for an expression of {} columns",
                aliases.join(", "),
                columns.len()
            )));
        }
        columns.into_iter().zip(aliases).for_each(|(column, name)| *column = Column::new(name));
        Ok(items)
    }

    async fn generator(
        &self,
        catalog: &Catalog,
        call: &Function,
        sql: Sql,
        names: Vec<String>,
    ) -> Result<Vec<Item>> {
        let (tokens, name) = (sql.tokens(), call.name.to_string().to_ascii_lowercase());
        let argument = Sql::of_tokens(&tokens[1..]);
        if name.starts_with("explode")
            && let ArrowType::Map(..) = self.type_of(catalog, &argument).await?
        {
            let [keys, values] =
                ["map_keys?", "map_values?"].map(|list| Sql::fill(list, [&argument]));
            // Unlike a second explode, an unnest is paired with the first.
            let values = match name.ends_with("_outer") {
                true => Sql::fill("unnest(if(size(?) > 0, ?, array(get(?, 0))))", [&values; 3]),
                false => Sql::fill("unnest(?)", [&values]),
            };
            return Ok(vec![
                Item::of_expression(Sql::fill(&format!("{name}(?)"), [&keys]), "key"),
                Item::of_expression(values, "value"),
            ]);
        }
        let columns = names.into_iter().map(Column::new).collect();
        Ok(vec![Item { value: Value::Generator(sql), columns }])
    }

    /// `whole.*`, where that is an alias or a struct.
    async fn parts(&self, catalog: &Catalog, (whole, expr): (Sql, Expr)) -> Result<Vec<Item>> {
        if let Some([qualifier]) = parts_of(&expr).as_deref()
            && self.columns.0.iter().any(|column| column.is_of(qualifier))
        {
            let own = self.columns.0.iter().enumerate().filter(|(_, own)| own.is_of(qualifier));
            let item = |(at, own): (usize, &Column)| {
                let mut column = own.next();
                column.is_hidden = false;
                Item::of_column(at, column)
            };
            return Ok(own.map(item).collect());
        }
        let whole = self.columns.resolve(&whole)?;
        let ArrowType::Struct(fields) = self.type_of(catalog, &whole).await? else {
            return Err(Error::invalid("only a struct or a DataFrame's alias can stand before .*"));
        };
        Ok(fields
            .iter()
            .map(|field| Item::of_expression(whole.dot(field.name()), field.name()))
            .collect())
    }
}
