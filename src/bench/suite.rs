//! Decides which benchmarks run, how often, and in what order.

use std::path::Path;
use std::time::Instant;

use regex::Regex;

use super::report::{Figure, Unit};
use super::work::{self, Timing};
use super::{BenchError, Report};
use claw_chat::{Error, FinishReason, Model, Request};
use claw_engine::timing::Replay;
use claw_engine::{Engine, PromptCacheDir, Settings, kernels, limits, machine};

const DEPTHS: [usize; 4] = [0, 1024, 4096, 16_384];
/// Tokens of the context window that a benchmark needs in addition to its prefix.
const WORKING_TOKENS: usize = 512;
const GRAMMAR_REPLAYS: usize = 20;

/// Selects the benchmarks and sets their sizes.
pub struct Plan {
    /// If set, only the benchmark groups whose names match are run.
    pub only: Option<Regex>,
    pub rounds: usize,
    /// Length of the cached prefix, in tokens.
    pub prefix: usize,
    /// Number of uncached prompt tokens to prefill.
    pub read: usize,
    /// Number of prose tokens to decode.
    pub written: usize,
    pub rewritten_lines: usize,
    /// Time limit for one benchmark, in seconds. A further round or depth is skipped if it would exceed this.
    pub patience: f64,
}

impl Plan {
    pub const GROUPS: [&str; 6] = ["prose", "prefix", "call", "rewrite", "grammar", "memory"];
    pub const QUICK: Self =
        Self { only: None, rounds: 3, prefix: 1024, read: 96, written: 16, rewritten_lines: 12, patience: 18.0 };
    pub const FULL: Self =
        Self { only: None, rounds: 3, prefix: 1500, read: 256, written: 48, rewritten_lines: 40, patience: 600.0 };

    pub fn has(&self, group: &str) -> bool {
        self.only.as_ref().is_none_or(|only| only.is_match(group))
    }
}

pub struct Suite<'a> {
    pub plan: Plan,
    pub peer: Option<&'a dyn Model>,
    /// Callback that is told which benchmark is running, and which had to be skipped.
    pub progress: &'a dyn Fn(&str),
    /// Callback that gets each figure as soon as it is known.
    pub measured: &'a dyn Fn(&Figure),
}

/// A figure's name and unit, and the function that computes its value from a timing.
type Gauge<'a> = (String, Unit, &'a dyn Fn(&Timing) -> Option<f64>);

