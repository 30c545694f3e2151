"""A sentence encoder's files, in a folder or on the Hugging Face Hub. Only JSON and ONNX are read, never code."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from tallybayes.errors import EncoderError

POOLINGS = ("mean", "cls", "max", "lasttoken", "weightedmean")
MAX_TOKENS = 1 << 17
_GRAPHS = ("onnx/model.onnx", "model.onnx")
_POOLING = "1_Pooling/config.json"
_LIMIT = "sentence_bert_config.json"
_FILES = [
    *(f"{graph}*" for graph in _GRAPHS),
    _POOLING,
    _LIMIT,
    "tokenizer*.json",
    "config.json",
    "README.md",
]
_USUAL_LIMIT = 512
_LONGEST_WAIT = 86_400  # seconds


class Reading(NamedTuple):
    """How a model's token vectors become a text's."""

    pooling: str
    max_tokens: int


def locate(name: str) -> tuple[str, str]:
    """Return a folder's absolute path and no revision, or a Hub name and its latest commit, downloaded."""
    if os.path.isdir(folder := os.path.expanduser(name)):
        return os.path.abspath(folder), ""
    return name, _download(name, None, _FILES).name


def folder_of(name: str, revision: str) -> Path:
    """Return where the files of what `locate` found are. A commit in the local cache needs no network."""
    if not revision:
        if not os.path.isdir(name):
            raise EncoderError(
                f"the encoder's folder {name} is gone: give its new place as encoder= (--encoder)"
            )
        return Path(name)
    from huggingface_hub import try_to_load_from_cache

    def cached(file: str) -> str | None:
        found = try_to_load_from_cache(name, file, revision=revision)
        return found if isinstance(found, str) else None

    if (tokenizer := cached("tokenizer.json")) and any(map(cached, _GRAPHS)):
        return Path(tokenizer).parent
    return _download(name, revision, _FILES)


def graph_in(folder: Path, name: str) -> Path:
    """Return a model's ONNX file."""
    for graph in _GRAPHS:
        if (folder / graph).is_file() and (folder / "tokenizer.json").is_file():
            return folder / graph
    raise EncoderError(
        f"the encoder {name} needs tokenizer.json, and {' or '.join(_GRAPHS)}: name an ONNX export of it or,"
        " in Python, pass the loaded model"
    )


def reading_of(name: str, revision: str) -> Reading:
    """Return the pooling and length limit that a model was trained with."""
    folder = folder_of(name, revision)
    graph_in(folder, name)
    # An ONNX export on the Hub often leaves these settings with the model that it was made from.
    source = _base_model(folder) if revision and not (folder / _POOLING).is_file() else folder
    pooling = _pooling(read_json(source / _POOLING), name)
    stated = read_json(source / _LIMIT).get("max_seq_length")
    limits = [
        read_json(folder / "tokenizer_config.json").get("model_max_length"),
        read_json(folder / "config.json").get("max_position_embeddings"),
    ]
    known = [limit for limit in ([stated] if stated else limits) if isinstance(limit, int)]
    return Reading(pooling, min((limit for limit in known if 0 < limit <= MAX_TOKENS), default=_USUAL_LIMIT))


def read_json(path: Path) -> dict[str, Any]:
    """Return a file of settings, which is empty if it is absent."""
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError) as error:
        raise EncoderError(f"the encoder's file {path} is damaged: {error}") from None


def _pooling(config: dict[str, Any], name: str) -> str:
    given = config.get("pooling_mode") or [
        key.removeprefix("pooling_mode_").removesuffix("s").removesuffix("_token")
        for key, value in config.items()
        if key.startswith("pooling_mode_") and value
    ]
    modes = [given] if isinstance(given, str) else given or ["mean"]
    # Dividing by the root of the length differs from the mean only in the vector's length.
    mode = str(modes[0]).partition("_sqrt_len")[0]
    if len(modes) > 1 or mode not in POOLINGS:
        raise EncoderError(f"the encoder {name} pools by {modes}, and not by one of {', '.join(POOLINGS)}")
    return mode


def _base_model(folder: Path) -> Path:
    """Return a folder with the settings of the model that a card names as its base, or else this one."""
    from huggingface_hub import metadata_load

    card = folder / "README.md"
    base = (metadata_load(card) or {}).get("base_model") if card.is_file() else None
    base = base[0] if isinstance(base, list) and len(base) == 1 else base
    try:
        return _download(base, None, [_POOLING, _LIMIT]) if isinstance(base, str) else folder
    except EncoderError:  # it may be private, or gone
        return folder


def _download(name: str, revision: str | None, files: list[str]) -> Path:
    from huggingface_hub import constants, snapshot_download

    # Users of a slow mirror set this to decades, which overflows in the client's sockets.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=files))
    except Exception as error:  # the client's errors, and its HTTP library's, share no narrower base
        cause = " ".join(str(error).split())
        raise EncoderError(
            f"the encoder {name} is no folder, and could not be fetched from the Hugging Face Hub: {cause:.200}"
        ) from None
