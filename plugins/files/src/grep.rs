//! The `grep` tool.

use std::fmt::Write;

use papr::{fs, prelude::*};

use crate::{
    PAGE_BYTES, counted,
    find::{has_capital, tree},
    output,
};

/// Search file contents, line by line. Gives path:line:text. Skips ignored, binary and secret files.
#[derive(Deserialize, JsonSchema)]
pub struct Grep {
    /// A regex, as in ripgrep.
    query: String,
    /// A file or folder. Default: the workspace.
    path: Option<String>,
    /// Only these files, such as *.{ts,tsx} or !tests/**.
    glob: Option<String>,
    #[serde(default)]
    literal: bool,
    /// Default: only if the query has a capital.
    case_sensitive: Option<bool>,
    #[serde(default)]
    context_lines: u32,
    /// Default 80.
    max_results: Option<u32>,
    /// Default 20.
    max_matches_per_file: Option<u32>,
    #[serde(default)]
    include_ignored: bool,
}

pub fn grep(args: Grep) -> Result<ToolOutput> {
    if args.query.is_empty() {
        return Err(Error::invalid("`query` is empty. To find files by name, use glob"));
    }
    let limit = args.max_results.filter(|limit| *limit > 0).unwrap_or(80).min(2000);
    let mut query = fs::Query {
        tree: fs::Tree { ignored: args.include_ignored, limit, ..tree(args.path, args.glob) },
        case_sensitive: args.case_sensitive.unwrap_or_else(|| has_capital(&args.query)),
        pattern: args.query,
        literal: args.literal,
        context_lines: args.context_lines.min(50),
        per_file: args.max_matches_per_file.filter(|limit| *limit > 0).unwrap_or(20),
    };
    if query.pattern.contains('\n') {
        return Err(Error::invalid(
            "`query` has a line break, but lines are searched one by one. Use context_lines",
        ));
    }
    let mut page = String::new();
    let findings = match fs::search(&query) {
        Err(error) if error.kind == ErrorKind::Invalid && !query.literal => {
            let why =
                error.message.lines().last().unwrap_or_default().trim_start_matches("error: ");
            _ = writeln!(
                page,
                "[The query is not a valid regex ({why}), so it was searched as plain text.]"
            );
            query.literal = true;
            fs::search(&query)?
        }
        findings => findings?,
    };

    let (mut matches, mut files, mut cut) = (0, 0, findings.cut);
    'files: for fs::Hits { path, lines, more } in &findings.files {
        files += 1;
        let mut next = 0;
        for fs::Line { number, text, matched } in lines {
            if page.len() > PAGE_BYTES {
                cut = true;
                break 'files;
            }
            if query.context_lines > 0 && *number != next && (files > 1 || next > 0) {
                page += "--\n";
            }
            let sign = if *matched { ':' } else { '-' };
            _ = writeln!(page, "{path}{sign}{number}{sign}{text}");
            matches += usize::from(*matched);
            next = number + 1;
        }
        if *more > 0 {
            _ = writeln!(page, "[{more} more in {path}. Raise max_matches_per_file to see them.]");
        }
    }
    let summary =
        format!("{} in {}", counted(matches, "match", "matches"), counted(files, "file", "files"));
    if cut {
        _ = writeln!(
            page,
            "[Stopped after {summary}. Narrow the query, path or glob, or raise max_results.]"
        );
    } else if matches == 0 {
        page += if args.include_ignored {
            "No matches."
        } else {
            "No matches. Set include_ignored to search ignored files too."
        };
    }
    Ok(output(page, summary))
}
