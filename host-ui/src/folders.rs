//! Choosing a project's folder, by typing its path, browsing to it or dropping it on the window.

use std::path::{Path, PathBuf};

use egui::{ScrollArea, TextEdit, Ui};
use lucide_icons::Icon;
use papr_protocol::{Error, Level, Result};

use crate::{
    link::{Fetched, Task, Worker},
    theme::{self, colors},
    widgets::{self, Button, Row},
};

pub struct Folders {
    home: PathBuf,
    typed: String,
    /// Each with whether it is a repository.
    within: Fetched<Vec<(PathBuf, bool)>>,
    opening: Task<PathBuf>,
    problem: Option<String>,
    has_focus: bool,
}

impl Folders {
    pub fn new(worker: &Worker, home: &Path) -> Self {
        let mut folders = Self {
            home: home.into(),
            typed: String::new(),
            within: Fetched::default(),
            opening: Task::default(),
            problem: None,
            has_focus: false,
        };
        folders.go(worker, home);
        folders
    }

    fn path(&self) -> PathBuf {
        let typed = Path::new(self.typed.trim());
        self.home.join(typed.strip_prefix("~").unwrap_or(typed))
    }

    fn go(&mut self, worker: &Worker, folder: &Path) {
        self.typed =
            papr_terminal::words::path(folder, &self.home).trim_end_matches('/').to_owned() + "/";
        self.look(worker);
    }

    fn look(&mut self, worker: &Worker) {
        let path = self.path();
        self.problem = None;
        self.within.renew(worker.blocking(move || Ok(folders_at(&path))));
    }

    /// Gives the workspace, once one is chosen.
    pub fn show(&mut self, ui: &mut Ui, worker: &Worker) -> Option<PathBuf> {
        let field = widgets::labelled_field(ui, "Folder", TextEdit::singleline(&mut self.typed));
        if !ui.is_sizing_pass() && !std::mem::replace(&mut self.has_focus, true) {
            widgets::select_all(&field, &self.typed);
        }
        if field.changed() {
            self.look(worker);
        }
        let dropped =
            ui.input_mut(|input| input.raw.dropped_files.pop()).map(|file| file.path().to_owned());
        if let Some(folder) = self.browse(ui).or(dropped) {
            self.go(worker, &folder);
        }
        self.problem.iter().for_each(|problem| widgets::banner(ui, Level::Error, problem));
        widgets::buttons(ui, |ui| {
            if Button::new("Open this folder").primary().clicked(ui) || widgets::entered(&field) {
                let path = self.path();
                self.opening = worker.blocking(move || workspace(&path));
            }
        });
        self.opening.take()?.map_err(|error| self.problem = Some(error.message)).ok()
    }

    fn browse(&mut self, ui: &mut Ui) -> Option<PathBuf> {
        let (parent, mut chosen) = (self.path().parent().map(Path::to_owned), None);
        let within = self.within.value().map_or(&[][..], |within| within);
        let height = (ui.ctx().content_rect().height() - 320.0)
            .clamp(2.0 * theme::CONTROL, 8.0 * theme::CONTROL);
        widgets::wide(ui, widgets::well(ui).inner_margin(4), |ui| {
            let area = ScrollArea::vertical()
                .max_height(height)
                .min_scrolled_height(height)
                .auto_shrink(false);
            widgets::list(ui, area, within.len() + 1, |ui, index| {
                let Some((folder, is_repository)) = index.checked_sub(1).map(|at| &within[at])
                else {
                    if Row::new("Up one folder")
                        .icon(Icon::CornerLeftUp)
                        .color(colors(ui).faint)
                        .clicked(ui)
                    {
                        chosen = parent.clone();
                    }
                    return;
                };
                let name = folder.file_name().unwrap_or_default().to_string_lossy();
                let row = Row::new(&name).icon(Icon::Folder);
                if if *is_repository {
                    row.tinted(Icon::FolderGit2, colors(ui).accent).end("git")
                } else {
                    row
                }
                .clicked(ui)
                {
                    chosen = Some(folder.clone());
                }
            });
        });
        chosen
    }
}

/// The folders in this one, or if it is only the start of a name, those that it could become.
fn folders_at(path: &Path) -> Vec<(PathBuf, bool)> {
    let (folder, start) = match path.parent().zip(path.file_name()) {
        Some((parent, name)) if !path.is_dir() => (parent, name.to_string_lossy().to_lowercase()),
        _ => (path, String::new()),
    };
    let fits = |entry: &std::fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        name.starts_with(&start)
            && name.starts_with('.') == start.starts_with('.')
            && entry.path().is_dir()
    };
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().filter(fits);
    let mut found: Vec<_> =
        entries.map(|entry| (entry.path(), entry.path().join(".git").exists())).collect();
    found.sort_by_cached_key(|(path, _)| path.to_string_lossy().to_lowercase());
    found
}

fn workspace(path: &Path) -> Result<PathBuf> {
    let places = papr_runtime::find_places(path)?;
    // The picker starts there, so one careless click would give the agent all of the user's files.
    if places.home.starts_with(&places.workspace) {
        return Err(Error::invalid(
            "that folder holds all of your files. Choose a project's folder inside it",
        ));
    }
    Ok(places.workspace)
}
