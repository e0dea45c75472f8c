#!/usr/bin/env bash
# Fills the current folder with the projects and tools of the trial. Only this has a network.
set -euo pipefail

unpack() {
    mkdir -p "projects/$1"
    tar -xf "$2" -C "projects/$1" --strip-components=1 --no-same-owner
    rm "$2"
}

from_debian() {
    local mirror
    # shellcheck disable=SC2016 # apt expands it.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    curl -fsSL -o source.tar "${mirror:?apt knows no Debian mirror}pool/main/$2"
    sha256sum --check --quiet <<<"$3  source.tar"
    unpack "$1" source.tar
}

from_debian cjson c/cjson/cjson_1.7.15.orig.tar.gz \
    5308fd4bd90cef7aa060558514de6a1a4a0819974a26e6ed13973c5f624c24b2
from_debian uuid g/golang-github-google-uuid/golang-github-google-uuid_1.3.0.orig.tar.gz \
    7f7f37c47980e0afcc178a9ffc390bec29ed2371919b4c07658eb01791a7f921

cargo init --quiet --lib --vcs none --name crates crates
cargo add --quiet --manifest-path crates/Cargo.toml heck@=0.5.0 itoa@=1.0.11
cargo vendor --quiet --manifest-path crates/Cargo.toml crates/vendor >/dev/null
cp -r crates/vendor/heck projects/heck
rm projects/heck/{.cargo-checksum.json,Cargo.toml.orig}

/usr/bin/python3 -m venv python
python/bin/pip install --quiet build==1.2.2.post1 coverage==7.6.10 django==5.1.4 mkdocs==1.6.1 \
    pre-commit==4.0.1 pytest==8.3.4 ruff==0.8.6 setuptools==75.6.0 tox==4.23.2 uv==0.5.14 wheel==0.45.1
python/bin/pip download --quiet --dest wheels idna==3.10 iniconfig==2.0.0
python/bin/pip download --quiet --no-binary :all: --no-build-isolation --no-deps six==1.17.0
unpack six six-1.17.0.tar.gz

# The hook managers would install themselves into the repository around this folder.
npm install --loglevel error --ignore-scripts --prefix node c8@10.1.3 esbuild@0.24.2 husky@9.1.7 lefthook@1.10.1 \
    playwright-core@1.49.1 prettier@3.4.2 simple-git-hooks@2.11.1 tape@5.9.0 typescript@5.7.2 vite@6.0.7
unpack minimist "$(npm pack --silent minimist@1.2.8)"
# Jobs install these two from a warm cache, and find the project's own tools on PATH.
cd projects/minimist
npm pkg delete devDependencies scripts
npm install --loglevel error --cache ../../npm-cache --save-exact ms@2.1.3 semver@7.6.3
npm ci --loglevel error --cache ../../npm-cache
rm -r node_modules
# The cache goes by address.
npm config get registry >../../npm-registry
