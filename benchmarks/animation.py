"""Draws the README's animation, from the echo loop that pydicom ships."""

from common import DOCS
from PIL import Image

from sonoloop import LineAgent
from sonoloop.files.cine import bundled_loop
from sonoloop.files.survey import survey
from sonoloop.lines.evaluation.replay import replay, resample
from sonoloop.report.panels import LinePanels

recording, agent = survey(bundled_loop()), LineAgent(budget=7)
frames, valid = resample(recording, agent.shape)
panels, pictures = LinePanels(recording.geometry, valid, "Reconstruction"), []
for step, truth in replay(agent, frames):
    picture = Image.fromarray(panels.draw(step.belief.mean, step.belief.std, step.action, truth))
    smaller = picture.resize((picture.width * 2 // 3, picture.height * 2 // 3))
    pictures.append(smaller.quantize(96, Image.Quantize.MAXCOVERAGE))
pictures[0].save(DOCS / "scan.gif", save_all=True, append_images=pictures[1:], duration=70, loop=0)
