//! Numbers the distinct values of a column, in the order in which they first appear.

use std::hash::Hash;

use arrow::array::{Array, UInt32Array};
use foldhash::HashMap;

pub(super) struct Numbering<K> {
    /// `None` stands for NULL.
    numbers: HashMap<Option<K>, u32>,
}

pub(super) struct Numbered {
    /// One for each row.
    pub numbers: UInt32Array,
    /// The first row of each value that had no number before.
    pub new_rows: UInt32Array,
}

impl<K> Default for Numbering<K> {
    fn default() -> Self {
        Self { numbers: HashMap::default() }
    }
}

impl<K: Copy + Eq + Hash> Numbering<K> {
    /// `keys` stand for the rows of `column`. It gives up beyond `most` values, and is then spoilt.
    pub fn number(&mut self, column: &dyn Array, keys: &[K], most: usize) -> Option<Numbered> {
        let (mut numbers, mut new_rows) = (Vec::with_capacity(keys.len()), Vec::new());
        let nulls = column.nulls();
        for (row, key) in keys.iter().enumerate() {
            let key = nulls.is_none_or(|nulls| nulls.is_valid(row)).then_some(*key);
            numbers.push(match self.numbers.get(&key) {
                Some(number) => *number,
                None if self.numbers.len() >= most => return None,
                None => {
                    let number = self.numbers.len() as u32;
                    self.numbers.insert(key, number);
                    new_rows.push(row as u32);
                    number
                }
            });
        }
        Some(Numbered { numbers: numbers.into(), new_rows: new_rows.into() })
    }
}
