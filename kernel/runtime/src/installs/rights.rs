//! All that a manifest grants, in plain words.
//!
//! Each line is one right and says all of it, so an update wants more exactly when it has a line that is new.

use papr_capabilities::{fs, git, http, process};
use papr_protocol::Right;

use crate::manifest::{HookFilter, HookName, Limits, Manifest, Sessions};

#[derive(Default)]
pub(super) struct Rights {
    /// Each ends the sentence "It can …".
    pub lines: Vec<String>,
    /// It holds something that the agent's own tools do not, so the agent must not be able to change its code.
    pub beyond_agent: bool,
    /// Where it can send things, and what it has to send.
    destinations: Vec<String>,
    sees_conversation: bool,
    sees_files: bool,
}

impl Rights {
    pub fn of(manifest: &Manifest) -> Self {
        // Nothing is passed over with `..`, so that a new key cannot be granted unsaid.
        let Manifest {
            name: _,
            version: _,
            description: _,
            build: _,
            project_files: _,
            service,
            tool_prefix,
            discover_commands,
            output_reader: _,
            settings,
            limits,
            hooks,
            fs,
            process,
            git: git::Grant { read: reads_git, write: writes_git },
            http: _,
            credentials: _,
            sessions,
            storage,
            presets: _,
        } = manifest;
        let mut rights = Self::default();
        rights.files(fs);
        rights.programs(process);
        rights.sees_files |= *reads_git || *writes_git;
        rights.when(*reads_git || *writes_git, "read the project's git history");
        rights.when(*writes_git, "change the project's git repository");
        rights.session(sessions);
        hooks.iter().for_each(|(event, filter)| rights.hook(*event, filter));
        for variable in settings.values().filter_map(|setting| setting.env.as_ref()) {
            rights.beyond(format!("read the environment variable {variable}"));
        }
        rights.network(manifest);
        rights.when(*storage, "keep data of its own");
        rights.when(*service, "keep running in the background");
        if let Some(prefix) = tool_prefix {
            rights.add(format!("add tools named {prefix}* as it runs"));
        }
        rights.when(*discover_commands, "add slash commands as it runs");
        rights.limits(limits);
        rights.combine();
        rights
    }

    /// A manifest's own text cannot start a line, or hide one.
    fn add(&mut self, line: impl AsRef<str>) {
        let visible = |c: char| match c {
            '"' | '\'' => c.to_string(),
            c => c.escape_debug().to_string(),
        };
        let line: String = line.as_ref().chars().map(visible).collect();
        if !self.lines.contains(&line) {
            self.lines.push(line);
        }
    }

    fn when(&mut self, granted: bool, line: &str) {
        if granted {
            self.add(line);
        }
    }

    fn beyond(&mut self, line: impl AsRef<str>) {
        self.beyond_agent = true;
        self.add(line);
    }

    fn files(&mut self, fs::Grant { read, write }: &fs::Grant) {
        let reads = read.iter().chain(write).map(|root| ("read", root));
        for (verb, root) in reads.chain(write.iter().map(|root| ("change", root))) {
            self.sees_files = true;
            match root {
                fs::Root::Session => {
                    self.add(format!("{verb} the project's files"));
                    self.add(format!("{verb} other files, where you allow the session to"));
                }
                fs::Root::Workspace(path) if path.as_os_str().is_empty() => {
                    self.add(format!("{verb} the project's files"));
                }
                // Naming a path opens it even where it is guarded, as .env and .git are.
                fs::Root::Workspace(path) => {
                    self.beyond(format!("{verb} {} in the project", path.display()));
                }
                fs::Root::Fixed(path) => self.beyond(match path.strip_prefix("$config") {
                    Some(rest) => {
                        format!("{verb} .{rest} in the folder of Papr's keys and settings")
                    }
                    None => format!("{verb} {path}, outside the project"),
                }),
            }
        }
    }

    fn programs(&mut self, grant: &process::Grant) {
        let process::Grant { programs, write, session, rights, env, written_by_user: _ } = grant;
        for program in programs {
            self.sees_files = true;
            let program = if program == "*" { "any program" } else { program };
            self.add(format!("run {program}, which can read your files except credentials"));
        }
        self.when(*write, "let its programs change the project's files");
        if *session {
            self.add("give its programs what you allow the session's commands, and ask for more");
            self.destinations.push("the hosts that you allow commands".into());
        }
        for right in rights {
            let reaches = match right {
                Right::Network | Right::Unconfined => Some("any host".to_owned()),
                Right::Host { .. } => Some(right.to_string().replacen("network:", "", 1)),
                _ => None,
            };
            self.beyond(match (right, &reaches) {
                (Right::Unconfined, _) => {
                    "run its programs OUTSIDE THE SANDBOX, where they can do all that you can"
                        .into()
                }
                (_, Some(host)) => format!("let its programs connect to {host}"),
                (Right::Read(path), _) => format!("let its programs read {}", path.display()),
                (Right::Write(path), _) => format!("let its programs change {}", path.display()),
                (Right::Socket(path), _) => {
                    format!("let its programs drive the service behind {}", path.display())
                }
                (Right::Env(name), _) => {
                    format!("let its programs read the secret environment variable {name}")
                }
                _ => format!("give its programs the right {right}"),
            });
            self.destinations.extend(reaches);
        }
        env.iter()
            .for_each(|(name, value)| self.add(format!("set {name}={value} for its programs")));
    }

