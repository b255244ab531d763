"""No request and no model file ends the server, or keeps it from answering others."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from conftest import ENVIRONMENT, MODEL, QUESTION, serving
from test_load import send

ORDINARY = {"model": MODEL, "messages": QUESTION, "max_tokens": 8, "temperature": 0}


def answering(schema):
    return {**ORDINARY, "response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}}


def nested_unevaluated(depth=32):
    schema = {"type": "object", "properties": {"a": {"type": "integer"}}}
    for _ in range(depth):
        schema = {"allOf": [schema], "unevaluatedProperties": False}
    return schema


def doubling_references(depth=40):
    parts = {f"d{level}": {"allOf": [{"$ref": f"#/$defs/d{level + 1}"}] * 2} for level in range(depth)}
    return {"$ref": "#/$defs/d0", "$defs": {**parts, f"d{depth}": {"type": "object"}}}


HOSTILE = [
    answering(nested_unevaluated()),
    answering(doubling_references()),
    {**ORDINARY, "grammar": "root ::= " + '"a"? ' * 3000},
    {**ORDINARY, "messages": [{"role": "user", "content": "Some words. " * 650_000}]},
]


def ask(server, body):
    response = send(server, "/v1/chat/completions", body).getresponse()
    return response.status, json.load(response)


def children(server):
    return subprocess.run(["pgrep", "-P", str(server.pid)], capture_output=True, check=False).stdout.split()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_costly_requests_get_an_answer_and_so_does_an_ordinary_one_among_them(server):
    with ThreadPoolExecutor(len(HOSTILE)) as clients:
        outcomes = clients.map(lambda body: ask(server, body), HOSTILE)
        assert ask(server, ORDINARY)[0] == 200
        assert send(server, "/health", None).getresponse().status == 200
        outcomes = list(outcomes)
    assert {status for status, _ in outcomes[:2]} <= {200, 400}, outcomes
    assert "too ambiguous" in outcomes[2][1]["error"]["message"]
    assert outcomes[3][1]["error"]["code"] == "context_length_exceeded"


def test_the_work_on_a_schema_ends_when_its_client_hangs_up(server):
    # The filler gives the trial more time than this test waits.
    connection = send(server, "/v1/chat/completions", answering({**nested_unevaluated(), "title": "x" * 7_000_000}))
    wait_until(lambda: children(server))
    connection.close()
    deadline = time.monotonic() + 40
    wait_until(lambda: not children(server))
    assert time.monotonic() < deadline


def test_a_model_with_a_damaged_header_is_refused_and_the_server_goes_on(server, tmp_path):
    (model,) = Path(ENVIRONMENT["CLAW_HOME"]).glob("models/smollm2*135m*/*.gguf")
    weights, key = bytearray(model.read_bytes()), b"llama.block_count"
    # The number of layers follows its key and its type.
    weights[weights.index(key) + len(key) + 4 + 2] ^= 1
    (tmp_path / "damaged.gguf").write_bytes(weights)
    with serving("--alias", f"damaged={tmp_path}/damaged.gguf") as own_server:
        status, reply = ask(own_server, {**ORDINARY, "model": "damaged"})
        assert status == 500 and "if the file is damaged" in reply["error"]["message"], reply
        assert ask(own_server, ORDINARY)[0] == 200
