"""Things of one kind by name: systems, word features, encoders or scorers."""

import re
from collections.abc import Collection
from typing import Generic, TypeVar

from swiftjax.errors import SwiftjaxError
from swiftjax.support.user_code import Code, import_packages, importing_now

Thing = TypeVar("Thing")


class Registry(Generic[Thing]):
    """A table of things by name, in which a name is found in any letter case."""

    def __init__(self, kind: str, built_in: Collection[str], shown: str = "") -> None:
        """Make an empty table for one `kind` of thing, such as "scorer".

        The `built_in` names are known before their code is imported, which a parse may not need.
        `shown` replaces their list in error messages.
        """
        self.kind = kind
        self.built_in = tuple(built_in)
        self._shown = shown or ", ".join(built_in)
        self._things: dict[str, Thing] = {}
        self._sources: dict[str, Code | None] = {}

    def register(self, name: str, thing: Thing) -> None:
        """Give a thing the name by which flags and models will find it."""
        if not (isinstance(name, str) and re.fullmatch(r"\w[\w-]*", name)):
            raise SwiftjaxError(f"a name takes letters, digits and hyphens, not {name!r}")
        name = self._as_registered(name) or name
        if name not in self._things or self._is_redefinition(name, thing):
            self._things[name] = thing
            self._sources[name] = importing_now()
        elif self._things[name] != thing:
            article = "an" if self.kind[0] in "aeiou" else "a"
            raise SwiftjaxError(f"there is already {article} {self.kind} called {name!r}")

    def _is_redefinition(self, name: str, thing: Thing) -> bool:
        """Tell whether a notebook's cell is being run again, or an edited file imported again."""
        if name in self.built_in:
            return False
        old_source = self._sources[name]
        if old_source and old_source.is_unloaded:
            return True
        return _in_main(self._things[name]) and _in_main(thing)

    def names(self) -> list[str]:
        """Return every name, the built-in ones first."""
        import_packages()
        return self._known()

    def find(self, name: str) -> str | None:
        """Return a name as it was registered, or None if it is unknown."""
        if not self._as_registered(name):
            import_packages()
        return self._as_registered(name)

    def checked(self, name: str) -> str:
        """Return a name as it was registered, or refuse it with a list of the known ones."""
        if found := self.find(name):
            return found
        known = ", ".join([self._shown, *self.names()[len(self.built_in) :]])
        raise SwiftjaxError(
            f"unknown {self.kind} {name!r}; choose from {known}, or add your own with --code FILE"
        )

    def __getitem__(self, name: str) -> Thing:
        return self._things[self.checked(name)]

    def source(self, name: str) -> Code | None:
        """Return the file or package that registered a name, or None if the running program did."""
        return self._sources[self.checked(name)]

    def _known(self) -> list[str]:
        stale = {name for name, code in self._sources.items() if code and code.is_unloaded}
        current = [name for name in self._things if name not in stale]
        return list(dict.fromkeys([*self.built_in, *current]))

    def _as_registered(self, name: str) -> str | None:
        known = self._known()
        if name in known:
            return name
        return next((one for one in known if one.lower() == name.lower()), None)


def _in_main(thing: object) -> bool:
    return getattr(thing, "__module__", None) == "__main__"
