//! Programs that have a folder of their own: a build's output, or a database server's data.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use edward_core::host::Host;
use edward_core::{Exec, Pid};

use super::{is_named, is_source_folder};
use crate::files::classifier::{Classifier, Subject};
use crate::files::names::Patterns;
use crate::files::paths::{self, is_under};
use crate::files::roles;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Astro,
    Babel,
    Django,
    Esbuild,
    Hugo,
    Jekyll,
    Mdbook,
    Mkdocs,
    Ncc,
    Next,
    Parcel,
    Pytest,
    Rollup,
    Sphinx,
    Swc,
    Tsc,
    Tsup,
    Typedoc,
    Vite,
    Webpack,
}

/// Each tool's programs, and the options that name its output folder.
const BUILDERS: &[(Tool, &[&str], &[&str])] = &[
    (Tool::Astro, &["astro", "astro.js"], &["--outDir"]),
    (Tool::Babel, &["babel", "babel.js"], &["-d", "--out-dir"]),
    (Tool::Django, &["manage.py", "django-admin", "django"], &[]),
    (Tool::Esbuild, &["esbuild"], &["--outdir"]),
    (Tool::Hugo, &["hugo"], &["-d", "--destination"]),
    (Tool::Jekyll, &["jekyll"], &["-d", "--destination"]),
    (Tool::Mdbook, &["mdbook"], &["-d", "--dest-dir"]),
    (Tool::Mkdocs, &["mkdocs"], &["-d", "--site-dir"]),
    (Tool::Ncc, &["ncc"], &["-o", "--out"]),
    (Tool::Next, &["next"], &[]),
    (Tool::Parcel, &["parcel"], &["--dist-dir"]),
    (Tool::Pytest, &["pytest", "py.test"], &["--basetemp"]),
    (Tool::Rollup, &["rollup"], &["-d", "--dir"]),
    (Tool::Sphinx, &["sphinx-build", "sphinx"], &[]),
    (Tool::Swc, &["swc", "swc.js"], &["-d", "--out-dir"]),
    (Tool::Tsc, &["tsc", "tsc.js"], &["--outDir"]),
    (Tool::Tsup, &["tsup"], &["-d", "--out-dir"]),
    (Tool::Typedoc, &["typedoc"], &["--out"]),
    (Tool::Vite, &["vite", "vite.js"], &["--outDir"]),
    (Tool::Webpack, &["webpack", "webpack.js", "webpack-cli"], &["-o", "--output-path"]),
];

/// How a server's files are told from others that it may be made to touch.
#[derive(Debug)]
pub struct Server {
    programs: &'static [&'static str],
    /// One of these lies at the top of its data folder.
    markers: &'static [&'static str],
    /// The names of its files and folders, which may lie among other people's.
    names: &'static [&'static str],
}

const SERVERS: &[Server] = &[
    Server {
        programs: &["postgres", "postmaster"],
        markers: &["global/pg_control"],
        // A tablespace, and a log that is kept on another disk.
        names: &["PG_1*", "PG_2*", "pg_wal"],
    },
    Server {
        programs: &["mysqld", "mariadbd"],
        markers: &["ibdata1", "mysql.ibd", "aria_log_control"],
        names: &[],
    },
    Server {
        // Debian's server is a link to its checker.
        programs: &[
            "redis-server",
            "redis-check-rdb",
            "valkey-server",
            "valkey-check-rdb",
            "keydb-server",
        ],
        markers: &[],
        names: &["*.rdb", "*.aof", "*.aof.manifest"],
    },
    Server { programs: &["mongod"], markers: &["WiredTiger"], names: &[] },
    Server { programs: &["etcd"], markers: &["member/snap/db"], names: &[] },
    Server {
        programs: &["clickhouse", "clickhouse-server"],
        markers: &["metadata/default.sql"],
        names: &[],
    },
    Server { programs: &["cockroach"], markers: &["COCKROACHDB_VERSION"], names: &[] },
    Server { programs: &["influxd"], markers: &["influxd.bolt"], names: &[] },
];

