//! Choosing a provider and a model.

use papr_protocol::{
    Error, Level, Model, Result,
    request::{
        Connect, ListModels, ListProviders, Provider, SessionStatus, SetConfig, UpdateSession,
    },
};
use serde_json::Value;

use super::{Action, Flow};
use crate::{
    dialog::{Choice, Dialog, Kind},
    text::*,
    words,
};

/// The provider's name for an address that the user gives.
const CUSTOM: &str = "custom";

/// For a session without a model: says why it has none, or on a first run, connects. Tells whether it has one now.
pub async fn set_up(flow: Flow) -> Result<bool> {
    if flow.kernel.call(ListProviders {}).await?.iter().any(|provider| provider.current) {
        let model = flow.status.session.settings.model.clone().or(Some("primary".into()));
        let retry = flow.kernel.call(UpdateSession { model, ..UpdateSession::of(flow.session()) });
        match flow.during(Kind::Waiting, "Looking for the model…", retry).await {
            Some(Err(error)) => flow.act(Action::Say(Level::Warning, error.message)),
            found => return Ok(found.is_some()),
        }
    }
    connect(&flow, None).await
}

/// Tells whether it connected.
pub async fn connect(flow: &Flow, name: Option<String>) -> Result<bool> {
    let mut providers = flow.kernel.call(ListProviders {}).await?;
    if providers.iter().all(|provider| provider.name != CUSTOM) {
        let (name, title, base_url) = (CUSTOM.into(), String::new(), String::new());
        // After the best-known vendors, where it is seen without scrolling.
        providers.insert(
            providers.len().min(3),
            Provider { name, title, base_url, needs_key: false, has_key: false, current: false },
        );
    }
    if let Some(name) = name {
        let provider = providers.iter().find(|provider| provider.name == name);
        let unknown =
            || Error::invalid(format!("`{name}` is not a provider. /connect lists them."));
        return sign_in(flow, provider.ok_or_else(unknown)?).await;
    }
    let choice = |provider: &Provider| {
        let title = if provider.name == CUSTOM {
            "Any other OpenAI-compatible address"
        } else {
            &provider.title
        };
        Choice::new(
            &provider.name,
            if provider.has_key { format!("has a key · {title}") } else { title.into() },
        )
    };
    let current = providers.iter().position(|provider| provider.current);
    while let Some(at) =
        flow.pick("Connect a model provider", providers.iter().map(choice), current).await
    {
        if sign_in(flow, &providers[at]).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Asks for what the provider needs, again after each failure, until it answers or the user gives up.
async fn sign_in(flow: &Flow, provider: &Provider) -> Result<bool> {
    let (mut address, mut key, mut model) =
        (provider.base_url.clone(), String::new(), String::new());
    let mut problem = Vec::new();
    loop {
        let mut field = async |kind, name: &str, help: &str, value: &mut String| {
            let mut dialog = Dialog::new(kind, format!("{name} for {}", provider.name), []);
            dialog.body = [std::mem::take(&mut problem), Line::each(DIM, help)].concat();
            dialog.field.set(if kind == Kind::Text { value } else { "" });
            let typed = flow.read(dialog).await?;
            if kind == Kind::Text || !typed.is_empty() {
                *value = typed;
            }
            Some(())
        };
        let key_help = match (provider.has_key || !key.is_empty(), provider.needs_key) {
            (true, _) => "Paste a key, or press Enter to keep the present one.",
            (false, true) => "Paste the key.",
            (false, false) => "Paste the key, or press Enter if the server needs none.",
        };
        let asked = async {
            // A vendor has one address, and a known model to start with.
            if !provider.needs_key {
                field(Kind::Text, "Address", "It usually ends in /v1.", &mut address).await?;
            }
            let help = format!("{key_help}\nIt is sent only to {address}");
            field(Kind::Secret, "Key", &help, &mut key).await?;
            if !provider.needs_key {
                let help = "Name a model, or press Enter to let Papr choose.";
                field(Kind::Text, "Model", help, &mut model).await?;
            }
            Some(())
        };
        if asked.await.is_none() {
            return Ok(false);
        }
        let request = flow.kernel.call(Connect {
            provider: provider.name.clone(),
            key: Some(key.clone()),
            base_url: (address != provider.base_url).then(|| address.clone()),
            model: (!model.is_empty()).then(|| model.clone()),
            check: true,
        });
        match flow.during(Kind::Waiting, &format!("Trying {address}…"), request).await {
            Some(Ok(model)) => {
                use_model(flow, exact_name(&model)).await?;
                if !provider.needs_key {
                    // Or else every start would ask the server for its first model.
                    remember(flow, &model.provider, &model.id).await?;
                }
                flow.say(format!(
                    "Connected. Papr now uses {}; /models changes that.",
                    model.name()
                ));
                return Ok(true);
            }
            Some(Err(error)) => problem = Line::each(RED, &words::sentence(&error.message)),
            None => return Ok(false),
        }
    }
}

/// An id may hold a slash, so this form is the one that cannot be misread.
fn exact_name(model: &Model) -> String {
    format!("{}::{}", model.provider, model.id)
}

async fn use_model(flow: &Flow, name: String) -> Result<()> {
    flow.kernel
        .call(UpdateSession { model: Some(name), ..UpdateSession::of(flow.session()) })
        .await
        .map(drop)
}

pub async fn models(flow: &Flow, name: Option<String>) -> Result<()> {
    let name = match name {
        Some(name) => name,
        None => {
            let list = |remote| flow.kernel.call(ListModels { provider: None, remote });
            let models =
                match flow.during(Kind::Waiting, "Asking for the models…", list(true)).await {
                    Some(Ok(models)) => models,
                    // The known ones will do when the service is slow, or lists none.
                    _ => list(false).await?,
                };
            let choice = |model: &Model| {
                let mut note =
                    format!("{} window", words::count(model.context_tokens).replace(".0", ""));
                if model.price.output > 0.0 {
                    note += &format!(" · ${} in, ${} out", model.price.input, model.price.output);
                }
                Choice::new(&model.id, note)
            };
            let current = models.iter().position(|model| model.name() == flow.status.model);
            let Some(at) = flow.pick("Models", models.iter().map(choice), current).await else {
                return Ok(());
            };
            exact_name(&models[at])
        }
    };
    let by_role = name == "fast" || name == "primary";
    use_model(flow, name).await?;
    let model = flow.kernel.call(SessionStatus { session: flow.session() }).await?.model;
    let (provider, id) = model.split_once('/').unwrap_or_default();
    let providers = flow.kernel.call(ListProviders {}).await?;
    if by_role || !providers.iter().any(|known| known.current && known.name == provider) {
        flow.say(format!("This session now uses {model}."));
        return Ok(());
    }
    remember(flow, provider, id).await?;
    flow.say(format!("Papr now uses {model}."));
    Ok(())
}

/// Saves the model in its provider's table, where its id cannot be taken for another provider's.
async fn remember(flow: &Flow, provider: &str, id: &str) -> Result<()> {
    let key = format!("providers.{}.model", Value::from(provider));
    flow.kernel.call(SetConfig { key, value: id.into() }).await?;
    flow.kernel.call(SetConfig { key: "model".into(), value: Value::Null }).await
}
