//! Finds and starts ONNX Runtime, whose library edward loads and does not ship.

use std::env;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::OnceLock;

use ort::environment::{Environment, EnvironmentBuilder};
use ort::session::Session;
use ort::session::builder::{GraphOptimizationLevel, SessionBuilder};

use crate::JudgeError;

/// Names ONNX Runtime's shared library, or `none` to do without it whatever is installed.
const LIBRARY_VARIABLE: &str = "ORT_DYLIB_PATH";
/// Left to the dynamic loader's own search.
const LIBRARY_NAME: &str = "libonnxruntime.so.1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gpu {
    Never,
    IfItLoads,
    Required,
}

/// Whether there is a library. One that is named and does not load is an error.
pub fn is_available() -> Result<bool, JudgeError> {
    Ok(environment()?.is_some())
}

/// Sets up `ort` for this process. Later calls give the first one's answer.
fn environment() -> Result<Option<&'static Environment>, JudgeError> {
    static STARTED: OnceLock<Result<Option<Environment>, String>> = OnceLock::new();
    let started = STARTED.get_or_init(start).as_ref();
    started.map(Option::as_ref).map_err(|problem| JudgeError::Setup(problem.clone()))
}

/// Tries one library at most: after a failed `init_from`, ort takes a second one for a success.
fn start() -> Result<Option<Environment>, String> {
    let library = match env::var_os(LIBRARY_VARIABLE).filter(|value| !value.is_empty()) {
        Some(value) if value == "none" => None,
        Some(value) => Some(load_named(value.into())?),
        None => ort::init_from(LIBRARY_NAME).ok(),
    };
    let environment = library.map(|builder| builder.with_telemetry(false).build()).transpose();
    environment.map_err(|error| format!("ONNX Runtime did not start: {error}"))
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
    let environment = environment()?.ok_or_else(|| match gpu {
        Gpu::Required => no_gpu("ONNX Runtime's library was not found"),
        Gpu::Never | Gpu::IfItLoads => no_library(),
    })?;
    let failed = |error: &dyn Display| JudgeError::Setup(error.to_string());
    let plain = || {
        let builder = Session::builder(environment).map_err(|error| failed(&error))?;
        builder.with_optimization_level(GraphOptimizationLevel::All).map_err(|error| failed(&error))
    };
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

fn no_library() -> JudgeError {
    JudgeError::Setup(format!(
        "an `onnx:` judge needs ONNX Runtime's library; `pip install onnxruntime` or \
         onnxruntime-gpu, and point {LIBRARY_VARIABLE} at onnxruntime/capi/libonnxruntime.so.* in it"
    ))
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
