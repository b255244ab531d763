//! Searches for the settings that are fastest on this machine, one setting at a time.

use std::path::Path;

use super::BenchError;
use super::work::{self, Timing};
use claw_engine::{Engine, KvType, Settings, Tuning, machine};

/// Token counts that imitate an agent step: a long prefill, a short prefill, and a reply.
const LONG: usize = 512;
const SHORT: usize = 24;
const WRITTEN: usize = 32;
/// Fraction of the time that a change must save, in two measurements in a row, to be accepted.
const MARGIN: f64 = 0.03;
/// The larger margin required of a change that loses precision (a quantised KV cache).
const LOSSY_MARGIN: f64 = 0.1;

/// Returns the fastest settings, keeping any that the user has set. `tried` is called with each candidate and its time
/// in seconds.
pub async fn tune(path: &Path, settings: &Settings, tried: &dyn Fn(Tuning, f64)) -> Result<Tuning, BenchError> {
    let load = |tuning| Engine::load(path, &Settings { tuning, cache_dir: None, ..settings.clone() });
    let usual = load(None)?.fit().tuning;
    let seconds = async |tuning: Tuning| {
        // Skip a candidate that the available memory, the model or the user's settings rule out.
        let Some(engine) = load(Some(tuning)).ok().filter(|engine| engine.fit().tuning == tuning) else {
            return Ok(f64::INFINITY);
        };
        let prefix = work::unseen(LONG.min(engine.fit().window / 2));
        let long = Timing::of(&engine, work::story(&prefix, 0, 1)).await?;
        let short = Timing::of(&engine, work::story(&prefix, SHORT, WRITTEN)).await?;
        let seconds = long.whole + short.first + short.writing().map_or(0.0, |speed| WRITTEN as f64 / speed);
        tried(tuning, seconds);
        Ok(seconds)
    };
    let best = search(usual, std::thread::available_parallelism().map_or(1, usize::from), seconds).await?;
    // Values forced by a flag or by low memory are temporary, so the defaults are returned in their place.
    Ok(Tuning {
        threads: if settings.threads.is_some() { machine::threads() } else { best.threads },
        kv_type: if usual.kv_type == KvType::Q8 { KvType::F16 } else { best.kv_type },
        ..best
    })
}

async fn search(
    mut best: Tuning,
    cpus: usize,
    seconds: impl AsyncFn(Tuning) -> Result<f64, BenchError>,
) -> Result<Tuning, BenchError> {
    let Tuning { threads, batch, .. } = best;
    let changes: [&dyn Fn(Tuning) -> Tuning; 7] = [
        &|it| Tuning { threads: cpus, ..it },
        &|it| Tuning { threads: (threads * 3).div_ceil(4), ..it },
        &|it| Tuning { threads: threads.div_ceil(2), ..it },
        &|it| Tuning { batch: batch * 2, ..it },
        &|it| Tuning { batch: batch / 2, ..it },
        &|it| Tuning { flash_attention: !it.flash_attention, ..it },
        &|it| Tuning { flash_attention: true, kv_type: KvType::Q8, ..it },
    ];
    let (mut record, mut tried) = (seconds(best).await?, vec![best]);
    for change in changes {
        let rival = change(best);
        if tried.contains(&rival) {
            continue;
        }
        tried.push(rival);
        let share = 1.0 - if rival.kv_type == best.kv_type { MARGIN } else { LOSSY_MARGIN };
        if seconds(rival).await? < record * share {
            record = seconds(best).await?;
            let again = seconds(rival).await?;
            if again < record * share {
                (best, record) = (rival, again);
            }
        }
    }
    Ok(best)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const USUAL: Tuning = Tuning { threads: 8, batch: 256, flash_attention: true, kv_type: KvType::F16 };

    #[tokio::test]
    async fn gains_accumulate_and_a_small_gain_does_not_justify_lower_precision() {
        let seconds = async |it: Tuning| {
            let gains = [(it.threads == 6, 0.8), (it.batch == 128, 0.9), (it.kv_type == KvType::Q8, 0.95)];
            Ok(gains.iter().filter(|gain| gain.0).map(|gain| gain.1).product())
        };
        assert_eq!(search(USUAL, 16, seconds).await.unwrap(), Tuning { threads: 6, batch: 128, ..USUAL });
    }

    #[tokio::test]
    async fn a_machine_that_speeds_up_during_the_search_does_not_change_the_result() {
        let slowness = Cell::new(2.0);
        assert_eq!(search(USUAL, 16, async |_| Ok(slowness.replace(1.0))).await.unwrap(), USUAL);
    }
}
