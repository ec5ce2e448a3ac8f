import numpy as np
import pytest
import torch
from helpers import picture, spoil
from hypothesis import given
from hypothesis import strategies as st

from denoised.config.model_files import SHIPPED
from denoised.models import denoise
from denoised.models.arrays.quality import psnr
from denoised.models.noise import NOISE_TYPES
from denoised.models.noise.base import Sigma, level_field
from denoised.models.runtime.devices import has_bfloat16
from denoised.models.runtime.model_file import load_model
from denoised.models.runtime.tiling import TiledNetwork, spans

CPU = torch.device("cpu")


def tiled(name):
    """In full precision, where equal sums round alike."""
    network = TiledNetwork(load_model(SHIPPED / f"{name}.safetensors"), CPU)
    network.half = None
    return network


def noisy_image(noise):
    image = torch.from_numpy(spoil(picture(1, 256), noise)[:251, :230] / np.float32(255))
    if noise == "inpaint":
        image[::2, ::3] = image[60:200, 90:210] = torch.nan
    return image[None, None]


@given(st.integers(1, 9000), st.sampled_from([128, 256, 1408]), st.sampled_from([48, 56]))
def test_spans_cover_an_axis_once_with_their_context(extent, tile, halo):
    found, padded = spans(extent, tile, halo, 8), extent + -extent % 8
    assert [x for span in found for x in range(extent)[span.write]] == list(range(extent))
    assert len({span.read.stop - span.read.start for span in found}) == 1
    for read, keep, write in found:
        assert read.start % 8 == 0
        assert 0 <= read.start < read.stop <= min(padded, read.start + tile)
        assert (read.start + keep.start, read.start + keep.stop) == (write.start, write.stop)
        assert read.start == 0 or keep.start >= halo
        assert read.stop == padded or read.stop - write.stop >= halo


@pytest.mark.parametrize(
    ("name", "batch"),
    [
        ("pyramid-awg-grey", 1),
        ("pyramid-awg-grey", 4),
        ("pyramid-salt-pepper-grey", 1),
        ("pyramid-poisson-grey", 1),
        ("pyramid-inpaint-grey", 1),
        ("mlp-awg-grey", 1),
        ("bm-mlp-awg-grey", 2),
    ],
)
def test_tiled_equals_whole(name, batch):
    network = tiled(name)
    image = noisy_image(network.noise.name)
    level = network.noise.estimate(image)
    whole, expected_mse = network.restore(image, level)
    network.tile, network.batch = 176, batch
    in_tiles, mse_in_tiles = network.restore(image, level)
    # Rounding can swap two neighbours that match a patch equally well.
    assert (in_tiles - whole).abs().max() < (5e-3 if name.startswith("bm") else 1e-5)
    assert expected_mse is None or torch.allclose(expected_mse, mse_in_tiles, rtol=0.01)


def test_running_out_of_memory_shrinks_batches_then_tiles():
    network, image = tiled("pyramid-awg-grey"), noisy_image("awg").repeat(1, 1, 1, 2)
    level = Sigma(level_field(0.1))
    expected, _ = network.restore(image, level)

    def small_memory(_, inputs):
        if inputs[0][:, 0].numel() > 256 * 256:
            raise torch.OutOfMemoryError

    network.model.network.register_forward_pre_hook(small_memory)
    network.tile, network.batch = 1024, 8
    assert (network.restore(image, level)[0] - expected).abs().max() < 1e-5
    assert (network.tile, network.batch) == (256, 1)


@pytest.mark.parametrize("shape", [(2, 4, 40, 48), (1, 4, 72, 5200)], ids=["whole", "in bands"])
@torch.no_grad()
def test_fused_blocks_compute_what_was_trained(shape):
    network = load_model(SHIPPED / "pyramid-awg-colour.safetensors").network.place(CPU)
    features = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    expected, _ = network(features)
    network.streamline(CPU)
    assert torch.allclose(network(features)[0], expected, atol=1e-4)


@pytest.mark.skipif(not has_bfloat16(CPU), reason="needs a CPU with AVX-512 BF16")
@pytest.mark.parametrize("sigma", [0.001, 0.1])
def test_bfloat16_is_used_only_where_it_changes_little(sigma):
    network, level = tiled("pyramid-awg-grey"), Sigma(level_field(sigma))
    noisy = torch.tensor(np.random.default_rng(0).normal(picture() / 255, sigma)).float()[
        None, None
    ]
    exact, _ = network.restore(noisy, level)
    network.half = torch.bfloat16
    assert (network.restore(noisy, level)[0] - exact).std() < 0.02 * sigma


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("noise", [name for name in NOISE_TYPES if name != "inpaint"])
def test_cuda_in_half_precision_agrees_with_the_cpu(noise, channels):
    noisy = spoil(np.concatenate([picture(channels, 256)] * 9), noise)
    assert psnr(denoise(noisy, noise, device="cuda"), denoise(noisy, noise, device="cpu")) > 50
