"""No request and no model file ends the server, or keeps it from answering others."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from conftest import ENVIRONMENT, MODEL, QUESTION, serving
from hostile_requests import answering, hostile, nested_unevaluated
from test_load import send

ORDINARY = {"model": MODEL, "messages": QUESTION, "max_tokens": 8, "temperature": 0}


def ask(server, body):
    response = send(server, "/v1/chat/completions", body).getresponse()
    return response.status, json.load(response)


def children(server):
    return subprocess.run(["pgrep", "-P", str(server.pid)], capture_output=True, check=False).stdout.split()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_costly_requests_get_an_answer_and_so_does_an_ordinary_one_among_them(server):
    with ThreadPoolExecutor(3) as clients:
        outcomes = clients.map(lambda body: ask(server, {**ORDINARY, **body}), hostile(0).values())
        assert ask(server, ORDINARY)[0] == 200
        assert send(server, "/health", None).getresponse().status == 200
        outcomes = list(outcomes)
    schema, grammar, prompt = (reply["error"] for _, reply in outcomes)
    assert "more time or memory" in schema["message"] and "too ambiguous" in grammar["message"]
    assert prompt["code"] == "context_length_exceeded"


def test_the_work_on_a_schema_ends_when_its_client_hangs_up(server):
    # These trials would take two seconds each, one after another.
    bodies = [{**ORDINARY, **answering(nested_unevaluated(depth))} for depth in range(28, 48)]
    connections = [send(server, "/v1/chat/completions", body) for body in bodies]
    wait_until(lambda: children(server))
    for connection in connections:
        connection.close()
    # There is a moment without a child between any two trials, so one look does not tell.
    wait_until(lambda: not any(time.sleep(0.1) or children(server) for _ in range(5)), seconds=20)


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
