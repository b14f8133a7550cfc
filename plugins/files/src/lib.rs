//! The file tools: `read`, `write`, `edit`, `patch`, `grep`, `glob` and `list`.

mod blocks;
mod change;
mod diff;
mod find;
mod grep;
mod loose;
mod paths;
mod read;
mod replace;
mod text;

use papr::prelude::*;

/// The most that a tool says, which keeps it under the point where the kernel would cut the middle out.
const PAGE_BYTES: usize = 45_000;

const WRITING_MODES: &[Mode] = &[Mode::Agent, Mode::App];

/// "1 line", "2 lines".
fn counted(count: impl TryInto<u64>, one: &str, many: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {one}"),
        count => format!("{count} {many}"),
    }
}

/// An answer for the model, and one line on it for hosts.
fn output(text: String, summary: String) -> ToolOutput {
    ToolOutput::from(text).with_details(json!({ "summary": summary }))
}

pub fn plugin() -> Plugin {
    Plugin::new()
        .tool(Tool::new("read", read::read).read_only())
        .tool(Tool::new("write", change::write).modes(WRITING_MODES))
        .tool(Tool::new("edit", change::edit).modes(WRITING_MODES))
        .tool(Tool::new("patch", change::patch).modes(WRITING_MODES))
        .tool(Tool::new("grep", grep::grep).read_only())
        .tool(Tool::new("glob", find::glob).read_only())
        .tool(Tool::new("list", find::list).read_only())
        .method("paths", paths::paths)
}

papr::export!(plugin());
