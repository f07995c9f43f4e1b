//! Spark reads text as a number or a time where a function needs one. That matters for frames, as
//! PySpark's CSV columns are text by default.

use arrow::datatypes::DataType as ArrowType;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::engine::fragment::Sql;
use crate::format::schema::same_name;

const OF_NUMBERS: &str = "abs avg cbrt ceil corr cos exp floor mean pow power round sin sqrt stddev \
    stddev_pop stddev_samp sum tan var_pop var_samp variance";

fn wanted(function: &str, given: &ArrowType) -> Option<&'static str> {
    match function.to_ascii_lowercase().as_str() {
        "trunc" if given.is_string() || matches!(given, ArrowType::Timestamp(..)) => Some("DATE"),
        _ if !given.is_string() => None,
        "hour" | "minute" | "second" => Some("TIMESTAMP"),
        name => OF_NUMBERS.split(' ').any(|own| own == name).then_some("DOUBLE"),
    }
}

/// `query` with a cast around each column of `inputs` that is such a function's first argument.
pub(super) fn with_casts(query: &Sql, inputs: &[LogicalPlan]) -> Sql {
    let (tokens, mut cast) = (query.tokens(), Vec::new());
    let type_of = |name: &str| {
        let mut fields = inputs.iter().flat_map(|input| input.schema().fields());
        fields.find(|field| same_name(field.name(), name)).map(|field| field.data_type())
    };
    for (at, own) in tokens.iter().enumerate() {
        let token = |at: Option<usize>| at.and_then(|at| tokens.get(at)).map(|token| &token.token);
        match [at.checked_sub(2), at.checked_sub(1), Some(at), Some(at + 1)].map(token) {
            [
                Some(Token::Word(function)),
                Some(Token::LParen),
                Some(Token::Word(name)),
                Some(Token::RParen | Token::Comma),
            ] if let Some(to) =
                type_of(&name.value).and_then(|own| wanted(&function.value, own)) =>
            {
                cast.extend(
                    Sql::fill(&format!("CAST(? AS {to})"), [&Sql::name(&name.value)]).tokens(),
                )
            }
            _ => cast.push(own.clone()),
        }
    }
    Sql::of_tokens(&cast)
}
