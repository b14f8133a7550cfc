//! Turns a plugin's command into a confined process.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use papr_protocol::{Error, Result, Right};
use papr_sandbox::{Isolation, Protection, Sandbox};
use tokio::sync::Mutex;

use super::{
    Command, Grant,
    blocked::Detective,
    environment,
    files::Files,
    gate::Gate,
    loopback::Loopback,
    packages::Packages,
    proxy,
    running::{Process, Watch},
};
use crate::{Scope, fs::path, scope::Ticket};

/// Linux takes no longer argument or variable.
const LONGEST_WORD: usize = 128 * 1024 - 1;

/// The helpers that a session has needed so far.
#[derive(Default)]
pub struct Launcher(Mutex<HashMap<Isolation, Arc<Site>>>);

/// A helper, and what its commands share.
pub struct Site {
    pub sandbox: Arc<Sandbox>,
    pub loopback: Loopback,
    files: Arc<Files>,
}

impl Launcher {
    pub async fn launch(&self, scope: &Scope, grant: &Grant, command: Command) -> Result<Process> {
        check_words(&command)?;
        let places = &scope.places;
        let folder = match &command.folder {
            Some(folder) => path::resolve(places, &path::expand(places, folder)?)?,
            None => places.start.clone(),
        };
        if !folder.is_dir() {
            return Err(Error::not_found(format!("{} is not a folder", folder.display())));
        }
        let held = grant.admit(scope, &command, &folder).await?;
        let isolation = match (held.covers(&Right::Unconfined), held.covers(&Right::Network)) {
            (true, _) => Isolation::None,
            (_, true) => Isolation::HostNetwork,
            _ => Isolation::Private,
        };
        let site = self
            .site(scope, isolation)
            .await
            .map_err(|error| Error::failed(error).about("The sandbox cannot start"))?;
        let protection = site.sandbox.protection();
        let confined = protection != Protection::None;
        grant
            .judge(scope, &command, &folder, &held, !confined && isolation != Isolation::None)
            .await?;

        let user = environment::of_user(&places.home).await;
        let mut spec = papr_sandbox::Command {
            argv: command.argv.clone(),
            search: user.get("PATH").cloned().unwrap_or_default(),
            env: environment::for_child(user, &held),
            leftovers: command.background,
            folder,
            ..Default::default()
        };
        let gate = Arc::new(Gate::new(scope, grant, &command, &spec.folder, held.clone()));
        let (mut detective, mut proxy) = (None, None);
        if confined {
            site.files.apply(scope, &held, &command, protection, &mut spec)?;
            let offline =
                Packages::new(scope, &held, site.files.temp()).apply(&mut spec, protection)?;
            if grant.session {
                environment::activate_virtualenv(&places.workspace, &mut spec);
            }
            spec.policy.whole_network = isolation == Isolation::HostNetwork;
            if !spec.policy.whole_network {
                proxy = Some(proxy::open(&site, &gate, user, &mut spec.env).await?);
            }
            if protection == Protection::Seatbelt {
                spec.policy.closed_ports = site.loopback.closed_ports(&held, proxy.as_ref()).await;
            }
            detective = Some(Detective::new(places, &spec, offline));
        }
        spec.env.extend(grant.env.clone().into_iter().chain(command.env.iter().cloned()));
        let ticket = match held.may_write || !confined {
            true => Some(Ticket::take(scope, command.background).await?),
            false => None,
        };
        let watch = Watch { gate, proxy, detective, ticket };
        Process::start(scope, &command, spec, site, watch).await
    }

    async fn site(&self, scope: &Scope, isolation: Isolation) -> io::Result<Arc<Site>> {
        let mut sites = self.0.lock().await;
        if let Some(site) = sites.get(&isolation).filter(|site| site.sandbox.is_alive()) {
            return Ok(site.clone());
        }
        let (files, fresh) =
            match sites.values().map(|site| &site.files).find(|files| files.temp().exists()) {
                Some(files) => (files.clone(), None),
                None => {
                    let temp = tempfile::Builder::new()
                        .prefix("papr-")
                        .permissions(private())
                        .tempdir()?;
                    (Arc::new(Files::new(&scope.places, temp.path().canonicalize()?)?), Some(temp))
                }
            };
        let sandbox = Arc::new(Sandbox::start(isolation, files.temp()).await?);
        // From here on the helper removes it, even if Papr is killed.
        let _: Option<PathBuf> = fresh.map(tempfile::TempDir::keep);
        let site = Arc::new(Site { loopback: Loopback::new(sandbox.clone()), sandbox, files });
        sites.insert(isolation, site.clone());
        Ok(site)
    }
}

fn private() -> std::fs::Permissions {
    std::os::unix::fs::PermissionsExt::from_mode(0o700)
}

fn check_words(command: &Command) -> Result<()> {
    for word in
        command.argv.iter().chain(command.env.iter().flat_map(|(name, value)| [name, value]))
    {
        if word.contains('\0') {
            return Err(Error::invalid("A command cannot hold a NUL character"));
        }
        if word.len() > LONGEST_WORD {
            return Err(Error::too_large(
                "A command may be up to 128 KB. Write it to a file, and run that",
            ));
        }
    }
    Ok(())
}

/// Whether `path` is an existing file or folder, and if so its real path.
pub fn existing(path: &Path) -> Option<PathBuf> {
    path.symlink_metadata().ok().and_then(|_| path.canonicalize().ok())
}
