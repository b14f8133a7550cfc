//! Lays out the live rows: what is running, the todo list, a dialog or the editor, and the status bar.

use papr_protocol::{Level, Mode, Todo, TodoStatus};

use super::Chat;
use crate::{screen::Frame, text::*, words};

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const TODO_ROWS: usize = 5;
const QUEUE_ROWS: usize = 3;
const SUGGESTION_ROWS: usize = 8;

impl Frame {
    fn add(&mut self, below: Self) {
        self.cursor =
            below.cursor.map(|(row, column)| (self.rows.len() + row, column)).or(self.cursor);
        self.rows.extend(below.rows);
    }

    /// Drops rows from the top, and from the bottom only to keep the cursor's.
    fn fit(&mut self, height: usize) {
        let extra = self
            .rows
            .len()
            .saturating_sub(height)
            .min(self.cursor.map_or(usize::MAX, |(row, _)| row));
        self.rows.drain(..extra);
        self.rows.truncate(height);
        self.cursor = self.cursor.map(|(row, column)| (row - extra, column));
    }
}

impl Chat {
    pub(super) fn banner(&self) -> Vec<Line> {
        let folder = words::path(&self.kernel.places().start, &self.kernel.places().home);
        let title =
            Line::new(CYAN | BOLD, "Papr").and(DIM, concat!(" ", env!("CARGO_PKG_VERSION"), " · "));
        title.and(PLAIN, folder).wrap(self.screen.width)
    }

    pub(super) fn say_goodbye(&mut self) {
        self.transcript.keep_unfinished();
        let session = &self.status.session;
        if !session.title.is_empty() {
            let usage = if session.usage.input > 0 {
                words::usage(&session.usage) + "\n"
            } else {
                String::new()
            };
            let text = format!("{usage}To go on: papr --session {}", session.id);
            self.transcript.notice(Level::Info, &text);
        }
    }

    /// A dialog's text that is too tall for the screen is added to `finished`, where all of it can be read.
    pub(super) fn frame(&mut self, finished: &mut Vec<Line>) -> Frame {
        let (width, height) = (self.screen.width, self.screen.height);
        let elapsed = self.busy_since.map(|since| since.elapsed()).unwrap_or_default();
        let spinner = match self.dialogs.is_empty() {
            true => SPINNER[elapsed.as_millis() as usize / 100 % SPINNER.len()],
            false => "○",
        };
        let mut lines = self.transcript.live(spinner);
        lines.push(Line::default());
        if self.dialogs.is_empty() {
            lines.extend(
                self.activity(spinner, elapsed.as_secs()).into_iter().map(|line| line.cut(width)),
            );
        }
        let rows =
            lines[lines.len().saturating_sub(height)..].iter().flat_map(|line| line.fold(width));
        let mut frame = Frame { rows: rows.collect(), cursor: None };
        let has_editor = self.dialogs.front().is_none_or(|open| !open.focused);
        // A dialog that is about to take the keyboard already has the editor's place, so nothing jumps.
        let has_editor = has_editor && (self.dialogs.is_empty() || !self.editor.is_empty());
        frame.add(self.dialog(has_editor, finished));
        if has_editor {
            frame.add(self.prompt());
        }
        frame.fit(height);
        frame
    }

    fn activity(&self, spinner: &str, seconds: u64) -> Vec<Line> {
        let mut lines = Vec::new();
        if self.status.busy {
            let time = match seconds {
                ..60 => format!("{seconds}s"),
                _ => format!("{}m {:02}s", seconds / 60, seconds % 60),
            };
            lines.extend(hang(
                Line::new(YELLOW, "! "),
                Line::each(YELLOW, &self.transcript.waiting),
                self.screen.width,
            ));
            lines.push(
                Line::new(CYAN, format!("{spinner} Working"))
                    .and(DIM, format!(" · {time} · Esc to interrupt")),
            );
        } else if self.plan_ready {
            let offer = Line::new(GREEN | BOLD, "Ctrl+G")
                .and(GREEN, " accepts the plan and carries it out");
            lines.push(offer.and(DIM, " · or say what to change"));
        }
        let queued = &self.status.queued;
        let waiting =
            |prompt: &String| Line::new(DIM | ITALIC, format!("  ↳ {}", words::one_line(prompt)));
        lines.extend(queued.iter().take(QUEUE_ROWS).map(waiting));
        if queued.len() > QUEUE_ROWS {
            lines.push(Line::new(DIM, format!("  and {} more", queued.len() - QUEUE_ROWS)));
        }
        lines.extend(todos(&self.transcript.todos));
        lines
    }

