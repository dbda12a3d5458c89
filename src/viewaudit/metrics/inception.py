"""Inception v3, on FID's weights of 2015 or on torchvision's. The two differ in some pooling layers too."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from viewaudit.devices import default_device
from viewaudit.errors import UnavailableError
from viewaudit.weight_files import load_strictly, read_weights

MIN_SIDE = 75
_TAPS = {"maxpool1": "64", "maxpool2": "192", "Mixed_6e": "768", "Mixed_7c": "2048"}


def _pooled_as_in_2015(name: str, x: Tensor) -> Tensor:
    """Its averages leave the padding out, and its last block takes maxima."""
    if name == "Mixed_7c":
        return functional.max_pool2d(x, 3, 1, 1)
    return functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False)


class Inception:
    def __init__(self, weights: Path, of_2015: bool) -> None:
        from torchvision.models.inception import BasicConv2d, Inception3

        with torch.device("meta"):
            network = Inception3(1008 if of_2015 else 1000, aux_logits=False, init_weights=False).eval()
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.num_batches_tracked, module.track_running_stats = None, False  # only some files count them
        stored = {key: value for key, value in read_weights(weights).items() if "num_batches" not in key}
        load_strictly(network, stored, weights)
        for module in [own for own in network.modules() if isinstance(own, BasicConv2d)]:
            module.conv, module.bn = nn.utils.fuse_conv_bn_eval(module.conv, module.bn), nn.Identity()
        self.network, self.of_2015 = network.to(default_device(), memory_format=torch.channels_last), of_2015

    def layers(self, x: Tensor) -> Iterator[tuple[str, Tensor]]:
        """[B, 3, H, W] in [-1, 1] -> each layer's features [B, D], from the shallowest. Stop early to skip the rest."""
        if min(x.shape[2:]) < MIN_SIDE:
            raise UnavailableError(f"With no resizing, Inception needs sides of at least {MIN_SIDE} pixels.")
        for name, block in self.network.named_children():
            if name == "avgpool":
                break
            if self.of_2015 and hasattr(block, "branch_pool"):
                pooled = _pooled_as_in_2015(name, x)
                with block.branch_pool.register_forward_pre_hook(lambda *_, own=pooled: own):
                    x = block(x)
            else:
                x = block(x)
            if name in _TAPS:
                yield _TAPS[name], x.mean(dim=(2, 3))
        yield "softmax", self.network.fc(x.mean(dim=(2, 3))).softmax(dim=1)
