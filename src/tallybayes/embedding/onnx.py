"""Running a transformer with ONNX Runtime."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any

import numpy as np

from tallybayes.embedding import repository
from tallybayes.errors import EncoderError, MissingExtraError
from tallybayes.parallel import thread_count

_BATCH_TOKENS = 512  # enough for the matrix products to run at full speed, and few enough to stay in cache
_CHARACTERS_PER_TOKEN = 64  # a generous bound, which spares tokenising the whole of a book
_POOLED = "sentence_embedding"
_POOLERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda states: states.mean(axis=1),
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.max(axis=1),
    "lasttoken": lambda states: states[:, -1],
    "weightedmean": lambda states: np.arange(1, states.shape[1] + 1) @ states,
}


def require_extra() -> None:
    """Raise unless the libraries that run an encoder are installed."""
    from importlib.util import find_spec

    if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        raise MissingExtraError("an encoder given by name", "embed")


class OnnxModel:
    """A tokenizer, a transformer and its pooling. Texts run in batches of one length, so none is padded."""

    def __init__(self, name: str, revision: str, reading: repository.Reading) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        self._name = name
        self._reading = reading
        folder = repository.folder_of(name, revision)
        graph = repository.graph_in(folder, name)
        truncation = {"max_length": reading.max_tokens, "strategy": "LongestFirst", "direction": "Right"}
        config = repository.read_json(folder / "tokenizer.json")
        config |= {"padding": None, "truncation": truncation | {"stride": 0}}
        options = onnxruntime.SessionOptions()
        # A batch to a thread is quicker than threads within a product, and leaves no pool to hang a fork.
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        try:
            tokenizer = Tokenizer.from_str(json.dumps(config))
            # Version 1 of tokenizers added this step, and transformers still asks for version 0.
            self._tokenizer: Any = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # both libraries raise plain exceptions
            raise self._failure("could not be loaded", error) from None
        self._inputs = {node.name: node.type for node in self._session.get_inputs()}
        outputs = [node.name for node in self._session.get_outputs()]
        self._output = _POOLED if _POOLED in outputs else outputs[0]

    def encode(self, texts: list[str]) -> np.ndarray:
        """Return a vector for each text."""
        longest = self._reading.max_tokens * _CHARACTERS_PER_TOKEN
        ids = [self._tokenizer.encode(text[:longest]).ids or [0] for text in texts]
        order = sorted(range(len(ids)), key=lambda row: -len(ids[row]))
        batches = []
        for length, group in groupby((ids[row] for row in order), len):
            rows = np.array(list(group), np.int64)
            batches += np.array_split(rows, min(-(-len(rows) * length // _BATCH_TOKENS), len(rows)))
        if len(batches) == 1:
            return self._run(batches[0])
        with ThreadPoolExecutor(thread_count()) as pool:
            return np.concatenate(list(pool.map(self._run, batches)))[np.argsort(order)]

    def _run(self, ids: np.ndarray) -> np.ndarray:
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape)[1],
        }
        feed = {
            name: known[name].astype(np.int32 if "32" in kind else np.int64)
            for name, kind in self._inputs.items()
            if name in known
        }
        try:
            [states] = self._session.run([self._output], feed)
        except Exception as error:
            raise self._failure("failed", error) from None
        return states if states.ndim == 2 else _POOLERS[self._reading.pooling](states)

    def _failure(self, what: str, error: Exception) -> EncoderError:
        return EncoderError(f"the encoder {self._name} {what}: {' '.join(str(error).split()):.200}")
