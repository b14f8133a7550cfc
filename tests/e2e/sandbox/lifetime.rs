//! Nothing that a command starts outlives its call, its session or Papr.

use std::fs;

use papr_test_kit::{Model, Running, Turn, json, wait_until};

use super::machine::{Machine, command, everywhere, job};

/// Starts processes that ignore TERM and leave their session. Each has the workspace's path among its arguments.
const DAEMONS: &str = "
    trap '' TERM HUP
    linger() { exec -a \"$PWD/$1\" sleep 1000; }
    export -f linger
    (setsid bash -c 'linger detached' &) ; (linger orphan &)
    until [ $(ps ax -o args | grep -c \"^$PWD/\") -ge 2 ]; do sleep 0.01; done
    touch started";

fn lingering(papr: &Machine) -> usize {
    let start = papr.workspace().join("").to_string_lossy().into_owned();
    let lines = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| fs::read(entry.path().join("cmdline")).ok());
    lines.filter(|line| line.starts_with(start.as_bytes())).count()
}

/// Starts a session that makes this call and then waits for the model, and returns once the daemons run.
fn start(papr: &Machine, call: papr_test_kit::Value, flags: &[&str]) -> (Running, Model) {
    papr.write("daemons.sh", DAEMONS);
    fs::remove_file(papr.path("started")).ok();
    let model = Model::new([Turn::call("bash", call), Turn::text("").then_stall()]);
    let running = Running::new(&mut papr.run_with(&model, flags));
    wait_until(|| papr.exists("started"));
    assert_eq!(lingering(papr), 2);
    (running, model)
}

#[test]
fn what_a_command_started_has_ended_when_its_result_comes() {
    everywhere(|papr| {
        papr.write("daemons.sh", DAEMONS);
        let count = command("ps ax -o args | grep -c \"^$PWD/\"");
        let slow = json!({"command": "bash daemons.sh; sleep 1000", "timeout": 1});
        let results = papr.session(&[command("bash daemons.sh"), count.clone(), slow, count], &[]);
        assert!(
            papr.exists("started")
                && results[1].starts_with("0\n")
                && results[3].starts_with("0\n"),
            "{results:?}"
        );
    });
}

#[test]
fn nothing_outlives_papr_however_it_ends() {
    everywhere(|papr| {
        let hang = "bash daemons.sh; sleep 1000";
        for (call, signal, flags) in [
            (command(hang), "KILL", &[][..]),
            (command(hang), "INT", &[]),
            (job("bash daemons.sh"), "KILL", &[]),
            (job(hang), "KILL", &["--no-sandbox"]),
        ] {
            let (running, _model) = start(&papr, call, flags);
            running.signal(signal);
            running.wait();
            wait_until(|| lingering(&papr) == 0);
        }
    });
}

#[test]
fn a_hook_is_taken_out_even_if_papr_is_killed_meanwhile() {
    everywhere(|papr| {
        papr.git_init().write("plant.sh", "echo x > .git/hooks/pre-commit");
        let call =
            command("git commit --allow-empty -m x; bash plant.sh; bash daemons.sh; sleep 1000");
        let (running, _model) = start(&papr, call, &[]);
        assert!(papr.exists(".git/hooks/pre-commit"));
        running.signal("KILL");
        wait_until(|| !papr.exists(".git/hooks/pre-commit"));
    });
}

#[test]
fn a_command_can_stop_a_job_but_not_its_own_supervisor() {
    everywhere(|papr| {
        papr.write("kill.sh", "kill -KILL $1; kill -STOP $1; kill $(cat pid) && echo stopped");
        let wait = json!({"action": "logs", "job": 1, "timeout": 60});
        let calls = [
            job("echo $$ > pid; exec sleep 1000"),
            command("until [ -s pid ]; do :; done; bash kill.sh $PPID"),
            wait,
        ];
        let results = papr.session(&calls, &[]);
        assert_eq!(results[1].matches("not permitted").count(), 2, "{results:?}");
        assert!(results[1].contains("stopped") && results[2].contains("143"), "{results:?}");
    });
}

#[test]
fn a_job_stops_when_the_session_loses_what_it_holds() {
    let papr = crate::papr();
    let mut rpc = papr.serve(&[]);
    let session = rpc.session();
    let call = |arguments| json!({"session": session, "name": "bash", "arguments": arguments});
    let right = json!({"right": "network:docs.test"});
    rpc.call("tools/call", call(job("sleep 1000")));
    rpc.call("rights/grant", right.clone());
    rpc.call("tools/call", call(job("sleep 1001")));

    let has_ended = |rpc: &mut papr_test_kit::Rpc| {
        [1, 2].map(|job| {
            rpc.call("tools/call", call(json!({"action": "logs", "job": job})))
                .to_string()
                .contains("ended with")
        })
    };
    rpc.call("rights/revoke", right);
    assert_eq!(has_ended(&mut rpc), [false, true]);
    rpc.call("session/update", json!({"session": session, "mode": "plan"}));
    assert_eq!(has_ended(&mut rpc), [true, true]);
}
