"""Whether there is a screen to open a window on."""

import os
import sys
import textwrap

from canfield_env.errors import needs_extra


def has_display() -> bool:
    """Where there is a screen but no pygame, this says how to get the window."""
    always_has_one = sys.platform in ("win32", "darwin")
    if not (always_has_one or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return False
    try:
        from canfield_env.rendering import window
    except ModuleNotFoundError:
        advice = f"canfield: a window {needs_extra('pygame', 'render')}"
        print(textwrap.fill(advice, 80, break_on_hyphens=False), file=sys.stderr)
        return False
    return window.can_be_seen()
