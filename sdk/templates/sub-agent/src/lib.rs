use papr::{
    prelude::*,
    protocol::{Outcome, Settings, TurnEnd},
    session::{self, SessionCall},
};

const SYSTEM: &str = "You review code. Report each real bug with its line, and nothing else.";

/// Have a second agent review a file for bugs.
#[derive(Deserialize, JsonSchema)]
struct Review {
    /// The file's path.
    path: String,
}

fn review(Review { path }: Review) -> Result<String> {
    let settings = Settings {
        mode: Mode::Ask,
        system: Some(SYSTEM.into()),
        max_rounds: Some(20),
        ..Settings::default()
    };
    let (title, prompt) = (format!("Review of {path}"), format!("Review {path}."));
    let end: TurnEnd = session::call(&SessionCall::Child { title, prompt, settings })?;
    match end.outcome {
        Outcome::Done => Ok(end.answer),
        _ => Err(Error::failed(end.message)),
    }
}

papr::export!(Plugin::new().tool(Tool::new("my_plugin", review).read_only()));
