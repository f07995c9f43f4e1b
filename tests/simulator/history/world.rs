//! Simulated time, and the processes that live in it. Only when every task is waiting does the clock
//! jump to the next timer, so the delays that the dice give decide the order of everything.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::BoxFuture;
use lakebed::Environment;
use tokio::sync::Notify;
use uuid::Uuid;

use super::files::Files;
use super::store::STATEMENT;
use super::{Dice, Tally};

pub const DAY_MS: i64 = 86_400_000;
/// Far more than any history needs, unless writers never get anywhere.
const MAX_TIMERS: u64 = 200_000;

/// How rough the store is. The odds are one in so many, and 0 for never.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    pub fault: u8,
    pub crash: u8,
    /// Of waiting for days, which lets log cleanup overtake a process.
    pub stall: u8,
    /// Of every request, if that is not left to the dice.
    pub latency_ms: Option<i64>,
}

pub struct State {
    pub dice: Dice,
    pub weather: Weather,
    pub files: Files,
    pub now_ms: i64,
    pub trace: Vec<String>,
    pub tally: Tally,
    timers: BTreeMap<(i64, u64), oneshot::Sender<()>>,
    timers_set: u64,
    ids: fastrand::Rng,
    is_over: bool,
}

impl State {
    pub fn happens(&mut self, odds: u8) -> bool {
        odds > 0 && self.dice.one_in(odds)
    }

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn note(&mut self, event: fmt::Arguments) {
        self.trace.push(format!("{} {event}", self.now_ms));
    }
}

#[derive(Clone)]
pub struct World(Arc<Mutex<State>>);

impl World {
    pub fn new(dice: Dice) -> Self {
        let (weather, files, trace, tally, timers) = Default::default();
        let (now_ms, ids) = (20_000 * DAY_MS, fastrand::Rng::with_seed(0));
        Self(Arc::new(Mutex::new(State {
            dice,
            weather,
            files,
            now_ms,
            trace,
            tally,
            timers,
            timers_set: 0,
            ids,
            is_over: false,
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    pub fn sleep(&self, ms: i64) -> BoxFuture<'static, ()> {
        let (mut state, (ring, rung)) = (self.state(), oneshot::channel());
        state.timers_set += 1;
        let key = (state.now_ms + ms, state.timers_set);
        state.timers.insert(key, ring);
        rung.map(drop).boxed()
    }

    /// Runs `work`, and whatever it spawns, on this thread.
    pub fn run<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> T {
        let (idle, world) = (self.clone(), self.clone());
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.on_thread_park(move || idle.advance()).build().unwrap();
        let task = runtime.spawn(async move {
            let outcome = std::panic::AssertUnwindSafe(work).catch_unwind().await;
            world.state().is_over = true;
            outcome
        });
        runtime.block_on(task).unwrap().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn advance(&self) {
        let mut state = self.state();
        assert!(state.timers_set < MAX_TIMERS, "the processes never finish");
        if state.is_over {
            return;
        }
        let ((at_ms, _), ring) = state.timers.pop_first().expect("every process waits for another");
        state.now_ms = at_ms;
        let _ = ring.send(());
        // Nobody may be listening, and with no task to run the thread would sleep for ever.
        tokio::spawn(async {});
    }
}

/// One life of a process: its clock, and its way to the store.
pub struct Process {
    pub world: World,
    pub number: usize,
    skew_ms: i64,
    is_dead: AtomicBool,
    is_immortal: AtomicBool,
    death: Notify,
}

impl Process {
    pub fn new(world: &World, number: usize) -> Arc<Self> {
        let skew_ms = world.state().dice.pick(&[0, 40, -40, 600_000, -600_000]);
        let (is_dead, is_immortal, death) = Default::default();
        Arc::new(Self { world: world.clone(), number, skew_ms, is_dead, is_immortal, death })
    }

    pub fn crash(&self) {
        if !self.is_immortal.load(Ordering::Relaxed) {
            self.is_dead.store(true, Ordering::Relaxed);
            self.death.notify_one();
        }
    }

    /// Requests that it still has on their way cannot kill it any more.
    pub fn make_immortal(&self) {
        self.is_immortal.store(true, Ordering::Relaxed);
    }

    pub async fn crashed(&self) {
        self.death.notified().await
    }

    /// Never returns to a process that has crashed.
    pub async fn stop_if_dead(&self) {
        if self.is_dead.load(Ordering::Relaxed) {
            std::future::pending().await
        }
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {}", self.number)
    }
}

impl Environment for Process {
    fn now_ms(&self) -> i64 {
        self.world.state().now_ms + self.skew_ms
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        self.world.sleep(duration.as_millis() as i64)
    }

    fn unique_id(&self) -> Uuid {
        let mut state = self.world.state();
        let id = Uuid::from_u128(state.ids.u128(..));
        state.files.ids.extend(STATEMENT.try_get().map(|statement| (statement, id.to_string())));
        id
    }
}
