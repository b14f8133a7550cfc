//! Shows a headless turn: progress on standard error, the answer on standard output, or events as JSON Lines.

use std::io::{IsTerminal, stdout};

use papr_protocol::{
    Approval, Decision, Event, Item, Level, Outcome, Question, Result, TurnEnd,
    request::{AnswerApproval, AnswerQuestion},
};
use papr_runtime::Kernel;
use papr_terminal::words::{self, one_line};

use crate::console::{self, say};

pub struct Report<'a> {
    kernel: &'a Kernel,
    session: String,
    json: bool,
    /// A terminal gets each reply as it streams; anything else gets only the final answer.
    streams: bool,
    /// How much of the streaming reply is on the screen.
    shown: usize,
}

/// The last line of `--json`.
#[derive(serde::Serialize)]
#[serde(tag = "type", rename = "result")]
struct Last<'a> {
    session: &'a str,
    #[serde(flatten)]
    end: &'a TurnEnd,
}

impl<'a> Report<'a> {
    pub fn new(kernel: &'a Kernel, session: &str, json: bool) -> Self {
        Self {
            kernel,
            session: session.into(),
            json,
            streams: !json && stdout().is_terminal(),
            shown: 0,
        }
    }

    pub async fn show(&mut self, event: &Event) -> Result<()> {
        if self.json {
            return console::write(&(serde_json::to_string(event)? + "\n"));
        }
        match event {
            Event::Delta { reasoning: false, text } => self.stream(text)?,
            Event::Draft { text, .. } if text.is_empty() => self.end_reply()?,
            Event::Draft { text, .. } => self.stream(text.get(self.shown..).unwrap_or_default())?,
            Event::Entry(entry) if let Item::Assistant(reply) = &entry.item => {
                let text = reply.text();
                self.stream(text.get(self.shown..).unwrap_or_default())?;
                self.end_reply()?;
                if !self.streams && reply.calls().next().is_some() && !text.trim().is_empty() {
                    say(text.trim());
                }
            }
            Event::Approval { id, approval } => self.approve(*id, approval).await?,
            Event::Question { id, question, .. } => self.answer(*id, question).await?,
            event => progress(event, ""),
        }
        Ok(())
    }

    fn stream(&mut self, text: &str) -> Result<()> {
        if self.streams {
            self.shown += text.len();
            console::write(text)?;
        }
        Ok(())
    }

    fn end_reply(&mut self) -> Result<()> {
        if std::mem::take(&mut self.shown) > 0 { console::write("\n") } else { Ok(()) }
    }

    pub fn finish(&self, end: &TurnEnd) -> Result<()> {
        if self.json {
            console::write(
                &(serde_json::to_string(&Last { session: &self.session, end })? + "\n"),
            )?;
        } else if end.command.is_some()
            || !self.streams && matches!(end.outcome, Outcome::Done | Outcome::Limit)
        {
            console::print(&end.answer)?;
        }
        end.denials
            .iter()
            .for_each(|denial| say(format!("Denied: {}: {}", denial.action, denial.reason)));
        if !end.message.is_empty() {
            say(format!("papr: {}", end.message));
        }
        if !self.json && end.usage.input > 0 {
            say(format!("Session {} · {}", self.session, words::usage(&end.usage)));
        }
        Ok(())
    }

    async fn approve(&self, id: u64, approval: &Approval) -> Result<()> {
        say(format!(
            "\n{} ({})\n  {}",
            approval.action,
            approval.callers.join(" → "),
            approval.reason
        ));
        if let Some(folder) = &approval.folder {
            say(format!("  in {}", folder.display()));
        }
        let wider = approval.wider.first().filter(|_| !approval.once_only);
        let mut choices = String::from(if approval.once_only {
            "[y]es"
        } else {
            "[y]es, this [s]ession, [a]lways"
        });
        choices.extend(wider.map(|right| format!(", [w]ider: {right} for this session")));
        let (decision, right) =
            match console::ask(&format!("Allow? {choices}, [N]o: ")).await?.to_lowercase().as_str()
            {
                "y" | "yes" => (Decision::Once, None),
                "s" => (Decision::Session, None),
                "a" => (Decision::Always, None),
                "w" if wider.is_some() => (Decision::Session, wider.cloned()),
                _ => (Decision::Deny, None),
            };
        // It may have been settled in the meantime.
        drop(
            self.kernel
                .call(AnswerApproval { session: self.session.clone(), id, decision, right })
                .await,
        );
        Ok(())
    }

    async fn answer(&self, id: u64, question: &Question) -> Result<()> {
        say(format!("\n{}", question.question));
        for (option, number) in question.options.iter().zip(1..) {
            say(format!("  {number}. {}  {}", option.label, option.description).trim_end());
        }
        let typed = console::ask("> ").await?;
        let chosen = typed.split([' ', ',']).filter(|word| !word.is_empty()).map(|word| {
            Some(question.options.get(word.parse::<usize>().ok()?.checked_sub(1)?)?.label.clone())
        });
        let answers = chosen.collect::<Option<_>>().unwrap_or_else(|| vec![typed.clone()]);
        drop(self.kernel.call(AnswerQuestion { session: self.session.clone(), id, answers }).await);
        Ok(())
    }
}

fn progress(event: &Event, indent: &str) {
    match event {
        Event::ToolStarted { name, arguments, .. } => {
            say(format!("{indent}• {name} {}", words::subject(arguments)).trim_end())
        }
        Event::Progress { call: None, text } => say(format!("{indent}{text}")),
        Event::Child { title, event, .. } => progress(event, &format!("{indent}  [{title}] ")),
        Event::Entry(entry) => match &entry.item {
            Item::ToolResult(result) if result.output.is_error => {
                let summary = result.output.details["summary"].as_str().map(str::to_owned);
                say(format!(
                    "{indent}  ✗ {}",
                    one_line(&summary.unwrap_or_else(|| result.output.text()))
                ));
            }
            Item::Notice { level: Level::Info, text } => say(format!("{indent}{text}")),
            Item::Notice { text, .. } => say(format!("{indent}Warning: {text}")),
            Item::Compaction(_) => say(format!("{indent}• The conversation was compacted")),
            _ => {}
        },
        _ => {}
    }
}
