//! A sub-agent's work: one line when folded, and its steps when unfolded.

use papr_protocol::{Event, Item, Outcome};

use crate::{text::*, words};

const UNFOLDED_STEPS: usize = 8;

pub struct Panel {
    session: String,
    title: String,
    steps: Vec<Line>,
    calls: usize,
    pub outcome: Option<Outcome>,
}

impl Panel {
    /// Gives the event to the session's panel, which is added if it is new.
    pub fn route(panels: &mut Vec<Self>, session: String, title: String, event: Event) {
        if let Event::Child { session, title, event, .. } = event {
            return Self::route(panels, session, title, *event);
        }
        if let Some(panel) = panels.iter_mut().rfind(|panel| panel.session == session) {
            panel.follow(&event);
        } else if !matches!(event, Event::Status(_)) {
            let mut panel = Self { session, title, steps: Vec::new(), calls: 0, outcome: None };
            panel.follow(&event);
            panels.push(panel);
        }
    }

    fn follow(&mut self, event: &Event) {
        let step = |style, text: &str| {
            (!text.trim().is_empty()).then(|| Line::new(style, words::one_line(text)))
        };
        self.steps.extend(match event {
            Event::ToolStarted { name, arguments, .. } => {
                self.calls += 1;
                step(PLAIN, &format!("{name} {}", words::subject(arguments)))
            }
            Event::Progress { call: None, text } => step(YELLOW, text),
            Event::Entry(entry) => match &entry.item {
                Item::Assistant(reply) => step(ITALIC, &reply.text()),
                Item::ToolResult(result) if result.output.is_error => {
                    step(RED, &result.output.text())
                }
                Item::TurnEnd(end) => {
                    self.outcome = Some(end.outcome);
                    step(RED, &end.message)
                }
                _ => None,
            },
            _ => None,
        });
    }

    fn heading(&self, mark: &str) -> Line {
        let state = match self.outcome {
            None => "",
            Some(Outcome::Done) => " · done",
            Some(_) => " · stopped",
        };
        let calls = words::counted(self.calls, "call");
        Line::new(MAGENTA, format!("  {mark} {}", self.title))
            .and(DIM, format!(" · {calls}{state}"))
    }

    pub fn lines(&self, unfolded: bool) -> Vec<Line> {
        if unfolded {
            return self.with_steps(UNFOLDED_STEPS);
        }
        let latest = self.steps.last().filter(|_| self.outcome != Some(Outcome::Done));
        let latest = latest.map(|step| format!(" · {}", step.text())).unwrap_or_default();
        vec![self.heading("▸").and(DIM, latest)]
    }

    pub fn whole(&self) -> Vec<Line> {
        self.with_steps(usize::MAX)
    }

    fn with_steps(&self, most: usize) -> Vec<Line> {
        let steps = self.steps[self.steps.len().saturating_sub(most)..].iter();
        let steps = steps.map(|step| Line::new(MAGENTA, "  │ ").join(step.clone()));
        std::iter::once(self.heading("▾")).chain(steps).collect()
    }
}
