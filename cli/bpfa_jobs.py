"""What each `dctl bpfa` command does: files in, files out, and a record to print."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import adaptive_avg_pool2d

from ..config.errors import UsageError
from ..imaging.masks import Masks
from ..imaging.reading import read_page
from ..imaging.source import Samples, Source
from ..imaging.writing import result_name, write_result
from ..models import bpfa
from ..models.arrays.planes import simplest, split_missing
from ..models.arrays.window import Window, choose_window
from ..models.bpfa.batches import BATCH
from ..models.bpfa.classifier import UNLABELLED
from ..models.bpfa.options import Progress
from ..models.bpfa.sensing import DICTIONARIES
from ..storage.sidecars import carry_sidecars
from . import bpfa_files as files

Record = dict[str, Any]

_LEAST_PER_IMAGE = 1024  # patches


@dataclass(frozen=True)
class Job:
    options: bpfa.Options
    seed: int
    device: str
    max_megapixels: float
    progress: Progress

    def restore(
        self,
        image: Path,
        output: Path,
        mask: Path | None,
        sigma: float | None,
        dictionary: Path | None,
        patch: int | None,
        uncertainty: Path | None,
        picture: Path | None,
    ) -> Record:
        _check_names(picture, uncertainty)
        if sigma is not None and not 0 <= sigma < np.inf:
            raise UsageError(f"sigma must be 0 or more, not {sigma}")
        start = bpfa.Dictionary.load(dictionary) if dictionary else None
        with files.open_named(image, self.max_megapixels) as source:
            chosen = files.result_format(source, output)
            channels = files.colour_channels(files.only_page(source))
            plane = read_page(source, 0).copy()
            samples, missing = self._with_gaps(source, plane, channels, mask, merge=not start)
            window = choose_window([samples])
            to_255 = 255 * window.span / window.peak
            found = bpfa.restore(
                unit := window.normalise(samples),
                missing,
                sigma=sigma and sigma / to_255,
                patch=patch,
                dictionary=start,
                uncertainty=bool(uncertainty),
                progress=self.progress,
                **self._how(),
            )
            kept = found.image == unit
            plane[..., channels] = np.where(kept, samples, window.denormalise(found.image, samples))
            written = files.publish(
                output.with_name(result_name(output.name, chosen)),
                lambda path: write_result(path, chosen, source, [plane], files.STAMP),
            )
        carry_sidecars(image, Path(written))
        record = {"output": written, "sigma": found.sigma * to_255, "noise_model": found.noise}
        record |= {"atoms": found.atoms, "uncertainty": None}
        if uncertainty and found.uncertainty is not None:
            deviations = found.uncertainty * np.float32(window.span)
            record["uncertainty"] = files.write_array(uncertainty, deviations)
        return record | {"picture": _draw(next(iter(found.dictionaries), None), picture)}

    def learn(
        self,
        inputs: Sequence[Path],
        output: Path,
        start: Path | None,
        grey: bool,
        patch: int | None,
        picture: Path | None,
    ) -> Record:
        _check_names(picture)
        paths = files.images_in(inputs)
        order = np.random.default_rng(0).permutation(len(paths))  # so that batches are alike
        dictionary = bpfa.learn_dictionary(
            self._pages([paths[index] for index in order], grey),
            start=bpfa.Dictionary.load(start) if start else None,
            patch=patch,
            per_image=max(_LEAST_PER_IMAGE, -(-BATCH // len(paths))),
            **self._how(),
        )
        record = {"output": files.publish(output, dictionary.save), "images": len(paths)}
        record |= {"patches": dictionary.patches, "atoms": dictionary.size}
        return record | {"picture": _draw(dictionary, picture)}

    def measure(self, image: Path, output: Path, rate: float, patch: int | None) -> Record:
        with files.open_named(image, self.max_megapixels) as source:
            dtype, samples = files.only_page(source).dtype, files.colours(source)
        measured = bpfa.measure(samples, rate, patch=patch, seed=self.seed)
        written = files.publish(output, replace(measured, dtype=dtype.name).save)
        return {"output": written, "measurements": measured.count, "samples": samples.size}

    def recover(
        self,
        measurements: Path,
        output: Path,
        dictionary: str,
        noisy: bool,
        reference: Path | None,
        picture: Path | None,
    ) -> Record:
        measured = bpfa.Measurements.load(measurements)
        _check_names(picture)
        files.array_format(output, measured.shape[2], measured.dtype)
        truth = self._first_page(reference) if reference else None
        if truth is not None and truth.shape != measured.shape:
            raise UsageError(f"the reference is {truth.shape}; give one of {measured.shape}")
        atoms = dictionary if dictionary in DICTIONARIES else bpfa.Dictionary.load(dictionary)
        found = bpfa.recover(measured, atoms, noisy=noisy, progress=self.progress, **self._how())
        samples = Window(0, 1, np.inf).denormalise(found.image, np.zeros(1, measured.dtype))
        record = {"output": files.write_array(output, samples), "atoms": found.dictionary.size}
        error = None
        if truth is not None:
            error = float(np.linalg.norm(samples - truth) / (np.linalg.norm(truth) or 1))
        return record | {"relative_error": error, "picture": _draw(found.dictionary, picture)}

    def classify(
        self, examples: Path, inputs: Sequence[Path], size: int, grey: bool
    ) -> list[Record]:
        """The images to classify also help to learn the dictionary, without labels."""
        classes = sorted(path for path in examples.glob("[!.]*") if path.is_dir())
        if len(classes) < 2:
            raise UsageError(
                f"{examples} needs a subfolder of images for each of 2 or more classes"
            )
        unknown = files.images_in(inputs)
        groups = [*enumerate(files.images_in([each]) for each in classes), (UNLABELLED, unknown)]
        rows = [_shrunk(self._first_page(p, grey), size) for _, paths in groups for p in paths]
        if len({len(row) for row in rows}) > 1:
            raise UsageError("the images differ in their number of channels; add --grey")
        labels = [label for label, paths in groups for _ in paths]
        classifier = bpfa.learn_classifier(rows, labels, progress=self.progress, **self._how())
        chances = classifier.probabilities(
            rows[-len(unknown) :], seed=self.seed, device=self.device
        )
        return [
            {
                "input": str(path),
                "class": classes[row.argmax()].name,
                "probability": float(row.max()),
            }
            for path, row in zip(unknown, chances, strict=True)
        ]

    def _how(self) -> dict[str, Any]:
        return {"options": self.options, "seed": self.seed, "device": self.device}

    def _with_gaps(
        self, source: Source, plane: Samples, channels: list[int], mask: Path | None, *, merge: bool
    ) -> tuple[Samples, Samples | None]:
        """The samples to restore and which are missing. `merge` makes grey in RGB one channel."""
        marked = None
        if mask:
            with files.open_named(mask, self.max_megapixels) as opened:
                marked = Masks(opened, source).of_page(0)[..., channels]
        samples = plane[..., channels]
        if merge and (marked is None or simplest(marked).shape[2] == 1):
            samples = simplest(samples)
            marked = None if marked is None else marked[..., : samples.shape[2]]
        return split_missing(samples, source.pages[0].no_data, marked)

    def _first_page(self, path: Path, grey: bool = False) -> Samples:
        with files.open_named(path, self.max_megapixels) as source:
            return files.colours(source, grey=grey)

    def _pages(self, paths: Sequence[Path], grey: bool) -> Iterator[Samples]:
        for done, path in enumerate(paths):
            self.progress(done / len(paths))
            with files.open_named(path, self.max_megapixels) as source:
                for index in range(len(source.pages)):
                    yield files.colours(source, index, grey=grey)


def _check_names(picture: Path | None, uncertainty: Path | None = None) -> None:
    """Before the work, not after it."""
    if picture:
        files.array_format(picture)
    if uncertainty:
        files.array_format(uncertainty, dtype="float32")


def _draw(dictionary: bpfa.Dictionary | None, picture: Path | None) -> str | None:
    return files.write_array(picture, dictionary.picture()) if dictionary and picture else None


def _shrunk(samples: Samples, size: int) -> Samples:
    image = torch.from_numpy(samples).float().permute(2, 0, 1)
    return adaptive_avg_pool2d(image, (size, size)).numpy().ravel()
