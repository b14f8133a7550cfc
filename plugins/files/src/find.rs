//! The `glob` and `list` tools.

use std::fmt::Write;

use papr::{fs, prelude::*};

use crate::{PAGE_BYTES, counted, output};

const LIST_ENTRIES: u32 = 400;

/// Find files by name. Skips ignored files.
#[derive(Deserialize, JsonSchema)]
pub struct Glob {
    /// Such as src/**/*.rs. With no slash, it matches at any depth.
    query: String,
    path: Option<String>,
    case_sensitive: Option<bool>,
    /// Default 120.
    max_results: Option<u32>,
    #[serde(default)]
    include_ignored: bool,
}

/// List a folder's files and subfolders.
#[derive(Deserialize, JsonSchema)]
pub struct List {
    path: Option<String>,
    /// Default 2.
    max_depth: Option<u32>,
}

pub fn glob(args: Glob) -> Result<ToolOutput> {
    if args.query.is_empty() {
        return Err(Error::invalid("`query` is empty. Give a pattern such as *.rs, or use list"));
    }
    let mut tree = tree(args.path, Some(args.query));
    tree.case_sensitive = args.case_sensitive.unwrap_or(tree.case_sensitive);
    tree.limit = args.max_results.filter(|limit| *limit > 0).unwrap_or(120).min(5000);
    tree.ignored = args.include_ignored;
    let listing = fs::walk(&tree)?;
    let summary = counted(listing.entries.len() as u64 + listing.more, "file", "files");
    let page = match page(&listing, "Narrow the query, or raise max_results") {
        page if !page.is_empty() => page,
        _ if args.include_ignored => "No files match.".into(),
        _ => "No files match. Set include_ignored to look among ignored files too.".into(),
    };
    Ok(output(page, summary))
}

pub fn list(args: List) -> Result<ToolOutput> {
    let wanted = args.max_depth.unwrap_or(2).clamp(1, 6);
    let tree = |depth| fs::Tree {
        max_depth: Some(depth),
        limit: LIST_ENTRIES,
        ..tree(args.path.clone(), None)
    };
    // All of the upper levels say more than the start of the lower ones.
    let (mut depth, mut listing) = (wanted, fs::walk(&tree(wanted))?);
    while listing.more > 0 && depth > 1 {
        depth -= 1;
        listing = fs::walk(&tree(depth))?;
    }
    let mut page = page(&listing, "Use glob to find what you need");
    if depth < wanted {
        _ = writeln!(page, "[Only to depth {depth}: there is too much below. List a subfolder.]");
    }
    // Outside the workspace, a second walk would ask the user a second time.
    if listing.more == 0 && !listing.entries.iter().any(|entry| entry.path.starts_with('/')) {
        let all = fs::walk(&fs::Tree { ignored: true, ..tree(1) })?.entries;
        let ignored = all
            .iter()
            .filter(|entry| !listing.entries.iter().any(|listed| listed.path == entry.path));
        let ignored: Vec<_> = ignored.take(30).map(name).collect();
        if !ignored.is_empty() {
            _ = writeln!(page, "[Ignored: {}]", ignored.join(", "));
        }
    }
    if page.is_empty() {
        page += "The folder is empty.";
    }
    Ok(output(page, counted(listing.entries.len() as u64 + listing.more, "entry", "entries")))
}

fn name(entry: &fs::Entry) -> String {
    let mark = match entry.kind {
        fs::Kind::Folder => "/",
        fs::Kind::Link => " (link)",
        fs::Kind::File | fs::Kind::Other => "",
    };
    format!("{}{mark}", entry.path)
}

fn page(listing: &fs::Listing, advice: &str) -> String {
    let (mut page, mut more) = (String::new(), listing.more);
    for entry in &listing.entries {
        if page.len() > PAGE_BYTES {
            more += 1;
        } else {
            _ = writeln!(page, "{}", name(entry));
        }
    }
    if more > 0 {
        _ = writeln!(page, "[{more} more. {advice}.]");
    }
    page
}

/// The tree for a path and a glob as models write them: either may be blank, and the glob may start as a path does.
pub fn tree(path: Option<String>, glob: Option<String>) -> fs::Tree {
    let mut root = path.filter(|path| !path.is_empty()).unwrap_or_else(|| ".".into());
    let mut glob = glob.filter(|glob| !glob.is_empty());
    if let Some(pattern) = glob
        .as_mut()
        .filter(|glob| ["/", "./", "../", "~/"].iter().any(|start| glob.starts_with(start)))
    {
        let plain = pattern.find(['*', '?', '[', '{']).unwrap_or(pattern.len());
        let (folder, rest) = pattern.split_at(pattern[..plain].rfind('/').unwrap_or(0));
        if folder.starts_with('.') {
            root = format!("{root}/{folder}");
        } else if !folder.is_empty() {
            root = folder.into();
        }
        *pattern = rest.into();
    }
    fs::Tree {
        case_sensitive: glob.as_deref().is_some_and(has_capital),
        glob,
        ..fs::Tree::at(root)
    }
}

/// An escape such as `\W` does not count.
pub fn has_capital(pattern: &str) -> bool {
    let before = std::iter::once(' ').chain(pattern.chars());
    before.zip(pattern.chars()).any(|(before, letter)| letter.is_uppercase() && before != '\\')
}
