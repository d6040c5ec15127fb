//! What ordinary programs see on a mount. `docs/semantics.md` states it in words.

mod clones;
mod coherence;
mod differential;
mod directories;
mod files;
mod mappings;
mod numbers;
mod operations;
mod permissions;
mod restarts;
mod reuse;
mod serving;
mod support;
mod threads;
