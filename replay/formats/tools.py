"""Tool names and definitions in each provider's dialect, as MCP has them."""

from __future__ import annotations

import re

from toolfarm.common.values import Json, JsonObject
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.formats.reader import dig, first, objects
from toolfarm.replay.schemas import valid_definition

_QUALIFIED = re.compile(r"mcp__(.+?)__(.+)", re.DOTALL)
_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters", "parametersJsonSchema", "parameters_json_schema", "params")


def split_name(name: str) -> tuple[str, str]:
    """The service and the tool. The service is empty unless the name has the form `mcp__SERVER__TOOL`."""
    match = _QUALIFIED.fullmatch(name)
    return (match[1], match[2]) if match else ("", name)


def namespace_service(namespace: Json) -> str:
    """The service behind an OpenAI tool namespace, which Codex spells `mcp__SERVER__`."""
    return namespace.removeprefix("mcp__").removesuffix("__") if isinstance(namespace, str) else ""


def as_tools(definitions: Json) -> list[JsonObject]:
    """MCP definitions for a list of MCP, OpenAI, Anthropic, Gemini or Bedrock ones. Built-in tools have none."""
    tools = []
    for entry in objects(unpacked(definitions)):
        if entry.get("type") == "namespace":
            service = namespace_service(entry.get("name"))
            prefix = f"mcp__{service}__" if service else ""
            tools += [{**tool, "name": prefix + tool["name"]} for tool in as_tools(entry.get("tools"))]
            continue
        if re.search(r"_20\d{6}$", str(entry.get("type"))):
            # Anthropic's built-in tools are named, but have a dated type in place of a schema.
            continue
        for definition in objects(first(entry, "functionDeclarations", "function_declarations")) or [entry]:
            inner = definition["function"] if isinstance(definition.get("function"), dict) else definition
            if isinstance(spec := definition.get("toolSpec"), dict):
                inner = {**spec, "inputSchema": dig(spec, "inputSchema", "json")}
            if isinstance(inner.get("name"), str) and inner["name"]:
                tools.append(_as_tool(inner))
    return tools


def _as_tool(definition: JsonObject) -> JsonObject:
    if isinstance(definition.get("inputSchema"), dict):
        return definition
    tool = {"name": definition["name"]}
    if isinstance(description := first(definition, "description", "doc"), str):
        tool["description"] = description
    if isinstance(schema := unpacked(first(definition, *_SCHEMA_KEYS)), dict):
        tool["inputSchema"] = {"type": "object", **schema}
    if isinstance(definition.get("annotations"), dict):
        tool["annotations"] = definition["annotations"]
    # Gemini spells types in capitals.
    return valid_definition(tool)


def service_name(name: str) -> str:
    """A server's own name, fit to stand in a URL, a folder's name and a tool's."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
