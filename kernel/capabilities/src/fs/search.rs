//! Searches the files of a walk for a pattern. The same files give the same result, however the threads ran.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{
    BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkContextKind, SinkMatch,
};
use ignore::WalkState;
use papr_protocol::{Error, Result};
use papr_sandbox::secrets::is_secret_file;
use parking_lot::RwLock;

use super::{
    Findings, Grant, Hits, INLINE_BYTES, Kind, Line, MAX_BYTES, Query, off_thread,
    path::{self, shown},
    policy::{Access, admit},
    walk::Walker,
};
use crate::Scope;

/// The most bytes that are kept of one line.
const WINDOW: usize = 300;

/// Skips binary files, and secret ones unless the root is one and the user agrees. A binary root is an error.
pub async fn search(scope: &Scope, grant: &Grant, query: Query) -> Result<Findings> {
    let matcher = RegexMatcherBuilder::new()
        .fixed_strings(query.literal)
        .case_insensitive(!query.case_sensitive)
        .multi_line(true)
        .crlf(true)
        .build(&query.pattern)
        .map_err(Error::invalid)?;
    let root = admit(scope, grant, &query.tree.root, Access::Read).await?;
    let walker = Walker::new(scope, root, &query.tree)?;
    let places = scope.places.clone();
    off_thread(move |abandoned| {
        let base =
            walker.root.parent().filter(|_| walker.kind != Kind::Folder).unwrap_or(&walker.root);
        let folder = path::open_folder(base).map_err(|error| Error::io(base, error))?;
        let first = RwLock::new(First { limit: query.tree.limit.into(), ..First::default() });
        let binary_root = AtomicBool::new(false);
        walker.run(abandoned, || {
            let mut scanner = Scanner::new(&query, matcher.clone(), abandoned);
            let (first, folder, walker, binary_root) = (&first, &folder, &walker, &binary_root);
            move |path: &Path, kind| {
                if first.read().is_past(path) {
                    return WalkState::Skip;
                }
                if kind == Kind::File
                    && let Ok(below) = path.strip_prefix(base)
                    && let Ok(found) =
                        path::open_at(folder, below, path::READ).and_then(|file| scanner.scan(file))
                {
                    let is_root = walker.kind == Kind::File;
                    if is_root && found.binary {
                        binary_root.store(true, Ordering::Relaxed);
                    } else if found.matches > 0 && (is_root || !is_secret_file(path)) {
                        first.write().add(path, found);
                    }
                }
                WalkState::Continue
            }
        });
        if binary_root.into_inner() {
            let why =
                "it holds a NUL byte, so it was skipped as binary. Use `grep -a` in the shell";
            return Err(Error::failed(why).about(shown(&places, &walker.root)));
        }
        Ok(first.into_inner().finish(query.context_lines.into(), |path| shown(&places, path)))
    })
    .await
}

/// The files with the earliest paths, as many as it takes to pass the limit.
#[derive(Default)]
struct First {
    files: BTreeMap<PathBuf, Found>,
    matches: u64,
    limit: u64,
}

impl First {
    fn is_past(&self, path: &Path) -> bool {
        self.matches > self.limit
            && self.files.last_key_value().is_some_and(|(last, _)| path > last.as_path())
    }

    fn add(&mut self, path: &Path, found: Found) {
        self.matches += found.matches;
        self.files.insert(path.into(), found);
        while let Some(last) = self.files.last_entry()
            && self.matches - last.get().matches > self.limit
        {
            self.matches -= last.remove().matches;
        }
    }

    fn finish(self, context: u64, shown: impl Fn(&Path) -> String) -> Findings {
        let mut room = self.limit;
        let mut files = Vec::new();
        for (path, Found { mut lines, matches, more, .. }) in self.files {
            let kept = matches.min(room);
            room -= kept;
            let Some(last) = lines.iter().filter(|line| line.matched).take(kept as usize).last()
            else {
                break;
            };
            let last = last.number;
            let beyond =
                |line: &Line| line.number > last && (line.matched || line.number > last + context);
            lines.truncate(lines.iter().position(beyond).unwrap_or(lines.len()));
            files.push(Hits { path: shown(&path), lines, more: more + matches - kept });
        }
        Findings { files, cut: self.matches > self.limit }
    }
}

