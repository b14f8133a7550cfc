//! What counts as a secret: variables, files and credential folders.

mod dotenv;
mod masker;
mod shapes;

use std::path::{Path, PathBuf};

pub use masker::{Masker, adds_mask, holds_mask};

/// Words of a variable's name that make it secret.
const SECRET_WORDS: &str = "APIKEY AUTH AUTHORIZATION BEARER COOKIE CREDENTIAL CREDENTIALS CREDS DSN JWT KEY KEYS \
    MNEMONIC PASS PAT PEPPER PW PWD SALT WEBHOOK";
/// The same, also at the end of a longer word, as in PGPASSWORD.
const SECRET_ENDINGS: &str =
    "ACCESSKEY APIKEY PASSPHRASE PASSWD PASSWORD PRIVATEKEY SECRET SECRETKEY SECRETS TOKEN";
/// A last word which says that the value is about a secret, and is not one.
const SETTING_WORDS: &str = "ALGORITHM BACKEND COMMAND DIR DOMAIN ENABLED ENDPOINT EXPIRATION EXPIRY FILE HEADER \
    HELPER HOME HOST ISSUER LENGTH LIMIT METHOD MODE NAME PATH PORT PREFIX PROVIDER REGION SIZE SOCK TIMEOUT TTL \
    TYPE USER USERNAME";
/// How a JSON Web Token begins. One is masked only if it is a variable's, since work on a server passes them around.
const WEB_TOKEN: &str = "eyJhbGci";

/// Below the home folder.
const CREDENTIALS: &[&str] = &[
    ".ansible/galaxy_token",
    ".aws",
    ".azure",
    ".bash_history",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/BraveSoftware",
    ".config/chromium",
    ".config/doctl",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/github-copilot",
    ".config/glab-cli",
    ".config/google-chrome",
    ".config/hub",
    ".config/op",
    ".config/rclone",
    ".config/sops",
    ".docker/config.json",
    ".gem/credentials",
    ".gemini/oauth_creds.json",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/fish/fish_history",
    ".local/share/keyrings",
    ".local/share/opencode/auth.json",
    ".mozilla",
    ".my.cnf",
    ".netrc",
    ".oci",
    ".password-store",
    ".pgpass",
    ".pypirc",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
    ".zsh_history",
    #[cfg(target_os = "macos")]
    "Library/Application Support/Firefox",
    #[cfg(target_os = "macos")]
    "Library/Application Support/Google/Chrome",
    #[cfg(target_os = "macos")]
    "Library/Cookies",
    #[cfg(target_os = "macos")]
    "Library/Keychains",
];

/// Whether a list of words, parted by spaces, has this one.
pub(crate) fn listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}

/// Whether a variable is kept from child processes, and its value masked if a `.env` file sets it.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    if is_token(value) || url_password(value).is_some() || value.contains("PRIVATE KEY-----") {
        return true;
    }
    let name = name.to_ascii_uppercase();
    let words = || name.split(['_', '-', '.', ':', '/']);
    let named = words().any(|word| {
        listed(SECRET_WORDS, word) || SECRET_ENDINGS.split(' ').any(|end| word.ends_with(end))
    });
    if !named || name == "PWD" || name.starts_with("GIT_CONFIG_KEY_") {
        return false;
    }
    let last = words().next_back().unwrap_or_default();
    let is_address = matches!(last, "URL" | "URI") && !words().any(|word| word == "WEBHOOK");
    let is_switch = value.len() <= 1 || listed("true false yes no on off", &value.to_lowercase());
    let is_path = value.starts_with(['/', '.']) && Path::new(value).exists();
    let is_public = words().any(|word| matches!(word, "PUBLIC" | "PUBLISHABLE"));
    !(listed(SETTING_WORDS, last) || is_address || is_switch || is_path || is_public)
}

fn is_token(value: &str) -> bool {
    value.len() >= 20
        && (value.starts_with(WEB_TOKEN)
            || shapes::TOKENS.iter().any(|(start, _)| value.starts_with(start)))
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.=".contains(&byte))
        && value.bytes().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
}

/// The password of `scheme://user:password@host`, or a token that stands as the user.
fn url_password(value: &str) -> Option<&str> {
    let authority = value.split_once("://")?.1.split(['/', '?', '#', ' ']).next()?;
    let user = authority.rsplit_once('@')?.0;
    match user.split_once(':') {
        Some((_, password)) => Some(password).filter(|password| !password.is_empty()),
        None => Some(user).filter(|user| user.len() >= 20),
    }
}

/// Whether a file's name says that it holds secrets. It never touches the disk.
pub fn is_secret_file(path: &Path) -> bool {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return false };
    // Some file systems ignore case.
    let any = |text: &str, names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(text));
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    if is_dotenv(name) || any(extension, &["key", "p12", "pfx", "p8", "ppk", "jks", "keystore"]) {
        return true;
    }
    if any(extension, &["pem"]) {
        let stem = stem.to_ascii_lowercase();
        let has = |words: &str| stem.split(['.', '-', '_']).any(|word| listed(words, word));
        let public = "bundle ca cacert cert certificate certs chain crt dhparam fullchain roots";
        return !(has("pub public pubkey") || has(public) && !has("key private privkey"));
    }
    if stem.is_empty() {
        return any(extension, &["netrc", "pgpass", "pypirc", "git-credentials"]);
    }
    let keys = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
    extension.is_empty() && keys.iter().any(|key| starts_with(name, key))
}

/// `.env`, `.env.local`, `prod.env` and their kin, but not the templates that projects commit.
pub(crate) fn is_dotenv(name: &str) -> bool {
    let named = match name.get(4..).filter(|_| starts_with(name, ".env")) {
        Some(rest) => rest.is_empty() || rest == "rc" || rest.starts_with(['.', '-', '_']),
        None => {
            name == ".dev.vars"
                || name.rsplit_once('.').is_some_and(|(_, end)| end.eq_ignore_ascii_case("env"))
        }
    };
    let templates = "default defaults dist example examples sample schema template tmpl tpl";
    named && !name.split(['.', '-', '_']).any(|word| listed(templates, word))
}

fn starts_with(name: &str, prefix: &str) -> bool {
    name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

/// The files and folders that neither commands nor tools can read. They need not exist.
pub fn credential_paths(home: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = CREDENTIALS.iter().map(|path| home.join(path)).collect();
    // These also name the user's registry and options, so they are hidden only if they hold a login.
    for path in [".npmrc", ".yarnrc.yml"].map(|name| home.join(name)) {
        let holds_login = |text: String| {
            let logins = ["_auth", "_password", "npmAuth"];
            text.lines()
                .any(|line| logins.iter().any(|key| line.contains(key)) && !line.contains("${"))
        };
        if std::fs::read_to_string(&path).is_ok_and(holds_login) {
            paths.push(path);
        }
    }
    paths
}

#[cfg(test)]
mod tests;
