//! Parses SEARCH/REPLACE blocks. The hooks plugin compiles this file too.

use papr::prelude::*;

/// Each block's file and two halves. The file is named on the line before it or else is the last block's.
pub fn parse(text: &str) -> Result<Vec<(String, [String; 2])>> {
    let mut lines = text.trim_start_matches('\u{feff}').lines();
    let (mut blocks, mut path) = (Vec::new(), None);
    while let Some(line) = lines.next() {
        let bad = |what: &str| {
            Error::invalid(format!("Block {} {what}. No file was changed", blocks.len() + 1))
        };
        if is_marker(line, '=', "") || is_marker(line, '>', "REPLACE") {
            return Err(bad("lacks its `<<<<<<< SEARCH` line"));
        }
        if !is_marker(line, '<', "SEARCH") {
            let line = line.trim();
            if !line.is_empty() && !line.starts_with("```") {
                path = Some(line.trim_matches('`'));
            }
            continue;
        }
        let path = path.ok_or_else(|| bad("needs its file's path on the line before it"))?;
        let mut halves = vec![String::new()];
        loop {
            match lines.next().filter(|line| !is_marker(line, '<', "SEARCH")) {
                None => return Err(bad("lacks its `>>>>>>> REPLACE` line")),
                Some(line) if is_marker(line, '>', "REPLACE") => break,
                Some(line) if line.trim_end() == "=======" => halves.push(String::new()),
                Some(line) => {
                    halves.last_mut().into_iter().for_each(|half| half.extend([line, "\n"]))
                }
            }
        }
        let Ok(halves) = <[String; 2]>::try_from(halves) else {
            return Err(bad(
                "needs exactly one `=======` line. If the text itself has one, use `edits`",
            ));
        };
        blocks.push((path.into(), halves));
    }
    Ok(blocks)
}

fn is_marker(line: &str, sign: char, word: &str) -> bool {
    let rest = line.trim_start_matches(sign);
    (5..=9).contains(&(line.len() - rest.len())) && rest.trim() == word
}
