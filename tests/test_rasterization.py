import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from gsplat.cuda._torch_impl import _spherical_harmonics

from viewaudit.errors import UserError
from viewaudit.splatting import rasterization, reference

FIXTURES = Path(__file__).parent / "fixtures" / "gsplat_reference"
INPUTS = ("means", "quats", "scales", "opacities", "colors")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def relative_error(found, expected):
    found, expected = (torch.as_tensor(value).detach().cpu().double() for value in (found, expected))
    return ((found - expected).norm() / expected.norm()).item()


def random_scene(seed, count=60, cameras=1, width=45, height=38, colour_shape=(3,)):
    """Includes Gaussians behind the camera, far outside the frame, nearly transparent and fully opaque."""
    torch.manual_seed(seed)
    means = torch.randn(count, 3) * torch.tensor([1.2, 1.0, 1.0]) + torch.tensor([0, 0, 2.0])
    opacities = (torch.rand(count) * 1.3 - 0.1).clamp(0.001, 1)
    gaussians = [means, torch.randn(count, 4), torch.rand(count, 3) * 0.4 + 0.01, opacities]
    viewmats = torch.eye(4).repeat(cameras, 1, 1)
    viewmats[:, :3, :3] = reference.rotation_matrices(torch.randn(cameras, 4) * 0.1 + torch.tensor([1, 0, 0, 0]))
    viewmats[:, :3, 3] = torch.randn(cameras, 3) * 0.1
    Ks = torch.tensor([[40.0, 0, width / 2 - 3], [0, 44, height / 2 + 2], [0, 0, 1]]).repeat(cameras, 1, 1)
    return [*gaussians, torch.randn(count, *colour_shape) * 0.5, viewmats], (Ks, width, height)


def outputs_and_gradients(render, inputs):
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    outputs = render(*inputs)[:2]
    generator = torch.Generator().manual_seed(0)
    loss = sum((output * torch.randn(output.shape, generator=generator).to(output)).sum() for output in outputs)
    return [*outputs, *torch.autograd.grad(loss, inputs)]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("name", ["rgb", "sh3", "antialiased_depth"])
def test_matches_gsplats_cuda_renderer_with_gradients(name, device):
    stored = dict(np.load(FIXTURES / f"{name}.npz"))
    tensors = {key: torch.tensor(value, device=device) for key, value in stored.items() if value.ndim}
    inputs = [tensors[key].requires_grad_() for key in INPUTS]
    image, alpha, info = rasterization(
        *inputs,
        tensors["viewmat"][None],
        tensors["K"][None],
        int(stored["width"]),
        int(stored["height"]),
        sh_degree=None if stored["sh_degree"] < 0 else int(stored["sh_degree"]),
        backgrounds=tensors["background"][None],
        render_mode=str(stored["render_mode"]),
        rasterize_mode=str(stored["rasterize_mode"]),
        absgrad=True,
    )
    means2d = info["means2d"]
    means2d.retain_grad()
    ((image[0] * tensors["weight_image"]).sum() + (alpha[0] * tensors["weight_alpha"]).sum()).backward()

    assert torch.equal(info["radii"][0], tensors["radii"])
    visible = (info["radii"][0] > 0).all(dim=-1)
    found = {
        "image": image[0],
        "alpha": alpha[0],
        "grad_means2d": means2d.grad[0],
        "absgrad_means2d": means2d.absgrad[0],
    }
    found |= {f"grad_{key}": tensors[key].grad for key in INPUTS}
    errors = {key: relative_error(value, tensors[key]) for key, value in found.items()}
    errors |= {
        key: relative_error(info[key][0][visible], tensors[key][visible]) for key in ("means2d", "conics", "depths")
    }
    print(f"largest relative error: {max(errors.values()):.1e}")
    assert all(error < 1e-4 for error in errors.values()), errors


