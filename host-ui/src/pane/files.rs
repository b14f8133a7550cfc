//! The project's files as a tree, found by name, and read with their code coloured.

use std::{collections::HashSet, sync::Arc};

use egui::{Margin, TextEdit, Ui};
use lucide_icons::Icon;

use crate::{
    diff::Listing,
    link::{Fetched, Link, Task, off_thread},
    widgets::{self, Button, Row},
};

#[derive(Default)]
pub struct Files {
    pub is_fresh: bool,
    /// In the tree's order. A folder's ends in a slash.
    paths: Fetched<Arc<Vec<String>>>,
    /// The paths that are in view, and whether they are a search's results.
    rows: Fetched<(Vec<String>, bool)>,
    unfolded: HashSet<String>,
    query: String,
    chosen: Option<(String, Fetched<Listing>)>,
}

impl Files {
    /// Gives text for the composer.
    pub fn show(&mut self, ui: &mut Ui, link: &Link) -> Option<String> {
        let mut is_changed = self.paths.poll();
        if !self.paths.is_running() && !std::mem::replace(&mut self.is_fresh, true) {
            self.paths.renew(paths(link));
            self.chosen.iter_mut().for_each(|(path, listing)| listing.renew(read(link, path)));
        }
        let edit = TextEdit::singleline(&mut self.query).hint_text("Find a file by name");
        is_changed |= widgets::padded(ui, Margin { bottom: 2, ..Margin::same(10) }, |ui| {
            widgets::field(ui, "Find a file", edit)
        })
        .changed();
        is_changed |= self.paths.poll();
        let paths = widgets::fetched(ui, &mut self.paths)?.clone();
        is_changed |=
            self.tree(ui, link) || self.rows.result().is_none() && !self.rows.is_running();
        if is_changed {
            let (query, unfolded) = (self.query.trim().to_owned(), self.unfolded.clone());
            self.rows.renew(
                link.worker
                    .blocking(move || Ok((rows(&paths, &query, &unfolded), !query.is_empty()))),
            );
        }
        let ((path, listing), mut is_closed, mut mention) = (self.chosen.as_mut()?, false, None);
        let quote = super::viewer(ui, path, listing, None, |ui| {
            is_closed = Button::icon(Icon::X, "Close the file").clicked(ui);
            mention = Button::icon(Icon::AtSign, "Mention it in the chat")
                .clicked(ui)
                .then(|| crate::chat::mention(path));
        });
        self.chosen.take_if(|_| is_closed);
        mention.or(quote)
    }

    /// Tells whether a folder was folded or unfolded.
    fn tree(&mut self, ui: &mut Ui, link: &Link) -> bool {
        let Some((rows, is_search)) = self.rows.value() else { return false };
        if rows.is_empty() {
            widgets::padded(ui, 18, |ui| {
                widgets::caption(
                    ui,
                    if *is_search { "No file has such a name" } else { "This folder is empty" },
                )
            });
        }
        let mut is_changed = false;
        super::upper_list(ui, "files", self.chosen.is_none(), rows.len(), |ui, index| {
            let (path, bare) = (&rows[index], rows[index].trim_end_matches('/'));
            let (folder, name) = bare.rsplit_once('/').unwrap_or(("", bare));
            let row = Row::new(name)
                .chosen(self.chosen.as_ref().is_some_and(|(chosen, _)| chosen == path));
            let row =
                if *is_search { row.detail(folder) } else { row.indent(bare.matches('/').count()) };
            if !path.ends_with('/') {
                if row.icon(Icon::File).clicked(ui) {
                    self.chosen = Some((path.clone(), read(link, path).into()));
                }
            } else if row
                .icon(if self.unfolded.contains(path) {
                    Icon::ChevronDown
                } else {
                    Icon::ChevronRight
                })
                .clicked(ui)
            {
                is_changed = self.unfolded.remove(path) || self.unfolded.insert(path.clone());
            }
        });
        is_changed
    }
}

fn paths(link: &Link) -> Task<Arc<Vec<String>>> {
    link.task(async |link| {
        let mut paths: Vec<String> = link.method("files", "paths", serde_json::json!({})).await?;
        off_thread(move || {
            let order = |part: &str| (!part.ends_with('/'), part.to_lowercase(), part.to_owned());
            paths.sort_by_cached_key(|path| {
                path.split_inclusive('/').map(order).collect::<Vec<_>>()
            });
            Ok(Arc::new(paths))
        })
        .await
    })
}

fn read(link: &Link, path: &str) -> Task<Listing> {
    let (workspace, path) = (link.kernel.places().workspace.clone(), path.to_owned());
    link.worker.blocking(move || super::read(&workspace, &path, false))
}

fn rows(paths: &[String], query: &str, unfolded: &HashSet<String>) -> Vec<String> {
    if query.is_empty() {
        let is_in_view = |path: &&String| {
            path.trim_end_matches('/')
                .match_indices('/')
                .all(|(at, _)| unfolded.contains(&path[..=at]))
        };
        return paths.iter().filter(is_in_view).cloned().collect();
    }
    let found = papr_terminal::best(query, paths.iter().map(String::as_str));
    found.into_iter().map(|at| paths[at].clone()).filter(|path| !path.ends_with('/')).collect()
}
