"""The OpenAPI document, made from the very types that requests are decoded with.

Litestar's generator (2.25) fails on a struct field that defaults to a dict. Its schemas also refuse
valid messages, such as an integer answer or a policy with a panel, and allow a negative confidence.
"""

import inspect
import re
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from types import GenericAlias
from typing import Any

import msgspec
from litestar.handlers import HTTPRouteHandler

from votary.service.bodies import MAX_BATCH, Problem, Receipt

EVENT_STREAM = "text/event-stream"
_JSON = "application/json"
_PROBLEMS = {
    400: "The request is malformed. Nothing was taken.",
    401: "The key is missing, wrong or revoked.",
    403: "The key's role or name does not allow this.",
    404: "There is no such thing, or retention has removed it.",
    409: "The task's id already belongs to another question, or to other votes.",
    410: "The feed no longer holds the point to resume from, or the awaited task was erased.",
    413: "The request is past a limit of size or nesting.",
    503: "The service cannot do this now. Repeating the request is safe.",
}


@dataclass(frozen=True)
class Shape:
    """What a route takes and gives. Routes carry it as their `shape` option."""

    returns: Any = None
    takes: Any = None  # one of these messages, or a list
    body: Any = None
    query: type[msgspec.Struct] | None = None
    header: tuple[str, str] | None = None
    media_type: str = _JSON
    problems: tuple[int, ...] = ()
    needs_key: bool = True


def document(handlers: Iterable[HTTPRouteHandler]) -> dict[str, Any]:
    schemas: dict[str, Any] = {}
    paths: dict[str, Any] = {}
    for handler in handlers:
        path = min(handler.paths).replace(":str}", "}")
        method = min(handler.http_methods).lower()
        paths.setdefault(path, {})[method] = _operation(handler, path, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Votary", "version": version("votary")},
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(handler: HTTPRouteHandler, path: str, schemas: dict[str, Any]) -> dict[str, Any]:
    def content(shape: Any, media_type: str = _JSON) -> dict[str, Any]:
        [schema], named = msgspec.json.schema_components(
            [shape], ref_template="#/components/schemas/{name}"
        )
        schemas.update(named)
        return {"content": {media_type: {"schema": schema}}}

    shape: Shape = handler.opt["shape"]
    summary, _, description = (handler.summary or inspect.getdoc(handler.fn) or "").partition("\n")
    success = content(shape.returns or str, shape.media_type)
    responses = {str(handler.status_code): {"description": "Success.", **success}}
    for status in (400, 401, 403, *shape.problems) if shape.needs_key else shape.problems:
        responses[str(status)] = {"description": _PROBLEMS[status], **content(Problem)}
    operation = {
        "operationId": handler.name or handler.handler_name,
        "summary": summary,
        "description": description.strip(),
        "parameters": _parameters(path, shape),
        "responses": responses,
        "security": [{"key": []}, {}] if shape.needs_key else [],
    }
    if shape.body is not None:
        operation["requestBody"] = {"required": True, **content(shape.body)}
    if shape.takes is not None:
        operation["requestBody"] = {
            "required": True,
            "description": f"One message or a list of up to {MAX_BATCH:,}.",
            **content(shape.takes | GenericAlias(list, shape.takes)),
        }
        responses["409"] = {"description": "Every message was rejected.", **content(Receipt)}
    return operation


def _parameters(path: str, shape: Shape) -> list[dict[str, Any]]:
    text = {"type": "string", "minLength": 1}
    parameters: list[dict[str, Any]] = [
        {"name": name, "in": "path", "required": True, "schema": text}
        for name in re.findall(r"{(\w+)}", path)
    ]
    if shape.header:
        name, description = shape.header
        parameters.append(
            {"name": name, "in": "header", "description": description, "schema": text}
        )
    if shape.query:
        fields = msgspec.json.schema(shape.query)["$defs"][shape.query.__name__]["properties"]
        for name, schema in fields.items():
            if schema.get("default") == "":
                del schema["default"]
            described = {"description": schema.pop("description"), "schema": schema}
            parameters.append({"name": name, "in": "query", **described})
    return parameters
