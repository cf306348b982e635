"""Pictures of a game. These modules import pygame, so import them only when one is asked for.

window   shows pictures on the screen
scene    the picture of a whole position, with its labels and messages
cards    the pictures of single cards
places   where each card lies
canvas   colours, text and smooth shapes
"""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
os.environ.setdefault("SDL_MOUSE_FOCUS_CLICKTHROUGH", "1")  # the click that wakes a window counts
# SDL would turn SIGTERM into a window event, and a training run could then not be stopped.
os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
