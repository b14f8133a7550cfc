//! Reaching a service through a proxy, and over TLS.

use papr_test_kit::{Model, Papr, Response, Running, Server, Turn, Wire, wait_until};

use super::start;

/// Prints its port, and passes each TLS connection on to the plain port that it is given.
const TLS_FRONT: &str = r#"
import asyncio, ssl, sys

async def copy(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()

async def serve(reader, writer):
    back_reader, back_writer = await asyncio.open_connection("127.0.0.1", int(sys.argv[1]))
    await asyncio.gather(copy(reader, back_writer), copy(back_reader, writer))

async def main():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.pem", "server.key")
    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()

asyncio.run(main())
"#;

/// Makes NAME.pem and NAME.key, a self-signed certificate for 127.0.0.1.
fn certify(papr: &Papr, name: &str) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
         -keyout {name}.key -out {name}.pem \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    );
    Running::new(papr.program("openssl").args(arguments.split(' '))).wait().ok();
}

#[test]
fn the_systems_certificates_decide_which_server_is_trusted() {
    let (papr, model) = start(Wire::Chat, [Turn::text("Secure.")]);
    certify(&papr, "server");
    certify(&papr, "other");
    let port = model.server().port().to_string();
    let front = Running::new(papr.program("python3").args(["-c", TLS_FRONT, &port]));
    wait_until(|| front.stdout().ends_with('\n'));
    let papr = papr.env("PAPR_BASE_URL", format!("https://127.0.0.1:{}/v1", front.stdout().trim()));

    let papr = papr.env("SSL_CERT_FILE", "other.pem");
    let output = papr.run(&["run", "Go."]).failed(1);
    assert!(output.contains("SSL_CERT_FILE") && !output.contains("Trying again"), "{output}");
    assert!(model.requests().is_empty());

    assert_eq!(papr.env("SSL_CERT_FILE", "server.pem").run(&["run", "Go."]).ok(), "Secure.\n");
}

#[test]
fn plain_requests_go_through_the_proxy_that_the_environment_names() {
    // The model is the proxy too: a proxied request differs only in naming the whole URL.
    let (papr, proxy) = start(Wire::Chat, [Turn::text("Proxied.")]);
    let base = format!("http://model.localhost:{}/v1", proxy.server().port());
    let papr = papr.env("PAPR_BASE_URL", &base).env("http_proxy", proxy.server().url(""));
    assert_eq!(papr.run(&["run", "Go."]).ok(), "Proxied.\n");
    assert_eq!(proxy.request(0).path, format!("{base}/chat/completions"));
}

#[test]
fn secure_requests_ask_the_proxy_for_a_tunnel_and_show_it_no_key() {
    let proxy = Server::new(|_| Response::status(403));
    let (papr, model) = start(Wire::Chat, []);
    let host = format!("model.localhost:{}", model.server().port());
    let papr = papr.env("PAPR_BASE_URL", format!("https://{host}/v1"));
    papr.env("HTTPS_PROXY", proxy.url("")).run(&["run", "Go."]).failed(1);
    let request = &proxy.requests()[0];
    assert_eq!((&*request.method, &request.path), ("CONNECT", &host));
    assert!(!format!("{request:?}").contains(Papr::KEY));
}

#[test]
fn a_model_on_this_machine_is_reached_without_the_proxy() {
    let proxy = Server::new(|_| Response::status(502));
    let model = Model::new([Turn::text("Direct.")]);
    let papr = crate::papr().with(&model).env("ALL_PROXY", proxy.url(""));
    assert_eq!(papr.run(&["run", "Go."]).ok(), "Direct.\n");
    assert_eq!(proxy.connections(), 0);
}
