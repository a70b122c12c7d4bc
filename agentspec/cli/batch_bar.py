"""A batch's progress bar."""

from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

_NARROWEST, _WIDEST = 10, 40


class Bar:
    def __init__(self) -> None:
        self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True)

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show(self, done: int, total: int, text: str) -> None:
        # In steps of ten, so that the bar does not twitch as the text changes.
        room = (self._live.console.width - len(text) - 2) // 10 * 10
        line = Table.grid(padding=(0, 1))
        line.add_row(ProgressBar(total, done, width=min(max(room, _NARROWEST), _WIDEST)), Text(text))
        self._live.update(line, refresh=True)
