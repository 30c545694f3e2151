"""The OpenAPI description of a server, with its model's columns and an example that the model answers."""

from tallybayes import __version__
from tallybayes.classifier.answers import PREDICTION
from tallybayes.serving.rows import Json
from tallybayes.serving.service import MOST_EXPLAINED_ROWS, MOST_ROWS, Service

_LABEL = {"type": ["string", "number", "boolean"]}
_NUMBER = {"type": ["number", "null"]}
_PROBABILITY = {"type": ["number", "null"], "minimum": 0, "maximum": 1}
_BY_CLASS = {"type": ["object", "null"], "additionalProperties": _PROBABILITY}
_COUNT = {"type": ["integer", "null"], "minimum": 1}
_FLAG = {"type": "boolean"}
_OPTIONS: dict[str, tuple[dict[str, Json], str]] = {
    "top": (_COUNT, "Give only so many: of the likeliest classes, or of an explanation's contributions."),
    "threshold": (_BY_CLASS, "Such a class is predicted when, and only when, it reaches this probability."),
    "min_probability": (_PROBABILITY, "Leave less sure rows undecided."),
    "max_error": (_PROBABILITY, "Leave so many rows undecided that the rest keep to this error rate."),
    "priors": (_BY_CLASS, "The classes' shares. Those not named divide the rest."),
    "adapt_priors": (_FLAG, "Estimate the classes' shares from this request's rows."),
    "flag_novel": (_FLAG, "Say whether each row is unlike those of training."),
    "novel_rate": (_PROBABILITY, "The share of ordinary rows that flag_novel may flag: 0.01 unless given."),
    "keep_all": (_FLAG, "Copy each row's keys to its answer."),
    "groups": ({"type": ["array", "null"]}, "The name of each row's sequence. By default the rows are one."),
    "filter": (_FLAG, "Judge a row by no later row."),
    "previous": (
        {"type": ["object", "array", "null"]},
        "Filter on from a row: its answer, or its probabilities.",
    ),
    "label": (_LABEL, "The class to argue for, if not the likeliest."),
    "against": (_LABEL, "The class to argue against, if not the next likeliest."),
}
_ERRORS = {
    "400": "The body is not JSON.",
    "413": "The request is past a limit of size.",
    "422": "A row or an option is wrong.",
}


def describe_api(service: Service) -> dict[str, Json]:
    """Return an OpenAPI 3.1 document."""
    prediction = _object(
        {
            PREDICTION: {
                "description": "The class, or null if the row is undecided. Of a multi-label model, a list."
            }
        },
        PREDICTION,
    )
    prediction["description"] = "Also p_CLASS for each class or, with top, class_1, probability_1 and so on."
    explanation = _object(
        {
            "label": _LABEL,
            "against": _LABEL,
            "probability": _PROBABILITY,
            "log_odds": _NUMBER,
            "prior": _NUMBER,
            "contributions": {"type": "object", "additionalProperties": _NUMBER},
            "values": {"type": "object", "additionalProperties": {"type": "string"}},
        }
    )
    error = {"error": {"type": "string"}, "row": {"type": "integer"}, "column": {"type": ["string", "null"]}}
    health = {
        "status": {"const": "ok"},
        "loaded_at": {"type": "string"},
        "reload_error": {"type": ["string", "null"]},
    }
    predictions = _object({"predictions": _list(prediction), "priors": _BY_CLASS}, "predictions")
    explanations = _object({"explanations": _list(explanation)}, "explanations")
    return {
        "openapi": "3.1.0",
        "info": {"title": f"tallybayes: {service.classifier.settings.label_column}", "version": __version__},
        "paths": {
            "/predict": {
                "post": _operation("predict", "Classify rows", predictions)
                | _request(service, service.predict_keys, MOST_ROWS, predictions)
            },
            "/explain": {
                "post": _operation("explain", "Give the evidence in each word or column", explanations)
                | _request(service, service.explain_keys, MOST_EXPLAINED_ROWS, explanations)
            },
            "/model": {"get": _operation("model", "Describe the model", {"type": "object"})},
            "/health": {
                "get": _operation("health", "Say that the server can answer", _object(health, "status"))
            },
        },
        "components": {"schemas": {"Row": service.reader.json_schema(), "Error": _object(error, "error")}},
    }


def _operation(name: str, summary: str, answer: Json) -> dict[str, Json]:
    return {"operationId": name, "summary": summary, "responses": {"200": _response("The answer.", answer)}}


def _request(service: Service, keys: tuple[str, ...], most_rows: int, answer: Json) -> dict[str, Json]:
    """Return what a POST adds to an operation: its body, and the ways that it can be refused."""
    properties = {
        key: _OPTIONS[key][0] | {"description": _OPTIONS[key][1]} if key in _OPTIONS else {} for key in keys
    }
    properties["rows"] = _list({"$ref": "#/components/schemas/Row"}) | {"maxItems": most_rows}
    schema = _object(properties, "rows") | {"additionalProperties": False}
    errors = {
        code: _response(cause, {"$ref": "#/components/schemas/Error"}) for code, cause in _ERRORS.items()
    }
    return {
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": schema, "example": service.example()}},
        },
        "responses": {"200": _response("The answer.", answer)} | errors,
    }


def _response(description: str, schema: Json) -> dict[str, Json]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _object(properties: dict[str, Json], *required: str) -> dict[str, Json]:
    return {"type": "object", "properties": properties, "required": list(required)}


def _list(item: Json) -> dict[str, Json]:
    return {"type": "array", "items": item}
