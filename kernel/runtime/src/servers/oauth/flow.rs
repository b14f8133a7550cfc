//! Logging in: registering as a client, the address for the browser, and the loopback port to which that returns.

use std::{collections::HashMap, net::Ipv4Addr, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures::{StreamExt, stream::FuturesUnordered};
use papr_capabilities::http;
use papr_protocol::{Error, Result};
use ring::{digest, rand};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};
use tokio_util::task::AbortOnDropHandle;
use url::{Url, form_urlencoded};

use super::{
    Client, Login, Stored, complaint,
    discovery::{self, Discovered, Metadata},
    fetch,
};

const LOG_IN_WITHIN: Duration = Duration::from_secs(600);
const MAX_REQUEST_BYTES: u64 = 64 << 10;

/// Ends once the tokens are saved. Dropping it closes the port.
pub(in crate::servers) type Pending = AbortOnDropHandle<Result<()>>;

type Query = HashMap<String, String>;

fn random() -> Result<String> {
    let bytes: [u8; 32] =
        rand::generate(&rand::SystemRandom::new()).map_err(Error::failed)?.expose();
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}

impl Login {
    /// Gives the address that the user must open.
    pub async fn start(self: &Arc<Self>, http: &Arc<http::Client>) -> Result<(String, Pending)> {
        let stored = self.load()?;
        let found = discovery::discover(http, &self.url, &stored.challenge).await?;
        let scope = self.scope(&stored, &found);
        let Discovered { metadata, resource, .. } = found;
        if let Some(old) = stored.client.filter(|old| {
            self.options.client_id.as_ref() == Some(&old.id) && old.issuer != metadata.issuer
        }) {
            return Err(Error::denied(format!(
                "its clientId is for {}, but it now sends users to {}. If that is right, remove the server and add it again",
                old.issuer, metadata.issuer
            )));
        }
        let port = self.options.callback_port;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener
            .map_err(|error| Error::from(error).about(format!("the callbackPort {port}")))?;
        let redirect_uri = format!("http://{}/callback", listener.local_addr()?);
        let client = self.client(http, &metadata, resource, redirect_uri, &scope).await?;

        let (state, verifier) = (random()?, random()?);
        let mut url = Url::parse(&metadata.authorization_endpoint).map_err(Error::invalid)?;
        url.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &client.id)
            .append_pair("redirect_uri", &client.redirect_uri)
            .append_pair("state", &state)
            .append_pair(
                "code_challenge",
                &URL_SAFE_NO_PAD.encode(digest::digest(&digest::SHA256, verifier.as_bytes())),
            )
            .append_pair("code_challenge_method", "S256")
            .append_pair("resource", &client.resource)
            .extend_pairs(Some(("scope", &scope)).filter(|_| !scope.is_empty()));

