//! RocksDB, an LSM tree, with Bloom filters, a merge operator and the settings of its basic tuning advice.

use std::ffi::{CStr, CString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::{ptr, slice};

use anyhow::{Result, bail};

use super::rocksdb_api::{Api, ErrorSlot, Handle};
use super::{Engine, Session, Settings, VisitRecord, VisitValue, Work, data};

/// The few option objects live as long as the process.
pub struct Rocksdb {
    api: Api,
    database: Handle,
    read_options: Handle,
    write_options: Handle,
}

/// The log is flushed by hand, so that a write makes no system call, as in the other engines. The cache is one shard,
/// because a file's filter would crowd out a small one. Level 1 is as large as level 0.
fn options(settings: &Settings) -> String {
    let (buffer, cache, jobs) = (settings.buffer_bytes(), settings.cache_bytes(), crate::system::cores().max(2));
    format!(
        "create_if_missing=true;compression=kNoCompression;manual_wal_flush=true;max_background_jobs={jobs};\
         write_buffer_size={buffer};max_write_buffer_number=3;max_bytes_for_level_base={level};\
         level_compaction_dynamic_level_bytes=true;compaction_pri=kMinOverlappingRatio;bytes_per_sync=1048576;\
         block_based_table_factory={{block_cache={{capacity={cache};num_shard_bits=0}};block_size=16384;\
         filter_policy=bloomfilter:10;optimize_filters_for_memory=true;cache_index_and_filter_blocks=true;\
         pin_l0_filter_and_index_blocks_in_cache=true}}",
        level = 4 * buffer,
    )
}

fn checked<T>(call: impl FnOnce(ErrorSlot) -> T) -> Result<T> {
    let mut message = ptr::null_mut();
    let result = call(&raw mut message);
    if !message.is_null() {
        // SAFETY: A call that fails leaves a C string, which is ours.
        bail!("{}", unsafe { CStr::from_ptr(message) }.to_string_lossy());
    }
    Ok(result)
}

/// # Safety
/// `accessor` must give bytes of `handle` and their length. They are valid until the handle is moved on or destroyed.
unsafe fn bytes_of<'a>(handle: Handle, accessor: unsafe extern "C" fn(Handle, *mut usize) -> *const u8) -> &'a [u8] {
    let mut len = 0;
    // SAFETY: The caller has promised it.
    unsafe {
        let start = accessor(handle, &raw mut len);
        slice::from_raw_parts(start, len)
    }
}

impl Rocksdb {
    pub fn create(settings: &Settings) -> Result<Self> {
        extern "C" fn forget(_: Handle) {}
        extern "C" fn name(_: Handle) -> *const c_char {
            c"add".as_ptr()
        }
        let (api, text) = (Api::load()?, CString::new(options(settings))?);
        let path = CString::new(settings.directory.as_os_str().as_bytes())?;
        // SAFETY: Every handle comes from its constructor, and the strings outlive the calls.
        unsafe {
            let (defaults, options) = ((api.options_create)(), (api.options_create)());
            checked(|error| (api.get_options_from_string)(defaults, text.as_ptr(), options, error))?;
            let operator = (api.mergeoperator_create)(ptr::null_mut(), forget, merge, combine, free_merged, name);
            (api.options_set_merge_operator)(options, operator);
            let database = checked(|error| (api.open)(options, path.as_ptr(), error))?;
            let (read_options, write_options) = ((api.readoptions_create)(), (api.writeoptions_create)());
            Ok(Self { api, database, read_options, write_options })
        }
    }
}

impl Drop for Rocksdb {
    fn drop(&mut self) {
        // SAFETY: The database is open, and no iterator or slice outlives the call that made it.
        unsafe { (self.api.close)(self.database) }
    }
}

impl Engine for Rocksdb {
    fn session(&self, writes: bool, work: &mut Work<'_>) -> Result<()> {
        work(&mut &*self)?;
        // SAFETY: The database is open.
        if writes { checked(|error| unsafe { (self.api.flush_wal)(self.database, 1, error) }) } else { Ok(()) }
    }

    fn settle(&self) -> Result<()> {
        let api = &self.api;
        // SAFETY: The database is open, and the options are new.
        checked(|error| unsafe {
            (api.wait_for_compact)(self.database, (api.wait_for_compact_options_create)(), error)
        })
    }
}

impl Session for &Rocksdb {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let Rocksdb { api, database, write_options, .. } = self;
        // SAFETY: The database is open, and copies the bytes before it returns.
        checked(|error| unsafe {
            (api.put)(*database, *write_options, key.as_ptr(), key.len(), value.as_ptr(), value.len(), error);
        })
    }

    fn upsert(&mut self, key: &[u8], delta: &[u8]) -> Result<()> {
        let Rocksdb { api, database, write_options, .. } = self;
        // SAFETY: The database is open, and copies the bytes before it returns.
        checked(|error| unsafe {
            (api.merge)(*database, *write_options, key.as_ptr(), key.len(), delta.as_ptr(), delta.len(), error);
        })
    }

    fn get(&mut self, key: &[u8], visit: &mut VisitValue<'_>) -> Result<bool> {
        let Rocksdb { api, database, read_options, .. } = self;
        // SAFETY: The database is open, and the value is lent only until its slice is destroyed.
        unsafe {
            let found = checked(|error| (api.get_pinned)(*database, *read_options, key.as_ptr(), key.len(), error))?;
            if found.is_null() {
                return Ok(false);
            }
            let visited = visit(bytes_of(found, api.pinnableslice_value));
            (api.pinnableslice_destroy)(found);
            visited.map(|()| true)
        }
    }

    fn scan(&mut self, first_key: &[u8], most_records: usize, visit: &mut VisitRecord<'_>) -> Result<()> {
        let Rocksdb { api, database, read_options, .. } = self;
        // SAFETY: The database is open, the iterator is read only while valid, and its bytes are lent until it moves.
        unsafe {
            let (iterator, mut visited) = ((api.create_iterator)(*database, *read_options), Ok(()));
            for at in 0..most_records {
                match at {
                    0 => (api.iter_seek)(iterator, first_key.as_ptr(), first_key.len()),
                    _ => (api.iter_next)(iterator),
                }
                if visited.is_err() || (api.iter_valid)(iterator) == 0 {
                    break;
                }
                visited = visit(bytes_of(iterator, api.iter_key), bytes_of(iterator, api.iter_value));
            }
            let status = checked(|error| (api.iter_get_error)(iterator, error));
            (api.iter_destroy)(iterator);
            status.and(visited)
        }
    }
}

