//! Chooses what runs ONNX models: ONNX Runtime where its library is found, otherwise tract.

use std::env;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::OnceLock;

use ort::environment::{Environment, EnvironmentBuilder};
use ort::session::Session;
use ort::session::builder::{GraphOptimizationLevel, SessionBuilder};

use crate::JudgeError;

/// Names ONNX Runtime's shared library, or `none` to use tract whatever is installed.
const LIBRARY_VARIABLE: &str = "ORT_DYLIB_PATH";
/// Left to the dynamic loader's own search.
const LIBRARY_NAME: &str = "libonnxruntime.so.1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    OnnxRuntime,
    Tract,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gpu {
    Never,
    IfItLoads,
    Required,
}

/// Sets up `ort` for this process. Later calls give the first one's answer.
pub fn start() -> Result<Runtime, JudgeError> {
    chosen().map(|(runtime, _)| *runtime)
}

fn chosen() -> Result<&'static (Runtime, Environment), JudgeError> {
    static CHOSEN: OnceLock<Result<(Runtime, Environment), String>> = OnceLock::new();
    CHOSEN.get_or_init(choose).as_ref().map_err(|problem| JudgeError::Setup(problem.clone()))
}

/// Tries one library at most: after a failed `init_from`, ort takes a second one for a success.
fn choose() -> Result<(Runtime, Environment), String> {
    let library = match env::var_os(LIBRARY_VARIABLE).filter(|value| !value.is_empty()) {
        Some(value) if value == "none" => None,
        Some(value) => Some(load_named(value.into())?),
        None => ort::init_from(LIBRARY_NAME).ok(),
    };
    let (runtime, builder) = match library {
        Some(builder) => (Runtime::OnnxRuntime, builder),
        None => {
            ort::set_api(ort_tract::api());
            (Runtime::Tract, ort::init())
        }
    };
    let environment = builder.with_telemetry(false).build();
    Ok((runtime, environment.map_err(|error| format!("the ONNX runtime did not start: {error}"))?))
}

fn load_named(path: PathBuf) -> Result<EnvironmentBuilder, String> {
    // ort would look for a relative path beside the executable.
    let path = if path.exists() { std::path::absolute(&path).unwrap_or(path) } else { path };
    ort::init_from(&path).map_err(|error| {
        format!(
            "{LIBRARY_VARIABLE} does not name a usable ONNX Runtime: {error}. Point it at \
             libonnxruntime.so, or unset it"
        )
    })
}

/// A builder for one session, and where that session will run, such as `ONNX Runtime, CUDA`.
pub fn session_builder(gpu: Gpu) -> Result<(SessionBuilder, String), JudgeError> {
    let (runtime, environment) = chosen()?;
    let failed = |error: &dyn Display| JudgeError::Setup(error.to_string());
    let plain = || {
        let builder = Session::builder(environment).map_err(|error| failed(&error))?;
        builder.with_optimization_level(GraphOptimizationLevel::All).map_err(|error| failed(&error))
    };
    if *runtime == Runtime::Tract {
        if gpu == Gpu::Required {
            return Err(no_gpu("ONNX Runtime's library was not found"));
        }
        return Ok((plain()?, "tract, CPU".to_owned()));
    }
    if gpu != Gpu::Never {
        let cuda = ort::ep::CUDA::default().build().error_on_failure();
        match plain()?.with_execution_providers([cuda]) {
            Ok(builder) => return Ok((builder, "ONNX Runtime, CUDA".to_owned())),
            Err(error) if gpu == Gpu::Required => {
                return Err(no_gpu(&format!("the CUDA provider did not load: {error}")));
            }
            Err(error) => tracing::debug!("the CUDA provider did not load: {error}"),
        }
    }
    Ok((plain()?, "ONNX Runtime, CPU".to_owned()))
}

/// A session that fails to start because of CUDA, as without a device, is no fault of the model.
pub fn cuda_fault(error: &dyn Display) -> Option<JudgeError> {
    let message = error.to_string();
    // C++ signatures come before the cause, and source positions after it.
    let cause = message[message.find("CUDA failure")?..].split(" ;").next()?;
    Some(no_gpu(&format!("there was a {cause}")))
}

fn no_gpu(cause: &str) -> JudgeError {
    JudgeError::Setup(format!(
        "the policy requires a GPU, but {}. It takes an NVIDIA GPU, CUDA on the library path, and \
         {LIBRARY_VARIABLE} pointing at onnxruntime-gpu's libonnxruntime.so; or drop `require_gpu`",
        cause.trim_end().trim_end_matches('.')
    ))
}

#[cfg(test)]
mod tests {
    use super::cuda_fault;

    #[test]
    fn a_missing_device_is_told_from_a_bad_model() {
        let no_device = "cuda_call.cc:146 onnxruntime::CudaCall(ERRTYPE) [with bool THRW = true; \
            SUCCTYPE = cudaError] CUDA failure 100: no CUDA-capable device is detected ; GPU=-1 ; \
            line=390 ; expr=cudaSetDevice(info_.device_id); \n\n";
        let message = cuda_fault(&no_device).unwrap().to_string();
        let cause = "a GPU, but there was a CUDA failure 100: no CUDA-capable device is detected. ";
        assert!(message.contains(cause), "{message}");
        assert!(
            cuda_fault(&"Load model from model.onnx failed: Protobuf parsing failed.").is_none()
        );
    }
}
