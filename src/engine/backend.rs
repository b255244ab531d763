//! llama.cpp's process-wide state: its initialisation, its log, and the hardware that it was built for.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, OnceLock};

use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_sys_2 as sys;

use claw_util::locked;

thread_local! {
    /// The log line collected so far. llama.cpp logs a line in several pieces.
    static LINE: RefCell<String> = RefCell::default();
    /// The first error logged during a loading step. It is the cause; later errors only report the failure upwards.
    static FIRST_ERROR: RefCell<Option<String>> = RefCell::default();
}

/// Path of the model that was loaded last, which is named in the message if llama.cpp aborts.
static MODEL: Mutex<Option<PathBuf>> = Mutex::new(None);

static ABORT_REPORTER: OnceLock<fn(&str)> = OnceLock::new();

/// Has `report` called with the failed assertion if llama.cpp aborts.
pub fn report_aborts_to(report: fn(&str)) {
    ABORT_REPORTER.get_or_init(|| report);
}

/// Starts llama.cpp on first use, with its log sent to `tracing`.
pub fn backend() -> &'static LlamaBackend {
    static BACKEND: LazyLock<LlamaBackend> = LazyLock::new(|| {
        // SAFETY: llama-cpp-2 wraps none of these calls. They only store a function, and these take no user data.
        unsafe {
            sys::llama_log_set(Some(log), std::ptr::null_mut());
            sys::mtmd_log_set(Some(log), std::ptr::null_mut());
            sys::ggml_set_abort_callback(Some(exit_on_abort));
        }
        #[cfg(feature = "portable")]
        load_backends();
        let backend = LlamaBackend::init().expect("only this function starts llama.cpp");
        super::kernels::install();
        backend
    });
    &BACKEND
}

/// Loads the kernel libraries from the folder beside the binary, and exits if none suits this CPU. With no kernels
/// loaded, llama.cpp would run any library in the working directory that has a kernel's name.
#[cfg(feature = "portable")]
fn load_backends() {
    use super::own_binary::{LIBRARIES, Program};
    let folder = Program::current().map(|program| program.folder().join(LIBRARIES));
    // llama-cpp-2 panics on a path that is not UTF-8.
    if let Some(folder) = folder.as_ref().ok().filter(|folder| folder.to_str().is_some()) {
        llama_cpp_2::llama_backend::load_backends_from_path(folder);
    }
    if !llama_cpp_2::list_llama_ggml_backend_devices().iter().any(|device| device.backend == "CPU") {
        eprintln!("error: the folder {LIBRARIES} beside claw has no kernels for this CPU; unpack the release again");
        std::process::exit(1);
    }
}

/// Runs a step of loading `model`. llama.cpp returns no reason for a failure, so that is taken from its log.
pub fn loading<T, E: ToString>(model: &Path, step: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    *locked(&MODEL) = Some(model.to_owned());
    FIRST_ERROR.take();
    step().map_err(|error| FIRST_ERROR.take().unwrap_or_else(|| error.to_string()))
}

/// Returns the hardware features that this build uses, with one line for each backend and each GPU.
pub fn features() -> Vec<String> {
    static REPORT: LazyLock<String> = LazyLock::new(|| {
        backend();
        // SAFETY: llama-cpp-2 has no wrapper. The text lives until the next call, and there is none.
        unsafe { CStr::from_ptr(sys::llama_print_system_info()) }.to_string_lossy().into_owned()
    });
    let gpus = super::devices::gpus().into_iter().map(|gpu| format!("{}: {}", gpu.name, gpu.description));
    by_back_end(&REPORT).into_iter().chain(gpus).collect()
}

/// Turns a report such as `CUDA : ARCHS = 900 | CPU : AVX = 1 | FMA = 1 | ` into one short line per backend.
fn by_back_end(report: &str) -> Vec<String> {
    let mut text = String::new();
    for entry in report.split_terminator(" | ") {
        let (back_end, feature) = entry.split_once(" : ").unzip();
        text.extend(back_end.map(|name| format!("\n{name}:")));
        let feature = feature.unwrap_or(entry);
        text += &format!(" {}", feature.strip_suffix(" = 1").unwrap_or(feature).replace(" = ", "="));
    }
    text.trim().lines().map(str::to_owned).collect()
}

unsafe extern "C" fn log(level: sys::ggml_log_level, text: *const c_char, _: *mut c_void) {
    // SAFETY: llama.cpp passes a C string that lives through this call.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    // llama.cpp may log during exit, when thread-local state is gone. Such a line is of no use, and is dropped.
    let _ = LINE.try_with(|line| {
        line.borrow_mut().push_str(&text);
        if text.ends_with('\n') {
            tracing::info!("{}", line.take().trim_end());
        }
    });
    if level == sys::GGML_LOG_LEVEL_ERROR {
        let without_function = text.split_once(": ").map_or(&*text, |(_, message)| message);
        let _ = FIRST_ERROR.try_with(|first| first.replace(first.take().or(Some(without_function.trim().into()))));
    }
}

/// Abort callback that prints an error and exits, which spares the user a core dump. llama.cpp validates a file's
/// values with assertions, and cannot continue after one fails.
unsafe extern "C" fn exit_on_abort(message: *const c_char) {
    // SAFETY: llama.cpp passes a C string that lives through this call.
    let message = unsafe { CStr::from_ptr(message) }.to_string_lossy();
    let check = message.split_once(": ").map_or(&*message, |(_place, check)| check);
    ABORT_REPORTER.get().inspect(|report| report(check));
    let model = locked(&MODEL).clone().unwrap_or("the model".into());
    eprintln!("error: llama.cpp cannot run {}: {check}; if the file is damaged, fetch it again", model.display());
    std::process::exit(1);
}

#[cfg(test)]
mod tests {
    #[test]
    fn features_are_listed_by_back_end() {
        let lines = super::by_back_end("CUDA : ARCHS = 900 | CPU : AVX = 1 | AVX512_VNNI = 1 | ");
        assert_eq!(lines, ["CUDA: ARCHS=900", "CPU: AVX AVX512_VNNI"]);
    }
}
