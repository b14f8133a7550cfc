//! Secret variables, files and masks. Every secret here is made up.

use std::fs;

use proptest::prelude::*;

use super::*;

fn masker(dotenv: &str) -> (tempfile::TempDir, Masker) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(".env"), dotenv).unwrap();
    let masker = Masker::new(folder.path());
    (folder, masker)
}

#[test]
fn secret_variables_are_told_from_those_that_work_needs() {
    let secret = "OPENAI_API_KEY=abc123 PAPR_API_KEY=abc GITHUB_TOKEN=abc AWS_SECRET_ACCESS_KEY=/abc+1 \
        AWS_ACCESS_KEY_ID=abc PGPASSWORD=hunter2 MYSQL_PWD=hunter2 npm_config__authToken=abc SENTRY_DSN=abc \
        DATABASE_URL=postgres://me:hunter2@db/app SLACK_WEBHOOK_URL=https://example.com/T0/B0 \
        ANYTHING=ghp_0123456789abcdefghij";
    let plain = "PATH=/bin PWD=/nowhere OLDPWD=/nowhere SSH_AUTH_SOCK=/run/a XAUTHORITY=/run/x GIT_AUTHOR_NAME=me \
        TOKENIZERS_PARALLELISM=false MAX_TOKENS=4096 KEYBOARD=us GIT_CONFIG_KEY_0=user.name SSL_KEY_FILE=a.pem \
        DATABASE_URL=postgres://me@db/app AUTH_URL=https://example.com NEXT_PUBLIC_API_KEY=abc USE_AUTH=true \
        PASSWORD_STORE_DIR=/a PYTHON_KEYRING_BACKEND=null COMPASS=north BRANCH=sk-learn-upgrade-for-tests";
    for (settings, expected) in [(secret, true), (plain, false)] {
        for (name, value) in
            settings.split_whitespace().filter_map(|setting| setting.split_once('='))
        {
            assert_eq!(is_secret_variable(name, value), expected, "{name}");
        }
    }
}

#[test]
fn secret_files_are_told_from_templates_and_public_halves() {
    let secret = ".env a/.env.local .env.production .ENV prod.env .envrc id_rsa id_ed25519_work tls.key key.pem \
        ca-key.pem a.p12 .netrc";
    let plain = ".env.example .env.local.sample example.env env.rs .environment id_rsa.pub id_rsa.rs cert.pem \
        fullchain.pem public_key.pem keys.rs .env/bin/python é .é";
    for (paths, expected) in [(secret, true), (plain, false)] {
        for path in paths.split_whitespace() {
            assert_eq!(is_secret_file(Path::new(path)), expected, "{path}");
        }
    }
}

#[test]
fn npm_settings_are_hidden_only_if_they_hold_a_login() {
    let home = tempfile::tempdir().unwrap();
    let npmrc = home.path().join(".npmrc");
    fs::write(&npmrc, "registry=https://example.com\n//example.com/:_authToken=${NPM_TOKEN}\n")
        .unwrap();
    assert!(!credential_paths(home.path()).contains(&npmrc));
    fs::write(&npmrc, "//example.com/:_authToken=abc\n").unwrap();
    assert!(credential_paths(home.path()).contains(&npmrc));
}

#[test]
fn values_are_masked_however_the_file_was_saved() {
    for text in [
        "API_KEY=Zx81-made-up\n",
        "\u{feff}API_KEY=Zx81-made-up\r\nPORT=3000\r\n",
        "export API_KEY = \"Zx81-made-up\" # ours\n",
        "API_KEY='Zx81-made-up'",
        "API_KEY=Zx81-made-up # ours",
        "# API_KEY=Zx81-made-up\n",
        "not a setting\nNAME=\"unclosed\nAPI_KEY=\"Zx81-made-up\"\n",
    ] {
        assert_eq!(
            masker(text).1.mask("a Zx81-made-up 3000"),
            "a [papr-masked:API_KEY] 3000",
            "{text}"
        );
    }
}

