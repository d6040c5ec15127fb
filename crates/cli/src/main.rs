//! The `pandofs` command.

fn main() {}
