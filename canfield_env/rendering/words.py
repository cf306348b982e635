from canfield_env.rendering.scene import write  # noqa: F401  # MOVED
