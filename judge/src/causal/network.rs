//! Runs the graph of a causal model, as optimum, transformers.js and onnxruntime-genai export it.

use half::{bf16, f16};
use ort::session::{Session, SessionInputValue};
use ort::value::{DynTensor, DynValue, Outlet, Tensor, TensorElementType};

use super::files::ModelFiles;
use crate::JudgeError;
use crate::runtime::{self, Gpu};

/// Tokens that have been run, with the keys and values that they left.
#[derive(Default)]
pub(super) struct Past {
    tokens: Vec<u32>,
    /// One for each cache input, in order.
    tensors: Vec<DynValue>,
}

impl Past {
    pub fn len(&self) -> usize {
        self.tokens.len()
    }
}

enum Role {
    Tokens,
    Mask,
    Positions,
    CachePositions,
    LogitsToKeep,
    UseCache,
    Cache { output: String, empty_shape: Vec<i64> },
}

struct Input {
    name: String,
    element: TensorElementType,
    role: Role,
}

pub(super) struct Network {
    session: Session,
    inputs: Vec<Input>,
    caches: bool,
}

impl Network {
    /// Also tells where it runs.
    pub fn load(files: &ModelFiles, require_gpu: bool) -> Result<(Self, String), JudgeError> {
        let unusable = |problem: String| JudgeError::model(files.graph.display(), problem);
        let load = |gpu| {
            let (mut builder, runs_on) = runtime::session_builder(gpu)?;
            let session = builder.commit_from_file(&files.graph).map_err(|error| {
                let problem =
                    format!("it does not load on {runs_on}; it may be truncated: {error}");
                runtime::cuda_fault(&error).unwrap_or_else(|| unusable(problem))
            })?;
            Ok::<_, JudgeError>((session, runs_on))
        };
        // The provider can load and the session still fail, for want of a device or of its memory.
        let (session, runs_on) = match require_gpu {
            true => load(Gpu::Required)?,
            false => load(Gpu::IfItLoads).or_else(|_| load(Gpu::Never))?,
        };

        let has_output = |name: &str| session.outputs().iter().any(|output| output.name() == name);
        let inputs: Result<Vec<_>, _> =
            session.inputs().iter().map(|outlet| Input::read(outlet, files)).collect();
        let not_causal = |problem: String| {
            unusable(format!("{problem}; export a causal language model, for text generation"))
        };
        if !has_output("logits") {
            let names: Vec<_> = session.outputs().iter().map(Outlet::name).take(4).collect();
            return Err(not_causal(format!(
                "it has no `logits` output, only {}",
                names.join(", ")
            )));
        }
        let inputs = inputs.map_err(not_causal)?;
        if !inputs.iter().any(|input| matches!(input.role, Role::Tokens)) {
            return Err(not_causal("it has no `input_ids` input".into()));
        }
        let mut presents = inputs.iter().filter_map(Input::present).peekable();
        let caches = presents.peek().is_some() && presents.all(has_output);
        drop(presents);
        Ok((Self { session, inputs, caches }, runs_on))
    }

    pub fn stop_caching(&mut self) {
        self.caches = false;
    }

    /// The logits after the last token. Only what follows `past` is run, if `tokens` start with it.
    pub fn run(&mut self, tokens: &[u32], past: &Past) -> Result<(Vec<f32>, Past), String> {
        let continues = tokens.len() > past.len() && tokens.starts_with(&past.tokens);
        let (known, cached) =
            if continues { (past.len(), &past.tensors[..]) } else { (0, &[][..]) };
        let mut cached = cached.iter();
        let mut feed: Vec<(&str, SessionInputValue)> = Vec::new();
        for input in &self.inputs {
            let value = match input.present().and_then(|_| cached.next()) {
                Some(tensor) => tensor.into(),
                None => {
                    input.value(&self.session, tokens, known).map_err(|e| e.to_string())?.into()
                }
            };
            feed.push((&input.name, value));
        }

        let mut outputs = self.session.run(feed).map_err(|error| error.to_string())?;
        let logits = last_row(outputs.get("logits").ok_or("it gave no logits")?)?;
        if !self.caches {
            return Ok((logits, Past::default()));
        }
        let presents = self.inputs.iter().filter_map(Input::present);
        let tensors = presents.map(|name| outputs.remove(name)).collect::<Option<_>>();
        Ok((logits, Past { tokens: tokens.to_vec(), tensors: tensors.ok_or("it gave no cache")? }))
    }
}

