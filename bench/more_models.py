"""Build three models for race.py that the compiler was not tuned on: other families, at odd sizes.

PYTHONPATH=../shared/bench python bench/more_models.py FOLDER
"""

from __future__ import annotations

import keras
import numpy as np
import zoo
from keras import layers


def mixer() -> tuple[keras.Model, dict[str, np.ndarray]]:
    """An MLP-Mixer over 11 x 11 patches."""
    image = keras.Input((143, 143, 3))
    x = layers.Reshape((121, 200))(layers.Conv2D(200, 13, 13)(image))
    for _ in range(5):
        across = layers.Permute((2, 1))(layers.LayerNormalization()(x))
        x = x + layers.Permute((2, 1))(layers.Dense(121)(layers.Dense(150, zoo.gelu)(across)))
        x = x + layers.Dense(200)(layers.Dense(700, zoo.gelu)(layers.LayerNormalization()(x)))
    return keras.Model(image, layers.Dense(37)(layers.GlobalAveragePooling1D()(x))), {
        "image": zoo.normal(1, 143, 143, 3)
    }


if __name__ == "__main__":
    zoo.main(
        {
            "inception_v3": lambda: zoo.image_model(keras.applications.InceptionV3, side=171),
            "nasnet_mobile": lambda: zoo.image_model(keras.applications.NASNetMobile, side=157),
            "mixer": mixer,
        }
    )
