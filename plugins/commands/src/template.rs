//! Fills in a command's template, in one pass: what an argument, a file or a program gives is never expanded again.

use papr::{
    fs::{self, Kind},
    prelude::*,
    protocol::Level,
    session,
};

const FILE_BYTES: u64 = 200 << 10;

struct Arguments<'a> {
    whole: &'a str,
    words: Vec<&'a str>,
    used: bool,
}

/// `may_run` is asked before each program is run.
pub fn expand(template: &str, arguments: &str, may_run: &dyn Fn() -> Result<()>) -> Result<String> {
    let mut arguments = Arguments { whole: arguments, words: words(arguments), used: false };
    let (mut text, mut files, mut rest) = (String::new(), Vec::new(), template);
    let mut at_word = true;
    while let Some(first) = rest.chars().next() {
        if let Some((script, after)) =
            rest.strip_prefix("!`").filter(|_| at_word).and_then(|rest| rest.split_once('`'))
        {
            may_run()?;
            text += &run(&arguments.for_shell(script))?;
            rest = after;
        } else if let Some(after) = rest.strip_prefix('@').filter(|_| at_word) {
            let word = after.split(char::is_whitespace).next().unwrap_or_default();
            let word = word.trim_end_matches(['.', ',', ';', ':', '!', '?', ')']);
            let path = arguments.fill(word);
            let block = attach(&path)?;
            text.extend(block.is_none().then_some('@'));
            text += &path;
            files.extend(block.filter(|block| !files.contains(block)));
            rest = &after[word.len()..];
        } else {
            rest = arguments.step(rest, &mut text);
        }
        at_word = first.is_whitespace() || "(:：".contains(first);
    }
    if !arguments.used && !arguments.whole.is_empty() {
        text += &format!("\n\n{}", arguments.whole);
    }
    Ok(text + &files.concat())
}

impl Arguments<'_> {
    /// Moves one placeholder or character from the template to the text, and gives the rest.
    fn step<'t>(&mut self, template: &'t str, text: &mut String) -> &'t str {
        let (value, length) = match template.as_bytes() {
            [b'\\', b'$', ..] => {
                text.push('$');
                return &template[2..];
            }
            _ if template.starts_with("$ARGUMENTS") => (self.whole, "$ARGUMENTS".len()),
            // $100 is a price.
            [b'$', digit @ b'1'..=b'9', after @ ..]
                if !after.first().is_some_and(u8::is_ascii_digit) =>
            {
                (self.words.get(usize::from(digit - b'1')).copied().unwrap_or_default(), 2)
            }
            _ => {
                let (first, rest) = template.split_at(template.ceil_char_boundary(1));
                text.push_str(first);
                return rest;
            }
        };
        self.used = true;
        text.push_str(value);
        &template[length..]
    }

    fn fill(&mut self, mut template: &str) -> String {
        let mut text = String::new();
        while !template.is_empty() {
            template = self.step(template, &mut text);
        }
        text
    }

    /// The shell gets them as its own variables, so that nothing in them is run however the script quotes them.
    fn for_shell(&mut self, script: &str) -> String {
        if self.fill(script) == script {
            return script.into();
        }
        let quote = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
        let words: Vec<_> = self.words.iter().map(|word| quote(word)).collect();
        format!("ARGUMENTS={}; set -- {}; {script}", quote(self.whole), words.join(" "))
    }
}

/// Quotes group words. One that is never closed, as in "don't", is a letter like any other.
fn words(text: &str) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() {
        let quoted = [('"', '"'), ('\'', '\''), ('“', '”')]
            .into_iter()
            .find_map(|(open, close)| rest.strip_prefix(open)?.split_once(close));
        let (word, after) = quoted.or(rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_start();
    }
    words
}

/// Through the shell tool, so that the sandbox and the approvals are those of any command.
fn run(script: &str) -> Result<String> {
    let output = session::call_tool("bash", json!({"command": script}))?;
    if output.is_error && output.details["exit_code"].is_null() {
        return Err(Error::failed(output.text()).about(format!("`{script}`")));
    }
    Ok(output.text().trim_end().into())
}

/// A file as a code block. None for what is no file, such as a person's handle.
fn attach(path: &str) -> Result<Option<String>> {
    let skip = |why: &str| {
        session::notice(Level::Warning, format!("@{path} is not attached: {why}.")).map(|()| None)
    };
    let denied = "it is outside the workspace, or may hold secrets";
    let found = match fs::stat(path) {
        Err(error) if error.kind == ErrorKind::Denied => return skip(denied),
        found => found?,
    };
    let found = match found {
        None if path.contains('.') => return skip("there is no such file"),
        Some(found) if found.path.starts_with('/') => return skip(denied),
        Some(found) if found.size > FILE_BYTES => return skip("it is over 200 KB"),
        Some(found) if found.kind == Kind::File => found,
        _ => return Ok(None),
    };
    let text = match fs::read_text(&found.path) {
        Err(error) if error.kind == ErrorKind::Denied => return skip(denied),
        Ok(text) if text.contains('\0') => return skip("it is not text"),
        text => text?,
    };
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    Ok(Some(format!("\n\n{path}:\n{fence}\n{}\n{fence}", text.trim_end())))
}
