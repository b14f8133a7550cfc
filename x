#!/usr/bin/env bash
# Builds, runs, tests and installs Papr, after installing whatever that needs.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
# Tools that only the tests need stay out of the system.
tools=$target/tools
export PATH="$tools/bin:$tools/node_modules/.bin:$PATH:$HOME/.cargo/bin"

say() { printf 'x: %s\n' "$*" >&2; }
has() { command -v "$1" >/dev/null; }
cargo() { (cd "$root" && command cargo "$@"); }

# packages CHECK:PACKAGE... installs each Debian package whose check, a program or a path, finds nothing.
packages() {
  local missing=() sudo=() entry check
  for entry in "$@"; do
    check=${entry%:*}
    has "$check" || compgen -G "$check" >/dev/null || missing+=("${entry##*:}")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  has apt-get || { say "please install these, or their equivalents, and try again: ${missing[*]}"; exit 1; }
  say "installing system packages: ${missing[*]}"
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# npm_packages NAME@VERSION... installs those that are missing into the tools folder.
npm_packages() {
  local missing=() package
  for package in "$@"; do
    grep -qsF "\"version\": \"${package##*@}" "$tools/node_modules/${package%@*}/package.json" || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  say "installing npm packages into $tools: ${missing[*]}"
  mkdir -p "$tools"
  npm install --prefix "$tools" --silent --no-audit --no-fund "${missing[@]}"
}

# python_programs PROGRAM... installs those that are missing, each from the package of its name, into the tools folder.
python_programs() {
  local program
  for program in "$@"; do
    has "$program" && continue
    say "installing a Python package into $tools: $program"
    [ -d "$tools/venv" ] || python3 -m venv "$tools/venv"
    "$tools/venv/bin/pip" install --quiet --disable-pip-version-check "$program"
    mkdir -p "$tools/bin"
    ln -sf "$tools/venv/bin/$program" "$tools/bin/"
  done
}

# python_wheels PACKAGE... downloads them and what they need, for tests to serve from a registry of their own.
python_wheels() {
  [ ! -d "$tools/wheels" ] || return 0
  say "downloading Python packages into $tools: $*"
  [ -d "$tools/venv" ] || python3 -m venv "$tools/venv"
  "$tools/venv/bin/pip" download --quiet --disable-pip-version-check --dest "$tools/wheels.part" "$@"
  mv "$tools/wheels.part" "$tools/wheels"
}

set_up_build() {
  packages cc:build-essential git:git
  if ! has rustup; then
    packages curl:curl /etc/ssl/certs/ca-certificates.crt:ca-certificates
    say "installing Rust, with rustup"
    curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y
  fi
  if [ ! -d "$(rustc --print sysroot)/lib/rustlib/wasm32-wasip2" ]; then
    say "installing Rust's wasm32-wasip2 target"
    rustup target add wasm32-wasip2
  fi
}

set_up_python() {
  packages python3:python3
  python3 -c 'import ensurepip' 2>/dev/null || packages /none:python3-venv
}

set_up_tests() {
  set_up_build
  set_up_python
  packages node:nodejs npm:npm tmux:tmux openssl:openssl ssh-keygen:openssh-client pgrep:procps
  npm_packages componentize-qjs@0.5.0 @agentclientprotocol/sdk@2.14.0
  npm_packages @modelcontextprotocol/{server-everything@2026.8.31,server-filesystem@2026.8.31,conformance@0.2.0-alpha.12,client@2.6.0,server@2.6.0}
  packages curl:curl psql:postgresql-client "/usr/lib/postgresql/*/bin/initdb:postgresql"
  npm_packages pnpm@10
  python_programs uv
  python_wheels pytest python-dotenv colorama
  /usr/bin/python3 -c 'import ensurepip' 2>/dev/null || packages /none:python3-venv
}

build() {
  set_up_build
  [ -x "$target/release/papr" ] || say "the first build takes some minutes"
  cargo build --release --locked --bin papr
}

# The window loads these when it starts. Building it needs none of them.
set_up_desktop() {
  set_up_build
  [ "$(uname)" = Linux ] || return 0
  local name checks=()
  for name in libGL:libgl1 libEGL:libegl1 libX11-xcb:libx11-xcb1 libXcursor:libxcursor1 libXi:libxi6 \
    libxkbcommon-x11:libxkbcommon-x11-0 libfontconfig:libfontconfig1; do
    compgen -G "/usr/lib*/${name%:*}.so.*" >/dev/null || checks+=("/usr/lib/*/${name%:*}.so.*:${name#*:}")
  done
  packages "${checks[@]}"
}

# The plugins and the SDK. Their unit tests run natively, apart from the programs so that features are not mixed.
guests=(--package 'papr-plugin-*' --package papr-sdk)

command=${1:-help}
[ $# = 0 ] || shift
case $command in
  build) build ;;
  run)
    build
    exec "$target/release/papr" "$@"
    ;;
  desktop)
    set_up_desktop
    [ -x "$target/release/papr-desktop" ] || say "the first build takes some minutes"
    cargo build --release --locked --package papr-desktop
    exec "$target/release/papr-desktop" "$@"
    ;;
  install)
    build
    folder=${1:-$HOME/.local/bin}
    mkdir -p "$folder"
    install -m 755 "$target/release/papr" "$folder/papr"
    say "installed $folder/papr"
    ;;
  tools) set_up_tests ;;
  test)
    set_up_tests
    cargo test --locked "${guests[@]}" -- "$@"
    cargo test --locked --no-fail-fast -- "$@"
    cargo test --locked --package papr-desktop -- "$@"
    ;;
  bench)
    set_up_tests
    build
    for name in checkpoints sessions plugins terminal; do
      say "$name"
      python3 -B "$root/tests/bench/$name.py" "$target/release/papr"
    done
    say mcp
    node "$root/tests/bench/mcp.mjs" "$target/release/papr"
    ;;
  lint)
    set_up_build
    packages shellcheck:shellcheck node:nodejs npm:npm
    npm_packages oxlint@1.100.0 typescript@5
    set_up_python
    python_programs ruff mypy
    rustup component add rustfmt clippy 2>/dev/null || true
    cargo fmt --all --check
    cargo clippy --locked --all-targets -- -D warnings
    cargo clippy --locked --all-targets "${guests[@]}" -- -D warnings
    cargo clippy --locked --all-targets --package papr-desktop -- -D warnings
    cd "$root"
    shellcheck x .ci/run
    oxlint --deny-warnings plugins sdk tests
    tsc --noEmit --strict --allowJs --checkJs --target es2022 --lib es2022 --module es2022 \
      plugins/script/src/prelude.js sdk/templates/javascript/{plugin.js,papr.d.ts}
    ruff check --quiet
    ruff format --check --quiet
    mypy --strict --cache-dir "$target/mypy" sdk/examples tests/bench
    ;;
  *)
    cat <<'USAGE'
Usage: ./x COMMAND

  run [ARGS]        build papr and run it here
  desktop [FOLDER]  build the desktop and open it
  build             build target/release/papr
  install [FOLDER]  build papr and copy it to ~/.local/bin, or to FOLDER
  test [FILTER]     run the tests
  tools             only install what the tests need
  bench             time a release build
  lint              check formatting, and run the linters
USAGE
    [ "$command" = help ]
    ;;
esac
