//! `papr plugin test`: runs the cases in a plugin's tests/*.toml, each in a kernel and a workspace of its own.
//!
//! Only the network is stood in for, after the grant has been checked and the credential attached.

use std::{
    collections::{BTreeMap, VecDeque},
    path::{Component, Path},
    sync::Arc,
};

use papr_capabilities::{Places, http};
use papr_protocol::{
    Error, Event, Item, Mode, Outcome, Part, Result,
    request::{CallTool, ConfigurePlugin, Connect, CreateSession, Prompt},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    Built,
    index::{self, Record},
    package::keep,
};
use crate::{Kernel, Options, Overrides, config::parse_toml, places::create_private_folder};

const MODEL_URL: &str = "http://model.invalid/v1";

#[derive(Serialize)]
pub struct Verdict {
    pub name: String,
    /// Empty if the case passed.
    pub problems: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cases {
    case: Vec<Case>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    mode: Option<Mode>,
    files: BTreeMap<String, String>,
    settings: Map<String, Value>,
    credentials: BTreeMap<String, String>,
    /// One of the plugin's presets, in place of the scripted model.
    provider: Option<String>,
    http: Vec<Exchange>,
    model: VecDeque<Turn>,
    tool: Option<String>,
    arguments: Map<String, Value>,
    prompt: Option<String>,
    expect: Expect,
}

/// A request that must come, and its answer.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Exchange {
    method: Option<String>,
    url: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// Text that the request's body holds.
    sends: Option<String>,
    status: Option<u16>,
    #[serde(default)]
    body: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Turn {
    /// Text that the request holds.
    sees: Option<String>,
    text: String,
    tool: Option<String>,
    arguments: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Expect {
    is: Option<String>,
    contains: Option<String>,
    error: Option<String>,
    files: BTreeMap<String, String>,
}

/// What is left of a case's script, and what has gone wrong with it.
struct Script {
    http: Vec<Exchange>,
    model: VecDeque<Turn>,
    problems: Vec<String>,
}

/// Settings that the environment gives apply here too, so the caller clears it first.
pub async fn test(
    places: &Places,
    built: &Built,
    bundled: &'static [papr_compiler::Bundled],
) -> Result<Vec<Verdict>> {
    let found = built.folder.join("tests").read_dir().into_iter().flatten().flatten();
    let mut files: Vec<_> = found.map(|entry| entry.path()).collect();
    files.retain(|path| path.extension().is_some_and(|kind| kind == "toml"));
    files.sort();
    let scratch = tempfile::Builder::new().prefix("papr-trial-").tempdir()?;
    // The build has left its machine code in the user's cache, unless it ran in a sandbox.
    let mut code = index::code_cache(places);
    if tempfile::tempfile_in(&code).is_err() {
        code = scratch.path().join("code");
        create_private_folder(&code)?;
    }
    let mut verdicts = Vec::new();
    for path in files {
        let bytes = std::fs::read(&path).map_err(|error| Error::io(&path, error))?;
        for case in parse_toml::<Cases>(&path, &bytes)?.case {
            let root = scratch.path().canonicalize()?.join(verdicts.len().to_string());
            let name = case.name.clone();
            let problems = async { case.run(built, set_up(&root, &code, built)?, bundled).await };
            let problems = problems.await.unwrap_or_else(|error| vec![error.message]);
            verdicts.push(Verdict { name, problems });
        }
    }
    if verdicts.is_empty() {
        return Err(Error::invalid("the plugin has no tests. Add a [[case]] to tests/cases.toml"));
    }
    Ok(verdicts)
}

/// Folders in which only this plugin is installed.
fn set_up(root: &Path, code: &Path, built: &Built) -> Result<Places> {
    let [workspace, home, config, data, cache] =
        ["workspace", "home", "config", "data", "cache"].map(|name| root.join(name));
    [&workspace, &home, &config, &cache]
        .into_iter()
        .try_for_each(|own| create_private_folder(own))?;
    let places = Places { start: workspace.clone(), workspace, home, config, data, cache };
    std::os::unix::fs::symlink(code, index::code_cache(&places))?;
    let settings = format!(
        "provider = \"scripted\"\nmodel = \"scripted\"\nretries = 0\n[providers.scripted]\nbase_url = \"{MODEL_URL}\"\n"
    );
    std::fs::write(places.config.join("config.toml"), settings)?;
    index::change(&places, |records| {
        records.push(Record { identity: built.name.clone(), ..built.record.clone() });
        keep(&places, &built.record, &built.wasm)
    })?;
    Ok(places)
}

impl Case {
    async fn run(
        mut self,
        built: &Built,
        places: Places,
        plugins: &'static [papr_compiler::Bundled],
    ) -> Result<Vec<String>> {
        let is_plain = |path: &&String| {
            Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
        };
        if let Some(path) =
            self.files.keys().chain(self.expect.files.keys()).find(|path| !is_plain(path))
        {
            return Err(Error::invalid(format!(
                "{path} is not a path within the case's workspace"
            )));
        }
        let workspace = places.workspace.clone();
        let files = self.files.iter().map(|(path, text)| (path.clone(), text.clone().into_bytes()));
        papr_authoring::write_files(&workspace, &files.collect())?;
        let options = Options {
            folder: workspace.clone(),
            plugins,
            attended: false,
            approve_contained: false,
            trust: true,
            overrides: Overrides { mode: self.mode, ..Overrides::default() },
        };
        let kernel = Kernel::start_in(places, options)?;
        let (http, model) = (std::mem::take(&mut self.http), std::mem::take(&mut self.model));
        let script = Arc::new(Mutex::new(Script { http, model, problems: kernel.warnings() }));
        let playing = script.clone();
        kernel.runtime.http.stand_in(Box::new(move |request| playing.lock().answer(&request)));
        let outcome = self.act(&kernel, built).await;
        kernel.shut_down().await?;
        let (failed, text) = outcome?;
        let mut script = script.lock();
        let mut problems = std::mem::take(&mut script.problems);
        problems.extend(self.expect.check(failed, &text, &workspace));
        problems
            .extend(script.http.iter().map(|unused| format!("it never requested {}", unused.url)));
        if !script.model.is_empty() {
            problems.push(format!("the model had {} turns left", script.model.len()));
        }
        Ok(problems)
    }

    /// Gives whether the call or the turn failed, and its text.
    async fn act(&self, kernel: &Kernel, built: &Built) -> Result<(bool, String)> {
        let mut credentials: BTreeMap<_, _> = self
            .credentials
            .iter()
            .map(|(name, secret)| (name.clone(), Some(secret.clone())))
            .collect();
        if let Some(provider) = self.provider.clone() {
            let key = credentials.remove("key").flatten();
            kernel
                .call(Connect { provider, key, base_url: None, model: None, check: false })
                .await?;
        }
        let (name, settings) = (built.name.clone(), self.settings.clone());
        kernel.call(ConfigurePlugin { name, settings, credentials }).await?;
        let session = kernel.call(CreateSession { settings: None }).await?.session.id;
        match (self.tool.clone(), &self.prompt) {
            (Some(name), None) => {
                let arguments = self.arguments.clone().into();
                let output =
                    kernel.call(CallTool { session: Some(session), name, arguments }).await?;
                Ok((output.is_error, output.text()))
            }
            (None, Some(prompt)) => {
                let mut events = kernel.subscribe(&session, 0)?;
                let content = vec![Part::text(prompt)];
                kernel.call(Prompt { session, content, steer: false, output_schema: None }).await?;
                loop {
                    if let Event::Entry(entry) = events.next().await?
                        && let Item::TurnEnd(end) = &entry.item
                    {
                        let failed = end.outcome != Outcome::Done;
                        return Ok((
                            failed,
                            if failed { &end.message } else { &end.answer }.clone(),
                        ));
                    }
                }
            }
            _ => Err(Error::invalid("a case needs either `tool` or `prompt`")),
        }
    }
}

impl Expect {
    fn check(&self, failed: bool, text: &str, workspace: &Path) -> Vec<String> {
        let mut problems = Vec::new();
        match &self.error {
            None if failed => return vec![format!("it failed: {text}")],
            Some(error) if !failed || !text.contains(error) => {
                problems.push(format!("expected an error with {error:?}, but got {text:?}"));
            }
            _ => {}
        }
        if let Some(whole) = self.is.as_ref().filter(|whole| *whole != text) {
            problems.push(format!("expected {whole:?}, but got {text:?}"));
        }
        if let Some(part) = self.contains.as_ref().filter(|part| !text.contains(*part)) {
            problems.push(format!("expected {part:?} in {text:?}"));
        }
        for (path, wanted) in &self.files {
            match std::fs::read_to_string(workspace.join(path)) {
                Ok(found) if found == *wanted => {}
                Ok(found) => {
                    problems.push(format!("{path}: expected {wanted:?}, but found {found:?}"))
                }
                Err(error) => problems.push(format!("{path}: {error}")),
            }
        }
        problems
    }
}

impl Script {
    fn answer(&mut self, request: &http::Sent) -> (u16, String) {
        let http::Sent { method, url, headers, body } = request;
        let body = String::from_utf8_lossy(body);
        if url.starts_with(MODEL_URL) {
            return self.reply(&body);
        }
        let fits = |exchange: &Exchange| {
            exchange.url == *url
                && exchange.method.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(method))
        };
        let Some(exchange) = self.http.iter().position(fits).map(|at| self.http.remove(at)) else {
            self.problems.push(format!(
                "it requested {method} {url}, for which the case has no [[case.http]]"
            ));
            return (404, String::new());
        };
        for (name, value) in &exchange.headers {
            if !headers.contains(&(name.to_lowercase(), value.clone())) {
                self.problems.push(format!("its request for {url} lacked `{name}: {value}`"));
            }
        }
        if let Some(text) = exchange.sends.filter(|text| !body.contains(text)) {
            self.problems.push(format!("expected {text:?} in what it sent to {url}: {body}"));
        }
        (exchange.status.unwrap_or(200), exchange.body)
    }

    /// The next turn, as a stream of Chat Completions.
    fn reply(&mut self, request: &str) -> (u16, String) {
        let Some(turn) = self.model.pop_front() else {
            return (400, "the case's `model` has no turn left".into());
        };
        if let Some(text) = turn.sees {
            let quoted = json!(text).to_string();
            if !request.contains(&quoted[1..quoted.len() - 1]) {
                self.problems.push(format!("the model never saw {text:?}"));
            }
        }
        let arguments = Value::from(turn.arguments).to_string();
        let call = |name| json!({"index": 0, "id": "call", "function": {"name": name, "arguments": arguments}});
        let calls: Vec<_> = turn.tool.into_iter().map(call).collect();
        let delta = json!({"content": turn.text, "tool_calls": calls});
        let event = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]});
        (200, format!("data: {event}\n\ndata: [DONE]\n\n"))
    }
}