@pytest.mark.parametrize(("seed", "channels", "count"), [(0, 3, 60), (1, 3, 60), (2, 3, 600), (3, 11, 60)])
def test_matches_the_dense_renderer_for_two_cameras(seed, channels, count):
    inputs, (Ks, *size) = random_scene(seed, count, cameras=2, colour_shape=(channels,))

    def dense(*inputs):
        views = [reference.render(*inputs[:5], viewmat, Ks[0].double(), *size) for viewmat in inputs[5]]
        return [torch.stack(parts) for parts in zip(*views, strict=True)]

    found = outputs_and_gradients(lambda *inputs: rasterization(*inputs, Ks, *size), inputs)
    expected = outputs_and_gradients(dense, [tensor.double() for tensor in inputs])
    assert all(relative_error(a, b) < 1e-3 for a, b in zip(found, expected, strict=True))


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
def test_harmonics_match_gsplats_pytorch_version(degree):
    inputs, camera = random_scene(degree, colour_shape=(16, 3))

    def shaded_by_gsplat(means, quats, scales, opacities, coefficients, viewmats):
        colours = _spherical_harmonics(degree, means - torch.linalg.inv(viewmats)[0, :3, 3], coefficients)
        return rasterization(means, quats, scales, opacities, (colours + 0.5).clamp(min=0), viewmats, *camera)

    found = outputs_and_gradients(lambda *inputs: rasterization(*inputs, *camera, sh_degree=degree), inputs)
    expected = outputs_and_gradients(shaded_by_gsplat, inputs)
    assert all(relative_error(a, b) < 1e-4 for a, b in zip(found, expected, strict=True))


@needs_cuda
@pytest.mark.parametrize("mode", ["RGB", "RGB+D", "ED"])
def test_cpu_and_cuda_agree_on_a_large_scene(mode):
    inputs, (Ks, *size) = random_scene(0, count=5000, cameras=2, width=200, height=150, colour_shape=(16, 3))
    inputs[2] = inputs[2] / 4

    def render(*inputs):
        images, alphas, _ = rasterization(*inputs, Ks.to(inputs[0]), *size, sh_degree=3, render_mode=mode)
        return images + 0 * inputs[4].sum(), alphas

    on_cpu, on_cuda = (outputs_and_gradients(render, [t.to(device) for t in inputs]) for device in ("cpu", "cuda"))
    pairs = [(a, b) for a, b in zip(on_cpu, on_cuda, strict=True) if b.any()]
    errors = [relative_error(a, b) for a, b in pairs]
    print(f"largest relative error: {max(errors):.1e}")
    assert all(error < 1e-3 for error in errors), errors


def test_one_gaussian_has_the_known_footprint():
    gaussian = [[0.2, -0.1, 2.0]], [[0.9, 0.1, 0.2, 0.3]], [[0.1, 0.2, 0.05]], [0.8], [[1.0]]
    K = torch.tensor([[[50.0, 0, 32], [0, 50, 24], [0, 0, 1]]])
    image, _, info = rasterization(*map(torch.tensor, gaussian), torch.eye(4)[None], K, 64, 48)
    assert info["means2d"].flatten().tolist() == pytest.approx([37, 21.5])
    assert info["radii"].flatten().tolist() == [12, 15]
    assert image[0, 20, 38, 0].item() == pytest.approx(0.727514, abs=2e-6)


def test_no_gaussians_give_the_background():
    inputs, camera = random_scene(0, count=0, colour_shape=(4, 3))
    image, alpha, _ = rasterization(*inputs, *camera, sh_degree=1, backgrounds=torch.tensor([[0.25, 0.5, 1]]))
    assert not alpha.any()
    assert (image == torch.tensor([0.25, 0.5, 1])).all()


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("broken", [0, 1, 2])
def test_a_gaussian_that_is_not_finite_is_left_out(broken, value):
    inputs, camera = random_scene(0)
    expected = rasterization(*[tensor[1:] for tensor in inputs[:5]], inputs[5], *camera)[0]
    inputs[broken][0] = value
    assert torch.equal(rasterization(*inputs, *camera)[0], expected)


def test_gradients_do_not_depend_on_the_thread_count():
    import numba

    inputs, camera = random_scene(0, count=3000, width=100, height=70)
    threaded = outputs_and_gradients(lambda *inputs: rasterization(*inputs, *camera), inputs)
    numba.set_num_threads(1)
    try:
        alone = outputs_and_gradients(lambda *inputs: rasterization(*inputs, *camera), inputs)
    finally:
        numba.set_num_threads(numba.config.NUMBA_NUM_THREADS)
    assert all(torch.equal(a, b) for a, b in zip(threaded, alone, strict=True))


def test_kernels_are_right_on_a_processor_without_wide_vectors(tmp_path):
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    test = f"{__file__}::test_matches_gsplats_cuda_renderer_with_gradients[rgb-cpu]"
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", test], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"packed": True}, "packed"),
        ({"camera_model": "fisheye"}, "camera_model"),
        ({"render_mode": "RGBD"}, "Did you mean 'RGB\\+D'"),
        ({"sh_degree": 1}, r"colors must be float32 \[60, 4, 3\]"),
    ],
)
def test_unsupported_requests_are_refused(options, message):
    inputs, camera = random_scene(0)
    with pytest.raises(UserError, match=message):
        rasterization(*inputs, *camera, **options)
