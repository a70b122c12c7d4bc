"""Letters between the driver and a worker. They travel in bundles, since Ray calls are costly."""

import asyncio
import itertools
from typing import Any, Literal, NamedTuple


class Letter(NamedTuple):
    # To a worker: `row` and `cancel`. To the driver: `turn` and `refused`. Both ways: `answer`.
    kind: Literal["row", "cancel", "turn", "refused", "answer"]
    # Pairs an answer with its question.
    number: int
    content: Any = None


class Mailbox:
    def __init__(self) -> None:
        self._outgoing: list[Letter] = []
        self._has_mail = asyncio.Event()
        self._numbers = itertools.count()
        self._awaited: dict[int, asyncio.Future[Any]] = {}

    def post(self, letter: Letter) -> None:
        self._outgoing.append(letter)
        self._has_mail.set()

    def ask(self, kind: Literal["row", "turn", "refused"], content: Any) -> tuple[int, asyncio.Future[Any]]:
        number = next(self._numbers)
        self._awaited[number] = asyncio.get_running_loop().create_future()
        self.post(Letter(kind, number, content))
        return number, self._awaited[number]

    def settle(self, answer: Letter) -> None:
        if not (waiter := self._awaited.pop(answer.number)).done():
            waiter.set_result(answer.content)

    def abandon(self, stand_in: object) -> None:
        """Give every open question this answer."""
        for number in list(self._awaited):
            self.settle(Letter("answer", number, stand_in))

    async def collect(self) -> list[Letter]:
        await self._has_mail.wait()
        self._has_mail.clear()
        letters, self._outgoing = self._outgoing, []
        return letters
