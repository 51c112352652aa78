"""The command line. Each command is a thin call of the Python API, which loads only when used."""

import click

from spikeorder import __version__
from spikeorder.cli import core, deploy, events, order
from spikeorder.cli.common import Commands


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Train spiking networks on Norse, run them on Lava with the same spikes, keep them in HDF5."""


for module in (core, deploy, events, order):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            main.add_command(command)
