//! Counts page views from several threads. Each count is an upsert, so none of them reads or takes a lock of its own.
//!
//!     cargo run -p pandofs-store --example counters

use std::thread;

use pandofs_store::{Error, Merge, Options, Result, Store};

/// Adds little-endian numbers. A counter that comes back to zero is removed.
struct Add;
const ADD: u8 = 1;

/// A merge function must not panic, so anything that is not a number counts as zero.
fn number(bytes: &[u8]) -> i64 {
    bytes.try_into().map_or(0, i64::from_le_bytes)
}

impl Merge for Add {
    fn apply(&self, value: &mut Option<Vec<u8>>, delta: &[u8]) {
        let sum = value.as_deref().map_or(0, number).wrapping_add(number(delta));
        *value = (sum != 0).then(|| sum.to_le_bytes().to_vec());
    }

    fn combine(&self, older: &[u8], newer: &[u8]) -> Option<Vec<u8>> {
        Some(number(older).wrapping_add(number(newer)).to_le_bytes().to_vec())
    }
}

fn count_views(store: &Store) -> Result<()> {
    for page in ["home", "docs", "home", "about"].iter().cycle().take(10_000) {
        store.upsert(format!("views/{page}"), ADD, 1i64.to_le_bytes())?;
    }
    Ok(())
}

fn main() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("counters");
    let options = Options::default().merge(ADD, "add", Add);

    let store = Store::create(&path, options.clone())?;
    thread::scope(|scope| {
        let counters: Vec<_> = (0..4).map(|_| scope.spawn(|| count_views(&store))).collect();
        counters.into_iter().try_for_each(|counter| counter.join().expect("counting does not panic"))
    })?;
    store.upsert("views/about", ADD, (-10_000i64).to_le_bytes())?;
    store.close()?;
    drop(store);

    // The deltas mean nothing without their function, so the store insists on it.
    assert!(matches!(Store::open(&path, Options::default()), Err(Error::MissingMerge(_))));

    let store = Store::open(&path, options)?;
    let mut lines = Vec::new();
    for entry in store.view().prefix("views/") {
        let (key, value) = entry?;
        lines.push(format!("{} {}", key.escape_ascii(), number(&value)));
    }
    println!("{}", lines.join("\n"));
    assert_eq!(lines, ["views/docs 10000", "views/home 20000"]);
    Ok(())
}

#[test]
fn counts_add_up() -> Result<()> {
    main()
}
