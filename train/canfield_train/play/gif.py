"""A recorded game as a GIF, written a frame at a time so that memory stays flat."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import GifImagePlugin, Image

from canfield_env.errors import CanfieldError
from canfield_env.io import atomic_writer, is_file
from canfield_env.rendering.places import HEIGHT, WIDTH
from canfield_env.rendering.scene import base_suit_of, draw_scene, pixels
from canfield_train.play.recording import Recording

MAX_MOVES = 10_000

_UNCHANGED = 255  # the palette's last entry is transparent
_SAMPLES_FOR_THE_PALETTE = 8
_FIRST_FRAME_MS, _LAST_FRAME_MS = 1000, 3000
_LEAVE_IN_PLACE = 1
_TRAILER = b";"


def write_gif(recording: Recording, path: Path, width: int, speed: int) -> None:
    moves, size = len(recording.moves), _size(width)
    if moves > MAX_MOVES:
        raise CanfieldError(f"a GIF holds at most {MAX_MOVES:,} moves; this game has {moves:,}")
    if is_file(path) and path.stat().st_size and not _is_a_replay(path):
        raise CanfieldError(f"{path} exists and is not the GIF of a game, so it is left as it is")
    palette = _palette(recording, size)
    with atomic_writer(path) as file:
        previous = None
        for at in range(moves + 1):
            frame = _frame(recording, at, size).quantize(palette=palette, dither=Image.Dither.NONE)
            if previous is None:
                file.writelines(GifImagePlugin.getheader(frame.copy(), info={"loop": 0})[0])
            pause = {0: _FIRST_FRAME_MS, moves: _LAST_FRAME_MS}.get(at, 1000 // speed)
            file.writelines(_encoded(frame, previous, pause))
            previous = frame
        file.write(_TRAILER)


def _is_a_replay(path: Path) -> bool:
    """Told by the shape of the picture and the marks of its first frame."""
    with suppress(OSError, Image.DecompressionBombError), Image.open(path, formats=["GIF"]) as gif:
        return (
            gif.size == _size(gif.width)
            and gif.info.get("transparency") == _UNCHANGED
            and gif.info.get("duration") in (_FIRST_FRAME_MS, _LAST_FRAME_MS)
        )
    return False


def _size(width: int) -> tuple[int, int]:
    return width, round(width * HEIGHT / WIDTH)


def _frame(recording: Recording, at: int, size: tuple[int, int]) -> Image.Image:
    recording.go_to(at)
    game, scale = recording.game, max(size[0] / WIDTH, 1)
    scene = draw_scene(game.layout(), recording.last_move, base_suit_of(game), scale)
    return Image.fromarray(pixels(scene)).resize(size, Image.Resampling.HAMMING)


def _palette(recording: Recording, size: tuple[int, int]) -> Image.Image:
    """One palette for all frames, so that what has not moved keeps its colours."""
    samples = np.linspace(0, len(recording.moves), _SAMPLES_FOR_THE_PALETTE).astype(int)
    sheet = np.concatenate([np.asarray(_frame(recording, at, size)) for at in samples.tolist()])
    colours, counts = np.unique(sheet.reshape(-1, 3) @ [1 << 16, 1 << 8, 1], return_counts=True)
    # By their share of the pixels, the greens of the felt would take nearly every entry.
    weighted = np.repeat(colours, np.sqrt(counts).astype(int))
    swatch = (weighted[None, :, None] >> np.array([16, 8, 0])).astype(np.uint8)
    return Image.fromarray(swatch).quantize(_UNCHANGED)


def _encoded(frame: Image.Image, previous: Image.Image | None, pause: int) -> list[bytes]:
    indexes = np.asarray(frame)
    if previous is not None:
        indexes = np.where(indexes == np.asarray(previous), np.uint8(_UNCHANGED), indexes)
    changes = Image.frombytes("P", frame.size, indexes.tobytes())
    return GifImagePlugin.getdata(
        changes, duration=pause, transparency=_UNCHANGED, disposal=_LEAVE_IN_PLACE
    )
