//! Macros for all of claw.

/// Returns a `&'static Regex` that is compiled on first use.
#[macro_export]
macro_rules! regex {
    ($pattern:expr) => {{
        static REGEX: std::sync::LazyLock<$crate::Regex> =
            std::sync::LazyLock::new(|| $crate::Regex::new($pattern).expect("the pattern is valid"));
        &*REGEX
    }};
}

/// Includes a text file by its path from the top of the repository. The calling crate's build script finds that folder.
#[macro_export]
macro_rules! asset {
    ($path:literal) => {
        include_str!(concat!(env!("CLAW_ASSETS"), "/", $path))
    };
}
