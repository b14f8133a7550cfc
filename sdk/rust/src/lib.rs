//! Write Papr plugins in Rust.
