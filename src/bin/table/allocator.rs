//! The command's memory allocator.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay` in `mimalloc.h`, which the bindings leave out.
const PURGE_DELAY_MS: libmimalloc_sys::mi_option_t = 15;

/// Gives freed memory back to the system at once. That is slower, but what the allocator would
/// otherwise keep is a good part of a small memory limit. Call it before any thread starts.
pub fn keep_nothing_spare() {
    // SAFETY: this stores an integer in the allocator's options, and no other thread reads them yet.
    unsafe { libmimalloc_sys::mi_option_set(PURGE_DELAY_MS, 0) }
}
