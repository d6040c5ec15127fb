//! The store, tested through its public interface.

mod model;
mod support;
