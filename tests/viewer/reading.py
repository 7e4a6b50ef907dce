"""Reads what a page really shows, and what a report holds."""

import json
import re
import zlib
from base64 import b64decode
from io import BytesIO

import numpy as np
from PIL import Image
from playwright.sync_api import expect

SETTLE = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def pixels(canvas):
    """A canvas as RGB (row, column, 3)."""
    address = canvas.evaluate(f"async canvas => (await {SETTLE}, canvas.toDataURL())")
    return np.array(Image.open(BytesIO(b64decode(address.split(",")[1]))).convert("RGB"), int)


def colour_at(canvas, down=0.5, across=0.5):
    picture = pixels(canvas)
    return picture[int(down * picture.shape[0]), int(across * picture.shape[1])].tolist()


def until(page, condition, tries=200):
    """Waits for something that no locator can express."""
    for _ in range(tries):
        if condition():
            return
        page.wait_for_timeout(50)
    raise AssertionError("the page never showed it")


def expect_frame(page, number):
    expect(page.locator(".player").first).to_have_attribute("data-frame", str(number))


def point_in(element, down, across):
    """The (x, y) in the window of a place in an element, given as shares of its size."""
    element.scroll_into_view_if_needed()
    box = element.bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def contents(path):
    """A report's text, its layout, and the pictures of each of its streams."""
    text = path.read_text()
    layout = json.loads(re.search(r'id="layout">(.*?)</script>', text)[1])
    streams = [[] for _ in layout["streams"]]
    for index, chunk in re.findall(r'id="frames-(\d+)-\d+">([^<]*)<', text):
        about = layout["streams"][int(index)]
        for content in map(b64decode, chunk.split()):
            if about["exact"]:
                picture = np.frombuffer(zlib.decompress(content), np.uint8).reshape(about["shape"])
            else:
                picture = np.array(Image.open(BytesIO(content)))
            streams[int(index)].append(picture)
    return re.sub(r"<script.*?</script>", "", text, flags=re.S), layout, streams
