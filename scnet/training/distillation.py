"""Feature distillation: a network learns to predict a frozen teacher's features from its own."""

from collections.abc import Mapping

from torch import Tensor, nn
from torch.nn import functional

from scnet.model.network import SCNet

CHANNELS = 96  # how many principal components are predicted; a small network cannot fit more


class Distiller(nn.Module):
    """Linear maps from P4, P5 and F4 to the teacher's features. They are not saved with a model."""

    def __init__(self, network: SCNet) -> None:
        super().__init__()
        _, p4, p5 = network.backbone.widths
        widths = {"P4": p4, "P5": p5, "F4": network.neck.widths[1]}
        self.predictor = nn.ModuleDict(
            {name: nn.Conv2d(width, CHANNELS, 1) for name, width in widths.items()}
        )

    def forward(self, features: Mapping[str, Tensor]) -> list[Tensor]:
        return [conv(features[name]) for name, conv in self.predictor.items()]


def distillation_loss(predicted: list[Tensor], teacher: Tensor) -> Tensor:
    """The cosine distance, as a mean over the maps and their cells and a sum over the images.

    `teacher` is (N, channels, H / 16, W / 16), and 0 where the sample is padding.
    """
    teacher = teacher[:, :CHANNELS].float()
    total = teacher.new_zeros(())
    for guess in predicted:
        wanted = teacher if guess.shape == teacher.shape else functional.avg_pool2d(teacher, 2)
        guess, wanted = (maps.permute(0, 2, 3, 1).float() for maps in (guess, wanted))
        length = wanted.norm(dim=3)
        cosine = (guess * wanted).sum(3) / (guess.norm(dim=3) * length + 1e-6)
        total = total + ((length > 0) * (1 - cosine)).mean((1, 2)).sum()
    return total / len(predicted)