unsafe extern "C" fn merge(
    _: Handle,
    _: *const u8,
    _: usize,
    base: *const u8,
    base_len: usize,
    deltas: *const *const u8,
    delta_lens: *const usize,
    count: c_int,
    success: *mut u8,
    result_len: *mut usize,
) -> *mut u8 {
    // SAFETY: RocksDB passes `count` deltas, a base that is valid unless it is null, and two places to write to.
    unsafe {
        let mut value: Box<[u8]> =
            if base.is_null() { [].into() } else { slice::from_raw_parts(base, base_len).into() };
        for at in 0..count as usize {
            data::add(&mut value, slice::from_raw_parts(*deltas.add(at), *delta_lens.add(at)));
        }
        (*success, *result_len) = (1, value.len());
        Box::into_raw(value).cast()
    }
}

/// Deltas add up just as they add to a value, so the first can stand as the base.
unsafe extern "C" fn combine(
    state: Handle,
    key: *const u8,
    key_len: usize,
    deltas: *const *const u8,
    lens: *const usize,
    count: c_int,
    success: *mut u8,
    result_len: *mut usize,
) -> *mut u8 {
    // SAFETY: RocksDB passes at least one delta, and the rest as for `merge`.
    unsafe { merge(state, key, key_len, *deltas, *lens, deltas.add(1), lens.add(1), count - 1, success, result_len) }
}

unsafe extern "C" fn free_merged(_: Handle, value: *mut u8, len: usize) {
    // SAFETY: RocksDB hands back, once, what `merge` returned.
    drop(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(value, len)) });
}
