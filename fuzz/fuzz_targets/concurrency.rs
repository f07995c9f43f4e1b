//! The simulator, with the input as its dice: the statements, their interleaving and the faults.
#![no_main]

#[path = "../../tests/simulator/history/mod.rs"]
mod history;

libfuzzer_sys::fuzz_target!(|choices: &[u8]| {
    history::run(history::Dice::from_bytes(choices.to_vec()));
});