#[test]
fn a_password_that_is_a_word_is_masked_only_as_a_password() {
    let text = "DB_PASSWORD=postgres\nDB_URL=postgres://app:postgres@db/app\nEMPTY_KEY=\n";
    let (_folder, masker) = masker(text);
    let masked = "DB_PASSWORD=[papr-masked:DB_PASSWORD]\nDB_URL=postgres://app:[papr-masked:DB_URL]@db/app\nEMPTY_KEY=\n";
    assert_eq!(masker.mask(text), masked);
    assert_eq!(masker.mask("image: postgres"), "image: postgres");
}

#[test]
fn a_placeholder_from_the_template_is_not_masked() {
    let text = "A_KEY=your-key-goes-here\nB_KEY=Zx81-made-up\n";
    let (folder, masker) = masker(text);
    fs::write(folder.path().join(".env.example"), text).unwrap();
    assert_eq!(masker.mask(text), "A_KEY=your-key-goes-here\nB_KEY=[papr-masked:B_KEY]\n");
}

#[test]
fn each_line_of_a_long_key_is_masked() {
    let (_folder, masker) = masker(
        "K=\"-----BEGIN PRIVATE KEY-----\nAAAAmadeup1111111111\nBBBBmadeup2222222222\n-----END PRIVATE KEY-----\"",
    );
    assert_eq!(masker.mask("2:BBBBmadeup2222222222"), "2:[papr-masked:K]");
}

#[test]
fn changed_and_new_files_are_noticed_and_old_values_stay_masked() {
    let (folder, masker) = masker("A_TOKEN=first-1111");
    let text = "first-1111 second-2222 third-3333 fourth-4444";
    assert_eq!(masker.mask(text), "[papr-masked:A_TOKEN] second-2222 third-3333 fourth-4444");
    fs::write(folder.path().join(".env"), "B_TOKEN=second-2222").unwrap();
    fs::write(folder.path().join(".env.local"), "C_TOKEN=third-3333").unwrap();
    fs::create_dir_all(folder.path().join("apps/web")).unwrap();
    fs::write(folder.path().join("apps/web/.env"), "D_TOKEN=fourth-4444").unwrap();
    masker.discover();
    let masks = ["A", "B", "C", "D"].map(|name| format!("[papr-masked:{name}_TOKEN]"));
    assert_eq!(masker.mask(text), masks.join(" "));
}

#[test]
fn a_file_may_keep_its_masks_but_gain_none() {
    let (one, two) = (b"[papr-masked:A]", b"[papr-masked:A] [papr-masked:B]");
    assert!(adds_mask(b"", one) && adds_mask(one, two));
    assert!(!adds_mask(one, one) && !adds_mask(two, one) && !holds_mask(b"[masked]"));
}

const KEY_LINES: [&str; 3] = [
    "MadeUp0123456789MadeUp0123456789MadeUp0123456789MadeUp01234567+/",
    "Invented9876543210Invented9876543210Invented9876543210Invented98",
    "ShortEnd0123456789A=",
];

/// A private key, with these around each line.
fn key(before: &str, after: &str) -> String {
    let [header, footer] = ["BEGIN", "END"].map(|end| format!("-----{end} RSA PRIVATE KEY-----"));
    let lines = [&[header.as_str()][..], &KEY_LINES, &[footer.as_str()]].concat();
    lines.iter().map(|line| format!("{before}{line}{after}")).collect()
}

fn token(start: &str, length: usize) -> String {
    format!("{start}{}", &"MadeUp42".repeat(20)[..length])
}

#[test]
fn a_private_key_is_masked_by_its_form_behind_any_prefix() {
    let masker = Masker::new(Path::new("/nowhere"));
    for (before, after) in [
        ("", "\n"),
        ("", "\r\n"),
        ("./a/server.key:", "\n"),
        ("+", "\n"),
        ("-", "\n"),
        ("  12\t", "\n"),
        ("", "\\n"),
        ("\"", "\\n\" +\n"),
    ] {
        let text = key(before, after);
        let expected = KEY_LINES
            .iter()
            .fold(text.clone(), |text, line| text.replace(line, "[papr-masked:PRIVATE_KEY]"));
        assert_eq!(masker.mask(&text), expected);
    }
}

