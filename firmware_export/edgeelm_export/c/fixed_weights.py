"""Keep in flash the weights that a plant does not learn, as a last block that is not counted."""

from edgeelm.kernels.network import forward_pass
from edgeelm.kernels.network.forward_pass import PackedBlock, PackedNetwork
from edgeelm.kernels.runtime.structs import Doubles, Reals, aligned


def split(network: PackedNetwork, nodes: Doubles, learned: int) -> None:
    """Leave the network's one block its first `learned` nodes."""
    (block,), count = network.blocks, len(nodes) - learned
    fixed = PackedBlock(size=count, stride=count, n_outputs=block.n_outputs)
    fixed.nodes = aligned(nodes[learned:].ravel(), block.nodes.dtype)
    fixed.weights, block.weights = (
        aligned(block.weights[:, learned:]),
        aligned(block.weights[:, :learned]),
    )
    block.size = block.stride = learned
    network.blocks, network.work_size = [block, fixed], network.work_size - count * block.gathered


def evaluate(network: PackedNetwork, x: Doubles, work: Reals, y: Doubles) -> None:
    """The learned nodes' outputs, plus the fixed ones'."""
    forward_pass.evaluate(network, x, work, y)
    fixed = network.blocks[1]
    nodes = fixed.nodes
    for i in range(fixed.size):
        node = work[nodes[3 * i]] * work[nodes[3 * i + 1]] * work[nodes[3 * i + 2]]
        for output in range(fixed.n_outputs):
            y[output] += fixed.weights[output * fixed.stride + i] * node
