//! What each key does.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use papr_protocol::{
    Mode, Result,
    request::{AcceptPlan, Cancel},
};
use tokio::time::Instant;

use super::{Chat, End};
use crate::flows;

impl Chat {
    pub(super) async fn input(&mut self, event: Event) -> Result<()> {
        self.drop_settled_dialogs();
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => {
                self.last_key = Instant::now();
                self.key(key).await?;
            }
            Event::Paste(text) => match self.dialogs.front_mut().filter(|open| open.focused) {
                Some(open) if open.dialog.has_field() => open.dialog.paste(&text),
                Some(_) => {}
                None => {
                    self.editor.paste(&text);
                    self.completion.close();
                }
            },
            _ => {}
        }
        Ok(())
    }

    async fn key(&mut self, key: KeyEvent) -> Result<()> {
        let control = match key.code {
            KeyCode::Char(c) if key.modifiers == KeyModifiers::CONTROL => Some(c),
            _ => None,
        };
        let leaving = std::mem::take(&mut self.leaving);
        match (key.code, control) {
            (_, Some('z')) => self.screen.suspend()?,
            (_, Some('l')) => self.screen.clear()?,
            (_, Some('o')) => self.transcript.unfold(),
            _ if self.dialog_key(key) || self.completion_key(key) => {}
            (KeyCode::Esc, _) => self.interrupt().await?,
            (_, Some('c')) if self.status.busy => self.interrupt().await?,
            (_, Some('c')) if !self.editor.is_empty() => {
                self.history.add(&self.editor.take());
                self.completion.close();
            }
            (_, Some('c')) if !leaving => self.leaving = true,
            (_, Some('c' | 'd')) if self.editor.is_empty() => self.end = Some(End::Left),
            (_, Some('g')) if self.plan_ready => {
                self.kernel.call(AcceptPlan { session: self.status.session.id.clone() }).await?;
            }
            (_, Some('r')) => {
                let prompts = self.history.prompts().clone();
                self.start(|flow| flows::recall(flow, prompts));
            }
            (KeyCode::BackTab, _) => {
                let mode = match self.status.session.settings.mode {
                    Mode::Agent => Mode::Plan,
                    Mode::Plan => Mode::Ask,
                    Mode::Ask | Mode::App => Mode::Agent,
                };
                self.start(|flow| flows::set_mode(flow, mode));
            }
            (_, Some('j')) => self.new_line(self.editor.before_cursor().len()),
            (KeyCode::Enter, _) => match self.editor.before_cursor() {
                typed if !key.modifiers.is_empty() => self.new_line(typed.len()),
                typed if typed.ends_with('\\') => self.new_line(typed.len() - 1),
                _ => self.submit(true).await?,
            },
            (KeyCode::Tab, _) if self.status.busy => self.submit(false).await?,
            (KeyCode::Up, _) | (_, Some('p')) => self.change_row(-1),
            (KeyCode::Down, _) | (_, Some('n')) => self.change_row(1),
            _ => {
                self.editor.press(key);
                if let Some(source) = self.completion.update(&self.editor) {
                    self.start(|flow| flows::fetch(flow, source));
                }
            }
        }
        Ok(())
    }

    /// Whether the dialog in front took the key.
    fn dialog_key(&mut self, key: KeyEvent) -> bool {
        let Some(open) = self.dialogs.front_mut() else { return false };
        if !open.focused {
            open.focused = key.code == KeyCode::Tab && open.shown.is_some();
            return open.focused;
        }
        if let Some(answer) = open.dialog.press(key)
            && let Some(open) = self.dialogs.pop_front()
        {
            _ = open.answer.send(answer);
        }
        true
    }

    /// Whether the suggestions took the key.
    fn completion_key(&mut self, key: KeyEvent) -> bool {
        match key.code {
            _ if !self.completion.is_open() || !key.modifiers.is_empty() => return false,
            KeyCode::Up => self.completion.step(-1),
            KeyCode::Down => self.completion.step(1),
            KeyCode::Esc => self.completion.close(),
            KeyCode::Tab => _ = self.completion.accept(&mut self.editor),
            KeyCode::Enter => return !self.completion.accept(&mut self.editor),
            _ => return false,
        }
        true
    }

    fn new_line(&mut self, from: usize) {
        self.editor.replace(from, "\n");
        self.completion.close();
    }

    fn change_row(&mut self, step: isize) {
        self.completion.close();
        if !self.editor.change_row(step, self.screen.width) {
            self.history.browse(step, &mut self.editor);
        }
    }

    async fn submit(&mut self, steer: bool) -> Result<()> {
        self.completion.close();
        let text = self.editor.take().trim_end().to_owned();
        if text.is_empty() {
            return Ok(());
        }
        self.history.add(&text);
        self.send(text, steer).await
    }

    /// Stops the turn. What was queued behind it comes back to the editor.
    async fn interrupt(&mut self) -> Result<()> {
        let mut queued =
            self.kernel.call(Cancel { session: self.status.session.id.clone() }).await?;
        if !queued.is_empty() {
            queued.extend((!self.editor.is_empty()).then(|| self.editor.take()));
            self.editor.set(&queued.join("\n"));
            self.completion.close();
        }
        Ok(())
    }
}
