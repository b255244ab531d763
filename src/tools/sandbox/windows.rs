//! Finds programs as Windows needs it. It has no `sh`, reads no `#!` line, and adds only `.exe` to a program's name.
//!
//! This module is compiled on every system, so that it is tested on every system.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

const MAX_SHEBANG_BYTES: u64 = 256;

/// The folders in which programs are looked for. The working directory is not among them, since the agent writes there.
pub struct SearchPath {
    /// The value of `PATH`.
    path: OsString,
    /// The folders that Git for Windows is installed in by default.
    git_folders: Vec<PathBuf>,
}

impl SearchPath {
    pub fn from_environment() -> Self {
        let folders = [("ProgramFiles", "Git"), ("LOCALAPPDATA", r"Programs\Git")].into_iter();
        let git_folders = folders.filter_map(|(name, rest)| Some(Path::new(&std::env::var_os(name)?).join(rest)));
        Self { path: std::env::var_os("PATH").unwrap_or_default(), git_folders: git_folders.collect() }
    }

    /// Finds the bash of Git for Windows, which is usually not on the `PATH`, or else any other but WSL's launcher.
    pub fn bash(&self) -> Option<PathBuf> {
        let git = self.find("git");
        // git.exe is in `cmd`, `bin` or `mingw64\bin`.
        let around_git = git.iter().flat_map(|git| git.ancestors().skip(2).take(2));
        let folders = around_git.chain(self.git_folders.iter().map(PathBuf::as_path));
        let mut with_git = folders.map(|folder| folder.join("bin").join("bash.exe"));
        with_git.find(|bash| bash.is_file()).or_else(|| self.find_all("bash").find(|bash| !is_launcher(bash)))
    }

    /// Returns the program and first arguments that start `program`: `npx` is `npx.cmd`, and a script needs the
    /// interpreter that its `#!` line names.
    pub fn command_line(&self, program: &OsStr) -> Vec<OsString> {
        let script = Some(Path::new(program)).filter(|path| path.is_absolute());
        match script.and_then(shebang).as_deref() {
            Some([interpreter, arguments @ ..]) => {
                let found = self.interpreter(interpreter).map_or_else(|| interpreter.into(), OsString::from);
                [found].into_iter().chain(arguments.iter().map(OsString::from)).chain([program.into()]).collect()
            }
            _ => vec![self.find(program).map_or_else(|| program.into(), OsString::from)],
        }
    }

    fn interpreter(&self, name: &str) -> Option<PathBuf> {
        match name {
            "sh" | "bash" => self.bash(),
            // Python's installer makes no `python3`, and the launcher of that name may only open the Microsoft Store.
            "python" | "python3" => {
                let found = [name, "python", "py"].into_iter().flat_map(|name| self.find_all(name));
                found.min_by_key(|python| is_launcher(python))
            }
            _ => self.find(name),
        }
    }

    fn find(&self, name: impl AsRef<OsStr>) -> Option<PathBuf> {
        self.find_all(name.as_ref()).next()
    }

    /// Returns each program of this name. On Windows, `which` tries the extensions in `PATHEXT`.
    fn find_all<'a>(&'a self, name: &'a (impl AsRef<OsStr> + ?Sized)) -> impl Iterator<Item = PathBuf> + 'a {
        which::which_in_global(name.as_ref(), Some(&self.path)).into_iter().flatten()
    }
}

/// True if the program is one that Windows provides to start WSL or an app from the Microsoft Store.
fn is_launcher(program: &Path) -> bool {
    let folder = program.parent().and_then(Path::file_name).unwrap_or_default();
    folder.eq_ignore_ascii_case("System32") || folder.eq_ignore_ascii_case("WindowsApps")
}

/// Returns the name of the interpreter in a script's `#!` line, followed by its arguments.
pub fn shebang(script: &Path) -> Option<Vec<String>> {
    let mut line = String::new();
    BufReader::new(File::open(script).ok()?.take(MAX_SHEBANG_BYTES)).read_line(&mut line).ok()?;
    let parts = regex!(r"^\x{feff}?#!\s*(?:\S*/env\s+(?:-S\s+)?)?(?:\S*/)?([^\s/].*)").captures(&line)?;
    Some(parts[1].split_whitespace().map(String::from).collect())
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    /// Creates these programs in a new folder, and returns a search path of the folders in `path`.
    fn system(programs: &[&str], path: &[&str]) -> (TempDir, SearchPath) {
        let root = claw_testing::folder_with(programs.iter().map(|program| (*program, "")));
        for program in programs {
            claw_util::os::make_executable(&root.path().join(program)).unwrap();
        }
        let path = std::env::join_paths(path.iter().map(|folder| root.path().join(folder))).unwrap();
        let git_folders = vec![root.path().join("Program Files/Git")];
        (root, SearchPath { path, git_folders })
    }

    #[test]
    fn bash_is_gits_and_never_that_of_wsl() {
        let path = ["System32", "WindowsApps", "Git/cmd", "Git/mingw64/bin", "msys"];
        for (programs, bash) in [
            (&["System32/bash", "Git/cmd/git", "Git/bin/bash.exe"][..], Some("Git/bin/bash.exe")),
            (&["Git/mingw64/bin/git", "Git/bin/bash.exe"], Some("Git/bin/bash.exe")),
            (&["System32/bash", "Program Files/Git/bin/bash.exe"], Some("Program Files/Git/bin/bash.exe")),
            (&["System32/bash", "msys/bash"], Some("msys/bash")),
            (&["System32/bash", "WindowsApps/bash"], None),
        ] {
            let (root, search_path) = system(programs, &path);
            assert_eq!(search_path.bash(), bash.map(|bash| root.path().join(bash)), "{programs:?}");
        }
    }

    #[test]
    fn a_script_is_started_by_its_interpreter() {
        let programs = ["WindowsApps/python3", "tools/python", "tools/node", "Program Files/Git/bin/bash.exe"];
        let (root, search_path) = system(&programs, &["WindowsApps", "tools"]);
        let script = root.path().join("hook");
        for (text, interpreter, arguments) in [
            ("#!/usr/bin/env python3\r\nprint()", "tools/python", &[][..]),
            ("\u{feff}#! /bin/sh -e\n", "Program Files/Git/bin/bash.exe", &["-e"]),
            ("#!/usr/bin/env -S node --no-warnings", "tools/node", &["--no-warnings"]),
        ] {
            std::fs::write(&script, text).unwrap();
            let mut expected = vec![root.path().join(interpreter).into_os_string()];
            expected.extend(arguments.iter().map(OsString::from).chain([script.clone().into()]));
            assert_eq!(search_path.command_line(script.as_os_str()), expected, "{text}");
        }
    }

    #[test]
    fn a_name_is_looked_up_and_an_unknown_one_is_kept() {
        let (root, search_path) = system(&["tools/npx"], &["tools"]);
        assert_eq!(search_path.command_line("npx".as_ref()), [root.path().join("tools/npx")]);
        assert_eq!(search_path.command_line("uvx".as_ref()), ["uvx"]);
    }
}
