//! The form that tries a provider, and saves it if it answers.

use egui::{TextEdit, Ui};
use papr_protocol::{
    Level, Model,
    request::{Connect, ListProviders, Provider},
};

use crate::{
    action::Action,
    link::{Fetched, Link, Task},
    widgets::{self, Button, Row},
};

/// The provider's name for an address that the user gives.
const CUSTOM: &str = "custom";

#[derive(Default)]
pub struct ConnectForm {
    providers: Fetched<Vec<Provider>>,
    chosen: Option<Provider>,
    address: String,
    key: String,
    model: String,
    trying: Task<Model>,
    outcome: Option<(Level, String)>,
}

impl ConnectForm {
    pub fn new(link: &Link) -> Self {
        Self { providers: providers(link).into(), ..Self::default() }
    }

    pub fn show(&mut self, ui: &mut Ui, link: &Link) {
        match self.trying.take() {
            Some(Ok(model)) => {
                *self = Self {
                    outcome: Some((
                        Level::Info,
                        format!("Connected. Papr now uses {}.", model.name()),
                    )),
                    ..Self::new(link)
                }
            }
            Some(Err(error)) => self.outcome = Some((Level::Error, error.message)),
            None => {}
        }
        self.choose(ui);
        if let Some(provider) = self.chosen.clone() {
            self.fields(ui, link, &provider);
        }
        if let Some((level, message)) = &self.outcome {
            widgets::banner(ui, *level, message);
        }
    }

    fn choose(&mut self, ui: &mut Ui) {
        let Some(providers) = widgets::fetched(ui, &mut self.providers) else { return };
        let mut clicked =
            providers.iter().find(|provider| provider.current && self.chosen.is_none());
        widgets::wide(ui, widgets::well(ui).inner_margin(4), |ui| {
            ui.spacing_mut().item_spacing = egui::vec2(4.0, 0.0);
            let count = if ui.available_width() > 440.0 { 3 } else { 2 };
            ui.columns(count, |columns| {
                for (index, provider) in providers.iter().enumerate() {
                    let is_chosen =
                        self.chosen.as_ref().is_some_and(|chosen| chosen.name == provider.name);
                    let row = Row::new(short_title(provider))
                        .chosen(is_chosen)
                        .end(if provider.current { "in use" } else { "" });
                    let row = row.show(&mut columns[index % count]);
                    let row = if provider.title.is_empty() {
                        row
                    } else {
                        row.on_hover_text(&provider.title)
                    };
                    if row.clicked() && !self.trying.is_running() {
                        (clicked, self.outcome) = (Some(provider), None);
                    }
                }
            });
        });
        if let Some(provider) = clicked {
            // A key that was typed for one provider must not go to another.
            (self.address, self.key, self.model) =
                (provider.base_url.clone(), String::new(), String::new());
            self.chosen = Some(provider.clone());
        }
    }

    fn fields(&mut self, ui: &mut Ui, link: &Link, provider: &Provider) {
        let key_hint = match (provider.has_key, provider.needs_key) {
            (true, _) => "Leave blank to keep the saved key",
            (false, true) => "Paste the key",
            (false, false) => "Only if the server needs one",
        };
        let mut is_sent = false;
        for (name, edit) in [
            (
                "Address",
                TextEdit::singleline(&mut self.address).hint_text("It usually ends in /v1"),
            ),
            ("API key", TextEdit::singleline(&mut self.key).password(true).hint_text(key_hint)),
            (
                "Model",
                TextEdit::singleline(&mut self.model).hint_text("Leave blank to let Papr choose"),
            ),
        ] {
            ui.add_space(2.0);
            is_sent |= widgets::entered(&widgets::labelled_field(ui, name, edit));
        }
        let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let is_ready = given(&self.address).is_some() && !self.trying.is_running();
        ui.add_space(4.0);
        ui.horizontal(|ui| {
            is_sent |= Button::new("Test and connect").primary().enabled(is_ready).clicked(ui);
            match self.trying.is_running() {
                true => widgets::waiting(ui, "Asking the model for one word…"),
                false => drop(widgets::caption(ui, "The key is sent only to this address.")),
            }
        });
        if is_sent && is_ready {
            let request = Connect {
                provider: provider.name.clone(),
                key: given(&self.key),
                base_url: given(&self.address).filter(|address| *address != provider.base_url),
                model: given(&self.model),
                check: true,
            };
            self.outcome = None;
            self.trying = link.task(async |link| {
                link.kernel
                    .call(request)
                    .await
                    .inspect(|model| link.act(Action::Connected(model.clone())))
            });
        }
    }
}

fn providers(link: &Link) -> Task<Vec<Provider>> {
    link.task(async |link| {
        let mut providers = link.kernel.call(ListProviders {}).await?;
        if providers.iter().all(|provider| provider.name != CUSTOM) {
            let (name, title, base_url) = (CUSTOM.into(), String::new(), String::new());
            providers.push(Provider {
                name,
                title,
                base_url,
                needs_key: false,
                has_key: false,
                current: false,
            });
        }
        providers.sort_by_key(|provider| {
            (provider.name == CUSTOM, !provider.needs_key, short_title(provider).to_lowercase())
        });
        Ok(providers)
    })
}

fn short_title(provider: &Provider) -> &str {
    match provider.title.split([',', '(']).next().unwrap_or_default().trim() {
        _ if provider.name == CUSTOM => "Other server",
        "" => &provider.name,
        title => title,
    }
}
