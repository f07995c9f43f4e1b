//! Makes SQL names match in any letter case.
//!
//! DataFusion compares names exactly. So before a statement is parsed, each word in it is given
//! one spelling: that of the column it names, or else the first that the statement uses.

use std::collections::HashMap;

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::format::schema::{DataType, Schema, fold_case};

#[derive(Default)]
pub(crate) struct Spellings {
    names: HashMap<String, String>,
    /// By the names of the struct and of the field, since structs may spell one name differently.
    fields: HashMap<(String, String), String>,
    nested_names: HashMap<String, String>,
}

impl Spellings {
    pub fn learn(&mut self, schema: &Schema) {
        for field in &schema.fields {
            self.names.entry(fold_case(&field.name)).or_insert_with(|| field.name.clone());
            self.learn_fields(&field.name, &field.data_type);
        }
    }

    fn learn_fields(&mut self, parent: &str, data_type: &DataType) {
        match data_type {
            DataType::Struct(schema) => {
                for field in &schema.fields {
                    let name = fold_case(&field.name);
                    self.fields
                        .entry((fold_case(parent), name.clone()))
                        .or_insert_with(|| field.name.clone());
                    self.nested_names.entry(name).or_insert_with(|| field.name.clone());
                    self.learn_fields(&field.name, &field.data_type);
                }
            }
            DataType::Array { element: inner, .. } | DataType::Map { value: inner, .. } => {
                self.learn_fields(parent, inner)
            }
            _ => {}
        }
    }

    /// The one spelling of `name`.
    pub fn of(&mut self, name: &str) -> &str {
        let nested = &self.nested_names;
        self.names
            .entry(fold_case(name))
            .or_insert_with_key(|key| nested.get(key).map_or(name, String::as_str).to_owned())
    }

    /// `tokens` with each word respelled, except those that `is_path` picks by position.
    pub fn apply(
        &mut self,
        tokens: &[TokenWithSpan],
        is_path: impl Fn(&TokenWithSpan) -> bool,
    ) -> Vec<TokenWithSpan> {
        let (mut respelled, mut in_variant) = (tokens.to_vec(), false);
        for (index, token) in respelled.iter_mut().enumerate().filter(|(_, token)| !is_path(token))
        {
            let previous = index.checked_sub(1).map(|previous| &tokens[previous].token);
            // The keys in `v:a.b[0].c` are data, and their case counts.
            in_variant = match (previous, &token.token) {
                (Some(Token::Colon), _) => true,
                (Some(Token::Period | Token::LBracket), _)
                | (_, Token::Period | Token::LBracket | Token::RBracket) => in_variant,
                _ => false,
            };
            let (Token::Word(word), false) = (&mut token.token, in_variant) else { continue };
            let field = match &tokens[..index] {
                [
                    ..,
                    TokenWithSpan { token: Token::Word(parent), .. },
                    TokenWithSpan { token: Token::Period, .. },
                ] => self.fields.get(&(fold_case(&parent.value), fold_case(&word.value))).cloned(),
                _ => None,
            };
            word.value = field.unwrap_or_else(|| self.of(&word.value).to_owned());
        }
        respelled
    }
}
