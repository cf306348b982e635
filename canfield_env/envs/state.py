from canfield_env.envs.batch import State  # noqa: F401  # MOVED
