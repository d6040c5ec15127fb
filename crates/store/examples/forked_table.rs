//! Keeps orders with a covering index by customer, and tries a change on a fork that the original never sees.
//!
//!     cargo run -p pandofs-store --example forked_table

use pandofs_store::{Change, Index, IndexedTable, Options, Result, Store, View};

/// A row is `customer,cents,note`. The index files it under the customer and keeps the amount with it.
fn by_customer() -> Index {
    Index::covering("customer", |_order, row| {
        let mut fields = str::from_utf8(row).ok()?.split(',');
        let (customer, cents) = (fields.next()?, fields.next()?.parse::<u64>().ok()?);
        Some((customer.into(), cents.to_le_bytes().into()))
    })
}

/// One range scan of the index. No order is fetched.
fn spent_cents(orders: &IndexedTable, view: &View, customer: &str) -> Result<u64> {
    let cents = |cover: &[u8]| u64::from_le_bytes(cover.try_into().expect("the index covers eight bytes"));
    orders.query(view, "customer", customer..=customer)?.map(|row| Ok(cents(&row?.value))).sum()
}

fn main() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("shop");

    let store = Store::create(&path, Options::default())?;
    let orders = IndexedTable::open(&store, "orders", [by_customer()])?;
    for order in 0..10_000u32 {
        // Order numbers are new, so this reads nothing. Big-endian keys sort as their numbers do.
        orders.insert(order.to_be_bytes(), format!("customer-{},250,leave at the door", order % 100))?;
    }

    // The fork shares rows and index with the original, however large they are.
    let trial = orders.fork("trial")?;
    trial.write(&[
        Change::Put(&7u32.to_be_bytes(), b"customer-8,1000,billed to the wrong account"),
        Change::Delete(&107u32.to_be_bytes()),
    ])?;
    store.close()?;
    drop((orders, trial, store));

    let store = Store::open(&path, Options::default())?;
    for (name, expected) in [("orders", [25_000, 25_000]), ("trial", [24_500, 26_000])] {
        let (table, view) = (IndexedTable::open(&store, name, [by_customer()])?, store.view());
        let spent = [spent_cents(&table, &view, "customer-7")?, spent_cents(&table, &view, "customer-8")?];
        println!("{name}: customers 7 and 8 spent {spent:?} cents");
        assert_eq!(spent, expected);
    }
    Ok(())
}

#[test]
fn the_fork_changes_alone() -> Result<()> {
    main()
}
