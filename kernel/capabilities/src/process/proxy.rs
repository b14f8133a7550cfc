//! A command's way out: an HTTP proxy of its own, which Papr serves and which reaches only what its gate allows.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::TcpStream,
};

use super::{
    environment::Variables,
    gate::{Address, Gate},
    launch::Site,
    loopback::Server,
};

const VARIABLES: [&str; 6] =
    ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];

const LONGEST_HEAD: u64 = 64 * 1024;

/// Starts the proxy, and points the command's variables at it.
pub async fn open(
    site: &Site,
    gate: &Arc<Gate>,
    user: &'static Variables,
    env: &mut Variables,
) -> io::Result<Server> {
    let gate = gate.clone();
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
    let server = site
        .loopback
        .serve_inside(address, move |client| serve(client, gate.clone(), user))
        .await?;
    let url = format!("http://{}", server.address);
    // These tools put their own setting before the usual variables.
    let own = ["CARGO_HTTP_PROXY", "npm_config_proxy", "npm_config_https_proxy"];
    env.extend(VARIABLES.into_iter().chain(own).map(|name| (name.into(), url.clone())));
    env.extend(
        ["no_proxy", "NO_PROXY"]
            .map(|name| (name.into(), "localhost,127.0.0.1,::1,0.0.0.0".into())),
    );
    env.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    Ok(server)
}

async fn serve(client: TcpStream, gate: Arc<Gate>, user: &Variables) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let head = read_head(&mut client).await?;
    let (method, target, version) =
        match head.first().map_or("", String::as_str).split(' ').collect::<Vec<_>>()[..] {
            [method, target, version] => (method, target, version),
            _ => return refuse(client, "400 Bad Request", "This is an HTTP proxy.").await,
        };
    let tunnel = method == "CONNECT";
    let url = if tunnel { format!("https://{target}") } else { target.into() };
    let Some(address) = Address::of_url(&url).filter(|_| tunnel || url.starts_with("http://"))
    else {
        return refuse(client, "400 Bad Request", "This is an HTTP proxy.").await;
    };
    if !gate.allows(&address).await {
        return refuse(
            client,
            "403 Forbidden",
            &format!("The sandbox blocked {}.", address.need()),
        )
        .await;
    }

    // The request is rebuilt, so that the next hop cannot read another host into it.
    let upstream = upstream(user, &address, tunnel);
    let parsed = url::Url::parse(&url).map_err(io::Error::other)?;
    let path = &parsed[url::Position::BeforePath..url::Position::AfterQuery];
    let mut request = match (tunnel, &upstream) {
        (true, None) => String::new(),
        (true, Some(_)) => format!("CONNECT {address} {version}\r\nHost: {address}\r\n"),
        (false, _) => {
            let host = &parsed[url::Position::BeforeHost..url::Position::AfterPort];
            let origin = upstream.as_ref().map(|_| format!("http://{host}")).unwrap_or_default();
            let dropped = |line: &&String| {
                ["host:", "connection:", "proxy-"]
                    .iter()
                    .any(|name| line.to_ascii_lowercase().starts_with(name))
            };
            let headers: String = head[1..]
                .iter()
                .filter(|line| !dropped(line))
                .map(|line| format!("{line}\r\n"))
                .collect();
            format!(
                "{method} {origin}{path} {version}\r\nHost: {host}\r\nConnection: close\r\n{headers}"
            )
        }
    };
    if let Some(proxy) = upstream.as_ref().filter(|proxy| !proxy.username().is_empty()) {
        let login = format!("{}:{}", proxy.username(), proxy.password().unwrap_or_default());
        let login: Vec<u8> = percent_encoding::percent_decode_str(&login).collect();
        request += &format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(login));
    }
    let dialled = match &upstream {
        Some(proxy) => {
            TcpStream::connect(format!(
                "{}:{}",
                proxy.host_str().unwrap_or_default(),
                proxy.port().unwrap_or(80)
            ))
            .await
        }
        None => dial(&address).await,
    };
    let mut server = match dialled {
        Ok(server) => server,
        Err(error) => {
            return refuse(client, "502 Bad Gateway", &format!("{address}: {error}")).await;
        }
    };
    server.set_nodelay(true)?;
    if request.is_empty() {
        client.write_all(b"HTTP/1.1 200 Connected\r\n\r\n").await?;
        return copy_bidirectional(&mut client, &mut server).await.map(drop);
    }
    server.write_all(format!("{request}\r\n").as_bytes()).await?;

    // Nothing more goes on until the answer shows a tunnel, or the next hop would take it for a new request.
    let length = head.iter().find_map(|line| {
        line.to_ascii_lowercase().strip_prefix("content-length:")?.trim().parse().ok()
    });
    let chunked =
        head.iter().any(|line| line.to_ascii_lowercase().starts_with("transfer-encoding:"));
    let mut server = BufReader::new(server);
    if tunnel {
        let answer = read_head(&mut server).await?;
        client.write_all(format!("{}\r\n\r\n", answer.join("\r\n")).as_bytes()).await?;
        let connected = answer.first().and_then(|line| line.split(' ').nth(1)) == Some("200");
        return if connected {
            copy_bidirectional(&mut client, &mut server).await.map(drop)
        } else {
            Ok(())
        };
    }
    let ((from_client, mut to_client), (mut from_server, mut to_server)) =
        (tokio::io::split(client), tokio::io::split(server));
    let mut body = from_client.take(length.unwrap_or(if chunked { u64::MAX } else { 0 }));
    tokio::select! {
        Err(error) = tokio::io::copy(&mut body, &mut to_server) => Err(error),
        answered = tokio::io::copy(&mut from_server, &mut to_client) => answered.map(drop),
    }
}

