//! Lets package managers work without writing the user's caches.
//!
//! A manager either borrows the user's cache, read-only and offline, or downloads into one of Papr's. Papr keeps one
//! for each project and plugin, so that none can poison another's.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use cap_std::{ambient_authority, fs::Dir};
use papr_protocol::{Error, Result};
use papr_sandbox::{Access, Command, secrets::is_secret_variable};

use super::{gate::Address, grant::Held};
use crate::{Scope, fs::path};

/// Caches that cannot be used read-only, or that only save time.
const ALWAYS_OWN: [(&str, &str); 9] = [
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("UV_TOOL_DIR", "uv-tools"),
    ("POETRY_CACHE_DIR", "poetry"),
    ("GOCACHE", "go-build"),
    ("CCACHE_DIR", "ccache"),
    ("SCCACHE_DIR", "sccache"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("npm_config_devdir", "node-gyp"),
];

struct Tool {
    /// Its folder among Papr's caches.
    name: &'static str,
    /// The variables that move its cache, and where that is in the user's home without them.
    variables: &'static [&'static str],
    usual: &'static str,
    /// What is in the cache once it holds downloads.
    downloads: &'static str,
    offline: (&'static str, &'static str),
    /// What it prints when being offline stopped it.
    complaints: &'static [&'static str],
    registry: &'static str,
    /// The files and variables that may name another registry.
    settings: &'static [&'static str],
}

const TOOLS: [Tool; 3] = [
    Tool {
        name: "cargo",
        variables: &["CARGO_HOME"],
        usual: ".cargo",
        downloads: "registry/cache",
        offline: ("CARGO_NET_OFFLINE", "true"),
        complaints: &["--offline", "offline mode"],
        registry: "crates.io",
        settings: &[".cargo/config.toml"],
    },
    Tool {
        name: "npm",
        variables: &["npm_config_cache", "NPM_CONFIG_CACHE"],
        usual: ".npm",
        downloads: "_cacache/content-v2",
        offline: ("npm_config_offline", "true"),
        complaints: &["ENOTCACHED", "ERR_PNPM_NO_OFFLINE"],
        registry: "registry.npmjs.org",
        settings: &[".npmrc", "npm_config_registry", "NPM_CONFIG_REGISTRY"],
    },
    Tool {
        name: "go",
        variables: &["GOMODCACHE"],
        usual: "go/pkg/mod",
        downloads: "cache/download",
        offline: ("GOPROXY", "off"),
        complaints: &["GOPROXY=off"],
        registry: "proxy.golang.org",
        settings: &["GOPROXY"],
    },
];

/// What a manager prints when it is stopped by being offline, and the right that would let it go on.
pub type Offline = (&'static [&'static str], Address);

pub struct Packages<'a> {
    scope: &'a Scope,
    held: &'a Held,
    temp: &'a Path,
    own: PathBuf,
}

impl<'a> Packages<'a> {
    pub fn new(scope: &'a Scope, held: &'a Held, temp: &'a Path) -> Self {
        let owner = format!("{}\0{}", scope.plugin, scope.places.workspace.display());
        let own = scope
            .places
            .cache
            .join("packages")
            .join(&blake3::hash(owner.as_bytes()).to_hex()[..16]);
        Self { scope, held, temp, own }
    }

    pub fn apply(mut self, spec: &mut Command) -> Result<Vec<Offline>> {
        let real = self
            .own
            .canonicalize()
            .or_else(|_| fs::create_dir_all(&self.own).and_then(|()| self.own.canonicalize()));
        self.own = real.map_err(|error| Error::io(&self.own, error))?;
        spec.policy.paths.insert(self.own.clone(), Access::Write);
        self.keep_npm_settings(spec);
        let mut offline = Vec::new();
        for tool in &TOOLS {
            let moved = tool.variables.iter().find_map(|name| spec.env.get(*name));
            let users =
                moved.map_or_else(|| self.scope.places.home.join(tool.usual), PathBuf::from);
            let has_downloads = |cache: &Path| cache.join(tool.downloads).exists();
            if has_downloads(&users)
                && !has_downloads(&self.own.join(tool.name))
                && !wants_downloads(&spec.argv, tool.name)
            {
                let registry = self.registry(tool, spec);
                if !self.held.rights().any(|right| registry.is_covered_by(right)) {
                    spec.env.insert(tool.offline.0.into(), tool.offline.1.into());
                    offline.push((tool.complaints, registry));
                    continue;
                }
            }
            for variable in tool.variables {
                self.redirect(spec, variable, tool.name);
            }
            if tool.name == "cargo" {
                self.link_cargo_settings(&users).ok();
            }
        }
        for (variable, name) in ALWAYS_OWN {
            self.redirect(spec, variable, name);
        }
        for prefix in ["npm_config", "pnpm_config"] {
            for name in ["store", "cache", "state"] {
                self.redirect(spec, &format!("{prefix}_{name}_dir"), &format!("pnpm-{name}"));
            }
            spec.env.insert(format!("{prefix}_update_notifier"), "false".into());
        }
        // Each would ask for a host that the command has no need of.
        spec.env.extend(
            [("PIP_DISABLE_PIP_VERSION_CHECK", "1"), ("npm_config_audit", "false")]
                .map(|(name, value)| (name.into(), value.into())),
        );
        Ok(offline)
    }

