//! Gets a plugin from a folder, an archive or a git repository, and builds it if it comes as source.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};

use papr_authoring::{COMPONENT, Files, MANIFEST, Recipe, archive, read_sources};
use papr_capabilities::Places;
use papr_protocol::{Error, Result};

use super::{
    PINS_FILE,
    index::{self, Record},
    package::Declared,
    pins::Pin,
    sandboxed,
};
use crate::{runtime::Runtime, trust::read_project_file};

/// A plugin that has passed every check, and has no identity yet.
#[derive(Clone)]
pub(crate) struct Fetched {
    pub(super) record: Record,
    pub(super) wasm: Vec<u8>,
}

/// What a source holds.
enum Content {
    Built(Vec<u8>),
    Sources(Recipe, Files),
}

impl Runtime {
    /// A relative path is taken from `base`. With a pin, nothing is built unless it fits.
    pub(super) async fn fetch(
        &self,
        source: &str,
        base: &Path,
        project: bool,
        pin: Option<&Pin>,
    ) -> Result<Fetched> {
        let fetch = async {
            let places = &self.places;
            let scratch = tempfile::Builder::new().prefix("papr-plugin-").tempdir()?;
            let (path, source, commit) = if is_git(source) {
                let folder = scratch.path().canonicalize()?.join("clone");
                let wanted = pin.and_then(|pin| pin.commit.as_deref());
                let commit = clone(source, wanted, &folder).await?;
                (folder, source.to_owned(), Some(commit))
            } else {
                let path = local(places, &base.join(source), project)?;
                (path.clone(), path.to_string_lossy().into_owned(), None)
            };
            let is_checkout = commit.is_none() && path.is_dir();
            let stamp = index::stamp(&path.join(COMPONENT));
            // A team's checkouts differ in what each member has built, so there only the sources count.
            let (declared, manifest, content) = read(&path, project && is_checkout)?;
            let digest = match &content {
                Content::Built(wasm) => digest_of_built(&manifest, wasm),
                Content::Sources(_, files) => {
                    let files = files.iter().map(|(name, bytes)| (name.as_str(), &bytes[..]));
                    digest_of([(MANIFEST, &manifest[..])].into_iter().chain(files))
                }
            };
            if pin.is_some_and(|pin| pin.digest != digest) {
                return Err(Error::conflict(format!(
                    "it is not what {PINS_FILE} pins. If the change is meant, pin it anew with `papr plugin install --project SOURCE`"
                )));
            }
            let wasm = match content {
                Content::Built(wasm) => wasm,
                Content::Sources(recipe, files) => {
                    sandboxed::build(places, &self.flags.allow, &recipe, &files, scratch.path())
                        .await?
                }
            };
            let (checked, wasm) = check(places, declared, wasm).await?;
            let record = Record {
                project: project.then(|| places.workspace.clone()),
                follows: is_checkout && !project,
                source,
                commit,
                digest,
                stamp,
                ..checked
            };
            Ok(Fetched { record, wasm })
        };
        fetch.await.map_err(|error: Error| error.about(without_login(source)))
    }
}

async fn check(
    places: &Arc<Places>,
    declared: Declared,
    wasm: Vec<u8>,
) -> Result<(Record, Vec<u8>)> {
    let places = places.clone();
    let check = move || Ok((declared.with(&places, &wasm)?, wasm));
    tokio::task::spawn_blocking(check).await.map_err(Error::failed)?
}

fn local(places: &Places, path: &Path, project: bool) -> Result<PathBuf> {
    let path = path.canonicalize().map_err(|error| {
        Error::invalid(format!("{error}. Name a folder, an archive or a git URL"))
    })?;
    if project && !path.starts_with(&places.workspace) {
        return Err(Error::invalid(
            "others on the project could not get it from there. Move it into the project, or give its git URL",
        ));
    }
    Ok(path)
}

fn read(path: &Path, prefer_sources: bool) -> Result<(Declared, Vec<u8>, Content)> {
    if path.is_file() {
        let (manifest, wasm) = archive::unpack(path)?;
        return Ok((Declared::parse(&manifest)?, manifest, Content::Built(wasm)));
    }
    let (declared, manifest) = Declared::read(path)?;
    let content = match Recipe::of(path, &declared.manifest.build) {
        Some(recipe) if prefer_sources || !path.join(COMPONENT).exists() => {
            Content::Sources(recipe, read_sources(path)?)
        }
        _ => Content::Built(read_component(path)?),
    };
    Ok((declared, manifest, content))
}

pub(super) fn read_component(folder: &Path) -> Result<Vec<u8>> {
    read_project_file(folder, COMPONENT)?.ok_or_else(|| {
        Error::invalid(format!(
            "it has no {COMPONENT}. To make one it needs a Cargo.toml, or a `build` in {MANIFEST} that writes it"
        ))
    })
}

pub(super) fn digest_of_built(manifest: &[u8], wasm: &[u8]) -> String {
    digest_of([(MANIFEST, manifest), (COMPONENT, wasm)])
}

fn digest_of<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> String {
    let mut hasher = blake3::Hasher::new();
    for (name, bytes) in files {
        hasher.update(format!("{name}\0{}\0", bytes.len()).as_bytes()).update(bytes);
    }
    format!("blake3:{}", hasher.finalize())
}

fn is_git(source: &str) -> bool {
    let schemes = ["https://", "http://", "ssh://", "git://", "file://", "git@"];
    schemes.iter().any(|scheme| source.starts_with(scheme))
}

/// The URL less the user and password that a web address may hold.
fn without_login(source: &str) -> String {
    match papr_capabilities::http::parse_url(source) {
        Ok(mut url) if !url.username().is_empty() || url.password().is_some() => {
            url.set_username("").and(url.set_password(None)).ok();
            url.into()
        }
        _ => source.into(),
    }
}

/// With the user's own git, which has their logins. Gives the commit.
async fn clone(source: &str, commit: Option<&str>, folder: &Path) -> Result<String> {
    if without_login(source) != source {
        return Err(Error::invalid(
            "a login in the URL would be saved with it. Leave it out, and let git's credential helper give it",
        ));
    }
    let (url, named) = source.split_once('#').unwrap_or((source, "HEAD"));
    std::fs::create_dir(folder)?;
    let git = async |arguments: &[&str]| {
        let mut git = tokio::process::Command::new("git");
        // The files must be the same for everybody, and checking them out must run nothing.
        for setting in ["core.autocrlf=false", "core.eol=lf", "core.hooksPath=/dev/null"] {
            git.args(["-c", setting]);
        }
        for variable in ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"] {
            git.env_remove(variable);
        }
        git.args(arguments).current_dir(folder).stdin(Stdio::null()).kill_on_drop(true);
        let output = git.output().await.map_err(|error| Error::io("git", error))?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        match output.status.success() {
            true => Ok(text(&output.stdout)),
            false => Err(Error::failed(text(&output.stderr)).about("git")),
        }
    };
    git(&["init", "--quiet"]).await?;
    git(&["fetch", "--quiet", "--depth=1", "--", url, commit.unwrap_or(named)]).await?;
    git(&["checkout", "--quiet", "--detach", "FETCH_HEAD"]).await?;
    git(&["rev-parse", "HEAD"]).await
}
