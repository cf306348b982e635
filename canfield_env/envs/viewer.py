"""The render modes. pygame is imported when the first picture is asked for, and no sooner."""

import time
from typing import TYPE_CHECKING

import gymnasium as gym

from canfield_env.engine.stock import look_presses
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.errors import needs_extra
from canfield_env.jit.structs import Array

if TYPE_CHECKING:
    import pygame

_MOST_GAMES_IN_A_WINDOW = 9


class Renderer:
    """It holds nothing of pygame's, so an environment can be copied and pickled at any time."""

    def __init__(self) -> None:
        self._shown_at: float | None = None

    def render(
        self, episodes: EpisodeBatch, mode: str, fps: float
    ) -> tuple[str | Array | None, ...]:
        """What `render()` returns for each episode."""
        rows = range(episodes.count)
        if mode == "ansi":
            return tuple(episodes.text(row) for row in rows)
        try:
            from canfield_env.rendering import scene, window
        except ModuleNotFoundError as error:
            raise gym.error.DependencyNotInstalled(
                f"a picture {needs_extra('pygame', 'render')}"
            ) from error
        if mode == "rgb_array":
            return tuple(scene.pixels(_picture(episodes, row)) for row in rows)
        shown = rows[:_MOST_GAMES_IN_A_WINDOW]
        pictures = [_picture(episodes, row, window.scale_to_fill(len(shown))) for row in shown]
        if self._shown_at is not None:
            time.sleep(max(1 / fps - abs(time.monotonic() - self._shown_at), 0))
        window.show_unattended(pictures)
        self._shown_at = time.monotonic()
        return (None,) * episodes.count

    def close(self) -> None:
        if self._shown_at is not None:
            from canfield_env.rendering import window

            window.close()
            self._shown_at = None


def _picture(episodes: EpisodeBatch, row: int, scale: float = 1) -> "pygame.Surface":
    from canfield_env.rendering.scene import base_suit_of, draw_scene

    game = episodes.game(row)
    moves = game.moves[look_presses(game.rules.draw) if episodes.settings.stock == "reach" else 0 :]
    return draw_scene(episodes.layout(row), moves[-1] if moves else None, base_suit_of(game), scale)
