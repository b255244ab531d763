//! Compares `ms-marco-minilm`, as claw imports it, with the original weights.

use super::*;
use crate::testing::{pulled, small_model};

/// Queries and documents, with the logits that transformers 5.27 gives them.
const SCORED: [(&str, [(&str, f32); 4]); 2] = [
    (
        "When does the bakery open on Sundays?",
        [
            ("On Sundays the bakery opens at eight and closes at noon.", 9.795),
            ("The bakery sells rye bread, rolls and plum cake.", -4.1),
            ("Trains to the coast leave every twenty minutes.", -11.169),
            ("Das Café öffnet sonntags um 9 Uhr.", -10.821),
        ],
    ),
    (
        "how to undo the last git commit",
        [
            ("Run git reset --soft HEAD~1 to take back the latest commit and keep its changes.", 1.273),
            ("git push uploads your commits to a remote.", -3.76),
            ("Press Ctrl+Z to undo typing.", -4.587),
            ("", -10.804),
        ],
    ),
];

fn reranker() -> Reranker {
    Reranker::load(&pulled("ms-marco-minilm"), &settings()).unwrap()
}

#[tokio::test]
async fn scores_agree_with_those_of_transformers() {
    let reranker = reranker();
    for (query, documents) in SCORED {
        let texts = documents.map(|(text, _)| text.to_owned()).to_vec();
        let ranking = reranker.rank(query.into(), texts, usize::MAX).await.unwrap();
        assert_eq!(ranking.scores.len(), documents.len());
        for (score, (text, expected)) in ranking.scores.into_iter().zip(documents) {
            println!("{score:.3} against {expected} for {text:?}");
            assert!((score - expected).abs() < 0.05, "{text}: {score} is not {expected}");
        }
    }
}

#[tokio::test]
async fn an_answer_beyond_the_window_counts_unless_the_document_is_cut_before_it() {
    let (query, [(answer, _), _, (other, _), _]) = SCORED[0];
    let (reranker, long) = (reranker(), format!("{other} ").repeat(60) + answer);
    let score = async |max_tokens| reranker.rank(query.into(), vec![long.clone()], max_tokens).await.unwrap().scores[0];
    assert!(score(usize::MAX).await > 0.0);
    assert!(score(100).await < -5.0);
}

#[test]
fn a_model_is_loaded_only_for_its_own_kind_of_work() {
    let (reranker, settings) = (pulled("ms-marco-minilm"), settings());
    for (error, words) in [
        (Engine::load(&reranker, &settings).err(), "only reranks documents, and does not chat"),
        (Embedder::load(&reranker, &settings).err(), "`claw pull all-minilm`"),
        (Reranker::load(small_model(), &settings).err(), "`claw pull ms-marco-minilm`"),
    ] {
        let error = error.unwrap().to_string();
        assert!(error.contains(words), "{error}");
    }
}
