//! Hooks into ggml's CPU device, by replacing three pointers in its tables of functions.
//!
//! This needs no change to llama.cpp's source, so it works however that was built or loaded. The tables are private to
//! ggml. Their layout here is that of `ggml-backend-impl.h` in the llama-cpp-sys-2 that Cargo.toml pins.

use std::cell::{Cell, RefCell};
use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

use claw_kernels::Isa;
use llama_cpp_sys_2 as sys;

use super::node::{self, Replacement};

type InitBackend = unsafe extern "C" fn(sys::ggml_backend_dev_t, *const c_char) -> sys::ggml_backend_t;
type SupportsOp = unsafe extern "C" fn(sys::ggml_backend_dev_t, *const sys::ggml_tensor) -> bool;
type GraphCompute = unsafe extern "C" fn(sys::ggml_backend_t, *mut sys::ggml_cgraph) -> sys::ggml_status;

/// The start of `struct ggml_backend_device`.
#[repr(C)]
struct Device {
    _before: [*const c_void; 5],
    init_backend: InitBackend,
    _between: [*const c_void; 3],
    supports_op: SupportsOp,
}

/// The start of `struct ggml_backend`.
#[repr(C)]
struct Backend {
    _before: [*const c_void; 13],
    graph_compute: GraphCompute,
}

/// ggml's own functions, which the hooks call.
static DEVICE_FUNCTIONS: OnceLock<(InitBackend, SupportsOp)> = OnceLock::new();
static GRAPH_COMPUTE: OnceLock<GraphCompute> = OnceLock::new();

thread_local! {
    static COMPUTE: Cell<Compute> = const { Cell::new(Compute::Llama) };
    /// Working memory for one node at a time.
    static SCRATCH: RefCell<Vec<i32>> = const { RefCell::new(Vec::new()) };
}

/// How the CPU computes a graph.
#[derive(Clone, Copy)]
pub enum Compute {
    Llama,
    Kernels {
        isa: Isa,
        threads: usize,
    },
    /// Not at all. A benchmark fills a KV cache this way, since the time of attention does not depend on its contents.
    Skipped,
}

impl Compute {
    /// Runs `work`, in which this thread may load a model or evaluate a batch.
    pub fn during<T>(self, work: impl FnOnce() -> T) -> T {
        let outer = COMPUTE.replace(self);
        let result = work();
        COMPUTE.set(outer);
        result
    }
}

/// Installs the hooks. It must be called before any model is loaded, while no other thread uses llama.cpp.
pub fn install() {
    // SAFETY: the CPU device is a mutable static in ggml, which starts as `Device` does.
    let device = unsafe { sys::ggml_backend_dev_by_type(sys::GGML_BACKEND_DEVICE_TYPE_CPU).cast::<Device>().as_mut() };
    if let Some(device) = device
        && DEVICE_FUNCTIONS.set((device.init_backend, device.supports_op)).is_ok()
    {
        (device.init_backend, device.supports_op) = (init_backend, supports_op);
    }
}

unsafe extern "C" fn init_backend(device: sys::ggml_backend_dev_t, params: *const c_char) -> sys::ggml_backend_t {
    // SAFETY: ggml gets its own arguments. It returns null, or a new backend that starts as `Backend` does.
    unsafe {
        let created = DEVICE_FUNCTIONS.wait().0(device, params);
        if let Some(backend) = created.cast::<Backend>().as_mut() {
            GRAPH_COMPUTE.get_or_init(|| backend.graph_compute);
            backend.graph_compute = graph_compute;
        }
        created
    }
}

/// While it loads a model, llama.cpp asks this of each weight in each kind of buffer, and takes the first that will do.
/// Refusing the buffers that repack keeps the weights that the kernels cover as the file has them.
unsafe extern "C" fn supports_op(device: sys::ggml_backend_dev_t, node: *const sys::ggml_tensor) -> bool {
    let multiplies = matches!(COMPUTE.get(), Compute::Kernels { .. }) && !super::llama_has_matrix_unit();
    // SAFETY: ggml passes a valid node, and gets its own arguments.
    unsafe { !(multiplies && node::would_repack(&*node)) && DEVICE_FUNCTIONS.wait().1(device, node) }
}

/// Turns each node that the kernels cover into a custom operation, which ggml runs on its own threads. The nodes are
/// restored afterwards, since llama.cpp reuses its graphs.
unsafe extern "C" fn graph_compute(backend: sys::ggml_backend_t, graph: *mut sys::ggml_cgraph) -> sys::ggml_status {
    // SAFETY: ggml gets its own arguments.
    let compute = || unsafe { GRAPH_COMPUTE.wait()(backend, graph) };
    let (isa, threads) = match COMPUTE.get() {
        Compute::Llama => return compute(),
        Compute::Skipped => return sys::GGML_STATUS_SUCCESS,
        Compute::Kernels { isa, threads } => (isa, threads),
    };
    // SAFETY: the graph is valid, its tensors are allocated, and nothing else uses them until this call returns.
    let mut replacements: Vec<_> = unsafe {
        let nodes = (0..sys::ggml_graph_n_nodes(graph)).map(|index| sys::ggml_graph_node(graph, index));
        nodes.filter_map(|node| Replacement::plan(node, isa, threads)).collect()
    };
    SCRATCH.with_borrow_mut(|scratch| {
        let words = replacements.iter().map(Replacement::scratch_words).fold(scratch.len(), usize::max);
        scratch.resize(words, 0);
        let scratch: *mut [i32] = scratch.as_mut_slice();
        // SAFETY: the replacements and the scratch stay in place until the replacements are dropped. ggml's threads
        // wait for each other after every node, so one node at a time uses the scratch.
        replacements.iter_mut().for_each(|replacement| unsafe { replacement.apply(scratch) });
        let status = compute();
        drop(replacements);
        status
    })
}
