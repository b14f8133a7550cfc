//! `papr plugin`: writing plugins, and installing them.

use std::{
    io::{IsTerminal, stdin},
    path::{Path, PathBuf},
};

use clap::builder::PossibleValuesParser;
use papr_protocol::{
    Error, Result,
    request::{
        ConfigurePlugin, InspectPlugin, InstallPlugin, ListPlugins, Offer, OfferKind, OfferPinned,
        OfferPlugin, OfferUpdate, PluginInfo, PluginScope, PluginValue, RemovePlugin,
    },
};
use papr_runtime::{Kernel, find_places, installs};
use papr_terminal::words::one_line;
use serde_json::Value;

use crate::{Exit, console, flags::Flags};

const SHOWN_EFFECTS: usize = 20;

#[derive(clap::Subcommand)]
pub enum Plugin {
    #[command(flatten)]
    Author(Author),
    #[command(flatten)]
    Manage(Manage),
}

/// These need no kernel, and so work in the agent's sandbox too.
#[derive(clap::Subcommand)]
pub enum Author {
    /// Make a plugin's project in ./NAME
    New {
        name: String,
        #[arg(long, default_value = "tool", value_parser = PossibleValuesParser::new(papr_authoring::TEMPLATES))]
        template: String,
    },
    /// Build and check the plugin in a folder; one that is installed from there takes the new code
    Build {
        #[arg(default_value = ".", value_name = "FOLDER")]
        path: PathBuf,
    },
    /// Build it, and run the cases in its tests/*.toml
    Test {
        #[arg(default_value = ".", value_name = "FOLDER")]
        path: PathBuf,
    },
    /// Build it, and make an archive that installs with no toolchain
    Pack {
        #[arg(default_value = ".", value_name = "FOLDER")]
        path: PathBuf,
        /// [default: NAME-VERSION.tar.gz]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(clap::Subcommand)]
pub enum Manage {
    /// Show what a plugin can do, and install it; with no source, those that the project pins
    Install {
        /// A folder, an archive, or a git URL that may end in #BRANCH or #TAG
        source: Option<String>,
        /// For this project only, pinned in .CodePapr/plugins.lock
        #[arg(long, requires = "source")]
        project: bool,
    },
    /// Change a plugin's settings and credentials; with none, show them
    Configure {
        name: String,
        /// KEY= takes a setting back to its default
        #[arg(value_name = "KEY=VALUE")]
        settings: Vec<String>,
        /// Save this credential, which is asked for or read from standard input; an empty one is forgotten
        #[arg(long, value_name = "NAME")]
        credential: Option<String>,
    },
    /// Get a plugin from its source again, by default all; asks only if it wants more
    Update { name: Option<String> },
    /// List the plugins
    List,
    /// Show what a plugin can do, and what it has done
    Inspect { name: String },
    /// Remove a plugin, with its data, settings and credentials
    Remove { name: String },
}

pub async fn author(action: Author, flags: &Flags) -> Result<Exit> {
    let places = find_places(&flags.folder)?;
    let build = |path: &Path| {
        let built = installs::build(&places, path)?;
        match &built.reloaded {
            Some(Ok(())) => console::say("The installed plugin has this build from its next turn."),
            Some(Err(why)) => console::say(format!("The installed plugin stays as it was: {why}.")),
            None => {}
        }
        Ok::<_, Error>(built)
    };
    match action {
        Author::New { name, template } => {
            papr_authoring::create(&places.start, &name, &template)?;
            console::print(format!(
                "Made ./{name}. Next:\n  papr plugin test {name}\n  papr plugin install {name}"
            ))
        }
        Author::Build { path } => {
            build(&path)?;
            console::print(format!("Built {}", path.join(papr_authoring::COMPONENT).display()))
        }
        Author::Pack { path, output } => {
            let (name, archive) = installs::pack(&build(&path)?)?;
            let output = output.unwrap_or_else(|| name.into());
            std::fs::write(places.start.join(&output), archive)
                .map_err(|error| Error::io(&output, error))?;
            console::print(output.to_string_lossy())
        }
        Author::Test { path } => {
            let built = build(&path)?;
            forget_environment(&built);
            report(&installs::test(&places, &built, papr_bundle::PLUGINS).await?, flags)
        }
    }
}

/// A case must give the same result for everybody, and must never meet a real secret.
fn forget_environment(built: &installs::Built) {
    let own = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in own.filter(|name| name.starts_with("PAPR_") || built.reads_variable(name)) {
        // SAFETY: no other thread that reads the environment has been started.
        unsafe { std::env::remove_var(name) };
    }
}

fn report(verdicts: &[installs::Verdict], flags: &Flags) -> Result<Exit> {
    let failed = verdicts.iter().filter(|verdict| !verdict.problems.is_empty()).count();
    let line = |installs::Verdict { name, problems }: &installs::Verdict| match &problems[..] {
        [] => format!("ok      {name}\n"),
        problems => format!("FAILED  {name}\n{}", indented("          ", problems)),
    };
    let lines: String = verdicts.iter().map(line).collect();
    match flags.json {
        true => console::print_json(&verdicts),
        false => {
            console::print(format!("{lines}{} passed, {failed} failed", verdicts.len() - failed))
        }
    }?;
    Ok(if failed == 0 { Exit::Done } else { Exit::Failed })
}

pub async fn manage(kernel: &Kernel, action: Manage, flags: &Flags) -> Result<Exit> {
    match action {
        Manage::Install { source, project } => {
            console::say("Fetching and checking. A build from source can take minutes.");
            let offers = match source {
                Some(source) => vec![kernel.call(OfferPlugin { source, project }).await?],
                None => kernel.call(OfferPinned {}).await?,
            };
            if offers.is_empty() {
                console::say(
                    "The project pins nothing that you lack. To add a plugin, name its source.",
                );
            }
            accept(kernel, offers, flags).await
        }
        Manage::Update { name } => update(kernel, name, flags).await,
        Manage::Configure { name, settings, credential } => {
            configure(kernel, name, settings, credential, flags).await
        }
        Manage::List => {
            let plugins = kernel.call(ListPlugins {}).await?;
            if flags.json {
                return console::print_json(&plugins);
            }
            let row = |plugin: PluginInfo| {
                let about = plugin.off.map_or(plugin.description, |why| format!("off: {why}"));
                [plugin.name, plugin.version, scope(plugin.scope).into(), one_line(&about)]
            };
            console::print_table(plugins.into_iter().map(row), "There are no plugins.")
        }
        Manage::Inspect { name } => {
            let found = kernel.call(InspectPlugin { name }).await?;
            if flags.json {
                return console::print_json(&found);
            }
            let effects = match &found.effects[found.effects.len().saturating_sub(SHOWN_EFFECTS)..]
            {
                _ if found.plugin.scope == PluginScope::Bundled => String::new(),
                [] => "It has done nothing yet that needs a right.".into(),
                latest => format!("Lately it has asked to:\n{}", indented("  ", latest)),
            };
            let (about, values) =
                (about(&found.plugin), values(&found.settings, &found.credentials));
            console::print(format!("{about}{}{values}{effects}", rights(&found.plugin)))
        }
        Manage::Remove { name } => {
            let plugin = kernel.call(InspectPlugin { name: name.clone() }).await;
            if plugin.is_ok_and(|found| found.plugin.scope != PluginScope::Bundled) {
                // Typing the command is the user's word for it, so only a terminal is asked again.
                let question = format!("Remove `{name}`, with its data, settings and credentials?");
                console::confirm(&question, flags.yes || !console::is_attended()).await?;
            }
            kernel.call(RemovePlugin { name: name.clone() }).await?;
            console::say(format!("Removed `{name}`."));
            Ok(Exit::Done)
        }
    }
}

async fn update(kernel: &Kernel, name: Option<String>, flags: &Flags) -> Result<Exit> {
    if let Some(name) = name {
        return accept(kernel, vec![kernel.call(OfferUpdate { name }).await?], flags).await;
    }
    let mut exit = Exit::Done;
    let plugins = kernel.call(ListPlugins {}).await?.into_iter();
    for PluginInfo { name, .. } in plugins.filter(|plugin| plugin.scope != PluginScope::Bundled) {
        // One source that is gone must not hold back the others.
        if let Err(error) = Box::pin(update(kernel, Some(name.clone()), flags)).await {
            console::say(format!("papr: `{name}` is not updated. {error}"));
            exit = Exit::Failed;
        }
    }
    Ok(exit)
}

async fn accept(kernel: &Kernel, offers: Vec<Offer>, flags: &Flags) -> Result<Exit> {
    for offer in &offers {
        let Offer { id, kind, plugin, old, new_rights } = offer;
        let name = &plugin.name;
        let is_new = matches!(kind, OfferKind::New | OfferKind::Replacement);
        if is_new {
            console::say(format!("{}{}", about(plugin), rights(plugin)).trim_end());
            if let Some(old) = old {
                console::say(format!(
                    "It replaces the `{name}` from {}, whose data, settings and credentials are deleted.",
                    old.source
                ));
            }
            console::confirm(&format!("Install `{name}`?"), flags.yes).await?;
        } else if !new_rights.is_empty() {
            let more = indented("  - ", new_rights);
            console::say(format!("{}From now on it can also:\n{}", about(plugin), more.trim_end()));
            console::confirm(&format!("Update `{name}`?"), flags.yes).await?;
        }
        kernel.call(InstallPlugin { offer: id.clone() }).await?;
        console::say(match kind {
            OfferKind::Same => format!("`{name}` is up to date."),
            OfferKind::Update => format!("Updated `{name}`."),
            _ => format!("Installed `{name}`."),
        });
        let now = kernel.call(InspectPlugin { name: name.clone() }).await?;
        if let Some(why) = now.plugin.off {
            console::say(format!("It is not in use: {why}."));
        }
        if now.settings.iter().chain(&now.credentials).any(|field| field.value.is_none()) {
            console::say(format!("To see what it still lacks: papr plugin configure {name}"));
        }
    }
    if flags.json { console::print_json(&offers) } else { Ok(Exit::Done) }
}

async fn configure(
    kernel: &Kernel,
    name: String,
    settings: Vec<String>,
    credential: Option<String>,
    flags: &Flags,
) -> Result<Exit> {
    let pair = |pair: &String| match pair.split_once('=') {
        Some((key, "")) => Ok((key.to_owned(), Value::Null)),
        Some((key, value)) => Ok((key.to_owned(), value.into())),
        None => Err(Error::invalid("write each setting as KEY=VALUE")),
    };
    let settings = settings.iter().map(pair).collect::<Result<_>>()?;
    let secret = |key: String| {
        let secret = match stdin().is_terminal() {
            true => console::ask_secret(&format!("{key} (Enter for none): "))?,
            false => crate::prompt::read_input()?,
        };
        Ok((key, Some(secret)))
    };
    let credentials = credential.into_iter().map(secret).collect::<Result<_>>()?;
    kernel.call(ConfigurePlugin { name: name.clone(), settings, credentials }).await?;
    let found = kernel.call(InspectPlugin { name }).await?;
    match values(&found.settings, &found.credentials) {
        _ if flags.json => console::print_json(&found),
        text if text.is_empty() => console::print("It has no settings or credentials."),
        text => console::print(text),
    }
}

fn scope(scope: PluginScope) -> &'static str {
    match scope {
        PluginScope::Bundled => "bundled",
        PluginScope::User => "user",
        PluginScope::Project => "project",
    }
}

fn indented(start: &str, lines: &[String]) -> String {
    lines.iter().map(|line| format!("{start}{line}\n")).collect()
}

fn about(plugin: &PluginInfo) -> String {
    let commands: Vec<_> = plugin.commands.iter().map(|name| format!("/{name}")).collect();
    let facts = [
        ("about", one_line(&plugin.description)),
        ("from", plugin.source.clone()),
        ("digest", plugin.digest.clone()),
        ("tools", plugin.tools.join(", ")),
        ("commands", commands.join(", ")),
        ("off", plugin.off.clone().unwrap_or_default()),
    ];
    let facts = facts.iter().filter(|(_, fact)| !fact.is_empty());
    let facts: String = facts.map(|(label, fact)| format!("  {label:9} {fact}\n")).collect();
    let title = format!("{} {}", plugin.name, plugin.version);
    format!("{} ({})\n{facts}", title.trim_end(), scope(plugin.scope))
}

fn rights(plugin: &PluginInfo) -> String {
    match &plugin.rights[..] {
        [] => "It can reach no file, program or address.\n".into(),
        rights => format!("It can:\n{}", indented("  - ", rights)),
    }
}

fn values(settings: &[PluginValue], credentials: &[PluginValue]) -> String {
    let line = |field: &PluginValue| {
        let value = one_line(field.value.as_deref().unwrap_or("not set"));
        let variable = field.env.as_ref().map(|name| format!(" (or ${name})")).unwrap_or_default();
        let about = format!("      {}", one_line(&field.description));
        format!("  {}{variable}: {value}\n{about}", field.name).trim_end().to_owned() + "\n"
    };
    let parts = [("Settings", settings), ("Credentials", credentials)];
    let parts = parts.into_iter().filter(|(_, fields)| !fields.is_empty());
    parts
        .map(|(title, fields)| format!("{title}:\n{}", fields.iter().map(line).collect::<String>()))
        .collect()
}
