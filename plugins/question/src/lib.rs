//! The `question` tool.

use papr::{
    prelude::*,
    protocol::{Choice, Question},
};

/// Ask the user, when a decision is theirs to make and the project cannot tell you.
#[derive(Deserialize, JsonSchema)]
struct Ask {
    question: String,
    /// The topic, in a word or two.
    header: Option<String>,
    /// Leave out for a free answer.
    #[serde(default)]
    options: Vec<Offer>,
    /// Several options may be chosen.
    #[serde(default)]
    multiple: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Offer {
    label: String,
    #[serde(default)]
    description: String,
}

fn question(args: Ask) -> Result<String> {
    let options =
        args.options.into_iter().map(|Offer { label, description }| Choice { label, description });
    let question = Question {
        question: args.question,
        header: args.header.unwrap_or_default().chars().take(30).collect(),
        options: options.collect(),
        multiple: args.multiple,
    };
    Ok(match papr::ui::ask(&question) {
        Some(answers) if !answers.is_empty() => format!("The user answered: {}", answers.join("; ")),
        Some(_) => "The user dismissed the question. Do not ask it again.".into(),
        None => "Nobody is there to answer. Take the safest reasonable choice, and say which in your answer.".into(),
    })
}

papr::export!(Plugin::new().tool(Tool::new("question", question)));
