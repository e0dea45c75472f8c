//! The built-in model's two linear layers, read from the ONNX file that ONNX Runtime would run.

use prost::Message;

use crate::Fault;

// The few fields of onnx.proto that lead to a graph's constants.
#[derive(Message)]
struct ModelProto {
    #[prost(message, optional, tag = "7")]
    graph: Option<GraphProto>,
}

#[derive(Message)]
struct GraphProto {
    #[prost(message, repeated, tag = "5")]
    initializer: Vec<TensorProto>,
}

#[derive(Message)]
struct TensorProto {
    #[prost(string, tag = "8")]
    name: String,
    /// Little-endian `f32`, row by row.
    #[prost(bytes = "vec", tag = "9")]
    raw_data: Vec<u8>,
}

/// What the model says of one step.
pub struct Scores {
    pub score: f32,
    /// A logit for each of `Fault::ALL`.
    pub faults: Vec<f32>,
}

struct Layer {
    /// One row for each feature, as wide as `biases`.
    weights: Vec<f32>,
    biases: Vec<f32>,
}

/// Computes the graph that `training/export.py` writes.
pub struct Weights {
    score: Layer,
    faults: Layer,
}

impl Weights {
    pub fn read(onnx: &[u8], features: usize) -> Result<Self, String> {
        let model = ModelProto::decode(onnx).map_err(|error| error.to_string())?;
        let constants = model.graph.unwrap_or_default().initializer;
        let table = |name: &str, length: usize| {
            let constant = constants.iter().find(|constant| constant.name == name);
            match constant.map(|constant| constant.raw_data.as_chunks()) {
                Some((numbers, [])) if numbers.len() == length => {
                    Ok(numbers.iter().copied().map(f32::from_le_bytes).collect())
                }
                _ => Err(format!("it has no `{name}` of {length} numbers")),
            }
        };
        let layer = |weights, biases, width| -> Result<Layer, String> {
            Ok(Layer { weights: table(weights, features * width)?, biases: table(biases, width)? })
        };
        Ok(Self {
            score: layer("weights", "bias", 1)?,
            faults: layer("fault_weights", "fault_biases", Fault::ALL.len())?,
        })
    }

    /// `present` are the features that are 1. All others are 0.
    pub fn scores(&self, present: &[usize]) -> Scores {
        let logit = self.score.apply(present)[0];
        Scores { score: 1.0 / (1.0 + (-logit).exp()), faults: self.faults.apply(present) }
    }
}

impl Layer {
    fn apply(&self, present: &[usize]) -> Vec<f32> {
        let width = self.biases.len();
        let output = |column: usize| {
            let weights = present.iter().map(|row| self.weights[row * width + column]);
            self.biases[column] + weights.sum::<f32>()
        };
        (0..width).map(output).collect()
    }
}
