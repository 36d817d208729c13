"""What this checkout offers to other programs, as plain data.

At a release, `python -m tests.release.surface > tests/release/surface-VERSION.json` pins it.
"""

import dataclasses
import hashlib
import inspect
import json
import tempfile
from importlib import import_module
from pathlib import Path

import click
from pydantic import BaseModel

import harness_plugin
import review_queue
from cli import main
from harness_plugin.backends.openai.options import ServerOptions
from harness_plugin.core.method_table import METHODS
from harness_plugin.core.settings import Settings
from review_queue.db.engine import open_database
from review_queue.web.app import create_app

ROOT = Path(__file__).parents[2]
OTHER_NAMES = ("harness_plugin.tasks.label_set", "harness_plugin.harness.task.LabelSetTask")


def commands(group=main, path=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


def command_line():
    """For each command, its options by flag and its arguments by position."""
    found = {}
    for name, command in commands():
        arguments = [x for x in command.params if isinstance(x, click.Argument)]
        found[name] = {f"argument {n}": _parameter(x) for n, x in enumerate(arguments, 1)}
        for option in (x for x in command.params if x not in arguments):
            found[name] |= dict.fromkeys(option.opts + option.secondary_opts, _parameter(option))
    return found


def _parameter(parameter):
    described = {"required": parameter.required, "flag": getattr(parameter, "is_flag", False)}
    if isinstance(parameter.default, str | int | float):
        described["default"] = parameter.default
    if isinstance(parameter.type, click.Choice):
        described["choices"] = dict.fromkeys(map(str, parameter.type.choices), True)
    if parameter.multiple or parameter.nargs == -1:
        described["many"] = True
    return described


def _fields(model):
    return {
        name: {"required": True}
        if field.is_required()
        else {"required": False, "default": repr(field.get_default(call_default_factory=True))}
        for name, field in model.model_fields.items()
    }


def _signature(function):
    described = {}
    for position, x in enumerate(inspect.signature(function).parameters.values()):
        variable = x.kind in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
        described[x.name] = {"required": x.default is x.empty and not variable}
        if x.default is not x.empty:
            described[x.name]["default"] = repr(x.default)
        if x.kind is x.POSITIONAL_OR_KEYWORD:
            described[x.name]["position"] = position
    return described


def _public(thing):
    if not inspect.isclass(thing):
        return _signature(thing)
    if issubclass(thing, BaseModel):
        described = _fields(thing)
    elif dataclasses.is_dataclass(thing) or "__init__" in vars(thing):
        described = _signature(thing)
    else:
        described = {}
    for name in dir(thing):
        member = inspect.getattr_static(thing, name)
        member = getattr(member, "fget", member)
        if name.startswith("_") or not inspect.isfunction(member):
            continue
        if member.__module__.startswith(("harness_plugin", "review_queue")):
            described[f".{name}"] = _signature(member)
    return described


def python_names():
    paths = [f"{x.__name__}.{name}" for x in (harness_plugin, review_queue) for name in x.__all__]
    found = {}
    for path in (*paths, *OTHER_NAMES):
        module, _, name = path.rpartition(".")
        found[path] = _public(getattr(import_module(module), name))
    return found


def routes():
    with (
        tempfile.TemporaryDirectory() as folder,
        open_database(f"sqlite:///{folder}/q.db") as database,
    ):
        rules = list(create_app(database).url_map.iter_rules())
    found = {}
    for rule in (x for x in rules if x.rule.startswith("/api/")):
        found.setdefault(rule.rule, {}).update(dict.fromkeys(sorted(rule.methods), True))
    return found


def stored_files():
    files = [*ROOT.glob("tests/fixtures/release-*/*"), *ROOT.glob("migrations/versions/*.py")]
    return {
        x.relative_to(ROOT).as_posix(): hashlib.sha256(x.read_bytes()).hexdigest()
        for x in sorted(files)
    }


PARTS = {
    "commands": command_line,
    "model arguments": lambda: {"all": _fields(Settings), "served": _fields(ServerOptions)},
    "methods": lambda: dict.fromkeys(METHODS, True),
    "routes": routes,
    "names": python_names,
    "files": stored_files,
}

if __name__ == "__main__":
    print(json.dumps({name: part() for name, part in PARTS.items()}, indent=1))
