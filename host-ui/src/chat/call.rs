//! A tool call's card, while it runs and once it has a result.

use egui::{Margin, ScrollArea, Ui};
use lucide_icons::Icon;
use papr_protocol::{Event, Item, Outcome, ToolCall, ToolOutput};
use papr_terminal::words;
use serde_json::Value;

use crate::{
    diff::Listing,
    theme::{self, colors},
    widgets::{self, Row},
};

const LIVE_BYTES: usize = 16 << 10;
const ARGUMENT_BYTES: usize = 2000;
const STEPS: usize = 8;

pub struct Call {
    call: ToolCall,
    subject: String,
    is_running: bool,
    /// The end of what it has printed so far.
    live: String,
    output: Option<ToolOutput>,
    agents: Vec<Agent>,
    /// The user's choice, which beats the default.
    is_open: Option<bool>,
    /// These two are made when first shown.
    listing: Option<Listing>,
    arguments: Option<String>,
}

struct Agent {
    session: String,
    title: String,
    steps: Vec<String>,
    outcome: Option<Outcome>,
}

impl Call {
    pub fn new(call: ToolCall) -> Box<Self> {
        Box::new(Self {
            subject: words::printable(&words::subject(&call.arguments)).into(),
            call,
            is_running: false,
            live: String::new(),
            output: None,
            agents: Vec::new(),
            is_open: None,
            listing: None,
            arguments: None,
        })
    }

    pub fn id(&self) -> &str {
        &self.call.id
    }

    pub fn is_done(&self) -> bool {
        self.output.is_some()
    }

    pub fn start(&mut self) {
        self.is_running = true;
    }

    pub fn print(&mut self, text: &str) {
        self.live += text;
        self.live.drain(..self.live.ceil_char_boundary(self.live.len().saturating_sub(LIVE_BYTES)));
        self.listing = None;
    }

    pub fn finish(&mut self, output: &ToolOutput) {
        (self.is_running, self.live, self.listing) = Default::default();
        self.output = Some(output.clone());
    }

    pub fn follow_child(&mut self, session: String, title: String, event: &Event) {
        let (step, outcome) = match event {
            Event::Child { session, title, event, .. } => {
                return self.follow_child(session.clone(), title.clone(), event);
            }
            Event::ToolStarted { name, arguments, .. } => {
                (format!("{name} {}", words::subject(arguments)), None)
            }
            Event::Entry(entry) => match &entry.item {
                Item::Assistant(reply) => (reply.text(), None),
                Item::TurnEnd(end) => (end.message.clone(), Some(end.outcome)),
                _ => (String::new(), None),
            },
            _ => return,
        };
        let at =
            self.agents.iter().position(|agent| agent.session == session).unwrap_or_else(|| {
                self.agents.push(Agent { session, title, steps: Vec::new(), outcome: None });
                self.agents.len() - 1
            });
        let agent = &mut self.agents[at];
        agent.steps.extend(Some(words::one_line(&step)).filter(|step| !step.is_empty()));
        agent.outcome = outcome.or(agent.outcome);
    }

