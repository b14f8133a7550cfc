//! What has changed in the repository: its diff, staging, committing and switching branches.

use egui::{
    Frame, Key, Margin, Modifiers, Panel, Popup, PopupCloseBehavior, ScrollArea, TextEdit, Ui,
};
use lucide_icons::Icon;
use papr_protocol::{Error, GitFile, GitStatus, Level, request::CallTool};
use papr_terminal::words;
use serde_json::{Value, json};

use crate::{
    action::Action,
    diff::Listing,
    link::{Fetched, Link, Task, off_thread},
    theme::{self, colors},
    widgets::{self, Button, Row},
};

#[derive(Default)]
pub struct Changes {
    pub is_fresh: bool,
    pub status: Fetched<GitStatus>,
    /// Whether it is staged, and a file's index or else the heading of that group.
    rows: Vec<(bool, Option<usize>)>,
    chosen: Option<(bool, GitFile)>,
    diff: Fetched<Listing>,
    has_diff: bool,
    message: String,
    branches: Fetched<Vec<String>>,
    new_branch: String,
    work: Task<String>,
    is_committing: bool,
    problem: Option<String>,
}

/// The git tool reads a path as a pattern.
fn literal(path: &str) -> String {
    let escape = |(at, c)| match c {
        '*' | '?' | '[' => format!("[{c}]"),
        '\\' => r"[\\]".into(),
        ':' | '!' if at == 0 => format!("[{c}]").replace('!', r"\!"),
        c => String::from(c),
    };
    path.char_indices().map(escape).collect()
}

fn paths(file: &GitFile) -> Vec<String> {
    [&file.path].into_iter().chain(&file.renamed_from).map(|path| literal(path)).collect()
}

fn is_in(file: &GitFile, staged: bool) -> bool {
    if staged { !matches!(file.staged, ' ' | '?' | 'U') } else { file.unstaged != ' ' }
}

impl Changes {
    pub fn is_busy(&self) -> bool {
        self.work.is_running()
    }

    /// Tells whether a change to the repository has just ended.
    pub fn finish(&mut self, link: &Link) -> bool {
        let Some(result) = self.work.take() else { return false };
        if std::mem::take(&mut self.is_committing) && result.is_ok() {
            self.message.clear();
            link.act(Action::Toast(Level::Info, "Committed.".into()));
        }
        self.problem = result.err().map(|error| error.message);
        true
    }

    pub fn poll(&mut self, link: &Link) {
        if self.status.poll() {
            self.take_status();
        }
        if !self.status.is_running() && !std::mem::replace(&mut self.is_fresh, true) {
            self.status
                .renew(link.task(async |link| link.method("git", "status", json!({})).await));
        }
    }

    fn take_status(&mut self) {
        let files = self.status.value().map_or(&[][..], |status| &status.files);
        self.rows.clear();
        for staged in [true, false] {
            let mut group = (0..files.len()).filter(|at| is_in(&files[*at], staged)).peekable();
            self.rows.extend(group.peek().map(|_| (staged, None)));
            self.rows.extend(group.map(|at| (staged, Some(at))));
        }
        // The same file stays in view, in whichever group it is now.
        let all = self.rows.iter().filter_map(|(staged, at)| Some((*staged, &files[(*at)?])));
        let distance = |(staged, file): &(bool, &GitFile)| {
            self.chosen.as_ref().map(|(was, old)| (old.path != file.path, was != staged))
        };
        let next = all.min_by_key(distance).map(|(staged, file)| (staged, file.clone()));
        if next.as_ref().map(|(_, file)| &file.path)
            != self.chosen.as_ref().map(|(_, file)| &file.path)
        {
            self.diff = Fetched::default();
        }
        (self.chosen, self.has_diff) = (next, false);
    }

    fn run(&mut self, link: &Link, session: Option<String>, arguments: Value) {
        self.problem = None;
        self.work = link.task(async move |link| {
            let discards = arguments["action"] == "restore" && arguments["staged"] != true;
            let output =
                link.kernel.call(CallTool { session, name: "git".into(), arguments }).await?;
            let text = output.text();
            if output.is_error {
                return Err(Error::failed(text));
            }
            if let Some(backup) =
                text.split_whitespace().find(|word| discards && word.starts_with("refs/"))
            {
                link.act(Action::Toast(
                    Level::Info,
                    format!("Discarded. The files as they were are kept in {backup}"),
                ));
            } else if text.starts_with("Left out") {
                link.act(Action::Toast(
                    Level::Warning,
                    text.lines().next().unwrap_or_default().into(),
                ));
            }
            Ok(text)
        });
    }

