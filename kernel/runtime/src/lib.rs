//! Runs plugins within their grants, and assembles a kernel.
