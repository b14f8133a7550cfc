//! Ties checkpoints to sessions: whose turn a change belongs to, and rewinding files and conversation together.

use std::sync::Arc;

use papr_capabilities::{
    FileChange,
    checkpoints::{Checkpoints, SetAside, Target, Turn},
};
use papr_core::Session;
use papr_protocol::{Checkpoint, Entry, Error, Item, Result, RewindOptions, RewindScope, Rewound};

use crate::runtime::Runtime;

/// Stands for a command of which no snapshot was taken.
const UNRECORDED: u64 = 0;

/// A child session's changes belong to its root's turn. What a host does between turns is the user's own doing.
fn running_turn(session: &Arc<Session>) -> Option<Turn> {
    let root = session.root();
    let seq = root.turn_seq();
    (seq > 0).then(|| Turn { session: root.id().into(), seq })
}

impl Runtime {
    pub async fn before_edit(
        &self,
        session: &Arc<Session>,
        files: &[FileChange<'_>],
    ) -> Result<()> {
        session.before_change()?;
        if let Some(turn) = running_turn(session).filter(|_| !files.is_empty()) {
            // Before the record, so that a cancel cannot come between it and the write.
            self.keep_to_quota().await;
            self.checkpoints.before_edit(&turn, files)?;
        }
        Ok(())
    }

    pub async fn before_command(&self, session: &Arc<Session>, background: bool) -> Result<u64> {
        session.before_change()?;
        let Some(turn) = running_turn(session) else { return Ok(UNRECORDED) };
        self.keep_to_quota().await;
        let (checkpoints, (reply, begun)) =
            (self.checkpoints.clone(), tokio::sync::oneshot::channel());
        tokio::task::spawn_blocking(move || {
            // Cancelled during the snapshot: the command will never run, so nobody else would end it.
            if let Err(Ok(begun)) = reply.send(checkpoints.begin(&turn, background)) {
                _ = checkpoints.end(begun.command, turn.seq);
            }
        });
        let begun = begun.await.map_err(Error::failed)??;
        if let Some(why) = begun.off {
            let text = format!(
                "Checkpoints for commands are off, because {why}. A rewind can only undo the file tools."
            );
            session.root().warn_once(text);
        }
        Ok(begun.command)
    }

    pub async fn after_command(&self, session: &Arc<Session>, command: u64) {
        let seq = session.root().turn_seq();
        if command != UNRECORDED
            && let Err(error) =
                self.on_store(move |checkpoints| checkpoints.end(command, seq)).await
        {
            tracing::warn!("after a command: {error}");
            session.root().warn_once(
                "What a command changed could not be recorded, so a rewind may refuse.".into(),
            );
        }
    }

    /// Records the end of the commands that a cancel cut off; with `closing`, of those in the background too.
    pub async fn settle_checkpoints(&self, session: &Arc<Session>, closing: bool) {
        for command in self.checkpoints.unended(session.id(), closing) {
            self.after_command(session, command).await;
        }
        self.keep_to_quota().await;
    }

    async fn keep_to_quota(&self) {
        if self.checkpoints.over_quota()
            && let Err(error) = self.on_store(Checkpoints::prune).await
        {
            tracing::warn!("pruning checkpoints: {error}");
        }
    }

    async fn on_store<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Checkpoints) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let checkpoints = self.checkpoints.clone();
        tokio::task::spawn_blocking(move || job(&checkpoints)).await.map_err(Error::failed)?
    }

    pub async fn list_checkpoints(
        &self,
        session: String,
        transcript: &[Entry],
    ) -> Result<Vec<Checkpoint>> {
        let mut changed = self.on_store(move |checkpoints| checkpoints.changed(&session)).await?;
        let mut list = prompts(transcript);
        // Turns whose messages were rewound without their files count towards the message before them.
        for checkpoint in list.iter_mut().rev() {
            checkpoint.files = changed.split_off(&checkpoint.seq).into_values().flatten().collect();
            checkpoint.files.sort();
            checkpoint.files.dedup();
        }
        Ok(list)
    }

    pub async fn rewind(&self, session: &Arc<Session>, options: RewindOptions) -> Result<Rewound> {
        if running_turn(session).is_some() {
            return Err(Error::conflict("A turn is running. Stop it first"));
        }
        if options.undo && (options.to.is_some() || options.scope != RewindScope::Both) {
            return Err(Error::invalid(
                "An undo takes back the whole of the latest rewind, so it takes no `to` or `scope`",
            ));
        }
        let (checkpoints, session) = (self.checkpoints.clone(), session.clone());
        // All in one job, which no cancel can stop between the files and the conversation.
        let job = move || {
            let transcript = session.transcript(0, &["user", "tool_result", "context"])?;
            let (rewound, go_on_from) = match options.undo {
                true => undo(&checkpoints, &session, &transcript, &options)?,
                false => go_back(&checkpoints, &session, &transcript, &options)?,
            };
            match go_on_from {
                _ if !rewound.applied => {}
                Some(entry) => _ = session.rewind(entry)?,
                None if rewound.files.is_empty() => {}
                None => session.tell(format!(
                    "The user changed files, without changing this conversation. {rewound}"
                )),
            }
            session.before_change().map(|()| rewound)
        };
        tokio::task::spawn_blocking(job).await.map_err(Error::failed)?
    }
}