        let (login, http) = (self.clone(), http.clone());
        let pending = tokio::spawn(async move {
            let late = |_| Error::timeout("nobody logged in within 10 minutes");
            let (mut browser, query) =
                tokio::time::timeout(LOG_IN_WITHIN, callback(listener, &state))
                    .await
                    .map_err(late)??;
            let finish = async {
                let code = code(&query, &metadata)?;
                let form = [
                    ("grant_type", "authorization_code"),
                    ("code", code),
                    ("code_verifier", &verifier),
                    ("redirect_uri", &client.redirect_uri),
                ];
                let tokens = Some(client.tokens(&http, &form).await?);
                let _lock = login.lock().await?;
                login.save(&Stored { client: Some(client), tokens, scope, ..login.load()? })
            };
            let result = finish.await;
            let page = if result.is_ok() {
                "You are logged in, and can close this page."
            } else {
                "The login failed. Papr says why."
            };
            respond(&mut browser, "200 OK", page).await;
            result
        });
        Ok((url.into(), AbortOnDropHandle::new(pending)))
    }

    /// What the server last asked for, and what was granted before, so that a second login loses nothing.
    fn scope(&self, stored: &Stored, found: &Discovered) -> String {
        let asked =
            [self.options.scope.as_deref(), discovery::parameter(&stored.challenge, "scope")];
        let mut scopes: Vec<_> =
            asked.into_iter().flatten().flat_map(str::split_whitespace).collect();
        if scopes.is_empty() {
            scopes.extend(found.scopes.iter().map(String::as_str));
        }
        if stored.client.as_ref().is_some_and(|client| client.issuer == found.metadata.issuer) {
            scopes.extend(stored.scope.split_whitespace());
        }
        // Some give a refresh token only for this.
        let offline =
            found.metadata.scopes_supported.iter().find(|scope| *scope == "offline_access");
        scopes.extend(offline.filter(|_| !scopes.is_empty()).map(String::as_str));
        scopes.sort_unstable();
        scopes.dedup();
        scopes.join(" ")
    }

    /// The entry's own client, else its metadata document, else a new registration.
    async fn client(
        &self,
        http: &Arc<http::Client>,
        metadata: &Metadata,
        resource: String,
        redirect_uri: String,
        scope: &str,
    ) -> Result<Client> {
        let takes = |method: &str| {
            metadata.token_endpoint_auth_methods_supported.iter().any(|known| known == method)
        };
        let mut client = Client {
            issuer: metadata.issuer.clone(),
            token_endpoint: metadata.token_endpoint.clone(),
            resource,
            redirect_uri,
            id: String::new(),
            secret: None,
            posts_secret: takes("client_secret_post") && !takes("client_secret_basic"),
        };
        let document = self
            .options
            .client_metadata_url
            .as_ref()
            .filter(|_| metadata.client_id_metadata_document_supported);
        match (&self.options.client_id, document, &metadata.registration_endpoint) {
            (Some(id), ..) => {
                (client.id, client.secret) = (id.clone(), self.options.client_secret.clone())
            }
            (_, Some(document), _) => client.id = document.clone(),
            (_, _, Some(endpoint)) => {
                let method = ["none", "client_secret_basic", "client_secret_post"]
                    .into_iter()
                    .find(|method| takes(method));
                let mut body = json!({
                    "client_name": "Papr",
                    "application_type": "native",
                    "redirect_uris": [client.redirect_uri],
                    "grant_types": ["authorization_code", "refresh_token"],
                    "response_types": ["code"],
                    "token_endpoint_auth_method": method.unwrap_or("none"),
                });
                if !scope.is_empty() {
                    body["scope"] = scope.into();
                }
                let headers = vec![("content-type".into(), "application/json".into())];
                let (status, answer) =
                    fetch(http, endpoint, headers, Some(body.to_string())).await?;
                let refused = || {
                    Error::failed(format!(
                        "{} did not register Papr ({}). If the service gives out client IDs, set oauth.clientId in the entry",
                        metadata.issuer,
                        complaint(status, &answer)
                    ))
                };
                client.id = answer["client_id"].as_str().ok_or_else(refused)?.into();
                let method = answer["token_endpoint_auth_method"].as_str().or(method);
                client.secret = answer["client_secret"]
                    .as_str()
                    .filter(|_| method != Some("none"))
                    .map(String::from);
                client.posts_secret = method == Some("client_secret_post");
            }
            _ => {
                return Err(Error::invalid(format!(
                    "{} registers no clients by itself. Register one there, and set oauth.clientId in the entry",
                    metadata.issuer
                )));
            }
        }
        Ok(client)
    }
}

/// The code, if the answer is from the authorization server to which the user was sent (RFC 9207).
fn code<'a>(query: &'a Query, metadata: &Metadata) -> Result<&'a str> {
    let is_issuers = match query.get("iss") {
        Some(issuer) => *issuer == metadata.issuer,
        None => !metadata.authorization_response_iss_parameter_supported,
    };
    if !is_issuers {
        return Err(Error::denied(format!(
            "the answer to the login is not from {}",
            metadata.issuer
        )));
    }
    let why = query
        .get("error_description")
        .or(query.get("error"))
        .map_or("no code came back", String::as_str);
    query
        .get("code")
        .map(String::as_str)
        .ok_or_else(|| Error::denied(format!("the login was refused: {why}")))
}

/// Waits for the request that has this login's state. Browsers also open connections that they never use.
async fn callback(listener: TcpListener, state: &str) -> Result<(TcpStream, Query)> {
    let host = listener.local_addr()?.to_string();
    let mut reading = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => reading.push(read_callback(accepted?.0, &host, state)),
            Some(read) = reading.next() => if let Some(found) = read { return Ok(found) },
        }
    }
}

async fn read_callback(
    mut socket: TcpStream,
    host: &str,
    state: &str,
) -> Option<(TcpStream, Query)> {
    let mut lines = BufReader::new((&mut socket).take(MAX_REQUEST_BYTES)).lines();
    let (first, mut is_ours) = (lines.next_line().await.ok()??, false);
    while let Some((name, value)) = lines.next_line().await.ok()??.split_once(':') {
        is_ours |= name.eq_ignore_ascii_case("host") && value.trim() == host;
    }
    let query = first
        .strip_prefix("GET /callback?")
        .and_then(|rest| rest.split(' ').next())
        .unwrap_or_default();
    let query: Query = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    if is_ours && query.get("state").is_some_and(|given| given == state) {
        return Some((socket, query));
    }
    respond(&mut socket, "400 Bad Request", "This is not the login that Papr is waiting for.")
        .await;
    None
}

async fn respond(socket: &mut TcpStream, status: &str, text: &str) {
    let head = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\nconnection: close",
        text.len()
    );
    // The login counts even if the page cannot be shown.
    drop(socket.write_all(format!("{head}\r\n\r\n{text}").as_bytes()).await);
}
