from canfield_env.envs.encodings import ENCODINGS, Encoding  # noqa: F401  # MOVED
