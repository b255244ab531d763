//! Detects the command that runs a project's tests, mainly from the files in its root folder.

use crate::Workspace;
use claw_content::code::is_test;

const BY_FILE: [(&str, &str); 6] = [
    ("Cargo.toml", "cargo test"),
    ("go.mod", "go test ./..."),
    ("pom.xml", "mvn -q test"),
    ("gradlew", "./gradlew test"),
    ("phpunit.xml", "vendor/bin/phpunit"),
    ("phpunit.xml.dist", "vendor/bin/phpunit"),
];
const OWN_PYTESTS: [&str; 4] =
    [".venv/bin/pytest", "venv/bin/pytest", ".venv/Scripts/pytest.exe", "venv/Scripts/pytest.exe"];
const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

pub fn for_tests(workspace: &Workspace) -> Option<String> {
    let has = |path: &str| workspace.root().join(path).exists();
    let text = |path: &str| workspace.editor().text(path).ok().flatten().unwrap_or_default();
    if let Some((_, command)) = BY_FILE.into_iter().find(|(file, _)| has(file)) {
        return Some(command.to_owned());
    }
    if serde_json::from_str::<serde_json::Value>(&text("package.json"))
        .is_ok_and(|it| it["scripts"]["test"].is_string())
    {
        return Some("npm test".to_owned());
    }
    let files = workspace.reader().files_at(".").unwrap_or_default();
    if let Some(test) = files.iter().find(|path| path.ends_with(".py") && is_test(path)) {
        let own = OWN_PYTESTS.into_iter().find(|path| has(path));
        let folder = test.rsplit_once('/').map(|(folder, _)| folder).filter(|it| !has(&format!("{it}/__init__.py")));
        return Some(match (own.or(which::which("pytest").is_ok().then_some("pytest")), folder) {
            (Some(pytest), _) => format!("{pytest} -q"),
            (None, Some(folder)) => format!("{PYTHON} -m unittest discover -s {}", shlex::try_quote(folder).ok()?),
            (None, None) => format!("{PYTHON} -m unittest"),
        });
    }
    regex!(r"(?im)^test\s*:").is_match(&text("Makefile")).then(|| "make test".to_owned())
}