    pub fn discard(&mut self, link: &Link, session: Option<String>, path: &str) {
        self.run(link, session, json!({"action": "restore", "paths": [literal(path)]}));
    }

    pub fn show(
        &mut self,
        ui: &mut Ui,
        link: &Link,
        session: Option<String>,
        side_by_side: &mut bool,
    ) -> Option<String> {
        self.poll(link);
        let (mut request, mut quote) = (None, None);
        if let Some(Err(error)) = self.status.result() {
            widgets::empty(
                ui,
                Icon::GitBranch,
                "No repository to show",
                &words::sentence(&error.message),
            );
            return None;
        }
        widgets::fetched(ui, &mut self.status)?;
        widgets::padded(ui, Margin { bottom: 0, ..Margin::same(8) }, |ui| {
            self.branch(ui, link, &mut request)
        });
        if !self.rows.is_empty() || self.problem.is_some() {
            Panel::bottom("commit")
                .frame(Frame::new().inner_margin(12))
                .resizable(false)
                .show(ui, |ui| self.commit(ui, &mut request));
        }
        self.files(ui, link, &mut request);
        match &self.chosen {
            None => widgets::empty(
                ui,
                Icon::CircleCheck,
                "No changes",
                "What you or the agent change shows here, ready to review and commit.",
            ),
            Some((staged, file)) => {
                if !std::mem::replace(&mut self.has_diff, true) {
                    self.diff.renew(diff(link, *staged, file.clone()));
                }
                quote = super::viewer(ui, &file.path, &mut self.diff, Some(side_by_side), |_| {});
            }
        }
        if let Some(request) = request.filter(|_| !self.is_busy()) {
            self.is_committing = request["action"] == "commit";
            self.run(link, session, request);
        }
        quote
    }

