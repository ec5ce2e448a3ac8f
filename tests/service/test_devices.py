"""A GPU that the driver lists and torch cannot use. The card is a stand-in."""

import json

import pytest
import torch
from histories import invoke

from denoised.config.errors import UsageError
from denoised.models.runtime import devices
from denoised.worker.jobs.tasks import check_device

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 11040)."
OLD_CARD = "CUDA error: no kernel image is available for execution on the device\nFor debugging..."


@pytest.fixture
def cards(monkeypatch):
    """Takes each card's error, or None for one that works."""
    ones = torch.ones

    def install(*errors):
        def allocate(*shape, device="cpu"):
            if device != "cpu" and (error := errors[torch.device(device).index]):
                raise RuntimeError(error)
            return ones(*shape)

        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(errors))
        monkeypatch.setattr(torch, "ones", allocate)

    def forget():
        devices.gpu_fault.cache_clear()
        devices._first_working.cache_clear()

    forget()
    yield install
    forget()


@pytest.mark.parametrize(("error", "words"), [(OLD_DRIVER, "too old"), (OLD_CARD, "no kernel")])
def test_auto_says_once_that_it_uses_the_cpu_and_a_named_gpu_is_refused(
    cards, caplog, error, words
):
    cards(error)
    assert [devices.choose_device("auto").type for _ in range(2)] == ["cpu", "cpu"]
    (message,) = caplog.messages
    assert words in message and "\n" not in message
    with pytest.raises(UsageError, match=f"'cuda' cannot be used: .*{words}.*NVIDIA driver"):
        devices.choose_device("cuda")


def test_auto_takes_the_first_card_that_works(cards, caplog):
    cards(OLD_CARD, None)
    assert (devices.choose_device("auto"), caplog.messages) == (torch.device("cuda:1"), [])


@pytest.mark.parametrize(("device", "level"), [("auto", "warning"), ("cuda:0", "problem")])
def test_doctor_names_the_cause(cards, monkeypatch, device, level):
    cards(OLD_DRIVER)
    monkeypatch.setenv("DENOISED_DEVICE", device)
    monkeypatch.setattr("denoised.service.doctor.models_in_use", lambda _: {})
    findings = json.loads(invoke("doctor", "--json").stdout)
    (finding,) = (each for each in findings if each["check"] == "device")
    assert finding["level"] == level and "too old" in finding["text"]


def test_the_daemon_refuses_a_missing_gpu_at_the_start():
    with pytest.raises(UsageError, match="'cuda:99' is not available here"):
        check_device("cuda:99")
