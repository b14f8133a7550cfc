//! A server's OAuth tokens: where they are kept, and how they are renewed.

mod discovery;
mod flow;

use std::{
    fs::File,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use base64::{Engine, engine::general_purpose::STANDARD};
pub(super) use flow::Pending;
use papr_capabilities::{Places, http};
use papr_protocol::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::entry::OAuth;
use crate::{
    logging::redact,
    places::{create_private_folder, read_optional, write_private},
};

/// A token is renewed this long before it runs out, or halfway through a short life.
const MARGIN_SECONDS: u64 = 30;
const ANSWER_WITHIN: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 1 << 20;

pub(super) struct Login {
    url: Url,
    options: OAuth,
    /// Named after the server's name and URL, so that tokens never follow an entry to another address.
    file: PathBuf,
    /// The token of the latest request.
    sent: Mutex<Option<String>>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    /// The server's latest refusal.
    challenge: String,
    client: Option<Client>,
    tokens: Option<Tokens>,
    /// What the last login asked for.
    scope: String,
}

/// Papr as one authorization server knows it.
#[derive(Clone, Serialize, Deserialize)]
struct Client {
    issuer: String,
    token_endpoint: String,
    resource: String,
    redirect_uri: String,
    id: String,
    secret: Option<String>,
    /// The secret goes in the form, not in a header.
    posts_secret: bool,
}

#[derive(Serialize, Deserialize)]
struct Tokens {
    access: String,
    refresh: Option<String>,
    renew_at: Option<u64>,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl Login {
    pub fn new(name: &str, url: &Url, options: OAuth, places: &Places) -> Self {
        let file = places
            .data
            .join("logins")
            .join(format!("{name}-{}.json", &blake3::hash(url.as_str().as_bytes()).to_hex()[..32]));
        Self { url: url.clone(), options, file, sent: Mutex::default() }
    }

    /// A damaged file is as good as none: the next login replaces it.
    fn load(&self) -> Result<Stored> {
        Ok(read_optional(&self.file)?
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default())
    }

    fn save(&self, stored: &Stored) -> Result<()> {
        write_private(&self.file, &serde_json::to_vec_pretty(stored)?)
    }

    /// Keeps every other Papr from changing the file, for as long as the result is held.
    async fn lock(&self) -> Result<File> {
        let path = self.file.with_extension("lock");
        create_private_folder(path.parent().unwrap_or(&path))?;
        let file = File::create(&path).map_err(|error| Error::io(&path, error))?;
        Ok(tokio::task::spawn_blocking(|| file.lock().map(|()| file))
            .await
            .map_err(Error::failed)??)
    }

    pub fn forget(&self) -> Result<()> {
        match std::fs::remove_file(&self.file) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(Error::io(&self.file, error))
            }
            _ => Ok(()),
        }
    }

    pub async fn note_challenge(&self, challenge: &str) -> Result<()> {
        let _lock = self.lock().await?;
        self.save(&Stored { challenge: challenge.into(), ..self.load()? })
    }

    /// The token to send now. It is read each time, since another Papr may have logged in or renewed it.
    pub async fn token(self: &Arc<Self>, http: &Arc<http::Client>) -> Result<Option<String>> {
        let mut tokens = self.load()?.tokens;
        let is_due = |tokens: &&Tokens| {
            tokens.refresh.is_some() && tokens.renew_at.is_some_and(|at| at <= now())
        };
        if let Some(old) = tokens.as_ref().filter(is_due) {
            self.replace(http, Some(old.access.clone())).await?;
            tokens = self.load()?.tokens;
        }
        let token = tokens.map(|tokens| tokens.access).inspect(|token| redact(token));
        self.sent.lock().clone_from(&token);
        Ok(token)
    }

    /// The server has refused the latest token. Whether there is now another to try.
    pub async fn renew(self: &Arc<Self>, http: &Arc<http::Client>) -> Result<bool> {
        let refused = self.sent.lock().clone();
        self.replace(http, refused).await
    }

    async fn replace(
        self: &Arc<Self>,
        http: &Arc<http::Client>,
        old: Option<String>,
    ) -> Result<bool> {
        let (login, http) = (self.clone(), http.clone());
        // A task of its own: a refresh token may be good only once, so a cancel must not lose the next one.
        let renewing = tokio::spawn(async move {
            let _lock = login.lock().await?;
            let mut stored = login.load()?;
            let (Some(client), Some(tokens)) = (&stored.client, &stored.tokens) else {
                return Ok(false);
            };
            if Some(&tokens.access) != old.as_ref() {
                return Ok(true);
            }
            let Some(refresh) = tokens.refresh.clone() else { return Ok(false) };
            let form = [("grant_type", "refresh_token"), ("refresh_token", &refresh)];
            stored.tokens = match client.tokens(&http, &form).await {
                Ok(new) => Some(Tokens { refresh: new.refresh.or(Some(refresh)), ..new }),
                Err(error) if error.kind == ErrorKind::Denied => None,
                Err(error) => {
                    return Err(Error::failed(error).about("its login could not be renewed"));
                }
            };
            login.save(&stored)?;
            Ok(stored.tokens.is_some())
        });
        renewing.await.map_err(Error::failed)?
    }
}

