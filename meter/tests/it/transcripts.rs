//! Transcripts as the known agents write them.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use edward_core::observation::Observation;
use edward_meter::{GeminiTelemetry, Meter, Prices};
use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::TempDir;

const CLAUDE: &str = ".claude/projects/p/80667584-9aea-43f4-bade-ccfcad5a9e1b.jsonl";
const CODEX: &str = ".codex/sessions/2026/01/02/rollout-1.jsonl";
const OPENCODE: &str = ".local/share/opencode/opencode.db";
const LONG_AGO: &str = "2020-01-01T00:00:00.000Z";

struct World {
    home: TempDir,
    meter: Meter,
}

impl World {
    fn new() -> Self {
        let home = TempDir::with_prefix("meter ?#%").unwrap();
        Self { home, meter: Meter::new(Prices::built_in(), Path::new("/project")) }
    }

    /// The agent opens the file, which edward sees before it exists.
    fn open(&mut self, name: &str) -> PathBuf {
        let path = self.home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        self.meter.file_written(&path);
        path
    }

    fn append(&mut self, name: &str, text: impl AsRef<[u8]>) {
        let file = File::options().create(true).append(true).open(self.open(name));
        file.unwrap().write_all(text.as_ref()).unwrap();
    }

    /// Returns once the coarse clock that stamps files is past the present millisecond.
    fn let_clocks_tick(&self) {
        let (probe, later) = (self.home.path().join("clock"), now_ms() + 2);
        let stamp = || {
            fs::write(&probe, "tick").unwrap();
            jiff::Timestamp::try_from(probe.metadata().unwrap().modified().unwrap()).unwrap()
        };
        while stamp().as_millisecond() < later {}
    }

    #[track_caller]
    fn expect(&mut self, tokens: i64, tools: &[&str]) {
        let (mut counted, mut called) = (0, Vec::new());
        for observation in self.meter.poll() {
            match observation {
                Observation::Usage(usage) => counted += usage.tokens() as i64,
                Observation::UsageWithdrawn(usage) => counted -= usage.tokens() as i64,
                Observation::ToolCall { name, .. } => called.push(name),
                Observation::Polled { name, .. } => called.push(format!("waits by {name}")),
                Observation::Said { text } => called.push(format!("says {text}")),
                Observation::HandedOver => {}
                other => panic!("{other:?}"),
            }
        }
        assert_eq!((counted, called), (tokens, tools.iter().map(|&it| it.into()).collect()));
    }
}

fn now() -> String {
    jiff::Timestamp::now().to_string()
}

fn claude(time: &str, id: &str, tool: &str) -> String {
    let usage = json!({"input_tokens": 800, "cache_read_input_tokens": 200, "output_tokens": 50});
    let content = json!([{"type": "tool_use", "name": tool, "input": {"file_path": "a"}}]);
    let message = json!({"id": id, "model": "claude-opus-5", "content": content, "usage": usage});
    format!("{}\n", json!({"type": "assistant", "timestamp": time, "message": message}))
}

fn codex(kind: &str, payload: Value) -> String {
    format!("{}\n", json!({"timestamp": now(), "type": kind, "payload": payload}))
}

fn codex_usage(turns: u64) -> Value {
    json!({"input_tokens": 1000 * turns, "cached_input_tokens": 200 * turns, "output_tokens": 50 * turns})
}

fn codex_count(turns: u64) -> String {
    let info = json!({"total_token_usage": codex_usage(turns), "last_token_usage": codex_usage(1)});
    codex("event_msg", json!({"type": "token_count", "info": info}))
}

fn mini(turns: usize, at: f64) -> String {
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 50});
    let response = json!({"id": "same", "model": "gpt-4o", "usage": usage});
    let turn = json!({"role": "assistant", "extra": {"response": response, "timestamp": at}});
    let info = json!({"model_stats": {}});
    serde_json::to_string_pretty(&json!({"info": info, "messages": vec![turn; turns]})).unwrap()
}

#[test]
fn claude_counts_a_message_once_and_its_sub_agents_too() {
    let mut world = World::new();
    world.append(CLAUDE, claude(&now(), "a", "Read") + &claude(&now(), "a", "Bash"));
    world.expect(1050, &["Read"]);
    for agent in ["x", "y", "z"] {
        let name = format!("config/projects/p/s/subagents/agent-{agent}.jsonl");
        world.append(&name, claude(&now(), agent, "Grep"));
    }
    world.expect(3150, &["Grep"; 3]);
    world.expect(0, &[]);
    assert!(world.meter.is_transcript(&world.home.path().join(CLAUDE)));
}

