//! Runs the real library in many simulated processes over a faulty store, and judges each history
//! against a serial model. `LAKEBED_SEEDS=0..100000` chooses the histories, and `7..8` replays one.

mod history;
mod round_trips;

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use history::{Dice, Tally};

const QUICK_SEEDS: Range<u64> = 0..120;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("LAKEBED_SEEDS") else { return QUICK_SEEDS };
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    first.parse().expect("a seed")..end.parse().expect("a seed")
}

#[test]
fn every_history_is_serializable_and_loses_nothing() {
    let (seeds, tally) = (seeds(), Mutex::new(Tally::new()));
    let next = AtomicU64::new(seeds.start);
    let work = || loop {
        let seed = next.fetch_add(1, Ordering::Relaxed);
        if seed >= seeds.end {
            break;
        }
        match catch_unwind(|| history::run(Dice::seeded(seed))) {
            Ok(report) => {
                let mut tally = tally.lock().unwrap();
                report.tally.into_iter().for_each(|(what, n)| *tally.entry(what).or_default() += n);
            }
            Err(_) => {
                next.store(seeds.end, Ordering::Relaxed);
                panic!("replay this history with LAKEBED_SEEDS={seed}..{}", seed + 1);
            }
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for _ in 0..cores {
            let thread = std::thread::Builder::new().stack_size(64 << 20);
            thread.spawn_scoped(scope, work).unwrap();
        }
    });

    let tally = tally.into_inner().unwrap();
    println!("histories {seeds:?}: {tally:#?}");
    if seeds == QUICK_SEEDS {
        for event in [
            "crashes",
            "lost races",
            "log files cleaned up",
            "unknown outcomes",
            "late puts",
            "shared commits",
        ] {
            assert!(tally.contains_key(event), "no history had {event}");
        }
    }
}

/// A reader that a vacuum overtakes, a listing that a cleanup overtakes, and a checkpoint whose rival
/// lands with its sidecar gone.
#[test]
fn rare_histories_pass() {
    let run = || [1694, 47289, 53776].map(|seed| history::run(Dice::seeded(seed)));
    std::thread::Builder::new()
        .stack_size(64 << 20)
        .spawn(move || drop(run()))
        .unwrap()
        .join()
        .unwrap();
}

#[test]
fn one_seed_gives_one_history() {
    for seed in 0..12 {
        let trace = || history::run(Dice::seeded(seed)).trace;
        let (first, second) = (trace(), trace());
        let difference = first.iter().zip(&second).find(|(a, b)| a != b);
        assert_eq!((difference, first.len()), (None, second.len()), "seed {seed}");
    }
}
