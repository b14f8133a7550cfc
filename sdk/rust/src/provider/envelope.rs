//! Spares parsing the many events that differ from an earlier one only in their text.

use super::Text;

/// What stood round the text in an event, and what the decoder took that text to be.
pub struct Envelope<T> {
    before: String,
    after: String,
    meaning: Option<T>,
}

impl<T> Default for Envelope<T> {
    fn default() -> Self {
        Self { before: String::new(), after: String::new(), meaning: None }
    }
}

impl<T: Copy> Envelope<T> {
    /// Remembers an event that does nothing but add `text`, which was parsed from it.
    pub fn learn(&mut self, event: &str, text: &Text, meaning: T) {
        // Text with escapes is a copy, and does not tell where it stood.
        let start = text.as_ptr().addr().wrapping_sub(event.as_ptr().addr());
        if (1..event.len()).contains(&start) && !text.is_empty() {
            event[..start - 1].clone_into(&mut self.before);
            event[start + text.len() + 1..].clone_into(&mut self.after);
            self.meaning = Some(meaning);
        }
    }

    /// The text, if this is the remembered event with any other string in that place.
    pub fn open<'a>(&self, event: &'a str) -> Option<(Text<'a>, T)> {
        let meaning = self.meaning?;
        let quoted = event.strip_prefix(&self.before)?.strip_suffix(&self.after)?;
        let inner = quoted.strip_prefix('"')?.strip_suffix('"')?;
        if inner.bytes().any(|byte| byte == b'"' || byte == b'\\') {
            return Some((serde_json::from_str(quoted).ok()?, meaning));
        }
        Some((Text(inner.into()), meaning))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(serde::Deserialize)]
    struct Event<'a> {
        #[serde(borrow)]
        text: Text<'a>,
    }

    fn learnt(event: &str) -> Envelope<()> {
        let mut envelope = Envelope::default();
        envelope.learn(event, &serde_json::from_str::<Event>(event).unwrap().text, ());
        envelope
    }

    #[test]
    fn it_reads_what_a_parser_would_or_declines() {
        let event = |text: &str| json!({"a": "x", "text": text, "z": "y"}).to_string();
        let envelope = learnt(&event("x"));
        for text in ["", "é😀", "\n", "\"", "\\", r#"a","z":"y"}"#] {
            assert_eq!(&*envelope.open(&event(text)).unwrap().0, text);
        }
        for other in [
            r#"{"a":"x","text":"b","stop":"now","z":"y"}"#,
            r#"{"a":"x","text":null,"z":"y"}"#,
            r#"{"a":"x","text":"b\","z":"y"}"#,
            r#"{"a":"x","text":","z":"y"}"#,
            r#"{"a":"b","text":"b","z":"y"}"#,
        ] {
            assert!(envelope.open(other).is_none(), "{other}");
        }
        assert!(learnt(&event("\n")).open(&event("x")).is_none());
    }
}
