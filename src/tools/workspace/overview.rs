//! File listings that are short enough for a prompt.

use super::Workspace;
use crate::budget::Budget;
use crate::workspace::Walk;

/// Bytes reserved for the footer, which has the file counts and the names of folders that were left out.
const FOOTER_BYTES: usize = 120;

/// Lists the files under `folder`, which must be a resolved path, in about `max_bytes` at most.
pub fn listing(workspace: &Workspace, folder: &str, max_bytes: usize) -> String {
    let mut walk = Walk::new(workspace, folder, Budget::short());
    let files: Vec<String> = walk.by_ref().collect();
    listed(folder, &files, walk.is_complete(), max_bytes)
}

/// Formats as many of `files` as fit, one per line, with a footer if some are left out.
pub fn listed(folder: &str, files: &[String], is_complete: bool, max_bytes: usize) -> String {
    if is_complete && files.is_empty() {
        return "(no files)".to_owned();
    }
    if is_complete && fitting(files, max_bytes) == files.len() {
        return files.join("\n");
    }
    let (shown, rest) = files.split_at(fitting(files, max_bytes.saturating_sub(FOOTER_BYTES)));
    let over = if is_complete { "" } else { "over " };
    let mut footer = format!("({} of {over}{} files", shown.len(), files.len());
    // The footer names subfolders, because a crowded top level would otherwise hide that there are any.
    let mut lead = "; more in ";
    let mut named = Vec::new();
    for subfolder in rest.iter().filter_map(|file| subfolder(folder, file)) {
        if !named.contains(&subfolder) && footer.len() + lead.len() + subfolder.len() < FOOTER_BYTES {
            footer.extend([lead, subfolder]);
            named.push(subfolder);
            lead = ", ";
        }
    }
    shown.iter().map(|file| format!("{file}\n")).chain([footer + ")"]).collect()
}

/// Returns how many of the first files fit in `max_bytes`, at one per line.
fn fitting(files: &[String], max_bytes: usize) -> usize {
    let mut bytes = 0;
    let fits = |file: &&String| {
        bytes += file.len() + 1;
        bytes <= max_bytes
    };
    files.iter().take_while(fits).count()
}

/// Returns the direct subfolder of `folder` that contains `file`, with a trailing slash.
fn subfolder<'a>(folder: &str, file: &'a str) -> Option<&'a str> {
    let start = if folder == "." { 0 } else { folder.len() + 1 };
    Some(&file[..=start + file[start..].find('/')?])
}

#[cfg(test)]
mod tests {
    use super::listing;
    use crate::testing::Scratch;

    #[test]
    fn a_whole_list_has_no_footer() {
        assert_eq!(listing(&Scratch::with(&[("src/a.rs", ""), ("z.md", "")]).workspace, ".", 20), "z.md\nsrc/a.rs");
        assert_eq!(listing(&Scratch::with(&[]).workspace, ".", 20), "(no files)");
    }

    #[test]
    fn a_cut_list_counts_the_files_and_names_the_folders_left_out() {
        let scratch = Scratch::with(&[("docs/a.md", ""), ("src/deep/b.rs", ""), ("src/c.rs", "")]);
        (10..50).for_each(|number| scratch.put(&format!("{number}.txt"), ""));
        assert_eq!(listing(&scratch.workspace, ".", 140), "10.txt\n11.txt\n(2 of 43 files; more in docs/, src/)");
    }
}
