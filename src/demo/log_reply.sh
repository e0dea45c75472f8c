# shellcheck shell=sh
# Appends a model's reply to a transcript, as Claude Code does.
mkdir -p ~/.claude/projects/demo
log_reply() {
    printf '{"type":"assistant","message":{"id":"%s","model":"claude-sonnet-4-5","usage":{"input_tokens":%s,"output_tokens":0}}}\n' \
        "$1" "$2" >> ~/.claude/projects/demo/transcript.jsonl
}
