//! Markdown as styled lines.

mod code;
mod emphasis;
mod stream;
mod table;

pub use code::extension;
use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
pub use stream::Stream;

use self::{code::Code, table::Table};
use crate::text::*;

/// Lists and quotes nested deeper than this are indented no further.
const MAX_INDENTS: usize = 8;

fn parser(source: &str) -> Parser<'_> {
    Parser::new_ext(
        source,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS,
    )
}

/// Only lines of code may be wider than `width`.
pub fn render(source: &str, width: usize) -> Vec<Line> {
    let mut page = Page { source, width, ..Page::default() };
    let mut events = parser(source).into_offset_iter();
    for (event, range) in &mut events {
        page.add(emphasis::or_text(event, source, &range), range.start);
    }
    // A link that uses one of these may have been shown already, without its address.
    let mut definitions: Vec<_> = events.reference_definitions().iter().collect();
    definitions.sort_by_key(|(_, definition)| definition.span.start);
    for (label, definition) in definitions {
        page.lines.push(Line::new(DIM, format!("[{label}]: {}", definition.dest)));
    }
    page.lines
}

fn line_start(source: &str, at: usize) -> usize {
    source[..at].rfind('\n').map_or(0, |end| end + 1)
}

/// Whether what starts at `at` opens its line, after a blank one.
fn follows_blank(source: &str, at: usize) -> bool {
    let margin = [' ', '\t', '>', '\r'];
    let before = source[..at].trim_end_matches(margin).strip_suffix('\n');
    before.is_some_and(|before| before.trim_end_matches(margin).ends_with('\n'))
}

#[derive(Default)]
struct Page<'a> {
    source: &'a str,
    width: usize,
    lines: Vec<Line>,
    line: Line,
    /// The style within each open tag.
    styles: Vec<Style>,
    /// For each open quote and list item: its mark until that is shown, and what stands before its other lines.
    margins: Vec<(Option<Line>, Line)>,
    /// Nothing was shown since the last blank line.
    spaced: bool,
    /// Each open link's address, and where its text starts in `line`.
    links: Vec<(String, usize)>,
    code: Option<(Code, String)>,
    table: Option<Table>,
}

impl Page<'_> {
    fn add(&mut self, event: Event<'_>, at: usize) {
        let style = self.styles.last().copied().unwrap_or_default();
        match event {
            Event::Start(tag) => {
                let added = self.open(tag, at);
                self.styles.push(style | added);
            }
            Event::End(tag) => {
                self.styles.pop();
                self.close(tag);
            }
            Event::Text(text) if let Some((_, code)) = &mut self.code => *code += &text,
            Event::Code(text) => self.line.push(style | CYAN, &text),
            Event::InlineHtml(tag) if self.table.is_some() && tag.starts_with("<br") => {
                self.line.push(style, " ");
            }
            Event::Text(text) | Event::InlineHtml(text) => {
                self.line.push(style, &text.replace('\n', " "));
            }
            Event::Html(text) => {
                self.line.push(style, text.trim_end());
                if text.ends_with('\n') {
                    self.end_line();
                }
            }
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::TaskListMarker(done) => self.line.push(DIM, if done { "[x] " } else { "[ ] " }),
            Event::Rule => {
                self.start_block(at);
                self.show(Line::new(DIM, "─".repeat(self.room().min(40))));
            }
            _ => {}
        }
    }

    /// Gives the style that the tag adds.
    fn open(&mut self, tag: Tag<'_>, at: usize) -> Style {
        match &tag {
            Tag::Emphasis => return ITALIC,
            Tag::Strong => return BOLD,
            Tag::Strikethrough => return STRUCK,
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.to_string(), self.line.text().len()));
                return UNDERLINED;
            }
            Tag::TableCell => return PLAIN,
            Tag::TableHead | Tag::TableRow => {
                self.table.iter_mut().for_each(|table| table.rows.push(Vec::new()));
                return if tag == Tag::TableHead { BOLD } else { PLAIN };
            }
            _ => self.start_block(at),
        }
        match tag {
            Tag::Heading { level: HeadingLevel::H1, .. } => return BOLD | UNDERLINED,
            Tag::Heading { .. } => return BOLD,
            Tag::BlockQuote(_) => self.margins.push((None, Line::new(DIM, "│ "))),
            Tag::Item => {
                // The number as written, so that it is right in a list that is shown piece by piece.
                let rest = self.source[at..].trim_start();
                let number = &rest[..rest.bytes().take_while(u8::is_ascii_digit).count()];
                let mark = if number.is_empty() { "• ".into() } else { format!("{number}. ") };
                let mark = Line::new(DIM, mark);
                self.margins.push((Some(mark.clone()), Line::default().pad(mark.width())));
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                self.code = Some((Code::new(&info), String::new()));
            }
            Tag::CodeBlock(_) => self.code = Some((Code::Plain, String::new())),
            Tag::Table(alignments) => self.table = Some(Table { alignments, rows: Vec::new() }),
            _ => {}
        }
        PLAIN
    }

    fn close(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Link | TagEnd::Image => {
                let (address, start) = self.links.pop().unwrap_or_default();
                if self.line.text().get(start..) != Some(&address) {
                    self.line.push(DIM, &format!(" ({address})"));
                }
            }
            TagEnd::TableCell => {
                let row = self.table.as_mut().and_then(|table| table.rows.last_mut());
                row.into_iter().for_each(|row| row.push(std::mem::take(&mut self.line)));
            }
            TagEnd::Table => {
                let lines = self.table.take().map(|table| table.lines(self.room()));
                lines.into_iter().flatten().for_each(|line| self.show(line));
            }
            TagEnd::CodeBlock => {
                let Some((mut code, text)) = self.code.take() else { return };
                text.lines().for_each(|line| self.show(code.line(line)));
            }
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.end_line();
                if self.margins.last().is_some_and(|(mark, _)| mark.is_some()) {
                    self.show(Line::default());
                }
                self.margins.pop();
            }
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock => self.end_line(),
            _ => {}
        }
    }

    fn start_block(&mut self, at: usize) {
        self.end_line();
        let apart = self.styles.is_empty() || follows_blank(self.source, at);
        if apart && !self.spaced && !self.lines.is_empty() {
            let margins = self.margins.iter().take(MAX_INDENTS);
            self.lines
                .push(margins.fold(Line::default(), |line, (_, rest)| line.join(rest.clone())));
            self.spaced = true;
        }
    }

    fn room(&self) -> usize {
        let used = self.margins.iter().take(MAX_INDENTS).map(|(_, rest)| rest.width());
        self.width.saturating_sub(used.sum()).max(2)
    }

    fn end_line(&mut self) {
        if !self.line.is_empty() {
            let rows = std::mem::take(&mut self.line).wrap(self.room());
            rows.into_iter().for_each(|row| self.show(row));
        }
    }

    fn show(&mut self, row: Line) {
        let margins = self.margins.iter_mut().take(MAX_INDENTS);
        let margins = margins.map(|(mark, rest)| mark.take().unwrap_or_else(|| rest.clone()));
        self.lines.push(margins.fold(Line::default(), Line::join).join(row));
        self.spaced = false;
    }
}
