//! The task list and its rules.

use std::{collections::HashSet, fmt};

use papr::{prelude::*, protocol::TodoStatus as Status};

const MOST_TASKS: usize = 200;
const LONGEST_ID: usize = 40;
const STATUSES: [&str; 4] = ["pending", "running", "completed", "failed"];

#[derive(Deserialize, JsonSchema)]
pub struct NewTask {
    id: String,
    title: String,
    #[serde(default)]
    depends_on: Vec<String>,
    /// Not offered, to keep the schema short, but models that rewrite the whole list send it.
    #[schemars(skip)]
    status: Option<Status>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Update {
    id: String,
    #[schemars(with = "String", extend("enum" = STATUSES))]
    status: Status,
    /// Result or error.
    note: Option<String>,
}

/// A `Todo` of the protocol, with more fields.
#[derive(Serialize, Deserialize, Clone, Default, PartialEq)]
#[serde(default)]
struct Task {
    id: String,
    title: String,
    status: Status,
    depends_on: Vec<String>,
    note: String,
    failures: u32,
}

#[derive(Serialize, Deserialize, Clone, Default, PartialEq)]
pub struct List(Vec<Task>);

impl List {
    /// A task that keeps its id and title keeps its progress. Gives a warning if other progress is dropped.
    pub fn replace(&mut self, tasks: Vec<NewTask>) -> Result<Option<String>> {
        check(&tasks)?;
        let was_finished = self.open().is_empty();
        let renew = |NewTask { id, title, depends_on, status }| {
            let same =
                self.0.iter().find(|old| old.id == id && old.title == title && !was_finished);
            let old = same.cloned().unwrap_or_default();
            Task { id, title, depends_on, status: status.unwrap_or(old.status), ..old }
        };
        let new: Vec<_> = tasks.into_iter().map(renew).collect();
        let old = std::mem::replace(&mut self.0, new);
        let dropped =
            old.iter().filter(|old| old.status == Status::Completed && !self.is_completed(&old.id));
        let dropped: Vec<_> = dropped.map(|task| task.title.as_str()).collect();
        Ok((!was_finished && !dropped.is_empty()).then(|| {
            format!(
                "Warning: the new list drops completed work, which needs no redoing: {}.",
                dropped.join("; ")
            )
        }))
    }

    /// Gives a remark if the task failed.
    pub fn update(
        &mut self,
        Update { id, status, note }: Update,
        max_retries: u32,
    ) -> Result<Option<String>> {
        let Some(task) = self.0.iter_mut().find(|task| task.id == id) else {
            return Err(Error::not_found(format!(
                "There is no task `{id}`, so nothing changed. The ids are: {}",
                self.0.iter().map(|task| task.id.as_str()).collect::<Vec<_>>().join(", ")
            )));
        };
        task.status = status;
        if let Some(note) = note {
            task.note = note;
        }
        if status != Status::Failed {
            return Ok(None);
        }
        task.failures += 1;
        if task.failures > max_retries {
            return Ok(Some(format!(
                "`{id}` has no retries left. Change the plan, or tell the user."
            )));
        }
        task.status = Status::Pending;
        Ok(Some(format!(
            "`{id}` is open again for retry {} of {max_retries}. Try another way.",
            task.failures
        )))
    }

    /// Starts the first task that waits for nothing, unless one is running.
    pub fn start_next(&mut self) {
        let is_ready = |task: &Task| {
            task.status == Status::Pending && task.depends_on.iter().all(|id| self.is_completed(id))
        };
        let is_idle = self.0.iter().all(|task| task.status != Status::Running);
        if let Some(next) = self.0.iter().position(is_ready).filter(|_| is_idle) {
            self.0[next].status = Status::Running;
        }
    }

    /// Sets running tasks back to pending. False if there were none.
    pub fn pause(&mut self) -> bool {
        let running = self.0.iter_mut().filter(|task| task.status == Status::Running);
        running.map(|task| task.status = Status::Pending).count() > 0
    }

    /// The ids of the tasks that are pending or running.
    pub fn open(&self) -> Vec<String> {
        let open =
            self.0.iter().filter(|task| matches!(task.status, Status::Pending | Status::Running));
        open.map(|task| task.id.clone()).collect()
    }

    pub fn progress(&self) -> String {
        let done = self.0.iter().filter(|task| task.status == Status::Completed).count();
        format!("{done} of {} done", self.0.len())
    }

    fn is_completed(&self, id: &str) -> bool {
        self.0.iter().any(|task| task.id == id && task.status == Status::Completed)
    }
}

fn check(tasks: &[NewTask]) -> Result<()> {
    if tasks.len() > MOST_TASKS {
        return Err(Error::too_large(format!(
            "A list has at most {MOST_TASKS} tasks. Group the small ones"
        )));
    }
    let mut ids = HashSet::new();
    for NewTask { id, .. } in tasks {
        if id.is_empty() || id.chars().count() > LONGEST_ID || !ids.insert(id) {
            return Err(Error::invalid(format!(
                "`{id}` cannot be an id. Give each task its own, of 1 to {LONGEST_ID} characters"
            )));
        }
    }
    if let Some(id) = tasks.iter().flat_map(|task| &task.depends_on).find(|id| !ids.contains(id)) {
        return Err(Error::invalid(format!("`depends_on` names `{id}`, which is not in the list")));
    }
    // Takes away tasks that wait for none of the rest, until only those that can never start are left.
    while let Some(free) = tasks
        .iter()
        .find(|task| ids.contains(&task.id) && !task.depends_on.iter().any(|id| ids.contains(id)))
    {
        ids.remove(&free.id);
    }
    let stuck: Vec<_> =
        tasks.iter().filter(|task| ids.contains(&task.id)).map(|task| task.id.as_str()).collect();
    if stuck.is_empty() {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "`depends_on` makes a circle, so these could never start: {}",
        stuck.join(", ")
    )))
}

impl fmt::Display for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for task in &self.0 {
            write!(f, "[{}] {}: {}", STATUSES[task.status as usize], task.id, task.title)?;
            let waits = task.depends_on.iter().filter(|id| !self.is_completed(id));
            let waits: Vec<_> = waits.map(String::as_str).collect();
            if !waits.is_empty() {
                write!(f, " (after {})", waits.join(", "))?;
            }
            if !task.note.is_empty() {
                write!(f, " - {}", task.note)?;
            }
            writeln!(f)?;
        }
        if self.0.is_empty() {
            f.write_str("The list is empty.")
        } else {
            write!(f, "{}.", self.progress())
        }
    }
}
