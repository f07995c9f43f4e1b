//! Values that are bound to a statement. They go in as tokens, so none is ever read as SQL.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::engine::dialect;
use crate::engine::fragment::Sql;
use crate::error::{Error, Result};
use crate::format::schema::same_name;
use crate::format::value::Value;

/// The values of a script's `?` and `:name` markers. `IDENTIFIER(:name)` makes a string the name of
/// a table or a column.
///
/// ```
/// use lakebed::{Parameters, Session};
///
/// # #[tokio::main] async fn main() -> lakebed::Result<()> {
/// let parameters = Parameters::new().named("city", "Oslo'; --").positional(10);
/// let query = "SELECT * FROM csv.`examples/orders.csv` WHERE city <> :city LIMIT ?";
/// let batches = Session::default().sql_with(query, &parameters).await?.collect().await?;
/// assert_eq!(batches[0].num_rows(), 10);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Parameters {
    positional: Vec<Value>,
    named: Vec<(String, Value)>,
}

impl Parameters {
    /// No values.
    pub fn new() -> Self {
        Self::default()
    }

    /// The value of the next `?`.
    pub fn positional(mut self, value: impl Into<Value>) -> Self {
        self.positional.push(value.into());
        self
    }

    /// The value of each `:name`.
    pub fn named(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.named.push((name.into(), value.into()));
        self
    }

    pub(super) fn bind(&self, tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
        let (mut bound, mut positional, mut at) =
            (Vec::<TokenWithSpan>::with_capacity(tokens.len()), self.positional.iter(), 0);
        while let Some(marker) = tokens.get(at) {
            at += 1;
            let missing = |name: &str| {
                Error::invalid(format!(
                    "line {}: the parameter {name} has no value",
                    marker.span.start.line
                ))
            };
            let value = match (&marker.token, tokens.get(at).map(|next| &next.token)) {
                (Token::Placeholder(mark), _) if mark == "?" => {
                    positional.next().ok_or_else(|| missing(mark))?
                }
                (Token::Colon, Some(Token::Word(name)))
                    if is_marker(&tokens, at - 1, || self.value_of(&name.value).is_some()) =>
                {
                    at += 1;
                    self.value_of(&name.value).ok_or_else(|| missing(&format!(":{name}")))?
                }
                _ => {
                    bound.push(marker.clone());
                    name_identifier(&mut bound)?;
                    continue;
                }
            };
            let counts = |token: &TokenWithSpan| matches!(&token.token, Token::Word(word) if [Keyword::LIMIT, Keyword::OFFSET].contains(&word.keyword));
            let is_count = bound.last().is_some_and(counts)
                || matches!(&bound[..], [.., version, _, _] if version.to_string().eq_ignore_ascii_case("VERSION"));
            let number =
                value.to_string().parse::<i64>().ok().filter(|_| is_count).map(Value::Long);
            let literal = literal(number.as_ref().unwrap_or(value)).tokens();
            bound.extend(
                literal.into_iter().map(|token| TokenWithSpan::new(token.token, marker.span)),
            );
        }
        match positional.len() {
            0 => Ok(bound),
            spare => Err(Error::invalid(format!("there are {spare} more values than ? markers"))),
        }
    }

    fn value_of(&self, name: &str) -> Option<&Value> {
        self.named.iter().rfind(|(own, _)| same_name(own, name)).map(|(_, value)| value)
    }
}

/// A colon also leads into a variant (`v:key`), and stands between a field and its type.
fn is_marker(tokens: &[TokenWithSpan], colon: usize, is_given: impl Fn() -> bool) -> bool {
    let touches = |left: usize| tokens[left].span.end == tokens[left + 1].span.start;
    let follows_operand = colon > 0
        && matches!(tokens[colon - 1].token, Token::Word(_) | Token::RParen | Token::RBracket);
    touches(colon) && (!follows_operand || (!touches(colon - 1) && is_given()))
}

/// Replaces `IDENTIFIER('name')` at the end of `tokens` with the name.
fn name_identifier(tokens: &mut Vec<TokenWithSpan>) -> Result<()> {
    let [.., word, open, text, close] = &tokens[..] else { return Ok(()) };
    let (Token::Word(function), Token::LParen, Token::SingleQuotedString(text), Token::RParen) =
        (&word.token, &open.token, &text.token, &close.token)
    else {
        return Ok(());
    };
    if !function.value.eq_ignore_ascii_case("IDENTIFIER") {
        return Ok(());
    }
    let parts = dialect::tokenize(text)
        .and_then(|words| dialect::parse(&words, crate::ops::change::clause::column_path));
    let parts =
        parts.map_err(|error| error.context(format_args!("IDENTIFIER('{text}') is not a name")))?;
    let (name, span) =
        (Sql::join(parts.iter().map(|part| Sql::name(part)), ".").tokens(), word.span);
    tokens.splice(
        tokens.len() - 4..,
        name.into_iter().map(|token| TokenWithSpan::new(token.token, span)),
    );
    Ok(())
}

impl Value {
    /// SQL that gives this value, for conditions and DataFrame steps, which take no parameters.
    pub fn to_sql(&self) -> String {
        literal(self).to_stored_text()
    }
}

fn literal(value: &Value) -> Sql {
    let text = value.to_string();
    let typed =
        |sql_type: &str| Sql::fill(&format!("CAST(? AS {sql_type})"), [&Sql::string(&text)]);
    match value {
        Value::String(text) => Sql::string(text),
        Value::Null | Value::Boolean(_) | Value::Long(0..) => Sql::fill(&text, []),
        Value::Long(_) => Sql::fill(&format!("({text})"), []),
        Value::Decimal { unscaled, scale } => {
            let digits = unscaled.unsigned_abs().to_string().len().max((*scale).into());
            typed(&format!("DECIMAL({digits}, {scale})"))
        }
        Value::Binary(bytes) => Sql::fill(&format!("X'{}'", hex::encode(bytes)), []),
        Value::Float(_) => typed("FLOAT"),
        Value::Double(_) => typed("DOUBLE"),
        Value::Date(_) => typed("DATE"),
        Value::Timestamp(_) => typed("TIMESTAMP"),
        Value::TimestampNtz(_) => typed("TIMESTAMP_NTZ"),
    }
}
