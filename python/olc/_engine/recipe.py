"""How to compile a session's model, which it may have to do again for another form of feed."""

import json
import os
from dataclasses import dataclass, replace
from typing import Self

from .. import _native
from .._errors import Fail
from .._options import Execution, Feed, ModelOptions, Source, request
from .declared import Declared
from .form import Form


def _stamp(path: str) -> str:
    """Text that changes when a file does."""
    status = os.stat(path)
    return f"{status.st_size} {status.st_mtime_ns}"


# It tells builds of one version apart in the compile cache.
BUILD = _stamp(_native.__file__)


@dataclass(frozen=True)
class Recipe:
    source: Source
    options: ModelOptions
    uses_cache: bool = True
    stamp: str | None = None
    """That of the model's file, when the session opened it."""

    def lasting(self) -> Self:
        """The same for later use, whatever folder the process is in by then."""
        model, folder = self.source.model, self.source.folder
        if isinstance(model, str):
            return replace(self, source=Source(os.path.abspath(model)), stamp=_stamp(model))
        return replace(self, source=Source(model, folder and os.path.abspath(folder)))

    def in_memory(self) -> Self:
        """The same with the contents of the model's file, which need then not stay."""
        path = self.source.model
        if isinstance(path, bytes):
            return self
        self._require_unchanged()
        with open(path, "rb") as file:
            source = Source(file.read(), os.path.dirname(os.path.abspath(path)))
        return replace(self, source=source, stamp=None)

    def declared(self) -> Declared:
        return Declared.of(json.loads(_native.declared(self.source, request(self.options))))

    def compile(self, feed: Feed, execution: Execution) -> Form:
        self._require_unchanged()
        wanted = request(self.options)
        wanted.feed = feed
        wanted.threads = execution.threads
        build = BUILD if self.uses_cache else None
        return Form(_native.Program.compile(self.source, wanted, execution, build))

    def _require_unchanged(self) -> None:
        path = self.source.model
        if not self.stamp or isinstance(path, bytes):
            return
        if not os.path.exists(path) or _stamp(path) != self.stamp:
            raise Fail(
                f"{path} has changed or gone since the session opened it, and is needed again\n"
                "  help: keep the file as it is, or give the session its bytes"
            )
