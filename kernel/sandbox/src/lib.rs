//! Confines child processes, and judges what a command risks.
