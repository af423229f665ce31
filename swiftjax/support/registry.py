"""Things of one kind by name: systems, word features, encoders or scorers."""

import re
from collections.abc import Collection
from functools import partial
from typing import Generic, TypeVar

from swiftjax.errors import SwiftjaxError
from swiftjax.support.user_code import Code, import_packages, importing_now

Thing = TypeVar("Thing")


class Registry(Generic[Thing]):
    """Names take any letter case."""

    def __init__(self, kind: str, built_in: Collection[str], shown: str = "") -> None:
        """The `built_in` names are known before their code is imported, which a parse may not need."""
        self.kind, self.built_in, self._shown = kind, tuple(built_in), shown or ", ".join(built_in)
        self._things: dict[str, Thing] = {}
        self._sources: dict[str, Code | None] = {}

    def register(self, name: str, thing: Thing) -> None:
        """Give a name, by which flags and models will find it."""
        if not (isinstance(name, str) and re.fullmatch(r"\w[\w-]*", name)):
            raise SwiftjaxError(f"a name takes letters, digits and hyphens, not {name!r}")
        name, code = self._spelled(name) or name, importing_now()
        # A notebook's cell may run again.
        is_redefined = name in self._things and _in_main(self._things[name]) and _in_main(thing)
        if name in self._things and not is_redefined:
            if self._things[name] != thing:
                one = "an" if self.kind[0] in "aeiou" else "a"
                raise SwiftjaxError(f"there is already {one} {self.kind} called {name!r}")
            return
        self._things[name], self._sources[name] = thing, code
        if code and name not in self.built_in:
            code.undo.append(partial(self._things.pop, name, None))

    def names(self) -> list[str]:
        import_packages()
        return list(dict.fromkeys([*self.built_in, *self._things]))

    def find(self, name: str) -> str | None:
        """Return a name as it was registered."""
        if not self._spelled(name):
            import_packages()
        return self._spelled(name)

    def checked(self, name: str) -> str:
        if found := self.find(name):
            return found
        known = ", ".join([self._shown, *self.names()[len(self.built_in) :]])
        raise SwiftjaxError(
            f"unknown {self.kind} {name!r}; choose from {known}, or add your own with --code FILE"
        )

    def __getitem__(self, name: str) -> Thing:
        return self._things[self.checked(name)]

    def source(self, name: str) -> Code | None:
        """None if the running program registered it."""
        return self._sources[self.checked(name)]

    def _spelled(self, name: str) -> str | None:
        known = (*self.built_in, *self._things)
        if name in known:
            return name
        return next((one for one in known if one.lower() == name.lower()), None)


def _in_main(thing: object) -> bool:
    return getattr(thing, "__module__", None) == "__main__"