impl Suite<'_> {
    pub async fn run(&self, name: &str, path: &Path, settings: &Settings) -> Result<Report, BenchError> {
        // Use a temporary prompt cache. The user's cache would not start cold, and should not fill up with test text.
        let scratch = tempfile::Builder::new().prefix("claw-bench-").tempdir()?;
        let library = PromptCacheDir { folder: scratch.path().to_owned(), bytes: u64::MAX };
        let settings = Settings { cache_dir: Some(library), ..settings.clone() };
        (self.progress)("loading the model");
        let (mut engine, mut figures) = (Engine::load(path, &settings)?, Vec::new());
        let (fit, plan) = (engine.fit(), &self.plan);
        let needed = plan.prefix + WORKING_TOKENS;
        if fit.window < needed {
            return Err(
                Error::field("the window", format!("is under the {needed} tokens of this work; raise --ctx")).into()
            );
        }
        let prefix = work::unseen(plan.prefix);
        if plan.has("prefix") {
            figures.extend(self.first_tokens(&engine, &prefix).await?);
            (self.progress)("timing: loading again");
            let mut starts = [("load", Unit::Seconds), ("load and first token, prefix on disk", Unit::Seconds)]
                .map(|(name, unit)| Figure::new(name, unit, Vec::new()));
            let mut rounds = self.rounds();
            while rounds() {
                drop(engine);
                let started = Instant::now();
                engine = Engine::load(path, &settings)?;
                starts[0].samples.push(started.elapsed().as_secs_f64());
                let is_warm = Timing::of(&engine, work::story(&prefix, 4, 1)).await?.usage.cached_tokens > 0;
                starts[1].samples.extend(is_warm.then(|| started.elapsed().as_secs_f64()));
            }
            figures.splice(..0, self.report(starts.into_iter().filter(|figure| !figure.samples.is_empty())));
        }
        if plan.has("prose") {
            figures.extend(self.prose(&engine, &prefix).await?);
        }
        figures.extend(self.agent_work(&engine).await?);
        if plan.has("grammar") {
            figures.extend(self.report(self.grammar(engine.replay()?)));
        }
        if plan.has("memory") {
            (self.progress)("timing: memory");
            let peak = Figure::new("peak memory", Unit::Gigabytes, vec![machine::peak_memory() as f64 / 1e9]);
            figures.extend(self.report([peak]));
            let [bytes, products] =
                [engine.weight_bytes(), engine.prefill_products()].map(|it| it.filter(|_| fit.gpus == 0));
            drop(engine);
            let bandwidth = limit("memory bandwidth", Unit::GigabytesASecond, limits::bandwidth(fit.tuning.threads));
            let decode = share("writing, of that bandwidth", &bandwidth, bytes, &figures, "write at depth 0");
            figures.extend(self.report([bandwidth].into_iter().chain(decode)));
            if let Some(isa) = kernels::best() {
                let peak = limit("8-bit products", Unit::BillionsASecond, limits::arithmetic(isa, fit.tuning.threads));
                let prefill = share("reading, of those products", &peak, products, &figures, "read at depth 0");
                figures.extend(self.report([peak].into_iter().chain(prefill)));
            }
        }
        Ok(Report::new(name, fit, figures))
    }

    async fn first_tokens(&self, own: &dyn Model, prefix: &str) -> Result<Vec<Figure>, Error> {
        let first = |state: &str| -> Gauge {
            (format!("first token, prefix of {} {state}", self.plan.prefix), Unit::Seconds, &|it| Some(it.first))
        };
        // Later benchmarks reuse this prefix, so it must be the last prompt that is prefilled here.
        let mut cold = self.time(own, 1, &[first("unseen")], &|_| work::story(prefix, 4, 1)).await?;
        cold.extend(self.time(own, self.plan.rounds, &[first("in memory")], &|_| work::story(prefix, 4, 1)).await?);
        Ok(cold)
    }

    /// Measures prefill and decode speed at each depth that fits the context window and the time limit.
    async fn prose(&self, own: &dyn Model, known: &str) -> Result<Vec<Figure>, Error> {
        let Plan { read, written, prefix, rounds, patience, .. } = self.plan;
        let window = self.peer.map_or(usize::MAX, Model::window).min(own.window());
        let (mut figures, mut speed) = (Vec::new(), f64::INFINITY);
        for depth in DEPTHS.map(|depth| if depth == DEPTHS[1] { prefix } else { depth }) {
            if depth + WORKING_TOKENS > window || depth > prefix && depth as f64 / speed > patience.min(60.0) {
                break;
            }
            let text = if depth == prefix { known.to_owned() } else { work::unseen(depth) };
            self.prime(own, work::story(&text, 4, 1)).await?;
            let reading = |it: &Timing| {
                let unseen = it.usage.prompt_tokens.saturating_sub(it.usage.cached_tokens);
                // If the server reports no cached tokens, count only the new ones, or it would seem to have prefilled
                // the prefix too.
                Some(if it.usage.cached_tokens == 0 && depth > 0 { read } else { unseen } as f64 / it.first)
            };
            let gauges: [Gauge; 2] = [
                (format!("read at depth {depth}"), Unit::TokensASecond, &reading),
                (format!("write at depth {depth}"), Unit::TokensASecond, &Timing::writing),
            ];
            let timed = self.time(own, rounds, &gauges, &|_| work::story(&text, read, written)).await?;
            speed = timed.first().map_or(speed, Figure::median);
            figures.extend(timed);
        }
        Ok(figures)
    }

    async fn agent_work(&self, own: &dyn Model) -> Result<Vec<Figure>, Error> {
        let (mut figures, Plan { rounds, rewritten_lines: lines, .. }) = (Vec::new(), &self.plan);
        if self.plan.has("call") {
            self.prime(own, work::call()).await?;
            let gauge: Gauge = ("short call, prompt cached".into(), Unit::Seconds, &|it| {
                (it.reason == FinishReason::ToolCalls).then_some(it.whole)
            });
            figures.extend(self.time(own, *rounds, &[gauge], &|_| work::call()).await?);
        }
        for (as_call, form) in [(true, "a call"), (false, "text")].into_iter().filter(|_| self.plan.has("rewrite")) {
            self.prime(own, work::rewrite(*lines, 0, as_call)).await?;
            // Two engines may generate different text, so this compares speeds and not total times. A reply that is too
            // short to be a rewrite is discarded.
            let speed =
                |it: &Timing| (it.usage.reply_tokens > lines * 3).then(|| it.usage.reply_tokens as f64 / it.whole);
            let gauge: Gauge = (format!("rewrite {lines} lines as {form}"), Unit::TokensASecond, &speed);
            figures.extend(self.time(own, *rounds, &[gauge], &|round| work::rewrite(*lines, round, as_call)).await?);
        }
        Ok(figures)
    }

    fn grammar(&self, mut replay: Replay) -> [Figure; 3] {
        (self.progress)("timing: sampling");
        let mut figure = |name: &str, replays: usize, step: fn(&mut Replay) -> usize| {
            let mut sample = || {
                let started = Instant::now();
                let tokens: usize = (0..replays).map(|_| step(&mut replay)).sum();
                started.elapsed().as_secs_f64() * 1e6 / tokens as f64
            };
            Figure::new(name, Unit::Microseconds, (0..self.plan.rounds).map(|_| sample()).collect())
        };
        [
            figure("sample a token", GRAMMAR_REPLAYS, Replay::plain),
            figure("sample under a grammar", GRAMMAR_REPLAYS, Replay::constrained),
            figure("sample under a full mask", 1, Replay::full_mask),
        ]
    }

    /// Prefills a prompt on the local model and the peer, without timing it.
    async fn prime(&self, own: &dyn Model, request: Request) -> Result<(), Error> {
        for model in [own].into_iter().chain(self.peer) {
            // Some servers return an error for a truncated tool call, but they have still prefilled the prompt.
            match Timing::of(model, Request { max_tokens: Some(1), ..request.clone() }).await {
                Err(error) if request.tools.is_empty() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Times `request` for up to `rounds` rounds, and returns a figure for each gauge that has samples. The local model
    /// and the peer take turns to go first, because a machine's speed drifts.
    async fn time(
        &self,
        own: &dyn Model,
        rounds: usize,
        gauges: &[Gauge<'_>],
        request: &dyn Fn(usize) -> Request,
    ) -> Result<Vec<Figure>, Error> {
        (self.progress)(&format!("timing: {}", gauges[0].0));
        let mut figures: Vec<_> = gauges.iter().map(|(name, unit, _)| Figure::new(name, *unit, Vec::new())).collect();
        let mut has_time = self.rounds();
        for round in (1..=rounds).take_while(|_| has_time()) {
            let (request, mut timings) = (request(round), [None, None]);
            for side in [round + 1, round].map(|turn| turn % 2) {
                let Some(model) = [Some(own), self.peer][side] else { continue };
                match Timing::of(model, request.clone()).await {
                    Ok(timing) if timing.has_reasoned && side == 1 => {
                        (self.progress)("left out: the peer thinks; turn that off")
                    }
                    Ok(timing) => timings[side] = Some(timing),
                    Err(error) if side == 1 => (self.progress)(&format!("left out: {error}")),
                    Err(error) => return Err(error),
                }
            }
            for (figure, (.., gauge)) in figures.iter_mut().zip(gauges) {
                let [own, peer] = timings.each_ref().map(|timing| timing.as_ref().and_then(gauge));
                let is_paired = figure.samples.len() == figure.peer_samples.len();
                figure.samples.extend(own);
                figure.peer_samples.extend(own.and(peer).filter(|_| is_paired));
            }
        }
        for figure in figures.extract_if(.., |figure| figure.samples.is_empty()) {
            (self.progress)(&format!("left out: the model did not do the work for \"{}\"", figure.name));
        }
        Ok(self.report(figures))
    }

    /// Passes `figures` to the callback, and returns them.
    fn report(&self, figures: impl IntoIterator<Item = Figure>) -> Vec<Figure> {
        figures.into_iter().inspect(self.measured).collect()
    }

    /// Returns a function to call before each round. It returns false once the round or time limit is reached.
    fn rounds(&self) -> impl FnMut() -> bool {
        let (started, mut done) = (Instant::now(), 0);
        let patience = self.plan.patience * if self.peer.is_some() { 3.0 } else { 1.0 };
        move || {
            done += 1;
            let projected = started.elapsed().as_secs_f64() * done as f64 / (done - 1).max(1) as f64;
            done <= self.plan.rounds && (done == 1 || projected <= patience)
        }
    }
}

/// Returns one of the machine's limits, in billions per second.
fn limit(name: &str, unit: Unit, per_second: Vec<f64>) -> Figure {
    Figure::new(name, unit, per_second.into_iter().map(|rate| rate / 1e9).collect())
}

/// Returns the share of `limit` that the figure named `speed` uses, if each of its tokens needs `per_token` of it.
fn share(name: &str, limit: &Figure, per_token: Option<u64>, figures: &[Figure], speed: &str) -> Option<Figure> {
    let (speeds, per_token) = (&figures.iter().find(|figure| figure.name == speed)?.samples, per_token? as f64);
    let shares = speeds.iter().map(|speed| 100.0 * speed * per_token / 1e9 / limit.median());
    Some(Figure::new(name, Unit::Percent, shares.collect()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use claw_testing::scripted::{Scripted, says};

    #[tokio::test]
    async fn both_sides_get_the_same_requests_and_none_is_sent_twice() {
        let [own, peer] = [(); 2].map(|()| Scripted::new((0..3).map(|_| says("Once.")).collect::<Vec<_>>()));
        let suite = Suite { plan: Plan::QUICK, peer: Some(&peer), progress: &|_| {}, measured: &|_| {} };
        let gauges: [Gauge; 2] =
            [("a".into(), Unit::Seconds, &|it| Some(it.whole)), ("b".into(), Unit::Seconds, &|_| None)];
        let figures = suite.time(&own, 3, &gauges, &|_| work::story("", 20, 1)).await.unwrap();
        assert_eq!((figures.len(), figures[0].samples.len(), figures[0].peer_samples.len()), (1, 3, 3));
        let [own, peer] = [own, peer].map(|model| Vec::from_iter(model.requests().into_iter().map(|it| it.messages)));
        assert!(own == peer && own[0] != own[1]);
    }
}
