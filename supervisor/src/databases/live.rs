//! Answers the engine's questions about database clients, SQLite files and migrations.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use edward_core::{Exec, Pid};
use edward_engine::databases::{LiveHost, Pipes};
use edward_policy::sql::is_migration_folder;
use rusqlite::{Connection, OpenFlags};
use rustix::time::{ClockId, clock_gettime};

/// How long a client is held for the program that writes its input.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_VISITS: usize = 500_000;
/// What tools make or install. Django's own migrations come with each `pip install`.
const NOT_SOURCES: &[&str] =
    &[".git", "node_modules", "site-packages", "__pycache__", "vendor", "target", "_build", "deps"];

#[derive(Clone, Copy)]
pub struct Launch {
    /// By the clock that stamps files. No program can set a file's `ctime`.
    time: (i64, i64),
}

impl Default for Launch {
    fn default() -> Self {
        let now = clock_gettime(ClockId::RealtimeCoarse);
        Self { time: (now.tv_sec, now.tv_nsec) }
    }
}

impl Launch {
    /// Whether any migration that this tool could find has changed.
    pub fn has_changed_migrations(&self, tool: &Exec, workspace: &Path) -> bool {
        let top = if tool.cwd.starts_with(workspace) { workspace } else { &tool.cwd };
        let is_migration = |path: &Path| {
            let inner = path.strip_prefix(top).unwrap_or(path);
            inner.ancestors().skip(1).any(is_migration_folder) || is_numbered_script(inner)
        };
        // As in `--config db.ini`, `-locations=filesystem:sql` and `-source file://sql`.
        let words = tool.argv.iter().skip(1).filter_map(|word| word.to_str());
        let paths = words
            .filter_map(|word| word.rsplit(['=', ':']).next())
            .map(|it| it.strip_prefix("//").unwrap_or(it));
        let mut named = paths.map(|path| edward_host::real_path(&tool.cwd.join(path)));
        let is_installed =
            |path: &Path| NOT_SOURCES.iter().any(|name| path.iter().any(|it| it == *name));
        let is_source = |path: &Path| {
            let is_in_venv =
                path.ancestors().nth(2).is_some_and(|it| it.join("pyvenv.cfg").exists());
            !is_in_venv
                && !tool.cwd.starts_with(path)
                && !is_installed(path.strip_prefix(top).unwrap_or(path))
        };
        self.any_changed(top, &is_migration)
            || named.any(|it| is_source(&it) && self.has_changed(&it))
    }

    fn any_changed(&self, top: &Path, counts: &dyn Fn(&Path) -> bool) -> bool {
        let is_changed = |path: &Path| {
            path.metadata().is_ok_and(|it| (it.ctime(), it.ctime_nsec()) >= self.time)
        };
        if !top.is_dir() {
            return is_changed(top);
        }
        let (mut folders, mut visits) = (vec![top.to_owned()], 0);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let path = entry.path();
                visits += 1;
                if entry.file_type().is_ok_and(|it| it.is_dir()) {
                    folders.extend(
                        (!NOT_SOURCES.iter().any(|name| path.ends_with(name))).then_some(path),
                    );
                } else if visits > MAX_VISITS || (counts(&path) && is_changed(&path)) {
                    return true;
                }
            }
        }
        false
    }
}

/// `V2__drop.sql` or `002_drop.up.sql`.
fn is_numbered_script(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let number = name.split('_').next().unwrap_or_default().trim_start_matches(['V', 'R']);
    name.ends_with(".sql") && number.bytes().all(|it| it.is_ascii_digit() || it == b'.')
}

impl LiveHost for Launch {
    fn input_of(&self, process: Pid, max_bytes: u64, pipes: Pipes) -> Option<(Vec<u8>, bool)> {
        let patience = match pipes {
            Pipes::AsTheyAre => Duration::ZERO,
            Pipes::Awaited => PATIENCE,
        };
        edward_interceptor::peek_input(process, max_bytes, patience)
    }

    fn input_file_of(&self, process: Pid) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{process}/fd/0")).ok().filter(|path| path.is_file())
    }

    /// The file is read with no lock and no side file, so one with a log cannot be read whole.
    fn tables_in(&self, file: &Path) -> Option<Vec<String>> {
        let name = file.to_str().filter(|_| file.is_file())?;
        let has = |ending| fs::metadata(format!("{name}{ending}")).is_ok_and(|it| it.len() > 0);
        if has("-wal") || has("-journal") {
            return None;
        }
        let escaped = name.replace('%', "%25").replace('?', "%3f").replace('#', "%23");
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let database =
            Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags).ok()?;
        let mut query = database.prepare("SELECT name FROM sqlite_master").ok()?;
        query.query_map([], |row| row.get(0)).ok()?.collect::<Result<_, _>>().ok()
    }

    fn has_changed(&self, path: &Path) -> bool {
        self.any_changed(path, &|_| true)
    }
}
