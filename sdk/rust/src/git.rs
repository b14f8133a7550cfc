//! The workspace's git repository. Needs `[git]` in the manifest; see [`GitCall`] for what each call does.

use papr_protocol::Result;
pub use papr_protocol::{GitCall, GitCommit, GitFile, GitStatus};
use serde::de::DeserializeOwned;

use crate::{exports::json, wit::git};

pub fn call<T: DeserializeOwned>(request: &GitCall) -> Result<T> {
    Ok(serde_json::from_str(&git::call(&json(request))?)?)
}

/// The branch, and the files among `paths` (none: all) that differ from HEAD.
pub fn status(paths: &[String]) -> Result<GitStatus> {
    call(&GitCall::Status { paths: paths.to_vec() })
}
