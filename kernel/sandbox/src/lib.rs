//! Confines child processes, and judges what a command risks.

pub mod risk;
pub mod secrets;
