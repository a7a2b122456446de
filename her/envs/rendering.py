"""Frames from environments, with or without a display, and videos of them."""

import contextlib
import ctypes.util
import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from her.core.data import Array
from her.core.errors import HerError
from her.system.files import atomic

VIDEO_SUFFIXES = (".mp4", ".gif")
INSTALL_OPENGL = "On Debian or Ubuntu, run: sudo apt-get install libegl1 libgl1 libgl1-mesa-dri"
# The modules in which MuJoCo keeps its choice of an OpenGL.
MUJOCO_CONTEXTS = {"mujoco", "mujoco.gl_context", "mujoco.rendering.classic.gl_context"}


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def prepare_offscreen() -> None:
    """Point MuJoCo at an OpenGL that needs no display, unless there is one or the user chose."""
    if has_display() or "MUJOCO_GL" in os.environ or not (library := _offscreen_library()):
        return
    os.environ["MUJOCO_GL"] = library
    if "mujoco" in sys.modules:  # it read the variable when it was imported
        with contextlib.suppress(ImportError, AttributeError):
            offscreen = importlib.import_module(f"mujoco.{library}").GLContext
            for name in MUJOCO_CONTEXTS & sys.modules.keys():
                vars(sys.modules[name])["GLContext"] = offscreen


def opengl_advice() -> str:
    if has_display():
        return "Check the display, or set MUJOCO_GL=egl to render without it."
    if not (library := _offscreen_library()):
        return f"Rendering without a display needs EGL and Mesa. {INSTALL_OPENGL}"
    if (chosen := os.environ.get("MUJOCO_GL")) != library:
        return f"There is no display, so set MUJOCO_GL={library}, and not {chosen}."
    return f"{library.upper()} is installed, but it may lack a driver. {INSTALL_OPENGL}"


def _offscreen_library() -> str | None:
    found = filter(ctypes.util.find_library, ("EGL", "OSMesa"))
    return next((library.lower() for library in found), None)


def captioned(frame: Array, text: str) -> Array:
    if np.ndim(frame) != 3:
        raise HerError("Rendering failed: render() returned no image in mid-episode.")
    image = Image.fromarray(np.asarray(frame, np.uint8)).convert("RGB")
    if text:
        size = max(6, min(max(12, image.height // 18), 3 * image.width // (2 * len(text))))
        style = {"fill": "black", "font_size": size, "stroke_width": 2, "stroke_fill": "white"}
        ImageDraw.Draw(image).text((size // 2, size // 3), text, **style)  # type: ignore[arg-type]
    return np.asarray(image)


def as_gif(frames: Sequence[Array], fps: float) -> bytes:
    _check_frames(frames)
    first, *rest = map(Image.fromarray, frames)
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0)
    return file.getvalue()


def write_video(path: Path, frames: Sequence[Array], fps: float) -> None:
    _check_frames(frames)
    with atomic(path) as file:
        if path.suffix.lower() == ".gif":
            file.write(as_gif(frames, fps))
            return
        import imageio_ffmpeg

        size, target = frames[0].shape[1::-1], str(Path(file.name).resolve())
        writer = imageio_ffmpeg.write_frames(
            target, size, fps=fps, macro_block_size=2, output_params=["-f", "mp4"],
            ffmpeg_log_level="error",
        )  # fmt: skip
        writer.send(None)
        for frame in frames:
            writer.send(np.ascontiguousarray(frame))
        writer.close()


def _check_frames(frames: Sequence[Array]) -> None:
    if not frames:
        raise HerError("Rendering failed before the first frame, so there is no video.")
    if len({frame.shape for frame in frames}) > 1:
        raise HerError("Rendering failed: render() returned images of different sizes.")
