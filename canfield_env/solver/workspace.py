from canfield_env.solver.search import new_workspace, workspace_bytes  # noqa: F401  # MOVED
