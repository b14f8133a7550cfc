//! Reads the settings of a `.env` file as they are written. Loaders disagree on the details and stop at a bad
//! line; this goes on, since a secret after that line must be masked too.

pub struct Setting<'a> {
    pub name: &'a str,
    /// The line up to the value, from the name on, such as `KEY = "`.
    pub lead: &'a str,
    pub value: &'a str,
}

pub fn settings(text: &str) -> Vec<Setting<'_>> {
    let mut found = Vec::new();
    let mut rest = text.trim_start_matches('\u{feff}');
    while !rest.is_empty() {
        // A setting that was commented out is as secret as it was before.
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '#');
        rest = rest.strip_prefix("export ").unwrap_or(rest).trim_start();
        let mut end = rest.find('\n').unwrap_or(rest.len());
        if let Some((name, after)) = rest[..end].split_once('=') {
            let value = after.trim_start();
            let start = end - value.len();
            let quote = value.chars().next().filter(|c| "\"'`".contains(*c));
            let (start, length) = match quote.and_then(|quote| closing(&rest[start + 1..], quote)) {
                Some(length) => (start + 1, length),
                None => (start, value.split(" #").next().unwrap_or(value).trim_end().len()),
            };
            let (lead, value) = (&rest[..start], &rest[start..start + length]);
            found.push(Setting { name: name.trim(), lead, value });
            // Only a key's body is skipped: after a stray quote, the lines that follow are settings.
            if value.starts_with("-----BEGIN") {
                end = end.max(start + length);
            }
        }
        rest = &rest[end..];
    }
    found
}

fn closing(text: &str, quote: char) -> Option<usize> {
    text.match_indices(quote).map(|(at, _)| at).find(|&at| !text[..at].ends_with('\\'))
}
