//! Tells emphasis from the stars and underscores of globs, names and sums, which Markdown would swallow.

use std::ops::Range;

use pulldown_cmark::{Event, Tag, TagEnd};

/// Turns the start or end of a false emphasis back into its marker.
pub fn or_text<'a>(event: Event<'a>, source: &'a str, range: &Range<usize>) -> Event<'a> {
    let length = match event {
        Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => 1,
        Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => 2,
        _ => return event,
    };
    match source.get(range.start..range.start + length) {
        Some(marker) if is_text(marker, source, range) => Event::Text(marker.into()),
        _ => event,
    }
}

fn is_text(marker: &str, source: &str, range: &Range<usize>) -> bool {
    let sign = |c: char| marker.starts_with(c);
    let before = source[..range.start].trim_end_matches(sign);
    let inside = source[range.clone()].trim_matches(sign);
    let after = source[range.end..].trim_start_matches(sign);
    // Only ASCII makes a word here: Chinese and Japanese have no spaces round real emphasis.
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '/';
    let is_ascii = |c: char| c.is_ascii();
    let opens_in_word =
        before.ends_with(|c| in_word(c) || c == '.') && inside.starts_with(is_ascii);
    let closes_in_word =
        inside.ends_with(is_ascii) && after.strip_prefix('.').unwrap_or(after).starts_with(in_word);
    opens_in_word
        || closes_in_word
        || match marker {
            "*" => inside.starts_with(['.', '/']) || inside.ends_with(['/', '_', '-']),
            "**" => inside.starts_with('/') && inside.ends_with('/'),
            "__" => inside.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
            _ => false,
        }
}

#[cfg(test)]
mod tests {
    use crate::markdown::render;

    fn shown(source: &str) -> String {
        render(source, 200)[0].text().to_string()
    }

    #[test]
    fn markers_in_words_and_paths_stay_text() {
        for source in [
            "src/__init__.py and *.rs or **/*.ts, 2*3*4",
            "if __name__ == '__main__'",
            "2**3**4, src/**/a and lib/**/b",
            "**/node_modules/** or *.py and test_*",
        ] {
            assert_eq!(shown(source), source);
        }
    }

    #[test]
    fn real_emphasis_loses_its_markers() {
        for source in [
            "*one*, **two**. ***three*** _four_ __five six__",
            "**.gitignore**, **src/** and (**/undo**)",
            "这是**重点**内容，用*Rust*写，v2**很快**3倍",
        ] {
            assert_eq!(shown(source), source.replace(['*', '_'], ""));
        }
    }
}
