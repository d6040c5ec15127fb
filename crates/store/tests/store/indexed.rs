//! Indexed tables, against rows in a `BTreeMap` from which each index is worked out anew.

use std::ops::RangeBounds;
use std::thread;

use fastrand::Rng;
use pandofs_store::{Change, Error, Index, IndexedTable, Options, Result, Rows, Store, View};

use crate::support::*;

type Found = Vec<(Vec<u8>, Vec<u8>, Vec<u8>)>;

/// Terms of several lengths, with zeros in them. An empty row has none.
fn head_and_tail(_key: &[u8], value: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let (head, tail) = value.split_at(value.len() / 2);
    (!value.is_empty()).then(|| (head.to_vec(), tail.to_vec()))
}

/// One name starts with the other, so that a range that ends late shows.
fn indexes() -> [Index; 2] {
    [Index::covering("by", head_and_tail), Index::new("by\0value", |_, value| Some(value.to_vec()))]
}

fn collect(rows: Rows) -> Found {
    rows.map(|row| row.map(|row| (row.term, row.key, row.value.to_vec())).unwrap()).collect()
}

fn rows_of(table: &IndexedTable, view: &View) -> Model {
    collect(table.rows::<&str>(view, ..)).into_iter().map(|(_, key, value)| (key, value)).collect()
}

fn assert_indexes_agree(table: &IndexedTable, view: &View, terms: &Bounds) {
    let rows = rows_of(table, view);
    let covering = rows.iter().filter_map(|(key, value)| {
        let (term, cover) = head_and_tail(key, value)?;
        Some((term, key.clone(), cover))
    });
    let plain = rows.iter().map(|(key, value)| (value.clone(), key.clone(), Vec::new()));
    for (name, mut expected) in [("by", covering.collect::<Found>()), ("by\0value", plain.collect())] {
        expected.retain(|(term, ..)| terms.contains(term));
        expected.sort();
        let query = || table.query::<Vec<u8>>(view, name, terms.clone()).unwrap();
        assert_eq!(collect(query()), expected);
        expected.reverse();
        assert_eq!(collect(query().reversed()), expected);
    }
}

const ALL: Bounds = (std::ops::Bound::Unbounded, std::ops::Bound::Unbounded);

fn change_rows(random: &mut Rng, table: &IndexedTable, model: &mut Model) {
    let rows: Vec<_> = (0..random.usize(1..6)).map(|_| (key(random, 0..4), key(random, 0..7))).collect();
    let changes = rows.iter().map(|(key, value)| {
        if random.usize(..4) == 0 {
            model.remove(key);
            return Change::Delete(key);
        }
        let is_new = model.insert(key.clone(), value.clone()).is_none();
        if is_new && random.bool() { Change::Insert(key, value) } else { Change::Put(key, value) }
    });
    table.write(&changes.collect::<Vec<_>>()).unwrap();
}

fn is_refused<T>(outcome: Result<T>, reason: &str) -> bool {
    matches!(outcome, Err(Error::Invalid(why)) if why.contains(reason))
}

#[test]
fn indexes_follow_changes_forks_and_crashes() {
    for_each_seed(seeds(0..12), |seed| {
        let random = &mut Rng::with_seed(seed);
        let options = random_options(random);
        let (device, store) = create(256 << 20, &options);
        let mut tables = vec![(IndexedTable::open(&store, "t", indexes()).unwrap(), Model::new())];
        for step in 1..200 {
            let at = random.usize(..tables.len());
            let (table, model) = &mut tables[at];
            change_rows(random, table, model);
            let (view, range) = (store.view(), bounds(random));
            assert_indexes_agree(table, &view, &range);
            let keys = collect(table.rows::<Vec<u8>>(&view, range.clone())).into_iter().map(|(_, key, _)| key);
            assert!(keys.eq(model.keys().filter(|key| range.contains(*key)).cloned()));
            if step % 50 == 0 {
                let fork = (table.fork(&format!("t{step}")).unwrap(), model.clone());
                tables.push(fork);
                let crashed = Store::open_on(device.crash(), options.clone()).unwrap();
                assert_indexes_agree(&IndexedTable::open(&crashed, "t", indexes()).unwrap(), &crashed.view(), &ALL);
            }
            store.step().unwrap();
        }
        for (table, model) in tables {
            assert_eq!(rows_of(&table, &store.view()), model);
            assert_indexes_agree(&table, &store.view(), &ALL);
            table.remove().unwrap();
        }
        assert_eq!(contents(&store.view()), Model::new());
    });
}

