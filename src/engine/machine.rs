//! Detects this machine's memory and cores, within the limits of its container.

use std::collections::HashSet;
use std::path::Path;

use sysinfo::{CpuRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

/// Main memory, in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Memory {
    pub total: u64,
    /// Memory that is available now. The page cache counts as available, since the kernel can reclaim it, except for
    /// the models that are in use.
    pub available: u64,
}

pub fn memory() -> Memory {
    let mut system = System::new();
    system.refresh_memory();
    let host = Memory { total: system.total_memory(), available: system.available_memory() };
    let limits = sysinfo::get_current_pid().ok().and_then(|pid| {
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
        system.process(pid)?.cgroup_limits()
    });
    let Memory { total, available } = limits.map_or(host, |cgroup| Memory {
        total: host.total.min(cgroup.total_memory),
        available: host.available.min(cgroup.total_memory.saturating_sub(cgroup.rss)),
    });
    Memory { total, available: available.saturating_sub(mapped_model_bytes(Path::new("/proc"))) }
}

/// Returns the size of the GGUF files that this program's processes have mapped. Only Linux reports that.
fn mapped_model_bytes(proc: &Path) -> u64 {
    let read = |process: &Path, file| std::fs::read_to_string(process.join(file)).unwrap_or_default();
    let own_name = read(&proc.join("self"), "comm");
    let processes = std::fs::read_dir(proc).into_iter().flatten().flatten().map(|entry| entry.path());
    let maps: String = processes.filter(|it| read(it, "comm") == own_name).map(|it| read(&it, "maps")).collect();
    // The path is the only field with a slash in it.
    let paths = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    let models: HashSet<_> = paths.filter(|path| path.ends_with(".gguf")).collect();
    models.into_iter().filter_map(|path| Some(Path::new(path).metadata().ok()?.len())).sum()
}

/// Returns this process's peak resident memory. Only Linux reports that, so other systems get the current value.
pub fn peak_memory() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<u64>().ok());
    let now = || System::new_all().process(sysinfo::get_current_pid().ok()?).map(sysinfo::Process::memory);
    peak.map(|kibibytes| kibibytes << 10).or_else(now).unwrap_or(0)
}

/// Returns the CPU's brand name.
pub fn processor() -> String {
    let mut system = System::new();
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    system.cpus().first().map(|cpu| cpu.brand().trim().to_owned()).unwrap_or_default()
}

/// Returns the default number of threads: one for each physical performance core that the affinity mask and the cgroup
/// quota allow.
///
/// ggml's threads wait for each other after every operation, so a slow or shared core holds all of them up.
pub fn threads() -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    let cores = if cfg!(target_os = "macos") { apple_cores() } else { linux_cores(Path::new("/sys/devices")) };
    cores.or_else(System::physical_core_count).unwrap_or(allowed).clamp(1, allowed)
}

fn apple_cores() -> Option<usize> {
    let output = std::process::Command::new("/usr/sbin/sysctl").args(["-n", "hw.perflevel0.physicalcpu"]).output();
    String::from_utf8_lossy(&output.ok()?.stdout).trim().parse().ok()
}

/// Counts the physical performance cores. Intel lists its efficiency cores under `cpu_atom`; on Arm they have a low
/// `cpu_capacity`.
fn linux_cores(devices: &Path) -> Option<usize> {
    let read = |file: &str| std::fs::read_to_string(devices.join(file)).ok();
    let efficient = cpu_list(&read("cpu_atom/cpus").unwrap_or_default());
    let capacity = |cpu: usize| read(&format!("system/cpu/cpu{cpu}/cpu_capacity"))?.trim().parse::<u32>().ok();
    let cores: HashSet<String> = cpu_list(&read("system/cpu/online")?)
        .into_iter()
        .filter(|cpu| !efficient.contains(cpu) && capacity(*cpu).is_none_or(|of_1024| of_1024 > 512))
        .filter_map(|cpu| read(&format!("system/cpu/cpu{cpu}/topology/thread_siblings_list")))
        .collect();
    (!cores.is_empty()).then_some(cores.len())
}

/// Parses the kernel's notation for a set of CPUs, such as `0-3,8`.
fn cpu_list(text: &str) -> Vec<usize> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<usize>().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cores_of(files: &[(String, &str)]) -> Option<usize> {
        let devices = tempfile::tempdir().unwrap();
        for (file, text) in files {
            claw_home::write_atomically(&devices.path().join(file), text.as_bytes()).unwrap();
        }
        linux_cores(devices.path())
    }

    fn per_cpu<'a>(file: &str, values: &[&'a str]) -> Vec<(String, &'a str)> {
        values.iter().enumerate().map(|(cpu, value)| (format!("system/cpu/cpu{cpu}/{file}"), *value)).collect()
    }

    #[test]
    fn a_model_counts_once_however_many_of_our_processes_map_it() {
        let proc = tempfile::tempdir().unwrap();
        let write =
            |file: &str, text: &str| claw_home::write_atomically(&proc.path().join(file), text.as_bytes()).unwrap();
        for (process, name, model) in
            [("self", "claw", "a b.gguf"), ("2", "claw", "a b.gguf"), ("3", "other", "c.gguf")]
        {
            write(model, "12345");
            write(&format!("{process}/comm"), name);
            write(
                &format!("{process}/maps"),
                &format!("7f00-7f10 r--s 00000000 fe:00 12   {}\n", proc.path().join(model).display()),
            );
        }
        assert_eq!(mapped_model_bytes(proc.path()), 5);
    }

    #[test]
    fn hyperthreads_and_efficiency_cores_get_no_thread() {
        let mut files = per_cpu("topology/thread_siblings_list", &["0-1", "0-1", "2-3", "2-3", "4", "5"]);
        files.push(("system/cpu/online".into(), "0-5\n"));
        assert_eq!(cores_of(&files), Some(4));
        files.push(("cpu_atom/cpus".into(), "4-5\n"));
        assert_eq!(cores_of(&files), Some(2));
    }

    #[test]
    fn little_arm_cores_get_no_thread() {
        let mut files = per_cpu("topology/thread_siblings_list", &["0", "1", "2", "3"]);
        files.extend(per_cpu("cpu_capacity", &["414", "414", "870", "1024"]));
        files.push(("system/cpu/online".into(), "0-2,3\n"));
        assert_eq!(cores_of(&files), Some(2));
    }
}
