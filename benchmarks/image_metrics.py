"""PSNR, SSIM and LPIPS-VGG of image pairs, against scikit-image and lpips called pair by pair."""

import warnings

import lpips
import numpy as np
import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from timing import heading, median_milliseconds

from viewaudit.metrics.scoring import score_images


def compare(network: lpips.LPIPS, count: int, side: int) -> None:
    pairs = np.random.default_rng(0).random((count, 2, side, side, 3), np.float32)

    @torch.no_grad()
    def libraries() -> None:
        for first, second in pairs:
            peak_signal_noise_ratio(first, second, data_range=1)
            structural_similarity(first, second, data_range=1, channel_axis=2, gaussian_weights=True)
            network(*(torch.from_numpy(image).permute(2, 0, 1)[None] for image in (first, second)), normalize=True)

    own, baseline = median_milliseconds(lambda: score_images(pairs, brief=True), libraries, rounds=3)
    print(f"{count:3} pairs at {side:3} px: {own:6.0f} ms against {baseline:6.0f} ms, ratio {own / baseline:.2f}")


if __name__ == "__main__":
    heading(__doc__)
    warnings.simplefilter("ignore")
    random_trunk = lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False)  # as fast as the real one
    for size in [(48, 64), (4, 256), (1, 768)]:
        compare(random_trunk, *size)
