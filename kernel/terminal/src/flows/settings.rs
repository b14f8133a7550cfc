//! The mode, the effort, remembered rights and the project's trust.

use papr_protocol::{
    Decision, Effort, Error, Mode, Result,
    request::{ListRights, Remembered, RevokeRight, SetTrust, Trust, TrustStatus, UpdateSession},
};

use super::Flow;
use crate::{
    dialog::{Choice, Dialog, Kind},
    text::*,
    words,
};

const MODES: [(Mode, &str); 3] = [
    (Mode::Agent, "Changes files and runs commands"),
    (Mode::Plan, "Looks around and proposes a plan"),
    (Mode::Ask, "Answers, and changes nothing"),
];
const EFFORTS: [Effort; 5] = [Effort::Off, Effort::Low, Effort::Medium, Effort::High, Effort::Max];

pub async fn set_mode(flow: Flow, mode: Mode) -> Result<()> {
    flow.kernel
        .call(UpdateSession { mode: Some(mode), ..UpdateSession::of(flow.session()) })
        .await
        .map(drop)
}

pub async fn mode(flow: Flow, name: Option<String>) -> Result<()> {
    if let Some(name) = name {
        return set_mode(flow, name.parse()?).await;
    }
    let current = MODES.iter().position(|(mode, _)| *mode == flow.status.session.settings.mode);
    match flow.pick("Mode", MODES.map(|(mode, note)| Choice::new(mode.name(), note)), current).await
    {
        Some(at) => set_mode(flow, MODES[at].0).await,
        None => Ok(()),
    }
}

pub async fn effort(flow: &Flow, name: Option<String>) -> Result<()> {
    let names = EFFORTS.map(words::effort);
    let chosen = match name {
        Some(name) => Some(names.iter().position(|known| *known == name).ok_or_else(|| {
            Error::invalid(format!("`{name}` is not a level. Use one of {}.", names.join(", ")))
        })?),
        None => {
            let current = EFFORTS
                .iter()
                .position(|effort| Some(*effort) == flow.status.session.settings.effort);
            flow.pick("How hard the model thinks", names.map(|name| Choice::new(name, "")), current)
                .await
        }
    };
    let effort = chosen.map(|at| EFFORTS[at]);
    flow.kernel.call(UpdateSession { effort, ..UpdateSession::of(flow.session()) }).await.map(drop)
}

pub async fn rights(flow: &Flow) -> Result<()> {
    let mut rights = flow.kernel.call(ListRights { session: Some(flow.session()) }).await?;
    if rights.is_empty() {
        flow.say("No right is remembered for this session or workspace.");
        return Ok(());
    }
    let choice = |held: &Remembered| {
        Choice::new(
            held.right.to_string(),
            if held.span == Decision::Always { "always" } else { "this session" },
        )
    };
    let Some(at) = flow.pick("Rights: choose one to revoke", rights.iter().map(choice), None).await
    else {
        return Ok(());
    };
    let right = rights.swap_remove(at).right;
    flow.kernel.call(RevokeRight { right: right.clone() }).await?;
    flow.say(format!("Revoked {right}"));
    Ok(())
}

pub async fn offer_trust(flow: &Flow) -> Result<()> {
    let state = flow.kernel.call(TrustStatus {}).await?;
    if state.trusted { Ok(()) } else { change_trust(flow, state, true).await }
}

pub async fn trust(flow: &Flow) -> Result<()> {
    let state = flow.kernel.call(TrustStatus {}).await?;
    if state.files.is_empty() {
        flow.say("This project has no file that needs trust.");
        return Ok(());
    }
    change_trust(flow, state, false).await
}

async fn change_trust(flow: &Flow, state: Trust, unexpected: bool) -> Result<()> {
    let (title, no, yes) = match state.trusted {
        true => (
            "Stop trusting this project?",
            "No, keep trusting them",
            "Yes, ignore them from now on",
        ),
        false => ("Trust this project?", "No, go on without them", "Yes, until they change"),
    };
    let mut body =
        vec![Line::new(PLAIN, "These files can run programs or widen what Papr may do:")];
    body.extend(state.files.iter().map(|file| Line::new(BOLD, format!("  {file}"))));
    // No comes first, so that Enter alone trusts nothing.
    let choices = [Choice::keyed('n', no), Choice::keyed('y', yes)];
    if flow.choose(Dialog { body, unexpected, ..Dialog::new(Kind::Keys, title, choices) }).await
        != Some(1)
    {
        return Ok(());
    }
    // The answer is about the files that were listed.
    if flow.kernel.call(TrustStatus {}).await?.files != state.files {
        return Err(Error::conflict(
            "The project's files have changed meanwhile. Try /trust again.",
        ));
    }
    let trusted = flow.kernel.call(SetTrust { trusted: !state.trusted }).await?.trusted;
    flow.say(if trusted {
        "The project's files are trusted until they change."
    } else {
        "The project's files are ignored."
    });
    Ok(())
}
