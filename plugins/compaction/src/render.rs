//! A digest as the model reads it.

use std::collections::BTreeMap;

use papr::protocol::TodoStatus;

use crate::digest::{Digest, Failure, Turn};

const LEAD: &str = "The earlier part of this conversation was compacted into the record below. All of it can still \
    be searched with the `history` tool, by {\"query\": \"words\"}. Read a file again before you rely on its content.\n";
const UNREAD: &str = "The results of the last calls were too large to keep. Make fewer or narrower calls at a time.\n";

impl Digest {
    /// `room` is in bytes, here and below.
    pub fn render(&self, room: usize) -> String {
        format!("<summary>\n{LEAD}{}{}{}</summary>", self.story(), self.facts(room), self.request())
    }

    /// What the other parts leave for the story.
    pub fn story_room(&self, room: usize) -> usize {
        room.saturating_sub(LEAD.len() + self.facts(room).len() + self.request().len())
            .max(room / 3)
    }

    pub fn story(&self) -> String {
        let current = self.turns.len().checked_sub(1).filter(|_| self.holds_request);
        let turns =
            self.turns.iter().enumerate().map(|(at, turn)| turn.render(Some(at) == current));
        section("Notes on the earlier work", &self.notes)
            + &section("Conversation", &turns.collect::<String>())
    }

    pub fn request(&self) -> String {
        let turn = self.turns.last().filter(|_| self.holds_request);
        section("The user's latest request, word for word", turn.map_or("", |turn| &turn.asked))
    }

    fn facts(&self, room: usize) -> String {
        let task = |task: &papr::protocol::Todo| {
            let status = match task.status {
                TodoStatus::Pending => "pending",
                TodoStatus::Running => "running",
                TodoStatus::Completed => "completed",
                TodoStatus::Failed => "failed",
            };
            format!("{}. [{status}] {}\n", task.id, task.title)
        };
        let failure = |Failure { command, error, passed_later }: &Failure| match passed_later {
            true => format!("- {command} (passed later)\n"),
            false => format!("- {command} → {error}\n"),
        };
        let mut failures: Vec<_> = self.failures.iter().map(failure).collect();
        if failures.concat().len() > room / 6 {
            let open = self.failures.iter().filter(|failure| !failure.passed_later);
            failures = open.map(|failure| format!("- {}\n", failure.command)).collect();
        }
        let last_calls = self.last_calls.iter().map(|call| format!("- {call}\n")).collect();
        let unread = if self.ends_unread { UNREAD } else { "" };
        [
            section("Still in force", &self.kept(room * 2 / 3)),
            section("Files changed", &self.files(room / 6)),
            section("Commands that failed", &latest(failures, room / 6)),
            section("Task list", &self.tasks.iter().map(task).collect::<String>()),
            section("The last calls before this point", &(latest(last_calls, room / 12) + unread)),
        ]
        .concat()
    }

    fn kept(&self, mut room: usize) -> String {
        let whole_or_named = |(name, text): &(String, String)| match room.checked_sub(text.len()) {
            Some(left) => {
                room = left;
                format!("{text}\n")
            }
            None => {
                format!("The {name} is too long to repeat. Load it again if you still need it.\n")
            }
        };
        self.kept.iter().rev().map(whole_or_named).collect()
    }

    /// By folder, so that more names fit. If they still do not, the fullest folders give only a count.
    fn files(&self, room: usize) -> String {
        let mut folders = BTreeMap::<_, Vec<_>>::new();
        for path in &self.changed {
            let (folder, name) = path.rsplit_once('/').unwrap_or((".", path));
            folders.entry(folder).or_default().push(name);
        }
        let listed = |most: usize| -> Vec<String> {
            let line = |(folder, names): (&&str, &Vec<&str>)| match (names.as_slice(), *folder) {
                ([name], ".") => format!("- {name}\n"),
                ([name], _) => format!("- {folder}/{name}\n"),
                _ if names.len() > most => format!("- {folder}/: {} files\n", names.len()),
                _ => format!("- {folder}/: {}\n", names.join(", ")),
            };
            folders.iter().map(line).collect()
        };
        let fitting = [usize::MAX, 100, 30, 10]
            .into_iter()
            .map(listed)
            .find(|lines| lines.concat().len() <= room);
        latest(fitting.unwrap_or_else(|| listed(3)), room)
    }
}

impl Turn {
    /// `current`: its message stands in a section of its own.
    pub fn render(&self, current: bool) -> String {
        let mut text = match self.asked.as_str() {
            "" => String::new(),
            _ if current => "User: (the latest request, below)\n".into(),
            asked => format!("User: {asked}\n"),
        };
        if !self.calls.is_empty() {
            let counts: Vec<_> =
                self.calls.iter().map(|(name, count)| format!("{name} ×{count}")).collect();
            text += &format!("You called: {}\n", counts.join(", "));
        }
        text.extend(self.said.iter().map(|said| format!("You: {said}\n")));
        text
    }
}

fn section(title: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("\n## {title}\n{}\n", text.trim_end()) }
}

/// As many of the last lines as fit, and how many more there are.
fn latest(lines: Vec<String>, room: usize) -> String {
    let mut size = 0;
    let fitting = lines.iter().rev().take_while(|line| {
        size += line.len();
        size <= room
    });
    match lines.len() - fitting.count() {
        0 => lines.concat(),
        first => format!("- and {first} more\n{}", lines[first..].concat()),
    }
}
