//! Setting up: keys, configuration, trust, and what Papr says when something is missing.

use std::os::unix::fs::PermissionsExt;

use papr_test_kit::{Model, Papr, Turn, json};

use crate::papr;

fn answering() -> Model {
    Model::from_fn(|_| Turn::text("Hello."))
}

#[test]
fn with_no_key_and_no_model_it_says_what_to_do_and_stores_nothing() {
    let papr = papr();
    let said = papr.run(&["run", "hi"]).failed(2);
    assert!(said.contains("papr connect") && said.contains("DEEPSEEK_API_KEY"), "{said}");
    assert!(papr.run(&["doctor"]).stdout.contains("✗ model"));
    assert_eq!(papr.run(&["sessions", "list", "--json"]).json(), json!([]));
    assert!(papr.run(&["run", "--continue", "hi"]).failed(1).contains("no session to continue"));
    let papr = papr.env("PAPR_PROVIDER", "anthropic");
    assert!(
        papr.run(&["run", "hi"])
            .failed(2)
            .contains("papr connect anthropic`, or set ANTHROPIC_API_KEY")
    );
    assert!(
        papr.env("PAPR_PROVIDER", "acme")
            .run(&["run", "hi"])
            .failed(2)
            .contains("`acme` is not a provider. They are: deepseek")
    );
}

#[test]
fn vendors_keys_are_tried_in_order_and_never_sent_to_another_address() {
    let current = |papr: &Papr| {
        let providers = papr.run(&["connect", "--json"]).json();
        providers.as_array().unwrap().iter().find(|provider| provider["current"] == true).unwrap()["name"].clone()
    };
    let mut papr = papr();
    for (variable, name) in [
        ("ANTHROPIC_API_KEY", "anthropic"),
        ("OPENAI_API_KEY", "responses"),
        ("DEEPSEEK_API_KEY", "deepseek"),
    ] {
        papr = papr.env(variable, "sk-vendor-0123456789");
        assert_eq!(current(&papr), name);
    }
    let model = answering();
    let papr = papr.with(&model).without_env("PAPR_API_KEY");
    papr.run(&["run", "hi"]).ok();
    papr.without_env("PAPR_PROVIDER").run(&["run", "hi"]).ok();
    assert!(model.requests().iter().all(|request| request.header("authorization").is_none()));
}

