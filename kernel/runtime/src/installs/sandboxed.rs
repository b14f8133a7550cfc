//! Builds a stranger's sources: in the OS sandbox, on a copy, and with no network while their code runs.

use std::{path::Path, sync::Arc};

use papr_authoring::{Files, Recipe, write_files};
use papr_capabilities::{
    Authority, FileChange, Places, Scope,
    process::{Channel, Command, Grant, Processes},
};
use papr_protocol::{Approval, Decision, Error, FileUse, Result, Right};

use crate::trust::read_project_file;

const OWNER: &str = "build";
/// How much of a build's output is kept, from its end.
const KEPT_BYTES: [usize; 2] = [1 << 20, 4000];

/// `allowed` are the rights that the user's flags give. Gives the component.
pub(super) async fn build(
    places: &Places,
    allowed: &[Right],
    recipe: &Recipe,
    sources: &Files,
    scratch: &Path,
) -> Result<Vec<u8>> {
    let scratch = scratch.canonicalize()?;
    let folder = scratch.join("sources");
    write_files(&folder, sources)?;
    recipe.prepare(&folder)?;
    let allowed = allowed.iter().map(|right| crate::config::absolute(right, places, &places.start));
    // Downloads go with the copy, so that one build cannot poison the next.
    let (workspace, start, cache) = (folder.clone(), folder.clone(), scratch.join("cache"));
    let own = Arc::new(Places { workspace, start, cache, ..places.clone() });
    let scope = Scope { plugin: OWNER.into(), places: own, authority: Arc::new(Unattended) };
    let site = Site { scope, allowed: allowed.collect(), processes: Processes::default() };
    let built = async {
        if let Some(fetch) = recipe.fetch()
            && site.run([&fetch[..], &["--offline".into()]].concat(), None).await.is_err()
        {
            site.run(fetch, Some(Right::Host { host: "crates.io".into(), port: None })).await?;
        }
        site.run(recipe.argv(), None).await
    };
    let stdout = built.await;
    site.processes.close().await;
    // The build names the file, and so could name one that it cannot read itself.
    let product = recipe.product(&folder, &stdout?)?;
    read_project_file(&folder, &product.to_string_lossy())?
        .ok_or_else(|| Error::invalid("its build made no plugin.wasm"))
}

struct Site {
    scope: Scope,
    allowed: Vec<Right>,
    processes: Processes,
}

impl Site {
    /// Gives its standard output.
    async fn run(&self, argv: Vec<String>, right: Option<Right>) -> Result<Vec<u8>> {
        let target = self.scope.places.workspace.join("target").to_string_lossy().into_owned();
        let grant = Grant {
            programs: argv[..1].to_vec(),
            write: true,
            rights: self.allowed.iter().cloned().chain(right).collect(),
            env: ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"]
                .map(|name| (name.into(), target.clone()))
                .into(),
            // Whatever it does to its own copy harms nobody.
            written_by_user: true,
            session: false,
        };
        let (processes, line) = (&self.processes, argv.join(" "));
        processes.spawn(0, &self.scope, &grant, Command { argv, ..Command::default() }).await?;
        let mut output = [Vec::new(), Vec::new()];
        let exit = loop {
            futures::future::OptionFuture::from(processes.ready(OWNER, 0)).await;
            let exit = processes.status(OWNER, 0)?;
            let channels = [Channel::Stdout, Channel::Stderr].into_iter().zip(KEPT_BYTES);
            for (kept, (channel, most)) in output.iter_mut().zip(channels) {
                kept.extend(processes.read(OWNER, 0, channel)?.bytes);
                kept.drain(..kept.len().saturating_sub(most));
            }
            if let Some(exit) = exit {
                break exit;
            }
        };
        processes.release(0);
        let [stdout, stderr] = output;
        if exit.code == 0 {
            return Ok(stdout);
        }
        let refused =
            |right| format!("\nThe sandbox refused it something. To allow that: --allow '{right}'");
        Err(Error::failed(format!(
            "`{line}` failed in the sandbox:\n{}{}",
            String::from_utf8_lossy(&stderr).trim_end(),
            exit.blocked.iter().map(refused).collect::<String>()
        )))
    }
}

/// A build belongs to no session: nobody is asked for more, and there is nothing to undo.
struct Unattended;

#[async_trait::async_trait]
impl Authority for Unattended {
    fn session(&self) -> &str {
        OWNER
    }

    fn may_write(&self) -> bool {
        true
    }

    fn rights(&self) -> Vec<Right> {
        Vec::new()
    }

    async fn approve(&self, approval: Approval) -> Result<Decision> {
        Err(Error::denied(format!(
            "its build is refused. {} Install a packed plugin, or build it yourself with `papr plugin build`",
            approval.reason
        )))
    }

    fn seen(&self, _: &str) -> Option<String> {
        None
    }

    fn used(&self, _: FileUse) {}

    async fn before_change(&self, _: &[FileChange<'_>]) -> Result<()> {
        Ok(())
    }

    async fn before_command(&self, _: bool) -> Result<u64> {
        Ok(0)
    }

    async fn after_command(&self, _: u64) {}
}