#[test]
fn a_resumed_or_forked_session_s_past_is_not_this_run_s() {
    let mut world = World::new();
    world.append(CLAUDE, claude(LONG_AGO, "a", "Read") + &claude(&now(), "a", "Glob"));
    world.expect(1050, &["Glob"]);

    world.let_clocks_tick();
    world.meter = Meter::new(Prices::built_in(), Path::new("/project"));
    world.append(CLAUDE, claude(&now(), "b", "Edit"));
    world.expect(1050, &["Edit"]);
}

fn claude_compaction(context: u64) -> String {
    let line = json!({"type": "system", "subtype": "compact_boundary", "timestamp": now(),
        "compactMetadata": {"preTokens": context}});
    format!("{line}\n")
}

/// The total of so many `replies`, and of more input that no reply lists.
fn claude_total(since_ms: i64, replies: u64, unlisted: u64) -> String {
    let usage = json!({"inputTokens": 800 * replies + unlisted, "outputTokens": 50 * replies,
        "cacheReadInputTokens": 200 * replies});
    let models = json!({"claude-opus-5[1m]": usage});
    format!("{}\n", json!({"type": "cost-state", "startTime": since_ms, "modelUsage": models}))
}

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

#[test]
fn claude_s_compaction_counts_at_once_and_is_settled_by_its_total() {
    for spent in [0, 4000, 7000] {
        let (mut world, since) = (World::new(), now_ms());
        let helper = CLAUDE.replace(".jsonl", "/subagents/agent-x.jsonl");
        world.append(CLAUDE, claude(&now(), "a", "Bash") + &claude_compaction(5000));
        world.append(&helper, claude(&now(), "b", "Bash"));
        world.expect(2100 + 5000, &[]);

        let late = claude(&now(), "c", "Bash");
        world.append(CLAUDE, claude_total(since, 3, spent));
        world.expect(1050 + spent as i64 - 5000, &[]);
        world.append(&helper, late);
        world.expect(0, &[]);

        world.append(CLAUDE, claude(&now(), "d", "Bash") + &claude_total(since, 4, spent + 30));
        world.expect(1050 + 30, &[]);
    }
}

#[test]
fn claude_s_total_leaves_out_what_a_resumed_or_forked_session_began_with() {
    let fork = CLAUDE.replace("80667584", "90667584");
    let past = claude(LONG_AGO, "a", "Bash");
    let mut world = World::new();
    world.append(CLAUDE, past.clone() + &claude_total(1, 1, 9000));
    // The file must be older than the run, by the clock that stamps files.
    world.let_clocks_tick();
    world.meter = Meter::new(Prices::built_in(), Path::new("/project"));
    world.append(CLAUDE, claude(&now(), "b", "Bash") + &claude_total(1, 2, 9000 + 70));
    world.expect(1050 + 70, &[]);

    world.meter = Meter::new(Prices::built_in(), Path::new("/project"));
    world.append(&fork, past + &claude(&now(), "c", "Bash") + &claude_total(1, 3, 9070));
    world.expect(1050, &[]);

    let (mut world, since) = (World::new(), now_ms());
    let first = claude(&now(), "a", "Bash");
    world.append(CLAUDE, first.clone() + &claude_total(since, 1, 500));
    world.expect(1550, &[]);
    world.append(&fork, first + &claude(&now(), "b", "Bash") + &claude_total(since, 2, 500));
    world.expect(1050, &[]);
}

#[test]
fn a_change_of_agent_between_replies_is_marked() {
    let mut world = World::new();
    world
        .append(&CLAUDE.replace(".jsonl", "/subagents/agent-x.jsonl"), claude(&now(), "a", "Bash"));
    world.append(CLAUDE, claude(&now(), "b", "Bash") + &claude(&now(), "c", "Bash"));
    let marks: Vec<bool> =
        world.meter.poll().iter().map(|it| *it == Observation::HandedOver).collect();
    assert_eq!(marks, [false, true, false, false]);
}

