//! The latest commits, and what each changed.

use egui::Ui;
use lucide_icons::Icon;
use papr_protocol::GitCommit;
use papr_terminal::words;
use serde_json::json;

use crate::{
    diff::Listing,
    link::{Fetched, Link, off_thread},
    widgets::{self, Row},
};

#[derive(Default)]
pub struct History {
    pub is_fresh: bool,
    commits: Fetched<Vec<GitCommit>>,
    chosen: Option<(GitCommit, Fetched<Listing>)>,
}

impl History {
    pub fn show(&mut self, ui: &mut Ui, link: &Link, side_by_side: &mut bool) -> Option<String> {
        if !std::mem::replace(&mut self.is_fresh, true) {
            self.commits.renew(link.task(async |link| link.method("git", "log", json!({})).await));
        }
        if let Some(Err(error)) = self.commits.result() {
            widgets::empty(
                ui,
                Icon::GitBranch,
                "No repository to show",
                &words::sentence(&error.message),
            );
            return None;
        }
        let commits = widgets::fetched(ui, &mut self.commits)?;
        if commits.is_empty() {
            widgets::empty(
                ui,
                Icon::History,
                "No commits yet",
                "The first one can be made under Changes.",
            );
            return None;
        }
        super::upper_list(ui, "history", self.chosen.is_none(), commits.len(), |ui, index| {
            let commit = &commits[index];
            let is_chosen = self.chosen.as_ref().is_some_and(|(chosen, _)| chosen.id == commit.id);
            if Row::new(&commit.subject)
                .icon(Icon::GitCommitHorizontal)
                .end(&commit.date)
                .chosen(is_chosen)
                .clicked(ui)
            {
                let id = commit.id.clone();
                let diff = link.task(async move |link| {
                    let commits: Vec<GitCommit> =
                        link.method("git", "log", json!({"target": id})).await?;
                    if commits.len() == 1 {
                        return Ok(Listing::output(
                            "The first commit has nothing to be compared with.",
                        ));
                    }
                    let diff: String = link
                        .method("git", "diff", json!({"target": format!("{id}^..{id}")}))
                        .await?;
                    off_thread(move || Ok(Listing::diff(&diff))).await
                });
                self.chosen = Some((commit.clone(), diff.into()));
            }
        });
        let (commit, diff) = self.chosen.as_mut()?;
        let title = format!("{:.9} by {}", commit.id, commit.author);
        let copy =
            |ui: &mut Ui| widgets::copy_button(ui, "Copy the commit's id", || commit.id.clone());
        super::viewer(ui, &title, diff, Some(side_by_side), copy)
    }
}
