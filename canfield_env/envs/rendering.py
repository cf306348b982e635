"""The render modes. pygame is imported when the first picture is asked for, and no sooner."""

import time
from typing import TYPE_CHECKING

import gymnasium as gym

from canfield_env.ansi import draw_text
from canfield_env.engine.stock import LOOK_PRESSES
from canfield_env.engine.structs import Array
from canfield_env.envs.tables import Tables
from canfield_env.extras import needs_extra

if TYPE_CHECKING:
    import pygame

_MOST_TABLES_IN_A_WINDOW = 9


class Renderer:
    """It holds nothing of pygame's, so an environment can be copied and pickled at any time."""

    def __init__(self) -> None:
        self._shown_at: float | None = None

    def render(self, tables: Tables, mode: str, fps: float) -> tuple[str | Array | None, ...]:
        """What `render()` returns for each table."""
        rows = range(tables.count)
        if mode == "ansi":
            return tuple(draw_text(tables.layout(row)) for row in rows)
        try:
            from canfield_env.drawing import table, window
        except ModuleNotFoundError as error:
            raise gym.error.DependencyNotInstalled(
                f"a picture {needs_extra('pygame', 'render')}"
            ) from error
        if mode == "rgb_array":
            return tuple(table.pixels(_picture(tables, row)) for row in rows)
        pictures = [_picture(tables, row) for row in rows[:_MOST_TABLES_IN_A_WINDOW]]
        if self._shown_at is not None:
            time.sleep(max(1 / fps - abs(time.monotonic() - self._shown_at), 0))
        window.show_unattended(pictures)
        self._shown_at = time.monotonic()
        return (None,) * tables.count

    def close(self) -> None:
        if self._shown_at is not None:
            from canfield_env.drawing import window

            window.close()
            self._shown_at = None


def _picture(tables: Tables, row: int) -> "pygame.Surface":
    from canfield_env.drawing.table import draw_table

    moves = tables.game(row).moves[LOOK_PRESSES if tables.settings.stock == "reach" else 0 :]
    return draw_table(tables.layout(row), moves[-1] if moves else None)
