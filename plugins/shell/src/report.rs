//! Watches a command, and words the result.

use std::time::{Duration, Instant};

use papr::{
    prelude::*,
    process::{Channel, Child, Exit},
};

use crate::{live::Live, output::Output};

#[derive(Default)]
pub struct Report {
    output: Output,
    pub exit: Option<Exit>,
}

impl Report {
    /// Gathers output until the shell exits or the time is up.
    pub fn watch(child: Child, limit: Duration) -> Result<Self> {
        let deadline = Instant::now() + limit;
        let (mut report, mut live) = (Self::default(), Live::default());
        loop {
            report.exit = child.status()?;
            let read = child.read(Channel::Stdout)?;
            if let Some(text) = live.next(read.skipped > 0, &read.bytes, Instant::now()) {
                papr::ui::progress(&text);
            }
            report.output.push(read.skipped, &read.bytes);
            let left = deadline.saturating_duration_since(Instant::now());
            if report.exit.is_some() || left.is_zero() {
                return Ok(report);
            }
            papr::host::wait(&[child.0], Some(left));
        }
    }

    /// Ends the command, and takes the last of its output.
    pub fn stop(&mut self, child: Child) -> Result<()> {
        child.stop()?;
        self.exit = child.status()?;
        let read = child.read(Channel::Stdout)?;
        self.output.push(read.skipped, &read.bytes);
        Ok(())
    }

    pub fn ended(self) -> ToolOutput {
        match self.code() {
            0 if self.output.is_empty() => self.finish(Some("No output"), "", false),
            0 => self.finish(None, "", false),
            code => self.finish(Some(&format!("Exit code {code}")), "", true),
        }
    }

    /// Reading a failed job's log is no failure.
    pub fn job_ended(self, job: &str) -> ToolOutput {
        let status = format!("{job} ended with exit code {}", self.code());
        self.finish(Some(&status), "", false)
    }

    pub fn running(self, status: &str) -> ToolOutput {
        self.finish(Some(status), "", false)
    }

    pub fn timed_out(self, limit: Duration) -> ToolOutput {
        let status = format!("Timed out after {} s", limit.as_secs());
        self.finish(
            Some(&status),
            ". Raise `timeout`, or set `background` if it is meant to keep running",
            true,
        )
    }

    fn code(&self) -> i32 {
        self.exit.as_ref().map_or(0, |exit| exit.code)
    }

    /// The model gets the output, the status and the advice. The user's summary has no advice.
    fn finish(self, status: Option<&str>, advice: &str, is_error: bool) -> ToolOutput {
        let (code, blocked) =
            self.exit.map_or((None, Vec::new()), |exit| (Some(exit.code), exit.blocked));
        let mut notes = Vec::from_iter(status.map(|status| format!("[{status}{advice}]")));
        let mut summary = Vec::from_iter(status.map(String::from));
        if !blocked.is_empty() {
            summary.push(format!("The sandbox blocked {}", blocked.join(", ")));
            notes.push(format!(
                "[The sandbox blocked an access. If the task needs it and the user has not refused it, run again with \"allow\": {}, \
                 which asks the user. Do not look for a way around it.]",
                json!(blocked)
            ));
        }
        let mut text = self.output.into_text();
        if !(text.is_empty() || text.ends_with('\n') || notes.is_empty()) {
            text.push('\n');
        }
        text += &notes.join("\n");
        let mut details = json!({"exit_code": code, "blocked": blocked});
        if !summary.is_empty() {
            details["summary"] = summary.join(". ").into();
        }
        ToolOutput { is_error, details, ..text.into() }
    }
}
