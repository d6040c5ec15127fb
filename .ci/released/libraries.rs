//! The crate in which `libraries` runs the released examples. That script writes the included files.

#[cfg(doctest)]
#[doc = include_str!("volume-library.md")]
struct VolumeManual;

#[cfg(doctest)]
#[doc = include_str!("doc-comments.md")]
struct Reference;

/// The examples of store-library.md are fragments, so this supplies the names that they take for granted.
#[test]
#[expect(unused_variables)]
fn the_fragments_of_the_store_manual_work() -> pandofs_store::Result<()> {
    use pandofs_store::{Index, IndexedTable, Merge, Options, Store};

    struct Add;
    impl Merge for Add {
        fn apply(&self, value: &mut Option<Vec<u8>>, delta: &[u8]) {
            let number = |bytes: &[u8]| bytes.try_into().map_or(0, i64::from_le_bytes);
            *value = Some((value.as_deref().map_or(0, number) + number(delta)).to_le_bytes().into());
        }
    }
    fn city_of(row: &[u8]) -> Vec<u8> {
        row[..4].into()
    }
    fn name_of(row: &[u8]) -> Vec<u8> {
        row[5..].into()
    }

    include!("store-library-1.rs");
    Store::create("counters.db", Options::default())?.close()?;
    include!("store-library-2.rs");

    let (store, other_store) =
        (Store::create("new.db", Options::default())?, Store::open("shop.db", Options::default())?);
    let sorted_map = std::collections::BTreeMap::from([("a", "1"), ("b", "2")]);
    include!("store-library-3.rs");
    assert_eq!(store.get("b")?.unwrap(), "2");
    assert_eq!(store.get("fork/colour")?.unwrap(), "red");

    let (id, row) = ("1", "Oslo,name");
    include!("store-library-4.rs");
    Ok(())
}
