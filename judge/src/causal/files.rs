//! Finds the files of an exported model, and checks that they are whole.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek};
use std::path::{Component, Path, PathBuf};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::hub;
use crate::JudgeError;

/// What a model needs beside its graph and weights.
pub(super) const COMPANIONS: [&str; 6] = [
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "chat_template.json",
    "config.json",
    "genai_config.json",
];
/// A larger graph holds its weights itself.
const LARGEST_GRAPH_WITH_EXTERNAL_DATA: u64 = 256 << 20;

pub(super) struct ModelFiles {
    pub graph: PathBuf,
    /// External data.
    weights: Vec<PathBuf>,
    /// `genai_config.json` and `config.json`, each null where it is missing.
    configs: [Value; 2],
}

impl ModelFiles {
    /// `source` is a folder, an `.onnx` file, or else a hub id.
    pub fn locate(source: &str) -> Result<Self, JudgeError> {
        let path = Path::new(source);
        let graph = if path.is_dir() {
            let mut names = Vec::new();
            list(path, "", 3, &mut names).map_err(|error| JudgeError::model(source, error))?;
            path.join(choose_graph(&names).map_err(|problem| JudgeError::model(source, problem))?)
        } else if path.exists() {
            path.to_owned()
        } else {
            let missing = "there is no such folder or file; a hub id looks like OWNER/NAME";
            hub::Id::parse(source).ok_or_else(|| JudgeError::model(source, missing))?.fetch()?
        };

        let weights =
            external_data(&graph)?.iter().map(|name| graph.with_file_name(name)).collect();
        let mut files = Self { graph, weights, configs: Default::default() };
        if let Some(missing) = files.weights.iter().find(|path| !path.is_file()) {
            let problem = format!("its weights, {}, are missing; copy them too", missing.display());
            return Err(JudgeError::model(files.graph.display(), problem));
        }
        files.configs = [files.json("genai_config.json")?, files.json("config.json")?];
        Ok(files)
    }

    /// Looks next to the graph and then one folder up, as for `onnx/model.onnx`.
    pub fn beside(&self, name: &str) -> Option<PathBuf> {
        let graph = std::path::absolute(&self.graph).ok()?;
        let mut places = graph.ancestors().skip(1).take(2).map(|folder| folder.join(name));
        places.find(|path| path.is_file())
    }

    /// Null where the file is missing.
    pub fn json(&self, name: &str) -> Result<Value, JudgeError> {
        let Some(path) = self.beside(name) else { return Ok(Value::Null) };
        let bytes = fs::read(&path).map_err(|error| JudgeError::model(path.display(), error))?;
        serde_json::from_str(&edward_core::text::decode(&bytes)).map_err(|error| {
            JudgeError::model(
                path.display(),
                format!("it is not JSON ({error}); download it again"),
            )
        })
    }

    /// The first of these numbers that the model's configuration gives.
    pub fn setting(&self, keys: &[&str]) -> Option<usize> {
        let [genai, config] = &self.configs;
        let sections =
            [&genai["model"]["decoder"], &genai["model"], config, &config["text_config"]];
        let found = keys.iter().find_map(|key| sections.iter().find_map(|part| part[key].as_u64()));
        found?.try_into().ok()
    }

    /// SHA-256 of the graph followed by its external data, in order of name.
    pub fn hash(&self) -> Result<String, JudgeError> {
        let mut hasher = Sha256::new();
        let mut chunk = vec![0; 1 << 20];
        for path in [&self.graph].into_iter().chain(&self.weights) {
            let unreadable = |error| JudgeError::model(path.display(), error);
            let mut file = File::open(path).map_err(unreadable)?;
            while let length @ 1.. = file.read(&mut chunk).map_err(unreadable)? {
                hasher.update(&chunk[..length]);
            }
        }
        Ok(hex::encode(hasher.finalize()))
    }
}

fn list(folder: &Path, prefix: &str, depth: u8, names: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
        if !entry.path().is_dir() {
            names.push(name);
        } else if depth > 1 {
            // A folder that cannot be read holds no model that could be.
            let _ = list(&entry.path(), &format!("{name}/"), depth - 1, names);
        }
    }
    Ok(())
}

