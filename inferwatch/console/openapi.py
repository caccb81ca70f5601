"""The API's OpenAPI document, made from its routes."""

from http import HTTPStatus
from typing import Any

import msgspec

from inferwatch.console.api import PREFIX, ROUTES, Failure, Route

_REFERENCE = "#/components/schemas/{name}"
_ID = {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
_FAILURES = (
    "400: the request is wrong. 401: the token is missing. "
    "403: a foreign Host or Origin, or the read token on a route that is neither a GET nor a gate. 404: no such thing. "
    "409: a recording has no silences. 410: the samples are gone. 429: too many costly requests. 503: no current data."
)


def document() -> dict[str, Any]:
    answers = [kind for route in ROUTES for kind in route.answers.values() if not isinstance(kind, str)]
    kinds = list(dict.fromkeys([*answers, *(route.body for route in ROUTES if route.body), Failure]))
    schemas, components = msgspec.json.schema_components(kinds, ref_template=_REFERENCE)
    contents = {kind: {"application/json": {"schema": schema}} for kind, schema in zip(kinds, schemas, strict=True)}
    paths: dict[str, dict[str, Any]] = {}
    for route in ROUTES:
        paths.setdefault(PREFIX + route.path, {})[route.method.lower()] = _operation(route, contents)
    return {
        "openapi": "3.1.0",
        "info": {"title": "inferwatch", "version": "1", "description": "Later releases may add routes and fields."},
        # A console on loopback may have no token.
        "security": [{}, {"bearer": []}, {"basic": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "basic": {"type": "http", "scheme": "basic", "description": "Any name, and the token as the password."},
            },
        },
    }


def _operation(route: Route, contents: dict[Any, Any]) -> dict[str, Any]:
    responses = {
        str(status): {"description": HTTPStatus(status).phrase, "content": contents.get(kind) or {kind: {}}}
        for status, kind in route.answers.items()
    }
    parameters = [_ID] if "{id}" in route.path else []
    if route.query:
        query = msgspec.json.schema_components([route.query])[1][route.query.__name__]
        parameters += [
            {"name": name, "in": "query", "required": name in query["required"], "schema": schema}
            for name, schema in query["properties"].items()
        ]
    return {
        "operationId": route.handler.__name__,
        "summary": route.handler.__doc__,
        "parameters": parameters,
        **({"requestBody": {"required": True, "content": contents[route.body]}} if route.body else {}),
        "responses": responses | {"default": {"description": _FAILURES, "content": contents[Failure]}},
    }
