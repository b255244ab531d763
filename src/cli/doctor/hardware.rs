//! Checks whether this build makes full use of the machine's CPU and GPU.

use std::path::Path;

use super::finding::Finding;
use claw_engine::devices::{Kind, devices, in_use};
use claw_engine::{features, machine};
use claw_home::Config;

/// GPU vendors: the PCI vendor ID, the name, and the Cargo feature that suits their GPUs best.
const MAKERS: [(&str, &str, &str); 3] =
    [("0x10de", "NVIDIA", "cuda"), ("0x1002", "AMD", "vulkan"), ("0x8086", "Intel", "vulkan")];
const HAS_GPU_CODE: bool = cfg!(any(feature = "cuda", feature = "rocm", feature = "vulkan"));

pub fn cpu() -> Finding {
    let used = features().into_iter().find_map(|line| Some(line.strip_prefix("CPU: ")?.to_owned()));
    judge_cpu(&used.unwrap_or_default(), &present())
}

/// Returns this CPU's extensions that speed up inference, under llama.cpp's names for them.
fn present() -> Vec<&'static str> {
    let known: Vec<(&str, bool)> = cfg_select! {
        target_arch = "x86_64" => vec![
            ("AVX", is_x86_feature_detected!("avx")),
            ("AVX2", is_x86_feature_detected!("avx2")),
            ("AVX512", is_x86_feature_detected!("avx512bw")),
            ("AVX512_VNNI", is_x86_feature_detected!("avx512vnni")),
            ("AVX_VNNI", is_x86_feature_detected!("avxvnni") && !is_x86_feature_detected!("avx512vnni")),
        ],
        target_arch = "aarch64" => vec![
            ("DOTPROD", std::arch::is_aarch64_feature_detected!("dotprod")),
            ("MATMUL_INT8", std::arch::is_aarch64_feature_detected!("i8mm")),
        ],
        _ => Vec::new(),
    };
    known.into_iter().filter_map(|(name, is_present)| is_present.then_some(name)).collect()
}

fn judge_cpu(used: &str, present: &[&str]) -> Finding {
    let (used, unused): (Vec<&str>, Vec<&str>) =
        present.iter().partition(|name| used.split(' ').any(|it| it == **name));
    let using = if used.is_empty() { "no vector extensions".to_owned() } else { used.join(" ") };
    let detail = format!("{}, {} threads, using {using}", machine::processor(), machine::threads());
    match unused.join(" ") {
        unused if unused.is_empty() => Finding::ok("cpu", detail),
        unused => Finding::warning(
            "cpu",
            format!("{detail}, but this build leaves {unused} unused"),
            "build here with scripts/install; on Linux, a release archive does too",
        ),
    }
}

pub fn gpu(config: &Config) -> Finding {
    match in_use(config.device.as_deref()) {
        Err(error) => Finding { fix: Some("`claw config unset device`".into()), ..Finding::error("gpu", error, "") },
        Ok(_) if config.gpu_layers == Some(0) => Finding::ok("gpu", "none is used, as gpu_layers says"),
        Ok(names) => {
            let is_in_use = |kind| devices().iter().any(|gpu| gpu.kind == kind && names.contains(&gpu.name));
            let makers = match () {
                _ if config.device.is_some() || is_in_use(Kind::Discrete) => &[],
                // Look only for NVIDIA. The other vendors also make integrated GPUs, so theirs may be the one in use.
                _ if is_in_use(Kind::Integrated) => &MAKERS[..1],
                _ => &MAKERS[..],
            };
            let unused = unused_gpu(Path::new("/sys/bus/pci/devices"), makers);
            unused.unwrap_or_else(|| Finding::ok("gpu", format!("models run on {}", names.join(", "))))
        }
    }
}

fn unused_gpu(pci: &Path, makers: &[(&str, &str, &str)]) -> Option<Finding> {
    let read = |device: &Path, file| std::fs::read_to_string(device.join(file)).unwrap_or_default();
    let displays = pci.read_dir().into_iter().flatten().flatten().map(|device| device.path());
    let vendors: Vec<_> =
        displays.filter(|it| read(it, "class").starts_with("0x03")).map(|it| read(&it, "vendor")).collect();
    let (_, maker, feature) = makers.iter().find(|(id, ..)| vendors.iter().any(|vendor| vendor.trim() == *id))?;
    let build = format!("build with `scripts/install --features {feature}`");
    let fix = if HAS_GPU_CODE { format!("install its driver, or {build}") } else { build };
    Some(Finding::warning("gpu", format!("there is a GPU by {maker}, which this build does not use"), fix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unused_extension_is_named() {
        assert!(judge_cpu("AVX AVX2 AVX512_VNNI", &["AVX2", "AVX512"]).detail.ends_with("leaves AVX512 unused"));
        assert!(judge_cpu("AVX AVX2", &["AVX2"]).fix.is_none());
    }

    #[test]
    fn a_gpu_is_distinguished_from_its_vendors_other_chips() {
        let mut files = vec![("a/class", "0x040300\n"), ("a/vendor", "0x1002\n")];
        assert!(unused_gpu(claw_testing::folder_with(files.clone()).path(), &MAKERS).is_none());
        files.extend([("b/class", "0x030200\n"), ("b/vendor", "0x10de\n")]);
        assert!(
            unused_gpu(claw_testing::folder_with(files).path(), &MAKERS)
                .unwrap()
                .fix
                .unwrap()
                .contains("--features cuda")
        );
    }
}
