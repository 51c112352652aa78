"""The commands of the main job: demo, train, run, verify and info."""

from dataclasses import asdict
from pathlib import Path
from time import perf_counter
from typing import Any

import click

import spikeorder as so
from spikeorder.cli.common import (
    FILE,
    FOLDER,
    backend_option,
    guard_outputs,
    json_option,
    label_option,
    parse_settings,
    seed_option,
    set_option,
    show,
    table_options,
)


@click.command()
@click.option("-o", "--output", type=FOLDER, default="demo", show_default=True)
@seed_option
@json_option
def demo(output: Path, seed: int, as_json: bool) -> None:
    """Train on digits, save, reload, run on Lava and compare with Norse."""
    guard_outputs([output / "model.h5"], [])
    facts = so.demo(output, seed)
    show(facts, as_json)
    raise SystemExit(int(facts["mismatches"] > 0))


@click.command()
@click.argument("model")
@click.argument("data", nargs=-1, required=True)
@click.option("-o", "--output", type=FILE, required=True, help="The model file to write.")
@click.option("--test", help="Held-out data to score on. [default: DATA's test part, if any]")
@set_option
@table_options
@seed_option
@backend_option
@click.option("--device", default="cpu", show_default=True, help="The torch device to train on.")
@click.option("--resume", is_flag=True, help="Go on from where an interrupted run stopped.")
@json_option
def train(
    model: str,
    data: tuple[str, ...],
    output: Path,
    test: str | None,
    pairs: tuple[str, ...],
    seed: int,
    backend: str,
    device: str,
    resume: bool,
    as_json: bool,
    **table: Any,
) -> None:
    """Train MODEL on DATA. MODEL is a preset, a TOML spec, or a saved model to train further.

    Presets: order, order-literal, order-dense, lif-dense, lif-conv. --backend runs the test.
    """
    from spikeorder.backend import get_backend
    from spikeorder.files import HDF5_SUFFIXES, existing
    from spikeorder.sources import read_held_out

    start = perf_counter()
    checkpoint = output.with_name(f"{output.stem}.checkpoint.h5")
    saved = so.load(model) if model.lower().endswith(HDF5_SUFFIXES) else None
    guard_outputs([output, checkpoint], [*data, test, None if saved else model])
    get_backend(backend)
    if test is not None:
        existing(test)
    samples = so.Dataset.join([so.read_data(path, model=saved, **table) for path in data])
    options: dict[str, Any] = {"seed": seed, "device": device, "resume": resume, "backend": backend}
    trained = so.train(
        saved or model, samples, settings=parse_settings(pairs), checkpoint=checkpoint, **options
    )
    so.save(trained, output)
    checkpoint.unlink(missing_ok=True)
    if test is None:
        held_out = (
            read_held_out(data[0], table["label"], trained.spec.input_shape)
            if len(data) == 1
            else None
        )
    else:
        held_out = so.read_data(test, "test", model=trained, **table)
    scored = held_out and so.run(trained, held_out, backend=backend, record=())
    facts = {"model": str(output), "samples": len(samples), "classes": trained.spec.classes}
    facts["epochs"] = len(trained.provenance.get("history", ())) or None
    facts["test_accuracy"] = scored.accuracy if scored else None
    show(facts | {"seconds": perf_counter() - start}, as_json)


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("-o", "--output", type=FILE, help="Write the spikes to this HDF5 file.")
@click.option("--predictions", type=FILE, help="Write the labels to this CSV file.")
@click.option("--record", multiple=True, metavar="LAYER", help="Layers for -o. [default: all]")
@click.option("--membranes", is_flag=True, help="Write membrane potentials to -o too.")
@table_options
@backend_option
@json_option
def run(
    model: str,
    data: str,
    output: Path | None,
    predictions: Path | None,
    record: tuple[str, ...],
    membranes: bool,
    backend: str,
    as_json: bool,
    **table: Any,
) -> None:
    """Run a saved MODEL on DATA. Labels are optional."""
    from spikeorder.files import write_csv

    guard_outputs([output, predictions], [model, data])
    if (record or membranes) and output is None:
        raise click.UsageError("--record and --membranes need -o, the file to write")
    loaded = so.load(model)
    if predictions and loaded.spec.readout is None:
        raise so.SpecError(f"{model} has no readout, so it gives no labels; use -o for its spikes")
    samples = so.read_data(data, "test", model=loaded, **table)
    result = so.run(
        loaded,
        samples,
        backend=backend,
        record=(record or "all") if output else (),
        membranes=membranes,
        output=output,
        progress=True,
    )
    if predictions and result.labels is not None:
        files = {} if samples.files is None else {"file": samples.files}
        write_csv(predictions, {**files, "label": result.labels})
    facts = {"backend": backend, "samples": result.samples, "accuracy": result.accuracy}
    show(facts | {"seconds": result.seconds}, as_json)


@click.command()
@click.argument("model")
@click.argument("data")
@click.option("--backend", default="lava", show_default=True, help="What Norse is compared with.")
@click.option("--against", metavar="MODEL", help="Run this model on that backend instead.")
@table_options
@json_option
def verify(
    model: str, data: str, backend: str, against: str | None, as_json: bool, **table: Any
) -> None:
    """Compare Norse with Lava, layer by layer. Exit 1 if any spike differs."""
    loaded = so.load(model)
    found = so.verify(
        loaded,
        so.read_data(data, "test", model=loaded, **table),
        backends=("norse", backend),
        against=so.load(against) if against else None,
        progress=True,
    )
    first = found.first and (asdict(found.first) if as_json else str(found.first))
    facts = {"backends": list(found.backends), "samples": found.samples, "layers": found.layers}
    facts |= {"spikes": found.spikes, "mismatches": found.mismatches, "first_mismatch": first}
    show(facts, as_json)
    raise SystemExit(int(not found))


@click.command()
@click.argument("file")
@label_option
@json_option
def info(file: str, label: str | None, as_json: bool) -> None:
    """Describe a model, a spike file or a data set."""
    show(so.info(file, label), as_json)
