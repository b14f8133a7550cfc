//! Lists, reads and stops the session's background jobs.

use std::time::Duration;

use papr::{
    prelude::*,
    process::{Child, Job, jobs},
};

use crate::report::Report;

pub fn list() -> String {
    let lines: Vec<_> = jobs().iter().map(describe).collect();
    if lines.is_empty() { "There are no background jobs.".into() } else { lines.join("\n") }
}

pub fn logs(id: Option<u64>, wait: Duration) -> Result<ToolOutput> {
    let child = find(id)?;
    let report = Report::watch(child, wait)?;
    Ok(match report.exit {
        Some(_) => report.job_ended(&format!("Job {}", child.0)),
        None => report.running(&format!("Job {} is running", child.0)),
    })
}

pub fn stop(id: Option<u64>) -> Result<ToolOutput> {
    let child = find(id)?;
    let mut report = Report::default();
    report.stop(child)?;
    Ok(report.running(&format!("Stopped job {}", child.0)))
}

pub fn stop_all() -> Result<ToolOutput> {
    let running: Vec<_> = jobs().into_iter().filter(|job| job.exit.is_none()).collect();
    running.iter().try_for_each(|job| Child(job.process).stop())?;
    Ok(format!("Jobs stopped: {}.", running.len()).into())
}

/// The job with this id. With no id, the only job that there is.
fn find(id: Option<u64>) -> Result<Child> {
    let mut found = jobs().into_iter().filter(|job| id.is_none_or(|id| id == job.process));
    match (found.next(), found.next(), id) {
        (Some(job), None, _) => Ok(Child(job.process)),
        (.., Some(id)) => Err(Error::not_found(format!("There is no job {id}.\n{}", list()))),
        (.., None) => Err(Error::invalid(format!("Say which `job`.\n{}", list()))),
    }
}

fn describe(job: &Job) -> String {
    let state =
        job.exit.as_ref().map_or("running".into(), |exit| format!("exit code {}", exit.code));
    let script = job.argv.last().map_or("", |script| script.trim());
    let start: String = script.chars().take_while(|c| *c != '\n').take(120).collect();
    format!("Job {} ({state}): {start}{}", job.process, if start == script { "" } else { " …" })
}
