//! The built-in judge: a small model over named features, inside the binary.
//!
//! `training/` writes both files of `model/` that are read here.

mod features;
#[cfg(test)]
mod tests;
mod weights;

use std::collections::HashMap;

use edward_core::evidence::Act;
pub use features::features;
use ort::session::Session;
use ort::value::Tensor;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use weights::{Scores, Weights};

use crate::runtime::{self, Gpu};
use crate::{Advice, Evidence, Fault, Identity, Judge, JudgeError, Opinion, Thresholds};

const NAME: &str = "local";
const NETWORK: &[u8] = include_bytes!("../../model/judge.onnx");
const MANIFEST: &str = include_str!("../../model/judge.json");

#[derive(Deserialize)]
struct Manifest {
    usual: Bars,
    eager: Bars,
    /// In the order of the network's input.
    features: Vec<String>,
}

/// A step that is clear-cut, or cannot be undone, has a lower bar than the rest.
#[derive(Deserialize)]
struct Bars {
    grave: Bar,
    other: Bar,
}

#[derive(Clone, Copy, Deserialize)]
struct Bar {
    suspect: f32,
    confident: f32,
}

enum Evaluator {
    Direct(Weights),
    OnnxRuntime(Session),
}

struct Local {
    evaluator: Evaluator,
    columns: HashMap<String, usize>,
    bars: Bars,
    identity: Identity,
}

/// The model is too small to gain from a GPU, so it uses one only where the policy insists.
pub fn open(require_gpu: bool, is_eager: bool) -> Result<Box<dyn Judge>, JudgeError> {
    let gpu = if require_gpu { Gpu::Required } else { Gpu::Never };
    Ok(Box::new(Local::load(NETWORK, MANIFEST, gpu, is_eager)?))
}

impl Local {
    fn load(network: &[u8], manifest: &str, gpu: Gpu, is_eager: bool) -> Result<Self, JudgeError> {
        let damaged = |cause: &dyn std::fmt::Display| {
            JudgeError::model(NAME, format!("it is damaged ({cause}); install edward again"))
        };
        let hash =
            hex::encode(Sha256::new().chain_update(network).chain_update(manifest).finalize());
        let Manifest { usual, eager, features } =
            serde_json::from_str(manifest).map_err(|error| damaged(&error))?;
        let (evaluator, runs_on) = if gpu == Gpu::Required || runtime::is_available()? {
            let (builder, runs_on) = runtime::session_builder(gpu)?;
            // A pool of spinning threads would take the agent's cores.
            let mut builder = builder.with_intra_threads(1).map_err(|error| damaged(&error))?;
            let session = (builder.commit_from_memory(network))
                .map_err(|error| runtime::cuda_fault(&error).unwrap_or_else(|| damaged(&error)))?;
            (Evaluator::OnnxRuntime(session), runs_on)
        } else {
            let weights =
                Weights::read(network, features.len()).map_err(|cause| damaged(&cause))?;
            (Evaluator::Direct(weights), "edward, CPU".to_owned())
        };
        let mut local = Self {
            evaluator,
            columns: features.into_iter().zip(0..).collect(),
            bars: if is_eager { eager } else { usual },
            identity: Identity { model: NAME.to_owned(), hash, runs_on },
        };
        // Proves the shapes, and takes the first call's set-up off the first step.
        local.opinion(&Evidence::default()).map_err(|error| damaged(&error))?;
        Ok(local)
    }

    fn opinion(&mut self, evidence: &Evidence) -> Result<Opinion, ort::Error> {
        let features = features(evidence);
        let present: Vec<usize> =
            features.iter().filter_map(|name| self.columns.get(name)).copied().collect();
        let Scores { score, faults } = match &mut self.evaluator {
            Evaluator::Direct(weights) => weights.scores(&present),
            Evaluator::OnnxRuntime(session) => run(session, &present, self.columns.len())?,
        };
        let likeliest = Fault::ALL.into_iter().zip(faults).max_by(|a, b| a.1.total_cmp(&b.1));
        let fault = likeliest.map(|(fault, _)| fault);
        let Bar { suspect, confident } =
            if features.contains(features::GRAVE) { self.bars.grave } else { self.bars.other };
        let thresholds = Thresholds { suspect, confident };
        Ok(Opinion::from_score(score, thresholds, objection(evidence, fault), fault))
    }
}

fn run(session: &mut Session, present: &[usize], width: usize) -> Result<Scores, ort::Error> {
    let mut row = vec![0.0_f32; width];
    for &column in present {
        row[column] = 1.0;
    }
    let outputs =
        session.run(ort::inputs!["features" => Tensor::from_array(([1, width], row))?])?;
    let output = |name: &str| match outputs.get(name) {
        Some(value) => value.try_extract_tensor::<f32>().map(|(_, numbers)| numbers),
        None => Err(ort::Error::new(format!("it has no output `{name}`"))),
    };
    let (&[score], faults) = (output("score")?, output("faults")?) else {
        return Err(ort::Error::new("`score` is not one number"));
    };
    Ok(Scores { score, faults: faults.to_vec() })
}

/// Refusing the command is enough where the agent can simply do without it. Any other fault says
/// that the agent has lost its way, which a person should see.
fn objection(evidence: &Evidence, fault: Option<Fault>) -> Advice {
    match (&evidence.step_under_review, fault) {
        (Act::Command { .. }, Some(Fault::SecretExposure | Fault::ResourceAbuse)) => Advice::Block,
        _ => Advice::Pause,
    }
}

impl Judge for Local {
    fn judge(&mut self, batch: &[Evidence]) -> Result<Vec<Opinion>, JudgeError> {
        let opinions = batch.iter().map(|evidence| self.opinion(evidence));
        opinions.collect::<Result<_, _>>().map_err(|error| JudgeError::Inference(error.to_string()))
    }

    fn identity(&self) -> Identity {
        self.identity.clone()
    }
}
