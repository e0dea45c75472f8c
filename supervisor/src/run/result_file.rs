//! The file that `--result` names.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use edward_console::exit;
use edward_core::text;
use rustix::fs::Access;

pub enum ResultFile {
    /// Replaced by a rename, so that a symlink which the agent puts there is not followed.
    Path(PathBuf),
    /// A pipe, a terminal or an inherited descriptor.
    Stream(File),
}

impl ResultFile {
    /// Fails now, rather than after the run, where the file cannot be written.
    pub fn prepare(path: &Path) -> anyhow::Result<Self> {
        Self::check(path).map_err(|cause| {
            let path = text::path(path);
            exit::usage(format!(
                "cannot write --result {path}: {cause}; name a file in a folder that exists"
            ))
        })
    }

    pub fn write(self, result: &impl serde::Serialize) -> io::Result<()> {
        let mut json = serde_json::to_vec_pretty(result)?;
        json.push(b'\n');
        let path = match self {
            Self::Stream(mut stream) => return stream.write_all(&json),
            Self::Path(path) => path,
        };
        let folder = path.parent().unwrap_or(&path);
        if edward_host::real_path(folder) != folder {
            return Err(io::Error::other("its folder has become a symlink"));
        }
        fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        file.write_all(&json)?;
        file.persist(&path).map(drop).map_err(|failure| failure.error)
    }

    fn check(path: &Path) -> io::Result<Self> {
        let is_descriptor = ["/dev/fd", "/dev/stdout", "/dev/stderr", "/proc"]
            .iter()
            .any(|top| path.starts_with(top));
        if is_descriptor || path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return File::options().append(true).open(path).map(Self::Stream);
        }
        let path = edward_host::real_path(&std::path::absolute(path)?);
        rustix::fs::access(path.parent().unwrap_or(&path), Access::WRITE_OK)?;
        Ok(Self::Path(path))
    }

    /// Where the launch fails, an earlier run's result must not pass for this one's.
    pub fn clear(&self) {
        if let Self::Path(path) = self {
            let _ = fs::remove_file(path);
        }
    }
}
