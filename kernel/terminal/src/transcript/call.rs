//! A tool call, while it runs and once it has a result.

use papr_protocol::{ToolCall, ToolOutput};
use serde_json::Value;

use super::{diff, panel::Panel};
use crate::{text::*, words};

const OUTPUT_LINES: usize = 5;
const DIFF_LINES: usize = 30;
const LIVE_BYTES: usize = 8 << 10;

pub struct Call {
    pub call: ToolCall,
    subject: String,
    pub running: bool,
    /// The end of what it has printed so far.
    live: String,
    pub panels: Vec<Panel>,
}

impl Call {
    pub fn new(call: ToolCall) -> Self {
        let subject = words::subject(&call.arguments);
        Self { call, subject, running: false, live: String::new(), panels: Vec::new() }
    }

    pub fn print(&mut self, text: &str) {
        self.live += text;
        let extra = self.live.len().saturating_sub(LIVE_BYTES);
        self.live.drain(..self.live.ceil_char_boundary(extra));
    }

    fn title(&self, mark: Line) -> Line {
        mark.and(BOLD, format!(" {}", self.call.name))
            .and(PLAIN, format!(" {}", self.subject).trim_end())
    }

    pub fn live(&self, spinner: &str, unfolded: bool, width: usize) -> Vec<Line> {
        let mut lines = vec![self.title(Line::new(CYAN, spinner))];
        lines.extend(self.panels.iter().flat_map(|panel| panel.lines(unfolded)));
        let printed: Vec<_> = self.live.trim_end().lines().collect();
        let shown = if unfolded { OUTPUT_LINES * 4 } else { OUTPUT_LINES };
        lines
            .extend(printed[printed.len().saturating_sub(shown)..].iter().map(|line| quoted(line)));
        lines.into_iter().map(|line| line.cut(width)).collect()
    }

    /// A line for the call, and the part of its result that matters most.
    pub fn folded(&self, output: &ToolOutput, width: usize) -> Vec<Line> {
        let mut lines = vec![self.outcome(output, width)];
        lines.extend(self.panels.iter().flat_map(|panel| panel.lines(false)));
        let has_summary = output.details["summary"].is_string();
        let is_command = output.details.get("exit_code").is_some();
        let more = |count| Line::new(DIM, format!("  … {count} more lines (Ctrl+O)"));
        let mut body = match output.details["diff"].is_string() {
            false if has_summary && !output.is_error && !is_command => Vec::new(),
            // A message, unlike a program's output, is to be read whole.
            false if output.is_error && !is_command => {
                let text = Line::each(RED, output.text().trim_end());
                hang(Line::new(DIM, "  └ "), text, width)
            }
            _ => body(output),
        };
        let limit = if output.details["diff"].is_string() { DIFF_LINES } else { OUTPUT_LINES };
        let extra = body.len().saturating_sub(limit);
        if extra > 1 && is_command {
            body.splice(..extra, [more(extra)]);
        } else if extra > 1 {
            body.splice(limit.., [more(extra)]);
        }
        lines.into_iter().chain(body).map(|line| line.cut(width)).collect()
    }

    pub fn whole(&self, output: &ToolOutput, width: usize) -> Vec<Line> {
        let mut lines = vec![self.outcome(output, width)];
        if let Ok(Value::Object(fields)) = serde_json::from_str(&self.call.arguments)
            && !output.details["diff"].is_string()
        {
            for (name, value) in fields {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                lines.extend(hang(
                    Line::new(DIM, format!("  {name}: ")),
                    Line::each(PLAIN, &text),
                    width,
                ));
            }
        }
        lines.extend(self.panels.iter().flat_map(Panel::whole));
        lines.extend(body(output));
        lines
    }

    fn outcome(&self, output: &ToolOutput, width: usize) -> Line {
        let mark = if output.is_error { Line::new(RED, "✗") } else { Line::new(GREEN, "●") };
        let summary = output.details["summary"].as_str().unwrap_or_default();
        let summary = summary.strip_prefix(&format!("{}: ", self.subject)).unwrap_or(summary);
        let summary = match summary.is_empty() {
            true => Line::default(),
            false => Line::new(DIM, format!(" · {}", words::one_line(summary))),
        };
        let room = width.saturating_sub(summary.width()).max(width / 2);
        self.title(mark).cut(room).join(summary)
    }
}

fn body(output: &ToolOutput) -> Vec<Line> {
    if let Some(diff) = output.details["diff"].as_str() {
        return diff::lines(diff);
    }
    let text = output.text();
    let mut lines: Vec<_> = text.trim_end().lines().collect();
    // Closing notes in brackets tell the model what the summary tells the user.
    if let Some(summary) = output.details["summary"].as_str() {
        let is_note = |line: &str| {
            let start = line.strip_prefix('[').and_then(|note| note.get(..note.len().min(8)));
            line.ends_with(']')
                && start.is_some_and(|start| start.len() == 8 && summary.contains(start))
        };
        while lines.pop_if(|line| is_note(line)).is_some() {}
    }
    lines.into_iter().map(quoted).collect()
}

/// A progress bar redraws its line after a carriage return, so only its last state is of use.
fn quoted(line: &str) -> Line {
    let last = line.trim_end().rsplit('\r').next().unwrap_or_default();
    Line::new(DIM, "  │ ").and(DIM, last)
}
