//! "Reset to here" and its undo, each after a preview of what it would do.

use egui::{ScrollArea, Ui};
use lucide_icons::Icon;
use papr_protocol::{
    FileAction, Level, RewindOptions, RewindScope, Rewound, Status, request::Rewind,
};
use papr_terminal::words;

use crate::{
    action::Action,
    link::{Fetched, Link, Task},
    theme::{self, colors},
    widgets::{self, Button, Row},
};

const SCOPES: [(RewindScope, &str); 3] = [
    (RewindScope::Both, "Files and chat"),
    (RewindScope::Files, "Only files"),
    (RewindScope::Conversation, "Only chat"),
];

pub struct Rewinding {
    session: String,
    options: RewindOptions,
    preview: Fetched<Rewound>,
    applying: Task<Rewound>,
    problem: Option<String>,
}

impl Rewinding {
    /// With no message to go back to, it undoes the last reset.
    pub fn new(link: &Link, status: &Status, to: Option<usize>) -> Self {
        let options = RewindOptions { to, undo: to.is_none(), ..RewindOptions::default() };
        let session = status.session.id.clone();
        let mut dialog = Self {
            session,
            options,
            preview: Fetched::default(),
            applying: Task::default(),
            problem: None,
        };
        dialog.look(link);
        dialog
    }

    fn look(&mut self, link: &Link) {
        let options = RewindOptions { dry_run: true, ..self.options.clone() };
        self.preview.renew(link.call(Rewind { session: self.session.clone(), options }));
    }

    /// Once it is over, gives what was done, if anything.
    pub fn show(&mut self, ui: &Ui, link: &Link) -> Option<Option<Rewound>> {
        match self.applying.take() {
            Some(Ok(done)) if done.applied => {
                link.act(Action::Refresh);
                return Some(Some(done));
            }
            Some(result) => {
                self.problem = Some(result.map_or_else(
                    |error| error.message,
                    |_| "Nothing was done, as files have changed since the preview.".into(),
                ));
                self.look(link);
            }
            None => {}
        }
        let mut is_cancelled = false;
        let is_dismissed = widgets::modal(ui, "rewind", 540.0, 20, |ui| {
            widgets::heading(
                ui,
                if self.options.undo { "Undo the reset?" } else { "Reset to before this message?" },
            );
            if !self.options.undo && widgets::segments(ui, &mut self.options.scope, &SCOPES) {
                self.look(link);
            }
            let preview = widgets::fetched(ui, &mut self.preview).map(|preview| {
                describe(ui, preview);
                let conflicts =
                    preview.files.iter().filter(|file| file.action == FileAction::Conflict);
                (preview.blocked, conflicts.map(|file| file.path.clone()).collect::<Vec<_>>())
            });
            self.problem.iter().for_each(|problem| widgets::banner(ui, Level::Error, problem));
            widgets::buttons(ui, |ui| {
                if let Some((is_blocked, overwrite)) = preview {
                    self.choices(ui, link, is_blocked, overwrite);
                }
                is_cancelled =
                    Button::new("Cancel").enabled(!self.applying.is_running()).clicked(ui);
            });
        });
        ((is_cancelled || is_dismissed) && !self.applying.is_running()).then_some(None)
    }

    fn choices(&mut self, ui: &mut Ui, link: &Link, partial: bool, overwrite: Vec<String>) {
        let is_ready = !self.applying.is_running() && !self.preview.is_running();
        let verb = if partial {
            "Skip those files"
        } else if self.options.undo {
            "Undo"
        } else {
            "Reset"
        };
        let mut chosen = Button::new(verb).primary().enabled(is_ready).clicked(ui).then(Vec::new);
        if !overwrite.is_empty() && Button::new("Overwrite them").enabled(is_ready).clicked(ui) {
            chosen = Some(overwrite);
        }
        if let Some(overwrite) = chosen {
            let options = RewindOptions { partial, overwrite, ..self.options.clone() };
            self.applying = link.call(Rewind { session: self.session.clone(), options });
        }
    }
}

fn describe(ui: &mut Ui, preview: &Rewound) {
    let (colors, height) = (colors(ui), theme::CONTROL * 6.0);
    widgets::wide(ui, widgets::well(ui).inner_margin(4), |ui| {
        if preview.files.is_empty() {
            Row::new("No file changes").icon(Icon::Equal).color(colors.faint).show(ui);
            return;
        }
        widgets::list(
            ui,
            ScrollArea::vertical().max_height(height).min_scrolled_height(height),
            preview.files.len(),
            |ui, index| {
                let file = &preview.files[index];
                let (icon, color) = match file.action {
                    FileAction::Restore | FileAction::Merge => (Icon::RotateCcw, colors.accent),
                    FileAction::Delete => (Icon::Trash2, colors.red),
                    FileAction::Keep => (Icon::Equal, colors.faint),
                    FileAction::Conflict | FileAction::Unrestorable => {
                        (Icon::TriangleAlert, colors.amber)
                    }
                };
                Row::new(&file.path)
                    .tinted(icon, color)
                    .detail(&file.reason)
                    .end(file.action.name())
                    .show(ui);
            },
        );
    });
    for (count, verb) in
        [(preview.messages_removed, "Sets aside"), (preview.messages_restored, "Brings back")]
    {
        if count > 0 {
            widgets::note(
                ui,
                format!("{verb} {} and the replies.", words::counted(count, "message")),
            );
        }
    }
    if preview.blocked {
        let lines = ["Some files cannot be put back as they were.".to_owned()]
            .into_iter()
            .chain(preview.gaps.iter().take(3).cloned());
        widgets::banner(ui, Level::Warning, &lines.collect::<Vec<_>>().join("\n"));
    }
}
