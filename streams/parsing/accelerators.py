"""Reads the GPUs that an exporter shows: NVIDIA's DCGM exporter, AMD's, Gaudi's, or OpenShift's recording rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from detectors.gpus import MAX_NAME_LENGTH, MAX_XIDS
from streams.parsing.exposition import SelectiveParser

_DCGM = "DCGM_FI_DEV_"
# Series names, by the value that they give. DCGM's exporter renamed its series in 4.9, and AMD's prefix is optional.
_DCGM_SERIES = {
    "percent": ("GPU_UTIL", "GPU_UTIL_RATIO"),
    "xid": ("XID_ERRORS", "XID_ERROR"),
    "bad_memory": ("ROW_REMAP_FAILURE", "ROW_REMAP_FAILED"),
    "remapped_rows": ("UNCORRECTABLE_REMAPPED_ROWS", "ROW_REMAP_UNCORRECTABLE_TOTAL"),
    "double_bit_errors": ("ECC_DBE_VOL_TOTAL",),
    "link_replays": ("PCIE_REPLAY_COUNTER", "PCIE_REPLAY_TOTAL"),
    "clock_mhz": ("SM_CLOCK", "SM_CLOCK_HERTZ"),
    "celsius": ("GPU_TEMP", "GPU_TEMP_CELSIUS"),
    "throttle_bits": ("CLOCK_THROTTLE_REASONS", "CLOCKS_EVENT_REASONS"),
}
_AMD_SERIES = {
    "percent": ("gpu_gfx_activity",),
    "health": ("gpu_health",),
    "double_bit_errors": ("gpu_ecc_uncorrect_total",),
    "link_replays": ("pcie_replay_count",),
}
_GAUDI_SERIES = {
    "percent": ("utilization",),
    "bad_memory": ("pending_rows_with_double_bit_ecc_errors",),
    "link_replays": ("pcie_replay_count",),
    "celsius": ("temperature_onchip",),
    "slowdown_celsius": ("temperature_threshold_slowdown",),
    "clock_mhz": ("clock_soc_mhz",),
    "peers_clock_mhz": ("clock_soc_max_mhz",),
}
_EXPORTERS: dict[str, Mapping[str, Sequence[str]]] = {
    _DCGM: _DCGM_SERIES,
    "DCGM_EXP_": {"xid_count": ("XID_ERRORS_TOTAL",)},
    "amd_": _AMD_SERIES,
    "": _AMD_SERIES,
    "habanalabs_": _GAUDI_SERIES,
    "accelerator_": {"percent": ("gpu_utilization",)},
}
_SERIES = {pre + name: figure for pre, table in _EXPORTERS.items() for figure, names in table.items() for name in names}
# These factors convert values to percent and MHz.
_FACTORS = {_DCGM + "GPU_UTIL_RATIO": 100.0, _DCGM + "SM_CLOCK_HERTZ": 1e-6}
NAMES = tuple(_SERIES)
# DCGM's exporter leaves these off by default. Each is listed with the figure that it gives, and with what that adds.
_FURTHER_SERIES = {
    "DCGM_EXP_XID_ERRORS_TOTAL": ("xid_count", "every XID, and not only the last"),
    "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL": ("double_bit_errors", "uncorrectable memory errors"),
    "DCGM_FI_DEV_CLOCKS_EVENT_REASONS": ("throttle_bits", "why a GPU has slowed down"),
}
_ORDINARY = ("percent", "clock_mhz", "celsius")
_BLANK = 0x7FFFFFF0  # DCGM uses values from here upwards to mean "not available".


class Holder(NamedTuple):
    pod: str
    namespace: str | None


@dataclass(slots=True)
class GpuReading:
    """One GPU as its exporter shows it."""

    id: str
    index: str
    node: str | None
    model: str | None
    is_nvidia: bool
    # The pods that use this GPU. The set is empty if none does, or if the exporter does not know.
    holders: set[Holder] = field(default_factory=set)
    figures: dict[str, float] = field(default_factory=dict)
    xids: dict[str, float] = field(default_factory=dict)
    # Whether all values other than utilization, clock and temperature are zero. Such a GPU needs no closer look.
    shows_only_zeros: bool = True


class _GpuSeries(NamedTuple):
    # The first fields of a `GpuReading`.
    gpu: tuple[str, str, str | None, str | None, bool]
    holder: Holder | None
    figure: str
    factor: float
    xid: str | None


def _classify(name: str, labels: dict[str, str]) -> _GpuSeries:
    def first(*names: str) -> str | None:
        return next((labels[each][:MAX_NAME_LENGTH] for each in names if labels.get(each)), None)

    # Gaudi's label names come first, because in its series `pod` and `namespace` name the exporter.
    pod, namespace = first("pod_name", "exported_pod", "pod"), first("pod_namespace", "exported_namespace", "namespace")
    node, uuid = first("node", "Hostname", "hostname"), first("UUID", "gpu_uuid", "serial_number")
    index, model = first("gpu", "gpu_id", "device") or uuid or "0", first("modelName", "card_model")
    gpu = uuid or f"{node}/{index}"[-MAX_NAME_LENGTH:], index, node, model, name.startswith("DCGM_")
    return _GpuSeries(
        gpu, Holder(pod, namespace) if pod else None, _SERIES[name], _FACTORS.get(name, 1.0), first("xid")
    )


_PARSER = SelectiveParser(frozenset(NAMES), _classify)


def read_gpus(body: str) -> list[GpuReading]:
    gpus: dict[str, GpuReading] = {}
    for _, (identity, holder, figure, factor, code), raw in _PARSER.select(body.split("\n")):
        if (gpu := gpus.get(identity[0])) is None:
            gpu = gpus[identity[0]] = GpuReading(*identity)
        if holder:
            gpu.holders.add(holder)
        if not 0 <= (value := raw * factor) < _BLANK or (figure == "percent" and value > 100):
            continue
        if figure == "health" or (value and figure not in _ORDINARY):
            gpu.shows_only_zeros = False
        # A partitioned GPU repeats its figures for each partition.
        gpu.figures[figure] = max(value, gpu.figures.get(figure, 0))
        if value and figure in ("xid", "xid_count") and len(gpu.xids) < MAX_XIDS:
            code, count = (f"{value:.0f}", 0.0) if figure == "xid" else (code, value)
            if code:
                gpu.xids[code] = max(count, gpu.xids.get(code, 0))
    return list(gpus.values()) if any(gpu.figures for gpu in gpus.values()) else []


def further_series(gpus: Sequence[GpuReading]) -> list[tuple[str, str]]:
    """Returns the series that DCGM's exporter could give too, each with what it would add."""
    given = {figure for gpu in gpus for figure in gpu.figures}
    missing = [(name, gain) for name, (figure, gain) in _FURTHER_SERIES.items() if figure not in given]
    return missing if any(gpu.is_nvidia for gpu in gpus) else []
