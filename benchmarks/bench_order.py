"""The `order` preset against the published pipeline as a plain snnTorch loop, and at scale."""

from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import spikeorder as so
from harness import Row, command, timed

SEED, EPOCHS = 7, 20


def snntorch_loop(fitting, held, neurons, classes):
    """Each epoch's training seconds so far, and its test accuracy."""
    import snntorch
    import torch

    torch.manual_seed(SEED)
    first, second = snntorch.Leaky(beta=0.9), snntorch.Leaky(beta=0.95)
    noise = torch.distributions.Gumbel(0, 1).sample((512, neurons))
    readout = torch.nn.Linear(512, classes)
    optimizer = torch.optim.Adam(readout.parameters(), 0.01)

    def logits(currents):
        one, two, score, waiting = (torch.full_like(currents, value) for value in (0, 0, 0, 1))
        for t in range(16):
            spikes, one = first(currents, one)
            spikes, two = second(spikes, two)
            score, waiting = score + waiting * spikes * 0.6065**t, waiting * (1 - spikes)
        wins = torch.sigmoid((score[:, :, None] - score[:, None]) / 0.01).sum(2) - 0.5
        rank = (wins / (neurons - 1))[:, None].expand(-1, 512, -1)
        ranked = rank.gather(2, (rank + noise).argsort(2))
        chances = (ranked - ranked.exp().cumsum(2).log()).sum(2).softmax(1)
        return readout(512 * chances - 1)

    x, y, spent, curve = torch.tensor(fitting.x), torch.tensor(fitting.y), 0, []
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        start = perf_counter()
        for batch in torch.randperm(len(x)).split(256):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits(x[batch]), y[batch]).backward()
            optimizer.step()
        schedule.step()
        spent += perf_counter() - start
        with torch.no_grad():
            curve.append((spent, (logits(torch.tensor(held.x)).argmax(1).numpy() == held.y).mean()))
    return curve


def rows(data):
    fitting, held = so.make_task("direct", 8, 1000, test_samples=2000, seed=SEED)
    seconds = timed(lambda: so.train("order", fitting, progress=False))
    accuracy = so.run(so.train("order", fitting, progress=False), held).accuracy
    curve = snntorch_loop(fitting, held, 8, 1000)
    reached = next(spent for spent, score in curve if score >= curve[-1][1] - 0.01)
    note = (
        f"accuracy {accuracy:.3f}; the loop, timed to within 0.01 of its final {curve[-1][1]:.3f}"
    )
    yield Row("Train `order`, M=8, C=1,000", seconds, {"snnTorch loop": reached}, note=note)
    with TemporaryDirectory() as folder:
        task, model = Path(folder, "task.npz"), Path(folder, "model.h5")
        for neurons, classes in ((10, 1000), (10, 10_000), (32, 100_000)):
            command("task", "direct", "-M", neurons, "-C", classes, "-o", task, "--seed", SEED)
            seconds, facts, memory = command("train", "order", task, "-o", model)
            note = f"accuracy {facts['test_accuracy']:.3f}"
            yield Row(f"`train order`, M={neurons}, C={classes:,}", seconds, {}, memory, note)
