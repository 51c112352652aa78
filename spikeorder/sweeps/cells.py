"""One cell of a sweep."""

import warnings
from dataclasses import dataclass
from math import comb
from time import perf_counter
from typing import Any

from spikeorder.data.dataset import Dataset
from spikeorder.data.tasks import make_task
from spikeorder.inference import run
from spikeorder.model import Model
from spikeorder.probing import probe
from spikeorder.spec.layers import WIRING
from spikeorder.training.fit import train

#: `order`'s neurons, left to fire again and again, and read by their spike counts.
RATE = {"order.fire_once": False, "order.reset": "subtract", "readout.type": "counts"}
FIXED_ARRAYS = (".values", ".currents", ".offset", ".scale", ".noise", ".threshold", *WIRING)
BASELINES = ("mlp", "rate")


@dataclass(frozen=True)
class Cell:
    model: str
    task: str
    neurons: int
    classes: int
    seed: int
    settings: dict[str, Any]


def score(cell: Cell) -> dict[str, Any]:
    """Train and test. The figures are those of `probe`, with the weights and seconds."""
    fitting, held = make_task(cell.task, cell.neurons, cell.classes, seed=cell.seed)
    start = perf_counter()
    # The table's columns say what the warnings would.
    with warnings.catch_warnings(action="ignore"):
        if cell.model == "mlp":
            weights = (comb(cell.neurons, 2) + 1) * len(set(fitting.y))
            figures = mlp_figures(fitting, held, weights, cell.seed)
            return figures | {"seconds": perf_counter() - start}
        preset, settings = ("order", RATE) if cell.model == "rate" else (cell.model, cell.settings)
        model = train(preset, fitting, seed=cell.seed, settings=settings, progress=False)
    facts = {
        "weights": learned_weights(model),
        "seconds": perf_counter() - start,
    }
    if cell.model == "rate":
        return {"accuracy": run(model, held, record=()).accuracy, **facts}
    figures = probe(model, held, seed=cell.seed).summary()
    return {name: figures[name] for name in figures if name not in ("advice", "steps")} | facts


def learned_weights(model: Model) -> int:
    return sum(
        array.size for name, array in model.weights.items() if not name.endswith(FIXED_ARRAYS)
    )


def mlp_figures(fitting: Dataset, held: Dataset, weights: int, seed: int) -> dict[str, Any]:
    """The test accuracy of a network with one hidden layer and about that many weights."""
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    x, unseen = (data.x.reshape(len(data), -1).astype("f4") for data in (fitting, held))
    inputs, classes = x.shape[1], len(set(fitting.y))
    hidden = max(1, round((weights - classes) / (inputs + 1 + classes)))
    # Large sets need few epochs, and small ones many.
    epochs = min(500, max(5, 10**6 // len(x)))
    rate = 0.01 if inputs < 64 else 0.001
    mlp = MLPClassifier([hidden], learning_rate_init=rate, max_iter=epochs, random_state=seed)
    accuracy = make_pipeline(StandardScaler(), mlp).fit(x, fitting.y).score(unseen, held.y)
    return {"accuracy": accuracy, "weights": hidden * (inputs + 1 + classes) + classes}
