from canfield_env.rendering.scene import SHEET  # noqa: F401  # MOVED
from canfield_env.rendering.scene import render_notepad as draw_notepad  # noqa: F401  # MOVED
