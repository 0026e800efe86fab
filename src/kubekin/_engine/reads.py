"""Who read what, so that a change wakes its readers and nobody else."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple, TypeAlias

from kubekin._cache.entry import Entry, Key
from kubekin._cache.view import Change, View
from kubekin._engine.reports import Cause
from kubekin._model.selectors import Selector

_Bucket: TypeAlias = tuple[View, str | None, str | None, str | None]  # namespace, label, value


class ObjectRead(NamedTuple):
    view: View
    key: Key


class QueryRead(NamedTuple):
    view: View
    namespace: str | None
    selector: Selector

    def buckets(self) -> Iterator[_Bucket]:
        anchor = self.selector.anchor
        if anchor is None:
            yield self.view, self.namespace, None, None
        else:
            for value in anchor.values or (None,):
                yield self.view, self.namespace, anchor.key, value


class Dependent:
    """Something that is computed from reads."""

    __slots__ = ("causes", "reads")

    def __init__(self) -> None:
        self.reads: dict[Hashable, None] = {}
        self.causes: list[Cause] = []

    def invalidate(self, cause: Cause) -> None:
        raise NotImplementedError

    def abandoned(self) -> None:
        """Called on a dependent that was itself read, when its last reader leaves."""

    def note(self, cause: Cause) -> None:
        """Keep a few causes, and always the one nearest to an outside change."""
        if len(self.causes) < 8:
            self.causes.append(cause)
        elif cause.depth <= self.causes[-1].depth:
            self.causes[-1] = cause


class Reads:
    def __init__(self) -> None:
        self.readers: dict[Hashable, dict[Dependent, None]] = {}
        self.queries: dict[_Bucket, set[QueryRead]] = {}
        self._queried: dict[View, int] = {}

    def add(self, dependent: Dependent, read: Hashable) -> None:
        readers = self.readers.get(read)
        if readers is None:
            readers = self.readers[read] = {}
            if type(read) is QueryRead:
                self._queried[read.view] = self._queried.get(read.view, 0) + 1
                for bucket in read.buckets():
                    self.queries.setdefault(bucket, set()).add(read)
        readers[dependent] = None

    def replace(self, dependent: Dependent, reads: dict[Hashable, None]) -> None:
        """Forget the earlier reads that are not among these, which are already added."""
        earlier, dependent.reads = dependent.reads, reads
        for read in earlier:
            if read not in reads:
                self._remove(dependent, read)

    def invalidate(self, read: Hashable, cause: Cause) -> None:
        for dependent in list(self.readers.get(read, ())):
            dependent.invalidate(cause)

    def changed(self, change: Change, cause: Cause) -> None:
        self.invalidate(ObjectRead(change.view, change.key), cause)
        if change.view in self._queried:
            old, new = change.old, change.new
            if old is not None and new is not None and old.meta.labels == new.meta.labels:
                old = None
            matched = {query for entry in (old, new) for query in self._match(change.view, entry)}
            for query in matched:
                self.invalidate(query, cause)

    def _match(self, view: View, entry: Entry | None) -> Iterator[QueryRead]:
        if entry is None:
            return
        labels = entry.meta.labels
        anchors = [(None, None), *labels.items(), *((label, None) for label in labels)]
        for namespace in (None, entry.meta.namespace):
            for label, value in anchors:
                for query in self.queries.get((view, namespace, label, value), ()):
                    if query.selector.matches(labels):
                        yield query

    def _remove(self, dependent: Dependent, read: Hashable) -> None:
        readers = self.readers[read]
        del readers[dependent]
        if not readers:
            del self.readers[read]
        if isinstance(read, Dependent):
            read.abandoned()
        elif not readers and type(read) is QueryRead:
            self._queried[read.view] -= 1
            if not self._queried[read.view]:
                del self._queried[read.view]
            for bucket in read.buckets():
                self.queries[bucket].discard(read)
                if not self.queries[bucket]:
                    del self.queries[bucket]
