"""An operator's typed settings, from flags, environment variables and defaults, in that order."""

import os
import re
from collections.abc import Mapping
from datetime import timedelta
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec import inspect as types

from kubekin._errors import KubekinError
from kubekin._model.struct import Struct

if TYPE_CHECKING:
    from kubekin._operator import Operator

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_DURATION_PART = r"(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h)"
_TRUTHS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


class Setting(NamedTuple):
    name: str
    flag: str
    variable: str
    annotation: Any
    shape: types.Type
    default: Any  # NODEFAULT if it must be given

    @property
    def is_switch(self) -> bool:
        return isinstance(self.shape, types.BoolType)


def describe_settings(operator: "Operator") -> list[Setting]:
    if operator._settings is None:
        return []
    prefix = operator.name.replace("-", "_").upper()
    return [
        Setting(
            field.name,
            f"--{field.name.replace('_', '-')}",
            f"{prefix}_{field.name.upper()}",
            field.type,
            _bare(types.type_info(field.type)),
            field.default
            if field.default_factory is msgspec.NODEFAULT
            else field.default_factory(),
        )
        for field in msgspec.structs.fields(operator._settings)
    ]


def settings_for(operator: "Operator", given: Struct | None) -> Struct | None:
    if given is None:
        return read_settings(operator, {})
    if operator._settings is None or not isinstance(given, operator._settings):
        raise KubekinError(f"the operator {operator.name!r} takes no {type(given).__name__}")
    return given


def read_settings(operator: "Operator", flags: Mapping[str, list[str]]) -> Struct | None:
    """`flags` has each use of a setting's flag, by the setting's name."""
    if operator._settings is None:
        return None
    values = {}
    for setting in describe_settings(operator):
        if texts := flags.get(setting.name):
            values[setting.name] = _convert(setting, texts, setting.flag)
        elif (text := os.environ.get(setting.variable)) is not None:
            values[setting.name] = _convert(setting, [text], setting.variable)
        elif setting.default is msgspec.NODEFAULT:
            raise KubekinError(
                f"a setting is missing: give {setting.flag}, or set {setting.variable}"
            )
    try:
        return operator._settings(**values)
    except (ValueError, TypeError) as error:  # from its __post_init__
        raise KubekinError(f"bad settings: {error}") from None


def parse_duration(text: str) -> timedelta:
    """A duration as Go writes it, such as `1m30s`; a bare number is seconds."""
    text = text.strip()
    if re.fullmatch(r"\d+\.?\d*", text):
        text += "s"
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError("expected a duration such as 90s or 1h30m")
    return timedelta(seconds=sum(float(n) * _UNITS[u] for n, u in re.findall(_DURATION_PART, text)))


def show(value: Any) -> str:
    """A value in the form that a flag takes."""
    if isinstance(value, timedelta):
        return f"{value.total_seconds():.10g}s"
    if isinstance(value, Mapping):
        return ",".join(f"{key}={show(item)}" for key, item in value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return ",".join(map(show, value))
    return str(value).lower() if isinstance(value, bool) else str(getattr(value, "value", value))


def _convert(setting: Setting, texts: list[str], source: str) -> Any:
    shape = setting.shape
    parts = [part.strip() for text in texts for part in text.split(",") if part.strip()]
    try:
        if isinstance(shape, types.CollectionType):
            plain: Any = [_scalar(part, shape.item_type) for part in parts]
        elif isinstance(shape, types.DictType):
            if not all("=" in part for part in parts):
                raise ValueError("expected key=value pairs")
            pairs = (part.split("=", 1) for part in parts)
            plain = {key.strip(): _scalar(value.strip(), shape.value_type) for key, value in pairs}
        else:
            plain = _scalar(texts[-1], shape)
        return msgspec.convert(plain, setting.annotation, strict=False, dec_hook=_path)
    except (ValueError, OverflowError, msgspec.ValidationError) as error:
        reason = str(error).replace(", got `str`", "")
        if isinstance(shape, types.LiteralType | types.EnumType):
            choices = shape.values if isinstance(shape, types.LiteralType) else list(shape.cls)
            reason = f"expected one of {show(choices)}"
        raise KubekinError(f"{source}: {reason[:1].lower()}{reason[1:]}") from None


def _scalar(text: str, shape: types.Type) -> Any:
    shape = _bare(shape)
    if isinstance(shape, types.TimeDeltaType):
        return parse_duration(text)
    if isinstance(shape, types.BoolType):
        if text.strip().lower() not in _TRUTHS:
            raise ValueError("expected true or false")
        return _TRUTHS[text.strip().lower()]
    return text if isinstance(shape, types.StrType) else text.strip()


def _bare(shape: types.Type) -> types.Type:
    """The type without its constraints or `| None`."""
    if isinstance(shape, types.Metadata):
        return _bare(shape.type)
    if isinstance(shape, types.UnionType):
        return _bare(next(each for each in shape.types if not isinstance(each, types.NoneType)))
    return shape


def _path(model: type, value: Any) -> Any:
    if isinstance(model, type) and issubclass(model, PurePath):
        return model(value)
    raise ValueError(f"a setting cannot be a {getattr(model, '__name__', model)}")
