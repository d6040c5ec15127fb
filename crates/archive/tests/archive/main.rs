//! Imports and exports on a simulated disk, with archives made by another implementation of tar.

mod common;
mod damage;
mod image_archives;
mod images;
mod names;
mod other_readers;
mod round_trip;
