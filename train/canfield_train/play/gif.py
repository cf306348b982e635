"""A recorded game as a GIF."""

from contextlib import suppress
from itertools import chain, pairwise, starmap
from pathlib import Path

import numpy as np
from PIL import Image

from canfield_env.errors import CanfieldError
from canfield_env.io import FileKind, atomic_writer, check_output
from canfield_env.rendering.places import HEIGHT, WIDTH
from canfield_env.rendering.scene import base_suit_of, pixels, render_scene
from canfield_train.play.replay import Recording

MAX_PIXELS = 4_000_000_000
"""Of all frames together, which Pillow holds in memory at one byte a pixel."""

_TRANSPARENT = 255  # the palette's last entry, for the pixels that a move leaves unchanged
_PALETTE_SAMPLES = 8
_FIRST_FRAME_MS, _LAST_FRAME_MS = 1000, 3000


def write_gif(recording: Recording, path: Path, width: int, speed: int) -> None:
    """Write one frame for each position, `width` pixels wide, at `speed` moves a second."""
    moves, size = len(recording.moves), _size(width)
    if moves > (most := MAX_PIXELS // (size[0] * size[1])):
        raise CanfieldError(
            f"a GIF of this width holds at most {most:,} moves, and this game has {moves:,}; "
            "choose a smaller --width"
        )
    check_output(path, FileKind("the GIF of a game", _is_gif_of_a_game))
    durations = [_FIRST_FRAME_MS] + [1000 // speed] * moves
    durations[-1] = _LAST_FRAME_MS
    with atomic_writer(path) as file:
        palette = _palette(recording, size)
        frames = (
            _frame(recording, at, size).quantize(palette=palette, dither=Image.Dither.NONE)
            for at in range(moves + 1)
        )
        first = next(frames)
        first.save(
            file,
            "GIF",
            save_all=True,
            append_images=starmap(_changes, pairwise(chain([first], frames))),
            duration=durations,
            loop=0,
            transparency=_TRANSPARENT,
            optimize=False,  # which would do as `_changes` does, but take longer than all the rest
        )


def _is_gif_of_a_game(path: Path) -> bool:
    """Whether a GIF has the table's proportions, and a first frame as `write_gif` marks it."""
    with suppress(OSError, Image.DecompressionBombError), Image.open(path, formats=["GIF"]) as gif:
        return (
            gif.size == _size(gif.width)
            and gif.info.get("transparency") == _TRANSPARENT
            and gif.info.get("duration") in (_FIRST_FRAME_MS, _LAST_FRAME_MS)
        )
    return False


def _size(width: int) -> tuple[int, int]:
    return width, round(width * HEIGHT / WIDTH)


def _frame(recording: Recording, at: int, size: tuple[int, int]) -> Image.Image:
    """Render the position after `at` moves."""
    recording.go_to(at)
    game, scale = recording.game, max(size[0] / WIDTH, 1)
    scene = render_scene(game.layout(), recording.last_move, base_suit_of(game), scale)
    return Image.fromarray(pixels(scene)).resize(size, Image.Resampling.HAMMING)


def _changes(before: Image.Image, frame: Image.Image) -> Image.Image:
    """A frame with its unchanged pixels made transparent, which more than halves the file."""
    changes = frame.copy()
    changes.paste(_TRANSPARENT, mask=Image.fromarray(np.asarray(frame) == np.asarray(before)))
    return changes


def _palette(recording: Recording, size: tuple[int, int]) -> Image.Image:
    """Choose one palette for all frames, so that what has not moved keeps its colours."""
    samples = np.linspace(0, len(recording.moves), _PALETTE_SAMPLES).astype(int)
    sheet = np.concatenate([np.asarray(_frame(recording, at, size)) for at in samples.tolist()])
    colours, counts = np.unique(sheet.reshape(-1, 3) @ [1 << 16, 1 << 8, 1], return_counts=True)
    # By their share of the pixels, the greens of the felt would take nearly every entry.
    weighted = np.repeat(colours, np.sqrt(counts).astype(int))
    swatch = (weighted[None, :, None] >> np.array([16, 8, 0])).astype(np.uint8)
    return Image.fromarray(swatch).quantize(_TRANSPARENT)
