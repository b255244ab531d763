import json

import httpx
import ollama
import pytest
from conftest import EMBEDDER, MODEL, QUESTION, WEATHER, serving, weights_that_fill_gaps

OPTIONS = {"temperature": 0, "num_predict": 60}


@pytest.fixture
def client(server):
    return ollama.Client(server.url, headers={"authorization": f"Bearer {server.key}"})


def test_chat_and_generate_agree_streamed_and_whole(client):
    whole = client.chat(MODEL, QUESTION, options=OPTIONS)
    parts = list(client.generate(MODEL, QUESTION[0]["content"], options=OPTIONS, stream=True))
    assert "Paris" in whole.message.content and whole.done_reason == "stop"
    assert "".join(part.response for part in parts) == whole.message.content
    assert (parts[-1].done, parts[-1].eval_count) == (True, whole.eval_count)


def test_a_format_and_a_history_with_a_call(client):
    call = {"function": {"name": "get_weather", "arguments": {"city": "Oslo"}}}
    messages = [
        *QUESTION,
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_name": "get_weather", "content": "cold"},
    ]
    parts = client.chat(MODEL, messages, format=WEATHER["parameters"], options=OPTIONS, stream=True)
    assert json.loads("".join(part.message.content for part in parts))["city"] in ("Oslo", "Lima")


def test_a_model_is_listed_shown_loaded_and_unloaded(client):
    listed = {model.model: model for model in client.list().models}
    assert listed[MODEL].details.quantization_level == "Q8_0"
    assert client.show(MODEL).capabilities == ["completion", "tools"]
    assert client.show(MODEL).modelinfo["llama.context_length"] == 2048

    assert [len(vector) for vector in client.embed(f"{EMBEDDER}:latest", ["a", "word " * 900]).embeddings] == [384, 384]
    assert EMBEDDER in [model.model for model in client.ps().models]
    assert client.generate(EMBEDDER, keep_alive=0).done_reason == "unload"
    assert EMBEDDER not in [model.model for model in client.ps().models]
    with pytest.raises(ollama.ResponseError, match="only makes embeddings"):
        client.chat(EMBEDDER, QUESTION)


def test_the_insert_capability_tells_which_model_can_fill_a_gap(tmp_path):
    (tmp_path / "coder.gguf").write_bytes(weights_that_fill_gaps())
    gap = {"input_prefix": "def add(a, b):\n", "prompt": "    return", "input_suffix": "\n", "n_predict": 3}
    with serving("--alias", f"coder={tmp_path / 'coder.gguf'}") as server:
        headers = {"authorization": f"Bearer {server.key}"}
        client = ollama.Client(server.url, headers=headers)

        def infill(model):
            body = {**gap, "model": model, "temperature": 0}
            return httpx.post(f"{server.url}/infill", json=body, headers=headers, timeout=None).json()

        assert "insert" not in client.show(MODEL).capabilities
        assert "no fill-in-the-middle tokens" in infill(MODEL)["error"]["message"]
        assert "insert" in client.show("coder").capabilities
        generated = client.generate("coder", "def add(a, b):\n    return", "\n", options={**OPTIONS, "num_predict": 3})
        filled = infill("coder")
        assert filled["tokens_evaluated"] == generated.prompt_eval_count
        assert filled["tokens_cached"] > 0 and filled["tokens_predicted"] > 0
