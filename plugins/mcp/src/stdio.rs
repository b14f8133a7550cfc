//! A server that is a child process, with a message on each line.

use std::{rc::Rc, time::Duration};

use papr::{
    prelude::*,
    process::{Channel, Child, Command, Exit},
};

use crate::{
    link::{Fault, Link, MAX_MESSAGE_BYTES, Wire},
    tasks,
};

const KEPT_ERROR_BYTES: usize = 1500;
/// How long a server has to end by itself once its input is closed.
const EXIT_WITHIN: Duration = Duration::from_millis(500);

pub fn open() -> Result<Rc<Link>> {
    // The host puts the entry's own command in its place.
    let child = Command { stdin: true, background: true, ..Command::new(["server"]) }.spawn()?;
    let link = Link::new(Wire::Stdio(child));
    let reading = link.clone();
    tasks::spawn(async move {
        let (Ok(why) | Err(Error { message: why, .. })) = read(&reading, child).await;
        reading.end(Fault::Lost(why));
        // What it started must not outlive it.
        drop(child.stop());
    });
    Ok(link)
}

/// Ends with the process, and says how that ended.
async fn read(link: &Rc<Link>, child: Child) -> Result<String> {
    let (mut line, mut errors) = (Vec::new(), Vec::new());
    loop {
        tasks::ready(child.0).await;
        let exit = child.status()?;
        let output = child.read(Channel::Stdout)?;
        if output.skipped > 0 || line.len() > MAX_MESSAGE_BYTES {
            return Err(Error::too_large("the server sent over 32 MB at once, and was stopped"));
        }
        for piece in output.bytes.split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            if line.ends_with(b"\n") {
                link.receive(&std::mem::take(&mut line), None);
            }
        }
        errors.extend(child.read(Channel::Stderr)?.bytes);
        errors.drain(..errors.len().saturating_sub(KEPT_ERROR_BYTES));
        if let Some(Exit { code, blocked }) = exit {
            link.receive(&line, None);
            let mut why = format!("the server ended with status {code}.");
            if !blocked.is_empty() {
                why += &format!(
                    " The sandbox refused it something. Its entry would need: \"allow\": {blocked:?}."
                );
            }
            return Ok(format!("{why}\n{}", String::from_utf8_lossy(&errors).trim()).trim().into());
        }
    }
}

pub async fn send(link: &Link, child: Child, message: &Value) -> Result<(), Fault> {
    let Err(error) = child.write(format!("{message}\n").as_bytes()) else { return Ok(()) };
    // How it ended says more than the broken pipe does.
    tasks::within(EXIT_WITHIN, link.ended()).await;
    link.end(Fault::Lost(error.message));
    drop(child.stop());
    Err(link.ended().await)
}

pub async fn close(link: &Link, child: Child) {
    drop(child.close_input());
    tasks::within(EXIT_WITHIN, link.ended()).await;
    drop(child.stop());
}
