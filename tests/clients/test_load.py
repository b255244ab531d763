"""32 clients send 500 requests of all kinds; a fifth hang up, and a tenth are malformed."""

import collections
import http.client
import json
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from conftest import EMBEDDER, MODEL, serving

CLIENTS = 32
REQUESTS = 500
MALFORMED = [b"{", b"[]", b'{"messages": 7}', b'{"messages": [{"role": "x"}]}', b"[" * 9000, b"\xff\x00"]
COLOURS = ["red", "green", "blue", "yellow", "black", "white", "purple", "orange"]


def send(server, route, body):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=300)
    body = body if isinstance(body, bytes | None) else json.dumps(body)
    connection.request("POST" if body else "GET", route, body, {"x-api-key": server.key})
    return connection


def request(number, dice):
    """A route, a body, and a text that only this request's reply can hold."""
    messages, mark = [{"role": "user", "content": f"Say {number}."}], f"<{number}>"
    asked = {"model": MODEL, "messages": messages, "max_tokens": 30, "stream": False}
    tool = {"name": "say", "input_schema": {"properties": {"x": {"const": mark}}, "required": ["x"]}}
    colour, words = dice.choice(COLOURS), number % 100 + 1
    # No grammar shapes this reply, so it shows which prompt the slot really holds.
    echo = {"model": MODEL, "prompt": "Colours:" + f" {colour}" * 12, "max_tokens": 2, "temperature": 0}
    return dice.choice(
        [
            ("/v1/completions", echo, f" {colour} {colour}"),
            ("/v1/completions", echo, f" {colour} {colour}"),
            ("/v1/chat/completions", {**asked, "grammar": f'root ::= "{mark}"'}, mark),
            ("/api/chat", {**asked, "format": {"const": mark, "type": "string"}}, mark),
            ("/v1/embeddings", {"model": EMBEDDER, "input": "word " * words}, f'"prompt_tokens":{words + 2},'),
            ("/v1/messages/count_tokens", {**asked, "tools": [tool]}, "input_tokens"),
        ]
    )


def visit(server, number):
    dice = random.Random(number)
    route, body, expected = request(number, dice)
    if number % 5 == 0:
        endless = {"model": MODEL, "prompt": "1, 2, 3,", "max_tokens": 1500, "stream": number % 10 == 0}
        connection = send(server, "/v1/completions", endless)
        time.sleep(dice.random() / 2)
        connection.close()
        return "hung up"
    if number % 10 == 1:
        body = dice.choice(MALFORMED)
    refusals = 0
    while (response := send(server, route, body).getresponse()).status == 429:
        assert response.headers["retry-after"] and json.load(response)["error"]
        refusals += 1
        time.sleep(0.2)
    text = response.read().decode()
    if isinstance(body, bytes):
        assert response.status == 400 and json.loads(text)["error"], text
        return "malformed"
    assert response.status == 200 and expected in text and text.count("<") == expected.count("<"), (expected, text)
    return "answered after a 429" if refusals else "answered"


def test_every_request_is_answered_or_refused_and_memory_stays_level():
    with serving("--queue", "24") as server, ThreadPoolExecutor(CLIENTS) as clients:
        outcomes, megabytes = collections.Counter(), []
        for start in range(1, REQUESTS, 100):
            outcomes.update(clients.map(lambda number: visit(server, number), range(start, start + 100)))
            megabytes.append(int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(server.pid)])) // 1024)
        print(dict(outcomes), "MiB after each hundred:", megabytes)
        assert outcomes.total() == REQUESTS
        assert megabytes[-1] <= megabytes[1] * 1.05
        for _ in range(100):
            if b"claw_queue_places_free 28\n" in send(server, "/metrics", None).getresponse().read():
                return
            time.sleep(0.1)
        raise AssertionError("a client that hung up still has its place")
