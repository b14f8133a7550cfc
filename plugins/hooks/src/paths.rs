//! The files that a call names, as the file tools will resolve them.

use std::collections::BTreeSet;

use papr::{fs, prelude::*};

// The tool's own parser, so that a guard sees just the files that a patch changes.
#[path = "../../files/src/blocks.rs"]
mod blocks;

pub fn named(event: &Hook) -> BTreeSet<String> {
    let (Hook::BeforeTool { name, arguments } | Hook::AfterTool { name, arguments, .. }) = event
    else {
        return BTreeSet::new();
    };
    if name != "patch" {
        return arguments["path"].as_str().map(resolved).into_iter().collect();
    }
    let edits = arguments["edits"].as_array().into_iter().flatten();
    // Text that does not parse changes no file.
    let blocks = blocks::parse(arguments["text"].as_str().unwrap_or_default()).unwrap_or_default();
    let listed = edits.filter_map(|edit| edit["path"].as_str());
    listed.chain(blocks.iter().map(|(path, _)| path.as_str())).map(resolved).collect()
}

/// With no link, `.` or `..`, and relative where it is in the workspace.
fn resolved(path: &str) -> String {
    let found = fs::stat(path).and_then(|found| match found {
        Some(found) => Ok(found.path),
        None => fs::read_part(path, 0, 0).map(|file| file.path),
    });
    // For a file that is missing or out of our reach, only the error has the real path.
    found.unwrap_or_else(|error| {
        let parts = match error.kind {
            ErrorKind::NotFound => error.message.rsplit_once(": "),
            ErrorKind::Denied => error.message.split_once(": "),
            _ => None,
        };
        parts.map_or(path, |(real, _)| real).into()
    })
}