/// The lines before the first empty one.
async fn read_head(stream: &mut BufReader<TcpStream>) -> io::Result<Vec<String>> {
    let (mut lines, mut head) = (stream.take(LONGEST_HEAD).lines(), Vec::new());
    while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
        head.push(line);
    }
    Ok(head)
}

async fn refuse(mut client: BufReader<TcpStream>, status: &str, why: &str) -> io::Result<()> {
    let length = why.len() + 1;
    client
        .write_all(
            format!(
                "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{why}\n"
            )
            .as_bytes(),
        )
        .await
}

/// The user's own proxy for this address, if they have one.
fn upstream(user: &Variables, address: &Address, secure: bool) -> Option<url::Url> {
    let get = |name: &str| {
        user.get(name).or(user.get(&name.to_ascii_uppercase())).filter(|value| !value.is_empty())
    };
    let exempts = |entry: &str| {
        let domain = entry.trim().trim_start_matches(['*', '.']);
        entry.trim() == "*"
            || address.host == domain
            || address.host.ends_with(&format!(".{domain}"))
    };
    if address.host == "localhost"
        || get("no_proxy").is_some_and(|list| list.split(',').any(exempts))
    {
        return None;
    }
    let proxy = get(if secure { "https_proxy" } else { "http_proxy" }).or(get("all_proxy"))?;
    let proxy = if proxy.contains("://") { proxy.clone() } else { format!("http://{proxy}") };
    url::Url::parse(&proxy).ok().filter(|url| url.scheme() == "http")
}

async fn dial(address: &Address) -> io::Result<TcpStream> {
    let named = address.host == "localhost" || address.ip().is_some();
    let found: Vec<_> = tokio::net::lookup_host(address.to_string())
        .await?
        .filter(|to| named || is_elsewhere(to.ip()))
        .collect();
    if found.is_empty() {
        return Err(io::Error::other(
            "that name leads to this machine or its link, which must be granted by address",
        ));
    }
    TcpStream::connect(&found[..]).await
}

/// Whoever owns a granted name must not be able to point it at this machine, or at a cloud's metadata service.
fn is_elsewhere(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        ip if ip.is_loopback() || ip.is_unspecified() => false,
        IpAddr::V4(ip) => !ip.is_link_local(),
        IpAddr::V6(ip) => !ip.is_unicast_link_local(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_not_lead_to_this_machine_or_its_link() {
        for ip in [
            "127.0.0.1",
            "127.9.9.9",
            "0.0.0.0",
            "::1",
            "::ffff:127.0.0.1",
            "169.254.1.1",
            "fe80::1",
        ] {
            assert!(!is_elsewhere(ip.parse().unwrap()), "{ip}");
        }
        for ip in ["192.0.2.1", "10.0.0.1", "2001:db8::1"] {
            assert!(is_elsewhere(ip.parse().unwrap()), "{ip}");
        }
    }
}
