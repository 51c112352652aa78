"""Samples that stop early: the rule, the backends, the calibration and the costs."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from scipy.special import softmax

import spikeorder as so
from spikeorder.coding.order.stopping import SETTLED, StoppingRule, with_stop
from spikeorder.coding.readouts import class_scores, features, scores_after
from spikeorder.engine.native import early

READOUTS = [
    so.OrderReadout(),
    so.RankReadout(0.6),
    so.HierarchicalReadout(2),
    so.EmbeddingReadout(3),
    so.PlackettLuceReadout(),
]


def with_readout(model, readout, seed=0, scale=1.0):
    spec, rng = replace(model.spec, readout=readout, classes=3), np.random.default_rng(seed)
    shapes = {k: s for k, s in spec.weight_shapes.items() if k.startswith("readout.")}
    own = {name: scale * rng.standard_normal(shape) for name, shape in shapes.items()}
    return so.Model(spec, {**model.weights, **own})


def stopping(model, stop):
    return with_stop(model, stop=stop)


def spikes_at(times, steps):
    return np.asarray(times)[:, None] == np.arange(steps)[:, None]


def scores_of(model, spikes):
    return class_scores(model.spec.readout, model.own("readout"), spikes)


def assert_cut(found, whole, steps):
    for name, output in whole.raw.items():
        inside = np.arange(output.shape[1]) < steps[:, None]
        assert np.array_equal(found.raw[name], (np.asarray(output).T * inside.T).T), name
    for name, trace in whole.membranes.items():
        assert np.array_equal(found.membranes[name], (trace.T * inside.T).T), name
    assert np.array_equal(found.steps, steps)


def test_the_rank_readout_weighs_a_spike_by_those_before_it():
    spikes = spikes_at([[2, 0, 0, 9, 3]], 5)
    spikes[0, 4, 1] = True
    for given in (spikes, torch.tensor(spikes, dtype=torch.float32)):
        assert features(so.RankReadout(0.5), {}, given).tolist() == [[0.25, 1, 1, 0, 0.125]]


@pytest.mark.parametrize("readout", READOUTS, ids=lambda each: each.kind)
def test_the_rule_agrees_with_trying_every_future(readout):
    steps, saved = 5, 0
    times = np.array(list(product(range(steps + 1), repeat=4)), np.float32)
    spikes = spikes_at(times, steps)
    for seed in range(3):
        model = with_readout(so.Model.create(so.Spec([so.Neuron()], steps, (4,))), readout, seed)
        ends = np.tile(np.arange(1, steps + 1), (len(times), 1))
        on_the_way = scores_after(readout, model.own("readout"), spikes, ends)
        final = scores_of(model, spikes)
        assert np.allclose(on_the_way[:, -1], final, atol=1e-4)
        # These samples hold every future of every beginning.
        settled = StoppingRule.of(stopping(model, "settled")).steps_of(spikes)
        answers = on_the_way[np.arange(len(times)), settled - 1].argmax(1)
        assert np.array_equal(answers, final.argmax(1))
        saved += (settled < steps).sum()
        begun = spikes.any(2).cumsum(1) > 0
        chances = softmax(on_the_way, axis=2).max(2)
        sure, clear = (chances >= 0.8) & begun, (abs(chances - 0.8) > 1e-3).all(1)
        likely = np.minimum(np.where(sure.any(1), sure.argmax(1) + 1, steps), settled)
        found = StoppingRule.of(stopping(model, 0.8)).steps_of(spikes)
        assert np.array_equal(found[clear], likely[clear])
    assert saved > len(times) / 2


@pytest.mark.parametrize("readout", READOUTS[:2], ids=lambda each: each.kind)
def test_a_lead_that_cannot_be_caught_is_settled_before_the_order_is_complete(readout):
    model = with_readout(so.Model.create(so.Spec([so.Neuron()], 9, (4,))), readout, scale=0.01)
    weight = model.weights["readout.weight"].copy()
    weight[2, 0] = 1
    rule = StoppingRule.of(stopping(model.with_weights({"readout.weight": weight}), "settled"))
    (first,) = rule.verdicts(np.array([[3, 9, 7, 9]], np.float32), 9)
    assert (first.steps, first.answers, first.confidence) == (4, 2, SETTLED)


FIRST = [so.Conv2d(4, 3, bias=False), so.Neuron(threshold=0.5)]
NETWORKS = {
    "convolution": [*FIRST, so.MaxPool(2), so.Flatten()],
    "a pool that keeps all samples": [*FIRST, so.MaxPool(2, fire_once=True), so.Flatten()],
    "delays": [so.Flatten(), so.Delay(2), so.Dense(9), so.ChannelDelay(3), so.Neuron(0.9)],
    "loop": [
        *(so.Flatten(), so.Dense(9, name="forth"), so.Delay(2, inputs="looped")),
        *(so.Dense(9, name="back"), so.Sum(inputs=("forth", "back")), so.Neuron(name="looped")),
    ],
}


@pytest.mark.parametrize("held", [True, False])
@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("stride", [0, 5000])
def test_dropping_samples_changes_no_spike_of_the_others(network, held, stride, monkeypatch):
    monkeypatch.setattr(early, "STRIDE_VALUES", stride)
    layers = [
        *NETWORKS[network],
        so.Dense(12, name="mix"),
        so.Neuron(0.95, recurrent=True, name="order"),
    ]
    rng, shape = np.random.default_rng(0), (1, 6, 6)
    if held:
        spec, inputs = so.Spec(layers, 14, shape), rng.normal(size=(24, 1, *shape))
    else:
        spec = so.Spec(layers, 14, (14, *shape), encoder=so.SpikeFrames())
        inputs = rng.random((24, 14, *shape)) < 0.3
    model = so.Model.create(spec)
    delays = {name: np.arange(9) % 4 for name in model.weights if name.endswith(".steps")}
    model = model.with_weights({"mix.bias": np.full(12, 0.2)})
    model = model.with_weights({"order.recurrent": rng.normal(0, 0.3, (12, 12)), **delays})
    with so.lower(model) as plain:
        whole = plain.run(inputs, "all", membranes=True)
    with so.lower(with_readout(model, so.RankReadout(stop=0.85))) as runner:
        steps = runner.rule.steps_of(whole.raw["order"])
        assert len(set(steps)) > 2
        assert_cut(runner.run(inputs, "all", membranes=True), whole, steps)


@pytest.fixture(scope="module")
def racing(digits):
    layers = [so.Dense(32), so.Neuron(0.9, recurrent=True), so.Dense(48), so.Neuron(name="order")]
    spec = so.Spec(layers, 12, encoder=so.Currents("shared"), readout=so.RankReadout(stop="likely"))
    settings = {"earliness": 0.6, "learning_rate": 0.02, "readout.tolerance": 0.01}
    return so.train(
        spec, digits[0], epochs=5, validation=digits[1], progress=False, settings=settings
    )


@pytest.mark.parametrize("backend", ["native", "norse", "lava"])
def test_every_backend_stops_a_sample_at_the_same_step(racing, digits, backend):
    model, inputs = stopping(racing, 0.9), so.encode(racing, digits[1].x[:200])
    with so.lower(stopping(racing, "never")) as plain, so.lower(model, backend) as runner:
        whole = plain.run(inputs, "all", membranes=True)
        steps = runner.rule.steps_of(whole.raw["order"])
        assert {1, 5, 12} <= set(steps)
        assert_cut(runner.run(inputs, "all", membranes=True), whole, steps)
        quick = np.flatnonzero(steps < 3)
        assert np.array_equal(runner.run(inputs[quick], "all", membranes=True).steps, steps[quick])
        if backend == "lava":
            assert runner.link._clock == 12 + 4
        else:
            streamed = runner.run(inputs.repeat(12, axis=1), stream=True)
            assert streamed.steps is None
            assert np.array_equal(streamed.raw["order"], whole.raw["order"])


def test_native_skips_the_steps_after_a_stop(racing, digits, monkeypatch):
    worked, advance = [], early.advance

    def counted(*arguments):
        found = advance(*arguments)
        worked.append(np.prod(found.raw["order"].shape[:2]))
        return found

    monkeypatch.setattr(early, "advance", counted)
    monkeypatch.setattr(early, "STRIDE_VALUES", 0)
    steps = so.run(racing, digits[1]).steps
    assert sum(worked) == steps.sum() < 12 * len(steps) / 3


def test_the_threshold_is_the_lowest_within_the_tolerance_and_is_saved(racing, digits, tmp_path):
    threshold, held = racing.spec.readout.threshold, digits[1]
    whole, ours, lower = (
        so.run(stopping(racing, stop), held).accuracy
        for stop in ("never", "likely", threshold - 0.005)
    )
    assert lower < whole - 0.01 <= ours
    assert ours > 0.88
    so.save(racing, tmp_path / "model.h5")
    assert np.array_equal(so.run(tmp_path / "model.h5", held).steps, so.run(racing, held).steps)


def test_costs_count_only_the_steps_that_ran(racing, digits):
    x = digits[1].x[:100]
    result, found = so.run(racing, x, record="all"), so.report(racing, x)
    parts, steps = {part.name: part for part in found.cost.parts}, result.steps.mean()
    assert found.summary()["steps_run"] == pytest.approx(steps)
    assert found.spikes == pytest.approx(sum(s.sum() for s in result.spikes.values()) / 100)
    assert found.cost.total("neuron_updates") == pytest.approx(80 * steps)
    assert parts["dense2"].accumulates == pytest.approx(result.spikes["neuron1"].sum() * 0.48)
    pixels = np.count_nonzero(so.encode(racing, x)[:, 0], axis=1)
    assert parts["dense1"].repeated_operations == pytest.approx(pixels @ (result.steps - 1) * 0.32)


def test_a_closed_form_readout_learns_from_whole_samples_and_then_stops(digits):
    x, y = digits[0].x[:600, 26:38], digits[0].y[:600]
    plain, settled, likely = (
        so.train("order", x, y, settings={"readout.stop": stop}, progress=False)
        for stop in ("never", "settled", "likely")
    )
    assert np.array_equal(so.predict(plain, x), so.predict(settled, x))
    assert so.run(likely, x).steps.mean() < so.run(settled, x).steps.mean() < plain.spec.steps
    with pytest.warns(UserWarning, match="too few to calibrate"):
        few = so.train("order", x[:60], y[:60], settings={"readout.stop": "likely"}, progress=False)
    assert few.spec.readout.threshold is None
    with pytest.raises(so.SpecError, match="only a classifier"):
        so.train("order", x, y, task="regression", settings={"readout.stop": "settled"})


def test_the_tradeoff_holds_what_running_with_each_stop_gives(racing, trained, digits, tmp_path):
    held = digits[1][:150]
    curves = {"order": so.tradeoff(racing, held), "rate": so.tradeoff(trained, held)}
    for stops in curves.values():
        figures = np.array([(each.accuracy, each.synaptic_operations) for each in stops])
        assert (np.diff(figures, axis=0) > 0).all()
    assert curves["rate"][-1].accuracy >= so.run(trained, held).accuracy
    stop = [each for each in curves["order"] if each.rule == "likely"][-1]
    found = so.report(stopping(racing, stop.threshold), held)
    assert found.accuracy == stop.accuracy
    assert found.cost.steps == pytest.approx(stop.steps, rel=0.1)
    assert found.synaptic_operations == pytest.approx(stop.synaptic_operations, rel=0.1)
    figure = so.plot_tradeoff(curves, tmp_path / "tradeoff.png")
    assert figure.axes[0].lines[1].get_xdata().tolist() == [each.steps for each in curves["rate"]]
    with pytest.raises(so.DataError, match="needs labels"):
        so.tradeoff(racing, held.x)


def test_order_conv_decides_from_its_first_spikes(digits):
    fitting, held = (so.Dataset(each.x.reshape(-1, 8, 8), each.y) for each in digits)
    model = so.train("order-conv", fitting, epochs=4, progress=False)
    result = so.run(model, held)
    assert result.accuracy > 0.9
    assert result.steps.mean() < 1.5
    with pytest.raises(so.SpecError, match="one class for each sample"):
        so.train("order-conv", fitting, task="regression")


def test_order_conv_learns_photos_and_every_backend_stops_alike():
    """Synthetic: noisy stripes of any phase that run across or down, in an image of odd sides."""
    rng = np.random.default_rng(0)
    y = np.arange(160) % 2
    stripes = np.sin(np.arange(17) + rng.uniform(0, 7, (160, 1, 1))) + rng.normal(
        size=(160, 17, 17)
    )
    x = np.where(y[:, None, None], stripes, stripes.swapaxes(1, 2))
    settings = {"epochs": 4, "validation": 0.2, "progress": False}
    model = so.train("order-conv", x[:120], y[:120], **settings)
    result = so.run(model, x[120:], y[120:])
    assert result.accuracy > 0.9
    assert result.steps.mean() < 1.5
    assert so.verify(model, x[120:128]).mismatches == 0


def test_a_recurrent_network_stops_once_a_sequence_has_shown_its_class():
    rng = np.random.default_rng(0)
    y, onset = rng.integers(3, size=300), rng.choice([2, 12], 300)
    x = (np.arange(20)[:, None] >= onset[:, None, None]) * np.eye(3)[y][:, None]
    x[::2, 18:] = np.nan
    settings = {"readout": "order", "time_shift": 0, "time_stretch": 0, "time_mask": 0}
    model = so.train("lif-recurrent", x[:250], y[:250], epochs=4, settings=settings, progress=False)
    result = so.run(model, x[250:], y[250:])
    assert result.accuracy > 0.95
    assert (abs(result.steps - onset[250:] - 3) <= 2).all()
    pairs = {"readout.type": "order", "mix.size": 8, "epochs": 1}
    model = so.train("lif-recurrent", x[:20], y[:20], settings=pairs, progress=False)
    assert model.weights["readout.weight"].shape == (3, 28)
