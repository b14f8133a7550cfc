//! Putting approvals and questions to the user, and remembering the answers.

use std::sync::Arc;

use papr_protocol::{Approval, Decision, Denial, Error, Event, Question, Result, Right};
use tokio::sync::oneshot;

use crate::{Caller, Session};

pub(crate) struct Waiting {
    pub event: Event,
    answer: oneshot::Sender<Answer>,
}

enum Answer {
    Decision(Decision),
    Text(Vec<String>),
}

impl Caller {
    /// Passes at once if a right or the policy allows the effect; else asks, if there is anybody to ask.
    pub async fn approve(&self, mut approval: Approval) -> Result<Decision> {
        let (session, policy) = (self.session.root(), &self.session.shared.policy);
        // What asks every time is not passed by a wider right, only by one for that very thing.
        let passes = |right: &Right| {
            *right == approval.need || !approval.once_only && right.covers(&approval.need)
        };
        if session.rights().iter().any(passes) {
            return Ok(Decision::Session);
        }
        if approval.contained && policy.approve_contained {
            return Ok(Decision::Once);
        }
        approval.callers = self.chain.iter().map(ToString::to_string).collect();
        let reason =
            match session.wait_for(|id| Event::Approval { id, approval: approval.clone() }).await {
                Some(Answer::Decision(Decision::Deny) | Answer::Text(_)) => {
                    if let Right::Read(path) = &approval.need {
                        session.state.lock().refused_paths.push(path.clone());
                    }
                    "the user said no".to_owned()
                }
                Some(Answer::Decision(decision)) => return Ok(decision),
                None => unasked(&approval),
            };
        let error = Error::denied(format!("Denied: {}: {reason}", approval.action));
        self.record(Denial { action: approval.action, reason, need: approval.need });
        Err(error)
    }

    /// The sandbox refused a command something. With nobody to grant it, that is a denial too.
    pub fn blocked(&self, need: Right) {
        let is_known =
            self.session.state.lock().denials.iter().any(|denial| denial.need.covers(&need));
        if !self.session.shared.policy.attended && !is_known {
            let approval = Approval::new(
                need.clone(),
                format!("A command's use of {need}"),
                "The sandbox blocked it",
            );
            self.record(Denial { reason: unasked(&approval), action: approval.action, need });
        }
    }

    fn record(&self, denial: Denial) {
        for session in self.session.lineage() {
            let denials = &mut session.state.lock().denials;
            if !denials.contains(&denial) {
                denials.push(denial.clone());
            }
        }
    }

    /// None if nobody is there to answer.
    pub async fn ask(&self, question: Question) -> Option<Vec<String>> {
        let plugin = self.chain.last().map(ToString::to_string).unwrap_or_default();
        match self.session.root().wait_for(|id| Event::Question { id, plugin, question }).await? {
            Answer::Text(answers) => Some(answers),
            Answer::Decision(_) => None,
        }
    }
}

impl Session {
    /// What the policy and the user's remembered answers allow now.
    pub fn rights(self: &Arc<Self>) -> Vec<Right> {
        let always = self
            .shared
            .store
            .rights()
            .inspect_err(|error| tracing::warn!("{error}"))
            .unwrap_or_default();
        [self.shared.policy.rights.clone(), always, self.root().session_rights()].concat()
    }

    pub fn refused_paths(self: &Arc<Self>) -> Vec<std::path::PathBuf> {
        self.root().state.lock().refused_paths.clone()
    }

    pub fn session_rights(&self) -> Vec<Right> {
        self.state.lock().rights.clone()
    }

    async fn wait_for(&self, event: impl FnOnce(u64) -> Event) -> Option<Answer> {
        /// Takes the question back when its caller is cancelled, too.
        struct Asking<'a>(&'a Session, u64);

        impl Drop for Asking<'_> {
            fn drop(&mut self) {
                self.0.clock.set_paused(false);
                let mut state = self.0.state.lock();
                state.waiting.remove(&self.1);
                self.0.emit(Event::Settled { id: self.1 });
            }
        }

        if !self.shared.policy.attended || self.events.receiver_count() == 0 {
            return None;
        }
        let (answer, answered) = oneshot::channel();
        let _asking = {
            let mut state = self.state.lock();
            state.asked += 1;
            let (id, event) = (state.asked, event(state.asked));
            self.emit(event.clone());
            state.waiting.insert(id, Waiting { event, answer });
            self.clock.set_paused(true);
            Asking(self, id)
        };
        answered.await.ok()
    }

    /// `right` picks one of the approval's wider rights.
    pub fn answer_approval(&self, id: u64, decision: Decision, right: Option<Right>) -> Result<()> {
        let mut state = self.state.lock();
        let Some(Waiting { event: Event::Approval { approval, .. }, .. }) = state.waiting.get(&id)
        else {
            return Err(Error::not_found(format!("approval {id} is not waiting")));
        };
        let right = right.unwrap_or_else(|| approval.need.clone());
        if right != approval.need && !approval.wider.contains(&right) {
            return Err(Error::invalid(format!("approval {id} does not offer {right}")));
        }
        let decision = if approval.once_only && decision != Decision::Deny {
            Decision::Once
        } else {
            decision
        };
        match decision {
            Decision::Session => state.rights.push(right.clone()),
            Decision::Always => drop(self.shared.store.set_right(&right, true)?),
            Decision::Deny | Decision::Once => {}
        }
        // A remembered right also answers the others that wait for it.
        let remembered = matches!(decision, Decision::Session | Decision::Always);
        let settled = state.waiting.extract_if(.., |other, waiting| {
            *other == id
                || remembered && matches!(&waiting.event, Event::Approval { approval, .. } if right.covers(&approval.need))
        });
        settled.for_each(|(_, waiting)| drop(waiting.answer.send(Answer::Decision(decision))));
        Ok(())
    }

    pub fn answer_question(&self, id: u64, answers: Vec<String>) -> Result<()> {
        let mut state = self.state.lock();
        let is_question =
            |_: &u64, waiting: &mut Waiting| matches!(waiting.event, Event::Question { .. });
        let found = state.waiting.extract_if(id..=id, is_question).next();
        let (_, waiting) =
            found.ok_or_else(|| Error::not_found(format!("question {id} is not waiting")))?;
        drop(waiting.answer.send(Answer::Text(answers)));
        Ok(())
    }
}

/// Why an approval is denied when there is nobody to ask, with the flag that would allow it.
fn unasked(approval: &Approval) -> String {
    let flag = match &approval.need {
        _ if approval.contained => "--yes".to_owned(),
        Right::Unconfined => "--no-sandbox".to_owned(),
        right => format!("--allow '{}'", right.to_string().replace('\'', r"'\''")),
    };
    let reason = approval.reason.trim_end_matches('.');
    format!("{reason}, and nobody is there to ask ({flag} would allow it)")
}