#[derive(Default)]
struct Found {
    lines: Vec<Line>,
    /// Among `lines`.
    matches: u64,
    more: u64,
    binary: bool,
}

/// One thread's means of searching a file.
struct Scanner<'a> {
    searcher: Searcher,
    matcher: RegexMatcher,
    buffer: Vec<u8>,
    per_file: u64,
    abandoned: &'a AtomicBool,
}

impl<'a> Scanner<'a> {
    fn new(query: &Query, matcher: RegexMatcher, abandoned: &'a AtomicBool) -> Self {
        let searcher = SearcherBuilder::new()
            .line_terminator(LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_BYTES as usize))
            .before_context(query.context_lines as usize)
            .after_context(query.context_lines as usize)
            .build();
        let per_file = u64::from(query.per_file).min(u64::from(query.tree.limit) + 1);
        Self { searcher, matcher, buffer: vec![0; INLINE_BYTES as usize], per_file, abandoned }
    }

    fn scan(&mut self, file: File) -> io::Result<Found> {
        let mut file = Abandonable { file, abandoned: self.abandoned };
        let mut filled = 0;
        while let count @ 1.. = file.read(&mut self.buffer[filled..])? {
            filled += count;
        }
        let whole = filled < self.buffer.len();
        let (start, mut found) = (&mut self.buffer[..filled], Found::default());
        // Lines may end in CR alone. In UTF-16, that byte can be half of something else.
        if whole && memchr::memchr(b'\n', start).is_none() && !matches!(start, [0xFE | 0xFF, ..]) {
            start.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        let sink = Collector { found: &mut found, matcher: &self.matcher, per_file: self.per_file };
        // Nearly every file fits the buffer, and is searched where it lies.
        if whole {
            self.searcher.search_slice(&self.matcher, start, sink)?;
        } else {
            self.searcher.search_reader(&self.matcher, (&*start).chain(file), sink)?;
        }
        Ok(found)
    }
}

struct Abandonable<'a> {
    file: File,
    abandoned: &'a AtomicBool,
}

impl Read for Abandonable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.abandoned.load(Ordering::Relaxed) { Ok(0) } else { self.file.read(buffer) }
    }
}

struct Collector<'a> {
    found: &'a mut Found,
    matcher: &'a RegexMatcher,
    per_file: u64,
}

impl Collector<'_> {
    fn keep(&mut self, number: Option<u64>, line: &[u8], matched: bool) {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let at = self.matcher.find(line).ok().flatten().map_or(0, |found| found.start());
        self.found.lines.push(Line {
            number: number.unwrap_or(0),
            text: window(line, at),
            matched,
        });
    }
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        if self.found.matches < self.per_file {
            self.found.matches += 1;
            self.keep(line.line_number(), line.bytes(), true);
        } else {
            self.found.more += 1;
        }
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.found.binary = true;
        Ok(false)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        let follows_last = self.found.more == 0 && *line.kind() == SinkContextKind::After;
        if self.found.matches < self.per_file || follows_last {
            self.keep(line.line_number(), line.bytes(), false);
        }
        Ok(true)
    }
}

/// The part of a line round the byte `at`, cut between characters.
fn window(line: &[u8], at: usize) -> String {
    let start = at.saturating_sub(WINDOW / 3).min(line.len().saturating_sub(WINDOW));
    let boundary = |from: usize| {
        let continuation = line.iter().skip(from).take(3).take_while(|byte| *byte & 0xC0 == 0x80);
        (from + if from == 0 { 0 } else { continuation.count() }).min(line.len())
    };
    let (start, end) = (boundary(start), boundary(start + WINDOW));
    let mark = |cut| if cut { "…" } else { "" };
    format!(
        "{}{}{}",
        mark(start > 0),
        String::from_utf8_lossy(&line[start..end]),
        mark(end < line.len())
    )
}
