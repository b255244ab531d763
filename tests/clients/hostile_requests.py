"""Fields of chat completion requests that would keep an unguarded server busy for a long time."""

from typing import Any

Json = dict[str, Any]


def answering(schema: Json) -> Json:
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}}


def nested_unevaluated(depth: int = 32) -> Json:
    schema: Json = {"type": "object", "properties": {"a": {"type": "integer"}}}
    for _ in range(depth):
        schema = {"allOf": [schema], "unevaluatedProperties": False}
    return schema


def hostile(number: int) -> dict[str, Json]:
    """One request of each kind. Its schema depends on the number, since the server remembers one that has failed."""
    return {
        "nested schema": answering({**nested_unevaluated(), "title": str(number)}),
        "ambiguous grammar": {"grammar": "root ::= " + '"a"? ' * 3000},
        "8 MB prompt": {"messages": [{"role": "user", "content": "Some words. " * 650_000}]},
    }
