from typing import Literal

import anthropic
import pytest
from conftest import MODEL, QUESTION, WEATHER
from pydantic import BaseModel

TOOL = {"name": WEATHER["name"], "description": WEATHER["description"], "input_schema": WEATHER["parameters"]}
ASKED = {"model": MODEL, "messages": QUESTION, "max_tokens": 60, "extra_body": {"temperature": 0}}


class Place(BaseModel):
    city: Literal["Oslo", "Lima"]


@pytest.fixture
def client(server):
    return anthropic.Anthropic(base_url=server.url, api_key=server.key, _strict_response_validation=True)


def test_a_stream_adds_up_to_the_message_and_its_tokens_can_be_counted(client):
    whole = client.messages.create(**ASKED, system="Be brief.")
    with client.messages.stream(**ASKED, system="Be brief.") as stream:
        assert "".join(stream.text_stream) == whole.content[0].text
        assert stream.get_final_message().usage.output_tokens == whole.usage.output_tokens
    counted = client.messages.count_tokens(model=MODEL, messages=QUESTION, system="Be brief.")
    assert (counted.input_tokens, whole.stop_reason) == (whole.usage.input_tokens, "end_turn")
    cached = client.messages.create(**ASKED, system="Be brief.", cache_control={"type": "ephemeral"}).usage
    assert (cached.input_tokens, cached.cache_read_input_tokens) == (1, counted.input_tokens - 1)


def test_a_tool_round_trip(client):
    choice = {"type": "any", "disable_parallel_tool_use": True}
    with client.messages.stream(**ASKED, tools=[TOOL], tool_choice=choice) as stream:
        message = stream.get_final_message()
    (call,) = message.content
    assert message.stop_reason == "tool_use" and call.input["city"] in ("Oslo", "Lima")
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "cold"}
    messages = [*QUESTION, {"role": "assistant", "content": message.content}, {"role": "user", "content": [result]}]
    after = client.messages.create(**{**ASKED, "messages": messages}, tools=[TOOL], tool_choice={"type": "none"})
    assert [block.type for block in after.content] == ["text"]


def test_parse_prefill_and_stop_sequences(client):
    assert isinstance(client.messages.parse(**ASKED, output_format=Place).parsed_output, Place)
    messages = [*QUESTION, {"role": "assistant", "content": "The capital of France is"}]
    message = client.messages.create(**{**ASKED, "messages": messages}, stop_sequences=["."])
    assert (message.content[0].text, message.stop_reason, message.stop_sequence) == (" Paris", "stop_sequence", ".")


def test_models_and_refusals(client):
    assert MODEL in [model.id for model in client.models.list()]
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        client.messages.create(**ASKED, system="word " * 3000)
    with pytest.raises(anthropic.NotFoundError):
        client.messages.create(**{**ASKED, "model": "absent"})
