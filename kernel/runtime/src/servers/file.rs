//! The two files that list servers: the user's mcp.json and the project's .mcp.json.

use std::path::{Path, PathBuf};

use papr_capabilities::Places;
use papr_protocol::{Error, Result, request};
use serde_json::{Map, Value, json};

use crate::{
    places::{read_optional, write_private},
    trust::{Trust, read_project_file},
};

const PROJECT_FILE: &str = ".mcp.json";
/// The first is the usual one, and the second VS Code's.
const TABLES: [&str; 2] = ["mcpServers", "servers"];

pub(super) struct Written {
    pub name: String,
    pub entry: Value,
    pub project: bool,
    pub trusted: bool,
}

impl Written {
    pub fn summary(&self) -> request::Server {
        // A URL's path, query and user part are where services put keys.
        let shown = |word: &str| match url::Url::parse(word).ok().filter(url::Url::has_host) {
            Some(url) => {
                let origin = &url[url::Position::BeforeHost..url::Position::AfterPort];
                format!("{}://{origin}", url.scheme())
            }
            None => word.into(),
        };
        let first = ["command", "url", "serverUrl", "httpUrl"]
            .into_iter()
            .find_map(|key| self.entry.get(key));
        let words = first.into_iter().chain(self.entry["args"].as_array().into_iter().flatten());
        let words: Vec<_> =
            words.map(|word| word.as_str().map_or_else(|| word.to_string(), shown)).collect();
        let hide = |target: String, secret: &str| target.replace(secret, "…");
        request::Server {
            name: self.name.clone(),
            project: self.project,
            target: super::endpoint::secrets_in(&words).fold(words.join(" "), hide),
            off: None,
            permission_mode: String::new(),
            rights: Vec::new(),
        }
    }
}

/// As it stands in tools' names. With no `__` in it, one server's prefix cannot begin another's.
pub(super) fn plain_name(name: &str) -> String {
    let words = name
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
        .filter(|word| !word.is_empty());
    match words.collect::<Vec<_>>().join("_") {
        plain if plain.is_empty() => blake3::hash(name.as_bytes()).to_hex()[..8].into(),
        plain => plain,
    }
}

fn user_file(places: &Places) -> PathBuf {
    places.config.join("mcp.json")
}

fn parse(path: &Path, bytes: &[u8]) -> Result<Value> {
    let text = crate::config::text(bytes);
    if text.trim().is_empty() {
        return Ok(json!({}));
    }
    serde_json::from_str(&text).map_err(|error| Error::invalid(error).about(path.display()))
}

fn table<'a>(path: &Path, document: &'a mut Value) -> Result<&'a mut Map<String, Value>> {
    let wrong = || {
        Error::invalid(r#"it must have the form {"mcpServers": {"NAME": {…}}}"#)
            .about(path.display())
    };
    let document = document.as_object_mut().ok_or_else(wrong)?;
    let key = match TABLES.into_iter().find(|key| document.contains_key(*key)) {
        // Some agents' files are the bare table.
        None if !document.is_empty() => return Ok(document),
        key => key.unwrap_or(TABLES[0]),
    };
    document.entry(key).or_insert(json!({})).as_object_mut().ok_or_else(wrong)
}

/// The user's entries come first, so that a project cannot take the name of one.
pub(super) fn read_both(
    places: &Places,
    trust: &Trust,
    warnings: &mut Vec<String>,
) -> Vec<Written> {
    let mut all = Vec::new();
    for (project, path) in [(false, user_file(places)), (true, PROJECT_FILE.into())] {
        let mut read = || {
            let bytes = match project {
                true => read_project_file(&places.workspace, PROJECT_FILE)?,
                false => read_optional(&path)?,
            };
            let Some(bytes) = bytes else { return Ok(()) };
            let trusted = !project || trust.covers(PROJECT_FILE, &bytes);
            let entries = std::mem::take(table(&path, &mut parse(&path, &bytes)?)?);
            if !trusted && !entries.is_empty() {
                warnings.push(format!(
                    "{PROJECT_FILE} is not trusted, so its servers are not used. Read it, then run `papr trust`."
                ));
            }
            let written = |(name, entry): (String, _)| Written {
                name: plain_name(&name),
                entry,
                project,
                trusted,
            };
            all.extend(entries.into_iter().map(written));
            Ok::<_, Error>(())
        };
        if let Err(error) = read() {
            warnings.push(format!("Some MCP servers are left out. {error}"));
        }
    }
    all
}

/// Changes the user's entries, and keeps the rest of the file.
pub(super) fn change(
    places: &Places,
    change: impl FnOnce(&mut Map<String, Value>) -> Result<()>,
) -> Result<()> {
    let path = user_file(places);
    let mut document = parse(&path, &read_optional(&path)?.unwrap_or_default())?;
    change(table(&path, &mut document)?)?;
    write_private(&path, (serde_json::to_string_pretty(&document)? + "\n").as_bytes())
}
