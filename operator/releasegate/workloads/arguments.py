"""Reads and writes single arguments of a container: the model fields `arg:--flag` and `arg:N`."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise, takewhile
from pathlib import PurePosixPath

from releasegate.api.candidate import FlagValue
from releasegate.errors import InputError
from releasegate.json_types import Json

_FLAG = re.compile(r"--?[A-Za-z]|--$")
_SHELLS = ("sh", "bash", "ash", "dash", "zsh")


def list_arguments(container: Json) -> list[str]:
    return [*(container.get("command") or []), *(container.get("args") or [])]


def is_flag(argument: str) -> bool:
    return _FLAG.match(argument) is not None


def read_argument(container: Json, name: str) -> FlagValue | None:
    """Return the value of a flag or of a position, or None if it is absent. A switch has the value ""."""
    arguments = list_arguments(container)
    if (span := _find_span(arguments, name)) is None:
        return None
    if name.isdigit():
        return arguments[span][0]
    _, separator, inline_value = arguments[span.start].partition("=")
    values = [inline_value] if separator else arguments[span][1:]
    return values if len(values) > 1 else "".join(values)


def write_argument(container: Json, name: str, value: FlagValue | None) -> None:
    """Set or remove one argument in place. A flag that is absent is appended to `args`."""
    if read_argument(container, name) == value:
        return
    arguments, command_length = list_arguments(container), len(container.get("command") or [])
    span = _find_span(arguments, name) or slice(len(arguments), len(arguments))
    values = [] if value is None else [value] if isinstance(value, str) else value
    if name.isdigit() or value is None:
        replacement = values
    elif len(values) == 1 and (is_flag(values[0]) or "=" in "".join(arguments[span][:1])):
        replacement = [f"{name}={values[0]}"]
    else:
        replacement = [name, *filter(None, values)]
    arguments[span] = replacement
    if span.start < command_length:
        command_length = max(command_length, span.stop) + len(replacement) - (span.stop - span.start)
        container["command"] = arguments[:command_length]
    container["args"] = arguments[command_length:]


def reject_other_spellings(container: Json, names: Collection[str]) -> None:
    """Raise InputError if a flag that is not among `names` may be another spelling of one that is."""
    if not (flags := [name for name in names if not name.isdigit()]):
        return
    listed = {flag.replace("_", "-") for flag in flags}
    for argument, following in pairwise([*list_arguments(container), "--"]):
        spelling = re.split(r"[=.\s]", argument)[0].replace("_", "-")
        if argument == "--" or not is_flag(argument) or spelling in listed:
            continue
        for flag in flags:
            if may_denote_flag(spelling, flag.replace("_", "-")):
                raise InputError(
                    f"the flag {spelling} may set {flag}; write {flag} in full or, if it is another flag, "
                    f"add arg:{spelling} to target.modelFields"
                )
            # argparse reads -qVALUE as -q VALUE. With a value after it, -mg is a flag of its own.
            if len(flag) == 2 and argument.startswith(flag) and is_flag(following):
                raise InputError(
                    f"an argument that starts with {flag} may set {flag}; give its value as the next argument"
                )


def may_denote_flag(spelling: str, flag: str) -> bool:
    """argparse accepts a prefix of --flag or of --no-flag, and Go and Abseil accept -flag for --flag."""
    if spelling.startswith("--") and flag.startswith("--"):
        return flag.startswith(spelling) or f"--no-{flag[2:]}".startswith(spelling)
    return spelling.lstrip("-") == flag.lstrip("-")


def _find_span(arguments: Sequence[str], name: str) -> slice | None:
    """Return the indexes of the argument and its values. Raise InputError if they are ambiguous."""
    has_shell = any(
        PurePosixPath(program).name in _SHELLS and re.fullmatch("-[a-z]*c[a-z]*", option)
        for index, program in enumerate(arguments)
        for option in arguments[index + 1 : index + 4]
    )
    span = None if name.isdigit() else _find_flag(arguments, name)
    if has_shell and span is None:
        raise InputError(
            f"arg:{name} may be inside the shell string; give each argument as its own list item"
        )
    if name.isdigit():
        return _find_position(arguments, int(name))
    for previous, argument in pairwise(["", *arguments]):
        if argument.startswith("$(") and not _takes_value(previous):
            raise InputError(f"the argument {argument} could expand to {name}; write it literally")
    return span


def _find_position(arguments: Sequence[str], index: int) -> slice | None:
    if index >= len(arguments):
        return None
    if is_flag(arguments[index]) or (index and _takes_value(arguments[index - 1])):
        raise InputError(
            f"arg:{index} is a flag or follows one, so it is not positional; put it before the flags"
        )
    return slice(index, index + 1)


def _find_flag(arguments: Sequence[str], name: str) -> slice | None:
    # vLLM reads --max_model_len as --max-model-len, and --flag.key as a part of --flag.
    spelling = re.sub(r"(?<=[^-\\])\\?[-_]", "[-_]", re.escape(name))
    indexes = [
        index for index, argument in enumerate(arguments) if re.match(rf"{spelling}([=.]|$)", argument)
    ]
    if any(re.search(rf"""^{spelling}\s|[\s"']{spelling}([\s=.]|$)""", argument) for argument in arguments):
        raise InputError(f"arg:{name} is inside a shell string; give each argument as its own list item")
    if len(indexes) > 1 or any(re.match(rf"{spelling}\.", arguments[index]) for index in indexes):
        raise InputError(f"arg:{name} is repeated, or given in parts; give it once")
    if not indexes:
        return None
    start = indexes[0]
    following = arguments[start + 1 :] if _takes_value(arguments[start]) else []
    return slice(start, start + 1 + len(list(takewhile(lambda argument: not is_flag(argument), following))))


def _takes_value(argument: str) -> bool:
    return is_flag(argument) and "=" not in argument and argument != "--"
