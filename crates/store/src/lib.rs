//! A crash-safe Bε-tree key-value store that clones a key range in constant time.
