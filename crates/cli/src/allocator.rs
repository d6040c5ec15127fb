//! The memory allocator, and keeping it cheap for a command that lives two milliseconds.
//!
//! mimalloc asks for huge pages, which suits a server. But the kernel would clear two of them just to hold a parsed
//! command line, so they are put off until that is done. Whatever is allocated beyond it gets them as usual.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::thread::{disable_transparent_huge_pages, transparent_huge_pages_are_disabled};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

static IS_PUT_OFF: AtomicBool = AtomicBool::new(false);

// The runtime allocates before `main`, so this has to run earlier still.
// SAFETY: the section holds functions of this type, and this one needs nothing that the runtime sets up.
#[unsafe(link_section = ".init_array")]
#[used]
static AT_START: extern "C" fn() = put_off_huge_pages;

extern "C" fn put_off_huge_pages() {
    // If whoever started this process turned them off, they stay off.
    if transparent_huge_pages_are_disabled() == Ok(false) {
        IS_PUT_OFF.store(disable_transparent_huge_pages(true).is_ok(), Relaxed);
    }
}

/// Call it before any real work, and before starting a process, which would inherit the setting.
pub(crate) fn allow_huge_pages() {
    if IS_PUT_OFF.load(Relaxed) {
        // Small pages are only slower.
        let _ = disable_transparent_huge_pages(false);
    }
}
