//! The part of RocksDB's C interface that we call. It is loaded at run time, so the benchmarks build without it.

use std::ffi::{c_char, c_int, c_void};
use std::path::PathBuf;

use anyhow::{Result, bail};
use libloading::Library;

/// The name pins the major version, and so the signatures below.
const LIBRARY: &str = "librocksdb.so.11";

/// Any of the library's opaque objects.
pub type Handle = *mut c_void;
/// Where a call that fails leaves its message.
pub type ErrorSlot = *mut *mut c_char;

pub type FullMerge = unsafe extern "C" fn(
    state: Handle,
    key: *const u8,
    key_len: usize,
    base: *const u8,
    base_len: usize,
    deltas: *const *const u8,
    delta_lens: *const usize,
    count: c_int,
    success: *mut u8,
    result_len: *mut usize,
) -> *mut u8;

pub type PartialMerge = unsafe extern "C" fn(
    state: Handle,
    key: *const u8,
    key_len: usize,
    deltas: *const *const u8,
    delta_lens: *const usize,
    count: c_int,
    success: *mut u8,
    result_len: *mut usize,
) -> *mut u8;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// Each field is the function of that name with `rocksdb_` before it.
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Api {
            fn bind(library: &'static Library) -> Result<Self> {
                // SAFETY: The signatures are those of rocksdb/c.h, and the library is never unloaded.
                unsafe { Ok(Self { $($name: *library.get(concat!("rocksdb_", stringify!($name)).as_bytes())?,)* }) }
            }
        }
    };
}

functions! {
    options_create() -> Handle;
    readoptions_create() -> Handle;
    writeoptions_create() -> Handle;
    wait_for_compact_options_create() -> Handle;
    get_options_from_string(Handle, *const c_char, Handle, ErrorSlot);
    mergeoperator_create(
        Handle,
        extern "C" fn(Handle),
        FullMerge,
        PartialMerge,
        unsafe extern "C" fn(Handle, *mut u8, usize),
        extern "C" fn(Handle) -> *const c_char
    ) -> Handle;
    options_set_merge_operator(Handle, Handle);
    open(Handle, *const c_char, ErrorSlot) -> Handle;
    close(Handle);
    put(Handle, Handle, *const u8, usize, *const u8, usize, ErrorSlot);
    merge(Handle, Handle, *const u8, usize, *const u8, usize, ErrorSlot);
    flush_wal(Handle, u8, ErrorSlot);
    wait_for_compact(Handle, Handle, ErrorSlot);
    get_pinned(Handle, Handle, *const u8, usize, ErrorSlot) -> Handle;
    pinnableslice_value(Handle, *mut usize) -> *const u8;
    pinnableslice_destroy(Handle);
    create_iterator(Handle, Handle) -> Handle;
    iter_seek(Handle, *const u8, usize);
    iter_valid(Handle) -> u8;
    iter_next(Handle);
    iter_key(Handle, *mut usize) -> *const u8;
    iter_value(Handle, *mut usize) -> *const u8;
    iter_get_error(Handle, ErrorSlot);
    iter_destroy(Handle);
}

impl Api {
    /// Looks where `ROCKSDB_LIB_DIR` says, or else in the active conda environment and then on the system.
    pub fn load() -> Result<Self> {
        let directories = match std::env::var_os("ROCKSDB_LIB_DIR") {
            Some(directory) => vec![PathBuf::from(directory)],
            None => {
                let active = std::env::var_os("CONDA_PREFIX").map(|prefix| PathBuf::from(prefix).join("lib"));
                active.into_iter().chain([PathBuf::new()]).collect()
            }
        };
        let mut failures = Vec::new();
        for directory in directories {
            // SAFETY: Loading runs RocksDB's initialisers, which ask nothing of the caller.
            match unsafe { Library::new(directory.join(LIBRARY)) } {
                Ok(library) => return Self::bind(Box::leak(Box::new(library))),
                Err(error) => failures.push(error.to_string()),
            }
        }
        bail!(
            "cannot load RocksDB 11 ({}). Install it with\n  \
             micromamba create -y -p ~/rocksdb -c conda-forge rocksdb=11\n\
             and set ROCKSDB_LIB_DIR=~/rocksdb/lib, or leave it out with --engines",
            failures.join("; ")
        )
    }
}
