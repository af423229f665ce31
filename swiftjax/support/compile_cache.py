"""The cache of compiled programs, in memory and on disk. Parsing and training both use it.

A `Program` is found by a key. `cached_jit` makes the key from a function's trace, and a parse makes
it from the model's structure, so that it need not trace.

JAX's own cache does not fit. It is a setting of the whole process, which is the user's to make. It
also writes an entry in place and never replaces one, so that a kill can spoil it for good.
"""

import hashlib
import io
import os
import pickle
import uuid
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import jax.extend.backend
import jax.extend.core
import numpy as np
import platformdirs
from jax.experimental.serialize_executable import serialize
from jax.stages import Compiled, Lowered, Traced

from swiftjax.errors import SwiftjaxError
from swiftjax.support.files import write_bytes
from swiftjax.support.machine import core_count, processor_features, processor_name

MOST_PROGRAMS = 128
"""How many programs of one kind stay in memory. A model needs a few dozen, with every option."""

_FORMAT = "device id, then pickle"
"""Part of every key, so that an entry of another layout is never read."""
_ID_BYTES = 4
_JAX_SETTINGS = ("jax_enable_x64", "jax_disable_most_optimizations")


class Program:
    """A program that is compiled once, and then loaded from its serialized form.

    `key` must tell it from every other program. One that runs on a single device can be loaded on
    any other of that kind. A disk cache that is off, damaged, full or read-only costs only time.
    """

    def __init__(self, key: object, device: Any) -> None:
        self._path = _path_of(key, device)
        self._serialized: bytes | None = None

    def load(self, devices: Sequence[Any], in_tree: Any, out_tree: Any) -> Compiled | None:
        """Return the program ready to run on these devices, or None if it must be compiled.

        The trees are the structures of its `(args, kwargs)` and of its result.
        """
        with suppress(OSError, zlib.error, jax.errors.JaxRuntimeError):  # zlib has a checksum.
            if self._serialized is None and self._path:
                self._serialized = zlib.decompress(self._path.read_bytes())
            if self._serialized is not None:
                return _deserialize(self._serialized, devices, in_tree, out_tree)
        return None

    def compile(
        self, lowered: Lowered, devices: Sequence[Any], options: dict[str, Any] | None = None
    ) -> Compiled:
        """Compile a function that was `renamed` and lowered for these devices, and save it."""
        compiled = lowered.compile(options)
        if "_callback" in lowered.as_text():  # A call back to Python cannot be saved.
            return compiled
        with suppress(ValueError, NotImplementedError, jax.errors.JaxRuntimeError):
            self._serialized = devices[0].id.to_bytes(_ID_BYTES) + serialize(compiled)[0]
            with suppress(OSError, SwiftjaxError):
                if self._path:
                    self._path.parent.mkdir(parents=True, exist_ok=True)
                    write_bytes(self._path, zlib.compress(self._serialized, 1))
        return compiled


class cached_jit:
    """`jax.jit(function, **options)` with a disk cache. It takes only positional arguments.

    `devices` are those that it runs on, if not just the first.
    """

    def __init__(
        self, function: Callable[..., Any], devices: Sequence[Any] = (), **options: Any
    ) -> None:
        self._devices = devices
        self._options = options
        self._static = options.get("static_argnums", ())
        self._jitted = jax.jit(renamed(function), **options)
        self._uncached = jax.jit(function, **options)
        self._slot_for = lru_cache(MOST_PROGRAMS)(lambda _signature: list[Compiled]())

    def __call__(self, *arguments: Any) -> Any:
        program = self.compile_for(*arguments)
        return program(*self._arrays(arguments)) if program else self._uncached(*arguments)

    def compile_for(self, *arguments: Any) -> Compiled | None:
        """Return the program for such arguments without running it, or None if JAX must find it."""
        leaves, tree = jax.tree.flatten(self._arrays(arguments))
        if jax.process_count() > 1 or any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            return None  # Processes that sum together must agree on its name.
        shapes = ((np.shape(leaf), getattr(leaf, "dtype", type(leaf))) for leaf in leaves)
        slot = self._slot_for((tree, *shapes, *(arguments[place] for place in self._static)))
        if not slot:
            slot.append(self._load_or_compile(self._jitted.trace(*arguments)))
        return slot[0]

    def _arrays(self, arguments: Sequence[Any]) -> list[Any]:
        return [one for place, one in enumerate(arguments) if place not in self._static]

    def _load_or_compile(self, traced: Traced) -> Compiled:
        lowered = traced.lower()
        places = self._devices or jax.local_devices()[:1]
        ids = [place.id for place in places]
        program = Program((trace_key(traced, lowered), self._options, ids, core_count()), places[0])
        loaded = program.load(places, lowered.in_tree, lowered.out_tree)
        return loaded or program.compile(lowered, places)


