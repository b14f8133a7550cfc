//! The papr program.
