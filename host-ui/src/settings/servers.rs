//! The MCP servers: listing, testing, adding and removing them, and logging in.

use egui::{OpenUrl, TextEdit, Ui};
use lucide_icons::Icon;
use papr_protocol::{
    Error, Level, Result,
    request::{AddServer, AwaitLogin, ListServers, RemoveServer, Server, StartLogin, TestServer},
};
use papr_terminal::words;
use serde_json::{Value, json};

use crate::{
    link::{Fetched, Link, Task},
    theme::{self, colors},
    widgets::{self, Button},
};

#[derive(Default)]
pub struct Servers {
    list: Fetched<Vec<Server>>,
    name: String,
    target: String,
    /// Gives what to tell the user.
    work: Task<String>,
    is_adding: bool,
    outcome: Option<(Level, String)>,
    /// The server whose removal waits for a second click.
    doomed: Option<String>,
}

impl Servers {
    pub fn new(link: &Link) -> Self {
        Self { list: link.call(ListServers {}).into(), ..Self::default() }
    }

    pub fn show(&mut self, ui: &mut Ui, link: &Link) {
        if let Some(result) = self.work.take() {
            if std::mem::take(&mut self.is_adding) && result.is_ok() {
                (self.name, self.target) = Default::default();
            }
            self.outcome = Some(
                result
                    .map_or_else(|error| (Level::Error, error.message), |text| (Level::Info, text)),
            );
            self.list.renew(link.call(ListServers {}));
        }
        match widgets::fetched(ui, &mut self.list).cloned() {
            Some(servers) if servers.is_empty() => widgets::note(
                ui,
                "No servers yet. An MCP server gives the agent more tools, such as a database or a tracker.",
            ),
            servers => {
                servers.into_iter().flatten().for_each(|server| self.server(ui, link, server))
            }
        }
        match &self.outcome {
            _ if self.work.is_running() => widgets::waiting(ui, "Working…"),
            Some((level, text)) => widgets::banner(ui, *level, text),
            None => {}
        }
        ui.add_space(12.0);
        super::section(ui, "Add a server");
        widgets::labelled_field(ui, "Name", TextEdit::singleline(&mut self.name).hint_text("docs"));
        let edit = TextEdit::singleline(&mut self.target)
            .hint_text("https://example.com/mcp, or npx -y some-server");
        widgets::labelled_field(ui, "Address or command", edit);
        let is_ready = !self.name.trim().is_empty() && !self.target.trim().is_empty();
        if Button::new("Add").enabled(is_ready).clicked(ui) {
            let (name, entry) = (self.name.trim().to_owned(), entry(self.target.trim()));
            self.is_adding = true;
            self.work = link.task(async |link| {
                let server =
                    link.kernel.call(AddServer { name, preset: None, entry: entry? }).await?;
                Ok(format!("Added {}.", server.name))
            });
        }
    }

    fn server(&mut self, ui: &mut Ui, link: &Link, server: Server) {
        let colors = colors(ui);
        widgets::wide(ui, widgets::well(ui), |ui| {
            ui.spacing_mut().item_spacing.y = 2.0;
            widgets::ends(
                ui,
                |ui| self.buttons(ui, link, &server),
                |ui, ()| {
                    widgets::short(ui, &server.name, theme::strong(theme::TEXT), colors.text);
                    ui.add_space(4.0);
                    widgets::caption(ui, if server.project { "From the project" } else { "" });
                },
            );
            widgets::verbatim(ui, &server.target, theme::code(), colors.soft);
            if !server.rights.is_empty() {
                let rights: Vec<_> = server.rights.iter().map(ToString::to_string).collect();
                widgets::note(ui, format!("May use {}", rights.join(", ")));
            }
            if let Some(why) = &server.off {
                widgets::text(ui, words::sentence(why), theme::regular(theme::SMALL), colors.amber);
            }
        });
    }

    fn buttons(&mut self, ui: &mut Ui, link: &Link, server: &Server) {
        let name = server.name.clone();
        if self.doomed.as_ref() == Some(&name) {
            if Button::new("Keep").clicked(ui) {
                self.doomed = None;
            } else if Button::new("Remove").danger().clicked(ui) {
                self.doomed = None;
                self.work = link.task(async move |link| {
                    link.kernel
                        .call(RemoveServer { name: name.clone() })
                        .await
                        .map(|()| format!("Removed {name}."))
                });
            }
            return;
        }
        let is_removed =
            !server.project && Button::icon(Icon::Trash2, &format!("Remove {name}")).clicked(ui);
        let is_tested = Button::new("Test").enabled(server.off.is_none()).clicked(ui);
        if server.target.starts_with("http")
            && Button::new("Log in").enabled(server.off.is_none()).clicked(ui)
        {
            self.work = link.task(async move |link| {
                let address = link.kernel.call(StartLogin { name: name.clone() }).await?;
                link.worker.ctx.open_url(OpenUrl::new_tab(address));
                link.worker.ctx.request_repaint();
                link.kernel
                    .call(AwaitLogin { name: name.clone() })
                    .await
                    .map(|()| format!("Logged in to {name}."))
            });
        } else if is_tested {
            self.work = link.task(async move |link| {
                let tools = link.kernel.call(TestServer { name: name.clone() }).await?;
                Ok(format!(
                    "Connected to {name}, which has {}.",
                    words::counted(tools.len(), "tool")
                ))
            });
        } else if is_removed {
            self.doomed = Some(name);
        }
    }
}

fn entry(target: &str) -> Result<Value> {
    if target.starts_with("https://") || target.starts_with("http://") {
        return Ok(json!({"url": target}));
    }
    let words = shlex::split(target).unwrap_or_default();
    let (command, args) = words
        .split_first()
        .ok_or_else(|| Error::invalid("the command has a quote that is not closed"))?;
    Ok(json!({"command": command, "args": args}))
}
