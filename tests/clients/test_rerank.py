"""The rerank routes on the real model, through Cohere's clients and as llama-server's clients call them."""

import subprocess
from types import SimpleNamespace
from typing import Any

import cohere
import httpx
import pytest
from conftest import EMBEDDER, ENVIRONMENT, MODEL, QUESTION
from scripted import CLAW

RERANKER = "ms-marco-minilm"
QUERY = "When does the bakery open on Sundays?"
DOCUMENTS = [
    "Trains to the coast leave every twenty minutes.",
    "On Sundays the bakery opens at eight and closes at noon.",
    "The bakery sells rye bread, rolls and plum cake.",
]


@pytest.fixture(scope="module", autouse=True)
def reranker() -> None:
    subprocess.run([CLAW, "pull", RERANKER], env=ENVIRONMENT, check=True)


def post(server: SimpleNamespace, path: str, **body: Any) -> httpx.Response:
    return httpx.post(server.url + path, json=body, headers={"Authorization": f"Bearer {server.key}"}, timeout=60)


def test_coheres_second_client_gets_the_best_documents_first(server: SimpleNamespace) -> None:
    client = cohere.ClientV2(api_key=server.key, base_url=server.url)
    results = client.rerank(model=RERANKER, query=QUERY, documents=DOCUMENTS, top_n=2).results
    assert [result.index for result in results] == [1, 2]
    assert 1 > results[0].relevance_score > 0.99
    assert 0 < results[1].relevance_score < 0.1

    long = [f"{DOCUMENTS[0]} " * 60 + DOCUMENTS[1]]
    whole = client.rerank(model=RERANKER, query=QUERY, documents=long)
    cut = client.rerank(model=RERANKER, query=QUERY, documents=long, max_tokens_per_doc=50)
    assert whole.results[0].relevance_score > 0.5 > cut.results[0].relevance_score


def test_coheres_first_client_sends_objects_and_gets_them_back(server: SimpleNamespace) -> None:
    client = cohere.Client(api_key=server.key, base_url=server.url)
    documents = [
        {"text": text, "title": DOCUMENTS[2 - index], "id": str(index)} for index, text in enumerate(DOCUMENTS)
    ]
    best = client.rerank(model=RERANKER, query=QUERY, documents=documents, return_documents=True).results[0]
    assert best.document is not None
    assert (best.index, best.document.dict()) == (1, documents[1])
    by_title = client.rerank(model=RERANKER, query=QUERY, documents=documents, rank_fields=["title"]).results
    assert [(result.index, result.document) for result in by_title] == [(1, None), (0, None), (2, None)]


@pytest.mark.parametrize("path", ["/rerank", "/reranking", "/v1/rerank", "/v1/reranking"])
def test_llama_servers_clients_need_name_no_model(server: SimpleNamespace, path: str) -> None:
    answer = post(server, path, query=QUERY, documents=DOCUMENTS, top_n=9).json()
    assert (answer["model"], answer["object"]) == (RERANKER, "list")
    assert [result["index"] for result in answer["results"]] == [1, 2, 0]
    assert answer["usage"]["prompt_tokens"] > 50


def test_the_form_of_text_embeddings_inference_gets_a_list(server: SimpleNamespace) -> None:
    answer = post(server, "/rerank", query=QUERY, texts=DOCUMENTS, return_text=True, raw_scores=True).json()
    assert answer[0] == {"index": 1, "text": DOCUMENTS[1], "score": pytest.approx(9.8, abs=0.1)}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"query": " "}, "query must not be empty"),
        ({"query": None}, "query is missing"),
        ({"documents": []}, "at least one document"),
        ({"documents": "one"}, "documents"),
        ({"documents": ["a", 3]}, "documents[1]"),
        ({"documents": [{"title": "a"}]}, "documents[0].text"),
        ({"documents": [{"title": "a"}], "rank_fields": ["body"]}, "none of the rank_fields"),
        ({"documents": ["a"] * 10_001}, "over 10000 documents"),
        ({"top_n": 0}, "top_n is 0"),
        ({"model": MODEL}, f"`claw pull {RERANKER}`"),
        ({"model": EMBEDDER}, "only makes embeddings, and does not rerank"),
    ],
)
def test_a_faulty_request_is_told_why(server: SimpleNamespace, change: dict[str, Any], words: str) -> None:
    response = post(server, "/v1/rerank", **{"query": QUERY, "documents": DOCUMENTS, **change})
    assert response.status_code == 400
    assert words in response.json()["error"]["message"]


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/embeddings", "/api/embed", "/api/chat"])
def test_a_reranker_does_no_other_work(server: SimpleNamespace, path: str) -> None:
    response = post(server, path, model=RERANKER, messages=QUESTION, input="a")
    assert response.status_code == 400
    assert "only reranks documents" in response.text
