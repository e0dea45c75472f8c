#!/usr/bin/env bash
# Fills the current folder with the packages of the benchmark's real work. Only this has a network.
set -euo pipefail

/usr/bin/python3 -m venv venv
venv/bin/pip install --quiet --target python pytest==8.3.4 uv==0.5.14
venv/bin/pip download --quiet --dest wheels django==5.1.4 toolz==1.0.0
rm -r venv

mkdir npm
echo '{"name": "app", "version": "1.0.0"}' >npm/package.json
npm=(npm --loglevel error --no-audit --no-fund --ignore-scripts --prefix npm --cache npm-cache)
"${npm[@]}" install --omit-lockfile-registry-resolved=false --save-exact eslint@8.57.1 express@4.21.2
rm -r npm/node_modules
# The cache goes by address.
npm config get registry >npm-registry

mkdir -p crate/src crate/.cargo
echo 'fn main() { println!("{}", semver::Version::new(1, 0, 0)) }' >crate/src/main.rs
cat >crate/Cargo.toml <<'END'
[package]
name = "app"
edition = "2021"

[dependencies]
heck = "=0.5.0"
itoa = "=1.0.11"
log = "=0.4.22"
semver = "=1.0.23"

[workspace]
END
(cd crate && cargo vendor --quiet >/dev/null)
cat >crate/.cargo/config.toml <<'END'
source.crates-io.replace-with = "vendored"
source.vendored.directory = "vendor"
END
