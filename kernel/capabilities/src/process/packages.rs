//! Lets package managers work without writing the user's caches.
//!
//! A manager either borrows the user's cache, read-only and offline, or downloads into one of Papr's. Papr keeps one
//! for each project and plugin, so that none can poison another's.

use std::{
    fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use cap_std::{ambient_authority, fs::Dir};
use papr_protocol::{Error, Result};
use papr_sandbox::{Access, Command, Protection, secrets::is_secret_variable};

use super::{gate::Address, grant::Held, launch::existing};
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

/// Each would ask for a host that the command has no need of.
const QUIET: [(&str, &str); 3] = [
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("npm_config_audit", "false"),
    ("npm_config_update_notifier", "false"),
];

const LONGEST_SETTINGS: u64 = 8 << 20;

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

const CARGO: Tool = Tool {
    name: "cargo",
    variables: &["CARGO_HOME"],
    usual: ".cargo",
    downloads: "registry/cache",
    offline: ("CARGO_NET_OFFLINE", "true"),
    complaints: &["--offline", "offline mode"],
    registry: "crates.io",
    settings: &[".cargo/config.toml"],
};

const NPM: Tool = Tool {
    name: "npm",
    variables: &["npm_config_cache", "NPM_CONFIG_CACHE"],
    usual: ".npm",
    downloads: "_cacache/content-v2",
    offline: ("npm_config_offline", "true"),
    complaints: &["ENOTCACHED"],
    registry: "registry.npmjs.org",
    settings: &[".npmrc", "npm_config_registry", "NPM_CONFIG_REGISTRY"],
};

const PNPM: Tool = Tool {
    name: "pnpm",
    variables: &["npm_config_store_dir", "pnpm_config_store_dir"],
    usual: if cfg!(target_os = "macos") { "Library/pnpm/store" } else { ".local/share/pnpm/store" },
    downloads: "",
    complaints: &["ERR_PNPM_NO_OFFLINE"],
    ..NPM
};

const GO: Tool = Tool {
    name: "go",
    variables: &["GOMODCACHE"],
    usual: "go/pkg/mod",
    downloads: "cache/download",
    offline: ("GOPROXY", "off"),
    complaints: &["GOPROXY=off"],
    registry: "proxy.golang.org",
    settings: &["GOPROXY"],
};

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

    pub fn apply(mut self, spec: &mut Command, protection: Protection) -> Result<Vec<Offline>> {
        let make = |_| fs::create_dir_all(&self.own).and_then(|()| self.own.canonicalize());
        self.own =
            self.own.canonicalize().or_else(make).map_err(|error| Error::io(&self.own, error))?;
        spec.policy.paths.insert(self.own.clone(), Access::Write);
        self.keep_npm_settings(spec);
        for (variable, name) in ALWAYS_OWN {
            self.redirect(spec, variable, name);
        }
        spec.env.extend(QUIET.map(|(name, value)| (name.into(), value.into())));

        // The two read the same variable to go offline, so only one of them can borrow.
        let uses_pnpm = spec.argv.iter().any(|word| word.contains("pnpm"))
            || self.scope.places.workspace.join("pnpm-lock.yaml").exists();
        let (node, idle) = if uses_pnpm { (&PNPM, &NPM) } else { (&NPM, &PNPM) };
        self.download(idle, spec);
        let mut offline = Vec::new();
        for tool in [&CARGO, node, &GO] {
            let installed_from =
                (tool.name == PNPM.name).then(|| self.pnpm_store_in_use(spec)).flatten();
            let moved =
                tool.variables.iter().find_map(|name| spec.env.get(*name)).map(PathBuf::from);
            let users = installed_from
                .clone()
                .or(moved)
                .unwrap_or_else(|| self.scope.places.home.join(tool.usual));
            let has_downloads =
                |cache: &Path| cache.join(tool.downloads).exists() && !cache.starts_with(&self.own);
            let own = self.own.join(tool.name);
            let may_borrow = has_downloads(&users)
                && !own.join(tool.downloads).exists()
                && !wants_downloads(&spec.argv, tool.name);
            let registry = may_borrow.then(|| self.registry(tool, spec));
            let registry = registry
                .filter(|registry| !self.held.rights().any(|right| registry.is_covered_by(right)));
            if registry.is_none() {
                self.download(tool, spec);
            }
            if tool.name == CARGO.name && registry.is_none() {
                self.link_cargo_settings(&users).ok();
            }
            // pnpm refuses a `node_modules` that came from a store at another path, so Papr's takes the place of the
            // user's. Where it cannot, the user is asked for theirs.
            if tool.name == PNPM.name && has_downloads(&users) {
                let stands_in = registry.is_none()
                    && protection == Protection::Namespaces
                    && *spec.policy.access(&users) == Access::Read;
                if let Some(real) = existing(&users).filter(|_| stands_in) {
                    Dir::open_ambient_dir(&self.own, ambient_authority())?
                        .create_dir_all(tool.name)?;
                    spec.policy.paths.insert(real, Access::Replaced(own));
                }
                if !stands_in && installed_from.is_some() {
                    // It would take a refused write for a failed download, and try again for over a minute.
                    spec.env.insert("npm_config_fetch_retries".into(), "0".into());
                }
                if stands_in || registry.is_some() || installed_from.is_some() {
                    spec.env.extend(
                        tool.variables
                            .iter()
                            .map(|name| ((*name).into(), users.to_string_lossy().into())),
                    );
                }
            }
            if let Some(registry) = registry {
                spec.env.insert(tool.offline.0.into(), tool.offline.1.into());
                offline.push((tool.complaints, registry));
            }
        }
        Ok(offline)
    }

    /// Sends the tool's downloads to Papr's cache.
    fn download(&self, tool: &Tool, spec: &mut Command) {
        for variable in tool.variables {
            self.redirect(spec, variable, tool.name);
        }
        if tool.name == PNPM.name {
            self.redirect(spec, "npm_config_cache_dir", "pnpm-metadata");
        }
    }

    fn pnpm_store_in_use(&self, spec: &Command) -> Option<PathBuf> {
        let folders = spec
            .folder
            .ancestors()
            .take_while(|folder| folder.starts_with(&self.scope.places.workspace));
        let record =
            folders.filter_map(|folder| read(&folder.join("node_modules/.modules.yaml"))).next()?;
        let value = record.lines().find(|line| line.contains("storeDir"))?.split_once(':')?.1;
        // Its last part is the version of the store's layout.
        Path::new(value.trim_matches([' ', '"', '\'', ',']))
            .parent()
            .filter(|store| store.is_absolute())
            .map(Into::into)
    }

    fn redirect(&self, spec: &mut Command, variable: &str, name: &str) {
        spec.env.insert(variable.into(), self.own.join(name).to_string_lossy().into());
    }

    /// The first that the project or the user names, else the public one.
    fn registry(&self, tool: &Tool, spec: &Command) -> Address {
        let folders = || spec.folder.ancestors().chain([self.scope.places.home.as_path()]);
        let from_variables = tool.settings.iter().filter_map(|name| spec.env.get(*name).cloned());
        let files = tool.settings.iter().filter(|name| name.starts_with('.'));
        let texts = files
            .flat_map(|name| folders().map(move |folder| folder.join(name)))
            .filter_map(|file| read(&file));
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
        let Some(real) = existing(&file).filter(|real| *spec.policy.access(real) == Access::Hidden)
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
        if let Ok(mut new) = fs::File::create_new(&copy) {
            let text = read(&real).unwrap_or_default();
            text.lines()
                .filter(|line| !is_secret(line))
                .try_for_each(|line| writeln!(new, "{line}"))
                .ok();
        }
        spec.env.insert("npm_config_userconfig".into(), copy.to_string_lossy().into());
    }
}

fn read(file: &Path) -> Option<String> {
    io::read_to_string(path::open(&existing(file)?, path::READ).ok()?.take(LONGEST_SETTINGS)).ok()
}

/// Whether the command is bound to need the registry, and so should ask for it as it runs rather than fail offline.
fn wants_downloads(argv: &[String], tool: &str) -> bool {
    let words: Vec<&str> = argv.iter().flat_map(|word| word.split_ascii_whitespace()).collect();
    (0..words.len()).any(|at| match (tool, &words[at..]) {
        ("cargo", ["cargo", "add" | "install" | "update" | "search" | "info", ..])
        | ("go", ["go", "get", ..]) => true,
        ("pnpm", ["pnpm", "add" | "update" | "dlx" | "view" | "outdated" | "create", ..]) => true,
        ("npm" | "pnpm", ["npm" | "pnpm", "install" | "i" | "add", rest @ ..]) => rest
            .iter()
            .find(|word| !word.starts_with('-'))
            .is_some_and(|word| word.starts_with(|c: char| c.is_ascii_lowercase() || c == '@')),
        ("npm", ["npm", "update" | "view" | "outdated" | "create", ..]) => true,
        _ => false,
    })
}
