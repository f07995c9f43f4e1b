//! Where every choice of a history comes from. Zero is always the tamest.

pub struct Dice(Box<dyn FnMut() -> u16 + Send>);

#[allow(dead_code, reason = "the tests use one source, and the fuzzer the other")]
impl Dice {
    pub fn seeded(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self(Box::new(move || random.u16(..)))
    }

    /// A byte for each choice, and zeros after the last.
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        let mut bytes = bytes.into_iter();
        Self(Box::new(move || bytes.next().unwrap_or_default().into()))
    }

    pub fn below(&mut self, end: u8) -> i64 {
        ((self.0)() % u16::from(end)).into()
    }

    pub fn one_in(&mut self, odds: u8) -> bool {
        self.below(odds) == i64::from(odds) - 1
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u8) as usize]
    }
}
