//! The pane beside the chat: the repository's changes and history, and the project's files.

mod changes;
mod files;
mod history;

use std::{io::Read, path::Path};

use egui::{Frame, Margin, Panel, ScrollArea, Ui};
use lucide_icons::Icon;
use papr_protocol::{Error, Result};
use serde::{Deserialize, Serialize};

use self::{changes::Changes, files::Files, history::History};
use crate::{
    chat::Chat,
    diff::Listing,
    link::{Fetched, Link},
    saved::Layout,
    theme::{self, colors},
    widgets::{self, Button},
};

const FILE_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tab {
    Changes,
    History,
    Files,
}

#[derive(Default)]
pub struct Pane {
    pub is_shown: bool,
    pub changes: Changes,
    history: History,
    files: Files,
}

impl Pane {
    /// Files or the repository may have changed. Each tab reads them again when it is next needed.
    pub fn outdate(&mut self) {
        (self.changes.is_fresh, self.history.is_fresh, self.files.is_fresh) = (false, false, false);
    }

    pub fn poll(&mut self, link: &Link) {
        if self.changes.finish(link) {
            self.outdate();
        }
        self.changes.poll(link);
    }

    /// Gives text for the composer: a file's mention, or a line to comment on.
    pub fn show(
        &mut self,
        ui: &mut Ui,
        link: &Link,
        bench: &mut Chat,
        layout: &mut Layout,
    ) -> Option<String> {
        let (mut tab, mut is_closed) = (layout.pane?, false);
        let buttons = |ui: &mut Ui| {
            is_closed = Button::icon(Icon::X, "Close the pane").clicked(ui);
            if Button::icon(Icon::RefreshCw, "Refresh").clicked(ui) {
                self.outdate();
            }
        };
        crate::window::bar(ui, "tabs", buttons, |ui| {
            widgets::segments(
                ui,
                &mut tab,
                &[(Tab::Changes, "Changes"), (Tab::History, "History"), (Tab::Files, "Files")],
            );
        });
        layout.pane = Some(tab).filter(|_| !is_closed);
        if bench.is_asking() {
            Panel::bottom("ask")
                .frame(Frame::new().inner_margin(8))
                .resizable(false)
                .show(ui, |ui| bench.show_ask(ui, 500.0));
        }
        ui.spacing_mut().item_spacing.y = 0.0;
        match tab {
            Tab::Changes => self.changes.show(ui, link, bench.session(), &mut layout.side_by_side),
            Tab::History => self.history.show(ui, link, &mut layout.side_by_side),
            Tab::Files => self.files.show(ui, link),
        }
    }
}

/// The upper part of a tab, which leaves most of the room to what is chosen in it.
fn upper_list(
    ui: &mut Ui,
    name: &str,
    is_alone: bool,
    count: usize,
    row: impl FnMut(&mut Ui, usize),
) {
    let height = if is_alone {
        ui.available_height() - 8.0
    } else {
        (ui.available_height() * 0.35).max(theme::CONTROL * 2.0)
    };
    widgets::padded(ui, Margin::symmetric(8, 4), |ui| {
        widgets::list(ui, ScrollArea::vertical().id_salt(name).max_height(height), count, row)
    });
}

/// A titled diff or file. `buttons` run leftwards from the title's end. Gives a line to comment on.
fn viewer(
    ui: &mut Ui,
    title: &str,
    listing: &mut Fetched<Listing>,
    side_by_side: Option<&mut bool>,
    buttons: impl FnOnce(&mut Ui),
) -> Option<String> {
    let (colors, is_split) = (colors(ui), side_by_side.as_deref() == Some(&true));
    widgets::rule(ui);
    widgets::wide(
        ui,
        Frame::new().fill(colors.sunken).inner_margin(Margin {
            left: 16,
            right: 8,
            top: 3,
            bottom: 3,
        }),
        |ui| {
            let right = |ui: &mut Ui| {
                buttons(ui);
                if let Some(side_by_side) = side_by_side {
                    *side_by_side ^=
                        Button::icon(Icon::Columns2, "Side by side").chosen(is_split).clicked(ui);
                    let counts = listing.value().map(|listing| {
                        [('−', listing.removed, colors.red), ('+', listing.added, colors.green)]
                    });
                    for (sign, count, color) in
                        counts.into_iter().flatten().filter(|(_, count, _)| *count > 0)
                    {
                        ui.add_space(2.0);
                        widgets::short(
                            ui,
                            format!("{sign}{count}"),
                            theme::regular(theme::SMALL),
                            color,
                        );
                    }
                }
            };
            widgets::ends(ui, right, |ui, ()| {
                drop(widgets::short(ui, title, theme::strong(theme::SMALL), colors.soft))
            });
        },
    );
    widgets::rule(ui);
    match widgets::fetched(ui, listing) {
        Some(listing) if listing.is_empty() => {
            drop(widgets::padded(ui, 16, |ui| widgets::caption(ui, "Nothing to show")))
        }
        Some(listing) => {
            listing.can_pick = true;
            listing.show(ui, ScrollArea::both().id_salt(title).auto_shrink(false), is_split);
        }
        None => {}
    }
    listing.value()?.take_quote()
}

/// A file's text, for the user's eyes only.
fn read(workspace: &Path, path: &str, is_new: bool) -> Result<Listing> {
    let (whole, mut bytes) = (workspace.join(path), Vec::new());
    let failed = |error| Error::io(path, error);
    if let Ok(target) = whole.read_link() {
        return Ok(Listing::output(&format!("A link to {}", target.display())));
    }
    let about = whole.metadata().map_err(failed)?;
    if !about.is_file() {
        return Ok(Listing::output("This is not a plain file."));
    } else if about.len() > FILE_BYTES {
        return Ok(Listing::output("This file is over 16 MB, so it is not shown."));
    }
    std::fs::File::open(&whole)
        .and_then(|file| file.take(FILE_BYTES).read_to_end(&mut bytes))
        .map_err(failed)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(if text.contains('\0') {
        Listing::output("This file is not text.")
    } else {
        Listing::file(path, &text, is_new)
    })
}
