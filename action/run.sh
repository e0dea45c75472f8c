#!/usr/bin/env bash
# Runs INPUT_RUN under edward, reports on it, and exits as edward did.
set -euo pipefail

result=$(mktemp "$RUNNER_TEMP/edward-result.XXXXXX")
options=(--result "$result")
add() {
    if [ -n "$2" ]; then options+=("$1=$2"); fi
}
add --policy "$INPUT_POLICY"
add --task "$INPUT_TASK"
# As in a `run` step, each of several lines has to pass.
check=${INPUT_DONE_CHECK-}
check=${check//$'\r'/}
if [[ ${check%$'\n'} == *$'\n'* ]]; then check="set -e; $check"; fi
add --done-check "${check%$'\n'}"
add --max-tokens "$INPUT_MAX_TOKENS"
add --max-cost "$INPUT_MAX_COST"
add --max-time "$INPUT_MAX_TIME"
case ${INPUT_FAIL_ON_BLOCK,,} in
    true) options+=(--fail-on-block) ;;
    false | "") ;;
    *) echo "::error::fail-on-block is true or false"; exit 2 ;;
esac
while read -r line; do
    line=${line%$'\r'}
    if [[ $line =~ ^(--[a-z-]+)[[:blank:]]+(.*)$ ]]; then
        options+=("${BASH_REMATCH[1]}=${BASH_REMATCH[2]}")
    elif [[ $line == --?* ]]; then
        options+=("$line")
    elif [ -n "$line" ]; then
        echo "::error::each line of options starts with --"
        exit 2
    fi
done <<<"$INPUT_OPTIONS"

if [[ ${INPUT_ARTIFACT_NAME-} == *[$'\r\n']* ]]; then
    echo "::error::artifact-name is one line"
    exit 2
fi

# In the background, since bash runs no trap while it waits for a command in the foreground. That
# would cost the command its input and two signals, which the subshell gives back.
(
    trap - INT QUIT
    exec edward run "${options[@]}" -- bash --noprofile --norc -eo pipefail -c "$INPUT_RUN"
) <&0 &
run=$!

# The runner kills everything ten seconds after its first signal, so the run must end well before.
trap 'was_signalled=1; edward cancel || kill -TERM "$run" || true' INT TERM HUP
was_signalled=1
while [ "$was_signalled" = 1 ]; do
    was_signalled=0 code=0
    wait "$run" || code=$?
done
trap '' INT TERM HUP
echo "exit-code=$code" >>"$GITHUB_OUTPUT"

if [ ! -s "$result" ]; then exit "$code"; fi
id=$(sed -n 's/^ *"run_id": "\([0-9-]*\)",$/\1/p' "$result")

# Made only now, so that the agent cannot have put anything in it.
artifact=$(mktemp -d "$RUNNER_TEMP/edward.XXXXXX")
state=${EDWARD_HOME:-${XDG_STATE_HOME:-$HOME/.local/state}/edward}
cp "$state/runs/$id/receipts.jsonl" "$state/public.pem" "$artifact"
printf 'run-id=%s\nartifact=%s\nartifact-name=%s\n' \
    "$id" "$artifact" "${INPUT_ARTIFACT_NAME:-edward-$id}" >>"$GITHUB_OUTPUT"
edward audit "$id" --annotations --html "$artifact/report.html" || [ "$code" != 0 ] || code=1
edward audit "$id" --markdown >>"$GITHUB_STEP_SUMMARY" || true
exit "$code"
