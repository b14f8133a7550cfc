//! The `read_output` tool.

use papr::{
    prelude::*,
    session::{self, SessionCall},
};
use regex_lite::RegexBuilder;

/// Below the size at which the kernel would cut this result too.
const MOST_BYTES: usize = 40_000;
/// Longer lines are shown in part.
const LONGEST_LINE: usize = 2000;

/// Read the part of an earlier tool result that was cut out, by lines or by pattern.
#[derive(Deserialize, JsonSchema, Default)]
pub struct Read {
    /// Given where the result was cut.
    id: String,
    start_line: Option<usize>,
    end_line: Option<usize>,
    /// Show only the lines that match this regular expression.
    pattern: Option<String>,
    /// Show only start_line, from this byte on. For very long lines.
    offset: Option<usize>,
}

pub fn read(args: Read) -> Result<String> {
    let text: String = session::call(&SessionCall::FullOutput { id: args.id.clone() })?;
    excerpt(&text, &args)
}

fn excerpt(text: &str, args: &Read) -> Result<String> {
    let (first, total) = (args.start_line.unwrap_or(1).max(1), text.lines().count());
    let last = args.end_line.unwrap_or(total).min(total);
    if first > last {
        return Err(Error::invalid(format!(
            "No lines are in that range. The result has lines 1 to {total}"
        )));
    }
    let pattern = args.pattern.as_deref().map(|pattern| {
        let built = RegexBuilder::new(pattern)
            .case_insensitive(!pattern.contains(char::is_uppercase))
            .build();
        built.map_err(|error| {
            Error::invalid(format!("`pattern` is not a regular expression: {error}"))
        })
    });
    let pattern = pattern.transpose()?;
    let mut shown = String::new();
    for (number, line) in (1..=last).zip(text.lines()).skip(first - 1) {
        if let Some(offset) = args.offset.filter(|offset| *offset > 0) {
            return Ok(part(number, line, offset, MOST_BYTES));
        }
        let found = pattern.as_ref().map_or(Some(0), |pattern| Some(pattern.find(line)?.start()));
        let Some(found) = found else { continue };
        if shown.len() > MOST_BYTES {
            return Ok(format!(
                "{shown}[There are {total} lines. Go on with start_line {number}.]"
            ));
        }
        let start =
            if line.len() > LONGEST_LINE { found.saturating_sub(LONGEST_LINE / 2) } else { 0 };
        shown += &part(number, line, start, LONGEST_LINE);
    }
    Ok(if shown.is_empty() { format!("None of lines {first} to {last} matches.") } else { shown })
}

fn part(number: usize, line: &str, start: usize, length: usize) -> String {
    let start = line.floor_char_boundary(start);
    let end = line.floor_char_boundary(start + length);
    let before = if start > 0 { "…" } else { "" };
    let after = if end < line.len() {
        format!("… [goes on at offset {end} of {}]", line.len())
    } else {
        String::new()
    };
    format!("{number}: {before}{}{after}\n", &line[start..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_range_stops_and_says_where_to_go_on() {
        let text: String = (1..=50_000).map(|number| format!("line {number}\n")).collect();
        let shown = excerpt(&text, &Read { start_line: Some(100), ..Read::default() }).unwrap();
        let next = 100 + shown.lines().count() - 1;
        assert!(shown.starts_with("100: line 100\n") && shown.len() < 45_000);
        assert!(shown.ends_with(&format!("Go on with start_line {next}.]")));
    }

    #[test]
    fn any_part_of_a_very_long_line_can_be_reached() {
        let text = format!("{}needle{}end", "é".repeat(50_000), "é".repeat(50_000));
        let found =
            excerpt(&text, &Read { pattern: Some("needle".into()), ..Read::default() }).unwrap();
        assert!(
            found.contains("éneedleé") && found.ends_with("[goes on at offset 101000 of 200009]\n")
        );
        let rest = excerpt(&text, &Read { offset: Some(200_003), ..Read::default() }).unwrap();
        assert_eq!(rest, "1: …ééend\n");
    }

    #[test]
    fn a_bad_range_or_pattern_is_named() {
        let error = |args| excerpt("a\nb\n", &args).unwrap_err().message;
        assert!(error(Read { start_line: Some(3), ..Read::default() }).contains("lines 1 to 2"));
        assert!(error(Read { pattern: Some("(".into()), ..Read::default() }).contains("`pattern`"));
    }
}
