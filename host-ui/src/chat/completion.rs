//! Suggestions for the `/command` or `@path` at the cursor.

use std::{ops::Range, sync::Arc};

use egui::{Align2, Area, Frame, Key, Modifiers, Order, Rect, Ui, vec2};
use lucide_icons::Icon;
use papr_protocol::{Status, request::ListCommands};

use crate::{
    link::{Fetched, Link},
    widgets::{self, Row},
};

const SHOWN: usize = 8;

/// A name and what it is.
type Choice = (String, String);

#[derive(Default)]
pub struct Completion {
    /// The word that is being completed, with its sign, and where it starts.
    word: Option<(String, usize)>,
    all: Fetched<Arc<Vec<Choice>>>,
    best: Fetched<Vec<Choice>>,
    selected: usize,
    is_dismissed: bool,
}

pub fn mention(path: &str) -> String {
    if path.contains(char::is_whitespace) { format!("@\"{path}\" ") } else { format!("@{path} ") }
}

impl Completion {
    pub fn is_open(&mut self) -> bool {
        !self.is_dismissed && self.best.value().is_some_and(|best| !best.is_empty())
    }

    pub fn update(&mut self, link: &Link, status: &Status, text: &str, cursor: usize) {
        let typed = &text[..text.floor_char_boundary(cursor)];
        let word = typed.rsplit(char::is_whitespace).next().unwrap_or_default();
        let (start, is_command) = (typed.len() - word.len(), word.rfind('/') == Some(0));
        if !(word.starts_with('@') || is_command && start == 0) {
            *self = Self::default();
            return;
        }
        if self.word.as_ref().is_none_or(|(earlier, at)| *at != start || earlier[..1] != word[..1])
        {
            let session = Some(status.session.id.clone());
            let all = link.task(async move |link| {
                Ok(Arc::new(if is_command {
                    let commands = link.kernel.call(ListCommands { session }).await?;
                    commands
                        .into_iter()
                        .map(|command| (format!("/{}", command.name), command.description))
                        .collect()
                } else {
                    let paths: Vec<String> =
                        link.method("files", "paths", serde_json::json!({})).await?;
                    paths.into_iter().map(|path| (path, String::new())).collect()
                }))
            });
            *self = Self { all: all.into(), ..Self::default() };
        }
        let word = Some((word.to_owned(), start));
        if self.all.poll() || self.word != word {
            (self.word, self.selected, self.is_dismissed) = (word, 0, false);
            if let (Some(all), Some((word, _))) = (self.all.value().cloned(), self.word.clone()) {
                self.best.renew(link.worker.blocking(move || {
                    let best =
                        papr_terminal::best(&word[1..], all.iter().map(|(name, _)| name.as_str()));
                    Ok(best.into_iter().take(SHOWN).map(|at| all[at].clone()).collect())
                }));
            }
        }
    }

    /// This and `show` give the cursor's new place, if a suggestion was put in the text.
    pub fn take_keys(&mut self, ui: &Ui, text: &mut String) -> Option<usize> {
        if !self.is_open() {
            return None;
        }
        let (best, key) = (self.best.value()?, |key| widgets::take_key(ui, Modifiers::NONE, key));
        widgets::step_with_arrows(ui, &mut self.selected, best.len());
        self.is_dismissed = key(Key::Escape);
        // Enter sends a command that is typed in full.
        let is_whole = best.iter().any(|(name, _)| name == text) && self.selected == 0;
        (key(Key::Tab) || !is_whole && key(Key::Enter)).then(|| self.accept(self.selected, text))?
    }

    pub fn show(&mut self, ui: &Ui, above: Rect, text: &mut String) -> Option<usize> {
        if !self.is_open() {
            return None;
        }
        let (best, mut clicked) = (self.best.value()?, None);
        let area = Area::new(ui.scope_id().with("completion"))
            .order(Order::Foreground)
            .pivot(Align2::LEFT_BOTTOM);
        area.fixed_pos(above.left_top() - vec2(0.0, 6.0)).show(ui.ctx(), |ui| {
            Frame::menu(ui.style()).show(ui, |ui| {
                ui.set_width(above.width() - 14.0);
                ui.spacing_mut().item_spacing.y = 0.0;
                for (index, (name, detail)) in best.iter().enumerate() {
                    let row = Row::new(name).detail(detail).chosen(index == self.selected);
                    let row = if name.starts_with('/') {
                        row
                    } else {
                        row.icon(if name.ends_with('/') { Icon::Folder } else { Icon::File })
                    };
                    clicked = row.clicked(ui).then_some(index).or(clicked);
                }
            });
        });
        self.accept(clicked?, text)
    }

    fn accept(&mut self, index: usize, text: &mut String) -> Option<usize> {
        let ((word, start), (name, _)) = (self.word.as_ref()?, self.best.value()?.get(index)?);
        let range: Range<usize> = *start..start + word.len();
        text.get(range.clone()).filter(|typed| typed == word)?;
        let whole = if word.starts_with('/') { format!("{name} ") } else { mention(name) };
        let end = start + whole.len();
        text.replace_range(range, &whole);
        *self = Self::default();
        Some(end)
    }
}