    fn branch(&mut self, ui: &mut Ui, link: &Link, request: &mut Option<Value>) {
        let Some(status) = self.status.value() else { return };
        let mut remarks: Vec<_> = status
            .operation
            .iter()
            .map(|operation| format!("A {operation} is under way"))
            .collect();
        remarks.extend(
            [(status.ahead, "ahead"), (status.behind, "behind")]
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, way)| format!("{count} {way}")),
        );
        widgets::ends(
            ui,
            |ui| drop(widgets::caption(ui, remarks.join(" · "))),
            |ui, ()| {
                let button = Button::menu(status.branch.as_deref().unwrap_or("Detached"))
                    .with(Icon::GitBranch)
                    .within(ui.available_width())
                    .show(ui);
                if button.clicked() {
                    self.branches = link
                        .task(async |link| link.method("git", "branches", json!({})).await)
                        .into();
                }
                widgets::menu(
                    Popup::menu(&button).close_behavior(PopupCloseBehavior::CloseOnClickOutside),
                    280.0,
                    |ui| {
                        let field = widgets::field(
                            ui,
                            "Branch",
                            TextEdit::singleline(&mut self.new_branch)
                                .hint_text("Find or create a branch"),
                        );
                        widgets::focus_if_free(&field);
                        ui.add_space(6.0);
                        let (typed, Some(names)) =
                            (self.new_branch.trim(), widgets::fetched(ui, &mut self.branches))
                        else {
                            return;
                        };
                        let found: Vec<_> =
                            names.iter().filter(|name| name.contains(typed)).collect();
                        widgets::list(
                            ui,
                            ScrollArea::vertical().max_height(250.0).min_scrolled_height(250.0),
                            found.len(),
                            |ui, index| {
                                if Row::new(found[index])
                                    .checked(status.branch.as_ref() == Some(found[index]))
                                    .clicked(ui)
                                {
                                    *request =
                                        Some(json!({"action": "branch", "branch": found[index]}));
                                }
                            },
                        );
                        if !typed.is_empty()
                            && names.iter().all(|name| name != typed)
                            && Row::new("Create").detail(typed).icon(Icon::Plus).clicked(ui)
                        {
                            *request =
                                Some(json!({"action": "branch", "branch": typed, "create": true}));
                        }
                        if request.is_some() {
                            self.new_branch.clear();
                            ui.close();
                        }
                    },
                );
            },
        );
    }

    fn files(&mut self, ui: &mut Ui, link: &Link, request: &mut Option<Value>) {
        let (colors, is_idle) = (colors(ui), !self.is_busy());
        let Some(status) = self.status.value() else { return };
        let mut shift = |ui: &mut Ui, staged: bool, what: &str, paths: Vec<String>| {
            let (icon, verb, action) = if staged {
                (Icon::Minus, "Unstage", "restore")
            } else {
                (Icon::Plus, "Stage", "stage")
            };
            if Button::icon(icon, &format!("{verb} {what}")).enabled(is_idle).clicked(ui) {
                *request = Some(json!({"action": action, "paths": paths, "staged": staged}));
            }
        };
        super::upper_list(ui, "changes", false, self.rows.len(), |ui, index| {
            let (staged, at) = self.rows[index];
            let Some(file) = at.and_then(|at| status.files.get(at)) else {
                return widgets::ends(
                    ui,
                    |ui| shift(ui, staged, "all", vec![".".into()]),
                    |ui, ()| {
                        ui.add_space(8.0);
                        widgets::short(
                            ui,
                            if staged { "Staged" } else { "Not staged" },
                            theme::strong(theme::SMALL),
                            colors.faint,
                        );
                    },
                );
            };
            let (folder, name) =
                file.path.trim_end_matches('/').rsplit_once('/').unwrap_or(("", &file.path));
            let (letter, color) = match if staged { file.staged } else { file.unstaged } {
                'A' | '?' => ('A', colors.green),
                'D' => ('D', colors.red),
                'U' => ('!', colors.red),
                other => (other, colors.amber),
            };
            let is_chosen = self
                .chosen
                .as_ref()
                .is_some_and(|(group, chosen)| *group == staged && chosen.path == file.path);
            let row = Row::new(name).detail(folder).letter(letter, color).chosen(is_chosen).show_with(ui, 2, |ui| {
                shift(ui, staged, &file.path, paths(file));
                let can_discard = !staged && matches!(file.unstaged, 'M' | 'D' | 'T');
                if can_discard && Button::icon(Icon::Undo2, &format!("Discard the changes to {}", file.path)).enabled(is_idle).clicked(ui) {
                    let text = format!("{} goes back to how it was last staged or committed. A backup is kept in the repository.", file.path);
                    link.act(Action::Discard(file.path.clone()).after_asking("Discard these changes?", text, "Discard"));
                }
            });
            if row.clicked() && !is_chosen {
                (self.chosen, self.diff, self.has_diff) =
                    (Some((staged, file.clone())), Fetched::default(), false);
            }
        });
    }

    fn commit(&mut self, ui: &mut Ui, request: &mut Option<Value>) {
        ui.spacing_mut().item_spacing.y = 8.0;
        let area = |name| {
            ScrollArea::vertical().id_salt(name).max_height(130.0).min_scrolled_height(130.0)
        };
        if let Some(problem) = &self.problem {
            area("problem").show(ui, |ui| widgets::banner(ui, Level::Error, problem.trim()));
        }
        let edit =
            TextEdit::multiline(&mut self.message).desired_rows(2).hint_text("Commit message");
        let field = area("message").show(ui, |ui| widgets::field(ui, "Commit message", edit)).inner;
        let staged = self.rows.partition_point(|(staged, _)| *staged).saturating_sub(1);
        let is_ready = !self.message.trim().is_empty() && !self.is_busy();
        let mut is_sent =
            is_ready && field.has_focus() && widgets::take_key(ui, Modifiers::COMMAND, Key::Enter);
        let name = if staged == 0 { "Stage all and commit" } else { "Commit" };
        widgets::ends(
            ui,
            |ui| is_sent |= Button::new(name).primary().enabled(is_ready).clicked(ui),
            |ui, ()| match self.is_busy() {
                true => widgets::waiting(ui, "Working…"),
                false => {
                    drop(widgets::caption(ui, format!("{} staged", words::counted(staged, "file"))))
                }
            },
        );
        if is_sent {
            let paths: &[&str] = if staged == 0 { &["."] } else { &[] };
            *request =
                Some(json!({"action": "commit", "message": self.message.trim(), "paths": paths}));
        }
    }
}

fn diff(link: &Link, staged: bool, file: GitFile) -> Task<Listing> {
    link.task(async move |link| {
        if file.secret {
            return Ok(Listing::output("It may hold secrets, so the change is not shown."));
        } else if matches!(file.unstaged, '?' | 'U') && !staged {
            let workspace = link.kernel.places().workspace.clone();
            return off_thread(move || super::read(&workspace, &file.path, file.unstaged == '?'))
                .await;
        }
        let diff: String =
            link.method("git", "diff", json!({"paths": paths(&file), "staged": staged})).await?;
        off_thread(move || Ok(Listing::diff(&diff))).await
    })
}
