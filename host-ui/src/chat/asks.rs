//! The kernel's approvals and the plugins' questions. They wait in their chat, and never take the keyboard.

use egui::{Popup, ScrollArea, Stroke, TextEdit, Ui};
use lucide_icons::Icon;
use papr_protocol::{
    Approval, Decision, Question, Right,
    request::{AnswerApproval, AnswerQuestion},
};

use crate::{
    link::Link,
    markdown::Markdown,
    theme::{self, colors},
    widgets::{self, Button, Row},
};

/// Seconds before an approval can be given, so that a click meant for what was there before does not give it.
const GUARD: f64 = 0.4;

pub struct Ask {
    pub id: u64,
    kind: Kind,
    shown: Option<f64>,
    is_answered: bool,
}

enum Kind {
    Approval(Approval),
    Question(Form),
}

struct Form {
    plugin: String,
    question: Question,
    text: Markdown,
    chosen: Vec<String>,
    typed: String,
}

impl Ask {
    pub fn approval(id: u64, approval: Approval) -> Self {
        Self { id, kind: Kind::Approval(approval), shown: None, is_answered: false }
    }

    pub fn question(id: u64, plugin: String, question: Question) -> Self {
        let text = Markdown::new(question.question.clone());
        let form = Form { plugin, question, text, chosen: Vec::new(), typed: String::new() };
        Self { id, kind: Kind::Question(form), shown: None, is_answered: false }
    }

    /// `height` is the most that its details may take.
    pub fn show(&mut self, ui: &mut Ui, link: &Link, session: String, waiting: usize, height: f32) {
        let (colors, id, now) = (colors(ui), self.id, ui.input(|input| input.time));
        let wait = *self.shown.get_or_insert(now) + GUARD - now;
        if wait > 0.0 {
            ui.ctx().request_repaint_after_secs(wait as f32);
        }
        // The title always says what it is, so that a question cannot pass for an approval.
        let (icon, color, title, askers) = match &self.kind {
            Kind::Approval(approval) => (
                Icon::ShieldAlert,
                colors.amber,
                "Allow this?".into(),
                approval.callers.join(" → "),
            ),
            Kind::Question(form) => (
                Icon::MessageCircle,
                colors.accent,
                format!("Question: {}", form.question.header),
                form.plugin.clone(),
            ),
        };
        let asked = (!askers.is_empty()).then(|| format!("Asked by {askers}"));
        let more = (waiting > 1).then(|| format!("{} more waiting", waiting - 1));
        let remark = asked.into_iter().chain(more).collect::<Vec<_>>().join(" · ");
        let frame = widgets::card(ui).stroke(Stroke::new(1.0, color.gamma_multiply(0.6)));
        widgets::wide(
            ui,
            frame.inner_margin(egui::Margin { top: 6, ..egui::Margin::same(12) }),
            |ui| {
                widgets::ends(
                    ui,
                    |ui| drop(widgets::caption(ui, remark)),
                    |ui, ()| {
                        widgets::icon(ui, icon, color);
                        ui.add_space(4.0);
                        widgets::short(
                            ui,
                            title.trim_end_matches([':', ' ']),
                            theme::strong(theme::PROSE),
                            colors.text,
                        );
                    },
                );
                let area = ScrollArea::vertical().max_height(height).min_scrolled_height(height);
                // A bar that is always there shows that a long command goes on below.
                ui.spacing_mut().scroll.dormant_handle_opacity = 1.0;
                match &mut self.kind {
                    Kind::Approval(approval) => {
                        area.show(ui, |ui| facts(ui, approval));
                        if let Some((decision, right)) =
                            decide(ui, approval, wait <= 0.0 && !self.is_answered)
                        {
                            link.send(AnswerApproval { session, id, decision, right });
                            self.is_answered = true;
                        }
                    }
                    Kind::Question(form) => {
                        if let Some(answers) = form.show(ui, area).filter(|_| !self.is_answered) {
                            link.send(AnswerQuestion { session, id, answers });
                            self.is_answered = true;
                        }
                    }
                }
            },
        );
    }
}

