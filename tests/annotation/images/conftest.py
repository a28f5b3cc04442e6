import json
import threading
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

COLOURS = {"red": (220, 30, 30), "green": (30, 220, 30), "blue": (30, 30, 220)}


class ColourEncoder:
    """A user's own encoder, which knows three colours and nothing else."""

    name = "colours"

    def __init__(self):
        self.seen = 0

    def images(self, images):
        self.seen += len(images)
        pixels = np.array([np.asarray(image.resize((2, 2))) for image in images]) / 255
        means = pixels.mean(axis=(1, 2))
        texture = (pixels - means[:, None, None]).reshape(len(images), -1)
        return np.c_[means, texture], pixels.reshape(len(images), -1)

    def phrases(self, phrases):
        noise = np.array([np.random.default_rng(zlib.crc32(p.encode())).normal(size=12) for p in phrases]) / 4
        return np.c_[[[2.0 * (colour in p.split()) for colour in COLOURS] for p in phrases], noise]


@pytest.fixture
def encoder(tmp_path, monkeypatch):
    monkeypatch.setenv("HITL_CACHE", str(tmp_path / "cache"))
    return ColourEncoder()


@pytest.fixture
def small_clip(tmp_path):
    """An untrained CLIP of the paper's architecture, saved as open_clip saves one."""
    open_clip = pytest.importorskip("open_clip")
    from safetensors.torch import save_file

    vision = {"image_size": 32, "layers": 2, "width": 64, "patch_size": 8}
    config = {"embed_dim": 16, "vision_cfg": vision, "text_cfg": {"width": 32, "heads": 2, "layers": 2}}
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    save_file(open_clip.CLIP(**config).state_dict(), tmp_path / "open_clip_model.safetensors")
    return str(tmp_path)


@pytest.fixture
def paint():
    rng = np.random.default_rng(0)

    def images(colour, count):
        pixels = np.clip(COLOURS[colour] + rng.normal(0, 12, (count, 2, 2, 3)), 0, 255).astype(np.uint8)
        return [Image.fromarray(one).resize((32, 24), Image.Resampling.NEAREST) for one in pixels]

    return images


@pytest.fixture
def data():
    folder = Path(__file__).resolve().parents[4] / "shared" / "data" / "images"
    if not folder.is_dir():
        pytest.skip("the sample images are not here")
    return folder


@pytest.fixture
def endpoint():
    """An OpenAI-compatible server on loopback, which answers each message's parts with `answer`.

    It first gives the statuses in `failures`, and it refuses a request with a setting in `refused`.
    """
    state = SimpleNamespace(answer=lambda parts: "", status=200, finish="stop", failures=[], refused=[])
    state.messages, state.headers = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.messages.append(parts := request["messages"][0]["content"])
            state.headers.append(self.headers)
            if refused := [name for name in state.refused if name in request]:
                return self.reply(400, {"error": {"message": f"Unsupported parameter: '{refused[0]}'."}})
            status = state.failures.pop() if state.failures else state.status
            choice = {"message": {"content": state.answer(parts)}, "finish_reason": state.finish}
            self.reply(status if self.path == "/v1/chat/completions" else 404, {"choices": [choice]})

        def reply(self, status, body):
            self.send_response(status)
            self.send_header("Retry-After", "0.01")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}/v1"
        yield state
        server.shutdown()
