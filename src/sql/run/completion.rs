//! The names that could come next in a statement that is being typed.

use std::collections::BTreeSet;

use datafusion::sql::sqlparser::tokenizer::Token;

use crate::engine::catalog::{Namespace, Origin};
use crate::engine::dialect;
use crate::engine::table_name::TableName;
use crate::format::schema::quoted;
use crate::sql::session::Session;
use crate::sql::warehouse::Entry;

impl Session {
    /// For completion in a shell: the databases, tables and views, and the columns of those that
    /// `sql` names. Whatever cannot be read is left out.
    pub async fn names_in_reach(&self, sql: &str) -> Vec<String> {
        let (entries, prefix) = (
            self.names.warehouse.entries().await.unwrap_or_default(),
            format!("{}.", self.names.database()),
        );
        let mut names: BTreeSet<_> =
            entries.keys().map(|key| key.strip_prefix(&prefix).unwrap_or(key).to_owned()).collect();
        names.extend(self.names.state.lock().temporary.keys().cloned());
        let tokens = dialect::tokenize(sql).unwrap_or_default();
        for (at, token) in tokens.iter().enumerate() {
            let parts = match (
                &token.token,
                tokens.get(at + 1).map(|next| &next.token),
                tokens.get(at + 2).map(|next| &next.token),
            ) {
                (Token::Word(first), Some(Token::Period), Some(Token::Word(second))) => {
                    vec![first.value.clone(), second.value.clone()]
                }
                (Token::Word(only), ..) if names.contains(&only.value.to_lowercase()) => {
                    vec![only.value.clone()]
                }
                _ => continue,
            };
            let Ok(table) = TableName::of_parts(&parts) else { continue };
            let Ok(Some(named)) = self.names.lookup(&table, &Origin::default()).await else {
                continue;
            };
            // To find the columns of files, all of them would be read.
            let columns = match (&named.entry, self.names.location(&named.entry)) {
                (Entry::View { columns, .. }, _) => {
                    columns.iter().map(|(_, shown)| shown.clone()).collect()
                }
                (_, Ok(Some(_))) => self
                    .columns(&table)
                    .await
                    .into_iter()
                    .flatten()
                    .map(|column| column.name)
                    .collect(),
                _ => Vec::new(),
            };
            names.extend(columns.iter().map(|name| quoted(name)));
        }
        names.into_iter().collect()
    }
}
