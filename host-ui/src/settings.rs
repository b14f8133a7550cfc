//! The settings: appearance, the provider, what the project has been allowed, and MCP servers.

mod servers;
mod usage;

use egui::{ScrollArea, Ui};
use lucide_icons::Icon;
use papr_protocol::{
    Decision, Error,
    request::{ListRights, Remembered, RevokeRight, SetTrust, TrustStatus},
};

use self::servers::Servers;
use crate::{
    action::{self, Action},
    connect::ConnectForm,
    link::{Fetched, Worker},
    project::Open,
    saved::Theme,
    theme::{self, colors},
    widgets::{self, Button, Row},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Page {
    Appearance,
    Provider,
    Rights,
    Servers,
    Usage,
}

const PAGES: [(Page, &str); 5] = [
    (Page::Appearance, "General"),
    (Page::Provider, "Provider"),
    (Page::Rights, "Rights"),
    (Page::Servers, "MCP"),
    (Page::Usage, "Usage"),
];

pub struct Settings {
    page: Page,
    connect: Option<ConnectForm>,
    rights: Option<Fetched<Vec<Remembered>>>,
    servers: Option<Servers>,
}

impl Settings {
    pub fn new(page: Page) -> Self {
        Self { page, connect: None, rights: None, servers: None }
    }

    /// Tells whether it was closed.
    pub fn show(
        &mut self,
        ui: &mut Ui,
        worker: &Worker,
        theme: Theme,
        open: Option<&mut Open>,
    ) -> bool {
        let mut is_closed = false;
        widgets::ends(
            ui,
            |ui| is_closed = Button::icon(Icon::X, "Close the settings").clicked(ui),
            |ui, ()| widgets::heading(ui, "Settings"),
        );
        widgets::segments(ui, &mut self.page, &PAGES);
        widgets::rule(ui);
        let height = (ui.ctx().content_rect().height() * 0.8 - 130.0).min(470.0);
        let area = ScrollArea::vertical()
            .id_salt(self.page as u8)
            .max_height(height)
            .min_scrolled_height(height);
        area.auto_shrink(false).show(ui, |ui| {
            ui.add_space(4.0);
            match (self.page, open) {
                (Page::Appearance, _) => general(ui, worker, theme),
                (_, None) => {
                    widgets::empty(ui, Icon::FolderOpen, "No project is open", "Open one first.")
                }
                (Page::Provider, Some(open)) => self
                    .connect
                    .get_or_insert_with(|| ConnectForm::new(&open.link))
                    .show(ui, &open.link),
                (Page::Usage, Some(open)) => usage::show(ui, &open.sessions),
                (Page::Rights, Some(open)) => {
                    self.rights(ui, open);
                    trust(ui, open);
                }
                (Page::Servers, Some(open)) => self
                    .servers
                    .get_or_insert_with(|| Servers::new(&open.link))
                    .show(ui, &open.link),
            }
        });
        is_closed
    }

    fn rights(&mut self, ui: &mut Ui, open: &mut Open) {
        section(ui, "Remembered rights");
        let list = ListRights { session: open.chat().and_then(|chat| chat.session()) };
        let rights = self.rights.get_or_insert_with(|| open.link.call(list.clone()).into());
        let Some(held) = widgets::fetched(ui, rights) else { return };
        if held.is_empty() {
            widgets::note(
                ui,
                "None. What you allow for this chat, or always in this project, is listed here.",
            );
        }
        let mut revoked = None;
        for Remembered { right, span } in held {
            let revoke = |ui: &mut Ui| {
                if Button::new("Revoke").clicked(ui) {
                    revoked = Some(right.clone());
                }
                ui.add_space(6.0);
                widgets::caption(
                    ui,
                    if *span == Decision::Always { "Always" } else { "This chat" },
                );
            };
            widgets::ends(ui, revoke, |ui, ()| {
                drop(widgets::short(ui, right.to_string(), theme::code(), colors(ui).text))
            });
        }
        if let Some(right) = revoked {
            rights.renew(open.link.task(async |link| {
                link.kernel.call(RevokeRight { right }).await?;
                link.kernel.call(list).await
            }));
        }
    }
}

fn section(ui: &mut Ui, title: &str) {
    widgets::text(ui, title, theme::strong(theme::TEXT), colors(ui).text);
}

fn general(ui: &mut Ui, worker: &Worker, mut theme: Theme) {
    section(ui, "Theme");
    if widgets::segments(
        ui,
        &mut theme,
        &[(Theme::System, "System"), (Theme::Light, "Light"), (Theme::Dark, "Dark")],
    ) {
        worker.act(Action::Theme(theme));
    }
    ui.add_space(8.0);
    section(ui, "Zoom");
    let mut zoom = ui.ctx().zoom_factor();
    if widgets::segments(
        ui,
        &mut zoom,
        &[(0.9, "90%"), (1.0, "100%"), (1.1, "110%"), (1.25, "125%"), (1.5, "150%")],
    ) {
        ui.ctx().set_zoom_factor(zoom);
    }
    ui.add_space(8.0);
    section(ui, "Keys");
    let keys = |modifiers, key| Some(egui::KeyboardShortcut::new(modifiers, key));
    let own = [
        ("Send, or queue during a turn", keys(egui::Modifiers::NONE, egui::Key::Enter)),
        ("Steer the running turn", keys(egui::Modifiers::COMMAND, egui::Key::Enter)),
        ("New line", keys(egui::Modifiers::SHIFT, egui::Key::Enter)),
        ("Stop", keys(egui::Modifiers::NONE, egui::Key::Escape)),
    ];
    ui.spacing_mut().item_spacing.y = 0.0;
    for (name, keys) in
        own.into_iter().chain(action::commands().map(|command| (command.name, command.shortcut)))
    {
        if let Some(keys) = keys.map(|keys| widgets::keys(ui, keys)) {
            let keys = |ui: &mut Ui| {
                ui.add_space(10.0);
                widgets::caption(ui, keys);
            };
            widgets::ends(ui, keys, |ui, ()| widgets::note(ui, name));
        }
    }
}

fn trust(ui: &mut Ui, open: &mut Open) {
    ui.add_space(12.0);
    section(ui, "Trust");
    let Some(trust) = widgets::fetched(ui, &mut open.trust).cloned() else { return };
    if trust.files.is_empty() {
        return widgets::note(ui, "This project has no file that needs trust.");
    }
    let state = if trust.trusted {
        "They are trusted until they change."
    } else {
        "They are ignored until you trust them."
    };
    widgets::note(ui, format!("These files can run programs or widen what Papr may do. {state}"));
    widgets::wide(ui, widgets::well(ui).inner_margin(4), |ui| {
        ui.spacing_mut().item_spacing.y = 0.0;
        trust.files.iter().for_each(|file| drop(Row::new(file).icon(Icon::FileCog).show(ui)));
    });
    if Button::new(if trust.trusted { "Stop trusting them" } else { "Trust them" }).clicked(ui) {
        open.link.run(async move |link| {
            // The answer is about the files that were listed.
            let done = match link.kernel.call(TrustStatus {}).await?.files == trust.files {
                true => link.kernel.call(SetTrust { trusted: !trust.trusted }).await.map(drop),
                false => Err(Error::conflict(
                    "the project's files have changed meanwhile. Look at the list again",
                )),
            };
            link.act(Action::Refresh);
            done
        });
    }
}
