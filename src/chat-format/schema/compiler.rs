//! Walks a schema's shapes and generates their grammar rules. Each kind of value has its own file.
//!
//! Throughout, `None` in place of an expression means that no value fits. The caller then omits that key or branch, so
//! that the grammar has no dead end.

use std::collections::HashMap;

use serde_json::Value;

use super::dfa::Class;
use super::literals::one_word_of;
use super::notation::{Notation, choice};
use super::objects;
use super::shape::{Form, Shape, Union};
use super::{SchemaError, arrays, literals, numbers, strings};
use crate::gbnf::{self, Expr, MAX_REPEATS, Rules};

/// Approximate number of rules that one schema may generate. The rest of it is enforced only by validation afterwards.
const BUDGET: usize = 30_000;
/// Maximum nesting depth that the grammar enforces; deeper values are only validated afterwards. It is well within the
/// 128 levels that serde_json parses.
const MAX_DEPTH: usize = 60;

#[derive(Debug, Clone)]
pub struct Compiled {
    pub expr: Expr,
    /// Whether every text that `expr` admits passes [`Schema::check`].
    pub exact: bool,
}

pub struct Compiler<'a> {
    pub rules: &'a mut Rules,
    /// The order in which each of the schema's objects declares its keys.
    pub key_orders: &'a [Vec<String>],
    /// The notation of every value but the outermost.
    pub notation: Notation,
    /// The tag that ends a tagged value, if it could also appear inside a JSON string.
    pub marker: Option<&'static str>,
    /// True as long as the generated rules admit only values that satisfy the schema.
    pub exact: bool,
    pub fault: Option<SchemaError>,
    /// The required key that no value can satisfy, kept for the error message.
    pub impossible_key: Option<String>,
    pub json_classes: HashMap<Class, Expr>,
    values: HashMap<Form, Progress>,
    spent: usize,
    depth: usize,
    deepest: usize,
}

enum Progress {
    /// The value is still being compiled. Holds the rule's name once the value is found to be recursive.
    Open(Option<String>),
    Done {
        expr: Option<Expr>,
        height: usize,
    },
}

pub fn compile(
    root: &Union,
    key_orders: &[Vec<String>],
    rules: &mut Rules,
    notation: Notation,
) -> Result<Compiled, SchemaError> {
    rules.include(gbnf::JSON);
    let marker = match notation {
        Notation::Tagged { after_value, .. } if !after_value.contains('\n') => Some(after_value),
        _ => None,
    };
    let mut compiler = Compiler {
        rules,
        key_orders,
        notation: notation.inner(),
        marker,
        exact: root.exact,
        fault: None,
        impossible_key: None,
        json_classes: HashMap::new(),
        values: HashMap::new(),
        spent: 0,
        depth: 0,
        deepest: 0,
    };
    let expr = match notation {
        Notation::Tagged { .. } => {
            // An argument is read before the branch that it belongs to is known.
            compiler.exact &= root.shapes.len() == 1;
            objects::objects(&mut compiler, "arguments", &root.shapes, notation)
        }
        Notation::Python => objects::objects(&mut compiler, "arguments", &root.shapes, notation),
        _ => compiler.shapes("value", &root.shapes),
    };
    let exact = compiler.exact && compiler.deepest < MAX_DEPTH;
    match (compiler.fault, expr) {
        (Some(fault), _) => Err(fault),
        (None, Some(expr)) => Ok(Compiled { expr: rules.add("schema", expr), exact }),
        (None, None) => {
            let subject = compiler.impossible_key.map_or("it".to_owned(), |key| format!("the required key {key:?}"));
            Err(SchemaError::Unsatisfiable {
                at: String::new(),
                cause: format!("nothing meets all the rules for {subject}"),
            })
        }
    }
}

