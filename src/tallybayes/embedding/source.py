"""What a model remembers of its sentence encoder: enough to find it again, and to refuse any other."""

import os
import threading
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Protocol, Self

import numpy as np

from tallybayes.embedding import memory, onnx, repository
from tallybayes.errors import EncoderError
from tallybayes.records import UNSTORED, require, stored

MAX_WIDTH = 4096
# Of unlike lengths, cases and scripts. The last is long enough to show where an encoder stops reading.
_PROBES = [
    "Where is my card?",
    "The food was good, but they charged 20 dollars more than I wanted to pay for it, so please refund me.",
    "Die Lieferung kam zwei Tage zu spät, aber das Essen war gut.",
    "这家店的面很好吃",
    " ".join(f"item {number}" for number in range(300)),
]
_KEPT_NUMBERS = 24  # of each probe's vector
_TOLERANCE = 1e-3  # far above what another processor changes, and far below what another model does
_BATCH_TOLERANCE = 1e-4
_lock = threading.Lock()  # a user's object may not be thread-safe, and ours uses every core already


class TextEncoder(Protocol):
    """Anything that gives each text a vector, such as a sentence-transformers or model2vec model."""

    def encode(self, texts: list[str], /) -> object: ...


@stored("sentence_encoder", given=UNSTORED)
@dataclass(frozen=True, eq=False)
class Source:
    """A Hub name at a revision, a folder, or an object. Two are equal if they give the same vectors."""

    name: str  # of an object, its class
    revision: str  # empty, unless it is on the Hub
    pooling: str  # empty for an object
    max_tokens: int
    width: int = 1
    fingerprint: tuple[float, ...] = ()
    runs_alone: bool = False  # its vectors move with their batch, as when it is quantised on the fly
    given: TextEncoder | None = field(default=None, repr=False)

    @classmethod
    def of(cls, encoder: str | TextEncoder, like: Source | None = None) -> Self:
        """Find an encoder, downloading it if need be, and take its fingerprint. It reads texts as `like` does."""
        if isinstance(encoder, str):
            onnx.require_extra()
            name, revision = repository.locate(encoder)
            if like and like.pooling:
                source = cls(name, revision, like.pooling, like.max_tokens)
            else:
                source = cls(name, revision, *repository.reading_of(name, revision))
        else:
            source = cls(type(encoder).__name__, "", "", 0, given=encoder)
        model = source._opened()
        with _lock:
            alone = np.concatenate([_unit_vectors(model, [probe]) for probe in _PROBES])
            # Reversed words make a batch-mate of the same length.
            mates = [" ".join(reversed(probe.split())) for probe in _PROBES[:-1]]
            together = _unit_vectors(model, _PROBES[:-1] + mates)[: len(mates)]
        runs_alone = bool(np.abs(together - alone[:-1]).max() > _BATCH_TOLERANCE)
        source = replace(source, width=alone.shape[1], fingerprint=_fingerprint(alone), runs_alone=runs_alone)
        vars(source)["model"] = model  # it needs no second check
        return source

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and self.width == other.width and self._matches(other.fingerprint)

    def __hash__(self) -> int:
        return hash(self.width)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in self.__dict__.items() if name != "model"}

    @property
    def description(self) -> str:
        return f"{self.name} at {self.revision:.7}" if self.revision else self.name

    def using(self, encoder: str | TextEncoder) -> Source:
        """Return the same encoder as it is found now, or raise if that is another one."""
        found = Source.of(encoder, like=self)
        if found != self:
            raise EncoderError(
                f"the model was trained with the encoder {self.description}, and the {found.description} given"
                " now makes other vectors: give the same encoder, or train again"
            )
        return found

    @cached_property
    def model(self) -> TextEncoder:
        """The encoder itself, checked against the fingerprint."""
        model = self._opened()
        with _lock:
            vectors = np.concatenate([_unit_vectors(model, [probe]) for probe in _PROBES])
        if vectors.shape[1] != self.width or not self._matches(_fingerprint(vectors)):
            raise EncoderError(
                f"the encoder {self.description} has changed since the model was trained: give the old one as"
                " encoder= (--encoder), or train again"
            )
        return model

    def embed(self, texts: list[str]) -> np.ndarray:
        """Return each text's vector, of length 1. A blank text is missing, and gets zeros."""
        model = self.model

        def compute(unseen: list[str]) -> np.ndarray:
            batches = [[text] for text in unseen] if self.runs_alone else [unseen]
            return np.concatenate([_unit_vectors(model, batch, self.width) for batch in batches])

        with _lock:
            return memory.recall(self.fingerprint, texts, self.width, compute)

    def validate(self) -> None:
        is_sound = (
            self.pooling in ("", *repository.POOLINGS) and 0 <= self.max_tokens <= repository.MAX_TOKENS
        )
        require(is_sound and 0 < self.width <= MAX_WIDTH, "the sentence encoder's settings are not valid")

    def _opened(self) -> TextEncoder:
        if self.given is not None:
            return self.given
        if not self.pooling:
            raise EncoderError(
                f"the model was trained with a {self.name} object for its encoder, which a file can't hold:"
                " give it again, as in load(path, encoder=...)"
            )
        onnx.require_extra()
        folder = repository.folder_of(self.name, self.revision)
        files = [repository.graph_in(folder, self.name), folder / "tokenizer.json"]
        versions = tuple(os.stat(file).st_mtime_ns for file in files)
        return _onnx_model(
            self.name, self.revision, repository.Reading(self.pooling, self.max_tokens), versions
        )

    def _matches(self, fingerprint: tuple[float, ...]) -> bool:
        return len(fingerprint) == len(self.fingerprint) and np.allclose(
            fingerprint, self.fingerprint, rtol=0, atol=_TOLERANCE
        )


@lru_cache(2)
def _onnx_model(
    name: str, revision: str, reading: repository.Reading, versions: tuple[int, ...]
) -> TextEncoder:
    """Share one copy among all models that use it, until its files have other `versions`."""
    return onnx.OnnxModel(name, revision, reading)


def _fingerprint(vectors: np.ndarray) -> tuple[float, ...]:
    """Fold each vector into a few sums, to which all of its numbers contribute."""
    places = np.arange(vectors.shape[1]) % _KEPT_NUMBERS
    return tuple(np.concatenate([np.bincount(places, vector) for vector in vectors]).round(6).tolist())


def _unit_vectors(model: TextEncoder, texts: list[str], width: int | None = None) -> np.ndarray:
    given = model.encode(texts)
    problem = f"the encoder's encode() must give a vector of numbers for each text, but for {len(texts)} gave"
    try:
        vectors = np.array(given, float)
    except TypeError, ValueError:
        raise EncoderError(f"{problem} {given!r:.60}") from None
    if vectors.ndim != 2 or vectors.shape != (len(texts), width or vectors.shape[1]):
        raise EncoderError(f"{problem} an array of shape {vectors.shape}")
    if not 0 < vectors.shape[1] <= MAX_WIDTH:
        raise EncoderError(
            f"the encoder's vectors have {vectors.shape[1]:,} numbers: the limit is {MAX_WIDTH:,}"
        )
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not np.isfinite(lengths).all():
        text = texts[int(np.isfinite(lengths).argmin())]
        raise EncoderError(f"the encoder gave NaN or infinity for the text {text!r:.60}")
    return (vectors / np.where(lengths > 0, lengths, 1.0)).astype(np.float32)
