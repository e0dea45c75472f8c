//! A policy's layers as they were read, for a helper process. By then a file may have changed, and
//! a pipe is empty.

use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::layer::Layer;
use super::{Policy, PolicyError, Trust, named};

#[derive(Serialize, Deserialize)]
pub struct Snapshot(Vec<SavedLayer>);

#[derive(Serialize, Deserialize)]
struct SavedLayer {
    name: String,
    /// `None` for a preset.
    path: Option<OsString>,
    trust: Trust,
    content: String,
}

impl Policy {
    pub fn snapshot(&self) -> Snapshot {
        let layers = self.layers.iter().map(|layer| SavedLayer {
            name: layer.name.clone(),
            path: layer.path.clone().map(Into::into),
            trust: layer.trust,
            content: layer.content.clone(),
        });
        Snapshot(layers.collect())
    }
}

impl Snapshot {
    pub fn load(&self, workspace: &Path) -> Result<Policy, PolicyError> {
        let read = |saved: &SavedLayer| {
            let name = Path::new(&saved.name);
            let Some(path) = &saved.path else { return named(name, workspace) };
            let mut layer =
                Layer::of_bytes(saved.content.as_bytes(), name, saved.trust, Some(workspace))?;
            layer.source.path = Some(path.into());
            Ok(layer)
        };
        let layer = |is_named| self.0.iter().find(|it| (it.trust == Trust::Named) == is_named);
        Policy::of_layers(layer(true).map(read).transpose()?, layer(false).map(read).transpose()?)
    }
}
