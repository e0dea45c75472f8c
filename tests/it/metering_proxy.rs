//! The metering proxy changes neither a request's host nor a known agent's environment, and a cost
//! budget holds on any model.

use std::process::Command;

use crate::support::{EDWARD, Outcome, Scratch};

const OPENAI: (&str, &str) = ("OPENAI_API_KEY", "sk-proj-made-up");
const ANTHROPIC: (&str, &str) = ("ANTHROPIC_API_KEY", "sk-ant-made-up");
const SHOW: &str = "env | grep -E '^(OPENAI|ANTHROPIC)_(BASE_URL|API_BASE)=' || true";

fn budgeted(scratch: &Scratch, variables: &[(&str, &str)], script: &str) -> Command {
    let mut edward = scratch.command(EDWARD);
    edward.envs(variables.iter().copied());
    edward.args(["run", "--max-cost", "1", "--", "bash", "-c", script]);
    edward
}

/// The base URLs that `script` shows. Nothing is sent anywhere.
fn shown(scratch: &Scratch, variables: &[(&str, &str)], script: &str) -> Outcome {
    Outcome::of(&mut budgeted(scratch, variables, script)).exits(0)
}

#[test]
fn only_the_one_vendor_in_use_is_redirected() {
    let scratch = Scratch::new();
    scratch.write(".env.example", "OPENAI_BASE_URL=https://gateway.test\n");
    scratch.write(".env", "# OPENAI_BASE_URL=https://gateway.test\n");
    let stdout = shown(&scratch, &[OPENAI], SHOW).stdout;
    assert!(stdout.starts_with("OPENAI_BASE_URL=http://127.0.0.1:"), "{stdout}");
    assert_eq!(stdout.lines().count(), 1, "{stdout}");
    assert_eq!(shown(&scratch, &[], SHOW).says("cannot be measured").stdout, "");
}

#[test]
fn azure_keeps_its_key() {
    let azure =
        [("AZURE_OPENAI_ENDPOINT", "https://a.test"), ("AZURE_OPENAI_API_KEY", "a"), OPENAI];
    assert_eq!(shown(&Scratch::new(), &azure[..2], SHOW).stdout, "");
    assert_eq!(shown(&Scratch::new(), &azure, SHOW).says("AZURE_OPENAI").stdout, "");
}

#[test]
fn a_base_url_that_the_project_sets_later_is_not_overridden() {
    for (file, text) in [
        ("backend/.env", "\u{feff}export OPENAI_BASE_URL = \"https://gateway.test\"\r\n"),
        ("deploy/a/prod.env", "AZURE_OPENAI_ENDPOINT=${HOST}\n"),
        ("job.sh", ": \"${OPENAI_BASE_URL:=https://gateway.test}\"\n"),
        ("job.sh", "[ -n \"$OPENAI_BASE_URL\" ] || . ./settings\n"),
        ("Makefile", "export OPENAI_BASE_URL ?= $(GATEWAY)\n"),
        ("src/app/llm/client.py", "url = os.getenv('OPENAI_BASE_URL') or config['base_url']\n"),
        ("lib/a.ts", "const url = process.env.OPENAI_BASE_URL\n    ?? settings.url\n"),
        ("a.py", "getenv('OPENAI_BASE_URL', 'https://api.openai.com/v1.gateway.test')\n"),
    ] {
        let scratch = Scratch::new();
        scratch.write("job.sh", "");
        scratch.write(file, text);
        assert_eq!(shown(&scratch, &[OPENAI], &format!("sh job.sh; {SHOW}")).says(file).stdout, "");
    }
}

#[test]
fn a_settings_file_outside_the_workspace_is_not_overridden() {
    for file in [".config/app/.env", ".app/.env", ".env", "deploy/keys/prod.env"] {
        let scratch = Scratch::new();
        scratch.write("app/main.py", "load_dotenv(expanduser('~/deploy/keys/prod.env'))\n");
        scratch.write(scratch.home.join(file), "OPENAI_BASE_URL=https://gateway.test\n");
        assert_eq!(shown(&scratch, &[OPENAI], SHOW).says(file).stdout, "");
    }
}

#[test]
fn code_with_no_other_host_to_fall_back_on_is_metered() {
    let scratch = Scratch::new();
    scratch.write("a.py", "os.getenv('OPENAI_BASE_URL', 'https://api.openai.com/v1')\n");
    scratch.write("b.py", "url = os.environ[\"OPENAI_BASE_URL\"] + path\n");
    scratch.write("c.sh", "curl \"$OPENAI_BASE_URL/models\" \"${OPENAI_BASE_URL}\"\n");
    scratch.write("README.md", "Set OPENAI_BASE_URL=https://gateway.test if you have one.\n");
    assert!(shown(&scratch, &[OPENAI], SHOW).stdout.contains("=http://127.0.0.1:"));
}