impl Client {
    /// The error is `Denied` if the authorization server says no for good.
    async fn tokens(&self, http: &Arc<http::Client>, grant: &[(&str, &str)]) -> Result<Tokens> {
        let mut pairs = [grant, &[("resource", &self.resource)]].concat();
        let mut headers = vec![("content-type".into(), "application/x-www-form-urlencoded".into())];
        match &self.secret {
            Some(secret) if !self.posts_secret => {
                let [id, secret] = [&self.id, secret].map(|text| {
                    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>()
                });
                headers.push((
                    "authorization".into(),
                    format!("Basic {}", STANDARD.encode(format!("{id}:{secret}"))),
                ));
            }
            secret => {
                pairs.push(("client_id", &self.id));
                pairs.extend(secret.as_deref().map(|secret| ("client_secret", secret)));
            }
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        let (status, answer) = fetch(http, &self.token_endpoint, headers, Some(body)).await?;
        let Some(access) = answer["access_token"].as_str() else {
            let message = format!("{} gave no token: {}", self.issuer, complaint(status, &answer));
            let is_final = matches!(status, 200 | 400 | 401) && answer["error"].is_string();
            return Err(if is_final { Error::denied(message) } else { Error::failed(message) });
        };
        let life = answer["expires_in"].as_u64();
        Ok(Tokens {
            access: access.into(),
            refresh: answer["refresh_token"].as_str().map(String::from),
            renew_at: life.map(|life| now().saturating_add(life - MARGIN_SECONDS.min(life / 2))),
        })
    }
}

fn complaint(status: u16, answer: &Value) -> String {
    let said = ["error", "error_description"].into_iter().filter_map(|key| answer[key].as_str());
    said.fold(format!("HTTP {status}"), |text, said| format!("{text}, {said}"))
}

/// A GET, or a POST of the body. An answer that is not JSON is null. Redirects stay within the origin.
async fn fetch(
    http: &Arc<http::Client>,
    url: &str,
    mut headers: Vec<(String, String)>,
    body: Option<String>,
) -> Result<(u16, Value)> {
    headers.push(("accept".into(), "application/json".into()));
    let grant =
        http::Grant { origins: vec![http::parse_url(url)?.origin()], ..http::Grant::default() };
    let request = http::Request {
        method: if body.is_some() { "POST" } else { "GET" }.into(),
        url: url.into(),
        headers,
        credential: None,
        idle_timeout: ANSWER_WITHIN,
        body: body.map(Into::into).into_iter().collect(),
    };
    let mut exchange = http.send(&grant, request)?;
    let (status, mut bytes) = (exchange.head().await?.status, Vec::new());
    while let Some(more) = exchange.read().await? {
        bytes.extend(more);
        if bytes.len() > MAX_ANSWER_BYTES {
            return Err(Error::too_large(format!("the answer of {url} is over 1 MB")));
        }
    }
    Ok((status, serde_json::from_slice(&bytes).unwrap_or_default()))
}
