//! OAuth. The conformance suite covers discovery, registration, scopes and issuers; these cover the command and the tokens.

use std::{
    io::{Read, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    sync::{Arc, Mutex},
    time::Duration,
};

use papr_test_kit::{Output, Response, Server, wait_until};

use super::{remote::*, *};

#[derive(Default)]
struct Tokens {
    /// The number of the one access token and the one refresh token that are good.
    current: usize,
    expired: bool,
    revoked: bool,
}

/// A server that is its own authorization server, and whose refresh tokens are good once.
fn service() -> (Server, Arc<Mutex<Tokens>>) {
    let shared = Arc::new(Mutex::new(Tokens::default()));
    let tokens = shared.clone();
    let server = Server::new(move |request| {
        let origin = format!("http://{}", request.header("host").unwrap());
        if request.path == "/token" {
            // Time for the others to try the same token, if they would.
            std::thread::sleep(Duration::from_millis(200));
        }
        let mut tokens = tokens.lock().unwrap();
        let access = |number| format!("access-token-{number:08}");
        match request.path.as_str() {
            "/.well-known/oauth-protected-resource/mcp" => {
                Response::json(&json!({"authorization_servers": [origin]}))
            }
            "/.well-known/oauth-authorization-server" => Response::json(&json!({
                "issuer": origin,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
            })),
            "/register" => Response::json(&json!({"client_id": "client"})),
            "/token" => {
                let is_good = !tokens.revoked
                    && request.text().contains(&format!("refresh_token=r{}&", tokens.current));
                if !is_good && !request.text().contains("code=good") {
                    tokens.revoked = true;
                    return Response::status(400).body(r#"{"error": "invalid_grant"}"#);
                }
                *tokens = Tokens { current: tokens.current + 1, ..Tokens::default() };
                Response::json(
                    &json!({"access_token": access(tokens.current), "refresh_token": format!("r{}", tokens.current)}),
                )
            }
            _ => match request.header("authorization") {
                Some(given)
                    if !tokens.expired && given == format!("Bearer {}", access(tokens.current)) =>
                {
                    modern(request, || says(request, &format!("seen with {given}")))
                }
                _ => Response::status(401).header("www-authenticate", "Bearer"),
            },
        }
    });
    (server, shared)
}

/// Runs `papr mcp login`, and comes back as the browser would, with this in the query.
fn log_in(papr: &Papr, query: &str) -> Output {
    let running = papr.spawn(&["mcp", "login", "s"]);
    wait_until(|| running.stdout().ends_with('\n'));
    let url = running.stdout();
    let parameter = |name: &str| {
        url.trim().split('&').find_map(|pair| pair.strip_prefix(name)).unwrap().to_owned()
    };
    let host =
        parameter("redirect_uri=http%3A%2F%2F").replace("%3A", ":").replace("%2Fcallback", "");
    let visit = |state: &str| {
        let (mut socket, mut page) = (TcpStream::connect(&host).unwrap(), String::new());
        write!(socket, "GET /callback?state={state}&{query} HTTP/1.1\r\nHost: {host}\r\n\r\n")
            .unwrap();
        socket.read_to_string(&mut page).unwrap();
        page
    };
    let _unused = TcpStream::connect(&host).unwrap();
    has(visit("wrong"), "400 Bad Request");
    has(visit(&parameter("state=")), "200 OK");
    running.wait()
}

#[test]
fn a_login_is_asked_for_kept_private_and_forgotten_with_its_server() {
    let (server, _) = service();
    let papr = with_server(json!({"url": server.url("/mcp")}));
    has(papr.tool("mcp__s__look", "{}").failed(1), "papr mcp login s");
    has(log_in(&papr, "error=access_denied").failed(1), "the login was refused: access_denied");
    has(log_in(&papr, "code=good&iss=http://127.0.0.1:1").failed(1), "is not from");
    assert!(server.requests().iter().all(|request| request.path != "/token"));

    log_in(&papr, "code=good").ok();
    let shown = papr.tool("mcp__s__look", "{}").ok();
    assert!(shown.starts_with("seen with Bearer ") && !shown.contains("access-token"), "{shown}");
    let files = || {
        let all = papr
            .papr_home()
            .join("data/logins")
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path());
        all.filter(|path| papr.read(path).contains("access-token")).collect::<Vec<_>>()
    };
    assert_eq!(files()[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);
    papr.run(&["mcp", "remove", "s"]).ok();
    assert!(files().is_empty());
}

#[test]
fn several_programs_at_once_renew_a_rotating_token_once() {
    let (server, tokens) = service();
    let papr = with_server(json!({"url": server.url("/mcp")}));
    log_in(&papr, "code=good").ok();
    for round in 1..=2 {
        tokens.lock().unwrap().expired = true;
        let programs: Vec<_> = (0..4).map(|_| papr.spawn(&["tool", "mcp__s__look"])).collect();
        programs.into_iter().for_each(|program| has(program.wait().ok(), "seen"));
        assert_eq!(tokens.lock().unwrap().current, 1 + round);
    }
    *tokens.lock().unwrap() = Tokens { current: 3, expired: true, revoked: true };
    has(papr.tool("mcp__s__look", "{}").failed(1), "papr mcp login s");
}

#[test]
fn a_token_does_not_follow_an_entry_to_another_address() {
    let ((first, _), (second, _)) = (service(), service());
    let papr = with_server(json!({"url": first.url("/mcp")}));
    log_in(&papr, "code=good").ok();
    papr.write(
        papr.papr_home().join("mcp.json"),
        json!({"s": {"url": second.url("/mcp")}}).to_string(),
    );
    has(papr.tool("mcp__s__look", "{}").failed(1), "papr mcp login s");
    assert!(second.requests().iter().all(|request| request.header("authorization").is_none()));
}
