"""One model's objects, merged from the sources that a declaration needs."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from kubekin._cache.entry import SECRET, Entry, Keep, Key, Misfit
from kubekin._cache.source import Source
from kubekin._errors import ApiError, KindNotServedError, KubekinError
from kubekin._model.kinds import ApiResource, Model, kind_of
from kubekin._model.selectors import EVERYTHING, Selector


class Filter(NamedTuple):
    namespaces: tuple[str, ...] = ()  # empty for all
    labels: Selector = EVERYTHING
    fields: str = ""
    keep: Keep = Keep.NOTHING


class Change(NamedTuple):
    view: "View"
    key: Key
    old: Entry | None
    new: Entry | None
    differs: bool  # in what the model declares, and not merely in version
    before: Any  # the model's earlier value, or None


class Gap(NamedTuple):
    """Why a part of a view is unknown: an error, or None while the first list is on its way."""

    error: KubekinError | None

    @property
    def refused(self) -> bool:
        """The server has answered no, so waiting a moment longer would not help."""
        error = self.error
        return isinstance(error, KindNotServedError) or (
            isinstance(error, ApiError) and error.status == 403
        )


class View:
    def __init__(self, model: Model, filters: frozenset[Filter], optional: bool) -> None:
        self.model = model
        self.kind = kind_of(model)
        self.filters = filters
        self.optional = optional
        self.resource: ApiResource | None = None
        self.unresolved: KubekinError | None = None
        self.sources: dict[Source, int] = {}  # to this model's place among an entry's values
        self.entries: dict[Key, Entry] = {}
        self.objects: dict[Key, Any] = {}  # for a misfit, its last version that fitted, if any
        self.misfits: dict[Key, str] = {}
        self.listeners: list[Callable[[Change], None]] = []
        # Built on the first query that needs them. The key None groups by namespace.
        self._groups: dict[str | None, dict[str, set[Key]]] = {}

    def gaps(self, namespace: str | None = None) -> list[Gap]:
        """What keeps this namespace (or any, for None) from being known."""
        if self.resource is None:
            errors = [self.unresolved]
        else:
            errors = [s.problem for s in self.sources if not s.synced and s.covers(namespace)]
        return [Gap(e) for e in errors if not (self.optional and isinstance(e, KindNotServedError))]

    def gap(self, namespace: str | None = None) -> Gap | None:
        gaps = self.gaps(namespace)
        return gaps[0] if gaps else None

    @property
    def pending(self) -> bool:
        """Discovery or a first list is on its way, and has not failed."""
        return any(gap.error is None for gap in self.gaps())

    def watches(self, namespace: str) -> bool:
        return not namespace or any(
            not each.namespaces or namespace in each.namespaces for each in self.filters
        )

    def refresh(self, key: Key) -> None:
        """Take the newest version that any source holds."""
        new, value = None, None
        for source, place in self.sources.items():
            entry = source.entries.get(key)
            if entry is not None and (new is None or entry.version > new.version):
                new, value = entry, entry.values[place]
        old = self.entries.get(key)
        if new is old:
            return
        before = self.objects.get(key)
        misfit = self.misfits.pop(key, None)
        if new is None:
            del self.entries[key]
        else:
            self.entries[key] = new
        if isinstance(value, Misfit):
            # A decoder's message can quote the value that it refused.
            secret = self.kind == SECRET
            self.misfits[key] = value.reason.rpartition(" - ")[2] if secret else value.reason
            if secret and not self.misfits[key].startswith("at `"):
                self.misfits[key] = "a field has the wrong form"
            value = before if old and new and old.meta.uid == new.meta.uid else None
        if value is None:
            self.objects.pop(key, None)
        else:
            self.objects[key] = value
        self._regroup(key, old, new)
        differs = (
            old is None
            or new is None
            or unequal(value, before)
            or old.meta.labels != new.meta.labels  # these count even if a model leaves them out
            or old.meta.deletion_timestamp != new.meta.deletion_timestamp
            or old.meta.uid != new.meta.uid
            or misfit != self.misfits.get(key)
            or (misfit is not None and old.meta != new.meta)
        )
        change = Change(self, key, old, new, differs, before)
        for listener in self.listeners:
            listener(change)

    def select(self, namespace: str | None, selector: Selector) -> list[Key]:
        """Sorted keys, at a cost that follows the smallest group that holds them."""
        candidates: Iterable[Key] = self.entries
        size = len(self.entries)
        if namespace:
            candidates = self._group(None).get(namespace, set())
            size = len(candidates)
        for label, positive, values in selector.requirements:
            if positive:
                groups = self._group(label)
                sets = [groups[value] for value in values or groups if value in groups]
                if (total := sum(map(len, sets))) < size:
                    candidates, size = [key for keys in sets for key in keys], total
        return sorted(
            key
            for key in candidates
            if (not namespace or key[0] == namespace)
            and selector.matches(self.entries[key].meta.labels)
        )

    def _group(self, label: str | None) -> Mapping[str, set[Key]]:
        groups = self._groups.get(label)
        if groups is None:
            groups = self._groups[label] = {}
            for key, entry in self.entries.items():
                if (value := _group_of(entry, label)) is not None:
                    groups.setdefault(value, set()).add(key)
        return groups

    def _regroup(self, key: Key, old: Entry | None, new: Entry | None) -> None:
        for label, groups in self._groups.items():
            left, joined = _group_of(old, label), _group_of(new, label)
            if left == joined:
                continue
            if left is not None:
                groups[left].discard(key)
                if not groups[left]:
                    del groups[left]
            if joined is not None:
                groups.setdefault(joined, set()).add(key)


def unequal(one: Any, other: Any) -> bool:
    """Values that cannot be compared (nested too deep, or an author's odd type) differ."""
    try:
        return bool(one != other)
    except Exception:
        return True


def _group_of(entry: Entry | None, label: str | None) -> str | None:
    if entry is None:
        return None
    return entry.meta.namespace if label is None else entry.meta.labels.get(label)
