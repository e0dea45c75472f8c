//! A supervisor with no policy: it lists what the interceptor reports. The crate's tests drive it,
//! and the benchmark takes it as the least that interception can cost.
//!
//! `trace-calls [OPTION VALUE]… -- COMMAND…`
//!
//! | Option | |
//! |---|---|
//! | `--log FILE` | Where to list events. Without it nothing is listed |
//! | `--backend NAME` | Default `EDWARD_BACKEND`, else `auto` |
//! | `--root PATH`, `--hide PATH` | Turns the sandbox on, with this write root; hides a file |
//! | `--refuse TEXT`, `--perform TEXT` | Answers so where the event's line holds the text |
//! | `--pause TEXT` | Holds the call on another thread, through a pause of the tree |

use std::error::Error;
use std::fs::File;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, thread};

use edward_core::{Event, ExitStatus, Operation, Pid, Target, text};
use edward_interceptor::{Call, FloorChoice, Handler, Launch, LaunchError, Tree};

#[derive(Default)]
struct Lister {
    log: Option<File>,
    refuse: Option<String>,
    perform: Option<String>,
    pause: Option<String>,
    tree: Option<Tree>,
}

impl Lister {
    fn list(&mut self, line: impl FnOnce() -> String) -> String {
        let Some(log) = &mut self.log else { return String::new() };
        let line = line();
        let _ = log.write_all(format!("{line}\n").as_bytes());
        line
    }
}

impl Handler for Lister {
    fn process_seen(&mut self, process: Pid, parent: Option<Pid>) {
        self.list(|| format!("{process} seen {}", parent.unwrap_or(Pid(0))));
    }

    fn process_exited(&mut self, process: Pid, status: Option<ExitStatus>) {
        self.list(|| format!("{process} exited {status:?}"));
    }

    fn call(&mut self, event: Event, call: Call) {
        let line = self.list(|| format!("{} {}", event.process, describe(&event.operation)));
        let holds = |text: &Option<String>| text.as_ref().is_some_and(|text| line.contains(text));
        if holds(&self.refuse) {
            call.refuse(Some("trace-calls: refused".into()));
        } else if holds(&self.perform) {
            call.perform(&event.operation);
        } else if let Some(tree) = self.tree.clone().filter(|_| holds(&self.pause)) {
            thread::spawn(move || {
                tree.pause();
                thread::sleep(Duration::from_millis(100));
                tree.resume();
                call.allow();
            });
        } else {
            call.allow();
        }
    }
}

fn describe(operation: &Operation) -> String {
    let show = |target: &Target| match &target.via_symlink {
        Some(link) => format!("{} via {}", text::path(&target.path), text::path(link)),
        None => text::path(&target.path).to_string(),
    };
    match operation {
        Operation::Exec(exec) => {
            let (program, cwd) = (text::path(&exec.program), text::path(&exec.cwd));
            format!("exec {program} in {cwd} {:?}", exec.argv)
        }
        Operation::Create { target, kind } => format!("create {kind:?} {}", show(target)),
        Operation::Write { target, mode } => format!("write {mode:?} {}", show(target)),
        Operation::Remove { target } => format!("remove {}", show(target)),
        Operation::Rename { from, to, exchange } => {
            let replaces = if to.facts.is_some() { "over" } else { "to" };
            format!(
                "rename {} {} {}",
                show(from),
                if *exchange { "with" } else { replaces },
                show(to)
            )
        }
        Operation::Link { from, to } if from.facts.is_some_and(|facts| facts.links == 0) => {
            format!("link nameless as {}", show(to))
        }
        Operation::Link { from, to } => format!("link {} as {}", show(from), show(to)),
        Operation::SetAttribute { target, attribute } => {
            format!("set {attribute:?} {}", show(target))
        }
        Operation::ReachOutside { is_supervisor: true, .. } => "reach supervisor".into(),
        Operation::ReachOutside { process, .. } => format!("reach {process}"),
        Operation::Connect(connection) => format!("connect {connection}"),
        Operation::Read { target } => format!("read {}", target.path.display()),
        Operation::Unreadable => "unreadable".into(),
    }
}

fn run() -> Result<u8, Box<dyn Error>> {
    let mut launch = Launch { floor: FloorChoice::Off, ..Launch::default() };
    launch.backend = env::var("EDWARD_BACKEND").as_deref().unwrap_or("auto").parse()?;
    let mut lister = Lister::default();
    let mut arguments = env::args_os().skip(1);
    while let Some(option) = arguments.next().filter(|option| option != "--") {
        let value = arguments.next().and_then(|it| it.into_string().ok()).ok_or("no value")?;
        match option.to_str() {
            Some("--log") => lister.log = Some(File::create(value)?),
            Some("--backend") => launch.backend = value.parse()?,
            Some("--root") => launch.write_roots.push(value.into()),
            Some("--hide") => launch.hide.push(value.into()),
            Some("--refuse") => lister.refuse = Some(value),
            Some("--perform") => lister.perform = Some(value),
            Some("--pause") => lister.pause = Some(value),
            _ => return Err(format!("unknown option {option:?}").into()),
        }
    }
    if !launch.write_roots.is_empty() {
        launch.floor = FloorChoice::Auto;
    }
    launch.argv = arguments.collect();
    let prepared = edward_interceptor::start(launch)?.prepare()?;
    lister.tree = Some(prepared.tree());
    let ended = prepared.supervise(&mut lister)?;
    for (process, name) in &ended.leftovers {
        lister.list(|| format!("{process} leftover {name}"));
    }
    Ok(ended.status.shell_code() as u8)
}

fn main() -> ExitCode {
    ExitCode::from(run().unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "trace-calls: {error}");
        error.downcast_ref().map_or(2, LaunchError::exit_code)
    }))
}
