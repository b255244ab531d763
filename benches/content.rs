//! Times a large table and a large folder, at two sizes. Each figure is compared with a simple baseline from the same
//! run.
//!
//! These jobs take seconds and fill caches, so each is timed whole, and not sampled by Criterion.

use std::fmt::Write as _;
use std::path::Path;
use std::time::{Duration, Instant};

use claw_content::Text;
use claw_content::index::{Embedding, Index, Listed, Query, packed};
use claw_content::tables::{Source, Tables};

const DIMENSIONS: usize = 384;
const VOCABULARY: f64 = 50_000.0;

/// An embedding that returns random vectors of the real size. A search compares them as it would any others.
struct Noise;

impl Embedding for Noise {
    fn name(&self) -> String {
        "noise".to_owned()
    }

    fn embed(&self, texts: Vec<String>) -> Option<Vec<Vec<u8>>> {
        Some(texts.iter().map(|_| packed(&[(); DIMENSIONS].map(|()| fastrand::f32() - 0.5))).collect())
    }
}

fn main() {
    // `cargo test --bench content` runs at a small scale, only to show that the benchmark works.
    let scale = if std::env::args().any(|argument| argument == "--bench") { 1000 } else { 1 };
    fastrand::seed(1);
    for rows in [100 * scale, 1000 * scale] {
        table(rows);
    }
    for files in [scale, 10 * scale] {
        folder(files);
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let started = Instant::now();
    (work(), started.elapsed().as_secs_f64())
}

/// Returns this process's peak resident memory, which is known only on Linux.
fn peak_memory() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    kilobytes.map_or("unknown".to_owned(), |kilobytes| format!("{} MB", kilobytes * 1024 / 1_000_000))
}

fn table(rows: usize) {
    let scratch = tempfile::tempdir().unwrap();
    let location = scratch.path().join("sales.csv");
    let mut text = "Id;Date;Customer;City;Count;Amount\n".to_owned();
    for row in 0..rows {
        let (day, month, cents) = (fastrand::u8(1..29), fastrand::u8(1..13), fastrand::u32(..1_000_000));
        let city = ["Köln", "Bonn", "Ulm"][row % 3];
        let amount = format!("{},{:02} €", cents / 100, cents % 100);
        writeln!(text, "{row};{day:02}.{month:02}.2024;{} {};{city};{};{amount}", word(), word(), row % 7).unwrap();
    }
    let bytes = text.len() as u64;
    std::fs::write(&location, text).unwrap();
    let read = || Ok(std::fs::read(&location).unwrap());
    let source = Source { path: "sales.csv", location: &location, version: "1".to_owned(), bytes, read: &read };
    let ready = || {
        let mut tables = Tables::new().unwrap();
        tables.add(&source, Some(&scratch.path().join("cache"))).unwrap();
        assert_eq!(tables.tables[0].rows, rows);
        tables.describe("Köln", 3000);
        tables
    };
    let (_, first) = timed(ready);
    let (mut tables, second) = timed(ready);
    let (result, query) = timed(|| tables.query("SELECT city, sum(amount) FROM sales GROUP BY city", 9).unwrap());
    assert_eq!(result.count, 3);
    let peak = peak_memory();
    let ((), peer) = timed(|| import_untyped(&location, &scratch.path().join("peer.db")));
    println!(
        "{rows} rows, {} MB: ready in {first:.2} s, {:.1} times an untyped import; again in {second:.3} s; \
        a grouped sum in {query:.2} s; peak {peak}",
        bytes / 1_000_000,
        first / peer,
    );
}

/// Imports a CSV file without column types, as sqlite3's `.import` does.
fn import_untyped(csv: &Path, database: &Path) {
    let connection = rusqlite::Connection::open(database).unwrap();
    connection.execute_batch("PRAGMA journal_mode = OFF; BEGIN; CREATE TABLE t (a, b, c, d, e, f)").unwrap();
    let mut insert = connection.prepare("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?)").unwrap();
    for record in csv::ReaderBuilder::new().delimiter(b';').from_path(csv).unwrap().records() {
        insert.execute(rusqlite::params_from_iter(&record.unwrap())).unwrap();
    }
    connection.execute_batch("COMMIT").unwrap();
}

/// Returns a random word. As in a natural language, a few words are common and most are rare.
fn word() -> String {
    let rank = VOCABULARY.powf(fastrand::f64()) as usize;
    let mut letters = fastrand::Rng::with_seed(rank as u64);
    (0..3 + rank.ilog10()).map(|_| letters.lowercase()).collect()
}

fn folder(files: usize) {
    let scratch = tempfile::tempdir().unwrap();
    let notes = scratch.path().join("notes");
    std::fs::create_dir(&notes).unwrap();
    let sentence = || (0..12).map(|_| word()).collect::<Vec<_>>().join(" ") + ". ";
    for number in 0..files {
        let paragraphs: Vec<String> = (0..4).map(|_| (0..6).map(|_| sentence()).collect()).collect();
        std::fs::write(notes.join(format!("{number}.md")), paragraphs.join("\n\n")).unwrap();
    }
    let later = Instant::now() + Duration::from_secs(3600);
    let paths = || notes.read_dir().unwrap().map(Result::unwrap);
    // This is the work done for each question: the index is opened, and every file is checked for a change.
    let current = || {
        let mut index = Index::open(&scratch.path().join("index.db")).unwrap();
        let listed = |entry: std::fs::DirEntry| Listed {
            path: entry.file_name().into_string().unwrap(),
            version: format!("{:?}", entry.metadata().unwrap().modified().unwrap()),
        };
        let listed: Vec<_> = paths().map(listed).collect();
        index.forget_others(".", &listed).unwrap();
        index.update(&listed, later, |path| Some(Text::plain(&std::fs::read(notes.join(path)).unwrap()))).unwrap();
        index
    };
    let (mut index, indexing) = timed(current);
    index.embed(&Noise, ".", later).unwrap();
    drop(index);

    let mut times = Vec::new();
    for _ in 0..9 {
        let (question, vector) = (sentence(), Noise.embed(vec![String::new()]).unwrap().remove(0));
        let search = || {
            let mut index = current();
            index.embed(&Noise, ".", later).unwrap();
            index.search(&Query { text: &question, scope: ".", vector: Some(&vector) }).unwrap()
        };
        let (hits, seconds) = timed(search);
        assert!(!hits.is_empty());
        let pattern = regex::Regex::new(&format!("(?i){}", question.trim_end_matches(". ").replace(' ', "|"))).unwrap();
        let scan =
            |entry: std::fs::DirEntry| pattern.find_iter(&std::fs::read_to_string(entry.path()).unwrap()).count();
        times.push((seconds, timed(|| paths().map(scan).sum::<usize>()).1));
    }
    times.sort_by(|one, other| one.0.total_cmp(&other.0));
    let (search, scan) = times[times.len() / 2];
    println!(
        "{files} files: indexed in {indexing:.2} s; the median search takes {search:.3} s, {:.2} times a scan for its words",
        search / scan
    );
}
