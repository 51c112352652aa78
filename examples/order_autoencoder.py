"""Rebuilds handwritten digits from nothing but the order in which 32 neurons first fire."""

import torch
from sklearn.datasets import load_digits

import spikeorder as so

torch.manual_seed(0)
images = torch.tensor(load_digits().data / 16, dtype=torch.float32)
fitting, held = images[:1400], images[1400:]

layers = [so.SemiOrthogonal(32, gain=0.05), so.Neuron(fire_once=True)]
model = so.Model.create(so.Spec(layers, 32, (64,), encoder=so.Currents("shared")))
model = so.fit_encoder(model.with_weights({"dense1.bias": torch.full((32,), 0.12)}), fitting)
network, decoder = so.to_norse(model), torch.nn.Linear(32 * 31 // 2, 64)


def rebuilt(x):
    spikes = network(torch.tensor(so.encode(model, x)))
    return decoder(so.pairwise(so.first_spike_times(spikes)))


optimizer = torch.optim.Adam([*network.parameters(), *decoder.parameters()], 0.001)
for _ in range(20):
    for batch in fitting[torch.randperm(len(fitting))].split(50):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(rebuilt(batch), batch).backward()
        optimizer.step()

explained = 1 - (rebuilt(held) - held).square().mean() / held.var(dim=0).mean()
print(f"The order explains {explained:.0%} of the variance of held-out digits.")
assert explained > 0.7
