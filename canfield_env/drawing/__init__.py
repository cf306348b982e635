"""Pictures of the table. These modules import pygame, so import them only when one is asked for."""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
# SDL would turn SIGTERM into a window event, and a training run could then not be stopped.
os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