    fn redirect(&self, spec: &mut Command, variable: &str, name: &str) {
        spec.env.insert(variable.into(), self.own.join(name).to_string_lossy().into());
    }

    /// The first that the project or the user names, else the public one.
    fn registry(&self, tool: &Tool, spec: &Command) -> Address {
        let folders = || spec.folder.ancestors().chain([self.scope.places.home.as_path()]);
        let read = |file: PathBuf| path::open(&file, path::READ).and_then(io::read_to_string).ok();
        let from_variables = tool.settings.iter().filter_map(|name| spec.env.get(*name).cloned());
        let files = tool.settings.iter().filter(|name| name.starts_with('.'));
        let texts =
            files.flat_map(|name| folders().map(move |folder| folder.join(name))).filter_map(read);
        let from_files = texts.filter_map(|text| {
            let names_one =
                |line: &&str| ["registry", "index"].iter().any(|key| line.starts_with(key));
            text.lines().map(str::trim).find(names_one).map(String::from)
        });
        let address = |text: String| {
            Address::of_url(text[text.find("http")?..].split(['"', '\'', ',', ' ']).next()?)
        };
        from_variables
            .chain(from_files)
            .find_map(address)
            .unwrap_or_else(|| Address::new(tool.registry, 443))
    }

    /// Cargo keeps its settings beside its cache. The credentials stay hidden, unless a right opens them.
    fn link_cargo_settings(&self, users: &Path) -> io::Result<()> {
        for name in ["config.toml", "config", "credentials.toml"] {
            let link = Path::new("cargo").join(name);
            if users.join(name).exists() && !self.own.join(&link).is_symlink() {
                // Commands can write here, so their links must not be followed out.
                let own = Dir::open_ambient_dir(&self.own, ambient_authority())?;
                own.create_dir_all("cargo")?;
                own.symlink_contents(users.join(name), link)?;
            }
        }
        Ok(())
    }

    /// An `.npmrc` with a login is hidden, so its other lines are passed on in a copy.
    fn keep_npm_settings(&self, spec: &mut Command) {
        let file = self.scope.places.home.join(".npmrc");
        let Some(real) = super::launch::existing(&file)
            .filter(|real| *spec.policy.access(real) == Access::Hidden)
        else {
            return;
        };
        let is_secret = |line: &str| {
            line.split_once('=').is_none_or(|(name, value)| {
                name.contains(":_")
                    || name.trim().starts_with('_')
                    || is_secret_variable(name.trim(), value.trim())
            })
        };
        let copy = self.temp.join("npmrc");
        if !copy.exists() {
            let text = fs::read_to_string(real).unwrap_or_default();
            fs::write(
                &copy,
                text.lines().filter(|line| !is_secret(line)).collect::<Vec<_>>().join("\n"),
            )
            .ok();
        }
        spec.env.insert("npm_config_userconfig".into(), copy.to_string_lossy().into());
    }
}

/// Whether the command is bound to need the registry, and so should ask for it as it runs rather than fail offline.
fn wants_downloads(argv: &[String], tool: &str) -> bool {
    let words: Vec<&str> = argv.iter().flat_map(|word| word.split_ascii_whitespace()).collect();
    (0..words.len()).any(|at| match (tool, &words[at..]) {
        ("cargo", ["cargo", "add" | "install" | "update" | "search" | "info", ..])
        | ("go", ["go", "get", ..]) => true,
        // It shares npm's settings, but not its cache.
        ("npm", ["pnpm", ..]) => true,
        ("npm", ["npm", "install" | "i" | "add", rest @ ..]) => rest
            .iter()
            .find(|word| !word.starts_with('-'))
            .is_some_and(|word| word.starts_with(|c: char| c.is_ascii_lowercase() || c == '@')),
        ("npm", ["npm", "update" | "view" | "outdated" | "create", ..]) => true,
        _ => false,
    })
}
