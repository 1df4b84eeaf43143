"""A short Python program, written line by line."""

from typing import Any

from bquantal.core.calls import Call
from bquantal.core.code import Code, as_code


class Script:
    """`needs` are the names that only the user can define."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.needs: dict[str, None] = {}
        self._modules: dict[str, None] = {}

    def assign(self, name: str, value: Code) -> None:
        self.lines.append(f"{name} = {self._text(value, name)}")

    def call(self, function: str, /, *values: Any, **options: Any) -> None:
        words = [self._text(value, "value") for value in values]
        words += [f"{name}={self._text(value, name)}" for name, value in options.items()]
        self.lines.append(f"{function}({', '.join(words)})")

    def assign_result(self, call: Call | None) -> None:
        """Without a call, the result is a part of another, which the user must take again."""
        if call is None:
            self.assign("result", Code("your_result", ("your_result",)))
            return
        options = dict(call.arguments)
        first = [options.pop("data")] if "data" in options else []
        self.call(f"result = bq.{call.function}", *first, **options)
        self.lines[-1] += "".join(f"[{self._text(name, 'group')}]" for name in call.group)

    def _text(self, value: Any, role: str) -> str:
        code = as_code(value, role)
        self.needs |= dict.fromkeys(code.needs)
        self._modules |= dict.fromkeys(code.modules)
        return code.text

    def __str__(self) -> str:
        imports = [f"import {name}" for name in (*self._modules, "bquantal as bq")]
        return "\n".join([*imports, "", *self.lines])