impl Compiler<'_> {
    /// Compiles the schema of an object member or an array item, and returns a reference to its rule.
    pub fn value(&mut self, hint: &str, form: &Form) -> Option<Expr> {
        match self.values.get_mut(form) {
            Some(Progress::Done { expr, height }) => {
                self.deepest = self.deepest.max(self.depth + *height);
                return expr.clone();
            }
            Some(Progress::Open(name)) => {
                // A recursive value can nest deeper than serde_json can parse.
                self.exact = false;
                return Some(Expr::rule(name.get_or_insert_with(|| self.rules.reserve(hint))));
            }
            None => {}
        }
        if form.is_some() && (self.depth >= MAX_DEPTH || !self.afford(1)) {
            return self.any_value();
        }
        self.values.insert(form.clone(), Progress::Open(None));
        let outer_deepest = std::mem::replace(&mut self.deepest, self.depth + 1);
        self.depth += 1;
        let shapes = self.union(form);
        let body = self.shapes(hint, &shapes);
        self.depth -= 1;
        let height = self.deepest - self.depth;
        self.deepest = self.deepest.max(outer_deepest);

        let expr = if let Some(Progress::Open(Some(name))) = self.values.remove(form) {
            // Rules already refer to this one, so it needs a body even if no value fits.
            let body = body.or_else(|| self.any_value())?;
            self.rules.define(&name, body);
            Some(Expr::rule(&name))
        } else {
            body.map(|body| self.rules.add(hint, body))
        };
        self.values.insert(form.clone(), Progress::Done { expr: expr.clone(), height });
        expr
    }

    pub fn any_value(&mut self) -> Option<Expr> {
        self.exact = false;
        if self.notation == Notation::Json { Some(Expr::rule("value")) } else { self.value("any", &None) }
    }

    pub fn union(&mut self, form: &Form) -> Vec<Shape> {
        let union = Union::of(form);
        self.exact &= union.exact;
        union.shapes
    }

    pub fn shapes(&mut self, hint: &str, shapes: &[Shape]) -> Option<Expr> {
        let mut words = Vec::new();
        let mut choices = Vec::from_iter(objects::objects(self, hint, shapes, self.notation));
        for shape in shapes {
            match shape {
                Shape::Object(_) | Shape::Literal(Value::Object(_)) => {}
                Shape::Literal(Value::Array(items)) => choices.extend(literals::literal_array(self, hint, items)),
                Shape::Literal(value) => words.extend(literals::spellings(self, value)),
                Shape::String(view) => {
                    choices.extend(strings::string(self, hint, view.as_ref(), self.notation.quotes()))
                }
                Shape::Integer(view) => choices.extend(numbers::integer(self, hint, view.as_ref())),
                Shape::Number(view) => choices.extend(numbers::number(self, hint, view.as_ref())),
                Shape::Array(view) => choices.extend(arrays::array(self, hint, view.as_ref())),
            }
        }
        choice(choices.into_iter().chain(one_word_of(words)))
    }

    /// Charges `rules` to the budget and returns true if they fit. If they do not, the caller must use a looser
    /// grammar.
    pub fn afford(&mut self, rules: usize) -> bool {
        let affordable = self.spent + rules <= BUDGET;
        if affordable {
            self.spent += rules;
        }
        self.exact &= affordable;
        affordable
    }

    /// Charges `rules` to the budget without checking it, for a cost that is bounded and unavoidable.
    pub fn spend(&mut self, rules: usize) {
        self.spent += rules;
    }

    /// Matches `unit` from `min` to `max` times. A bound is relaxed if it exceeds llama.cpp's limit or the budget.
    pub fn repeat(&mut self, hint: &str, unit: Expr, min: usize, max: Option<usize>) -> Expr {
        let min_kept = if min <= MAX_REPEATS && (min <= 1 || self.afford(min)) { min } else { 1 };
        let max_kept = max.filter(|&max| max <= MAX_REPEATS && self.afford(max));
        self.exact &= (min_kept, max_kept) == (min, max);
        let unit = self.rules.add(hint, unit);
        self.rules.add(hint, unit.times(min_kept, max_kept))
    }
}
