//! The kernel's approvals and the plugins' questions.

use papr_protocol::{
    Approval, Decision, Question, Result,
    request::{AnswerApproval, AnswerQuestion},
};

use super::Flow;
use crate::{
    dialog::{Answer, Choice, Dialog, Kind},
    text::*,
};

fn digit(index: usize) -> Option<char> {
    char::from_digit(u32::try_from(index + 1).ok()?, 10)
}

pub async fn approve(flow: Flow, id: u64, approval: Approval) -> Result<()> {
    let mut options = vec![(Choice::keyed('y', "Yes, this once"), Decision::Once, None)];
    if !approval.once_only {
        options.push((Choice::keyed('s', "Yes, for this session"), Decision::Session, None));
        options.push((Choice::keyed('a', "Yes, always in this workspace"), Decision::Always, None));
        for (index, right) in approval.wider.iter().enumerate() {
            let mut choice = Choice::new(format!("Wider, for this session: {right}"), "");
            choice.key = if index == 0 { Some('w') } else { digit(index) };
            options.push((choice, Decision::Session, Some(right.clone())));
        }
    }
    options.push((Choice::keyed('n', "No"), Decision::Deny, None));

    // The action is never read as Markdown, which could hide a part of it.
    let mut body = Line::each(BOLD, &approval.action);
    body.extend(Line::each(PLAIN, &approval.reason));
    let need = approval.need.to_string();
    let is_told = need.split_once(':').is_some_and(|(_, what)| approval.action.contains(what));
    let facts = [
        ("Folder", approval.folder.map(|folder| folder.display().to_string())),
        ("Grants", (!is_told).then_some(need)),
        ("Asked by", (!approval.callers.is_empty()).then(|| approval.callers.join(" → "))),
    ];
    body.extend(
        facts
            .into_iter()
            .filter_map(|(name, fact)| Some(Line::new(DIM, format!("{name}: ")).and(PLAIN, fact?))),
    );
    let choices = options.iter().map(|(choice, ..)| choice.clone());
    let dialog =
        Dialog { body, unexpected: true, ..Dialog::new(Kind::Keys, "Allow this?", choices) };
    let chosen = flow.choose(dialog).await.map(|at| options.swap_remove(at));
    let (decision, right) =
        chosen.map_or((Decision::Deny, None), |(_, decision, right)| (decision, right));
    flow.kernel.call(AnswerApproval { session: flow.session(), id, decision, right }).await
}

pub async fn answer(flow: Flow, id: u64, plugin: String, question: Question) -> Result<()> {
    // The title always says what it is, so that a question cannot pass for an approval.
    let title = format!("Question: {}", question.header);
    let text = Dialog {
        markdown: question.question,
        body: vec![Line::new(DIM, format!("Asked by: {plugin}"))],
        ..Dialog::new(Kind::Text, title.trim_end_matches([':', ' ']), [])
    };
    let choices = question.options.iter().enumerate().map(|(index, option)| {
        let mut choice = Choice::new(&option.label, &option.description);
        choice.key = digit(index);
        choice
    });
    let menu = Dialog {
        kind: if question.multiple { Kind::Several } else { Kind::Keys },
        choices: choices.chain([Choice::keyed('o', "Other: type an answer")]).collect(),
        ..text.clone()
    };
    let mut dialog = Dialog {
        unexpected: true,
        ..if question.options.is_empty() { text.clone() } else { menu.clone() }
    };
    let answers = loop {
        let chosen = match flow.ask(dialog).await {
            Answer::Chosen(chosen) => chosen,
            Answer::Typed(text) if !text.is_empty() => break vec![text],
            _ => break Vec::new(),
        };
        let labels = chosen.iter().filter_map(|at| Some(question.options.get(*at)?.label.clone()));
        let labels: Vec<_> = labels.collect();
        if labels.len() == chosen.len() {
            break labels;
        }
        match flow.read(text.clone()).await.filter(|typed| !typed.is_empty()) {
            Some(typed) => break [labels, vec![typed]].concat(),
            None => dialog = menu.clone(),
        }
    };
    flow.kernel.call(AnswerQuestion { session: flow.session(), id, answers }).await
}
