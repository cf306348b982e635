"""The Gymnasium environments, and the compiled batch of episodes under them.

single, text, vector    the environments, with what they share in `common`
batch                   `EpisodeBatch`: checks the input, owns the memory, calls the kernels
settings, pool          the options, and the games to start from
kernels                 the compiled loops over episodes
encodings/              from an episode to an observation, and from an action to a move
episode                 one game's mask, reward and ending
"""
