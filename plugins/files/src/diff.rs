//! Line diffs, as unified hunks.

use std::{
    fmt::Write,
    time::{Duration, Instant},
};

use memchr::{memchr_iter, memrchr_iter};
use similar::{
    DiffOp, DiffTag,
    algorithms::{Capture, Compact, Replace, myers},
};

use crate::text::{count_newlines, lines};

const CONTEXT: usize = 3;

/// Past this, the rest counts as replaced: the diff is then longer than it could be, but still right.
const PATIENCE: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct Diff {
    pub hunks: String,
    pub added: usize,
    pub removed: usize,
}

pub fn compare(old: &[&[u8]], new: &[&[u8]]) -> Vec<DiffOp> {
    let deadline = (old.len() + new.len() > 500).then(|| Instant::now() + PATIENCE);
    // Naming the algorithm keeps the library's others out of the component.
    let mut ops = Compact::new(Replace::new(Capture::new()), old, new);
    let Ok(()) = myers::diff_deadline(&mut ops, old, 0..old.len(), new, 0..new.len(), deadline);
    let ops = ops.into_inner().into_inner().into_ops();
    let gave_up = deadline.is_some_and(|deadline| Instant::now() >= deadline);
    if gave_up && old.len() == new.len() { line_by_line(old, new) } else { ops }
}

/// Exact for the usual cause of a huge diff: a replacement within lines, all over the file.
fn line_by_line(old: &[&[u8]], new: &[&[u8]]) -> Vec<DiffOp> {
    let same: Vec<_> = old.iter().zip(new).map(|(old, new)| old == new).collect();
    let mut next = 0;
    let runs = same.chunk_by(PartialEq::eq).map(|run| {
        let (at, len) = (next, run.len());
        next += len;
        if run[0] {
            DiffOp::Equal { old_index: at, new_index: at, len }
        } else {
            DiffOp::Replace { old_index: at, old_len: len, new_index: at, new_len: len }
        }
    });
    runs.collect()
}

pub fn diff(old: &[u8], new: &[u8]) -> Diff {
    // Only the changed stretch and its context are split into lines, so a small edit to a large file stays cheap.
    let head = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let tail =
        old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(a, b)| a == b).count();
    let start = memrchr_iter(b'\n', &old[..head]).nth(CONTEXT).map_or(0, |at| at + 1);
    let after =
        memchr_iter(b'\n', &old[old.len() - tail..]).nth(CONTEXT).map_or(0, |at| tail - at - 1);
    let skipped = count_newlines(&old[..start]);
    let old: Vec<_> = lines(&old[start..old.len() - after]).collect();
    let new: Vec<_> = lines(&new[start..new.len() - after]).collect();

    let mut diff = Diff::default();
    let (mut old_line, mut new_line) = (skipped, skipped);
    let mut old_end = 0;
    for hunk in similar::group_diff_ops(compare(&old, &new), CONTEXT) {
        // Lines between hunks are the same on both sides. A hunk opens with context unless it opens the file.
        let between = hunk
            .first()
            .filter(|op| op.tag() == DiffTag::Equal)
            .map_or(0, |op| op.old_range().start - old_end);
        let old_count: usize = hunk.iter().map(|op| op.old_range().len()).sum();
        let new_count: usize = hunk.iter().map(|op| op.new_range().len()).sum();
        let place = |line: usize, count: usize| {
            format!("{},{count}", line + between + usize::from(count > 0))
        };
        _ = writeln!(
            diff.hunks,
            "@@ -{} +{} @@",
            place(old_line, old_count),
            place(new_line, new_count)
        );
        old_end += between + old_count;
        old_line += between + old_count;
        new_line += between + new_count;
        for (tag, from, to) in hunk.iter().map(DiffOp::as_tag_tuple) {
            if tag == DiffTag::Equal {
                diff.push(' ', &old[from]);
            } else {
                diff.removed += from.len();
                diff.added += to.len();
                diff.push('-', &old[from]);
                diff.push('+', &new[to]);
            }
        }
    }
    diff
}

impl Diff {
    fn push(&mut self, sign: char, lines: &[&[u8]]) {
        for line in lines {
            self.hunks.push(sign);
            self.hunks += &String::from_utf8_lossy(line);
            if !line.ends_with(b"\n") {
                self.hunks += "\n\\ No newline at end of file\n";
            }
        }
    }

    /// Enough for the model to see that the change landed where it meant.
    pub fn short(&self, max_lines: usize) -> String {
        let mut lines = self.hunks.lines();
        let mut short = String::new();
        for line in lines.by_ref().take(max_lines) {
            let kept = &line[..line.floor_char_boundary(200)];
            _ = writeln!(short, "{kept}{}", if kept.len() < line.len() { "…" } else { "" });
        }
        if let rest @ 1.. = lines.count() {
            _ = writeln!(short, "[{rest} more lines of diff]");
        }
        short
    }
}
