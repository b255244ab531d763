//! How the index tells files apart: by their purpose, and by the folder that they are in.

/// The purpose of a file, which affects its ranking and the order of embedding.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Role {
    Prose = 0,
    Source = 1,
    Test = 2,
    Data = 3,
}

/// True if `path` is in `scope`, which is a file, a folder, or `.` for everything.
pub(super) fn is_within(path: &str, scope: &str) -> bool {
    scope == "." || path.strip_prefix(scope).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