#[test]
fn threads_that_update_the_same_rows_leave_no_stale_entry() {
    let (_, store) = create(256 << 20, &tiny().background(true));
    let table = IndexedTable::open(&store, "t", indexes()).unwrap();
    let update = |seed| {
        let mut random = Rng::with_seed(seed);
        for _ in 0..2000 {
            let [a, b, value] = [key(&mut random, 1..2), key(&mut random, 1..2), key(&mut random, 0..7)];
            table.write(&[Change::Put(&a, &value), Change::Delete(&b)]).unwrap();
        }
    };
    thread::scope(|scope| {
        (0..4).for_each(|seed| _ = scope.spawn(move || update(seed)));
        (0..50).for_each(|_| assert_indexes_agree(&table, &store.view(), &ALL));
    });
    assert_indexes_agree(&table, &store.view(), &ALL);
}

#[test]
fn inserts_read_nothing_and_a_covered_query_fetches_no_row() {
    let (device, store) = create(256 << 20, &Options::default().background(false));
    let first_byte = Index::covering("first", |_, value| Some((vec![value[0]], vec![value[1]])));
    let (table, mut random) = (IndexedTable::open(&store, "t", [first_byte]).unwrap(), Rng::with_seed(1));
    let mut insert = |number: u32| table.insert(number.to_be_bytes(), noise(&mut random, 1000)).unwrap();
    (0..5000).step_by(2).for_each(&mut insert);
    store.reclaim().unwrap();
    store.drop_cache();

    let before = device.counts();
    (1..5000).step_by(2).for_each(insert);
    assert_eq!(device.counts().reads, before.reads);
    assert_eq!(table.query::<&str>(&store.view(), "first", ..).unwrap().count(), 5000);
    assert!(device.counts().read_bytes - before.read_bytes < 250_000);
}

#[test]
fn an_index_is_built_when_added_and_needed_until_removed() {
    let (_, store) = create(256 << 20, &tiny());
    let (bare, mut random) = (IndexedTable::open(&store, "t", []).unwrap(), Rng::with_seed(2));
    let mut model = Model::new();
    (0..100).for_each(|_| change_rows(&mut random, &bare, &mut model));
    let rows_alone = contents(&store.view());
    assert!(is_refused(IndexedTable::open(&store, "t", []), "open already"));
    assert!(is_refused(bare.fork("t"), "open already"));
    assert!(is_refused(bare.fork("t\0"), "NUL"));
    assert!(is_refused(bare.query::<&str>(&store.view(), "by", ..), "no index"));
    drop(bare);

    assert!(is_refused(IndexedTable::open(&store, "t", [indexes(), indexes()].concat()), "two indexes"));
    assert_indexes_agree(&IndexedTable::open(&store, "t", indexes()).unwrap(), &store.view(), &ALL);
    assert!(is_refused(IndexedTable::open(&store, "t", []), "only with its index"));

    let mut table = IndexedTable::open(&store, "t", indexes()).unwrap();
    ["by", "by\0value"].into_iter().for_each(|index| table.remove_index(index).unwrap());
    assert_eq!(contents(&store.view()), rows_alone);
}

/// Stores that a release has written hold these keys, so they may never change.
#[test]
fn a_table_is_stored_as_its_format_says() {
    let (_, store) = create(8 << 20, &tiny());
    IndexedTable::open(&store, "t", [Index::covering("b\0y", head_and_tail)]).unwrap().insert("key", "a\0cd").unwrap();
    let stored: [(&[u8], &[u8]); 3] =
        [(b"t\0\0b\0y", b""), (b"t\0\x01key", b"a\0cd"), (b"t\0\x02b\0\xffy\0\x01a\0\xff\0\x01key", b"cd")];
    assert_eq!(contents(&store.view()), stored.map(|(key, value)| (key.to_vec(), value.to_vec())).into());
}
