//! Imports and exports pandofs trees.
