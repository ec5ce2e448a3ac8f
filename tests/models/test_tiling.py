import numpy as np
import pytest
import torch
from helpers import picture, spoil
from hypothesis import given
from hypothesis import strategies as st

from denoised.models import denoise
from denoised.models.engines.fused import fuse
from denoised.models.model_file import find_model, load_model
from denoised.models.noise import NOISE_TYPES
from denoised.models.quality import psnr
from denoised.models.tiling import TiledNetwork, spans

CPU = torch.device("cpu")


def noisy_image(noise):
    return torch.from_numpy(spoil(picture(1, 256), noise)[:251, :230] / np.float32(255))[None, None]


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
    ("noise", "batch"), [("awg", 1), ("awg", 4), ("salt-pepper", 1), ("poisson", 1)]
)
def test_tiled_equals_whole(noise, batch):
    network, image = TiledNetwork(load_model(find_model(noise, 1, None)), CPU), noisy_image(noise)
    level = NOISE_TYPES[noise].estimate(image)
    whole = network(image, level)
    network.tile, network.batch = 176, batch
    assert (network(image, level) - whole).abs().max() < 1e-5


def test_running_out_of_memory_shrinks_batches_then_tiles():
    model, image = load_model(find_model("awg", 1, None)), noisy_image("awg").repeat(1, 1, 1, 2)
    network, level = TiledNetwork(model, CPU), torch.full((1, 1, 1, 1), 0.1)
    expected = network(image, level)

    def small_memory(_, inputs):
        if inputs[0][:, 0].numel() > 256 * 256:
            raise torch.OutOfMemoryError

    model.network.register_forward_pre_hook(small_memory)
    network.tile, network.batch = 1024, 8
    assert (network(image, level) - expected).abs().max() < 1e-5
    assert (network.tile, network.batch) == (256, 1)


@pytest.mark.parametrize("shape", [(2, 4, 40, 48), (1, 4, 72, 5200)], ids=["whole", "in bands"])
@torch.no_grad()
def test_fused_blocks_compute_what_was_trained(shape):
    network = load_model(find_model("awg", 3, None)).network.place(CPU)
    features = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    expected = network(features)
    fuse(network)
    assert torch.allclose(network(features), expected, atol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("noise", NOISE_TYPES)
def test_cuda_in_half_precision_agrees_with_the_cpu(noise, channels):
    noisy = spoil(np.concatenate([picture(channels, 256)] * 9), noise)
    assert psnr(denoise(noisy, noise, device="cuda"), denoise(noisy, noise, device="cpu")) > 50
