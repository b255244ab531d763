//! Flattens a schema's normal form into the plain shapes that a value may take.

use jsonschema::JsonType;
use jsonschema::canonical::{
    ArrayView, CanonicalKind, CanonicalSchema, CanonicalView, IntegerView, NumberView, ObjectView, StringView,
};
use serde_json::{Number, Value};

/// Maximum number of pairs of branches that are intersected for one value.
const MAX_PAIRS: usize = 200;
const MAX_LEVELS: usize = 8;

/// A schema in normal form. `None` admits any value.
pub type Form = Option<CanonicalSchema>;

/// One plain alternative of a schema: a literal, or a type with its constraints. `None` admits any value of that type.
#[derive(Debug, Clone, PartialEq)]
pub enum Shape {
    Literal(Value),
    String(Option<StringView>),
    Integer(Option<IntegerView>),
    Number(Option<NumberView>),
    Array(Option<ArrayView>),
    Object(Option<ObjectView>),
}

/// The shapes that a value may take.
#[derive(Debug, Clone)]
pub struct Union {
    pub shapes: Vec<Shape>,
    /// False if the shapes admit more than the schema does.
    pub exact: bool,
}

impl Union {
    pub fn of(form: &Form) -> Self {
        let mut flattener = Flattener { exact: true, pairs_left: MAX_PAIRS };
        let shapes = match form.as_ref().and_then(|schema| flattener.leaves(schema, 0)) {
            Some(leaves) => leaves.iter().flat_map(Shape::all_of).collect(),
            None => {
                use JsonType::{Array, Boolean, Null, Number, Object, String};
                [Object, Array, String, Number, Boolean, Null].into_iter().flat_map(Shape::all_of_type).collect()
            }
        };
        Self { shapes, exact: flattener.exact }
    }
}

/// Expands the references and combinators that remain in the normal form.
struct Flattener {
    exact: bool,
    pairs_left: usize,
}

impl Flattener {
    /// Returns plain schemas whose union covers `schema`. `None` stands for any value.
    fn leaves(&mut self, schema: &CanonicalSchema, level: usize) -> Option<Vec<CanonicalSchema>> {
        let (mut leaves, mut followed) = (Vec::new(), Vec::new());
        let mut pending = vec![schema.clone()];
        while let Some(schema) = pending.pop() {
            match schema.view() {
                CanonicalView::False => {}
                CanonicalView::True => return None,
                CanonicalView::AnyOf(choices) => pending.extend(choices),
                CanonicalView::OneOf(choices) => {
                    self.exact = self.exact && self.are_disjoint(&choices);
                    pending.extend(choices);
                }
                CanonicalView::AllOf(parts) if level < MAX_LEVELS => leaves.extend(self.common(&parts, level + 1)?),
                // Following each reference once keeps a cycle of them from becoming left recursion.
                CanonicalView::Reference(uri) if followed.contains(&uri) => self.exact = false,
                CanonicalView::Reference(uri) if let Some(target) = schema.definition(&uri) => {
                    pending.push(target);
                    followed.push(uri);
                }
                CanonicalView::AllOf(_)
                | CanonicalView::Reference(_)
                | CanonicalView::Not(_)
                | CanonicalView::Raw(_) => {
                    self.exact = false;
                    return None;
                }
                _ => leaves.push(schema),
            }
        }
        Some(leaves)
    }

    /// Returns the plain schemas of the intersection of `parts`. A part that cannot be intersected is skipped.
    fn common(&mut self, parts: &[CanonicalSchema], level: usize) -> Option<Vec<CanonicalSchema>> {
        let mut common: Option<Vec<CanonicalSchema>> = None;
        for part in parts {
            self.pairs_left = self.pairs_left.checked_sub(1).or_else(|| self.give_up())?;
            let Some(leaves) = self.leaves(part, level) else { continue };
            common = Some(match common {
                Some(so_far) => self.product(&so_far, &leaves, level).or_else(|| self.give_up()).unwrap_or(so_far),
                None => leaves,
            });
        }
        common
    }

    fn product(
        &mut self,
        left: &[CanonicalSchema],
        right: &[CanonicalSchema],
        level: usize,
    ) -> Option<Vec<CanonicalSchema>> {
        self.pairs_left = self.pairs_left.checked_sub(left.len() * right.len())?;
        let pairs = left.iter().flat_map(|a| right.iter().map(move |b| a.intersect(b)));
        Some(pairs.map(|both| self.leaves(&both.ok()?, level)).collect::<Option<Vec<_>>>()?.concat())
    }

    fn are_disjoint(&mut self, choices: &[CanonicalSchema]) -> bool {
        let Some(left) = self.pairs_left.checked_sub(choices.len() * choices.len() / 2) else { return false };
        self.pairs_left = left;
        let mut pairs = choices.iter().enumerate().flat_map(|(i, a)| choices[..i].iter().map(move |b| a.intersect(b)));
        pairs.all(|both| both.is_ok_and(|both| both.kind() == CanonicalKind::False))
    }

    fn give_up<T>(&mut self) -> Option<T> {
        self.exact = false;
        None
    }
}

impl Shape {
    pub fn is_string(&self) -> bool {
        matches!(self, Self::String(_) | Self::Literal(Value::String(_)))
    }

    pub fn is_object(&self) -> bool {
        matches!(self, Self::Object(_) | Self::Literal(Value::Object(_)))
    }

    fn all_of(leaf: &CanonicalSchema) -> Vec<Self> {
        match leaf.view() {
            CanonicalView::MultiType(types) => types.iter().flat_map(Self::all_of_type).collect(),
            CanonicalView::Const(value) => vec![Self::Literal(value)],
            CanonicalView::Enum(values) => values.into_iter().map(Self::Literal).collect(),
            CanonicalView::String(view) => vec![Self::String(Some(view))],
            CanonicalView::Integer(view) => vec![Self::Integer(Some(view))],
            CanonicalView::Number(view) => vec![Self::Number(Some(view))],
            CanonicalView::Array(view) => vec![Self::Array(Some(view))],
            CanonicalView::Object(view) => vec![Self::Object(Some(view))],
            // This is a Draft 4 integer, which may not be written as `1.0`. The grammar never writes it that way.
            CanonicalView::TypedGroup(group) => Self::all_of(&group.body),
            _ => Vec::new(),
        }
    }

    fn all_of_type(kind: JsonType) -> Vec<Self> {
        match kind {
            JsonType::Null => vec![Self::Literal(Value::Null)],
            JsonType::Boolean => vec![Self::Literal(true.into()), Self::Literal(false.into())],
            JsonType::String => vec![Self::String(None)],
            JsonType::Integer => vec![Self::Integer(None)],
            JsonType::Number => vec![Self::Number(None)],
            JsonType::Array => vec![Self::Array(None)],
            JsonType::Object => vec![Self::Object(None)],
        }
    }
}

/// Converts the bounds on a length or a count to `usize`. A missing minimum is 0.
pub fn counts(min: &Option<Number>, max: &Option<Number>) -> (usize, Option<usize>) {
    let count = |bound: &Option<Number>| Some(bound.as_ref()?.as_f64()? as usize);
    (count(min).unwrap_or(0), count(max))
}
