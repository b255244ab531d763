//! The private network of a command that keeps running, which other commands can join.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use rustix::thread::move_into_link_name_space;

pub struct Network {
    /// The user namespace that owns the network. Root needs none.
    user: Option<File>,
    network: File,
    process: u32,
}

impl Network {
    /// Returns the network of a process in the sandbox, or `None` if it has the machine's.
    pub fn of(process: u32) -> Option<Self> {
        let private = |kind: &str| {
            let own = fs::metadata(format!("/proc/self/ns/{kind}")).ok()?;
            let namespace = File::open(format!("/proc/{process}/ns/{kind}")).ok()?;
            (namespace.metadata().ok()?.ino() != own.ino()).then_some(namespace)
        };
        Some(Self { user: private("user"), network: private("net")?, process })
    }

    /// Returns a TCP port on which something listens in the network, for as long as its process runs.
    pub fn listening_port(&self) -> Option<u16> {
        let tables = ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/{}/net/{name}", self.process)));
        let listening = regex!(r"(?m)^\s*\d+: \w+:(\w{4}) \S+ 0A ");
        tables.iter().flatten().find_map(|table| u16::from_str_radix(&listening.captures(table)?[1], 16).ok())
    }

    /// Moves the calling process into the network. It only makes system calls, so it may run after `fork`.
    pub fn join(&self) -> io::Result<()> {
        let mut namespaces = self.user.iter().chain([&self.network]);
        Ok(namespaces.try_for_each(|namespace| move_into_link_name_space(namespace.as_fd(), None))?)
    }
}
