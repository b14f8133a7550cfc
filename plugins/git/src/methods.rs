//! The repository as data, for hosts that show it. They change it through the tool.

use papr::{
    git::{self, GitCall, GitCommit, GitStatus},
    prelude::*,
};

const COMMITS: usize = 200;

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Query {
    paths: Vec<String>,
    target: Option<String>,
    staged: bool,
}

pub fn status(query: Query) -> Result<GitStatus> {
    git::status(&query.paths)
}

pub fn diff(Query { paths, target, staged }: Query) -> Result<String> {
    git::call(&GitCall::Diff { target, staged, paths })
}

pub fn log(Query { paths, target, .. }: Query) -> Result<Vec<GitCommit>> {
    git::call(&GitCall::Log { target, paths, limit: COMMITS })
}

pub fn branches(_: Query) -> Result<Vec<String>> {
    git::call(&GitCall::Branches)
}
