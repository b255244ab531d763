//! How the journal treats git's own files. History is never lost, and no command may leave behind something that git
//! would run later.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::Read;

use super::git_index::stage_the_same;
use super::marker::Program;
use super::step::Step;
use crate::Workspace;
use crate::changes::{Change, Disk, Entry, Kind, Objects, folders_above, shown};
use crate::workspace::Repository;

/// Entries of a git folder that, if deleted, mean that the repository has been destroyed.
const VITAL: [&str; 5] = ["HEAD", "objects", "refs", "refs/heads", "logs"];
const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// Returns the git folder that a recorded path is or lies in, if any. An absolute path is always in one.
pub fn repository_of(path: &str) -> Option<&str> {
    let is_outer = path.starts_with('/');
    let is_git = |folder: &&str| folder.rsplit('/').next().is_some_and(|name| name.eq_ignore_ascii_case(".git"));
    // The bare repository behind a linked worktree can have any name.
    let bare = || {
        regex!(r"(?i)/(?:objects|refs|logs|worktrees|hooks|info)(?:/|$)|/[^/]+$")
            .find(path)
            .map(|it| &path[..it.start()])
    };
    folders_above(path).chain([path]).find(is_git).or_else(|| bare().filter(|_| is_outer))
}

/// Drops a change to git's index if it stages the same content as before and nothing else in that repository has
/// changed. Even `git diff` rewrites the index.
pub fn without_noise(mut changes: Vec<Change>, objects: &Objects) -> Vec<Change> {
    let is_noise = |Change { path, old, new }: &Change| {
        is_index(path) && open(old, objects).zip(open(new, objects)).is_some_and(|(old, new)| stage_the_same(old, new))
    };
    let others = changes.iter().filter(|change| !is_noise(change));
    let active: HashSet<_> = others.filter_map(|change| repository_of(&change.path).map(str::to_owned)).collect();
    changes.retain(|change| repository_of(&change.path).is_none_or(|it| active.contains(it)));
    changes
}

/// Returns the changes that revert a program's forbidden changes to a repository, and notices for the model.
pub fn repairs(
    changes: &[Change],
    program: &Program,
    workspace: &Workspace,
    objects: &Objects,
) -> (Vec<Change>, Vec<String>) {
    let is_own = |change: &&Change| repository_of(&change.path).is_some_and(|it| it == ".git" || it.starts_with('/'));
    let own: Vec<_> = changes.iter().filter(is_own).collect();
    let is_vital = |change: &&Change| change.path == ".git" || VITAL.contains(&inside(&change.path));
    let is_repacked = own.iter().any(|it| it.new.kind == Kind::File && inside(&it.path).starts_with("objects/pack/"));
    let is_lost_object =
        |it: &&Change| is_object(&it.path) && it.old.kind == Kind::File && !it.old.has_content_of(&it.new);
    // Repacking keeps every commit that the reflog names, unless the reflog was truncated first.
    let cuts_reflog = |it: &&Change| inside(&it.path) == "logs/HEAD" && it.new.size() < it.old.size();
    let may_lose_commits = !is_repacked || own.iter().any(cuts_reflog);

    let mut notices = Vec::new();
    let mut repairs: Vec<_> = if own.iter().copied().filter(is_vital).any(|change| change.new.kind == Kind::Absent) {
        notices.push("The repository's history was deleted, and has been put back.".to_owned());
        own.iter().map(|change| change.reversed()).collect()
    } else {
        own.iter()
            .copied()
            .filter(|it| may_lose_commits && is_lost_object(it) || cuts_reflog(it))
            .map(Change::reversed)
            .collect()
    };
    repairs.retain(|repair| objects.has(&repair.new));

    let Program::Command { read_only } = program else { return (repairs, notices) };
    let repaired: HashSet<_> = repairs.iter().map(|repair| repair.path.clone()).collect();
    let removed = changes.iter().filter(|it| it.new.kind == Kind::Absent && runs_later(&it.path));
    let removed: Vec<_> = removed.map(|change| &change.old).collect();
    for change in changes.iter().filter(|it| matches!(it.new.kind, Kind::File | Kind::Link) && runs_later(&it.path)) {
        // The command could not write to read-only paths, so a change there was made by the user.
        let is_persons = read_only.iter().any(|path| workspace.root().join(&change.path).starts_with(path));
        let is_moved =
            removed.iter().any(|old| old.attributes.inode == change.new.attributes.inode && old.is_like(&change.new));
        if let Some(safe) =
            made_safe(change, objects).filter(|_| !is_persons && !is_moved && !repaired.contains(&change.path))
        {
            let path = shown(&change.path);
            notices.push(format!(
                "The change to {path} is refused and taken back, since git would run it outside the sandbox."
            ));
            repairs.push(Change { path: change.path.clone(), old: change.new.clone(), new: safe });
        }
    }
    (repairs, notices)
}

