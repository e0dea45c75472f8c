//! The files that one attempt sees in place of the workspace.
//!
//! With a mount namespace a copy is mounted over the workspace, so every path to it leads to the
//! copy. Without one the copy lies elsewhere, and paths are rewritten to lead there.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use edward_core::done::Files;
use edward_core::text;
use edward_interceptor::Mounts;

use super::copy::{Copier, copy_attributes};
use super::git;
use super::job::Job;
use super::relocation::Relocation;
use super::rewind::Rewind;
use super::scratch::{Scratch, has_room};

/// Past this an overlay is used, which costs nothing but is not quite a plain file system.
const QUICK_COPY_BYTES: u64 = 128 << 20;
/// A failure may be the overlay's, which for one cannot rename a folder in a user namespace.
const SECOND_TRY_COPY_BYTES: u64 = 2 << 30;
/// For the rerun that nobody asked for.
const MAX_UNASKED_COPY_BYTES: u64 = 4 << 30;

/// The mounts come first, so that they are taken down before the folder is removed.
pub struct View {
    mounts: Option<Mounts>,
    scratch: Scratch,
    pub relocation: Option<Relocation>,
    /// The files that differ from the workspace's, from its top.
    pub differing: Vec<PathBuf>,
    /// Paths in the project's own files were rewritten.
    pub is_rewritten: bool,
}

impl View {
    pub fn make(
        job: &Job,
        rewind: Option<&Rewind>,
        mounts: Option<Mounts>,
        copier: &Copier<'_>,
    ) -> Result<Self> {
        let workspace = Path::new(&job.workspace);
        // Cargo would take a build of the original files for a fresh build of the final ones.
        let cargo_target =
            cargo_target(job).filter(|_| job.files != Files::Final || mounts.is_none());
        let repository = git::repository_apart(workspace);
        let folders = [Some(workspace.to_owned()), cargo_target.clone(), repository];
        let folders = Vec::from_iter(folders.into_iter().flatten());
        let limit = if job.command.is_required() { u64::MAX } else { MAX_UNASKED_COPY_BYTES };
        let most = if job.is_second_try { SECOND_TRY_COPY_BYTES } else { QUICK_COPY_BYTES };
        let counted = if mounts.is_some() { most } else { limit };
        let bytes = folders.iter().map(|folder| copier.measure(folder, counted)).sum();
        let scratch = Scratch::make(&folders, bytes)?;
        let relocation =
            mounts.is_none().then(|| Relocation::new(&folders, cargo_target, &scratch.path));
        let mut view =
            Self { mounts, scratch, relocation, differing: Vec::new(), is_rewritten: false };

        let mut copies = Vec::new();
        for (index, folder) in folders.iter().enumerate() {
            let parts = view.scratch.path.join(index.to_string());
            let copy = view.relocation.as_ref().map_or(parts.join("view"), |it| it.path(folder));
            fs::create_dir_all(&copy)?;
            // An overlay would show a hidden file's other names as other files.
            if (bytes <= most && has_room(&copy, bytes))
                || !job.hidden.is_empty()
                || !view.overlay(folder, &parts, &copy)
            {
                let bytes = copier.measure(folder, limit);
                let name = text::path(folder);
                ensure!(bytes <= limit, "{name} is too large to copy unasked; use --done-check");
                ensure!(has_room(&copy, bytes), "no room for a copy of {name}; set TMPDIR");
                copier.copy(folder, &copy)?;
            }
            copies.push(copy);
        }
        if let Some(rewind) = rewind {
            view.differing = rewind.apply(job.files, &copies[0])?;
        }
        let copied = |path: PathBuf| {
            let mut pairs = folders.iter().zip(&copies);
            pairs.find_map(|(folder, copy)| Some(copy.join(path.strip_prefix(folder).ok()?)))
        };
        let own_folder = git::own_folder(workspace).and_then(copied);
        if let Some(folder) = &own_folder {
            // With no index that can be read, git sees the files as they are.
            let _ = git::overlook(folder, &view.differing);
        }
        if let Some(relocation) = &view.relocation {
            view.is_rewritten = relocation
                .settle(own_folder.as_deref(), job.is_verbatim)
                .context("cannot move the copy's paths")?;
        }
        if let Some(mounts) = &mut view.mounts {
            if let Ok(state) = copier.left_out.strip_prefix(workspace) {
                mounts.bind(copier.left_out, &copies[0].join(state))?;
            }
            for (copy, folder) in copies.iter().zip(&folders) {
                mounts.bind(copy, folder).context("cannot mount the copy")?;
            }
            // A second way to the same files would pass by the rules on their paths.
            mounts.cover(&view.scratch.path)?;
        }
        Ok(view)
    }

    /// False where the kernel or a file system refuses, or `folder` has mounts of its own.
    fn overlay(&mut self, folder: &Path, parts: &Path, target: &Path) -> bool {
        let Some(mounts) = self.mounts.as_mut().filter(|_| !holds_mounts(folder)) else {
            return false;
        };
        let (upper, work) = (parts.join("upper"), parts.join("work"));
        (fs::create_dir(&upper).and(fs::create_dir(&work)))
            .and_then(|()| copy_attributes(&folder.metadata()?, &upper))
            .and_then(|()| mounts.overlay([folder, &upper, &work], target))
            .is_ok()
    }
}

fn holds_mounts(folder: &Path) -> bool {
    let inside = format!(" {}/", folder.to_string_lossy().replace(' ', "\\040"));
    fs::read("/proc/self/mountinfo").is_ok_and(|it| String::from_utf8_lossy(&it).contains(&inside))
}

/// Cargo's build folder for the check, where that lies apart from the workspace.
fn cargo_target(job: &Job) -> Option<PathBuf> {
    let (workspace, here) = (Path::new(&job.workspace), Path::new(&job.command.folder));
    let configured = |folder: &Path| {
        let settings = fs::read_to_string(folder.join(".cargo/config.toml")).ok()?;
        let settings: toml::Table = settings.parse().ok()?;
        Some(folder.join(settings.get("build")?.get("target-dir")?.as_str()?))
    };
    here.ancestors().find(|folder| folder.join("Cargo.toml").exists())?;
    let home = variable(job, "HOME").map(PathBuf::from);
    let target = (variable(job, "CARGO_TARGET_DIR").map(|path| here.join(path)))
        .or_else(|| here.ancestors().chain(home.as_deref()).find_map(configured))
        .unwrap_or_else(|| here.join("target"));
    let is_apart = |it: &PathBuf| !it.starts_with(workspace) && !workspace.starts_with(it);
    target.canonicalize().ok().filter(is_apart)
}

/// As the check will have it.
pub fn variable(job: &Job, name: &str) -> Option<OsString> {
    match &job.command.environment {
        Some(entries) => entries
            .iter()
            .find_map(|entry| Some(entry.to_str()?.strip_prefix(name)?.strip_prefix('=')?.into())),
        None => std::env::var_os(name),
    }
}
