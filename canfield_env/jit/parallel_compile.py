from canfield_env.jit.compiler import compile_in_parallel  # noqa  # MOVED
