"""Draws the printed and hand-style characters that the fovea trains and is tested on.

    python glyphs.py FONTS glyphs.npz

Each of the Debian packages below must be unpacked in FONTS, in a folder of its name:
`apt-get download NAME && dpkg -x NAME_*.deb FONTS/NAME`. The training and test splits of the
result share no typeface.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sonoloop.fovea.pictures import prepare

PACKAGES = {
    "train": "breip bwht cabin cantarell dustin ecolier-court femkeklaver freefont-ttf humor-sans "
    "inconsolata league-spartan liberation open-sans oxygen sjfonts urw-base35",
    "test": "comic-neue crosextra-caladea crosextra-carlito dejavu-core dkg-handwriting jura "
    "kristi quicksand rufscript tomsontalks",
}
NOT_LATIN = "D050000L", "StandardSymbols", "flatline"
MOST_FILES = {"train": 12, "test": 3}  # of one package
DIGITS = "0123456789"
# Left out, as people could write a digit so: B D G I J O Q S Z b g i j l o q s z.
LETTERS = "ACEFHKLMNPRTUVWXYacdefhkmnprtuvwxy"
SIGNS = "#%*+=<>?@"


def draw(character: str, font: ImageFont.FreeTypeFont) -> np.ndarray:
    page = Image.new("L", (112, 112), 255)
    ImageDraw.Draw(page).text((56, 56), character, 0, font, "mm")
    return prepare(np.asarray(page), (28, 28), 20)


def glyphs(fonts: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    characters, images = DIGITS + LETTERS + SIGNS, []
    for package in PACKAGES[split].split():
        files = sorted((fonts / f"fonts-{package}").rglob("*.[ot]tf"))
        files = [f for f in files if not f.is_symlink() and not any(x in f.name for x in NOT_LATIN)]
        for file in files[:: -(-len(files) // MOST_FILES[split])]:
            font = ImageFont.truetype(file, 64)
            if all(font.getmask(character).getbbox() for character in characters):
                images += [draw(character, font) for character in characters]
    return np.array(images), np.resize(list(characters), len(images))


if __name__ == "__main__":
    arrays = {}
    for split in PACKAGES:
        arrays[f"x_{split}"], arrays[f"y_{split}"] = glyphs(Path(sys.argv[1]), split)
    np.savez_compressed(sys.argv[2], **arrays)
