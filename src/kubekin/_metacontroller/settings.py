"""What Metacontroller's flags say about all controllers of a process."""

from dataclasses import dataclass

from kubekin._model.selectors import EVERYTHING, Selector


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    discovery_interval: float = 30.0
    cache_flush_interval: float = 1800.0
    workers: int = 5
    qps: float = 5.0  # not positive for no limit
    burst: int = 10
    targets: Selector = EVERYTHING
    server_side: bool = False
    field_manager: str = "metacontroller"
    log_bodies: bool = False
