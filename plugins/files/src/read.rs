//! The `read` tool.

use papr::{fs, prelude::*};

use crate::{
    PAGE_BYTES, counted, output,
    text::{CONVERT, Encoding, Text, count_lines, lines, push_numbered},
};

const PAGE_LINES: usize = 2000;
const LINE_BYTES: usize = 2000;

/// Read a text file, as lines of number, tab, text; or view an image. Long files come in pages.
#[derive(Deserialize, JsonSchema)]
pub struct Read {
    path: String,
    /// From 1.
    start_line: Option<usize>,
    /// Inclusive.
    end_line: Option<usize>,
    /// Read round this line, context_lines (20) each way.
    around_line: Option<usize>,
    context_lines: Option<usize>,
    max_bytes: Option<usize>,
}

pub fn read(args: Read) -> Result<ToolOutput> {
    let fs::Contents { path, mut bytes, size, .. } =
        fs::read_part(&args.path, 0, fs::MAX_BYTES).map_err(|error| explain(&args.path, error))?;
    if let Some(image) = papr::protocol::image(&path, &bytes, size) {
        let (part, summary) = image?;
        let mut output = output(summary.clone(), summary);
        output.content.push(part);
        return Ok(output);
    }
    let whole = bytes.len() as u64 >= size;
    if !whole {
        // Ending after a line also ends between characters, but UTF-16's newline has a second byte.
        let end = memchr::memrchr(b'\n', &bytes).map_or(bytes.len(), |at| at + 1);
        bytes.truncate(end + usize::from(bytes.starts_with(b"\xFF\xFE") && end % 2 == 1));
    }
    let text = Text::decode(bytes).map_err(|error| error.about(&path))?;
    let (mut page, range) = page(&args, &text.body, whole).map_err(|error| error.about(&path))?;
    if text.encoding == Encoding::Unknown {
        page += &format!(
            "[{CONVERT}. Bytes shown as \u{fffd} are unchanged on disk; leave them out of edits.]\n"
        );
    }
    Ok(output(page, format!("{path}: {range}")))
}

/// The lines asked for, or as many as fit, and which they are.
fn page(args: &Read, body: &[u8], whole: bool) -> Result<(String, String)> {
    let total = count_lines(body);
    if total == 0 {
        return Ok(("[The file is empty.]".into(), "empty".into()));
    }
    let reach = args.context_lines.unwrap_or(20);
    let start = args
        .start_line
        .or(args.around_line.map(|line| line.saturating_sub(reach)))
        .unwrap_or(1)
        .max(1);
    let end = args.end_line.or(args.around_line.map(|line| line.saturating_add(reach)));
    let end = end.filter(|end| *end > 0).unwrap_or(usize::MAX);
    if start > total {
        return Err(if whole {
            Error::invalid(format!("it has only {}", counted(total, "line", "lines")))
        } else {
            Error::too_large(format!(
                "only its first {} MB ({total} lines) can be read. Use grep, or `sed -n` or `tail` in the shell",
                fs::MAX_BYTES >> 20
            ))
        });
    }
    if end < start {
        return Err(Error::invalid(format!("end_line ({end}) is before start_line ({start})")));
    }
    let end = end.min(total);
    let room =
        args.max_bytes.filter(|bytes| *bytes > 0).map_or(PAGE_BYTES, |bytes| bytes.min(PAGE_BYTES));
    let line_bytes = if start == end { room } else { LINE_BYTES.min(room) };

    let (mut page, mut last) = (String::with_capacity(room.min(body.len() * 5 / 4)), start);
    for (number, line) in (start..=end).zip(lines(body).skip(start - 1)).take(PAGE_LINES) {
        let before = page.len();
        push_numbered(&mut page, number, line, line_bytes);
        if page.len() > room && number > start {
            page.truncate(before);
            break;
        }
        last = number;
    }
    let range = format!("lines {start}-{last} of {}{total}", if whole { "" } else { "over " });
    if last < total || !whole {
        page += &format!("[Showing {range}. Continue with start_line={}.]\n", last + 1);
    }
    Ok((page, range))
}

/// Adds the next move to the error of a file that could not be read.
pub fn explain(path: &str, error: Error) -> Error {
    let advice = match error.kind {
        ErrorKind::NotFound => match namesakes(path) {
            found if found.is_empty() => "Find it with glob or list".into(),
            found => format!("Did you mean {}?", found.join(" or ")),
        },
        ErrorKind::Invalid if error.message.contains("a folder") => "Use list".into(),
        ErrorKind::TooLarge => "Use a shell command, such as `sed`".into(),
        _ => return error,
    };
    Error { message: format!("{error}. {advice}"), ..error }
}

fn namesakes(path: &str) -> Vec<String> {
    let name =
        path.rsplit('/').next().filter(|name| !name.is_empty() && !name.starts_with(['!', '#']));
    let tree = |name: &str| fs::Tree {
        glob: Some(name.into()),
        case_sensitive: false,
        limit: 3,
        ..fs::Tree::at(".")
    };
    let found = name.and_then(|name| fs::walk(&tree(name)).ok());
    let entries = found.into_iter().flat_map(|found| found.entries);
    entries.filter(|entry| entry.kind == fs::Kind::File).map(|entry| entry.path).collect()
}
