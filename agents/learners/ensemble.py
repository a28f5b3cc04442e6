"""Several small networks that are evaluated and trained in one pass."""

import torch
from torch import nn


class Ensemble(nn.Module):
    """`members` perceptrons with two hidden layers, each with weights of its own."""

    def __init__(self, members: int, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.members, shapes = members, ((inputs, width), (width, width), (width, outputs))
        self.weights = nn.ParameterList(torch.empty(members, m, n).uniform_(-1, 1) / m**0.5 for m, n in shapes)
        self.biases = nn.ParameterList(torch.zeros(members, 1, n) for _, n in shapes)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """(members, batch, outputs), from (batch, inputs) or from a batch for each member."""
        values = inputs.expand(self.members, -1, -1)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = torch.baddbmm(bias, values.relu() if layer else values, weight)
        return values

    def as_one(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """The weight and bias of each layer of one wide perceptron, whose output is the members' mean."""
        first, middle, last = (list(weight.detach().mT) for weight in self.weights)
        biases = [bias.detach()[:, 0] for bias in self.biases]
        return [
            (torch.cat(first), biases[0].flatten()),
            (torch.block_diag(*middle), biases[1].flatten()),
            (torch.cat(last, dim=1) / self.members, biases[2].mean(dim=0)),
        ]
