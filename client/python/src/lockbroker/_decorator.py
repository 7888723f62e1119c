"""Names a lock after the arguments of a call."""

import inspect
import re
from collections.abc import Callable, Sequence
from string import Formatter

Name = str | Callable[..., str | Sequence[str]]


def namer(name: Name, function: Callable[..., object]) -> Callable[..., str | Sequence[str]]:
    """Returns what turns the arguments of `function` into the lock's name."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("a generator runs after its call has returned: take the lock inside it")
    if not isinstance(name, str):
        return name
    signature = inspect.signature(function)
    for _, field, _, _ in Formatter().parse(name):
        if field is not None and re.split(r"[.\[]", field)[0] not in signature.parameters:
            raise ValueError(
                f"{{{field}}} in the lock's name is no parameter of the function;"
                " write {{ and }} for plain braces"
            )

    def fill_in(*args: object, **kwargs: object) -> str:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        return name.format_map(call.arguments)

    return fill_in
