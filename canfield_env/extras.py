"""Telling the user which extra to install."""


def needs_extra(module: str, extra: str) -> str:
    """The advice names a path, as the package is not on PyPI."""
    return (
        f"needs {module}, from the extra '{extra}'. In a clone of canfield-env, run: "
        f'pip install ".[{extra}]" (or: pip install "canfield-env[{extra}] @ git+URL")'
    )