def renamed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function under a unique name, which hides it from JAX's own cache if that is on.

    An executable that came from that cache would be serialized without its machine code.
    """

    def wrapper(*arguments: Any) -> Any:
        return function(*arguments)

    wrapper.__name__ = f"program_{uuid.uuid4().hex}"
    return wrapper


def trace_key(traced: Traced, lowered: Lowered) -> tuple[str, list[bytes]]:
    """Return a key for all that a `renamed` function computes: its text and its constants."""
    text = lowered.as_text().replace(traced.fun_name, "")
    return text, [hashlib.sha256(one.tobytes()).digest() for one in _constants(traced.jaxpr)]


def _constants(jaxpr: Any) -> Iterator[np.ndarray]:
    """Yield a trace's constant arrays. Newer JAX saves large ones with a program, but not in its text."""
    operands = list(getattr(jaxpr, "jaxpr", jaxpr).outvars)
    for equation in jaxpr.eqns:
        operands += equation.invars
    literals = [one.val for one in operands if isinstance(one, jax.extend.core.Literal)]
    for value in (*getattr(jaxpr, "consts", ()), *literals):
        if np.ndim(value):
            yield np.asarray(value)
    for equation in jaxpr.eqns:
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from _constants(inner)


def _path_of(key: object, device: Any) -> Path | None:
    """Return the file for a program, or None if the disk cache is off."""
    settings = jax.config.values
    folder = settings["jax_compilation_cache_dir"] or platformdirs.user_cache_dir("swiftjax")
    if not settings["jax_enable_compilation_cache"] or "://" in folder:  # As in a cloud bucket.
        return None
    # A home folder may be shared by machines of several kinds.
    machine = (processor_name(), processor_features()) if device.platform == "cpu" else ()
    compiler = jax.__version__, version("jaxlib"), device.client.platform_version
    flags = os.getenv("XLA_FLAGS"), *map(settings.get, _JAX_SETTINGS)
    facts = repr((_FORMAT, key, device.device_kind, machine, compiler, flags))
    return Path(folder, f"program-{hashlib.sha256(facts.encode()).hexdigest()}")


def _deserialize(
    serialized: bytes, devices: Sequence[Any], in_tree: Any, out_tree: Any
) -> Compiled:
    """Do as JAX's `deserialize_and_load`, which loads only on the devices it was compiled for.

    Without this, a CPU with a device for each core would compile every program once for each.
    """
    fields = _Unpickler(serialized, devices).load()
    if isinstance(fields[0], int):  # Newer JAX starts with a version, and ends with constants.
        fields = fields[1:]
    executable, arguments, no_kwargs, *rest = fields
    constants = rest[0] if rest else []
    args_info = in_tree.unflatten(arguments)
    return Compiled(executable.load(), constants, args_info, out_tree, no_kwargs=no_kwargs)


class _Unpickler(pickle.Unpickler):
    """Reads what JAX's `serialize` wrote, and moves a program for one device to another."""

    def __init__(self, serialized: bytes, devices: Sequence[Any]) -> None:
        stream = io.BytesIO(serialized)
        compiled_for = int.from_bytes(stream.read(_ID_BYTES))
        super().__init__(stream)
        self._devices = list(devices)
        self._by_id = {device.id: device for device in devices}
        self._options = None
        if compiled_for not in self._by_id:
            (device,) = devices
            self._by_id = {compiled_for: device}
            self._options = jax.extend.backend.get_compile_options(1, 1, np.array([[device.id]]))

    def find_class(self, module: str, name: str) -> Any:
        if name != "AutoLayoutSingleton":
            return super().find_class(module, name)
        # JAX compares it by identity. A copy would give the program's results a type that matches no other.
        original = super().find_class(module, "AutoLayout")
        return type(name, (), {"__new__": lambda _: original})

    def persistent_load(self, reference: Any) -> Any:
        client = self._devices[0].client
        match reference:
            case ("exec", code):
                return client.deserialize_executable(code, self._devices, self._options)
            case ("device", number):
                return self._by_id[number]
            case ("client",):
                return client
        raise pickle.UnpicklingError(f"unknown reference {reference[0]!r}")
