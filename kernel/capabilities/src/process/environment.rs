//! A child's environment: the user's own, less its secrets, and set for running with nobody at the keyboard.

use std::{collections::BTreeMap, path::Path, process::Stdio, time::Duration};

use papr_protocol::Right;
use papr_sandbox::secrets::is_secret_variable;
use tokio::sync::OnceCell;

use super::grant::Held;

pub type Variables = BTreeMap<String, String>;

const UNATTENDED: [(&str, &str); 9] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    // Reading commands would otherwise try to refresh the index.
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("TERM", "dumb"),
];

/// They describe Papr's own process, or the repository whose hook started it.
const NOT_INHERITED: [&str; 8] =
    ["_", "PWD", "OLDPWD", "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "TMP", "TEMP"];

const LOGIN_PATIENCE: Duration = Duration::from_secs(5);

/// What the user's terminal would have. A desktop launcher gives less, so their shell is then asked for the rest.
pub async fn of_user(home: &Path) -> &'static Variables {
    static USER: OnceCell<Variables> = OnceCell::const_new();
    USER.get_or_init(async || {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        let mut variables: Variables = std::env::vars_os().filter_map(text).collect();
        let from_launcher =
            variables.get("TERM").is_none_or(|term| term == "dumb" || term == "linux")
                && variables.get("SHLVL").is_none_or(|level| level == "0");
        if let Some(shell) = variables.get("SHELL").filter(|_| from_launcher).cloned() {
            variables = merge(variables, of_login_shell(&shell, home).await.unwrap_or_default());
        }
        variables.entry("PATH".into()).or_insert_with(|| "/usr/local/bin:/usr/bin:/bin".into());
        variables.entry("HOME".into()).or_insert_with(|| home.to_string_lossy().into());
        variables.retain(|name, _| {
            !name.starts_with("PAPR_") && !NOT_INHERITED.contains(&name.as_str())
        });
        variables
    })
    .await
}

/// What Papr was given wins, since a script may have set it on purpose. A profile may replace the whole `PATH`.
fn merge(mut given: Variables, mut login: Variables) -> Variables {
    if let (Some(own), Some(usual)) = (given.get_mut("PATH"), login.get("PATH")) {
        let extra = own.split(':').filter(|folder| !usual.split(':').any(|other| other == *folder));
        *own = extra.chain([usual.as_str()]).collect::<Vec<_>>().join(":");
    }
    login.append(&mut given);
    login
}

async fn of_login_shell(shell: &str, home: &Path) -> Option<Variables> {
    // Start-up files may print, and may leave programs that would hold a pipe open.
    let file = tempfile::NamedTempFile::new().ok()?;
    let mut command = tokio::process::Command::new(shell);
    command
        .args(["-i", "-l", "-c", "env -0 > \"$PAPR_LISTING\""])
        .env("PAPR_LISTING", file.path())
        .current_dir(home);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
    // SAFETY: one system call, which keeps an interactive shell from taking over a terminal.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    tokio::time::timeout(LOGIN_PATIENCE, command.status()).await.ok()?.ok()?;
    let listing = std::fs::read(file.path()).ok()?;
    let pairs = listing
        .split(|byte| *byte == 0)
        .filter_map(|entry| str::from_utf8(entry).ok()?.split_once('='));
    Some(pairs.map(|(name, value)| (name.into(), value.into())).collect())
}

pub fn for_child(user: &Variables, held: &Held) -> Variables {
    let passed = |name: &str, value: &str| {
        !is_secret_variable(name, value) || held.covers(&Right::Env(name.into()))
    };
    let kept = user
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_str()))
        .filter(|(name, value)| passed(name, value));
    kept.chain(UNATTENDED).map(|(name, value)| (name.into(), value.into())).collect()
}

/// Puts the project's Python environment first on the `PATH`, unless the user has chosen one.
pub fn activate_virtualenv(workspace: &Path, spec: &mut papr_sandbox::Command) {
    let folders = spec.folder.ancestors().take_while(|folder| folder.starts_with(workspace));
    let found = folders
        .flat_map(|folder| [folder.join(".venv"), folder.join("venv")])
        .find(|venv| venv.join("pyvenv.cfg").is_file());
    if let Some(venv) = found.filter(|_| !spec.env.contains_key("VIRTUAL_ENV")) {
        let path = spec.env.entry("PATH".into()).or_default();
        *path = format!("{}/bin:{path}", venv.display());
        spec.env.insert("VIRTUAL_ENV".into(), venv.to_string_lossy().into());
    }
}