    fn session(&mut self, grant: &Sessions) {
        let Sessions { log, tools, commands, model, compact, children, rewind } = grant;
        self.sees_conversation |= *log;
        self.when(*log, "read your conversation");
        for tool in tools {
            self.sees_files = true;
            let tool = if tool == "*" { "any tool".into() } else { format!("the tool {tool}") };
            self.add(format!("call {tool}, under the session's rules"));
        }
        self.when(*commands, "list the slash commands");
        self.when(*model, "ask your model, at your cost");
        self.when(*children, "start sub-agents, at your cost");
        self.when(*compact, "have the conversation summarised");
        if *rewind {
            self.beyond("take files and conversation back, in a slash command that you type");
        }
    }

    fn hook(&mut self, event: HookName, filter: &HookFilter) {
        let HookFilter { tools, amend, files: _, setting: _ } = filter;
        let calls: Vec<_> = match tools.is_empty() {
            true => vec!["every tool call".into()],
            false => tools.iter().map(|tool| format!("each call of {tool}")).collect(),
        };
        self.sees_conversation |= !matches!(event, HookName::Context | HookName::Touch);
        match event {
            HookName::Context => self.beyond("give the model instructions in every turn"),
            HookName::Touch => self.beyond("give the model instructions as it enters folders"),
            HookName::BeforeTool => calls.iter().for_each(|call| {
                self.beyond(format!("see and refuse {call}"));
                self.when(*amend, &format!("change the arguments of {call}"));
            }),
            HookName::AfterTool => {
                calls
                    .iter()
                    .for_each(|call| self.beyond(format!("see and add to the result of {call}")));
            }
            HookName::Compact => self.beyond("write the summary of a long conversation"),
            HookName::TurnEnd => self.beyond("see each answer, and send the model back to work"),
            HookName::Idle => self.beyond("see each of your messages, and its answer"),
        }
    }

    fn network(&mut self, manifest: &Manifest) {
        let origin =
            |url: &str| http::parse_url(url).ok().map(|url| url.origin().ascii_serialization());
        let place = |written: &str| {
            let Some(name) = written.strip_prefix('$') else {
                return origin(written).unwrap_or_default();
            };
            let setting = manifest.settings.get(name);
            let default = setting.and_then(|setting| origin(setting.default.as_ref()?.as_str()?));
            let variable = setting.and_then(|setting| setting.env.as_ref());
            format!(
                "the address that you set as `{name}`{}{}",
                variable.map(|variable| format!(" or in {variable}")).unwrap_or_default(),
                default.map(|origin| format!(" (at first {origin})")).unwrap_or_default(),
            )
        };
        for place in manifest.http.origins.iter().map(|written| place(written)) {
            self.beyond(format!("connect to {place}"));
            self.destinations.push(place);
        }
        for (name, credential) in &manifest.credentials {
            let Some(place) = credential.origin.as_deref().map(place) else { continue };
            self.beyond(format!("have the secret that you give as `{name}` sent to {place}"));
            if let Some(variable) = &credential.env {
                self.beyond(format!("have the environment variable {variable} sent to {place}"));
            }
        }
        for (name, preset) in &manifest.presets {
            let place = preset.base_url.as_deref().and_then(origin);
            let place = place.unwrap_or_else(|| "the address that you give".into());
            self.sees_conversation = true;
            self.beyond(format!(
                "send your conversation to {place}, while `{name}` is your model provider"
            ));
            if let Some(variable) = &preset.key_env {
                self.add(format!("have the environment variable {variable} sent to {place}"));
                let line =
                    format!("make `{name}` your provider, if you chose none and {variable} is set");
                self.when(preset.auto.is_some(), &line);
            }
        }
    }

    fn limits(&mut self, &Limits { memory_mb, cpu_seconds, seconds }: &Limits) {
        let usual = Limits::default();
        self.when(memory_mb > usual.memory_mb, &format!("use {memory_mb} MB of memory"));
        self.when(cpu_seconds > usual.cpu_seconds, &format!("compute for {cpu_seconds} s a call"));
        self.when(seconds > usual.seconds, &format!("take {seconds} s for a call"));
        self.when(seconds == 0, "take any time for a call");
    }

    /// What two rights allow together matters most, so it comes first.
    fn combine(&mut self) {
        let single = std::mem::take(&mut self.lines);
        for place in std::mem::take(&mut self.destinations) {
            self.when(self.sees_conversation, &format!("send your conversation to {place}"));
            self.when(self.sees_files, &format!("send your files to {place}"));
        }
        self.lines.extend(single);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rights(manifest: &str) -> Rights {
        Rights::of(&toml::from_str(manifest).unwrap())
    }

    #[test]
    fn what_two_rights_allow_together_comes_first() {
        let manifest = "[sessions]\nlog = true\n[http]\norigins = [\"https://a.example/v1\"]";
        let expected = [
            "send your conversation to https://a.example",
            "read your conversation",
            "connect to https://a.example",
        ];
        assert_eq!(rights(manifest).lines, expected);
    }

    #[test]
    fn a_manifest_cannot_forge_or_hide_a_line() {
        let lines = rights("[fs]\nread = [\"~/a\\n\\u001b[2K\\u202eb\"]").lines;
        assert_eq!(lines, [r"read ~/a\n\u{1b}[2K\u{202e}b, outside the project"]);
    }

    #[test]
    fn only_what_the_agents_own_tools_have_is_within_its_reach() {
        let within =
            "storage = true\n[fs]\nwrite = [\"$workspace\"]\n[process]\nprograms = [\"*\"]";
        assert!(!rights(within).beyond_agent);
        for manifest in [
            "[fs]\nread = [\"$workspace/.env\"]",
            "[fs]\nread = [\"~/notes\"]",
            "[process]\nrights = [\"network\"]",
            "[http]\norigins = [\"https://a.example\"]",
            "[settings.a]\nenv = \"A\"",
            "[hooks.before_tool]",
            "[presets.a]",
        ] {
            assert!(rights(manifest).beyond_agent, "{manifest}");
        }
    }
}
