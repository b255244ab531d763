//! Renders a Jinja chat template as transformers does.

use std::sync::LazyLock;

use jiff::civil::DateTime;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Value};
use regex::Regex;
use serde_json::{Map, Value as Json};

use super::python;

const NAME: &str = "template";

/// claw's built-in templates, keyed by the names that `families.toml` uses.
pub const OWN: [(&str, &str); 16] = [
    ("chatml", asset!("chat-templates/chatml.jinja")),
    ("deepseek", asset!("chat-templates/deepseek.jinja")),
    ("gemma", asset!("chat-templates/gemma.jinja")),
    ("gemma4", asset!("chat-templates/gemma4.jinja")),
    ("generic", asset!("chat-templates/generic.jinja")),
    ("glm", asset!("chat-templates/glm.jinja")),
    ("granite", asset!("chat-templates/granite.jinja")),
    ("harmony", asset!("chat-templates/harmony.jinja")),
    ("lfm", asset!("chat-templates/lfm.jinja")),
    ("llama3", asset!("chat-templates/llama3.jinja")),
    ("minicpm", asset!("chat-templates/minicpm.jinja")),
    ("mistral", asset!("chat-templates/mistral.jinja")),
    ("phi", asset!("chat-templates/phi.jinja")),
    ("smollm2", asset!("chat-templates/smollm2.jinja")),
    ("smollm3", asset!("chat-templates/smollm3.jinja")),
    ("smolvlm", asset!("chat-templates/smolvlm.jinja")),
];

#[derive(Clone)]
pub struct Template(Environment<'static>);

/// An error from compiling or rendering a template, with its line number if known.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct TemplateError(pub(super) String);

impl From<minijinja::Error> for TemplateError {
    fn from(error: minijinja::Error) -> Self {
        let cause = error.detail().map_or_else(|| error.kind().to_string(), str::to_owned);
        Self(error.line().map_or(cause.clone(), |line| format!("{cause} (line {line})")))
    }
}

impl Template {
    pub fn new(source: &str) -> Result<Self, TemplateError> {
        // transformers marks the assistant's text with this block, for training. It prints nothing itself.
        static GENERATION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})").expect("a valid pattern"));
        let source = GENERATION.replace_all(source, "${1}with${2}").replace("\r\n", "\n");

        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        python::install(&mut environment);
        environment.add_template_owned(NAME, source)?;
        Ok(Self(environment))
    }

    /// Compiles the built-in template called `name`. Panics if there is none.
    pub fn own(name: &str) -> Self {
        let source = OWN.iter().find(|(own, _)| *own == name).map(|(_, source)| *source);
        source.and_then(|source| Self::new(source).ok()).expect("claw's templates and their names are tested")
    }

    pub fn render(&self, variables: &Map<String, Json>, now: DateTime) -> Result<String, TemplateError> {
        let mut environment = self.0.clone();
        environment.set_fuel(Some(fuel(variables)));
        environment.add_function("strftime_now", move |format: &str| {
            jiff::fmt::strtime::format(format, now).map_err(python::invalid)
        });
        Ok(environment.get_template(NAME)?.render(Value::from(Serde(variables)))?)
    }
}

/// Returns the instruction budget for one render. It stops a template that loops, and is ample for real templates, some
/// of which look at every pair of messages.
fn fuel(variables: &Map<String, Json>) -> u64 {
    let bytes: usize = variables.values().map(|value| value.to_string().len()).sum();
    let messages = variables.get("messages").and_then(Json::as_array).map_or(0, Vec::len);
    (500_000 + 100 * bytes + 40 * messages * messages) as u64
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn render(source: &str, value: Json) -> Result<String, TemplateError> {
        Template::new(source)?.render(&Map::from_iter([("x".to_owned(), value)]), jiff::civil::date(2026, 3, 14).into())
    }

    #[test]
    fn tojson_writes_what_python_writes() {
        let value = json!({"b": ["<é>", 1.0, 1e-7, 1e22, []], "a": null});
        for (options, expected) in [
            ("", r#"{"b": ["<é>", 1.0, 1e-07, 1e+22, []], "a": null}"#),
            (
                "ensure_ascii=True, sort_keys=True, separators=(',', ':')",
                r#"{"a":null,"b":["<\u00e9>",1.0,1e-07,1e+22,[]]}"#,
            ),
            ("indent=1", "{\n \"b\": [\n  \"<é>\",\n  1.0,\n  1e-07,\n  1e+22,\n  []\n ],\n \"a\": null\n}"),
        ] {
            assert_eq!(render(&format!("{{{{ x | tojson({options}) }}}}"), value.clone()).unwrap(), expected);
        }
    }

    #[test]
    fn strings_have_the_methods_and_pass_the_tests_that_they_do_in_python() {
        let source = "{{ x.rsplit('-', 1) }} {{ x.partition('-')[2] }} {{ x.index('b') }} {{ x.removeprefix('é') }} \
                      {{ x is sequence }} {{ none is iterable }} {{ strftime_now('%d %b %Y') }}";
        assert_eq!(render(source, json!("é-b-c")).unwrap(), "['é-b', 'c'] b-c 2 -b-c True False 14 Mar 2026");
    }

    #[test]
    fn generation_blocks_and_windows_line_ends_leave_no_trace() {
        let source = "a\r\n  {% generation %}\r\n{{ x }}\r\n  {%- endgeneration %}\r\nb";
        assert_eq!(render(source, json!(1)).unwrap(), "a\n1b");
    }

    #[test]
    fn a_template_that_never_ends_runs_out_of_fuel() {
        let source = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
        assert!(render(source, json!(0)).unwrap_err().to_string().contains("fuel"));
    }

    #[test]
    #[ignore = "reads ../shared"]
    fn shared_templates_render_as_transformers_renders_them() {
        let folder = claw_testing::shared("templates");
        let rows = std::fs::read_to_string(folder.join("expected.jsonl")).unwrap();
        for row in rows.lines().map(|line| serde_json::from_str::<Json>(line).unwrap()) {
            let template =
                Template::new(&std::fs::read_to_string(folder.join(row["template"].as_str().unwrap())).unwrap());
            let now = row["now"].as_str().unwrap().parse().unwrap();
            let case = format!("{} {}", row["template"], row["case"]);
            match (template.unwrap().render(row["context"].as_object().unwrap(), now), row["error"].as_str()) {
                (Err(error), Some(expected)) => assert!(error.to_string().starts_with(expected), "{case}: {error}"),
                (rendered, _) => assert_eq!(rendered.expect(&case), row["prompt"].as_str().expect(&case), "{case}"),
            }
        }
        assert_eq!(rows.lines().count(), 105);
    }
}
