//! Sessions, the turn loop, approvals and the log.
