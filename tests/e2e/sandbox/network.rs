//! What a command can connect to, and who can connect to it. Every server here is the test's own.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream, UdpSocket},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener},
    },
    process::Command,
};

use papr_test_kit::{Gate, Model, Response, Running, Server, Turn, json, wait_until};

use super::machine::{Machine, System, blocked, command, everywhere, is_root, job};

fn hello() -> Server {
    Server::new(|request| Response::text(format!("hello {}", request.path)))
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[test]
fn no_command_reaches_an_ungranted_server() {
    everywhere(|papr| {
        let (server, udp) = (hello(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let name = papr.root().to_string_lossy().into_owned();
        let named = UnixListener::bind(papr.root().join("agent.sock")).unwrap();
        let nameless =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let (port, udp_port) = (server.port(), udp.local_addr().unwrap().port());
        let seen = papr.script(
            &format!(
                "curl -s http://127.0.0.1:{port}; curl -s --noproxy '' http://localhost:{port}
                 curl -sp --noproxy '' http://0.0.0.0:{port}; echo > /dev/tcp/127.0.0.1/{port}
                 echo > /dev/udp/127.0.0.1/{udp_port}
                 ln -s ../agent.sock link.sock
                 for socket in ../agent.sock link.sock; do curl -sm 5 --unix-socket $socket http://localhost; done
                 curl -sm 5 --abstract-unix-socket {name} http://localhost
                 python3 -c \"import socket as s; s.socket().sendto(b'x', s.MSG_FASTOPEN, ('127.0.0.1', {port}))\""
            ),
            &[],
        );
        udp.set_nonblocking(true)
            .and(named.set_nonblocking(true))
            .and(nameless.set_nonblocking(true))
            .unwrap();
        assert_eq!(server.connections(), 0, "{seen}");
        assert!(
            udp.recv(&mut [0; 8]).is_err() && named.accept().is_err() && nameless.accept().is_err(),
            "{seen}"
        );
        assert_eq!(
            blocked(&seen),
            [format!("network:localhost:{port}"), format!("socket:{name}/agent.sock")]
        );
    });
}

#[test]
fn a_granted_port_socket_or_network_is_reached() {
    everywhere(|papr| {
        let server = hello();
        let fetch = format!("curl -s http://localhost:{}/a", server.port());
        for right in [format!("network:localhost:{}", server.port()), "network".into()] {
            assert_eq!(papr.script(&fetch, &["--allow", &right]), "hello /a\n");
        }
        let path = papr.root().join("agent.sock");
        let socket = UnixListener::bind(&path).unwrap();
        let answering = std::thread::spawn(move || socket.accept().unwrap().0.write_all(b"agent"));
        let talk = "python3 -c \"import socket as s; c = s.socket(s.AF_UNIX); c.connect('../agent.sock'); print(c.recv(9))\"";
        assert_eq!(
            papr.script(talk, &["--allow", &format!("socket:{}", path.display())]),
            "b'agent'\n"
        );
        answering.join().unwrap().unwrap();
    });
}

#[test]
fn only_granted_hosts_go_out_and_they_go_through_the_users_own_proxy() {
    everywhere(|mut papr| {
        let proxy = hello();
        let address = format!("http://me:p%40ss@127.0.0.1:{}", proxy.port());
        papr.set("http_proxy", &address);
        papr.set("HTTPS_PROXY", &address);
        let seen = papr.script(
            "curl -s -H 'Host: other.test' -d body http://docs.test/page; curl -s https://docs.test
             curl -s http://other.test/; curl -s https://other.test:8443; env | grep -i proxy",
            &["--allow", "network:docs.test"],
        );
        assert!(seen.contains("hello http://docs.test/page") && !seen.contains("p%40ss"), "{seen}");
        assert_eq!(blocked(&seen), ["network:other.test", "network:other.test:8443"]);
        let requests = proxy.requests();
        let sent: Vec<_> = requests
            .iter()
            .map(|request| (&*request.path, request.header("host"), request.text()))
            .collect();
        assert_eq!(
            sent,
            [
                ("http://docs.test/page", Some("docs.test"), "body".into()),
                ("docs.test:443", Some("docs.test:443"), String::new())
            ]
        );
        assert_eq!(requests[0].header("proxy-authorization"), Some("Basic bWU6cEBzcw=="));
    });
}

#[test]
fn a_tunnel_carries_a_large_download_whole() {
    let papr = Machine::new(System::Native, None);
    let server = Server::new(|_| Response::text(vec![b'x'; 5 << 20]));
    let fetch = format!("curl -sp --noproxy '' {} | wc -c", server.url("/"));
    assert_eq!(
        papr.script(&fetch, &["--allow", &format!("network:127.0.0.1:{}", server.port())]),
        "5242880\n"
    );
}

#[test]
fn a_dev_server_is_there_for_the_next_command_and_for_the_users_browser() {
    everywhere(|papr| {
        let (port, gate) = (free_port(), Gate::new());
        papr.write("page.txt", "served");
        papr.write(
            "fetch.sh",
            format!("until curl -s http://localhost:{port}/page.txt; do sleep 0.05; done"),
        );
        let model = Model::new([
            Turn::call("bash", job(format!("python3 -m http.server {port} --bind 127.0.0.1"))),
            Turn::call("bash", command("bash fetch.sh")),
            Turn::text("Done.").after(&gate),
        ]);
        let running = Running::new(&mut papr.run_with(&model, &[]));
        model.wait_for_requests(3);
        assert_eq!(model.last_request().last_result(), "served");

        let (mut browser, mut page) =
            (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
        browser.write_all(b"GET /page.txt HTTP/1.0\r\n\r\n").unwrap();
        browser.read_to_string(&mut page).unwrap();
        assert!(page.ends_with("served"), "{page}");
        gate.open();
        running.wait().ok();
        wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_err());
    });
}

#[test]
fn a_test_suite_can_serve_and_connect_to_itself() {
    everywhere(|papr| {
        papr.write(
            "suite.js",
            "const net = require('net'), os = require('os');
             for (const at of [{port: 0}, {path: 'a.sock'}, {path: os.tmpdir() + '/b.sock'}]) {
               const server = net.createServer(c => c.end('ok ')).listen(at, () =>
                 net.connect(at.path ? at : {port: server.address().port}).on('end', () => server.close()).pipe(process.stdout, {end: false}));
             }",
        );
        let lock = "python3 -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-1]))'";
        assert_eq!(papr.script(&format!("node suite.js; {lock}"), &[]), "ok ok ok [1]\n");
    });
}

#[test]
fn a_container_engines_socket_is_named_as_full_control() {
    let papr = Machine::new(System::Native, None);
    let right = format!("socket:{}/docker.sock", papr.root().display());
    let (results, questions) = papr.attended(&[json!({"command": "true", "allow": [right]})], "n");
    assert!(
        questions[0].contains("full control") && results[0].contains("Denied"),
        "{questions:?} {results:?}"
    );
}

/// A server that stops when this is dropped.
struct Postgres(Machine, String);

impl Drop for Postgres {
    fn drop(&mut self) {
        self.0
            .as_user(&format!("{}/pg_ctl", self.1))
            .args(["stop", "-D", "data", "-m", "immediate"])
            .output()
            .ok();
    }
}

#[test]
fn a_suite_reaches_the_hosts_postgres_once_that_port_is_granted_and_no_other() {
    let found = Command::new("sh")
        .args(["-c", "ls -d /usr/lib/postgresql/*/bin | tail -1"])
        .output()
        .unwrap();
    let programs = String::from_utf8(found.stdout).unwrap().trim().to_owned();
    let postgres = Postgres(Machine::new(System::Native, is_root().then_some(65534)), programs);
    let (port, other) = (free_port(), hello());
    postgres.0.by_hand(&format!(
        "{0}/initdb -D data -U test -A trust --no-sync; {0}/pg_ctl start -D data -l log -o \"-p {port} -k ''\"",
        postgres.1
    ));
    everywhere(|papr| {
        let query = format!("psql -h localhost -p {port} -U test postgres -Atc 'select 6 * 7'");
        papr.write("suite.sh", format!("{query}; curl -s {}", other.url("/")));
        let (granted, refused) =
            (format!("network:localhost:{port}"), format!("network:localhost:{}", other.port()));
        assert_eq!(blocked(&papr.bash("bash suite.sh", &[]).stdout), [granted.as_str(), &refused]);
        let seen = papr.bash("bash suite.sh", &["--allow", &granted]).stdout;
        assert!(seen.starts_with("42\n") && blocked(&seen) == [refused], "{seen}");

        // An answer for one command leaves the port closed to the next.
        papr.write("suite.sh", query);
        let (results, questions) =
            papr.attended(&[command("bash suite.sh"), command("bash suite.sh")], "y");
        assert_eq!((results, questions.len()), (vec!["42\n".into(), "42\n".into()], 2));
    });
    assert_eq!(other.connections(), 0);
}

#[test]
fn a_jobs_log_names_the_port_that_it_was_refused() {
    let (papr, server) = (Machine::new(System::Native, None), hello());
    papr.write("job.sh", format!("curl -s {}; touch tried; sleep 1000", server.url("/")));
    let wait = command("until [ -e tried ]; do sleep 0.01; done");
    let results = papr
        .session(&[job("bash job.sh"), wait, json!({"action": "logs", "job": 1})], &[])
        .concat();
    assert!(
        results.contains(&format!("sandbox: blocked network:localhost:{}", server.port())),
        "{results}"
    );
}
