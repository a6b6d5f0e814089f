"""`--config FILE`: YAML whose keys are flags. Its values are read as the flags read them."""

import re
from argparse import ArgumentError, ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from rllib_ina.cli import values
from rllib_ina.errors import InputError, nearest

MAPPINGS = ("set", "env_arg", "fixed_role", "stage_arg")
KEYS = {"start": "from", "targets": "env"}  # where an option's name is not its key


def with_file(parser: ArgumentParser, arguments: list[str]) -> Namespace:
    """The options of a command line that has --config. Its own flags come last, and so win."""
    given = parser.parse_args(arguments)
    known = {KEYS.get(name, name): x for name, x in vars(given).items()}
    flags, env = [], []
    for key, node in _entries(_read(given.config)):
        name = key.value.replace("-", "_")
        if name not in known.keys() - {"command", "config"}:
            raise _fault(key, f"there is no key {key.value!r}.{nearest(name, known)}")
        if name == "env":
            env = [] if known["env"] else [_text(node)]
        elif node.value != "":
            flags += (words := list(_words(name, node, isinstance(known[name], bool))))
            try:
                parser.parse_args([given.command, *words])
            except ArgumentError as error:
                raise _fault(node, f"{key.value}: {error.message}.") from None
    return parser.parse_args([given.command, *env, *flags, *arguments[1:]])


def _read(path: Path) -> Any:
    try:
        with path.expanduser().open("rb") as file:  # PyYAML reads a byte-order mark itself
            return yaml.compose(file, yaml.BaseLoader) or yaml.MappingNode("", [])
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not YAML: {' '.join(str(error).split())}") from None


def _entries(node: Any) -> list[tuple[Any, Any]]:
    if not isinstance(node, yaml.MappingNode):
        raise _fault(node, "this must be a mapping, with a line KEY: VALUE for each entry.")
    names = [_text(key).replace("-", "_") for key, _ in node.value]
    for index, (key, _) in enumerate(node.value):
        if names[index] in names[:index]:
            raise _fault(key, f"{key.value!r} is given twice.")
    return node.value


def _words(name: str, node: Any, is_switch: bool) -> Iterator[str]:
    flag = "--" + name.replace("_", "-")
    if is_switch:
        if not isinstance(on := values.WORDS.get(_text(node).lower()), bool):
            raise _fault(node, f"{name} must be true or false.")
        yield from [flag] * on
    elif name not in MAPPINGS:
        parts = node.value if isinstance(node, yaml.SequenceNode) else [node]
        yield f"{flag}={','.join(map(_text, parts))}"
    else:
        for key, entry in _entries(node):
            if name == "fixed_role":
                yield f"{flag}={key.value}={_text(entry)}"
            elif name == "stage_arg":
                for argument, value in _entries(entry):
                    yield f"{flag}={key.value}:{argument.value}={_value(value)!r}"
            else:
                yield f"{flag}={key.value}={_value(entry, key.value, name == 'set')!r}"


def _value(node: Any, key: str = "key", counts: bool = False) -> Any:
    """With `counts`, 200k is a number. To an environment, 8m may be the name of a map."""
    if isinstance(node, yaml.MappingNode):
        return {_value(k): _value(x, k.value, counts) for k, x in _entries(node)}
    if isinstance(node, yaml.SequenceNode):
        return [_value(x, key, counts) for x in node.value]
    if node.style:  # it is quoted
        return node.value
    if counts and re.fullmatch(r"\d+(\.\d+)?[kKmM]", node.value):
        return round(float(node.value[:-1]) * values.MULTIPLES[node.value[-1].lower()])
    return None if node.value in ("", "~") else values.assignment(f"{key}={node.value}")[1]


def _text(node: Any) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise _fault(node, "this must be a single value.")
    return node.value


def _fault(node: Any, reason: str) -> InputError:
    return InputError(f"{node.start_mark.name}, line {node.start_mark.line + 1}: {reason}")
