use super::*;

fn words(line: &str) -> Vec<OsString> {
    shlex::split(line).unwrap().into_iter().map(Into::into).collect()
}

fn agent(program: &str, line: &str) -> Option<&'static Profile> {
    Profile::of(&Exec { program: program.into(), argv: words(line), cwd: "/w".into() })
}

#[test]
fn agents_are_recognised_however_they_start() {
    for (program, line, expected) in [
        ("/n/claude-code/bin/claude.exe", "/n/.bin/claude -p x", Some("claude")),
        ("/n/claude-code/bin/claude.exe", "rg --version", None),
        ("/usr/bin/node", "node --no-warnings /n/.bin/codex exec", Some("codex")),
        ("/n/pi-coding-agent/dist/cli.js", "my-alias", Some("pi")),
        ("/usr/bin/python3.12", "python3.12 -m minisweagent -y", Some("mini-swe-agent")),
        ("/n/opencode.exe", "/n/opencode.exe run", Some("opencode")),
        ("/usr/bin/node", "node --max-old-space-size=9 /n/.bin/gemini -p x", Some("gemini")),
        ("/usr/bin/node", "node /n/pi-coding-agent/dist/bundle/cli.js", Some("pi")),
        ("/usr/bin/grep", "grep claude", None),
        ("/usr/bin/python3", "python3 train.py mini", None),
        ("/usr/bin/true", "", None),
    ] {
        assert_eq!(agent(program, line).map(|profile| profile.name), expected, "{line}");
    }
}

#[test]
fn the_prompt_is_found_among_options() {
    for (line, expected) in [
        ("claude -p 'fix it' --output-format json --allowedTools Bash Read", Some("fix it")),
        ("claude --model opus --verbose -p 'set a=1'", Some("set a=1")),
        ("claude -p '- first item'", Some("- first item")),
        ("claude --add-dir a b -- 'fix it'", Some("fix it")),
        ("claude -p", None),
        ("node /n/codex exec --json -s workspace-write 'fix it'", Some("fix it")),
        ("codex exec -", None),
        ("mini -m gpt -y -t 'fix it'", Some("fix it")),
        ("mini --task='fix it'", Some("fix it")),
        ("pi --provider p --mode json -p 'fix it'", Some("fix it")),
        ("gemini --yolo -m flash -p 'fix it'", Some("fix it")),
        ("gemini --yolo 'fix it'", Some("fix it")),
        ("opencode run --format json fix it", Some("fix it")),
    ] {
        let prompt = agent("/x", line).unwrap().prompt(&words(line));
        assert_eq!(prompt.as_deref(), expected, "{line}");
    }
}

#[test]
fn a_sandbox_of_its_own_is_noticed() {
    for (line, expected) in [
        ("codex exec -s workspace-write x", true),
        ("codex exec --sandbox=read-only x", true),
        ("codex exec -c 'sandbox_mode=\"workspace-write\"'", true),
        ("codex exec -s danger-full-access x", false),
        ("claude -p read-only", false),
    ] {
        assert_eq!(agent("/x", line).unwrap().own_sandbox(&words(line)), expected, "{line}");
    }
}

#[test]
fn wrappers_come_off_and_housekeeping_is_no_tool_call() {
    let claude = |word: &str| {
        format!("source s && {{ 'eval' '__cc_lib_x=1'; }} && eval {word} && pwd -P >| /tmp/c-cwd")
    };
    let codex = "X=1\n\nexec '/bin/bash' -c 'echo '\"'\"'a\nexec b'\"'\"''";
    let gemini = "shopt -u dotglob; _bgpids_file=/tmp/gemini-shell-x/bgpids.tmp\n(\n  \
        trap 'jobs -p > \"$_bgpids_file\"' EXIT\n(\nls\n)\n)\n__code=$?\nexit $__code";
    let setup = "/proc/self/exe --codex-run-as-process-setup 5 pipe /w /bin/bash /bin/bash -c";
    for (name, start, text, expected) in [
        ("claude", "bash -c", claude("ls < /dev/null"), Some("ls")),
        ("claude", "bash -c -l", claude("'a && eval \"b\"'"), Some("a && eval \"b\"")),
        ("claude", "bash -c", claude("'echo __cc_lib_'"), Some("echo __cc_lib_")),
        ("claude", "bash -c", "{ 'eval' '__cc_lib_x=1'; } && env".into(), None),
        ("codex", setup, codex.into(), Some("echo 'a\nexec b'")),
        ("codex", "bash -lc", "ls".into(), Some("ls")),
        ("codex", "bash -c", "set -e; . /h/.codex/shell_snapshots/x".into(), None),
        ("pi", "bash -o pipefail -c", "ls -l".into(), Some("ls -l")),
        ("gemini", "bash -c", gemini.into(), Some("(\nls\n)")),
        ("opencode", "git -c", "a=b".into(), None),
    ] {
        let argv = [words(start), vec![text.into()]].concat();
        let command = Profile::named(name).unwrap().tool_call(&argv);
        assert_eq!(command.as_deref(), expected, "{argv:?}");
    }
}

#[test]
fn churn_is_volatile_and_what_the_user_wrote_is_not() {
    for (path, expected) in [
        (".claude/projects/-w/1.jsonl", true),
        (".claude/projects/-w/1/subagents/agent-a.jsonl", true),
        (".codex/state_5.sqlite-wal", true),
        (".local/share/opencode/snapshot/a/objects/b", true),
        (".gemini/tmp/w/chats/session-1.jsonl", true),
        (".claude", false),
        (".claude/CLAUDE.md", false),
        (".claude/projects/-w", false),
        (".claude/projects/-w/memory/MEMORY.md", false),
        (".codex/skills/mine/data.sqlite", false),
        (".config/opencode/opencode.json", false),
        (".pi/agent/settings.json", false),
        (".gemini/tmp/w/memory/MEMORY.md", false),
    ] {
        let mut patterns = ALL.iter().flat_map(|agent| agent.volatile_paths);
        let is_volatile = patterns.any(|it| is_under_pattern(Path::new(path), Path::new(it)));
        assert_eq!(is_volatile, expected, "{path}");
    }
}

#[test]
fn a_transcript_that_is_switched_off_is_noticed() {
    for (line, value, expected) in [
        ("claude -p x --no-session-persistence", "", Some("--no-session-persistence")),
        ("claude -p x", "True", Some("CLAUDE_CODE_SKIP_PROMPT_HISTORY=True")),
        ("claude -p x", "0", None),
        ("claude -p -- --no-session-persistence", "", None),
        ("node /n/codex exec --ephemeral x", "", Some("--ephemeral")),
        ("pi --no-session -p x", "", Some("--no-session")),
        ("pi -p 'try --no-session'", "", None),
        ("mini -o /dev/null", "", Some("-o /dev/null")),
        ("mini --output=/dev/null", "", Some("--output /dev/null")),
        ("mini -o out.json", "", None),
        ("opencode run x", ":memory:", Some("OPENCODE_DB=:memory:")),
    ] {
        let transcript = &agent("/x", line).unwrap().transcript;
        let cause = transcript.switched_off_by(&words(line), |_| Some(value.to_owned()));
        assert_eq!(cause.as_deref(), expected, "{line}");
    }
}
