//! `papr connect` and `papr models`.

use std::io::{IsTerminal, stdin};

use papr_protocol::{
    Error, Model, Result,
    request::{self, ListModels, ListProviders, Provider, SetConfig},
};
use papr_runtime::Kernel;
use papr_terminal::words::count;

use crate::{Exit, console, flags::Flags};

#[derive(clap::Args)]
#[command(
    after_help = "The key is asked for, or read from standard input: papr connect deepseek < key.txt"
)]
pub struct Connect {
    /// A preset, or with --base-url a name of your own; leave out to choose from a list
    provider: Option<String>,
    /// The service's address, which usually ends in /v1
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Save it without sending a test request
    #[arg(long)]
    no_check: bool,
}

#[derive(clap::Subcommand)]
pub enum Models {
    /// List a provider's models, by default the current one's
    List {
        provider: Option<String>,
        /// Also ask the service which it has
        #[arg(long)]
        remote: bool,
    },
    /// Make a model the primary one
    Use { name: String },
}

impl Default for Models {
    fn default() -> Self {
        Self::List { provider: None, remote: false }
    }
}

pub async fn connect(kernel: &Kernel, connect: Connect, flags: &Flags) -> Result<Exit> {
    let providers = kernel.call(ListProviders {}).await?;
    let name = match connect.provider {
        Some(name) => name,
        None if flags.json => return console::print_json(&providers),
        None => {
            list(&providers)?;
            if !console::is_attended() {
                console::say("Choose one with: papr connect NAME");
                return Ok(Exit::Done);
            }
            let typed = console::ask("Provider: ").await?;
            let numbered = typed
                .parse::<usize>()
                .ok()
                .and_then(|number| providers.get(number.checked_sub(1)?));
            numbered.map_or(typed, |provider| provider.name.clone())
        }
    };
    let known = providers.iter().find(|provider| provider.name == name);
    let key = match stdin().is_terminal() {
        true if connect.base_url.is_some() => console::ask_secret("Key (Enter for none): ")?,
        true if known.is_some_and(|known| known.has_key) => {
            console::ask_secret("Key (Enter keeps the present one): ")?
        }
        true if known.is_some_and(|known| known.needs_key) => console::ask_secret("Key: ")?,
        true => String::new(),
        false => crate::prompt::read_input()?,
    };
    let (base_url, model, check) = (connect.base_url, flags.model.clone(), !connect.no_check);
    let model = kernel
        .call(request::Connect { provider: name, key: Some(key), base_url, model, check })
        .await?;
    match flags.json {
        true => console::print_json(&model),
        false => console::print(format!(
            "Papr now uses {}. Try: papr \"what does this project do?\"",
            model.name()
        )),
    }
}

fn list(providers: &[Provider]) -> Result<Exit> {
    let row = |(provider, number): (&Provider, u32)| {
        let state = if provider.current {
            "in use"
        } else if provider.has_key {
            "has a key"
        } else {
            ""
        };
        [format!("{number:>2}"), provider.name.clone(), provider.base_url.clone(), state.into()]
    };
    console::print_table(providers.iter().zip(1..).map(row), "No provider plugin is switched on.")
}

pub async fn models(kernel: &Kernel, action: Models, flags: &Flags) -> Result<Exit> {
    let (provider, remote) = match action {
        Models::List { provider, remote } => (provider, remote),
        Models::Use { name } if name.trim().is_empty() => {
            return Err(Error::invalid("the model's name is empty"));
        }
        Models::Use { name } => {
            return kernel
                .call(SetConfig { key: "model".into(), value: name.into() })
                .await
                .map(|()| Exit::Done);
        }
    };
    let mut models = kernel.call(ListModels { provider: provider.clone(), remote }).await?;
    if models.is_empty() && !remote {
        models = kernel.call(ListModels { provider, remote: true }).await?;
    }
    if flags.json {
        return console::print_json(&models);
    }
    let row = |model: &Model| {
        let price = match model.price.output > 0.0 {
            true => format!(
                "${} in, ${} out, per million tokens",
                model.price.input, model.price.output
            ),
            false => String::new(),
        };
        [model.id.clone(), format!("{} window", count(model.context_tokens)), price]
    };
    console::print_table(models.iter().map(row), "The service lists no models.")
}
