"""Nested dictionaries, and their dotted keys."""

from typing import Any

Nested = dict[str, Any]


def dotted(values: Nested, prefix: str = "") -> Nested:
    """{"a": {"b": 1}} as {"a.b": 1}"""
    flat: Nested = {}
    for key, value in values.items():
        deeper = isinstance(value, dict) and value
        flat |= dotted(value, f"{prefix}{key}.") if deeper else {f"{prefix}{key}": value}
    return flat


def nest(key: str, value: Any) -> Nested:
    """The key "a.b" and the value 1 as {"a": {"b": 1}}"""
    first, _, rest = key.partition(".")
    return {first: nest(rest, value) if rest else value}


def merged(*layers: Nested) -> Nested:
    """Later layers over earlier ones. Dictionaries are merged, and anything else is replaced."""
    result: Nested = {}
    for layer in layers:
        for key, value in layer.items():
            below = result.get(key) if isinstance(result.get(key), dict) else {}
            result[key] = merged(below or {}, value) if isinstance(value, dict) else value
    return result


def is_under(key: str, parent: str) -> bool:
    """Whether `key` is `parent`, or one of the keys in it."""
    return f"{key}.".startswith(f"{parent}.")