fn facts(ui: &mut Ui, approval: &Approval) {
    let colors = colors(ui);
    // The action is never read as Markdown, which could hide a part of it.
    widgets::wide(ui, widgets::well(ui), |ui| {
        widgets::verbatim(ui, &approval.action, theme::code(), colors.text)
    });
    let need = approval.need.to_string();
    let is_told = need.split_once(':').is_some_and(|(_, what)| approval.action.contains(what));
    let folder = approval.folder.as_ref().map(|folder| folder.display().to_string());
    let reason = papr_terminal::words::sentence(&approval.reason);
    ui.spacing_mut().item_spacing.y = 2.0;
    for (name, fact) in
        [("Why", Some(reason)), ("Folder", folder), ("Grants", (!is_told).then_some(need))]
    {
        let Some(fact) = fact else { continue };
        ui.horizontal_top(|ui| {
            let name = widgets::text(ui, name, theme::regular(theme::TEXT), colors.faint);
            ui.add_space(46.0 - name.rect.width());
            widgets::verbatim(ui, &fact, theme::regular(theme::TEXT), colors.soft);
        });
    }
}

fn decide(ui: &mut Ui, approval: &Approval, is_ready: bool) -> Option<(Decision, Option<Right>)> {
    let mut answer = None;
    ui.horizontal(|ui| {
        if Button::new("Allow once").primary().enabled(is_ready).clicked(ui) {
            answer = Some((Decision::Once, None));
        }
        if Button::new("Deny").enabled(is_ready).clicked(ui) {
            answer = Some((Decision::Deny, None));
        }
        if approval.once_only {
            return;
        }
        let button = Button::menu("Allow and remember").enabled(is_ready).show(ui);
        widgets::menu(Popup::menu(&button), 340.0, |ui| {
            for (name, decision) in
                [("For this chat", Decision::Session), ("Always in this project", Decision::Always)]
            {
                if Row::new(name).clicked(ui) {
                    answer = Some((decision, None));
                }
            }
            for right in &approval.wider {
                let text = right.to_string();
                if Row::new("Wider, for this chat")
                    .code(&text)
                    .show(ui)
                    .on_hover_text(&text)
                    .clicked()
                {
                    answer = Some((Decision::Session, Some(right.clone())));
                }
            }
        });
    });
    answer
}

impl Form {
    fn show(&mut self, ui: &mut Ui, area: ScrollArea) -> Option<Vec<String>> {
        let (colors, is_several) = (colors(ui), self.question.multiple);
        area.show(ui, |ui| {
            self.text.show(ui, colors.text);
            ui.spacing_mut().item_spacing.y = 0.0;
            for option in &self.question.options {
                let is_chosen = self.chosen.contains(&option.label);
                let row = Row::new(&option.label).detail(&option.description).chosen(is_chosen);
                let row = match (is_several, is_chosen) {
                    (true, true) => row.tinted(Icon::SquareCheck, colors.accent),
                    (true, false) => row.icon(Icon::Square),
                    (false, true) => row.tinted(Icon::CircleDot, colors.accent),
                    (false, false) => row.icon(Icon::Circle),
                };
                if row
                    .show(ui)
                    .on_hover_text(format!("{}\n{}", option.label, option.description).trim())
                    .clicked()
                {
                    self.chosen.retain(|label| is_several && *label != option.label);
                    self.chosen.extend((!is_chosen).then(|| option.label.clone()));
                }
            }
        });
        let hint = if self.question.options.is_empty() {
            "Type your answer"
        } else {
            "Or type your own answer"
        };
        let field = widgets::field(
            ui,
            "Your answer",
            TextEdit::singleline(&mut self.typed).hint_text(hint),
        );
        if field.changed() && !is_several {
            self.chosen.clear();
        }
        let typed = Some(self.typed.trim().to_owned()).filter(|typed| !typed.is_empty());
        let answers: Vec<_> = self.chosen.iter().cloned().chain(typed).collect();
        ui.horizontal(|ui| {
            let is_sent = Button::new("Answer").primary().enabled(!answers.is_empty()).clicked(ui)
                || widgets::entered(&field);
            match Button::new("Skip").quiet().clicked(ui) {
                true => Some(Vec::new()),
                false => (is_sent && !answers.is_empty()).then_some(answers),
            }
        })
        .inner
    }
}
