"""What NVIDIA's DCGM exporter shows of a node's GPUs with its default series."""

import random
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import NAMESPACE_DNS, uuid5

GPUS_PER_NODE = 8
COLLECT_SECONDS = 30
_FULL_MHZ, _IDLE_MHZ, _POWER_CAP_WATTS, _MEMORY_MIB = 1980, 345, 700, 81_079


@dataclass(slots=True)
class Gpu:
    holder: str | None = None
    is_busy: bool = False
    # The last code, which stays on show after a reset.
    xid: int = 0
    has_failed_remap: bool = False
    correctable_rows: int = 0
    link_replays: int = 0
    # While it is busy, it runs at this share of its full clock: because it is hot, or else at its power cap.
    clock_share: float = 1.0
    is_hot: bool = False
    joules: int = 0


class _Series(NamedTuple):
    value: float
    # Its name from version 4.9 on, if that differs, and the factor to its new unit.
    new_name: str | None = None
    factor: float = 1


def _collect(gpu: Gpu, chance: random.Random) -> dict[str, _Series]:
    """Returns the series by their old names. Some that inferwatch does not read keep those names in both versions."""
    busy, draw = int(gpu.is_busy), chance.randint
    clock = round(_FULL_MHZ * gpu.clock_share) - 15 * draw(0, 1) if busy else _IDLE_MHZ
    celsius = (draw(87, 91) if gpu.is_hot else draw(58, 72)) if busy else draw(29, 34)
    is_capped = gpu.clock_share < 1 and not gpu.is_hot
    watts = (_POWER_CAP_WATTS if is_capped else draw(480, 660) if busy else draw(68, 76)) - chance.random()
    percent, used = busy * draw(88, 100), 73_500 * bool(gpu.holder)
    gpu.joules += round(watts * COLLECT_SECONDS)
    return {
        "DEV_SM_CLOCK": _Series(clock, "DEV_SM_CLOCK_HERTZ", 1e6),
        "DEV_MEM_CLOCK": _Series(2619, "DEV_MEMORY_CLOCK_HERTZ", 1e6),
        "DEV_MEMORY_TEMP": _Series(celsius + 6),
        "DEV_GPU_TEMP": _Series(celsius, "DEV_GPU_TEMP_CELSIUS"),
        "DEV_POWER_USAGE": _Series(watts, "DEV_BOARD_POWER_WATTS"),
        "DEV_TOTAL_ENERGY_CONSUMPTION": _Series(1000 * gpu.joules, "DEV_GPU_ENERGY_JOULES_TOTAL", 0.001),
        "DEV_PCIE_REPLAY_COUNTER": _Series(gpu.link_replays, "DEV_PCIE_REPLAY_TOTAL"),
        "DEV_GPU_UTIL": _Series(percent, "DEV_GPU_UTIL_RATIO", 0.01),
        "DEV_MEM_COPY_UTIL": _Series(percent // 2),
        "DEV_ENC_UTIL": _Series(0),
        "DEV_DEC_UTIL": _Series(0),
        "DEV_XID_ERRORS": _Series(gpu.xid, "DEV_XID_ERROR"),
        "DEV_FB_FREE": _Series(_MEMORY_MIB - used),
        "DEV_FB_USED": _Series(used),
        "DEV_UNCORRECTABLE_REMAPPED_ROWS": _Series(0, "DEV_ROW_REMAP_UNCORRECTABLE_TOTAL"),
        "DEV_CORRECTABLE_REMAPPED_ROWS": _Series(gpu.correctable_rows, "DEV_ROW_REMAP_CORRECTABLE_TOTAL"),
        "DEV_ROW_REMAP_FAILURE": _Series(int(gpu.has_failed_remap), "DEV_ROW_REMAP_FAILED"),
        "DEV_NVLINK_BANDWIDTH_TOTAL": _Series(busy * draw(1000, 9000)),
        "DEV_VGPU_LICENSE_STATUS": _Series(0),
        "PROF_GR_ENGINE_ACTIVE": _Series(percent / 100),
        "PROF_PIPE_TENSOR_ACTIVE": _Series(percent / 300),
        "PROF_DRAM_ACTIVE": _Series(percent / 200),
        "PROF_PCIE_TX_BYTES": _Series(draw(10**5, 10**7)),
        "PROF_PCIE_RX_BYTES": _Series(draw(10**5, 10**7)),
    }


@dataclass(slots=True)
class DcgmExporter:
    node: str
    has_new_names: bool
    namespace: str = "default"
    gpus: list[Gpu] = field(default_factory=lambda: [Gpu() for _ in range(GPUS_PER_NODE)])
    _body: str = ""

    def render(self) -> str:
        """Returns the values of the last collection, however long ago that was."""
        return self._body

    def collect(self, chance: random.Random) -> None:
        families: dict[str, list[str]] = {}
        for index, gpu in enumerate(self.gpus):
            labels = self._labels(index, gpu)
            for old_name, (value, new_name, factor) in _collect(gpu, chance).items():
                name, shown = (new_name, value * factor) if self.has_new_names and new_name else (old_name, value)
                code = f',err_code="{gpu.xid}"' if old_name == "DEV_XID_ERRORS" else ""
                families.setdefault(name, []).append(f"DCGM_FI_{name}{{{labels}{code}}} {round(shown, 6)}\n")
        self._body = "".join(
            f"# HELP DCGM_FI_{name} A simulated value.\n# TYPE DCGM_FI_{name} untyped\n{''.join(lines)}"
            for name, lines in families.items()
        )

    def _labels(self, index: int, gpu: Gpu) -> str:
        holder = f',container="vllm",namespace="{self.namespace}",pod="{gpu.holder}"' if gpu.holder else ""
        return (
            f'gpu="{index}",UUID="GPU-{uuid5(NAMESPACE_DNS, f"{index}.{self.node}")}",'
            f'pci_bus_id="00000000:{0x18 + 16 * index:X}:00.0",device="nvidia{index}",'
            f'modelName="NVIDIA H100 80GB HBM3",{"hostname" if self.has_new_names else "Hostname"}="{self.node}",'
            f'DCGM_FI_DRIVER_VERSION="570.124.06"{holder}'
        )