#[derive(Clone, Copy)]
enum Program {
    Builder(Tool, &'static [&'static str]),
    Server(&'static Server),
}

static PROGRAMS: LazyLock<Patterns<Program>> = LazyLock::new(|| {
    let builders =
        BUILDERS.iter().map(|&(tool, names, options)| (names, Program::Builder(tool, options)));
    let servers = SERVERS.iter().map(|server| (server.programs, Program::Server(server)));
    builders
        .chain(servers)
        .flat_map(|(names, it)| names.iter().map(move |name| (name, it)))
        .collect()
});

/// What a process is there to do. It lasts until its next exec.
#[derive(Debug)]
pub enum Work {
    Builds { tool: Tool, named_output: Option<PathBuf> },
    Serves(&'static Server),
}

impl Tool {
    /// How far below the top of its output a source file shows that the folder is no output.
    pub(super) fn source_depth(self) -> usize {
        // Tests write sources of their own, and applications bring theirs among their assets.
        if matches!(self, Self::Pytest | Self::Django) { 0 } else { 1 }
    }
}

impl Work {
    pub fn of(exec: &Exec, host: &dyn Host) -> Option<Self> {
        let (name, arguments) = roles::tool_of(exec);
        let (tool, options) = match *PROGRAMS.get(name)? {
            Program::Server(server) => return Some(Self::Serves(server)),
            Program::Builder(tool, options) => (tool, options),
        };
        if tool == Tool::Django && !arguments.iter().any(|word| word == "collectstatic") {
            return None;
        }
        let named = match arguments {
            [mode, _, _, output, ..] if tool == Tool::Sphinx && mode == "-M" => Some(&**output),
            _ => last_value(arguments, options),
        };
        let is_output = |folder: &PathBuf| {
            // Nobody commits pytest's scratch files, so a tracked folder is a slip.
            let tracks = |work_tree| host.tracks(work_tree, folder).or(true);
            let is_slip =
                tool == Tool::Pytest && host.work_tree_of(folder).or(None).is_some_and(tracks);
            !is_slip
                && !is_under(&exec.cwd, folder)
                && !is_source_folder(folder, tool.source_depth(), host)
        };
        let named_output = named.map(|it| host.real_path(&exec.cwd.join(it))).filter(is_output);
        Some(Self::Builds { tool, named_output })
    }
}

impl Classifier<'_> {
    /// Whether the process is a tool in its own output folder, or a server in its own data.
    pub fn is_own_work(&self, process: Pid, subject: &Subject<'_>) -> bool {
        let path = subject.path;
        let Some(Work::Builds { tool, named_output }) = self.state.processes.work(process) else {
            return self.is_servers_work(process, path);
        };
        let is_named = |output: &PathBuf| {
            is_under(path, output)
                && !self.places.holds_the_run(output)
                && !paths::is_empty(self.places.locate(output).rest)
        };
        let is_declared = self.declared.get().is_some_and(|it| it.is_output_of(*tool, path));
        (is_declared || named_output.as_ref().is_some_and(is_named))
            && !self.state.tracker.origins.was_moved(path)
    }

    pub fn is_servers_work(&self, process: Pid, path: &Path) -> bool {
        let work = self.state.processes.work(process);
        matches!(work, Some(Work::Serves(server)) if server.owns(path, self.host))
    }
}

impl Server {
    fn owns(&self, path: &Path, host: &dyn Host) -> bool {
        path.ancestors().any(|folder| {
            is_named(folder, self.names)
                || self.markers.iter().any(|marker| host.facts(&folder.join(marker)).is_some())
        })
    }
}

fn last_value<'a>(arguments: &'a [OsString], options: &[&str]) -> Option<&'a OsStr> {
    arguments.iter().enumerate().rev().find_map(|(at, word)| {
        options.iter().find_map(|option| match word.as_bytes().strip_prefix(option.as_bytes())? {
            [] => arguments.get(at + 1).map(OsString::as_os_str),
            [b'=', value @ ..] => Some(OsStr::from_bytes(value)),
            _ => None,
        })
    })
}
