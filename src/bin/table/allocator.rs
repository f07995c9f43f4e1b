//! The command's memory allocator.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Gives freed memory back to the system at once. That is slower, but what the allocator would
/// otherwise keep is a good part of a small memory limit. Call it before any thread starts.
pub fn keep_nothing_spare() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
}
