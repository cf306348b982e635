"""What a model knows of its game: the `Settings.stamp` that its spaces carry into a saved file."""

from collections.abc import Iterable, Mapping
from typing import Any

from canfield_env.envs.settings import STAMP_FORMAT
from canfield_env.io import check_format

Stamp = dict[str, Any]

BEST_MODEL = "best.zip"  # in the folder of a `ValidationCallback`


def stamp_of(model: Any) -> Stamp | None:
    """That of a model's environments, or else the one that it was saved with."""
    spaces = (getattr(model, name, None) for name in ("action_space", "observation_space"))
    own = next((space.canfield for space in spaces if hasattr(space, "canfield")), None)  # type: ignore[union-attr]
    if own is not None:
        check_format(own.get("format"), STAMP_FORMAT, "the model's record of its game")
    env = model.get_env() if hasattr(model, "get_env") else None
    if env is None or not env.has_attr("settings"):
        return own
    games = {id(settings): settings for settings in env.get_attr("settings")}
    stamps = [settings.stamp() for settings in games.values()]
    # It has not forgotten the deals of an earlier environment.
    return _merged(stamps) | {"seen_splits": sorted(seen_splits([own, *stamps]))}


def seen_splits(stamps: Iterable[Mapping[str, Any] | None]) -> frozenset[str]:
    """The splits of which any of these games dealt some deals."""
    found: set[str] = set()
    for stamp in filter(None, stamps):
        pools = stamp.get("pool") or []
        for pool in pools if isinstance(pools, list) else [pools]:
            found |= {split for split, count in (pool or {}).get("splits", {}).items() if count}
        found |= set(stamp.get("seen_splits", ()))
    return frozenset(found)


def _merged(stamps: list[Stamp]) -> Stamp:
    """Where the environments differ, a value becomes a list."""
    merged = {}
    for key in dict.fromkeys(key for stamp in stamps for key in stamp):
        values: list[Any] = []
        for found in (stamp.get(key) for stamp in stamps):
            values += [each for each in _listed(found) if each not in values]
        merged[key] = values[0] if len(values) == 1 else values
    return merged


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
