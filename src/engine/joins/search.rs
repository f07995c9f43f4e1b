//! Finds the cheapest way to join some inputs, by trying every split of every connected set.

/// A bit for each input.
pub(super) type Set = usize;

/// The search takes three times as long for each input more.
pub(super) const MAX_INPUTS: usize = 10;
/// What a row costs to put into a hash table, and to pass on, where looking one up costs 1.
const TO_BUILD: f64 = 4.0;
const TO_PASS_ON: f64 = 2.0;

/// A condition on some inputs, which keeps a `share` of their combinations.
pub(super) struct Link {
    pub inputs: Set,
    pub share: f64,
    pub is_key: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Order {
    Input(usize),
    Join(Box<[Order; 2]>),
}

impl Order {
    pub fn inputs(&self) -> Set {
        match self {
            Self::Input(at) => 1 << at,
            Self::Join(sides) => sides[0].inputs() | sides[1].inputs(),
        }
    }
}

pub(super) struct Graph {
    pub rows: Vec<f64>,
    pub links: Vec<Link>,
}

fn join_cost(sides: [f64; 2], rows: f64) -> f64 {
    sides[0].min(sides[1]) * TO_BUILD + sides[0].max(sides[1]) + rows * TO_PASS_ON
}

impl Graph {
    pub fn rows_of(&self, set: Set) -> f64 {
        let rows = self.rows.iter().enumerate().filter(|(at, _)| set >> at & 1 == 1);
        let links = self.links.iter().filter(|link| link.inputs & !set == 0);
        rows.map(|(_, rows)| *rows).chain(links.map(|link| link.share)).product::<f64>().max(1.0)
    }

    pub fn cost(&self, order: &Order) -> f64 {
        let Order::Join(sides) = order else { return 0.0 };
        let rows = [0, 1].map(|side| self.rows_of(sides[side].inputs()));
        self.cost(&sides[0]) + self.cost(&sides[1]) + join_cost(rows, self.rows_of(order.inputs()))
    }

    /// The smaller side comes first. `None` if no chain of keys connects all the inputs.
    pub fn best(&self) -> Option<Order> {
        let all: Set = (1 << self.rows.len()) - 1;
        let rows: Vec<_> = (0..=all).map(|set| self.rows_of(set)).collect();
        // For each set: its cost, and its first side.
        let mut best: Vec<Option<(f64, Set)>> = vec![None; all + 1];
        for set in 1..=all {
            best[set] = set.is_power_of_two().then_some((0.0, set));
            let mut first = (set - 1) & set;
            while first > 0 {
                let second = set ^ first;
                let connects = |link: &Link| {
                    link.is_key
                        && link.inputs & !set == 0
                        && link.inputs & first != 0
                        && link.inputs & second != 0
                };
                if let (Some((a, _)), Some((b, _))) = (best[first], best[second])
                    && rows[first] <= rows[second]
                    && self.links.iter().any(connects)
                {
                    let cost = a + b + join_cost([rows[first], rows[second]], rows[set]);
                    if best[set].is_none_or(|(least, _)| cost < least) {
                        best[set] = Some((cost, first));
                    }
                }
                first = (first - 1) & set;
            }
        }
        order_of(all, &best)
    }
}

fn order_of(set: Set, best: &[Option<(f64, Set)>]) -> Option<Order> {
    Some(match best[set]? {
        _ if set.is_power_of_two() => Order::Input(set.trailing_zeros() as usize),
        (_, first) => Order::Join(Box::new([order_of(first, best)?, order_of(set ^ first, best)?])),
    })
}
