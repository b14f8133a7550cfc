//! Lets the capabilities ask the session behind a call.

use std::sync::Arc;

use papr_capabilities::{Authority, FileChange, Scope};
use papr_core::Caller;
use papr_protocol::{Approval, Decision, FileUse, Result, Right};

use crate::{plugin::Plugin, runtime::Runtime};

struct Call {
    runtime: Arc<Runtime>,
    caller: Caller,
    approved: Approved,
}

/// The rights to write that one call has been given for itself alone.
pub(crate) type Approved = Arc<parking_lot::Mutex<Vec<Right>>>;

pub(crate) fn of(
    runtime: &Arc<Runtime>,
    plugin: &Plugin,
    caller: &Caller,
    approved: Approved,
) -> Scope {
    let authority = Arc::new(Call { runtime: runtime.clone(), caller: caller.clone(), approved });
    Scope { plugin: plugin.name.clone(), places: runtime.places.clone(), authority }
}

#[async_trait::async_trait]
impl Authority for Call {
    fn session(&self) -> &str {
        self.caller.session.id()
    }

    fn may_write(&self) -> bool {
        self.caller.may_write()
    }

    fn rights(&self) -> Vec<Right> {
        self.caller.session.rights()
    }

    fn refused_paths(&self) -> Vec<std::path::PathBuf> {
        self.caller.session.refused_paths()
    }

    async fn approve(&self, approval: Approval) -> Result<Decision> {
        // "Once" lasts for the call, which reads a file and then writes it.
        let is_file = matches!(approval.need, Right::Write(_)) && !approval.once_only;
        let need = approval.need.clone();
        if is_file && self.approved.lock().contains(&need) {
            return Ok(Decision::Once);
        }
        let decision = self.caller.approve(approval).await?;
        if is_file && decision == Decision::Once {
            self.approved.lock().push(need);
        }
        Ok(decision)
    }

    fn seen(&self, path: &str) -> Option<String> {
        self.caller.session.seen(path)
    }

    fn used(&self, file: FileUse) {
        self.runtime.masker().notice(&self.runtime.places.workspace.join(&file.path));
        self.caller.used(file);
    }

    async fn before_change(&self, files: &[FileChange<'_>]) -> Result<()> {
        self.runtime.before_edit(&self.caller.session, files).await
    }

    async fn before_command(&self, background: bool) -> Result<u64> {
        self.runtime.before_command(&self.caller.session, background).await
    }

    async fn after_command(&self, ticket: u64) {
        self.runtime.after_command(&self.caller.session, ticket).await;
    }
}
