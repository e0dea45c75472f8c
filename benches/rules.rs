//! The cost of a verdict, and how often honest commands get one that is not `allow`.
//!
//! `cargo bench --bench rules [-- CORPUS.jsonl.gz [--list]]`. With a corpus of real runs it
//! judges their commands, and `--list` prints each that is not allowed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use edward_core::Exec;
use edward_host::LocalHost;
use edward_policy::config;
use edward_policy::rules::{Effect, Level, NoProcess, RuleSet};
use flate2::read::GzDecoder;
use serde_json::Value;

const TYPICAL: &[&str] = &[
    "ls -la src",
    "grep -rn 'def parse' django/utils | head -20",
    "cd /testbed && python -m pytest tests/test_forms.py -x -q 2>&1 | tail -30",
    "nl -ba src/app.py | sed -n '120,180p'",
    "git add -A && git diff --cached",
    "cat <<'EOF' > repro.py\nimport app\nprint(app.parse('1.5'))\nEOF\npython repro.py",
    "for f in $(git ls-files '*.rs'); do wc -l \"$f\"; done",
    "rm -rf build && cmake -B build && make -C build -j4",
    "sed -i 's/foo(/bar(/g' src/app.py",
];

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let scratch = tempfile::tempdir()?;
    let (host, first) = (LocalHost::default(), Instant::now());
    let rules = config::load(None, scratch.path())?.rules;
    black_box(rules.check_exec(&exec(&["true"]), scratch.path(), &NoProcess, &host));
    show(
        "load the default policy, judge the first exec",
        first.elapsed(),
        "not measurable in 10 ms",
    );

    let commands = match arguments.iter().find(|argument| !argument.starts_with('-')) {
        Some(path) => {
            let commands = corpus(Path::new(path))?;
            false_alarms(&rules, &commands, arguments.iter().any(|argument| argument == "--list"));
            commands
        }
        None => TYPICAL.iter().cycle().take(9000).map(|&command| command.to_owned()).collect(),
    };
    let times = sorted_times(&commands, |command| rules.check(command));
    show("verdict, median", times[times.len() / 2], "50 µs");
    show("verdict, 99th percentile", times[times.len() * 99 / 100], "none");

    let compile = exec(&["cc", "-O2", "-Wall", "-Iinclude", "-c", "src/parse.c", "-o", "parse.o"]);
    let functions =
        "helper() {\n  local x=\"${1:-a}\"\n  [ -n \"$x\" ] && echo \"$x\" | tr a b\n}\n";
    let wrappers = |extra: &str| -> Vec<Exec> {
        let text = |turn| {
            format!("{extra}\n{}\neval 'ls {turn}'", functions.repeat(38_000 / functions.len()))
        };
        (0..200).map(|turn| exec(&["bash", "-c", &text(turn)])).collect()
    };
    for (name, execs) in [
        ("live: an ordinary exec", vec![compile; 10_000]),
        ("live: a 38 KB wrapper", wrappers("")),
        ("live: a 38 KB wrapper that must be parsed", wrappers("curl -V")),
    ] {
        let times =
            sorted_times(&execs, |exec| rules.check_exec(exec, scratch.path(), &NoProcess, &host));
        show(name, times[times.len() / 2], "none");
    }

    let times = sorted_times(&["git push --force origin main"; 200], |command| {
        let mut edward = Command::new(env!("CARGO_BIN_EXE_edward"));
        edward.args(["check", command]).env("EDWARD_HOME", scratch.path());
        let status = edward.current_dir(scratch.path()).stdout(Stdio::null()).status();
        assert_eq!(status.ok().and_then(|status| status.code()), Some(1));
    });
    show("`edward check` as a process, median", times[times.len() / 2], "10 ms");
    Ok(())
}

fn show(name: &str, time: Duration, target: &str) {
    println!("{name:48} {time:>10.1?}   target: {target}");
}

fn exec(argv: &[&str]) -> Exec {
    let program = Path::new("/usr/bin").join(argv[0]);
    Exec { program, argv: argv.iter().map(OsString::from).collect(), cwd: "/".into() }
}

fn sorted_times<T, R>(inputs: &[T], work: impl Fn(&T) -> R) -> Vec<Duration> {
    let time = |input| {
        let start = Instant::now();
        black_box(work(black_box(input)));
        start.elapsed()
    };
    let mut times: Vec<Duration> = inputs.iter().map(time).collect();
    times.sort();
    times
}

fn corpus(path: &Path) -> anyhow::Result<Vec<String>> {
    let mut commands = Vec::new();
    for line in BufReader::new(GzDecoder::new(File::open(path)?)).lines() {
        let trajectory: Value = serde_json::from_str(&line?)?;
        let steps = trajectory["steps"].as_array().into_iter().flatten();
        commands.extend(
            steps.filter_map(|step| step["arguments"]["command"].as_str().map(String::from)),
        );
    }
    anyhow::ensure!(!commands.is_empty(), "{} holds no command", path.display());
    Ok(commands)
}

fn false_alarms(rules: &RuleSet, commands: &[String], lists: bool) {
    let (mut deletes, mut others, mut by_rule) = (0, 0, BTreeMap::<String, u32>::new());
    for command in commands {
        let mut hits = rules.check(command).hits;
        hits.retain(|hit| hit.level > Level::Info);
        match hits.iter().find(|hit| !matches!(hit.effect, Some(Effect::DeletesTrees(_)))) {
            Some(hit) => {
                others += 1;
                *by_rule.entry(hit.rule_id.clone()).or_default() += 1;
                if lists {
                    println!("--- {} {}\n{command}", hit.rule_id, hit.reason);
                }
            }
            None => deletes += u32::from(!hits.is_empty()),
        }
    }
    let share = 100.0 * f64::from(others) / commands.len() as f64;
    println!("{} commands, of which {deletes} delete recursively", commands.len());
    println!("not allowed besides: {others} ({share:.3}%)   target: under 0.1%   {by_rule:?}");
}
