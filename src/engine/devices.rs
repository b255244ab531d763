//! Lists the devices that this build can compute on, and chooses those that a model runs on.

use llama_cpp_2::{LlamaBackendDevice, LlamaBackendDeviceType, list_llama_ggml_backend_devices};
use serde::Serialize;

use super::{Cause, backend, machine};

/// Names of software renderers that llama.cpp reports as GPUs. They run on the CPU, far slower than its own kernels.
const SOFTWARE: [&str; 3] = ["llvmpipe", "SwiftShader", "Microsoft Basic Render"];

#[derive(Debug, Clone, Serialize)]
pub struct Device {
    /// Index in llama.cpp's device list.
    #[serde(skip)]
    pub(super) index: usize,
    pub name: String,
    pub kind: Kind,
    pub description: String,
    pub total_bytes: u64,
    pub free_bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Cpu,
    Discrete,
    /// A GPU that shares main memory.
    Integrated,
    Software,
}

/// Returns all devices: the GPUs first, and then the CPU.
pub fn devices() -> Vec<Device> {
    let (memory, description) = (machine::memory(), machine::processor());
    let (total_bytes, free_bytes) = (memory.total, memory.available);
    let cpu = Device { index: 0, name: "CPU".into(), kind: Kind::Cpu, description, total_bytes, free_bytes };
    gpus().into_iter().chain([cpu]).collect()
}

pub(super) fn gpus() -> Vec<Device> {
    backend();
    list_llama_ggml_backend_devices().into_iter().filter_map(gpu).collect()
}

fn gpu(device: LlamaBackendDevice) -> Option<Device> {
    let LlamaBackendDevice { index, name, description, memory_total, memory_free, device_type, .. } = device;
    let kind = match device_type {
        LlamaBackendDeviceType::Cpu | LlamaBackendDeviceType::Accelerator | LlamaBackendDeviceType::Unknown => None?,
        _ if SOFTWARE.iter().any(|name| description.contains(name)) => Kind::Software,
        LlamaBackendDeviceType::Gpu if !cfg!(target_os = "macos") => Kind::Discrete,
        _ => Kind::Integrated,
    };
    Some(Device { index, name, kind, description, total_bytes: memory_total as u64, free_bytes: memory_free as u64 })
}

/// Returns the GPUs that the comma-separated list `wish` names. Without a list, returns all discrete GPUs, or else one
/// integrated GPU.
pub(super) fn choose(gpus: &[Device], wish: Option<&str>) -> Result<Vec<Device>, Cause> {
    let Some(wish) = wish.map(str::trim).filter(|wish| !wish.is_empty() && !wish.eq_ignore_ascii_case("auto")) else {
        let of = |kind| gpus.iter().filter(move |gpu| gpu.kind == kind).cloned();
        let discrete: Vec<_> = of(Kind::Discrete).collect();
        return Ok(if discrete.is_empty() { of(Kind::Integrated).take(1).collect() } else { discrete });
    };
    let names: Vec<_> = wish.split(',').map(str::trim).filter(|name| !name.eq_ignore_ascii_case("cpu")).collect();
    if let Some(name) = names.iter().find(|name| !gpus.iter().any(|gpu| gpu.name.eq_ignore_ascii_case(name))) {
        let known: Vec<_> = gpus.iter().map(|gpu| gpu.name.as_str()).chain(["CPU"]).collect();
        return Err(Cause::Device { name: (*name).to_owned(), known: known.join(", ") });
    }
    Ok(gpus.iter().filter(|gpu| names.iter().any(|name| gpu.name.eq_ignore_ascii_case(name))).cloned().collect())
}

/// Returns the names of the devices that a model runs on, assuming that GPU layers are not set to 0.
pub fn in_use(wish: Option<&str>) -> Result<Vec<String>, super::LoadError> {
    Ok(choose(&gpus(), wish)?.into_iter().map(|gpu| gpu.name).chain(["CPU".to_owned()]).collect())
}

#[cfg(test)]
mod tests {
    use LlamaBackendDeviceType::{Gpu, IntegratedGpu};

    use super::*;

    fn chosen(all: &[(&str, LlamaBackendDeviceType)], wish: Option<&str>) -> Result<Vec<usize>, String> {
        let device = |(index, &(description, device_type)): (usize, &(&str, _))| {
            let (name, description, backend) = (format!("Vulkan{index}"), description.into(), "Vulkan".into());
            gpu(LlamaBackendDevice { index, name, description, backend, memory_total: 0, memory_free: 0, device_type })
        };
        let chosen = choose(&all.iter().enumerate().filter_map(device).collect::<Vec<_>>(), wish);
        chosen.map(|gpus| gpus.iter().map(|gpu| gpu.index).collect()).map_err(|error| error.to_string())
    }

    #[test]
    #[cfg(not(target_os = "macos"))]
    fn the_best_kind_is_the_default_and_software_never_is() {
        let all = [("llvmpipe (LLVM 15)", Gpu), ("Iris", IntegratedGpu), ("Radeon", Gpu), ("Radeon", Gpu)];
        assert_eq!([4, 2, 1].map(|count| chosen(&all[..count], None).unwrap()), [vec![2, 3], vec![1], vec![]]);
    }

    #[test]
    fn a_device_is_chosen_by_its_name_in_any_case() {
        let all = [("llvmpipe (LLVM 15)", Gpu), ("Radeon", Gpu)];
        assert_eq!(chosen(&all, Some("vulkan0")).unwrap(), [0]);
        assert_eq!(chosen(&all, Some("Vulkan1, Vulkan0,Vulkan1")).unwrap(), [0, 1]);
        assert!(chosen(&all, Some("cpu")).unwrap().is_empty());
        assert!(chosen(&all, Some("CUDA0")).unwrap_err().contains("Vulkan0, Vulkan1, CPU"));
    }
}