    fn dialog(&mut self, above_editor: bool, finished: &mut Vec<Line>) -> Frame {
        let (width, height) = (self.screen.width, self.screen.height);
        let more = self.dialogs.len().saturating_sub(1);
        let Some(open) = self.dialogs.front_mut() else { return Frame::default() };
        let dialog = &mut open.dialog;
        let room = height.saturating_sub(if above_editor { 9 } else { 5 });
        let mut controls = dialog.controls(open.focused, width, room.max(2));
        controls.cursor = controls.cursor.filter(|_| open.focused);
        let mut text: Vec<_> =
            dialog.text(width).iter().flat_map(|line| line.fold(width)).collect();
        if text.len() > 1 && text.len() + controls.rows.len() > room {
            finished.push(Line::default());
            finished.extend(dialog.text(width));
            let note = format!("Read the {} above first.", words::counted(text.len(), "line"));
            (dialog.markdown, dialog.body) = (String::new(), vec![Line::new(YELLOW, note)]);
            text = dialog.text(width);
        }
        let style = if dialog.unexpected { YELLOW } else { CYAN };
        let title =
            Line::new(style, "── ").and(style | BOLD, &dialog.title).and(PLAIN, " ").cut(width);
        let rule = "─".repeat(width.saturating_sub(title.width()));
        let mut frame = Frame { rows: vec![title.and(style, rule)], cursor: None };
        let blank = (!text.is_empty() && !controls.rows.is_empty()).then(Line::default);
        frame.rows.extend(text.into_iter().chain(blank));
        frame.add(controls);
        let hint = match open.focused {
            true => Line::new(DIM, dialog.hint()),
            false if above_editor => Line::new(YELLOW | BOLD, "Tab to answer")
                .and(DIM, " · keys still go to your message"),
            false => Line::default(),
        };
        let more = if more > 0 && dialog.unexpected {
            format!(" · {more} more to come")
        } else {
            String::new()
        };
        frame.rows.push(hint.and(DIM, more).cut(width));
        frame
    }

    fn prompt(&self) -> Frame {
        let (width, height) = (self.screen.width, self.screen.height);
        let rule = Line::new(DIM, "─".repeat(width));
        let placeholder = match self.status.busy {
            true => "Enter steers this turn · Tab queues the next",
            false => "Ask anything · / for commands · @ for files",
        };
        let mut frame = Frame { rows: vec![rule.clone()], cursor: None };
        let rows = if self.dialogs.is_empty() { (height / 2).max(1) } else { 1 };
        frame.add(self.editor.view(width, rows, placeholder));
        frame.rows.push(rule);
        match self.completion.is_open() && self.dialogs.is_empty() {
            true => frame.rows.extend(self.completion.view(width, SUGGESTION_ROWS)),
            false => frame.rows.push(self.status_bar(width)),
        }
        frame.rows = frame.rows.into_iter().map(|row| row.cut(width)).collect();
        frame
    }

    fn status_bar(&self, width: usize) -> Line {
        if self.leaving {
            return Line::new(YELLOW, "Press Ctrl+C again to leave");
        }
        let (status, settings) = (&self.status, &self.status.session.settings);
        let style = match settings.mode {
            Mode::Agent => GREEN,
            Mode::Plan => CYAN,
            Mode::Ask => BLUE,
            Mode::App => MAGENTA,
        };
        let mut left = Line::new(style | BOLD, settings.mode.name());
        if !self.images.is_empty() {
            left = left.and(PLAIN, format!(" · {}", words::counted(self.images.len(), "image")));
        }
        let mut figures = Line::new(
            DIM,
            settings.effort.map(|effort| format!(" {}", words::effort(effort))).unwrap_or_default(),
        );
        if let Some(used) = (status.context_tokens * 100).checked_div(status.window_tokens) {
            let window = words::count(status.window_tokens).replace(".0", "");
            figures = figures
                .and(DIM, " · ")
                .and(if used >= 80 { YELLOW } else { DIM }, format!("{used}% of {window}"));
        }
        if status.session.usage.cost > 0.0 {
            figures = figures.and(DIM, format!(" · {}", words::dollars(status.session.usage.cost)));
        }
        let model = match status.model.is_empty() {
            true => Line::new(YELLOW, "no model yet: /connect"),
            false => Line::new(DIM, &status.model),
        };
        let right =
            model.cut(width.saturating_sub(left.width() + figures.width() + 2)).join(figures);
        let hint = " · Shift+Tab to change";
        if left.width() + cells(hint) + right.width() + 2 <= width {
            left = left.and(DIM, hint);
        }
        left.pad(width.saturating_sub(right.width())).join(right)
    }
}

/// The items around the first open one. A finished list takes no room.
fn todos(todos: &[Todo]) -> Vec<Line> {
    let is_open = |todo: &Todo| matches!(todo.status, TodoStatus::Pending | TodoStatus::Running);
    let Some(current) = todos.iter().position(is_open) else { return Vec::new() };
    let first = current.saturating_sub(1).min(todos.len().saturating_sub(TODO_ROWS));
    let line = |todo: &Todo| {
        let (mark, style) = match todo.status {
            TodoStatus::Pending => ("[ ]", PLAIN),
            TodoStatus::Running => ("[~]", CYAN | BOLD),
            TodoStatus::Completed => ("[x]", DIM),
            TodoStatus::Failed => ("[!]", RED),
        };
        Line::new(style, format!("  {mark} {}", todo.title))
    };
    let mut lines: Vec<_> = todos.iter().skip(first).take(TODO_ROWS).map(line).collect();
    if todos.len() > TODO_ROWS {
        let done = todos.iter().filter(|todo| todo.status == TodoStatus::Completed).count();
        lines.push(Line::new(DIM, format!("  {done} of {} done", todos.len())));
    }
    lines
}
