"""Answering together the small requests that arrive together. Scoring eight rows costs little more than one."""

import asyncio

from tallybayes.serving.rows import Json
from tallybayes.serving.service import Service

_MOST_REQUESTS = 32


class Batcher:
    """Collects requests for one turn of the event loop, so none waits for others to come."""

    def __init__(self) -> None:
        self._waiting: dict[Service, list[tuple[Json, asyncio.Future[Json]]]] = {}

    def predict(self, service: Service, request: Json) -> asyncio.Future[Json]:
        """Return the future answer, which is what `service.predict(request)` would give or raise."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._answer_all)
        future = loop.create_future()
        self._waiting.setdefault(service, []).append((request, future))
        return future

    def _answer_all(self) -> None:
        waiting = self._waiting
        self._waiting = {}
        for service, pairs in waiting.items():
            pairs = [pair for pair in pairs if not pair[1].cancelled()]
            for start in range(0, len(pairs), _MOST_REQUESTS):
                _answer(service, pairs[start : start + _MOST_REQUESTS])


def _answer(service: Service, pairs: list[tuple[Json, asyncio.Future[Json]]]) -> None:
    try:
        answers = service.predict_together([request for request, _ in pairs])
    except Exception as error:  # it belongs to one request, and is raised where that is awaited
        if len(pairs) == 1:
            pairs[0][1].set_exception(error)
            return
        for pair in pairs:
            _answer(service, [pair])
    else:
        for (_, future), answer in zip(pairs, answers, strict=True):
            future.set_result(answer)