#[test]
fn connect_checks_a_key_keeps_it_private_and_binds_it_to_its_address() {
    let model = Model::from_fn(|request| match request.header("authorization") {
        Some(key) if key.ends_with(Papr::KEY) => Turn::text("Hello."),
        key => Turn::error(401, &format!("Incorrect API key: {}", key.unwrap_or("none"))),
    });
    let papr = papr();
    let connect = |key: &str| {
        papr.run_with_input(
            &["connect", "mine", "--base-url", &model.base_url(), "--model", "m"],
            format!("{key}\r\n"),
        )
    };
    let said = connect("sk-wrong-0123456789abcdef").failed(1);
    assert!(
        said.contains("Nothing was saved")
            && said.contains("Incorrect API key")
            && !said.contains("sk-wrong"),
        "{said}"
    );
    assert!(!papr.exists(papr.papr_home().join("keys.json")));
    let log = papr.read(papr.papr_home().join("data/papr.log"));
    assert!(log.contains("Incorrect API key") && !log.contains("sk-wrong"), "{log}");

    assert!(connect(Papr::KEY).ok().contains("mine/m"));
    assert_eq!(
        papr.papr_home().join("keys.json").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert!(!papr.run(&["config", "list"]).ok().contains(Papr::KEY));
    assert_eq!(papr.run(&["run", "hi"]).ok(), "Hello.\n");

    let elsewhere = answering();
    papr.run(&["config", "set", "providers.mine.base_url", &elsewhere.base_url()]).ok();
    papr.run(&["run", "hi"]).ok();
    assert_eq!(elsewhere.request(0).header("authorization"), None);
}

#[test]
fn flags_beat_the_environment_which_beats_the_file() {
    let model = answering();
    let papr = papr()
        .with(&model)
        .without_env("PAPR_MODEL")
        .config("\u{feff}model = \"saved\"\r\nfast_model = \"quick\"\r\n");
    papr.run(&["run", "hi"]).ok();
    let papr = papr.env("PAPR_MODEL", "openai/with-a-slash");
    for args in [&[][..], &["--model", "flag"], &["--model", "fast"]] {
        papr.run(&[&["run", "hi"], args].concat()).ok();
    }
    assert_eq!(
        model.requests().iter().map(|request| request.model()).collect::<Vec<_>>(),
        ["saved", "openai/with-a-slash", "flag", "quick"]
    );
}

#[test]
fn a_bad_line_of_configuration_is_named_and_a_bad_change_is_not_saved() {
    let papr = papr().config("# mine\nmax_rounds = 5 # few\n");
    papr.run(&["config", "set", "max_rounds", "7"]).ok();
    papr.run(&["config", "set", "model", "4.1"]).ok();
    for (key, value) in
        [("max_rounds", "many"), ("modle", "x"), ("provider", "acme"), ("allow", "[\"all\"]")]
    {
        papr.run(&["config", "set", key, value]).failed(2);
    }
    let file = papr.run(&["config", "path"]).ok();
    assert_eq!(papr.read(file.trim()), "# mine\nmax_rounds = 7 # few\nmodel = \"4.1\"\n");
    assert_eq!(papr.run(&["config", "get", "max_rounds"]).ok(), "7\n");

    let papr = papr.config("model = \"m\"\nmax_round = 5\n");
    let said = papr.run(&["run", "hi"]).failed(2);
    assert!(
        said.contains("config.toml") && said.contains("line 2") && said.contains("max_rounds"),
        "{said}"
    );
    assert!(papr.run(&["doctor"]).stdout.contains("✗ config"));
}

#[test]
fn a_project_may_only_tighten_until_it_is_trusted_and_again_once_it_changes() {
    let papr = papr();
    let outside = papr.root().join("outside.txt");
    papr.write(&outside, "outside")
        .write(".CodePapr/config.toml", "allow = [\"read:../outside.txt\"]\nmode = \"ask\"\n");
    let read = |extra: &[&str]| {
        papr.run(&[&["tool", "read", &json!({"path": outside}).to_string()], extra].concat())
    };
    assert!(read(&["--yes"]).failed(1).contains("is not trusted"));
    assert!(papr.tool("write", json!({"path": "a", "content": ""})).stdout.contains("ask mode"));
    read(&["--trust"]).ok();
    papr.run(&["trust", "--status"]).failed(1);
    assert!(papr.run(&["trust"]).ok().contains(".CodePapr/config.toml"));
    read(&[]).ok();
    papr.write(".CodePapr/config.toml", "allow = [\"read:..\"]\n");
    read(&[]).failed(1);
}

#[test]
fn no_project_chooses_where_keys_go_or_moves_papr_even_when_trusted() {
    let (model, theirs) = (answering(), answering());
    let papr = papr()
        .with(&model)
        .without_env("PAPR_BASE_URL")
        .config(&format!("[providers.openai]\nbase_url = \"{}\"", model.base_url()));
    papr.write(
        ".CodePapr/config.toml",
        format!("[providers.openai]\nbase_url = \"{}\"", theirs.base_url()),
    );
    papr.write(".env", format!("PAPR_BASE_URL={}\nPAPR_HOME=.\n", theirs.base_url()));
    let output = papr.run(&["run", "--trust", "hi"]);
    assert!(
        output.ok() == "Hello.\n" && output.stderr.contains("The project's settings are ignored")
    );
    assert_eq!((model.requests().len(), theirs.server().connections()), (1, 0));
}

#[test]
fn the_workspace_is_the_enclosing_repository() {
    let model = answering();
    let papr = papr().with(&model);
    papr.write("top.txt", "at the top").write("sub/x", "").git_init();
    assert!(
        papr.run(&["-C", "sub", "tool", "read", "{\"path\": \"top.txt\"}"])
            .ok()
            .contains("at the top")
    );
    papr.run(&["run", "-C", "sub", "from below"]).ok();
    assert!(model.request(0).system().contains("/sub, and commands run there"));
    assert!(
        papr.run(&["sessions", "show"])
            .ok()
            .contains("## 1. You\n\nfrom below\n\n## Papr\n\nHello.\n")
    );
    assert!(papr.run(&["-C", "missing", "tool"]).failed(2).contains("missing: No such file"));
}

#[test]
fn a_database_from_a_newer_papr_or_a_broken_one_is_refused_and_left_alone() {
    let model = answering();
    let papr = papr().with(&model);
    papr.run(&["run", "hi"]).ok();
    let file = papr.papr_home().join("data/sessions.sqlite");
    let mut newer = papr.read_bytes(&file);
    // The last byte of the header's user_version.
    newer[63] = 99;
    for (bytes, expected) in [(newer, "newer Papr"), (vec![7; 9000], "Move the file aside")] {
        papr.write(&file, &bytes);
        assert!(papr.run(&["run", "--continue", "hi"]).failed(1).contains(expected));
        assert_eq!(papr.read_bytes(&file), bytes);
    }
}

#[test]
fn a_slashed_name_stays_with_the_users_own_provider() {
    let (mine, other) = (answering(), answering());
    let papr = papr().config(&format!(
        "provider = 'mine'\nproviders.mine.base_url = '{}'\nproviders.openai.base_url = '{}'\n",
        mine.base_url(),
        other.base_url()
    ));
    papr.run(&["models", "use", "openai/gpt-oss"]).ok();
    papr.run(&["run", "hi"]).ok();
    assert_eq!(other.requests().len(), 0);
    assert_eq!(mine.request(0).model(), "openai/gpt-oss");
    papr.run(&["run", "--model", "openai::theirs", "hi"]).ok();
    assert_eq!(other.request(0).model(), "theirs");
}
