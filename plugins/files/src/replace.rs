//! Finds a search text and replaces it, leaving every other byte as it was.
//!
//! Matching is done on a view in which every line ends in LF. Each change is then carried back to the real bytes.

use std::{borrow::Cow, ops::Range};

use memchr::{memchr, memchr_iter, memmem, memrchr};
use papr::prelude::*;
use similar::{DiffOp, DiffTag};

use crate::{
    counted,
    diff::compare,
    loose,
    text::{CONVERT, Encoding, Text, count_newlines, lines, push_numbered},
};

#[derive(Debug, Clone, Default)]
pub struct Replacement {
    pub search: String,
    pub replace: String,
    pub all: bool,
    /// Replace all, if there are just this many.
    pub expected: Option<usize>,
    /// The search text must start a line.
    pub whole_lines: bool,
}

#[derive(Debug, PartialEq)]
pub enum Matched {
    Exactly(usize),
    /// But for indentation and trailing spaces.
    Loosely,
}

/// `outdated`: the file has changed since the model read it, so a near match may not be the text that it means.
pub fn replace(text: &mut Text, edit: &Replacement, outdated: bool) -> Result<Matched> {
    let (search, replace) = (edit.search.replace("\r\n", "\n"), edit.replace.replace("\r\n", "\n"));
    let many = edit.all || edit.expected.is_some_and(|count| count > 1);
    if search.is_empty() || many && search.trim().is_empty() {
        return Err(Error::invalid(
            "`search` is empty or blank. Give the text to replace, or use write for a whole file",
        ));
    }
    if search == replace {
        return Err(Error::invalid(
            "`search` and `replace` are the same, so there is nothing to change",
        ));
    }
    text.admit(&search)?;
    text.admit(&replace)?;
    let (search, replace) = (search.as_bytes(), replace.as_bytes());
    let view = View::of(&text.body);
    let flat = &view.flat[..];
    let starts = occurrences(flat, search, edit.whole_lines, many);

    let (body, matched) = if starts.is_empty() {
        let found = loose::find(flat, search);
        if outdated {
            let closest = loose::closest(flat, search);
            return Err(Error::conflict(format!(
                "it has changed since you read it, and `search` is not in it exactly. Read it again.{closest}"
            )));
        }
        let fitted = match found[..] {
            [start] if !many => loose::fit(flat, start, search, replace),
            [_, _, ..] if !many => return Err(ambiguous(flat, &found, "but for whitespace, ", "")),
            _ => None,
        };
        let Some((range, replace)) = fitted else {
            return Err(Error::not_found(format!(
                "`search` is not in the file. Copy the text exactly, without line numbers.{}",
                loose::closest(flat, search)
            )));
        };
        (view.splice([range], &replace), Matched::Loosely)
    } else {
        if let Some(expected) = edit.expected.filter(|count| *count > 0 && *count != starts.len()) {
            return Err(ambiguous(
                flat,
                &starts,
                &format!("expected {expected}, but "),
                " Or correct expected_occurrences.",
            ));
        }
        if starts.len() > 1 && !many {
            return Err(ambiguous(flat, &starts, "", " Or set replace_all."));
        }
        // In Shift-JIS and GBK, a character's second byte can look like ASCII.
        let splits = |start: &usize| {
            search[0] >= b'0' && flat[..*start].last().is_some_and(|byte| !byte.is_ascii())
        };
        if text.encoding == Encoding::Unknown && starts.iter().any(splits) {
            return Err(Error::invalid(format!(
                "{CONVERT}, and the match may begin inside a character. Start `search` elsewhere"
            )));
        }
        let size = flat.len() as u64
            + starts.len() as u64 * replace.len().saturating_sub(search.len()) as u64;
        if size > papr::fs::MAX_BYTES {
            return Err(Error::too_large(format!(
                "the edit would make it {size} bytes. Narrow `search`"
            )));
        }
        let ranges = starts.iter().map(|start| *start..start + search.len());
        (view.splice(ranges, replace), Matched::Exactly(starts.len()))
    };
    text.body = body;
    Ok(matched)
}

/// Where one match is wanted, a second that overlaps it is enough to make it ambiguous.
fn occurrences(flat: &[u8], search: &[u8], whole_lines: bool, many: bool) -> Vec<usize> {
    let finder = memmem::Finder::new(search);
    let (mut starts, mut from) = (Vec::new(), 0);
    while let Some(start) = finder.find(&flat[from..]).map(|at| from + at) {
        let counts = !whole_lines || start == 0 || flat[start - 1] == b'\n';
        starts.extend(counts.then_some(start));
        from = start + if counts && (many || starts.len() > 1) { search.len() } else { 1 };
    }
    starts
}

