"""Trains the Norse module with DistributedDataParallel.

torchrun --standalone --nproc-per-node 2 examples/distributed_training.py
"""

import torch
from sklearn.datasets import load_digits
from torch import distributed

import spikeorder as so

distributed.init_process_group("gloo")
rank, processes = distributed.get_rank(), distributed.get_world_size()

x, y = load_digits(return_X_y=True)
layers = [so.Dense(64), so.Neuron(decay=0.9), so.Dense(10), so.Neuron(decay=0.9)]
spec = so.Spec(layers, 12, (64,), 10, so.Currents("features"), so.RateReadout())
model = so.fit_encoder(so.Model.create(spec), x[:1400])
network = torch.nn.parallel.DistributedDataParallel(so.to_norse(model))

own = slice(rank, 1400 // processes * processes, processes)
inputs, targets = torch.tensor(so.encode(model, x[own])), torch.tensor(y[own])
optimizer = torch.optim.Adam(network.parameters(), 0.01)
torch.manual_seed(rank)
for _ in range(6):
    for batch in torch.randperm(len(inputs)).split(25):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(inputs[batch]), targets[batch]).backward()
        optimizer.step()

weights = network.module.layers[0].weight.detach()
copies = [torch.empty_like(weights) for _ in range(processes)]
distributed.all_gather(copies, weights)
assert all(torch.equal(copy, weights) for copy in copies)

# The wrapper holds the process group, whose threads abort Python if they outlive it.
trained = network.module.to_model()
del network
distributed.barrier()
distributed.destroy_process_group()

accuracy = so.run(trained, x[1400:], y[1400:]).accuracy
assert accuracy > 0.85
if rank == 0:
    print(f"Held-out accuracy on {processes} processes: {accuracy:.3f}")
    so.save(trained, "distributed.h5")
