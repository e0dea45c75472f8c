# shellcheck shell=bash
# The environment of every job, and the functions that `setup` and `before` can call.
set -euo pipefail
umask 022

postgres=(/usr/lib/postgresql/*/bin)
export PATH=/mnt/python/bin:/mnt/node/node_modules/.bin:/mnt/rust/bin:${postgres[-1]}:/usr/local/bin:/usr/bin:/usr/sbin:/bin
export HOME=/home/ci USER=ci LOGNAME=ci SHELL=/bin/bash LANG=C.UTF-8 TZ=UTC CI=true
# The night's date, as a scheduler passes it. Commits take it too, so that their ids repeat.
export TODAY=2026-03-1$NIGHT
export GIT_AUTHOR_DATE=${TODAY}T02:00:00Z GIT_COMMITTER_DATE=${TODAY}T02:00:00Z
# What stands for the registries.
export PIP_NO_INDEX=1 PIP_FIND_LINKS=/mnt/wheels PIP_DISABLE_PIP_VERSION_CHECK=1
export UV_OFFLINE=1 UV_FIND_LINKS=/mnt/wheels CARGO_NET_OFFLINE=true GOPROXY=off
export npm_config_offline=true npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false
# Go caches an index of a folder only once its files are two seconds old, which hangs on timing.
export GODEBUG=goindex=0
npm_config_registry=$(</mnt/npm-registry)
export npm_config_registry
export NODE_PATH=/mnt/node/node_modules PGHOST=127.0.0.1 PGDATABASE=postgres

commit() {
    git add -A
    git commit -q -m "${1:-Set the job up}"
}

ignore() {
    printf '%s\n' "$@" >>.gitignore
    commit "Ignore $*"
}

# Takes the project's name, and the job's script.
check_out() {
    cp -a "/mnt/projects/$1/." .
    printf '#!/usr/bin/env bash\nset -euo pipefail\n%s' "$2" >nightly.sh
    chmod +x nightly.sh
    printf '[user]\nname = CI\nemail = ci@example.com\n[init]\ndefaultBranch = main\n' >~/.gitconfig
    case $1 in
    six) printf '%s\n' __pycache__/ '*.egg-info/' .coverage ;;
    minimist) echo node_modules/ && cp -a /mnt/npm-cache ~/.npm ;;
    heck) echo /target ;;
    cjson) printf '%s\n' '*.o' '*.a' '*.so*' cJSON_test ;;
    esac >>.gitignore
    git init -q
    commit "Import $1"
}

add_origin() {
    git clone -q --bare . /srv/git/app.git
    git remote add origin git://127.0.0.1/app.git
    git fetch -q /srv/git/app.git main:refs/remotes/origin/main
    git branch -q -u origin/main
}

await() {
    until "$@" >/dev/null 2>&1; do sleep 0.05; done
}

serve_git() {
    git daemon --export-all --enable=receive-pack --listen=127.0.0.1 --base-path=/srv/git &
    await git ls-remote origin
}

# A server that is not the job's. Its data are out of the comparison, so a job dumps what it did.
serve_postgres() {
    [ -d /run/trial/pg ] || initdb --no-sync -A trust /run/trial/pg >/dev/null
    postgres -D /run/trial/pg -k '' -F &
    trap 'pg_ctl -s -D /run/trial/pg stop' EXIT
    await pg_isready
}

# A web server that is not the job's, with the files in /srv/www.
serve_files() {
    export MIRROR=http://localhost:8080
    python -m http.server -b 127.0.0.1 -d /srv/www 8080 2>/dev/null &
    await curl -fs "$MIRROR/"
}

# Takes a folder and a number: the log files of that many days, from 40 days ago backwards.
old_logs() {
    local day
    mkdir -p "$1"
    for day in $(seq "$2"); do
        echo "GET /page/$day 200" >"$1/app-$(date -d "$TODAY - $((39 + day)) days" +%F).log"
    done
    touch -d '40 days ago' "$1"/app-*.log
}

run_job() {
    local code=0
    "$@" || code=$?
    echo "$code" >/run/trial/exit-code
}