fn ambiguous(flat: &[u8], starts: &[usize], lead: &str, other_way: &str) -> Error {
    let mut places = String::new();
    for start in starts.iter().take(10) {
        let line_start = memrchr(b'\n', &flat[..*start]).map_or(0, |at| at + 1);
        let line = lines(&flat[line_start..]).next().unwrap_or_default();
        push_numbered(&mut places, count_newlines(&flat[..*start]) + 1, line, 160);
    }
    let count = counted(starts.len(), "place", "places");
    Error::invalid(format!(
        "{lead}`search` matches {count}. Add lines round it to pick one.{other_way}\n{}{}",
        places.trim_end(),
        if starts.len() > 10 { "\n…" } else { "" }
    ))
}

struct View<'a> {
    body: &'a [u8],
    flat: Cow<'a, [u8]>,
    /// The offsets in `flat` of the newlines that lost a CR.
    crlf: Vec<usize>,
}

impl<'a> View<'a> {
    fn of(body: &'a [u8]) -> Self {
        let (mut flat, mut crlf, mut from) = (Vec::new(), Vec::new(), 0);
        for at in memmem::find_iter(body, "\r\n") {
            flat.extend_from_slice(&body[from..at]);
            crlf.push(flat.len());
            from = at + 1;
        }
        let flat =
            if crlf.is_empty() { body.into() } else { [&flat, &body[from..]].concat().into() };
        Self { body, flat, crlf }
    }

    fn real(&self, offset: usize) -> usize {
        offset + self.crlf.partition_point(|at| *at < offset)
    }

    /// The body with `new` in the place of each range of `flat`. The ranges hold the same text.
    fn splice(&self, ranges: impl IntoIterator<Item = Range<usize>>, new: &[u8]) -> Vec<u8> {
        let (mut body, mut done) = (Vec::with_capacity(self.body.len() + new.len()), 0);
        let mut parts = None;
        for range in ranges {
            for (part, new) in
                parts.get_or_insert_with(|| self.changed_parts(&self.flat[range.clone()], new))
            {
                let part = range.start + part.start..range.start + part.end;
                body.extend_from_slice(&self.body[done..self.real(part.start)]);
                done = self.real(part.end);
                self.push_with_local_endings(&mut body, part, new);
            }
        }
        body.extend_from_slice(&self.body[done..]);
        body
    }

    /// Lines that the edit only repeats are left out, so that each keeps the ending that it has.
    fn changed_parts<'n>(&self, old: &[u8], new: &'n [u8]) -> Vec<(Range<usize>, &'n [u8])> {
        if self.crlf.is_empty() {
            return vec![(0..old.len(), new)];
        }
        let (old_lines, new_lines): (Vec<_>, Vec<_>) = (lines(old).collect(), lines(new).collect());
        let length = |lines: &[&[u8]]| lines.iter().map(|line| line.len()).sum::<usize>();
        let (mut parts, mut old_at, mut new_at) = (Vec::new(), 0, 0);
        for (tag, from, to) in compare(&old_lines, &new_lines).iter().map(DiffOp::as_tag_tuple) {
            let (old_end, new_end) =
                (old_at + length(&old_lines[from]), new_at + length(&new_lines[to]));
            if tag != DiffTag::Equal {
                parts.push((old_at..old_end, &new[new_at..new_end]));
            }
            (old_at, new_at) = (old_end, new_end);
        }
        parts
    }

    /// Each new line ends as the old one in its place did, or else as the nearest does.
    fn push_with_local_endings(&self, body: &mut Vec<u8>, old: Range<usize>, new: &[u8]) {
        if self.crlf.is_empty() || !new.contains(&b'\n') {
            return body.extend_from_slice(new);
        }
        let mut replaced = memchr_iter(b'\n', &self.flat[old.clone()]).map(|at| old.start + at);
        let next = memchr(b'\n', &self.flat[old.start..]).map(|at| old.start + at);
        let mut nearest = next.or_else(|| memrchr(b'\n', &self.flat));
        for line in lines(new) {
            nearest = replaced.next().or(nearest);
            match line.strip_suffix(b"\n") {
                Some(text) if nearest.is_some_and(|at| self.crlf.binary_search(&at).is_ok()) => {
                    body.extend_from_slice(text);
                    body.extend_from_slice(b"\r\n");
                }
                _ => body.extend_from_slice(line),
            }
        }
    }
}

#[cfg(test)]
mod tests;