impl Input {
    fn read(outlet: &Outlet, files: &ModelFiles) -> Result<Self, String> {
        let name = outlet.name();
        let unknown = || format!("it has an input, `{name}`, that edward cannot fill");
        let (element, shape) =
            outlet.dtype().tensor_type().zip(outlet.dtype().tensor_shape()).ok_or_else(unknown)?;
        let role = match (name, name.strip_prefix("past_key_values"), &shape[..]) {
            ("input_ids", ..) => Role::Tokens,
            ("attention_mask", ..) => Role::Mask,
            ("position_ids", ..) => Role::Positions,
            ("cache_position", ..) => Role::CachePositions,
            ("num_logits_to_keep" | "logits_to_keep", ..) => Role::LogitsToKeep,
            ("use_cache_branch", ..) => Role::UseCache,
            (_, Some(layer), &[_, heads, _, width]) => {
                // An export may leave these two open, and give them in its configuration.
                let fixed = |size: i64, configured: Option<usize>| {
                    let size =
                        Some(size).filter(|size| *size > 0).or(configured.map(|size| size as i64));
                    size.ok_or(format!("neither it nor config.json gives the shape of `{name}`"))
                };
                let all_heads = files.setting(&["num_attention_heads"]);
                let heads = fixed(heads, files.setting(&["num_key_value_heads"]).or(all_heads))?;
                let share = || files.setting(&["hidden_size"])?.checked_div(all_heads?);
                let width = fixed(width, files.setting(&["head_size", "head_dim"]).or_else(share))?;
                Role::Cache {
                    output: format!("present{layer}"),
                    empty_shape: vec![1, heads, 0, width],
                }
            }
            _ => return Err(unknown()),
        };
        Ok(Self { name: name.to_owned(), element, role })
    }

    /// For a cache input, the output that continues it.
    fn present(&self) -> Option<&str> {
        match &self.role {
            Role::Cache { output, .. } => Some(output),
            _ => None,
        }
    }

    /// Its value when the first `known` tokens are cached; a cache itself is made empty.
    fn value(&self, session: &Session, tokens: &[u32], known: usize) -> ort::Result<DynValue> {
        let (all, fresh) = (tokens.len() as i64, (tokens.len() - known) as i64);
        let positions = || (known as i64..all).collect();
        let (shape, numbers): (Vec<i64>, Vec<i64>) = match &self.role {
            Role::Tokens => {
                (vec![1, fresh], tokens[known..].iter().map(|id| i64::from(*id)).collect())
            }
            Role::Mask => (vec![1, all], vec![1; tokens.len()]),
            Role::Positions => (vec![1, fresh], positions()),
            Role::CachePositions => (vec![fresh], positions()),
            Role::LogitsToKeep => (Vec::new(), vec![1]),
            Role::UseCache => return Ok(Tensor::from_array(([1], vec![known > 0]))?.into_dyn()),
            Role::Cache { empty_shape, .. } => {
                let empty = DynTensor::new(session.allocator(), self.element, empty_shape.clone());
                return Ok(empty?.into_dyn());
            }
        };
        Ok(if self.element == TensorElementType::Int32 {
            let numbers: Vec<_> = numbers.into_iter().map(|number| number as i32).collect();
            Tensor::from_array((shape, numbers))?.into_dyn()
        } else {
            Tensor::from_array((shape, numbers))?.into_dyn()
        })
    }
}

fn last_row(logits: &DynValue) -> Result<Vec<f32>, String> {
    fn widen<T: Copy + Into<f32>>(shape: &[i64], all: &[T]) -> Result<Vec<f32>, String> {
        match *shape {
            [1, _, width] | [1, width] if !all.is_empty() => {
                Ok(all[all.len() - width as usize..].iter().map(|logit| (*logit).into()).collect())
            }
            _ => Err(format!("its logits have the shape {shape:?}, not [1, tokens, vocabulary]")),
        }
    }
    let row = match logits.dtype().tensor_type() {
        Some(TensorElementType::Float16) => {
            logits.try_extract_tensor::<f16>().map(|(s, all)| widen(s, all))
        }
        Some(TensorElementType::Bfloat16) => {
            logits.try_extract_tensor::<bf16>().map(|(s, all)| widen(s, all))
        }
        _ => logits.try_extract_tensor::<f32>().map(|(s, all)| widen(s, all)),
    };
    row.map_err(|error| error.to_string())?
}
