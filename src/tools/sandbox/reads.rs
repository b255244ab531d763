//! Uses inotify to detect which of a set of files are read while a command runs, whatever it does with their content.

use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};

pub struct ReadWatch {
    events: OwnedFd,
    /// The inotify watch descriptor and the path of each watched file.
    watches: Vec<(i32, String)>,
}

impl ReadWatch {
    /// Starts watching `paths`. Returns `None` if the kernel cannot provide another inotify instance.
    pub fn start(workspace: &Path, paths: &[String]) -> Option<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let flags = WatchFlags::ACCESS | WatchFlags::CLOSE_NOWRITE | WatchFlags::ONESHOT;
        let watch =
            |path: &String| Some((inotify::add_watch(&events, workspace.join(path), flags).ok()?, path.clone()));
        Some(Self { watches: paths.iter().filter_map(watch).collect(), events })
    }

    pub fn read_paths(self) -> Vec<String> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let (mut reader, mut read) = (Reader::new(&self.events, &mut buffer), Vec::new());
        while let Ok(event) = reader.next() {
            read.extend(event.events().intersects(ReadFlags::ACCESS | ReadFlags::CLOSE_NOWRITE).then(|| event.wd()));
        }
        self.watches.into_iter().filter(|(watch, _)| read.contains(watch)).map(|(_, path)| path).collect()
    }
}
