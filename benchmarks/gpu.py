"""An epoch on a GPU, against one on all the cores of the same machine."""

from bench.run.machine import count_gpus

from .inputs import nyc
from .measure import measure, seconds

_EPOCHS = {
    ("getnext", "paper"): 2,
    ("hgl", "paper"): 2,
    ("s2dcrec", "paper"): 3,
    ("bprmf", "default"): 5,
    ("lightgcn", "default"): 5,
    ("kgrec", "default"): 3,
    ("lstm", "default"): 3,
    ("sthgcn", "default"): 3,
}


def tables(wanted):
    if count_gpus():
        yield "A GPU against the CPU, on published NYC", [_row(*case) for case in _EPOCHS if wanted(case[0])]


def _row(name, preset):
    options = {"protocol": "published", "preset": preset, "epochs": _EPOCHS[name, preset]}
    gpu, cpu = (measure("epochs", name, nyc(), device=device, **options) for device in ("cuda", "cpu"))
    return {
        "Model": f"`{name}`",
        "Preset": preset,
        "An epoch, GPU / CPU": f"{seconds(gpu['epoch'])} / {seconds(cpu['epoch'])}",
        "Ratio": f"{cpu['epoch'] / gpu['epoch']:.1f}×",
        "Validation metric": f"{gpu['metric']:.4f} / {cpu['metric']:.4f}",
    }
