"""The values of `--set` and `--vary`: TOML, in which a word needs no quotes."""

import re
from contextlib import suppress
from itertools import pairwise
from typing import Any

from canfield_env.errors import CanfieldError
from canfield_env.io import parse_toml

_STRING_BRACKET_OR_COMMA = re.compile(r""""(?:[^"\\]|\\.)*+"|'[^']*+'|[][{},]""")


def parse_setting(text: str) -> tuple[str, Any]:
    """`KEY=VALUE`."""
    key, equals, value = text.partition("=")
    if not equals:
        raise CanfieldError(f"expected KEY=VALUE, not {text!r:.40}")
    parsed = _parsed(value)
    if isinstance(parsed, str) and re.fullmatch(r"\s*\[.+\]\s*", value):  # [standard, strict]
        parsed = list(map(_parsed, array_items(parsed[1:-1])))
    return key.strip(), parsed


def array_items(text: str) -> list[str]:
    """The text of each item of a TOML array, given what stands between its brackets."""
    cuts, depth = [-1], 0
    for token in _STRING_BRACKET_OR_COMMA.finditer(text):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if token[0] == "," and depth == 0:
            cuts.append(token.start())
    return [text[after + 1 : end].strip() for after, end in pairwise([*cuts, len(text)])]


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        is_flag = text.lower() in ("true", "false")
        return parse_toml(f"value = {text.lower() if is_flag else text}")["value"]
    return text.strip()
