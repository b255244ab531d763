//! The ten languages that have a tree-sitter grammar, and the queries that find their definitions.

use std::sync::OnceLock;

use tree_sitter::Query;
use tree_sitter_javascript::TAGS_QUERY as JAVASCRIPT;
use tree_sitter_typescript::TAGS_QUERY as TYPESCRIPT;

// These patterns match definitions that the grammars' own queries miss.
const SCRIPT_EXTRAS: &str = "
(program (_ (variable_declarator name: (identifier) @name) @definition.constant))
(export_statement (_ (variable_declarator name: (identifier) @name) @definition.constant))
(method_definition name: (property_identifier) @name) @definition.method";
const TYPESCRIPT_EXTRAS: &str = "
(type_alias_declaration name: (type_identifier) @name) @definition.type
(enum_declaration name: (identifier) @name) @definition.type";
const CLASS_EXTRAS: &str = "
(constructor_declaration name: (identifier) @name) @definition.method
(enum_declaration name: (identifier) @name) @definition.type
(record_declaration name: (identifier) @name) @definition.class";
const JAVA_EXTRAS: &str = "(field_declaration (variable_declarator name: (identifier) @name)) @definition.constant";
const C_SHARP_EXTRAS: &str = "
(property_declaration name: (identifier) @name) @definition.constant
(field_declaration (_ (variable_declarator name: (identifier) @name))) @definition.constant";
const C_EXTRAS: &str = "(preproc_def name: (identifier) @name) @definition.constant";
const GO_EXTRAS: &str = "(const_spec name: (identifier) @name) @definition.constant";
const RUST_EXTRAS: &str =
    "[(const_item name: (identifier) @name) (static_item name: (identifier) @name)] @definition.constant";

pub struct Language {
    extensions: &'static str,
    pub grammar: fn() -> tree_sitter::Language,
    queries: &'static [&'static str],
    compiled: OnceLock<Query>,
}

macro_rules! language {
    ($extensions:literal, $grammar:path, $($query:expr),+) => {
        Language { extensions: $extensions, grammar: || $grammar.into(), queries: &[$($query),+], compiled: OnceLock::new() }
    };
}

pub static LANGUAGES: [Language; 11] = [
    language!("py pyi", tree_sitter_python::LANGUAGE, tree_sitter_python::TAGS_QUERY),
    language!("js jsx mjs cjs", tree_sitter_javascript::LANGUAGE, JAVASCRIPT, SCRIPT_EXTRAS),
    language!(
        "ts mts cts",
        tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
        JAVASCRIPT,
        TYPESCRIPT,
        SCRIPT_EXTRAS,
        TYPESCRIPT_EXTRAS
    ),
    language!("tsx", tree_sitter_typescript::LANGUAGE_TSX, JAVASCRIPT, TYPESCRIPT, SCRIPT_EXTRAS, TYPESCRIPT_EXTRAS),
    language!("java", tree_sitter_java::LANGUAGE, tree_sitter_java::TAGS_QUERY, CLASS_EXTRAS, JAVA_EXTRAS),
    language!("c", tree_sitter_c::LANGUAGE, tree_sitter_c::TAGS_QUERY, C_EXTRAS),
    language!("h cc cpp cxx hh hpp", tree_sitter_cpp::LANGUAGE, tree_sitter_cpp::TAGS_QUERY, C_EXTRAS),
    language!("cs", tree_sitter_c_sharp::LANGUAGE, tree_sitter_c_sharp::TAGS_QUERY, CLASS_EXTRAS, C_SHARP_EXTRAS),
    language!("go", tree_sitter_go::LANGUAGE, tree_sitter_go::TAGS_QUERY, GO_EXTRAS),
    language!("rs", tree_sitter_rust::LANGUAGE, tree_sitter_rust::TAGS_QUERY, RUST_EXTRAS),
    language!("php", tree_sitter_php::LANGUAGE_PHP, tree_sitter_php::TAGS_QUERY),
];

impl Language {
    pub fn of(extension: &str) -> Option<&'static Self> {
        LANGUAGES.iter().find(|language| language.extensions.split(' ').any(|known| known == extension))
    }

    /// Returns the query for definitions. It is compiled on first use, since that takes up to a tenth of a second.
    pub fn query(&self) -> &Query {
        self.compiled
            .get_or_init(|| Query::new(&(self.grammar)(), &self.queries.join("\n")).expect("a test compiles it"))
    }
}
