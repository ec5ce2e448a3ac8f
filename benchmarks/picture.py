"""The README's picture: python benchmarks/picture.py docs/before-after.png"""

import sys
from importlib import import_module

import numpy as np
from common import as_file, column_stripes, gaussian, impulses, jpeg
from PIL import Image

from denoised.models import denoise

if __name__ == "__main__":
    clean, columns = import_module("skimage.data").astronaut(), []
    for damage in (as_file(gaussian(25)), jpeg(8), as_file(column_stripes), impulses):
        noisy = damage(clean, np.random.default_rng(0))
        columns.append(np.vstack([image[20:220, 125:325] for image in (noisy, denoise(noisy))]))
    Image.fromarray(np.hstack(columns)).save(sys.argv[1], optimize=True)
