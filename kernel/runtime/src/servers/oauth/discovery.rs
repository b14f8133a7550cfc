//! Finds a server's authorization server, and checks what the two say of each other.

use std::sync::Arc;

use papr_capabilities::http::{self, is_loopback};
use papr_protocol::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::fetch;

/// RFC 8414's document.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub issuer: String,
    pub authorization_endpoint: String,
    pub token_endpoint: String,
    pub registration_endpoint: Option<String>,
    pub scopes_supported: Vec<String>,
    pub token_endpoint_auth_methods_supported: Vec<String>,
    pub client_id_metadata_document_supported: bool,
    pub authorization_response_iss_parameter_supported: bool,
    code_challenge_methods_supported: Option<Vec<String>>,
}

pub struct Discovered {
    pub metadata: Metadata,
    /// What tokens are asked for.
    pub resource: String,
    pub scopes: Vec<String>,
}

/// A parameter of a WWW-Authenticate header.
pub fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let mut rest = challenge;
    loop {
        let (key, tail) = rest.split_once('=')?;
        let (value, after) = match tail.trim_start().strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => tail.split_once(',').unwrap_or((tail, "")),
        };
        if key.trim_end().rsplit([' ', ',']).next()?.eq_ignore_ascii_case(name) {
            return Some(value.trim());
        }
        rest = after;
    }
}

/// Codes and tokens travel only by HTTPS, and a server elsewhere cannot point Papr at this machine's ports.
fn check(server: &Url, address: &str) -> Result<Url> {
    let url = http::parse_url(address)?;
    match is_loopback(&url) {
        true if is_loopback(server) => Ok(url),
        false if url.scheme() == "https" => Ok(url),
        true => Err(Error::denied(format!("its login points at this machine ({address})"))),
        false => Err(Error::denied(format!("its login would use {address}, which is not HTTPS"))),
    }
}

/// `/.well-known/NAME` between a URL's origin and its path.
fn well_known(url: &Url, name: &str) -> String {
    format!(
        "{}/.well-known/{name}{}",
        url.origin().ascii_serialization(),
        url.path().trim_end_matches('/')
    )
}

async fn first_document(
    http: &Arc<http::Client>,
    server: &Url,
    mut addresses: Vec<String>,
    key: &str,
) -> Result<Option<Value>> {
    addresses.dedup();
    for address in addresses {
        check(server, &address)?;
        match fetch(http, &address, Vec::new(), None).await {
            Ok((200, document)) if document.get(key).is_some() => return Ok(Some(document)),
            // A site may send what it does not know to a page at another origin.
            Err(error) if error.kind != ErrorKind::Denied => return Err(error),
            _ => {}
        }
    }
    Ok(None)
}

pub async fn discover(
    http: &Arc<http::Client>,
    server: &Url,
    challenge: &str,
) -> Result<Discovered> {
    const RESOURCE: &str = "oauth-protected-resource";
    let origin = server.origin().ascii_serialization();
    check(server, &origin)?;
    let addresses = match parameter(challenge, "resource_metadata") {
        Some(address) => vec![address.into()],
        None => vec![well_known(server, RESOURCE), format!("{origin}/.well-known/{RESOURCE}")],
    };
    let protected =
        first_document(http, server, addresses, "authorization_servers").await?.unwrap_or_default();
    let own = format!("{origin}{}", server.path().trim_end_matches('/'));
    let resource = protected["resource"].as_str().unwrap_or(&own);
    if !covers(resource, server) {
        return Err(Error::denied(format!(
            "it asks for a token for {resource}, which is not its own address"
        )));
    }

    let named = protected["authorization_servers"][0].as_str();
    let issuer = named.unwrap_or(&origin);
    let url = check(server, issuer)?;
    let addresses = vec![
        well_known(&url, "oauth-authorization-server"),
        well_known(&url, "openid-configuration"),
        format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')),
    ];
    let metadata = match first_document(http, server, addresses, "token_endpoint").await? {
        Some(mut document) => {
            document
                .as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|_, value| !value.is_null()));
            Metadata::deserialize(document).map_err(|error| Error::failed(error).about(issuer))?
        }
        // The revision of March 2025 has fixed paths.
        None if named.is_none() => Metadata {
            issuer: origin.clone(),
            authorization_endpoint: format!("{origin}/authorize"),
            token_endpoint: format!("{origin}/token"),
            registration_endpoint: Some(format!("{origin}/register")),
            ..Metadata::default()
        },
        None => {
            return Err(Error::failed(format!(
                "its authorization server {issuer} does not describe itself"
            )));
        }
    };
    let is_same = match named {
        Some(_) => metadata.issuer.trim_end_matches('/') == issuer.trim_end_matches('/'),
        None => Url::parse(&metadata.issuer).is_ok_and(|issuer| issuer.origin() == server.origin()),
    };
    if !is_same {
        return Err(Error::denied(format!(
            "its authorization server {issuer} claims to be {}",
            metadata.issuer
        )));
    }
    if metadata
        .code_challenge_methods_supported
        .as_ref()
        .is_some_and(|all| !all.iter().any(|one| one == "S256"))
    {
        return Err(Error::denied(format!(
            "its authorization server {issuer} lacks PKCE with S256"
        )));
    }
    for endpoint in metadata
        .registration_endpoint
        .iter()
        .chain([&metadata.authorization_endpoint, &metadata.token_endpoint])
    {
        check(server, endpoint)?;
    }
    let scopes = Vec::deserialize(&protected["scopes_supported"]).unwrap_or_default();
    Ok(Discovered { metadata, resource: resource.into(), scopes })
}

/// Whether the server is at or below the resource's address.
fn covers(resource: &str, server: &Url) -> bool {
    let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    Url::parse(resource).is_ok_and(|url| {
        url.origin() == server.origin() && folder(server).starts_with(&folder(&url))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_uses_only_https_or_the_loopback_of_a_local_server() {
        let passes = |server: &str, address| check(&server.parse().unwrap(), address).is_ok();
        assert!(passes("https://a.example/mcp", "https://b.example/token"));
        assert!(passes("http://localhost:1/mcp", "http://127.0.0.1:2/token"));
        for address in [
            "http://b.example",
            "https://localhost/x",
            "http://[::1]:2",
            "file:///x",
            "javascript:x",
        ] {
            assert!(!passes("https://a.example/mcp", address), "{address}");
        }
    }

    #[test]
    fn a_token_is_asked_for_only_the_servers_own_address() {
        let server = "https://a.example/v1/mcp?key=1".parse().unwrap();
        assert!(
            covers("https://a.example", &server) && covers("https://a.example/v1/mcp/", &server)
        );
        assert!(
            !covers("https://b.example/v1/mcp", &server) && !covers("https://a.example/v", &server)
        );
    }

    #[test]
    fn a_challenges_parameters_are_read_whatever_the_others_hold() {
        let challenge = r#"Bearer error_description="no scope=x, sorry", realm=a, scope="b c""#;
        assert_eq!(
            [parameter(challenge, "scope"), parameter(challenge, "realm")],
            [Some("b c"), Some("a")]
        );
        assert_eq!(parameter(challenge, "error"), None);
    }
}
