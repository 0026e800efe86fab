"""Raw figures, kept in a JSON file across invocations."""

import statistics
from pathlib import Path

import msgspec

from benchmarks.failure import Failure


class Series(msgspec.Struct):
    """One contender's runs of one workload at one size."""

    workload: str
    contender: str
    objects: int
    machine: str
    samples: list[dict[str, float]] = []
    failure: str | None = None

    def values(self, figure: str) -> list[float]:
        return [each[figure] for each in self.samples if figure in each]

    def median(self, figure: str) -> float | None:
        values = self.values(figure)
        return statistics.median(values) if values and not self.failure else None


class Results:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            stored = msgspec.json.decode(path.read_bytes(), type=list[Series])
        except FileNotFoundError:
            stored = []
        except (OSError, msgspec.DecodeError) as error:
            raise Failure(f"cannot read {path}: {error}; name another with --results") from error
        self._series = {(each.workload, each.contender, each.objects): each for each in stored}

    def get(self, workload: str, contender: str, objects: int) -> Series | None:
        return self._series.get((workload, contender, objects))

    def save(self, series: Series) -> None:
        """Store a series in the place of any earlier one of the same work."""
        self._series[series.workload, series.contender, series.objects] = series
        self._path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._path.with_suffix(".new")
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(list(self._series.values()))))
        draft.replace(self._path)
