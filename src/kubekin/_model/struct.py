"""The base class of every model."""

from typing import Any, dataclass_transform

import msgspec


class _StructMeta(msgspec.StructMeta):
    # msgspec inherits every option but `kw_only`.
    def __new__(
        cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **options: Any
    ) -> "_StructMeta":
        options.setdefault("kw_only", True)
        return super().__new__(cls, name, bases, namespace, **options)


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(msgspec.field,))
class Struct(msgspec.Struct, metaclass=_StructMeta, frozen=True, rename="camel"):
    """A frozen, keyword-only record: snake_case in Python, camelCase on the wire.

    Fields that it does not declare are dropped when it is read. `None` is never sent.
    """