/// Of the `.onnx` files nearest the top: the only one, or the one with the usual name.
pub(super) fn choose_graph(names: &[String]) -> Result<&str, String> {
    let depth = |name: &&str| name.matches('/').count();
    let mut graphs: Vec<_> =
        names.iter().map(String::as_str).filter(|name| name.ends_with(".onnx")).collect();
    let least = graphs.iter().map(depth).min().ok_or(
        "it holds no .onnx file; export the model with `optimum-cli export onnx`, or name an \
         export",
    )?;
    graphs.retain(|name| depth(name) == least);
    for usual in ["model.onnx", "decoder_model_merged.onnx", "decoder_model.onnx"] {
        if graphs.iter().any(|name| name.rsplit('/').next() == Some(usual)) {
            graphs.retain(|name| name.rsplit('/').next() == Some(usual));
        }
    }
    graphs.sort_unstable();
    match graphs[..] {
        [only] => Ok(only),
        _ => Err(format!("it holds several models; add one to the path: {}", graphs.join(", "))),
    }
}

/// The files that a graph keeps its weights in, relative to its folder.
pub(super) fn external_data(graph: &Path) -> Result<BTreeSet<String>, JudgeError> {
    /// In protobuf, the key `location` and the tag of its value.
    const LOCATION: &str = r"\x0a\x08location\x12";
    let unusable = |problem: &dyn ToString| JudgeError::model(graph.display(), problem.to_string());
    let size = check_whole(graph).map_err(|error| unusable(&error))?;
    let mut names = BTreeSet::new();
    if size > LARGEST_GRAPH_WITH_EXTERNAL_DATA {
        return Ok(names);
    }
    let bytes = fs::read(graph).map_err(|error| unusable(&error))?;
    for key in regex::bytes::Regex::new(LOCATION).expect("a valid pattern").find_iter(&bytes) {
        let mut rest = &bytes[key.end()..];
        let name = varint(&mut rest).ok().and_then(|length| rest.get(..length as usize));
        let Some(name) = name.and_then(|name| str::from_utf8(name).ok()) else { continue };
        if !stays_inside(name) {
            return Err(unusable(&format!("it names weights outside its folder, {name:?}")));
        }
        names.insert(name.to_owned());
    }
    Ok(names)
}

pub(super) fn stays_inside(path: &str) -> bool {
    Path::new(path)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// Walks the file's top-level protobuf fields, which must end where the file does. Gives its size.
fn check_whole(graph: &Path) -> io::Result<u64> {
    const GRAPH_FIELD: u64 = 7;
    let size = fs::metadata(graph)?.len();
    let truncated =
        || io::Error::other(format!("it is truncated, at {size} bytes; download it again"));
    let foreign = "it is not an ONNX model; if it is a Git LFS pointer, run `git lfs pull`";
    if size == 0 {
        return Err(truncated());
    }
    let mut file = BufReader::new(File::open(graph)?);
    let mut has_graph = false;
    while file.stream_position()? < size {
        let tag = varint(&mut file).map_err(|_| truncated())?;
        let number = varint(&mut file).map_err(|_| truncated())?;
        match tag & 7 {
            0 => {}
            2 if number <= size - file.stream_position()? => file.seek_relative(number as i64)?,
            2 => return Err(truncated()),
            _ => return Err(io::Error::other(foreign)),
        }
        has_graph |= tag >> 3 == GRAPH_FIELD;
    }
    if has_graph { Ok(size) } else { Err(io::Error::other(foreign)) }
}

fn varint(bytes: &mut impl Read) -> io::Result<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let mut byte = [0];
        bytes.read_exact(&mut byte)?;
        number |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            return Ok(number);
        }
    }
    Err(io::ErrorKind::InvalidData.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_graph_is_chosen_and_a_tie_is_an_error() {
        let choose = |names: &[&str]| {
            let names: Vec<_> = names.iter().map(|name| name.to_string()).collect();
            choose_graph(&names).map(str::to_owned)
        };
        assert_eq!(choose(&["phi.onnx", "phi.onnx.data", "old/model.onnx"]).unwrap(), "phi.onnx");
        assert_eq!(choose(&["onnx/model_q4.onnx", "onnx/model.onnx"]).unwrap(), "onnx/model.onnx");
        let tie = choose(&["gpu/a/model.onnx", "cpu/b/model.onnx"]).unwrap_err();
        assert!(tie.ends_with("cpu/b/model.onnx, gpu/a/model.onnx"), "{tie}");
        assert!(choose(&["model.safetensors"]).unwrap_err().contains("no .onnx file"));
    }

    #[test]
    fn a_damaged_model_is_explained() {
        for (content, expected) in [
            (&b""[..], "truncated"),
            (b"\x08\x09\x3a\xff\x01abc", "truncated, at 8 bytes"),
            (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
            (b"\x08\x09\x3a\x0f\x0a\x08location\x12\x03w.b", "w.b, are missing"),
            (b"\x08\x09\x3a\x10\x0a\x08location\x12\x04../w", "outside its folder"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join("model.onnx"), content).unwrap();
            let error = ModelFiles::locate(folder.path().to_str().unwrap()).err().unwrap();
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
}
