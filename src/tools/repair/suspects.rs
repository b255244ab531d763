//! Fault localisation: finds the likely places of a bug from a failed command's output.
//!
//! A definition is a suspect if the output names one of its lines, or if the failing tests reach it and few other tests
//! do. What a test reaches is judged by names alone, so this works in every language and runs no code.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::output;
use crate::Workspace;
use claw_content::code::{Source, is_test, names_in};
use claw_content::words::terms;

const MAX_FILES: usize = 3000;
const MAX_TESTS: usize = 2000;
/// Maximum depth to which calls are followed.
const DEPTH: usize = 5;
/// Factor by which each level of calls reduces a definition's score.
const DECAY: f64 = 0.7;
const FAILURE_BYTES: usize = 600;

pub struct Analysis {
    /// The suspects, most likely first. Test code is never a suspect.
    pub suspects: Vec<Suspect>,
    /// The first failure's output, preceded by the lines of its test.
    pub failure: String,
}

pub struct Suspect {
    pub path: String,
    name: String,
    pub lines: Range<usize>,
    /// The suspect's lines that the output names, counted from 0.
    pub named_lines: Vec<usize>,
    pub score: f64,
}

/// A node of the call graph: a function, or another definition that contains no definitions.
struct Node {
    file: usize,
    name: String,
    /// Name of the enclosing class. Using that name reaches the class's constructor and operators.
    owner: Option<String>,
    lines: Range<usize>,
    is_test: bool,
    uses: BTreeSet<String>,
}

struct Graph {
    files: Vec<(String, String)>,
    nodes: Vec<Node>,
    by_name: HashMap<String, Vec<usize>>,
}

impl Suspect {
    pub fn title(&self) -> String {
        format!("{} in {}", self.name, self.path)
    }
}

impl Analysis {
    pub fn of(workspace: &Workspace, output: &str, command: &str) -> Self {
        let graph = Graph::of(workspace);
        let frames = graph.frames(output);
        let node_at = |&(file, line): &(usize, usize)| {
            graph.nodes.iter().rposition(|it| it.file == file && it.lines.contains(&line))
        };
        let framed: Vec<_> = frames.iter().filter_map(node_at).collect();
        let is_case = |node: &Node| node.is_test && node.name.to_lowercase().starts_with("test");
        let mut failing: BTreeSet<_> = framed.iter().copied().filter(|&node| is_case(&graph.nodes[node])).collect();
        let failed_names =
            regex!(r"(?im)^.*(?-i:FAIL|ERROR|failed).*$").find_iter(output).flat_map(|line| names_in(line.as_str()));
        failing.extend(failed_names.flat_map(|name| graph.named(name)).filter(|&node| is_case(&graph.nodes[node])));

        // These measure how strongly the failing tests reach each definition, and how strongly all tests do.
        let mut by_failing = vec![0.0; graph.nodes.len()];
        let mut by_all = vec![0.0; graph.nodes.len()];
        let others = (0..graph.nodes.len()).filter(|node| is_case(&graph.nodes[*node]) && !failing.contains(node));
        for test in failing.iter().copied().chain(others.take(MAX_TESTS)) {
            for (node, strength) in graph.reach(graph.nodes[test].uses.iter().map(String::as_str)) {
                by_all[node] += strength;
                by_failing[node] += if failing.contains(&test) { strength } else { 0.0 };
            }
        }
        let ochiai = |(failed, all): (&f64, &f64)| failed / (failing.len() as f64 * all).sqrt().max(f64::EPSILON);
        let mut scores: Vec<f64> = by_failing.iter().zip(&by_all).map(ochiai).collect();

        let line_at = |&(file, line): &(usize, usize)| graph.files[file].1.lines().nth(line).unwrap_or_default();
        let mut on_failing_lines: Vec<_> = frames.iter().flat_map(|frame| names_in(line_at(frame))).collect();
        if failing.is_empty() {
            // No failing test is known, so the search starts from names in the output and in the files that the command
            // mentions.
            on_failing_lines.extend(names_in(output));
            let named = graph.files.iter().filter(|(path, _)| command.contains(path.as_str()));
            on_failing_lines.extend(named.flat_map(|(_, text)| names_in(text)));
        }
        graph
            .reach(on_failing_lines.into_iter())
            .into_iter()
            .for_each(|(node, strength)| scores[node] += 0.4 * strength);
        framed.iter().collect::<BTreeSet<_>>().into_iter().for_each(|&node| scores[node] += 0.4);
        let titles: BTreeSet<_> = failing.iter().flat_map(|&test| terms(&graph.nodes[test].name)).collect();
        for (node, score) in graph.nodes.iter().zip(&mut scores).filter(|(_, score)| **score > 0.0) {
            let name = terms(&node.name);
            *score += if !name.is_empty() && name.iter().all(|term| titles.contains(term)) { 0.3 } else { 0.0 };
        }

        let suspect = |(node, score): (&Node, f64)| Suspect {
            path: graph.files[node.file].0.clone(),
            name: node.name.clone(),
            lines: node.lines.clone(),
            named_lines: frames
                .iter()
                .filter(|(file, line)| *file == node.file && node.lines.contains(line))
                .map(|it| it.1)
                .collect(),
            score,
        };
        let mut suspects: Vec<_> =
            graph.nodes.iter().zip(scores).filter(|(node, score)| !node.is_test && *score > 0.0).map(suspect).collect();
        // A named line outside every definition, as in a script, is a suspect of its own.
        for &(file, line) in frames.iter().filter(|frame| node_at(frame).is_none() && !is_test(&graph.files[frame.0].0))
        {
            let (path, name) = (graph.files[file].0.clone(), format!("line {}", line + 1));
            suspects.push(Suspect { path, name, lines: line..line + 1, named_lines: vec![line], score: 0.5 });
        }
        suspects.sort_by(|one, other| other.score.total_cmp(&one.score));
        Self { failure: graph.first_failure(output, &frames), suspects }
    }
}

