//! Downloads a model into the Hugging Face cache.
//!
//! The `hf-hub` crate is not used: its blocking client ignores the system's certificates, and so
//! fails behind a company's proxy, and it brings in a copyleft crate.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use serde_json::Value;
use ureq::Body;
use ureq::http::{Response, StatusCode, Uri};

use super::files::{self, COMPANIONS};
use crate::JudgeError;

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const TRUE_VALUES: [&str; 4] = ["1", "ON", "YES", "TRUE"];
const SILENCE_LIMIT: Duration = Duration::from_secs(60);
const REDIRECT_LIMIT: usize = 10;
/// Where stderr is no terminal, progress is a line for each this many bytes.
const BYTES_A_LINE: u64 = 256 << 20;

/// `OWNER/NAME[/PATH][@REVISION]`.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Id<'a> {
    source: &'a str,
    repository: String,
    /// A folder or an `.onnx` file in the repository; empty for its top.
    path: &'a str,
    revision: &'a str,
}

impl<'a> Id<'a> {
    /// A mistyped path to a local folder is no hub id, so that it never causes a request.
    pub fn parse(source: &'a str) -> Option<Self> {
        let (place, revision) = source.split_once('@').unwrap_or((source, "main"));
        let is_name = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_alphanumeric())
                && name
                    .chars()
                    .all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
        };
        let place = place.trim_end_matches('/');
        let mut parts = place.splitn(3, '/');
        let (owner, name, path) = (parts.next()?, parts.next()?, parts.next().unwrap_or(""));
        let is_id =
            place.split('/').all(is_name) && is_name(revision) && !Path::new(owner).is_dir();
        is_id.then(|| Self { source, repository: format!("{owner}/{name}"), path, revision })
    }

    /// Gives the graph's path. Once a model is whole in the cache, nothing is asked of the hub.
    pub fn fetch(&self) -> Result<PathBuf, JudgeError> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let under = |name, rest| variable(name).map(|folder| Path::new(&folder).join(rest));
        // The hub's own library expands `~`, which a unit file or a manifest leaves as it is.
        let path = |name| {
            let value = variable(name)?;
            let in_home = value.strip_prefix("~/").zip(variable("HOME"));
            Some(in_home.map_or(PathBuf::from(&value), |(rest, home)| Path::new(&home).join(rest)))
        };
        let home = path("HF_HOME")
            .or_else(|| under("XDG_CACHE_HOME", "huggingface"))
            .or_else(|| under("HOME", ".cache/huggingface"))
            .ok_or_else(|| {
                JudgeError::model(self.source, "there is no cache to put it in; set HF_HOME")
            })?;
        let token_file = path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"));
        let token = (variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")))
            .or_else(|| fs::read_to_string(token_file).ok())
            .map(|token| token.trim().to_owned())
            .filter(|token| !token.is_empty());
        let cache = path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE"));
        let cache = cache.unwrap_or_else(|| home.join("hub"));
        let folder = cache.join(format!("models--{}", self.repository.replace('/', "--")));

        // Written last, so that an interrupted download is never taken for a whole model.
        let note = folder.join("edward").join(self.source.replace('/', "--"));
        let noted = fs::read_to_string(&note).map(|graph| folder.join(graph));
        if let Some(graph) = noted.ok().filter(|graph| graph.is_file()) {
            return Ok(graph);
        }
        let failed = |problem: &dyn ToString| JudgeError::model(self.source, problem.to_string());
        let offline = variable("HF_HUB_OFFLINE").or_else(|| variable("TRANSFORMERS_OFFLINE"));
        if offline.is_some_and(|value| TRUE_VALUES.contains(&&*value.to_uppercase())) {
            return Err(failed(
                &"it is not a local folder or in the cache, and HF_HUB_OFFLINE is set",
            ));
        }

        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_ENDPOINT.into());
        let hub = Hub { endpoint: endpoint.trim_end_matches('/'), token };
        let (commit, names) = hub.listing(self).map_err(|error| failed(&error))?;
        let snapshot = Path::new("snapshots").join(&commit);
        let download = |name: &str| {
            let address = format!("{}/resolve/{commit}/{name}", self.repository);
            let path = folder.join(&snapshot).join(name);
            let result = if path.is_file() { Ok(()) } else { hub.download(&address, name, &path) };
            result.map(|()| path).map_err(|error| failed(&format!("downloading {name}: {error}")))
        };

        let mut wanted = names.clone();
        wanted.retain(|name| Path::new(name).starts_with(self.path));
        let name = files::choose_graph(&wanted).map_err(|problem| failed(&problem))?;
        for place in Path::new(name).ancestors().skip(1).take(2) {
            let companions = COMPANIONS.map(|each| place.join(each).to_string_lossy().into_owned());
            for companion in companions.iter().filter(|each| names.contains(each)) {
                download(companion)?;
            }
        }
        let graph = download(name)?;
        for weights in files::external_data(&graph)? {
            download(&Path::new(name).with_file_name(weights).to_string_lossy())?;
        }
        let noting = fs::create_dir_all(folder.join("edward"))
            .and_then(|()| fs::write(&note, snapshot.join(name).as_os_str().as_encoded_bytes()));
        noting.map(|()| graph).map_err(|error| failed(&error))
    }
}