    /// `is_held`: the chat waits for the user, so nothing should seem to move.
    pub fn show(&mut self, ui: &mut Ui, is_held: bool) {
        let colors = colors(ui);
        let detail = |name| self.output.as_ref().and_then(|output| output.details[name].as_str());
        let (diff, is_error) =
            (detail("diff"), self.output.as_ref().is_some_and(|output| output.is_error));
        let summary = detail("summary").unwrap_or_default();
        let summary = words::one_line(
            summary.strip_prefix(&format!("{}: ", self.subject)).unwrap_or(summary),
        );
        let is_live =
            !self.live.is_empty() || self.agents.iter().any(|agent| agent.outcome.is_none());
        let mut is_open = self.is_open.unwrap_or(diff.is_some() || is_error || is_live);

        let row = Row::new(&self.call.name).color(colors.soft).code(&self.subject).end(&summary);
        let row = match &self.output {
            None if self.is_running && is_held => row.tinted(Icon::Hand, colors.amber),
            None if self.is_running => row.spinner(),
            None => row.tinted(Icon::CircleDashed, colors.faint),
            Some(_) if is_error => row.tinted(Icon::CircleX, colors.red),
            Some(_) if diff.is_some() => row.tinted(Icon::Pencil, colors.accent),
            Some(_) => row.tinted(Icon::Check, colors.green),
        };
        if row.clicked(ui) {
            is_open = !is_open;
            self.is_open = Some(is_open);
        }
        if !is_open {
            return;
        }
        let listing = self.listing.get_or_insert_with(|| match (diff, &self.output) {
            (Some(diff), _) => Listing::diff(diff),
            (None, Some(output)) => Listing::output(&output.text()),
            (None, None) => Listing::output(&self.live),
        });
        // A message, unlike a program's output, is to be read whole.
        let message = self
            .output
            .as_ref()
            .filter(|output| is_error && output.details.get("exit_code").is_none());
        ui.add_space(2.0);
        widgets::wide(ui, widgets::well(ui).inner_margin(Margin::symmetric(0, 6)), |ui| {
            ui.spacing_mut().item_spacing.y = 6.0;
            if self.is_open.is_some() && diff.is_none() {
                let arguments =
                    self.arguments.get_or_insert_with(|| arguments(&self.call.arguments));
                widgets::padded(ui, Margin::symmetric(12, 0), |ui| {
                    widgets::verbatim(ui, arguments, theme::code(), colors.soft)
                });
                widgets::rule(ui);
            }
            self.agents.iter().for_each(|agent| {
                widgets::padded(ui, Margin::symmetric(4, 0), |ui| agent.show(ui, is_held))
            });
            if let Some(text) =
                message.map(ToolOutput::text).filter(|text| text.len() <= ARGUMENT_BYTES)
            {
                widgets::padded(ui, Margin::symmetric(12, 0), |ui| {
                    widgets::verbatim(ui, text.trim(), theme::code(), colors.red)
                });
            } else if !listing.is_empty() {
                let height = theme::CODE_LINE * if self.is_running { 8.0 } else { 16.0 };
                let area = ScrollArea::both()
                    .max_height(height)
                    .min_scrolled_height(height)
                    .auto_shrink([false, true]);
                listing.show(
                    ui,
                    area.id_salt(self.is_running).stick_to_bottom(self.is_running),
                    false,
                );
            } else if self.agents.is_empty() {
                widgets::padded(ui, Margin::symmetric(12, 0), |ui| {
                    widgets::caption(ui, "No output")
                });
            }
        });
        ui.add_space(6.0);
    }
}

fn arguments(json: &str) -> String {
    let field = |(name, value): (String, Value)| {
        format!("{name}: {}", value.as_str().map_or_else(|| value.to_string(), String::from))
    };
    let mut text = match serde_json::from_str(json) {
        Ok(Value::Object(fields)) => fields.into_iter().map(field).collect::<Vec<_>>().join("\n"),
        _ => json.into(),
    };
    if text.len() > ARGUMENT_BYTES {
        text.replace_range(text.floor_char_boundary(ARGUMENT_BYTES).., "…");
    }
    text
}

impl Agent {
    fn show(&self, ui: &mut Ui, is_held: bool) {
        let steps = words::counted(self.steps.len(), "step");
        let row = Row::new(&self.title).strong().end(&steps);
        match self.outcome {
            None if !is_held => row.spinner(),
            None | Some(Outcome::Done) => row.tinted(Icon::Bot, colors(ui).purple),
            Some(_) => row.tinted(Icon::CircleX, colors(ui).red),
        }
        .show(ui);
        widgets::padded(ui, Margin { left: 32, ..Margin::ZERO }, |ui| {
            for step in &self.steps[self.steps.len().saturating_sub(STEPS)..] {
                widgets::caption(ui, step);
            }
        });
    }
}
