"""The program that iobench starts on each node, under mpiexec."""

from iobench.cluster import launched
from iobench.node.node import Node
from iobench.workloads.command import run_command

if __name__ == "__main__":
    launched.main(Node, run_command)
