//! Markdown, read into a flat list of blocks.

mod view;

use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::highlight::{self, Language};

#[derive(Default)]
pub struct Markdown {
    text: String,
    blocks: Vec<Block>,
    /// The text is read when it is first shown, and again after it has grown.
    is_read: bool,
}

struct Block {
    content: Content,
    /// How many lists and quotes enclose it.
    lists: usize,
    quotes: usize,
    marker: Option<String>,
    /// As last drawn: the width, and the height at that width.
    size: Option<egui::Vec2>,
}

enum Content {
    Text(Spans),
    Heading(usize, Spans),
    Code(Code),
    Table(Vec<Alignment>, Vec<Vec<Spans>>),
    Rule,
}

struct Code {
    name: String,
    text: String,
    language: Option<Language>,
    /// The first lines, as far as they have been coloured, and their length in the text.
    lines: Vec<highlight::Line>,
    coloured: usize,
}

type Spans = Vec<(String, Style)>;

#[derive(Clone, Default, PartialEq)]
struct Style {
    strong: bool,
    italic: bool,
    struck: bool,
    code: bool,
    link: Option<String>,
}

impl Markdown {
    pub fn new(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn push(&mut self, more: &str) {
        self.text += more;
        self.is_read = false;
    }

    fn read(&mut self) {
        if std::mem::replace(&mut self.is_read, true) {
            return;
        }
        let mut reader = Reader::default();
        let options =
            Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
        Parser::new_ext(&self.text, options).for_each(|event| reader.take(event));
        reader.end_text();
        // A reply that is streaming keeps the work that was done on it.
        let mut earlier = std::mem::replace(&mut self.blocks, reader.blocks);
        if let Some(last) = earlier.last_mut() {
            last.size = None;
        }
        for (block, earlier) in self.blocks.iter_mut().zip(earlier) {
            block.size = earlier.size;
            if let (Content::Code(code), Content::Code(old)) = (&mut block.content, earlier.content)
                && code.name == old.name
                && code.text.starts_with(&old.text[..old.coloured])
            {
                (code.language, code.lines, code.coloured) =
                    (old.language, old.lines, old.coloured);
            }
        }
    }
}

#[derive(Default)]
struct Reader {
    blocks: Vec<Block>,
    spans: Spans,
    styles: Vec<Style>,
    /// Each open list's next number.
    lists: Vec<Option<u64>>,
    quotes: usize,
    marker: Option<String>,
    rows: Vec<Vec<Spans>>,
    alignments: Vec<Alignment>,
    language: String,
}

impl Reader {
    fn take(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::InlineHtml(tag) if tag.starts_with("<br") => self.write("\n", false),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.write(&text, false)
            }
            Event::Code(text) => self.write(&text, true),
            Event::SoftBreak | Event::HardBreak => self.write("\n", false),
            Event::TaskListMarker(done) => self.marker = Some(if done { "✓" } else { "○" }.into()),
            Event::Rule => {
                self.end_text();
                self.add(Content::Rule);
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        let style = self.styles.last().cloned().unwrap_or_default();
        match tag {
            Tag::Strong => self.styles.push(Style { strong: true, ..style }),
            Tag::Emphasis => self.styles.push(Style { italic: true, ..style }),
            Tag::Strikethrough => self.styles.push(Style { struck: true, ..style }),
            // An image is never fetched: its address could carry the project's text away.
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                let is_web = dest_url.starts_with("https://") || dest_url.starts_with("http://");
                self.styles.push(Style { link: is_web.then(|| dest_url.into_string()), ..style });
            }
            block => {
                self.end_text();
                match block {
                    Tag::List(first) => self.lists.push(first),
                    Tag::Item => {
                        let number = self.lists.last_mut().and_then(Option::as_mut);
                        let number = number.map(|number| std::mem::replace(number, *number + 1));
                        self.marker =
                            Some(number.map_or("•".into(), |number| format!("{number}.")));
                    }
                    Tag::BlockQuote(_) => self.quotes += 1,
                    Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                        self.language =
                            info.split([' ', ',', ':']).next().unwrap_or_default().into();
                    }
                    Tag::Table(alignments) => self.alignments = alignments,
                    Tag::TableHead | Tag::TableRow => self.rows.push(Vec::new()),
                    _ => {}
                }
            }
        }
    }

    fn end(&mut self, tag: TagEnd) {
        use std::mem::take;
        let content = match tag {
            TagEnd::Strong
            | TagEnd::Emphasis
            | TagEnd::Strikethrough
            | TagEnd::Link
            | TagEnd::Image => {
                return drop(self.styles.pop());
            }
            TagEnd::TableCell => {
                let cell = take(&mut self.spans);
                if let Some(row) = self.rows.last_mut() {
                    row.push(cell);
                }
                return;
            }
            TagEnd::Heading(level) => Content::Heading(level as usize, take(&mut self.spans)),
            TagEnd::Table => Content::Table(take(&mut self.alignments), take(&mut self.rows)),
            TagEnd::CodeBlock => Content::Code(Code {
                name: take(&mut self.language),
                text: self.spans.drain(..).map(|(text, _)| text).collect(),
                language: None,
                lines: Vec::new(),
                coloured: 0,
            }),
            other => {
                self.end_text();
                match other {
                    TagEnd::List(_) => _ = self.lists.pop(),
                    TagEnd::BlockQuote(_) => self.quotes -= 1,
                    _ => {}
                }
                return;
            }
        };
        self.add(content);
    }

    fn write(&mut self, text: &str, code: bool) {
        let style = Style { code, ..self.styles.last().cloned().unwrap_or_default() };
        match self.spans.last_mut() {
            Some((last, same)) if *same == style => *last += text,
            _ => self.spans.push((text.into(), style)),
        }
    }

    fn end_text(&mut self) {
        if !self.spans.is_empty() {
            let spans = std::mem::take(&mut self.spans);
            self.add(Content::Text(spans));
        }
    }

    fn add(&mut self, content: Content) {
        let (lists, quotes, marker) = (self.lists.len(), self.quotes, self.marker.take());
        self.blocks.push(Block { content, lists, quotes, marker, size: None });
    }
}