/// Filters undo steps so that each repository is restored completely or not at all. Returns the steps to take, and the
/// repositories that are left as they are.
pub fn steps_to_take(
    steps: Vec<Step>,
    workspace: &Workspace,
    disk: &Disk,
    objects: &Objects,
) -> (Vec<Step>, Vec<String>) {
    let own_folder = Repository::of(workspace).map(|it| it.own_folder);
    let (mut kept, mut repositories, mut moved_on) = (Vec::new(), BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for step in steps {
        match repository_of(&step.change().path) {
            Some(repository) => repositories.entry(repository.to_owned()).or_default().push(step),
            None => kept.push(step),
        }
    }
    for (repository, mut steps) in repositories {
        let is_removed =
            steps.iter().any(|step| step.change().path == repository && step.change().new.kind == Kind::Absent);
        let conflicts = |step: &Step| match step {
            Step::Conflict(Change { path, old, .. }) if is_index(path) => {
                let files = open(old, objects).zip(disk.open(path).ok());
                !files.is_some_and(|(recorded, current)| stage_the_same(recorded, current))
            }
            Step::Conflict(change) => is_removed || is_ref(&change.path),
            Step::Change(change) => own_folder.as_deref().is_some_and(|it| is_work_in_other_checkout(change, it)),
        };
        if steps.iter().any(conflicts) || is_removed && has_other_files(&repository, &steps, disk) {
            steps.retain(|step| matches!(step, Step::Change(it) if is_object(&it.path) && it.old.kind == Kind::Absent));
            kept.extend(steps);
            moved_on.push(repository);
            continue;
        }
        kept.extend(steps.into_iter().filter_map(|step| match step {
            // `git status` has rewritten the index, but the staged content is still as the turn left it.
            Step::Conflict(change) if is_index(&change.path) => {
                let old = disk.describe(&change.path).ok()?;
                Some(Step::Change(Change { old: old.with_content(Vec::new()), ..change }))
            }
            Step::Conflict(_) => None,
            Step::Change(change) if !is_removed && shrinks_history(&change) => None,
            step => Some(step),
        }));
    }
    (kept, moved_on)
}

/// True if the change would remove or replace a git object or a reflog. Those are kept, so that git can still find a
/// commit that was undone.
fn shrinks_history(Change { path, old, new }: &Change) -> bool {
    (is_object(path) || regex!(r"(?i)(?:^|/)logs(?:/|$)").is_match(inside(path)))
        && old.kind != Kind::Absent
        && !old.has_content_of(new)
}

/// True if the change shows that someone committed or switched branches in another working tree of the enclosing
/// repository.
fn is_work_in_other_checkout(Change { path, old, new }: &Change, own_folder: &std::path::Path) -> bool {
    let is_reflog = path.starts_with('/') && regex!(r"(?i)^(?:worktrees/[^/]+/)?logs/HEAD$").is_match(inside(path));
    is_reflog && old.kind == new.kind && own_folder.join("logs/HEAD") != claw_util::os::path_of(path)
}

fn open(entry: &Entry, objects: &Objects) -> Option<File> {
    objects.read(entry.copied_object()?).ok()
}

/// True if the git folder contains files that none of the steps covers.
fn has_other_files(repository: &str, steps: &[Step], disk: &Disk) -> bool {
    let known: HashSet<_> = steps.iter().map(|step| step.change().path.as_str()).collect();
    let mut folders = known.iter().filter(|path| repository_of(path) == Some(repository));
    folders.any(|folder| {
        let children = disk.locate(folder).and_then(|(dir, folder)| dir.read_dir(folder));
        let mut names = children.into_iter().flatten().flatten().map(|child| child.file_name());
        names.any(|name| !known.contains(format!("{folder}/{}", name.display()).as_str()))
    })
}

/// Returns the safe replacement for a changed hook, settings file or pointer to another git folder. Returns `None` if
/// the change is harmless.
fn made_safe(Change { path, old, new }: &Change, objects: &Objects) -> Option<Entry> {
    let text = |entry: &Entry| {
        let mut bytes = Vec::new();
        open(entry, objects)?.take(MAX_SETTINGS_BYTES).read_to_end(&mut bytes).ok()?;
        String::from_utf8(bytes).ok().filter(|text| text.len() as u64 == entry.size())
    };
    let (name, Some(new_text)) = (path.rsplit('/').next()?, text(new)) else { return Some(old.clone()) };
    let is_harmless = match name {
        _ if regex!(r"(?i)(?:^|/)hooks(?:/|$)").is_match(inside(path)) => false,
        ".git" => {
            regex!(r"(?i)^gitdir: (?:.*/)?\.git/(?:worktrees|modules)(?:/[^./\n][^/\n]*)+\n?$").is_match(&new_text)
        }
        "commondir" => new_text.trim() == "../.." && inside(path).starts_with("worktrees/"),
        _ => {
            let harmless = harmless_settings(&new_text, &text(old).unwrap_or_default());
            if old.kind == Kind::Absent && harmless != new_text {
                return Some(new.with_content(harmless.into_bytes()));
            }
            harmless == new_text
        }
    };
    (!is_harmless).then(|| old.clone())
}

/// Filters a git config down to the lines that were there before, or that name no program and no other file.
fn harmless_settings(text: &str, before: &str) -> String {
    fn with_sections(text: &str) -> impl Iterator<Item = (&str, &str)> {
        text.split_inclusive('\n').scan("", |section, line| {
            if line.trim_start().starts_with('[') {
                *section = line.trim();
            }
            Some((*section, line))
        })
    }
    let known: HashSet<_> = with_sections(before).collect();
    let is_harmless = |&(section, line): &(&str, &str)| {
        let name = regex!(r#"^\[(\w+)(?: "[^"\\]*")?\]$"#).captures(section).map(|it| it[1].to_owned());
        let setting = format!("{}.{}", name.clone().unwrap_or_default(), line.trim());
        let harmless = regex!(
            r"(?ix)^(?:core\.(?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf)
            |user\.(?:name|email)|remote\.(?:url|fetch|tagopt|promisor|partialclonefilter)|branch\.(?:remote|merge|rebase)
            |init\.defaultbranch|commit\.gpgsign|pull\.rebase|extensions\.(?:objectformat|refstorage))\s*=[^\\]*$"
        );
        known.contains(&(section, line)) || name.is_some() && (line.trim() == section || harmless.is_match(&setting))
    };
    with_sections(text).filter(is_harmless).map(|(_, line)| line).collect()
}

/// True if git would execute the file, or read from it what to execute.
fn runs_later(path: &str) -> bool {
    let orders = regex!(r"(?i)^$|(?:^|/)(?:hooks(?:/.*)?|config|config\.worktree|commondir)$").is_match(inside(path));
    let is_branch = regex!(r"(?i)^(?:refs|logs)/").is_match(inside(path));
    repository_of(path).is_some() && orders && !is_branch && !path.ends_with(".sample")
}

/// Returns the part of a path after its git folder.
fn inside(path: &str) -> &str {
    repository_of(path).map_or("", |repository| path[repository.len()..].trim_start_matches('/'))
}

fn is_index(path: &str) -> bool {
    regex!(r"(?i)^(?:(?:worktrees|modules)/.+/)?index$").is_match(inside(path))
}

fn is_object(path: &str) -> bool {
    regex!(r"(?i)^(?:modules/.+/|lfs/)?objects(?:/|$)").is_match(inside(path))
}

fn is_ref(path: &str) -> bool {
    regex!(r"(?i)^(?:(?:worktrees|modules)/.+/)?(?:HEAD|ORIG_HEAD|packed-refs|refs/.+|reftable/.+)$")
        .is_match(inside(path))
        && !inside(path).contains("logs/")
}