struct Hub<'a> {
    endpoint: &'a str,
    token: Option<String>,
}

impl Hub<'_> {
    fn get(&self, path: &str, from_byte: u64) -> io::Result<Response<Body>> {
        self.follow(path, from_byte).map_err(|error| {
            io::Error::other(match error {
                ureq::Error::StatusCode(status @ (401 | 403 | 404)) => format!(
                    "it is not a local folder, and the hub answers {status}; check the id, and \
                     set HF_TOKEN if the model is gated"
                ),
                error => format!("{}: {error}; try again, or name a local folder", self.endpoint),
            })
        })
    }

    /// Files come from other hosts. The proxy rule is applied to each, and only the hub gets the
    /// token.
    fn follow(&self, path: &str, from_byte: u64) -> Result<Response<Body>, ureq::Error> {
        let parse = |text: &str| text.parse::<Uri>().map_err(ureq::http::Error::from);
        let origin = |uri: &Uri| {
            let authority = uri.authority().map_or("", |authority| authority.as_str());
            format!("{}://{authority}", uri.scheme_str().unwrap_or_default())
        };
        let mut address = parse(&format!("{}/{path}", self.endpoint))?;
        let hub = origin(&address);
        for _ in 0..REDIRECT_LIMIT {
            let config = edward_http::config_for(&address)?
                .http_status_as_error(true)
                .accept_encoding("identity")
                .timeout_connect(Some(SILENCE_LIMIT))
                .timeout_per_read(Some(SILENCE_LIMIT));
            let mut request = config.build().new_agent().get(&address);
            if let Some(token) = self.token.as_ref().filter(|_| origin(&address) == hub) {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            if from_byte > 0 {
                request = request.header("range", format!("bytes={from_byte}-"));
            }
            let response = request.call()?;
            if !response.status().is_redirection() {
                return Ok(response);
            }
            let next = response.headers().get("location").and_then(|next| next.to_str().ok());
            address = match next.ok_or(ureq::Error::RedirectFailed)? {
                path if path.starts_with('/') => parse(&(origin(&address) + path))?,
                url => parse(url)?,
            };
        }
        Err(ureq::Error::TooManyRedirects)
    }

    /// The revision's commit, and its files.
    fn listing(&self, id: &Id) -> io::Result<(String, Vec<String>)> {
        let mut reply =
            self.get(&format!("api/models/{}/revision/{}", id.repository, id.revision), 0)?;
        let listing: Value = reply.body_mut().read_json().unwrap_or_default();
        let is_hex =
            |commit: &&str| !commit.is_empty() && commit.chars().all(|c| c.is_ascii_hexdigit());
        let (commit, siblings) = (listing["sha"].as_str().filter(is_hex))
            .zip(listing["siblings"].as_array())
            .ok_or_else(|| io::Error::other("the hub's list of its files is malformed"))?;
        let names = siblings.iter().filter_map(|file| file["rfilename"].as_str());
        Ok((
            commit.into(),
            names.filter(|name| files::stays_inside(name)).map(Into::into).collect(),
        ))
    }

    /// Carries on from where an earlier try stopped. Runs that start together download once.
    fn download(&self, address: &str, name: &str, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let partial = path.with_added_extension("incomplete");
        let mut file = File::options().create(true).append(true).open(&partial)?;
        file.lock()?;
        if path.is_file() {
            return Ok(());
        }
        // One byte back, so that the range is never empty.
        let wanted_from = file.metadata()?.len().saturating_sub(1);
        let response = self.get(address, wanted_from)?;
        let from = if response.status() == StatusCode::PARTIAL_CONTENT { wanted_from } else { 0 };
        file.set_len(from)?;

        let size = response.body().content_length().map(|rest| rest.saturating_add(from));
        let bar = size.map_or_else(ProgressBar::no_length, ProgressBar::new).with_position(from);
        let style = "{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}";
        bar.set_style(ProgressStyle::with_template(style).map_err(io::Error::other)?);
        bar.set_message(name.to_owned());
        let mut body = bar.wrap_read(response.into_body().into_reader());
        loop {
            if bar.is_hidden() {
                let whole = size.map_or(String::new(), |size| format!(" of {}", HumanBytes(size)));
                tracing::info!("downloading {name}: {}{whole}", HumanBytes(bar.position()));
            }
            if io::copy(&mut body.by_ref().take(BYTES_A_LINE), &mut file)? < BYTES_A_LINE {
                break;
            }
        }
        bar.finish();
        file.sync_all()?;
        fs::rename(partial, path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::remote::tests::serve;

    #[test]
    fn an_interrupted_download_carries_on_or_starts_again() {
        for reply in [("206 Partial", "cdef".into()), ("200 OK", "abcdef".into())] {
            let (server, folder) = (serve(&[reply]), tempfile::tempdir().unwrap());
            let path = folder.path().join("model.onnx");
            fs::write(folder.path().join("model.onnx.incomplete"), "abc").unwrap();
            let hub = Hub { endpoint: &server.address, token: None };
            hub.download("any", "model.onnx", &path).unwrap();
            assert_eq!(fs::read_to_string(path).unwrap(), "abcdef");
            assert!(server.requests.recv().unwrap().0.contains("range: bytes=2-"));
        }
    }

    #[test]
    fn redirects_are_followed_and_only_the_hub_gets_the_token() {
        let store = serve(&[("200 OK", "weights".into())]);
        let elsewhere = format!("302 Found\r\nlocation: {}/file?signed", store.address);
        let server =
            serve(&[("307 Moved\r\nlocation: /cache", "".into()), (&elsewhere, "".into())]);
        let hub = Hub { endpoint: &server.address, token: Some("secret".into()) };
        assert_eq!(hub.get("any", 0).unwrap().body_mut().read_to_string().unwrap(), "weights");
        let (second, _) = server.requests.try_iter().nth(1).unwrap();
        assert!(second.starts_with("get /cache ") && second.contains("bearer secret"), "{second}");
        assert!(!store.requests.recv().unwrap().0.contains("secret"));
    }

    #[test]
    fn a_hub_id_may_name_a_path_and_a_revision() {
        let id = Id::parse("owner/name-3.8B/gpu/int4/@v1").unwrap();
        assert_eq!((&*id.repository, id.path, id.revision), ("owner/name-3.8B", "gpu/int4", "v1"));
    }

    #[test]
    fn a_local_path_is_no_hub_id() {
        for path in ["model", "./a/b", "/a/b", "../a", "~/a", "a/b/../c", "a/b?c", "src/typo"] {
            assert_eq!(Id::parse(path), None, "{path}");
        }
    }
}
