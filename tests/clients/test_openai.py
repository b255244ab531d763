import json
import math
from typing import Literal

import openai
import pytest
from conftest import EMBEDDER, MODEL, QUESTION, WEATHER
from pydantic import BaseModel

TOOL = {"type": "function", "function": WEATHER}
GREEDY = {"model": MODEL, "temperature": 0}


class Place(BaseModel):
    city: Literal["Oslo", "Lima"]
    is_warm: bool


@pytest.fixture
def client(server):
    # The SDK then checks each answer against its types, which follow the published specification.
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=server.key, _strict_response_validation=True)


def chat(client, **fields):
    return client.chat.completions.create(**{**GREEDY, "messages": QUESTION, "max_tokens": 12, **fields})


def test_a_stream_adds_up_to_the_whole_reply_and_reuses_the_prompt(client):
    whole = chat(client)
    chunks = list(chat(client, stream=True, stream_options={"include_usage": True}))
    assert "Paris" in whole.choices[0].message.content
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1]) == whole.choices[0].message.content
    usage = chunks[-1].usage
    assert (chunks[-1].choices, usage.prompt_tokens) == ([], whole.usage.prompt_tokens)
    assert usage.prompt_tokens_details.cached_tokens == usage.prompt_tokens - 1


def test_the_stream_helper_joins_a_call_and_its_result_goes_back(client):
    asked = {**GREEDY, "messages": QUESTION, "tools": [openai.pydantic_function_tool(Place)], "max_tokens": 80}
    with client.chat.completions.stream(**asked, tool_choice="required", parallel_tool_calls=False) as stream:
        choice = stream.get_final_completion().choices[0]
    (call,) = choice.message.tool_calls
    assert choice.finish_reason == "tool_calls" and isinstance(call.function.parsed_arguments, Place)
    messages = [*QUESTION, choice.message, {"role": "tool", "tool_call_id": call.id, "content": "Paris"}]
    after = chat(client, messages=messages, tools=[TOOL], tool_choice="none").choices[0].message
    assert after.content and not after.tool_calls


def test_parse_and_json_mode(client):
    reply = client.chat.completions.parse(**GREEDY, messages=QUESTION, response_format=Place)
    assert isinstance(reply.choices[0].message.parsed, Place)
    assert chat(client, response_format={"type": "json_object"}).choices[0].message.content.startswith("{")


def test_the_rules_for_drawing_and_stopping(client, server):
    plain = chat(client, logprobs=True, top_logprobs=3).choices[0]
    odds = plain.logprobs.content
    assert "".join(token.token for token in odds) == plain.message.content
    assert all(len(token.top_logprobs) == 3 and token.logprob == token.top_logprobs[0].logprob for token in odds)

    cut = chat(client, max_completion_tokens=3)
    assert (cut.choices[0].finish_reason, cut.usage.completion_tokens) == ("length", 3)
    assert chat(client, stop=["Paris"]).choices[0].message.content == plain.message.content.split("Paris")[0]
    assert chat(client, extra_body={"grammar": 'root ::= "ja" | "nein"'}).choices[0].message.content in ("ja", "nein")

    (first,) = client.post(f"{server.url}/tokenize", body={"content": odds[0].token}, cast_to=object)["tokens"]
    assert client.post(f"{server.url}/detokenize", body={"tokens": [first]}, cast_to=object)["content"] == odds[0].token
    banned = chat(client, logit_bias={str(first): -100}, logprobs=True).choices[0]
    assert banned.logprobs.content[0].token != odds[0].token

    story = {"messages": [{"role": "user", "content": "Invent a name."}], "temperature": 1.5, "seed": 3}
    assert chat(client, **story).choices == chat(client, **story).choices
    assert len({choice.message.content for choice in chat(client, **story, n=4).choices}) > 1


def test_refusals_are_the_sdks_own_errors(client):
    with pytest.raises(openai.BadRequestError) as too_long:
        chat(client, messages=[{"role": "user", "content": "word " * 3000}], stream=True)
    assert too_long.value.code == "context_length_exceeded"
    with pytest.raises(openai.BadRequestError, match="tool_choice"):
        chat(client, tools=[TOOL], tool_choice={"type": "function", "function": {"name": "other"}})
    with pytest.raises(openai.NotFoundError):
        chat(client, model="gpt-4o")
    with pytest.raises(openai.AuthenticationError):
        chat(client.with_options(api_key="wrong"))


def test_responses_stream_parse_and_go_on(client):
    with client.responses.stream(**GREEDY, input=QUESTION[0]["content"], max_output_tokens=40) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        first = stream.get_final_response()
    assert "".join(deltas) == first.output_text and "Paris" in first.output_text

    tools = [{"type": "function", "strict": True, **WEATHER}]
    forced = {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False}
    with client.responses.stream(**GREEDY, input="Weather in Oslo?", previous_response_id=first.id, **forced) as stream:
        second = stream.get_final_response()
    (call,) = second.output
    assert json.loads(call.arguments)["city"] in ("Oslo", "Lima")

    result = [{"type": "function_call_output", "call_id": call.call_id, "output": "cold"}]
    third = client.responses.parse(**GREEDY, input=result, previous_response_id=second.id, text_format=Place)
    assert isinstance(third.output_parsed, Place)
    assert client.responses.retrieve(third.id).output_text == third.output_text


def test_completions(client):
    asked = {**GREEDY, "prompt": ["1, 2, 3,", "a b c d"], "max_tokens": 4}
    whole = client.completions.create(**asked, logprobs=1).choices
    assert whole[0].text.startswith(" 4") and "".join(whole[1].logprobs.tokens) == whole[1].text
    # The SDK's type for a chunk has no room for the null that all but the last have as their finish_reason.
    lenient = openai.OpenAI(base_url=client.base_url, api_key=client.api_key)
    chunks = lenient.completions.create(**{**asked, "prompt": "1, 2, 3,"}, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == whole[0].text


def test_embeddings_in_both_encodings(client):
    texts = ["A cat sleeps.", "A kitten is napping.", "Tax law changed."]
    floats = [
        entry.embedding for entry in client.embeddings.create(model=EMBEDDER, input=texts, encoding_format="float").data
    ]
    # By default the SDK asks for base64, and decodes it after its check.
    lenient = openai.OpenAI(base_url=client.base_url, api_key=client.api_key)
    decoded = lenient.embeddings.create(model=EMBEDDER, input=texts).data
    assert decoded[2].embedding == pytest.approx(floats[2], abs=1e-6)
    assert len(floats[0]) == 384 and math.hypot(*floats[0]) == pytest.approx(1)
    assert math.dist(floats[0], floats[1]) < math.dist(floats[0], floats[2])


def test_models(client):
    assert {MODEL, EMBEDDER} <= {model.id for model in client.models.list()}
    assert client.models.retrieve(MODEL).context_length == 2048


def test_a_call_of_a_tool_in_a_namespace_names_both(client):
    tools = [
        {"type": "namespace", "name": "sky", "description": "Weather.", "tools": [{"type": "function", **WEATHER}]},
        {"type": "web_search"},
    ]
    asked = {"model": MODEL, "input": QUESTION, "max_output_tokens": 60, "temperature": 0, "parallel_tool_calls": False}
    with client.responses.stream(**asked, tools=tools, tool_choice="required") as stream:
        (call,) = stream.get_final_response().output
    assert (call.namespace, call.name) == ("sky", WEATHER["name"])