fn prompts(transcript: &[Entry]) -> Vec<Checkpoint> {
    let messages = transcript.iter().filter_map(|entry| match &entry.item {
        Item::User(message) => Some((entry, message.shown())),
        _ => None,
    });
    let checkpoint = |((entry, prompt), number): ((&Entry, _), _)| Checkpoint {
        number,
        seq: entry.seq,
        time: entry.time,
        prompt,
        files: Vec::new(),
    };
    messages.zip(1..).map(checkpoint).collect()
}

/// What happened, and the entry from which the conversation then goes on, if it moves.
type Outcome = (Rewound, Option<u64>);

fn go_back(
    checkpoints: &Checkpoints,
    session: &Session,
    transcript: &[Entry],
    options: &RewindOptions,
) -> Result<Outcome> {
    let (prompts, status) = (prompts(transcript), session.status());
    if prompts.is_empty() {
        return Err(Error::not_found("This session has no message to go back to"));
    }
    let number = options.to.unwrap_or(prompts.len());
    let prompt = prompts.iter().find(|prompt| prompt.number == number).ok_or_else(|| {
        Error::invalid(format!(
            "There is no message {number}. This session has messages 1 to {}",
            prompts.len()
        ))
    })?;
    let (mut turn, mut writing_turns) = (0, Vec::new());
    for entry in transcript.iter().filter(|entry| entry.seq >= prompt.seq) {
        // What a fork copied is older than the fork, and its checkpoints stayed with the original.
        let copied = entry.time < status.session.created;
        match &entry.item {
            Item::ToolResult(result) if copied || result.files.iter().any(|file| file.written) => {
                writing_turns.push(turn)
            }
            Item::User(_) => turn = entry.seq,
            _ => {}
        }
    }
    let set_aside = SetAside { head: status.seq, messages: prompts.len() + 1 - number };
    let set_aside = (options.scope != RewindScope::Files).then_some(set_aside);
    let turn = Turn { session: status.session.id, seq: prompt.seq };
    let rewound = Rewound {
        to: Some(number),
        prompt: prompt.prompt.clone(),
        messages_removed: set_aside.map_or(0, |set_aside| set_aside.messages),
        ..checkpoints
            .rewind(&Target { turn: &turn, set_aside, writing_turns: &writing_turns }, options)?
    };
    // The context that was added for the message stands right before it, and goes with it.
    let context = transcript.iter().rev().filter(|entry| matches!(entry.item, Item::Context(_)));
    let first = context
        .fold(prompt.seq, |first, entry| if entry.seq + 1 == first { entry.seq } else { first });
    Ok((rewound, set_aside.map(|_| first - 1)))
}

fn undo(
    checkpoints: &Checkpoints,
    session: &Session,
    transcript: &[Entry],
    options: &RewindOptions,
) -> Result<Outcome> {
    let (mut rewound, set_aside) =
        checkpoints.undo(&Turn { session: session.id().into(), seq: 0 }, options)?;
    if let Some(SetAside { head, messages }) = set_aside {
        rewound.messages_restored = messages;
        rewound.messages_removed =
            prompts(transcript).iter().filter(|prompt| prompt.seq > head).count();
    }
    Ok((rewound, set_aside.map(|set_aside| set_aside.head)))
}
