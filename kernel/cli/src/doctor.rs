//! `papr doctor`: checks each part of the set-up, and says how to mend it.

use papr_protocol::{
    Result,
    request::{CreateSession, ListSessions, ListTools, TrustStatus, UpdateSession},
};
use papr_runtime::Kernel;

use crate::{Exit, console, flags::Flags};

#[derive(serde::Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    detail: String,
}

fn check(name: &'static str, result: Result<String>) -> Check {
    Check { name, ok: result.is_ok(), detail: result.unwrap_or_else(|error| error.message) }
}

pub async fn doctor(flags: &Flags) -> Result<Exit> {
    let places = papr_runtime::find_places(&flags.folder)?;
    let kernel = Kernel::start(flags.options(false));
    let mut checks = vec![
        check("version", Ok(env!("CARGO_PKG_VERSION").into())),
        check("workspace", Ok(places.workspace.display().to_string())),
        check(
            "config",
            kernel.clone().map(|_| places.config.join("config.toml").display().to_string()),
        ),
        check("sandbox", sandbox()),
        check("log", Ok(places.data.join("papr.log").display().to_string())),
    ];
    if let Ok(kernel) = kernel {
        let sessions = kernel.call(ListSessions { archived: false, search: None }).await;
        checks.push(check(
            "sessions",
            sessions.map(|all| format!("{} here, in {}", all.len(), places.data.display())),
        ));
        checks.push(check("model", model(&kernel).await));
        checks.push(check(
            "tools",
            kernel
                .call(ListTools { session: None })
                .await
                .map(|tools| format!("{} available", tools.len())),
        ));
        checks.push(check(
            "trust",
            kernel.call(TrustStatus {}).await.map(|trust| match trust.trusted {
                _ if trust.files.is_empty() => "nothing in this project needs it".into(),
                true => format!("given to {}", trust.files.join(", ")),
                false => format!("not given to {}; see `papr trust`", trust.files.join(", ")),
            }),
        ));
        checks.extend(kernel.warnings().into_iter().map(|detail| Check {
            name: "warning",
            ok: false,
            detail,
        }));
        drop(kernel.shut_down().await);
    }
    if flags.json {
        console::print_json(&checks)?;
    } else {
        let line = |check: &Check| {
            let detail = check.detail.replace('\n', &format!("\n{:13}", ""));
            format!("{} {:10} {detail}\n", if check.ok { '✓' } else { '✗' }, check.name)
        };
        console::print(checks.iter().map(line).collect::<String>())?;
    }
    Ok(if checks.iter().all(|check| check.ok) { Exit::Done } else { Exit::Failed })
}

fn sandbox() -> Result<String> {
    match papr_sandbox::protection() {
        none @ papr_sandbox::Protection::None => {
            Err(papr_protocol::Error::failed(format!("{none}. Each command will ask")))
        }
        protection => Ok(protection.to_string()),
    }
}

async fn model(kernel: &Kernel) -> Result<String> {
    let status = kernel.call(CreateSession { settings: None }).await?;
    kernel
        .call(UpdateSession {
            model: Some("primary".into()),
            ..UpdateSession::of(status.session.id)
        })
        .await?;
    Ok(format!("{}, with a window of {} tokens", status.model, status.window_tokens))
}
