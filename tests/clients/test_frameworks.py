"""Each framework's own loop: the model calls a tool, the tool runs, and the model answers after its result."""

import asyncio
from typing import Literal

import agents
import openai
import pydantic_ai
import pytest
from conftest import MODEL
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

GOAL = "What is the weather in Oslo?"
SETTINGS = {"temperature": 0, "max_tokens": 120}


@pytest.fixture
def weather():
    def get_weather(city: Literal["Oslo", "Lima"]) -> str:
        """Get the weather in a city."""
        get_weather.calls.append(city)
        return "It is snowing."

    get_weather.calls = []
    return get_weather


@pytest.mark.parametrize("api", [agents.OpenAIChatCompletionsModel, agents.OpenAIResponsesModel])
def test_openai_agents(server, weather, api):
    agents.set_tracing_disabled(True)

    def then_answer(_context, _results):
        agent.model_settings.tool_choice = "none"
        return agents.ToolsToFinalOutputResult(is_final_output=False)

    agent = agents.Agent(
        name="forecaster",
        model=api(MODEL, openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key=server.key)),
        tools=[agents.function_tool(weather)],
        model_settings=agents.ModelSettings(**SETTINGS, tool_choice="required", parallel_tool_calls=False),
        tool_use_behavior=then_answer,
        reset_tool_choice=False,
    )

    async def run():
        result = agents.Runner.run_streamed(agent, GOAL)
        async for _ in result.stream_events():
            pass
        return result.final_output

    assert "snow" in asyncio.run(run()) and weather.calls == ["Oslo"]


def test_langchain(server, weather):
    model = ChatOpenAI(model=MODEL, base_url=f"{server.url}/v1", api_key=server.key, **SETTINGS)
    runnable, messages = tool(weather), [HumanMessage(GOAL)]
    first, *rest = model.bind_tools([runnable], tool_choice="any", parallel_tool_calls=False).stream(messages)
    asking = sum(rest, first)
    messages += [asking, runnable.invoke(asking.tool_calls[0])]
    answer = model.bind_tools([runnable], tool_choice="none").invoke(messages)
    assert "snow" in answer.content and weather.calls == ["Oslo"]


def test_pydantic_ai(server, weather):
    def settings(_context):
        return {
            **SETTINGS,
            "parallel_tool_calls": False,
            "extra_body": {"tool_choice": "none" if weather.calls else "required"},
        }

    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=f"{server.url}/v1", api_key=server.key))
    result = asyncio.run(pydantic_ai.Agent(model, tools=[weather], model_settings=settings).run(GOAL))
    assert "snow" in result.output and weather.calls == ["Oslo"]
