//! `papr config`, `papr rights` and `papr trust`.

use papr_protocol::{
    Result, Right,
    request::{GetConfig, GrantRight, ListRights, RevokeRight, SetConfig, SetTrust, TrustStatus},
};
use papr_runtime::Kernel;
use serde_json::Value;

use crate::{Exit, console, flags::Flags};

#[derive(clap::Subcommand)]
pub enum Config {
    /// Print every setting that the file holds
    #[command(alias = "show")]
    List,
    /// Print one setting, such as `model` or `plugins.prompt.guidance`
    Get { key: String },
    /// Change one setting. A value that is not JSON is taken as text
    Set { key: String, value: String },
    /// Remove one setting
    Unset { key: String },
    /// Print where the file is
    Path,
}

#[derive(clap::Subcommand, Default)]
pub enum Rights {
    /// List them
    #[default]
    List,
    /// Always allow something, written as for --allow
    Grant { right: Right },
    /// Forget one
    Revoke { right: Right },
}

#[derive(clap::Args)]
pub struct Trust {
    /// Only say whether it is trusted; exit with 1 if not
    #[arg(long, conflicts_with = "revoke")]
    status: bool,
    /// Take the trust back
    #[arg(long)]
    revoke: bool,
}

/// Needs no kernel, so it works while the file is broken.
pub fn path(flags: &Flags) -> Result<Exit> {
    console::print(
        papr_runtime::find_places(&flags.folder)?.config.join("config.toml").to_string_lossy(),
    )
}

pub async fn config(kernel: &Kernel, action: Config, flags: &Flags) -> Result<Exit> {
    let key = match action {
        Config::Path => return path(flags),
        Config::List => None,
        Config::Get { key } => Some(key),
        Config::Unset { key } => return set(kernel, key, Value::Null).await,
        Config::Set { key, value } => {
            // `model 4.1` is a name, though it reads as a number.
            return match serde_json::from_str::<Value>(&value) {
                Ok(parsed) if set(kernel, key.clone(), parsed.clone()).await.is_ok() => {
                    Ok(Exit::Done)
                }
                _ => set(kernel, key, value.into()).await,
            };
        }
    };
    match kernel.call(GetConfig { key: key.clone() }).await? {
        Value::Null => Ok(Exit::Failed),
        value if flags.json => console::print_json(&value),
        Value::String(text) => console::print(text),
        value @ Value::Object(_) => console::print(lines(key.as_deref(), &value)),
        value => console::print(value.to_string()),
    }
}

async fn set(kernel: &Kernel, key: String, value: Value) -> Result<Exit> {
    kernel.call(SetConfig { key, value }).await?;
    kernel.warnings().into_iter().for_each(|warning| console::say(format!("Warning: {warning}")));
    Ok(Exit::Done)
}

/// `key = value` for each setting in and below a table.
fn lines(key: Option<&str>, value: &Value) -> String {
    let Value::Object(table) = value else {
        return format!("{} = {value}\n", key.unwrap_or_default());
    };
    let inner = |(name, value): (&String, &Value)| {
        let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        let name = if is_bare { name.clone() } else { Value::from(name.as_str()).to_string() };
        lines(Some(&key.map_or(name.clone(), |key| format!("{key}.{name}"))), value)
    };
    table.iter().map(inner).collect()
}

pub async fn rights(kernel: &Kernel, action: Rights, flags: &Flags) -> Result<Exit> {
    match action {
        Rights::Grant { right } => kernel.call(GrantRight { right }).await.map(|()| Exit::Done),
        Rights::Revoke { right } => kernel.call(RevokeRight { right }).await.map(|()| Exit::Done),
        Rights::List => match kernel.call(ListRights { session: None }).await? {
            rights if flags.json => console::print_json(&rights),
            rights => console::print_table(
                rights.iter().map(|held| [held.right.to_string()]),
                "Nothing is remembered for this workspace.",
            ),
        },
    }
}

pub async fn trust(kernel: &Kernel, trust: Trust, flags: &Flags) -> Result<Exit> {
    let mut state = kernel.call(TrustStatus {}).await?;
    let files: String = state.files.iter().map(|file| format!("\n  {file}")).collect();
    if trust.revoke {
        state = kernel.call(SetTrust { trusted: false }).await?;
    } else if !trust.status && !state.trusted {
        // Typing the command is the user's word for it, so only a terminal is asked again.
        let question = format!(
            "These files can run programs or widen what Papr may do:{files}\nTrust them as they are now?"
        );
        console::confirm(&question, flags.yes || !console::is_attended()).await?;
        state = kernel.call(SetTrust { trusted: true }).await?;
    }
    match state.trusted {
        _ if flags.json => console::print_json(&state),
        _ if files.is_empty() => console::print("This project has no file that needs trust."),
        true => console::print(format!("Trusted until they change:{files}")),
        false => console::print(format!("Not trusted:{files}")),
    }?;
    Ok(if trust.status && !state.trusted { Exit::Failed } else { Exit::Done })
}
