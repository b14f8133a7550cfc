//! A unified diff with line numbers.

use crate::text::*;

pub fn lines(diff: &str) -> Vec<Line> {
    let several_files = diff.matches("\n+++ ").count() > 1;
    let mut lines = Vec::new();
    // The next line's number and how many are left in the hunk, in the old file and the new.
    let (mut old, mut new, mut first_hunk) = ((0, 0), (0, 0), true);
    for text in diff.lines() {
        if old.1 + new.1 > 0 && !text.starts_with('\\') {
            let (sign, rest) = text.split_at_checked(1).unwrap_or((" ", text));
            let (number, style) = match sign {
                "-" => (old.0, RED),
                "+" => (new.0, GREEN),
                _ => (new.0, PLAIN),
            };
            lines
                .push(Line::new(DIM, format!("{number:>4} ")).and(style, format!("{sign} {rest}")));
            for (side, absent) in [(&mut old, "+"), (&mut new, "-")] {
                if sign != absent {
                    *side = (side.0 + 1, side.1 - side.1.min(1));
                }
            }
        } else if let Some(path) = text.strip_prefix("+++ ") {
            lines.extend(
                several_files.then(|| Line::new(BOLD, path.strip_prefix("b/").unwrap_or(path))),
            );
            first_hunk = true;
        } else if let Some(sides) = hunk(text) {
            (old, new) = sides;
            lines.extend((!std::mem::take(&mut first_hunk)).then(|| Line::new(DIM, "   ⋮")));
        } else if !text.starts_with("--- ") {
            lines.push(Line::new(DIM, text));
        }
    }
    lines
}

fn hunk(header: &str) -> Option<((u64, u64), (u64, u64))> {
    let side = |text: &str| {
        let (start, count) = text.split_once(',').unwrap_or((text, "1"));
        Some((start.parse::<u32>().ok()?.into(), count.parse::<u32>().ok()?.into()))
    };
    let (old, new) = header.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    side(old).zip(side(new))
}