#[test]
fn claude_s_iterations_count() {
    let mut world = World::new();
    let compaction = r#""iterations":[{"type":"compaction","input_tokens":7000}],"output_tokens""#;
    world.append(CLAUDE, claude(&now(), "a", "Bash").replace(r#""output_tokens""#, compaction));
    world.expect(8050, &[]);
}

#[test]
fn half_written_damaged_and_huge_lines_lose_nothing_else() {
    let mut world = World::new();
    let line = claude(&now(), "a", "Read");
    let (first, rest) = line.split_at(line.len() / 2);
    world.append(CLAUDE, first);
    world.expect(0, &[]);
    world.append(CLAUDE, rest.trim_end());
    world.expect(1050, &["Read"]);

    world.append(CLAUDE, b"\r\n\xff\x00 \"assistant\" {\n");
    world.append(CLAUDE, "x".repeat(9 << 20));
    world.expect(0, &[]);
    let cut_emoji = claude(&now(), "b", "Read").replace(r#":"a""#, r#":"\ud83d""#);
    world.append(CLAUDE, format!("x\n{cut_emoji}"));
    world.expect(1050, &["Read"]);
}

#[test]
fn a_rewritten_transcript_is_not_counted_again() {
    let mut world = World::new();
    let first = claude(&now(), "a", "Read");
    world.append(CLAUDE, &first);
    world.expect(1050, &["Read"]);
    world.let_clocks_tick();
    let draft = world.open("draft");
    fs::write(&draft, first + &claude(&now(), "b", "Grep")).unwrap();
    fs::rename(draft, world.open(CLAUDE)).unwrap();
    world.expect(1050, &["Grep"]);
}

#[test]
fn other_files_are_not_transcripts() {
    let mut world = World::new();
    world.append("projects/app/output.jsonl", claude(&now(), "a", "Read"));
    world.append("package.json", "{}");
    let fifo = world.open("pipe.json");
    assert!(std::process::Command::new("mkfifo").arg(fifo).status().unwrap().success());
    world.expect(0, &[]);
}

#[test]
fn codex_counts_in_both_of_its_forms() {
    let mut world = World::new();
    world.append(CODEX, codex("turn_context", json!({"model": "gpt-4o"})));
    world.append(CODEX, codex_count(7) + &codex_count(7));
    let [Observation::Usage(usage)] = world.meter.poll()[..] else { panic!("not one reply") };
    assert_eq!((usage.input, usage.cached_input, usage.cost_micro_usd), (800, 200, Some(2750)));

    let call = |name| json!({"type": "function_call", "name": name, "arguments": "{}"});
    for name in ["exec_command", "write_stdin", "view_image"] {
        world.append(CODEX, codex("response_item", call(name)));
    }
    world.append(CODEX, codex("token_usage_record", json!({"usage": codex_usage(1)})));
    world.append(CODEX, codex_count(8));
    world.expect(1050, &["waits by write_stdin", "view_image"]);
}

#[test]
fn codex_s_priority_tier_has_its_own_price() {
    let mut world = World::new();
    world.append(CODEX, codex("turn_context", json!({"model": "gpt-4o"})));
    let mut cost = |tier: &str| {
        let settings = json!({"service_tier": tier});
        let applied = json!({"type": "thread_settings_applied", "thread_settings": settings});
        world.append(CODEX, codex("event_msg", applied));
        world.append(CODEX, codex("token_usage_record", json!({"usage": codex_usage(1)})));
        let [Observation::Usage(usage)] = world.meter.poll()[..] else { panic!("not one reply") };
        usage.cost_micro_usd
    };
    assert_eq!([cost("priority"), cost("default")], [Some(4675), Some(2750)]);
}

#[test]
fn a_codex_sub_agent_s_copy_of_its_parent_counts_for_nothing() {
    for end in [json!(5), Value::Null] {
        let mut world = World::new();
        let header =
            json!({"id": "01b", "forked_from_id": "01a", "subagent_history_start_ordinal": end});
        let call = |name| json!({"type": "function_call", "name": name, "arguments": "{}"});
        let lines = [
            codex("session_meta", header),
            codex("session_meta", json!({"id": "01a"})),
            codex("turn_context", json!({"turn_id": "01a1", "model": "gpt-4o"})),
            codex("response_item", call("copied")),
            codex_count(1),
            codex("turn_context", json!({"turn_id": "01b1", "model": "gpt-4o"})),
            codex_count(1),
            codex("response_item", call("own")),
            codex_count(2),
        ];
        for (ordinal, line) in lines.iter().enumerate() {
            world.append(CODEX, format!("{{\"ordinal\":{ordinal},{}", &line[1..]));
        }
        world.expect(1050, &["own"]);
    }
}

#[test]
fn pi_counts_summaries_tools_and_sub_agents() {
    let usage = json!({"input": 800, "output": 50, "cacheRead": 200});
    let inner = json!({"role": "assistant", "responseId": "r", "timestamp": 7, "usage": usage});
    let details = json!({"results": [{"messages": [inner, {"role": "user"}]}]});
    let mut world = World::new();
    let mut add = |name: &str, mut line: Value, tokens| {
        line["timestamp"] = now().into();
        world.append(&format!(".pi/agent/sessions/p/{name}.jsonl"), format!("{line}\n"));
        world.expect(tokens, &[]);
    };
    add("1", json!({"type": "model_change", "modelId": "gpt-4o"}), 0);
    for kind in ["compaction", "branch_summary", "usage"] {
        add("1", json!({"type": kind, "usage": usage}), 1050);
    }
    add("1", json!({"type": "message", "message": {"role": "toolResult", "usage": usage}}), 1050);
    add(
        "1",
        json!({"type": "message", "message": {"role": "toolResult", "details": details}}),
        1050,
    );
    add("its own session", json!({"type": "message", "message": inner}), 0);
    assert_eq!(world.meter.take_warnings(), []);
}

#[test]
fn gemini_counts_a_message_and_a_call_once_and_estimates_a_compaction() {
    const CHAT: &str = ".gemini/tmp/p/chats/session-1.jsonl";
    let message = |time: &str, id: &str, tools: &[&str]| {
        let tokens = json!({"input": 1000, "cached": 200, "output": 30, "thoughts": 15, "tool": 5});
        let calls: Value =
            tools.iter().map(|it| json!({"id": it, "name": it, "args": {}})).collect();
        let line = json!({"id": id, "timestamp": time, "type": "gemini", "tokens": tokens,
            "model": "gemini-2.5-pro", "toolCalls": calls});
        format!("{line}\n")
    };
    let (mut world, time) = (World::new(), now());
    world.append(CHAT, message(LONG_AGO, "a", &["glob"]) + &message(&time, "b", &[]));
    world.append(CHAT, message(&time, "b", &["read_file"]).repeat(2));
    world.expect(1050, &["read_file"]);
    world.append(".gemini/tmp/p/chats/parent/child.jsonl", message(&now(), "c", &[]));
    world.expect(1050, &[]);

    let content = json!([{"text": "Got it. Thanks for the additional context!"}]);
    world.append(
        CHAT,
        json!({"timestamp": now(), "type": "gemini", "content": content}).to_string(),
    );
    world.expect(2 * 703, &[]);
    assert_eq!(world.meter.take_warnings(), []);
}

#[test]
fn geminis_side_calls_come_from_its_telemetry_which_replaces_estimates() {
    const CHAT: &str = ".gemini/tmp/p/chats/session-1.jsonl";
    let response = |role: &str| {
        let event = json!({"event.name": "gemini_cli.api_response", "role": role,
            "model": "gemini-2.5-pro", "input_token_count": 900, "cached_content_token_count": 200,
            "output_token_count": 70, "thoughts_token_count": 25, "tool_token_count": 5});
        format!("{:#}\n", json!({"attributes": event}))
    };
    let mut world = World::new();
    let telemetry = GeminiTelemetry::create(world.home.path()).unwrap();
    let path = telemetry.path().to_owned();
    let log = path.to_str().unwrap();
    world.meter = world.meter.with_gemini_telemetry(Some(telemetry));

    let metrics = format!("{:#}\n", json!({"scopeMetrics": ["x".repeat(9 << 20)]}));
    let records = metrics + &["main", "subagent", "utility_router"].map(response).concat();
    let (early, late) = records.split_at(records.len() - 2);
    world.append(log, early);
    world.expect(0, &[]);
    world.append(log, late);
    world.expect(1000, &[]);
    assert!(std::os::unix::fs::MetadataExt::blocks(&path.metadata().unwrap()) < 256);

    world.append(log, response("utility_compressor"));
    let content = json!([{"text": "Got it. Thanks for the additional context!"}]);
    let reply = json!({"timestamp": now(), "type": "gemini", "tokens": {"input": 100}});
    let summary = json!({"timestamp": now(), "type": "gemini", "content": content});
    world.expect(1000, &[]);
    world.append(CHAT, format!("{reply}\n{summary}\n"));
    world.expect(100 + 70, &[]);
    world.append(log, response("utility_compressor"));
    world.expect(1000 - 70, &[]);
    drop(world.meter);
    assert!(!path.exists());
}

#[test]
fn pi_is_read_under_any_name() {
    for name in [".pi/agent/sessions/p/1.jsonl", "chosen.jsonl"] {
        let mut world = World::new();
        let usage = json!({"input": 800, "output": 50, "cacheRead": 200, "cost": {"total": 0}});
        let content = json!([{"type": "toolCall", "name": "read", "arguments": {"path": "a"}}]);
        let message =
            json!({"role": "assistant", "content": content, "model": "m", "usage": usage});
        let line = json!({"type": "message", "timestamp": now(), "message": message});
        world.append(name, format!("{}\n{line}\n", json!({"type": "session", "version": 3})));
        world.expect(1050, &["read"]);
        assert_eq!(world.meter.take_warnings()[0].id, "METER-UNPRICED");
    }
}

#[test]
fn mini_is_followed_through_rewrites_and_restarts() {
    for name in ["last_mini_run.traj.json", "chosen.json"] {
        let mut world = World::new();
        let now = jiff::Timestamp::now().as_second() as f64 + 1.0;
        let mut save = |text: &str, tokens| {
            fs::write(world.open(name), text).unwrap();
            world.expect(tokens, &[]);
        };
        save(&mini(5, 1.0), 0);
        save("", 0);
        save(&mini(1, now), 1050);
        save(&mini(3, now)[..200], 0);
        save(&mini(3, now), 2100);
        save(&mini(1, now + 1.0), 1050);
        assert_eq!(world.meter.take_warnings(), []);
    }
}

#[test]
fn opencode_counts_this_run_s_sessions_alone() {
    let mut world = World::new();
    let database = Connection::open(world.open(OPENCODE)).unwrap();
    database
        .execute_batch(
            r#"PRAGMA journal_mode = WAL;
            CREATE TABLE session (id, directory, time_created);
            CREATE TABLE message (id, data);
            CREATE TABLE part (message_id, session_id, time_created, data);
            INSERT INTO session VALUES ('ours', '/project/sub', 1), ('theirs', '/project2', 1);
            INSERT INTO message VALUES ('m', '{"modelID": "gpt-4o"}');"#,
        )
        .unwrap();
    let add = |session: &str, at_ms: i64, part: &Value| {
        let values = (session, at_ms, part.to_string());
        database.execute("INSERT INTO part VALUES ('m', ?1, ?2, ?3)", values).unwrap();
    };
    let tokens = json!({"input": 800, "output": 30, "reasoning": 20, "cache": {"read": 200}});
    let finish = json!({"type": "step-finish", "tokens": tokens});
    let now = jiff::Timestamp::now().as_millisecond();
    add("ours", 5, &finish);
    add("theirs", now, &finish);
    add("ours", now, &json!({"type": "tool", "tool": "grep", "state": {"status": "pending"}}));
    add("ours", now, &finish);
    world.expect(1050, &[]);

    database.execute("UPDATE part SET data = replace(data, 'pending', 'running')", ()).unwrap();
    world.expect(0, &["grep"]);

    let message = r#"UPDATE message SET data = '{"modelID": "gpt-4o", "role": "assistant"}'"#;
    database.execute(message, ()).unwrap();
    add("ours", now, &json!({"type": "text", "text": "Do", "time": {"start": now}}));
    world.expect(0, &[]);
    let whole = json!({"type": "text", "text": "Done", "time": {"start": now, "end": now}});
    database
        .execute("UPDATE part SET data = ?1 WHERE data LIKE '%start%'", [whole.to_string()])
        .unwrap();
    world.expect(0, &["says Done"]);

    add("ours", now + 1, &finish);
    drop(database);
    world.expect(1050, &[]);
    let folder = world.home.path().join(OPENCODE).with_file_name("");
    assert_eq!(fs::read_dir(folder).unwrap().count(), 1, "reading left a side file");
}
