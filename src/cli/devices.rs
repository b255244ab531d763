//! `claw devices`: lists the CPU and GPUs that this build can use.

use std::process::ExitCode;

use serde_json::json;

use super::list::table;
use super::output::size;
use super::print;
use claw_engine::devices::{Device, Kind, devices, in_use};
use claw_home::Home;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, home: &Home) -> anyhow::Result<ExitCode> {
    // An invalid `device` setting must not fail this command, because the user runs it to find a valid name.
    let (devices, used) = (devices(), in_use(home.config()?.device.as_deref()).unwrap_or_default());
    if args.json {
        return print(&format!("{}\n", json!({"devices": devices, "used": used})));
    }
    let row = |device: Device| {
        let kind = match device.kind {
            Kind::Cpu => "CPU",
            Kind::Discrete => "GPU",
            Kind::Integrated => "integrated GPU",
            Kind::Software => "software",
        };
        let used = if used.contains(&device.name) { "yes" } else { "with --device" };
        [device.name, kind.into(), size(device.total_bytes), size(device.free_bytes), used.into(), device.description]
    };
    let head = ["DEVICE", "KIND", "MEMORY", "FREE", "USED", "DESCRIPTION"].map(String::from);
    print(&table(&[head].into_iter().chain(devices.into_iter().map(row)).collect::<Vec<_>>()))
}
