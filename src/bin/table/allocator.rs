//! The command's memory allocator.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// With no delay at all, page faults make a large merge or sort take twice as long.
const PURGE_DELAY_MS: std::ffi::c_long = 5;

/// Gives freed memory back to the system soon, as what the allocator would otherwise keep is a good
/// part of a small memory limit. Call it before any thread starts.
pub fn keep_little_spare() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
}