#[test]
fn a_token_is_masked_by_its_form() {
    let masker = Masker::new(Path::new("/nowhere"));
    let amazons = format!("AKIA{}", "MADEUP42".repeat(2));
    for token in [
        token("sk-proj-", 120),
        token("npm_", 36),
        token("ghp_", 36),
        token("xoxb-1-2-", 40),
        amazons,
    ] {
        for place in ["export A=@\n", "-@", "\"é\\n@\"", "Use @."] {
            assert_eq!(
                masker.mask(&place.replace('@', &token)),
                place.replace('@', "[papr-masked:TOKEN]")
            );
        }
    }
}

#[test]
fn code_that_only_speaks_of_keys_and_tokens_is_unchanged() {
    let masker = Masker::new(Path::new("/nowhere"));
    for text in [
        "if (pem.startsWith('-----BEGIN PRIVATE KEY-----')) {\n  decodeThePrivateKeyFromItsTextualRepresentation(body)\n}\nend = '-----END PRIVATE KEY-----'",
        "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----\n0123456789abcdef0123456789abcdef01234567",
        &key("", "\n").replace("RSA PRIVATE KEY", "CERTIFICATE"),
        "npm_config_fetch_retry_maxtimeout_in_ms_2 sk-learn-upgrade-for-the-tests-of-version-2 ASIA_PACIFIC_REGIONS",
        "ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx AKIAIOSFODNN7EXAMPLE",
        &token("disk-", 48),
    ] {
        assert_eq!(masker.mask(text), text);
    }
}

#[test]
fn the_secrets_of_other_secret_files_are_learnt() {
    for (name, text, secret) in [
        (".pgpass", "db:5432:app:me:Zx81-made-up\r\n", "Zx81-made-up"),
        ("a/.netrc", "machine a\n login me\n password Zx81-made-up\n", "Zx81-made-up"),
        ("a/.netrc", "machine a login me password hunter2", "password hunter2"),
        (".npmrc", "//example.com/:_authToken=Zx81-made-up\nfund=false\n", "Zx81-made-up"),
        (".git-credentials", "https://me:Zx81-made-up@example.com\n", "Zx81-made-up"),
        ("a/master.key", "0123456789abcdef0123456789abcdef", "0123456789abcdef0123456789abcdef"),
        ("a/server.key", &key("", "\n"), KEY_LINES[1]),
    ] {
        let (folder, masker) = masker("");
        fs::create_dir(folder.path().join("a")).unwrap();
        fs::write(folder.path().join(name), text).unwrap();
        masker.discover();
        assert!(holds_mask(masker.mask(secret).as_bytes()), "{text}");
        assert_eq!(masker.mask("app me false"), "app me false");
    }
}

#[test]
fn keys_and_tokens_in_a_stream_are_masked_wherever_it_is_split() {
    let masker = Masker::new(Path::new("/nowhere"));
    let text = format!("a {} b\n{}done\n", token("ghp_", 36), key("+", "\n"));
    for size in 1..80 {
        let mut held = String::new();
        let pieces = text.as_bytes().chunks(size);
        let pieces =
            pieces.map(|piece| masker.mask_piece(&mut held, str::from_utf8(piece).unwrap()));
        assert_eq!(pieces.collect::<String>(), masker.mask(&text), "{size}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_stream_is_masked_like_its_whole_wherever_it_is_split(
        text in "(Ab1éAb1éA|Ab1éAb1éA-longer|Ab1é|A| ){0,8}",
        size in 1..12usize,
    ) {
        let masker = Masker::new(Path::new("/nowhere"));
        masker.add("SHORT", "Ab1éAb1éA");
        masker.add("LONG", "Ab1éAb1éA-longer");
        let (text, mut held) = (text + "\n", String::new());
        let chars: Vec<_> = text.chars().collect();
        let pieces = chars.chunks(size).map(|piece| masker.mask_piece(&mut held, &String::from_iter(piece)));
        prop_assert_eq!(pieces.collect::<String>(), masker.mask(&text));
    }
}
