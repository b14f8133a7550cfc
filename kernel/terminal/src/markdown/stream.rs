//! A reply as it streams. What can no longer change is rendered once and let go; only the rest is rendered again.

use pulldown_cmark::{CodeBlockKind, Event, Tag};

use super::{Code, follows_blank, line_start, parser, render};
use crate::text::Line;

/// A longer paragraph is let go in pieces.
const PARAGRAPH_BYTES: usize = 2000;

#[derive(Default)]
pub struct Stream {
    /// The reply so far.
    pub text: String,
    /// How much of it has been let go.
    done: usize,
    /// The rest goes on from the last line, with no blank one between.
    joined: bool,
    fence: Option<Fence>,
}

/// An open block of code, whose lines are final as soon as they end.
struct Fence {
    marks: String,
    indent: usize,
    code: Code,
}

impl Stream {
    pub fn has_shown_any(&self) -> bool {
        self.done > 0
    }

    /// Adds to `out` the lines that have become final.
    pub fn advance(&mut self, width: usize, out: &mut Vec<Line>) {
        while self.code_line(out).or_else(|| self.blocks(width, out)).is_some() {}
    }

    /// The lines that may still change.
    pub fn tail(&self, width: usize) -> Vec<Line> {
        let rest = &self.text[self.done..];
        let lines = match &self.fence {
            Some(fence) if fence.marks.starts_with(rest.trim()) => Vec::new(),
            Some(_) => vec![Code::Plain.line(rest)],
            None => render(rest, width),
        };
        let blank = (!self.joined && !lines.is_empty()).then(Line::default);
        blank.into_iter().chain(lines).collect()
    }

    pub fn finish(mut self, width: usize, out: &mut Vec<Line>) {
        if !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        self.advance(width, out);
        out.extend(self.tail(width));
    }

    fn let_go(&mut self, bytes: usize, lines: Vec<Line>, out: &mut Vec<Line>) {
        if !self.joined && !lines.is_empty() {
            out.push(Line::default());
        }
        out.extend(lines);
        self.done += bytes;
    }

    fn code_line(&mut self, out: &mut Vec<Line>) -> Option<()> {
        let fence = self.fence.as_mut()?;
        let (line, _) = self.text[self.done..].split_once('\n')?;
        let (bytes, bare) = (line.len() + 1, line.trim_start_matches(' '));
        let indent = line.len() - bare.len();
        let closes = indent < 4
            && bare.starts_with(&fence.marks)
            && bare.trim_end().chars().all(|c| fence.marks.starts_with(c));
        let shown = (!closes)
            .then(|| fence.code.line(line[indent.min(fence.indent)..].trim_end_matches('\r')));
        self.let_go(bytes, Vec::from_iter(shown), out);
        self.joined = !closes;
        self.fence.take_if(|_| closes);
        Some(())
    }

    /// Lets go of all before the last block, or the last item of a list.
    fn blocks(&mut self, width: usize, out: &mut Vec<Line>) -> Option<()> {
        let rest = self.fence.is_none().then(|| &self.text[self.done..])?;
        // An unfinished line may yet turn out to be anything.
        let whole = &rest[..line_start(rest, rest.len())];
        let (mut depth, mut last) = (0, None);
        for (event, range) in parser(whole).into_offset_iter() {
            match event {
                Event::Start(tag) => {
                    let is_next_item = depth == 1
                        && tag == Tag::Item
                        && last.as_ref().is_some_and(|(at, _)| *at < range.start);
                    if depth == 0 || is_next_item {
                        last = Some((range.start, tag));
                    }
                    depth += 1;
                }
                Event::End(_) => depth -= 1,
                _ => {}
            }
        }
        let (at, tag) = last.unwrap_or((0, Tag::Paragraph));
        let (cut, joined) = match (line_start(whole, at), tag) {
            (0, Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                let mark = whole[at..].chars().next()?;
                let marks = whole[at..].chars().take_while(|c| *c == mark).collect();
                self.fence = Some(Fence { marks, indent: at, code: Code::new(&info) });
                self.done += whole.find('\n')? + 1;
                return Some(());
            }
            (0, Tag::Paragraph) if rest.len() > PARAGRAPH_BYTES => {
                let end = rest.rfind('\n').or_else(|| rest.rfind(' '))? + 1;
                (end, !follows_blank(rest, end))
            }
            (0, _) => return None,
            (cut, tag) => (cut, tag == Tag::Item && !follows_blank(whole, at)),
        };
        let lines = render(&rest[..cut], width);
        self.let_go(cut, lines, out);
        self.joined = joined;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLOCKS: [&str; 10] = [
        "# Title",
        "Some **bold** and `code`, 汉字 and a [link](https://example.com)\nthat goes on.",
        "- one\n- two\n  - inner\n- three",
        "1. first\n\n2. second\n   ```py\n   x = 1\n   ```",
        "```rust\n/* a\n\nb */ fn main() {}\n```",
        "````\n```\ninner\n```\n````",
        "| a | b |\n|---|--:|\n| one | 2 |\n| three | 44 |",
        "> quoted\n>\n> again",
        "---",
        "Underlined\n===",
    ];

    fn texts(lines: &[Line]) -> Vec<String> {
        lines.iter().map(|line| line.text().trim_end().to_owned()).collect()
    }

    #[test]
    fn a_reply_looks_the_same_however_it_is_split() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..60 {
            let mut blocks = BLOCKS;
            random.shuffle(&mut blocks);
            let source = blocks[..5].join("\n\n");
            let (mut stream, mut lines) = (Stream::default(), Vec::new());
            for character in source.chars() {
                stream.text.push(character);
                if random.usize(..6) == 0 {
                    stream.advance(30, &mut lines);
                    stream.tail(30);
                }
            }
            stream.finish(30, &mut lines);
            assert_eq!(texts(&lines[1..]), texts(&render(&source, 30)), "{source}");
        }
    }

    #[test]
    fn the_tail_stays_short_in_long_code_lists_and_paragraphs() {
        for (start, piece) in [("```\n", "code\n"), ("", "- item\n"), ("", "word "), ("", "line\n")]
        {
            let mut stream = Stream { text: start.into(), ..Stream::default() };
            for _ in 0..200 {
                stream.text += &piece.repeat(20);
                stream.advance(80, &mut Vec::new());
                assert!(stream.text.len() - stream.done <= PARAGRAPH_BYTES, "{piece}");
            }
        }
    }

    #[test]
    fn a_table_wraps_its_cells_and_becomes_lists_when_there_is_no_room() {
        let source = "| Name | Use |\n|---|---|\n| cap | keeps the rain off |";
        assert_eq!(
            texts(&render(source, 17)),
            ["Name │ Use", "─────┼───────────", "cap  │ keeps the", "     │ rain off"]
        );
        assert_eq!(
            texts(&render(source, 12)),
            ["• Name: cap", "  Use: keeps", "  the rain", "  off"]
        );
    }
}
