//! Deep trees are read in bounded memory. This is a program of its own, since it counts all that its process allocates.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use pandofs_volume::sim::{self, SimDevice};
use pandofs_volume::{Caller, CloneOptions, New, NodeId, Options, Privileges, Result, Volume};

struct Counting;

#[global_allocator]
static HEAP: Counting = Counting;
static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
static PEAK_BYTES: AtomicUsize = AtomicUsize::new(0);

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK_BYTES.fetch_max(LIVE_BYTES.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promises are the ones that this needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the pointer came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[track_caller]
fn count_in_bounded_memory<T>(mut items: impl Iterator<Item = Result<T>>, cache_bytes: usize) -> usize {
    let before_bytes = LIVE_BYTES.load(Relaxed);
    PEAK_BYTES.store(before_bytes, Relaxed);
    let count = items.try_fold(0, |count, item| item.map(|_| count + 1)).unwrap();
    let grown_bytes = PEAK_BYTES.load(Relaxed) - before_bytes;
    println!("{count} items in {grown_bytes} bytes");
    assert!(grown_bytes < cache_bytes, "{grown_bytes} bytes");
    count
}

/// Writes to a file at every level, making what is missing.
fn fill(volume: &Volume, tree: &str, depth: usize, bytes: &[u8]) -> Result<()> {
    let find = |parent, name: &str, new| {
        let found = volume.lookup(parent, name).or_else(|_| volume.make(parent, name, new, 0o755, Caller::default()));
        found.map(|attributes| attributes.node())
    };
    let mut directory = find(NodeId::ROOT, tree, New::Directory)?;
    for _ in 0..depth {
        volume.write(find(directory, "file", New::File)?, 0, bytes, Privileges::Keep)?;
        directory = find(directory, &"d".repeat(255), New::Directory)?;
    }
    Ok(())
}

fn walk_and_compare(depth: usize, cache_bytes: usize) -> Result<()> {
    let options = Options::default().background(false).cache_bytes(cache_bytes as u64);
    let volume = sim::create(SimDevice::new(1 << 30, 0), options)?;
    fill(&volume, "old", depth, b"old")?;
    volume.clone_tree("old", "new", CloneOptions::new())?;
    fill(&volume, "new", depth, b"new")?;
    volume.seal()?;
    volume.drop_cache();

    let view = volume.view();
    let (old, new) = (view.tree("old")?, view.tree("new")?);
    assert_eq!(count_in_bounded_memory(new.walk(), cache_bytes), 2 * depth + 1);
    assert_eq!(count_in_bounded_memory(old.diff(&new)?, cache_bytes), depth);
    Ok(())
}

#[test]
fn a_deep_tree_is_walked_and_compared_in_the_memory_of_the_cache() -> Result<()> {
    walk_and_compare(130, 64 << 20)
}

#[test]
#[ignore = "takes a minute"]
fn soak_a_tree_with_paths_of_64_kibibytes() -> Result<()> {
    walk_and_compare(260, 256 << 20)
}
