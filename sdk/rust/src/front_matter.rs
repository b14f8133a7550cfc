//! A Markdown file's front matter, as people write it: YAML where a field is valid YAML, and plain text where not.

use papr_protocol::{Error, Result};
use saphyr_parser::{Event, Parser};
use serde_json::{Map, Value};

const MAX_DEPTH: usize = 8;

/// A skill's, command's or agent's file.
#[derive(Debug, Default, PartialEq)]
pub struct Document<'a> {
    fields: Vec<Field>,
    /// What follows the front matter, trimmed.
    pub body: &'a str,
}

#[derive(Debug, PartialEq)]
struct Field {
    key: String,
    /// What follows the colon, as one line.
    written: String,
    parsed: Option<Value>,
}

impl<'a> Document<'a> {
    /// Takes text from [`read_text`](crate::fs::read_text). With no front matter, all of it is the body.
    pub fn parse(text: &'a str) -> Result<Self> {
        let text = text.trim();
        let mut lines = text.split_inclusive('\n');
        let Some(fence) = lines.next().filter(|line| line.trim_end() == "---") else {
            return Ok(Self { fields: Vec::new(), body: text });
        };
        let (mut entries, mut read) = (Vec::<String>::new(), fence.len());
        for line in lines {
            read += line.len();
            if line.trim_end() == "---" {
                let fields = entries.iter().filter_map(|entry| Field::parse(entry)).collect();
                return Ok(Self { fields, body: text[read..].trim() });
            }
            match entries.last_mut() {
                _ if line.starts_with('#') => {}
                Some(entry) if !opens_field(line) => entry.push_str(line),
                _ => entries.push(line.into()),
            }
        }
        Err(Error::invalid("its front matter never ends. Close it with a line of ---"))
    }

    /// A field as a string, whatever YAML makes of it. None if it is missing or blank.
    pub fn text(&self, key: &str) -> Option<&str> {
        let field = self.field(key)?;
        let text = field.parsed.as_ref().and_then(Value::as_str).unwrap_or(&field.written).trim();
        (!matches!(text, "" | "~" | "null")).then_some(text)
    }

    /// Whether a field says yes.
    pub fn is_on(&self, key: &str) -> bool {
        self.text(key).is_some_and(|text| matches!(&*text.to_lowercase(), "true" | "yes" | "on"))
    }

    /// Names, written as a list or parted by commas or spaces. None if the field is missing or blank.
    pub fn list(&self, key: &str) -> Option<Vec<String>> {
        if let Some(Value::Array(items)) = self.value(key) {
            return Some(items.iter().filter_map(Value::as_str).map(String::from).collect());
        }
        // `Bash(git add:*)` is one name.
        let mut depth = 0;
        let parts = self.text(key)?.trim_matches(['[', ']']).split(|c: char| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            depth <= 0 && (c == ',' || c.is_whitespace())
        });
        Some(parts.filter(|name| !name.is_empty()).map(String::from).collect())
    }

    /// A field that is valid YAML, with every scalar as a string.
    pub fn value(&self, key: &str) -> Option<&Value> {
        self.field(key)?.parsed.as_ref()
    }

    fn field(&self, key: &str) -> Option<&Field> {
        self.fields.iter().rfind(|field| field.key.eq_ignore_ascii_case(key))
    }
}

fn opens_field(line: &str) -> bool {
    let key = line.split_once(':').map_or("", |(key, _)| key.trim_end().trim_matches(['"', '\'']));
    key.starts_with(char::is_alphanumeric) && !key.contains(char::is_whitespace)
}

impl Field {
    /// Each is parsed alone, so that one which is not YAML does not spoil the others.
    fn parse(entry: &str) -> Option<Self> {
        let (key, rest) = entry.split_once(':')?;
        let yaml = format!("key:{rest}");
        let mut events = Parser::new_from_str(&yaml).map_while(|event| Some(event.ok()?.0)).skip(2);
        let whole = events.next().and_then(|first| node(first, &mut events, 0));
        Some(Self {
            key: key.trim().trim_matches(['"', '\'']).into(),
            written: rest.split_whitespace().collect::<Vec<_>>().join(" "),
            parsed: whole.and_then(|mut whole| whole.get_mut("key").map(Value::take)),
        })
    }
}

/// None for an error, and for an alias, with which a small file could stand for a huge value.
fn node<'a>(
    first: Event<'a>,
    rest: &mut dyn Iterator<Item = Event<'a>>,
    depth: usize,
) -> Option<Value> {
    let is_map = match first {
        Event::Scalar(text, ..) => return Some(text.into_owned().into()),
        Event::MappingStart(..) if depth < MAX_DEPTH => true,
        Event::SequenceStart(..) if depth < MAX_DEPTH => false,
        _ => return None,
    };
    let (mut items, mut fields) = (Vec::new(), Map::new());
    loop {
        match rest.next()? {
            Event::MappingEnd => return Some(fields.into()),
            Event::SequenceEnd => return Some(items.into()),
            Event::Scalar(key, ..) if is_map => {
                fields.insert(key.into_owned(), node(rest.next()?, rest, depth + 1)?);
            }
            _ if is_map => return None,
            item => items.push(node(item, rest, depth + 1)?),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(head: &str) -> String {
        format!("---\n{head}\n---\nBody\n---\nMore\n")
    }

    #[test]
    fn a_field_is_yaml_if_it_can_be_and_text_if_not() {
        for (head, expected) in [
            ("a: plain", "plain"),
            ("a: \"say \\\"hi\\\"\"", "say \"hi\""),
            ("a: Use when: it fails", "Use when: it fails"),
            ("a: Use when: it\n  fails", "Use when: it fails"),
            ("a: [x] [y]", "[x] [y]"),
            ("a: [x]", "[x]"),
            ("a: {x}", "{x}"),
            ("a: 1.10", "1.10"),
            ("a: *stars*", "*stars*"),
            ("a: \"Quoted\" and not", "\"Quoted\" and not"),
            ("a:tight", "tight"),
            ("A : loud", "loud"),
            ("b: not: yaml\n# note\na: >-\n  one\n  two: 2\nc: 3", "one two: 2"),
            ("a: |\n  one\n  ---\n  two", "one\n---\ntwo"),
        ] {
            let text = file(head);
            let document = Document::parse(&text).unwrap();
            assert_eq!((document.text("a"), document.body), (Some(expected), "Body\n---\nMore"));
        }
    }

    #[test]
    fn names_are_a_list_or_a_string() {
        for names in [
            " read, bash(git add:*)",
            " read bash(git add:*)",
            " [read, \"bash(git add:*)\"]",
            "\n- read\n- bash(git add:*)",
            "\n  - read\n  - bash(git add:*)",
        ] {
            let text = file(&format!("tools:{names}"));
            let found = Document::parse(&text).unwrap().list("tools");
            assert_eq!(found.unwrap(), ["read", "bash(git add:*)"], "{names}");
        }
    }

    #[test]
    fn front_matter_may_be_missing_but_not_unclosed() {
        assert_eq!(Document::parse("Text\n---\na: b\n---\n").unwrap().text("a"), None);
        assert_eq!(Document::parse(&file("a:")).unwrap().text("a"), None);
        assert!(Document::parse("---\na: b\nText").is_err());
    }
}