#[test]
fn an_agent_that_a_script_runs_as_its_arguments_is_foreseen() {
    let scratch = Scratch::new();
    scratch.write("job.sh", "exec \"$@\"\n");
    scratch.shell(&format!("cat > claude << 'END'\n#!/bin/sh\n{SHOW}\nEND\nchmod +x claude"));
    let mut edward = scratch.command(EDWARD);
    edward.env("ANTHROPIC_BASE_URL", "https://gateway.test");
    edward.args(["run", "--max-cost", "1", "--", "sh", "job.sh", "./claude", "-p", "fix"]);
    assert_eq!(Outcome::of(&mut edward).stdout, "ANTHROPIC_BASE_URL=https://gateway.test\n");
}

#[test]
fn a_script_s_own_requests_beside_a_known_agent_are_said_to_be_missed() {
    let scratch = Scratch::new();
    scratch.write("triage.py", "from openai import OpenAI\n");
    scratch.write("format.py", "import json\n");
    let beside = |script| shown(&scratch, &[OPENAI], &format!("true || claude -p x; cat {script}"));
    beside("triage.py").says("triage.py makes itself");
    assert!(!beside("format.py").stderr.contains("makes itself"));
}

#[test]
fn a_known_agent_behind_a_wrapper_gets_the_environment_as_it_was() {
    let scratch = Scratch::new();
    for name in ["bin/claude", "bin/npx", "bin/make"] {
        scratch.write(name, format!("#!/bin/sh\n{SHOW}\n"));
    }
    scratch.write("ci/outer.sh", "sh \"$(dirname \"$0\")/inner.sh\"\n");
    scratch.write("ci/inner.sh", "cd . && timeout 60 bin/claude -p fix\n");
    scratch.shell("chmod +x bin/*");
    let gateway = ("ANTHROPIC_BASE_URL", "https://gateway.test");
    for script in ["bin/claude -p fix", "sh ci/outer.sh", "bin/npx -y @anthropic-ai/claude-code@2"]
    {
        assert_eq!(shown(&scratch, &[ANTHROPIC], script).stdout, "", "{script}");
        let stdout = shown(&scratch, &[gateway], script).stdout;
        assert_eq!(stdout, "ANTHROPIC_BASE_URL=https://gateway.test\n", "{script}");
    }

    let path = format!("{}:/usr/bin:/bin", scratch.path("bin").display());
    let installed = shown(&scratch, &[ANTHROPIC, ("PATH", &path)], "make nightly");
    assert_eq!(installed.says("may start claude").stdout, "");
    scratch.write(scratch.home.join(".local/bin/opencode"), "");
    assert_eq!(shown(&scratch, &[OPENAI], SHOW).says("may start opencode").stdout, "");
    scratch.write("requirements.txt", "claude-agent-sdk==1.0\n");
    assert_eq!(shown(&scratch, &[ANTHROPIC], SHOW).says("claude-agent-sdk").stdout, "");
}

#[test]
fn a_container_is_not_handed_this_machine_s_loopback() {
    let scratch = Scratch::new();
    scratch.write("docker", SHOW);
    let gateway = ("OPENAI_BASE_URL", "https://gateway.test");
    let outcome = shown(&scratch, &[gateway], "sh ./docker run -e OPENAI_BASE_URL image");
    assert_eq!(outcome.says("docker").stdout, "OPENAI_BASE_URL=https://gateway.test\n");
}

#[test]
fn a_model_with_no_price_is_stopped_by_a_cost_budget() {
    let scratch = Scratch::new();
    let usage = r#"{"input_tokens":50000,"output_tokens":1000}"#;
    let line = format!(r#"{{"type":"assistant","message":{{"model":"gpt-99","usage":{usage}}}}}"#);
    let script = format!(
        "mkdir -p ~/.claude/projects/p; echo '{line}' > ~/.claude/projects/p/a.jsonl; touch next; true"
    );
    let outcome = Outcome::of(&mut budgeted(&scratch, &[("CI", "1")], &script)).exits(75);
    outcome.says("\"gpt-99\", so it counts at the highest price of openai");
    assert!(!scratch.exists("next"));
}

#[test]
#[ignore = "needs python3 and openssl; run by cargo xtask suite"]
fn the_vendor_is_reached_through_a_company_s_proxy_and_authority() {
    for authority in ["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"] {
        let scratch = Scratch::new();
        scratch.shell(
            "req() { name=$1; shift; openssl req -x509 -newkey ec -nodes -subj /CN=$name \
                 -pkeyopt ec_paramgen_curve:P-256 -keyout $name.key -out $name.crt \"$@\"; }
             req ca; req server -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE \
                 -addext subjectAltName=DNS:api.anthropic.com",
        );
        let mut python = scratch.command("python3");
        python.args(["-c", include_str!("../company_proxy.py"), EDWARD, authority]);
        let outcome = Outcome::of(python.env(ANTHROPIC.0, ANTHROPIC.1)).exits(0);
        let expected = "200 /v1/messages\n200 /v1/messages\n403\n";
        assert_eq!(outcome.stdout, expected, "{outcome:?}");
        assert_eq!(outcome.stderr.matches("managed settings").count(), 1, "{outcome:?}");
        assert_eq!(scratch.edward(&["ps", "--all", "--json"]).json()[0]["tokens"], 14);
    }
}