impl Graph {
    fn of(workspace: &Workspace) -> Self {
        let mut graph = Self { files: Vec::new(), nodes: Vec::new(), by_name: HashMap::new() };
        let paths = workspace.reader().files_at(".").unwrap_or_default().into_iter();
        for path in paths.filter(|path| claw_content::Kind::of(path) == claw_content::Kind::Code).take(MAX_FILES) {
            let Ok(text) = workspace.reader().read_text(&path).map(|text| text.body) else { continue };
            if let Some(source) = Source::parse(&path, &text) {
                graph.add_nodes(&path, &text, &source);
            }
            graph.files.push((path, text));
        }
        for (index, node) in graph.nodes.iter().enumerate() {
            let is_implicit = node.name.starts_with("__") || matches!(node.name.as_str(), "constructor" | "new");
            for name in [&node.name].into_iter().chain(node.owner.as_ref().filter(|_| is_implicit)) {
                graph.by_name.entry(name.clone()).or_default().push(index);
            }
        }
        graph
    }

    fn add_nodes(&mut self, path: &str, text: &str, source: &Source) {
        let definitions = source.definitions();
        let names: Vec<_> = source.names().collect();
        // Rust keeps its tests at the end of the file that they test.
        let tests_start = text.lines().position(|line| line.starts_with("#[cfg(test)]")).unwrap_or(usize::MAX);
        for (index, definition) in definitions.iter().enumerate() {
            let mut outer = definitions[..index].iter().rev().filter(|it| it.lines.contains(&definition.lines.start));
            let has_inner = definitions.get(index + 1).is_some_and(|next| definition.lines.contains(&next.name_line));
            if outer.clone().any(|it| it.is_function) || has_inner && !definition.is_function {
                continue;
            }
            let start = names.partition_point(|&(_, line)| line < definition.lines.start);
            let inside = names[start..].iter().take_while(|(_, line)| definition.lines.contains(line));
            self.nodes.push(Node {
                file: self.files.len(),
                name: definition.name.clone(),
                owner: outer.next().map(|it| it.name.clone()),
                lines: definition.lines.clone(),
                is_test: is_test(path) || definition.lines.start > tests_start,
                uses: inside.map(|&(name, _)| name.to_owned()).collect(),
            });
        }
    }

    fn named(&self, name: &str) -> Vec<usize> {
        self.by_name.get(name).cloned().unwrap_or_default()
    }

    /// Returns the definitions that are reachable from these names, each with a strength of up to 1.
    fn reach<'a>(&'a self, names: impl Iterator<Item = &'a str>) -> HashMap<usize, f64> {
        let mut reached = HashMap::new();
        let mut level: Vec<_> = names.collect();
        for depth in 0..DEPTH {
            let mut next = Vec::new();
            for node in level.into_iter().flat_map(|name| self.named(name)) {
                reached.entry(node).or_insert_with(|| {
                    next.extend(self.nodes[node].uses.iter().map(String::as_str));
                    DECAY.powi(depth as i32)
                });
            }
            level = next;
        }
        reached
    }

    /// Returns the locations that the output names, as pairs of a file index and a line counted from 0.
    fn frames(&self, output: &str) -> Vec<(usize, usize)> {
        let frame = |found: regex::Captures| {
            let named = found[1].trim_start_matches("./");
            let is_it =
                |(path, _): &(String, String)| path == named || !named.contains('/') && crate::base_name(path) == named;
            Some((self.files.iter().position(is_it)?, found[2].parse::<usize>().ok()?.checked_sub(1)?))
        };
        regex!(r#"(?i)([\w./-]+\.\w{1,4})(?:", line | on line |:|\()([0-9]+)"#)
            .captures_iter(output)
            .filter_map(frame)
            .collect()
    }

    fn first_failure(&self, output: &str, frames: &[(usize, usize)]) -> String {
        let failure = output::digest(output::failure(output, 0));
        let failure = failure.split("\n====").next().unwrap_or_default().trim_start_matches('_').trim_start();
        let failure = format!("{failure:.FAILURE_BYTES$}");
        let Some(&(file, line)) = frames.iter().find(|(file, _)| is_test(&self.files[*file].0)) else { return failure };
        let start =
            self.nodes.iter().find(|it| it.file == file && it.lines.contains(&line)).map_or(0, |it| it.lines.start);
        let start = start.max(line.saturating_sub(3));
        let test = self.files[file].1.lines().skip(start).take(line + 1 - start).collect::<Vec<_>>().join("\n");
        format!("{test:.500}\n\n{failure}")
    }
}
