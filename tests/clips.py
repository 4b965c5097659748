"""Small videos whose frames say which they are, encoded by PyAV alone."""

from fractions import Fraction

import av
import numpy as np


def numbered(index, width=96, height=64):
    """A frame that shows its index in binary, as eight stripes."""
    bits = (index >> (np.arange(width) * 8 // width)) & 1
    return np.broadcast_to(bits[None, :, None] * 200 + 25, (height, width, 3)).astype(np.uint8, "C")


def number_on(pixels):
    height, width, _ = pixels.shape
    return sum(int(pixels[height // 2, (2 * n + 1) * width // 16, 0] > 125) << n for n in range(8))


def write_clip(path, frames, codec="libx264", rate=25, millis=None, prepare=None, **container):
    """`millis` gives each frame's time; `prepare` may change the stream before encoding."""
    with av.open(f"file:{path}", "w", **container) as file:
        stream = file.add_stream(codec, rate)
        encoder = stream.codec_context
        encoder.height, encoder.width, _ = frames[0].shape
        encoder.thread_count = 1
        encoder.gop_size = 10
        if encoder.height % 2 or encoder.width % 2 or codec == "mjpeg":
            encoder.pix_fmt = "yuvj444p" if codec == "mjpeg" else "yuv444p"
        if millis:
            encoder.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            if millis:
                frame.pts, frame.time_base = millis[index], Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def numbered_clip(path, count=50, **options):
    return write_clip(path, [numbered(index) for index in range(count)], **options)
