"""The objects of one list-and-watch.

Guarantees
- Half a list is never published.
- An answer to one of our own requests is never replaced by an older event.
"""

from collections.abc import Callable

import msgspec

from kubekin._cache.entry import (
    Entry,
    Identity,
    Keep,
    Key,
    RawObject,
    decode,
    identify,
    version_number,
)
from kubekin._errors import KubekinError
from kubekin._model.kinds import ApiResource, Kind, Model
from kubekin._model.selectors import Selector, fields_match


class Source:
    def __init__(
        self,
        resource: ApiResource,
        namespace: str,
        labels: Selector,
        fields: str,
        state_changed: Callable[["Source"], None],
    ) -> None:
        self.resource = resource
        self.kind = Kind(resource.api_version, resource.kind)
        self.namespace = namespace
        self.labels = labels
        self.fields = fields
        self.models: list[Model] = []
        self.keep = Keep.NOTHING
        self.listeners: list[Callable[[Key], None]] = []
        self.entries: dict[Key, Entry] = {}
        self.begun = False  # its models and `keep` are fixed from here on
        self.listed = False  # a whole list has been published at least once
        self.problem: KubekinError | None = None
        self._state_changed = state_changed
        self._position = 0
        self._listing: dict[Key, Entry] | None = None
        self._ahead: dict[Key, int] = {}  # versions that the watch has yet to reach
        self._gone: set[str] = set()  # UIDs whose deletion the watch has yet to deliver

    @property
    def synced(self) -> bool:
        return self.listed and self.problem is None

    def covers(self, namespace: str | None) -> bool:
        return not self.namespace or not namespace or namespace == self.namespace

    # What the watch delivers.

    def list_started(self) -> None:
        # The list is consistent, so it supersedes all that we were told before it.
        self.begun = True
        self._listing = {}
        self._position = 0
        self._ahead.clear()
        self._gone.clear()

    def list_item(self, raw: RawObject) -> None:
        assert self._listing is not None
        head = identify(raw)
        key = (head.namespace, head.name)
        known = self.entries.get(key)
        unchanged = (
            known is not None
            and known.resource_version == head.resource_version
            and known.meta.uid == head.uid
        )
        self._listing[key] = known if known and unchanged else self._decode(raw, head)

    def list_finished(self, resource_version: str) -> None:
        assert self._listing is not None
        listed, self._listing = self._listing, None
        self._position = version_number(resource_version)
        self._ahead = {key: at for key, at in self._ahead.items() if at > self._position}
        for key in [key for key in self.entries if key not in listed and key not in self._ahead]:
            self._set(key, None)
        for key, entry in listed.items():
            if key not in self._ahead and self.entries.get(key) is not entry:
                self._set(key, None if entry.meta.uid in self._gone else entry)
        self.listed = True
        self.problem = None
        self._state_changed(self)

    def changed(self, raw: RawObject) -> str:
        head = identify(raw)
        key = (head.namespace, head.name)
        if self._advance(key, head) and head.uid not in self._gone:
            known = self.entries.get(key)
            if not (known and self._position and known.version == self._position):
                self._set(key, self._decode(raw, head))
        return head.resource_version

    def deleted(self, raw: RawObject) -> str:
        head = identify(raw)
        key = (head.namespace, head.name)
        self._gone.discard(head.uid)
        if self._advance(key, head):
            self._set(key, None)
        return head.resource_version

    def resumed(self) -> None:
        if self.problem is not None:
            self.problem = None
            self._state_changed(self)

    def failed(self, error: KubekinError) -> None:
        self._listing = None
        before, self.problem = self.problem, error
        if before is None or str(before) != str(error):
            self._state_changed(self)

    # What our own requests learn, ahead of the watch.

    def observe(self, raw: RawObject, head: Identity, *, pin: bool = False) -> None:
        """Take an answer. `pin` takes it even if the filter, and so the watch, would miss it."""
        if not self.listed or not self.covers(head.namespace) or head.uid in self._gone:
            return
        key = (head.namespace, head.name)
        version = version_number(head.resource_version)
        known = self.entries.get(key)
        reached = max(self._ahead.get(key, 0), known.version if known else 0)
        if version and version <= (reached if pin else max(reached, self._position)):
            return
        entry = self._decode(raw, head)
        if not pin and not self.labels.matches(entry.meta.labels):
            if known is not None:
                self._ahead[key] = version
                self._set(key, None)
            return
        if (
            known is None
            and self.fields
            and not fields_match(self.fields, msgspec.json.decode(raw))
        ):
            return  # only the server knows what each field name means, so leave it to the watch
        if version > self._position:
            self._ahead[key] = version
        self._set(key, entry)

    def vanish(self, key: Key, uid: str) -> None:
        """The server says that the object with this UID is gone."""
        known = self.entries.get(key)
        if known is not None and known.meta.uid == uid:
            self._gone.add(uid)
            self._set(key, None)

    def unpin(self, key: Key) -> None:
        known = self.entries.get(key)
        if known is not None and not self.labels.matches(known.meta.labels):
            self._set(key, None)

    def has_passed(self, resource_version: str) -> bool:
        return self.synced and self._position >= version_number(resource_version)

    def _advance(self, key: Key, head: Identity) -> bool:
        """Move to an event's version; False if an answer has already taken this key past it."""
        self._position = version_number(head.resource_version)
        if self._ahead.get(key, 0) > self._position:
            return False
        self._ahead.pop(key, None)
        return True

    def _decode(self, raw: RawObject, head: Identity) -> Entry:
        return decode(raw, head.resource_version, self.models, self.keep)

    def _set(self, key: Key, entry: Entry | None) -> None:
        if entry is not None:
            self.entries[key] = entry
        elif self.entries.pop(key, None) is None:
            return
        for listener in self.listeners:
            listener(key)

    def __str__(self) -> str:
        return f"{self.kind} in {self.namespace}" if self.namespace else str(self.kind)
