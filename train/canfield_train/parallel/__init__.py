"""Spreading work over processes, or over Ray. Only the `ray_` modules import Ray."""

import re

RAY_ADDRESS = re.compile(r"(ray://)?(?P<host>[\w.-]+|\[[\w:.]+\]):(?P<port>[0-9]{1,5})")
