"""Graphs whose process model fails. The Lava worker imports this file."""

import os

from spikeorder_lava.processes import graph
from spikeorder_lava.processes.network import NetworkModel


class FailsInStep(NetworkModel):
    def run_spk(self):
        if self.time_step == 3:
            raise ZeroDivisionError("planted in step 3")
        super().run_spk()


class FailsAtStart(NetworkModel):
    def __init__(self, proc_params):
        raise KeyError("planted at the start")


class Crashes(NetworkModel):
    def run_spk(self):
        os._exit(7)


def __getattr__(name):
    graph.NetworkModel = globals()[name.removeprefix("graph_")]
    return graph.network_graph
