"""The service that `catamount serve` is compared with: FastAPI, Pillow and a baseline runtime.

It is tuned for throughput: one process per core with one inference thread, uvloop and httptools,
no access log, no response validation, and no dispatch to a thread pool. It resizes only the region
that the crop keeps, and normalizes in place.
"""

import io
import json
import socket

import numpy as np
from PIL import Image

from benchmarks.images import PreprocessConfig
from benchmarks.job import Array, Job
from benchmarks.worker import RuntimeConfig

# With these, glibc's allocator reuses a request's buffers for the next, as Catamount's server does.
ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": str(4 << 20), "MALLOC_TRIM_THRESHOLD_": str(16 << 20)}


def preprocess_image(encoded: bytes, config: PreprocessConfig, input_size: int) -> Array:
    """Returns a batch of one. It is faster than `config.load_image`, and within 1/255 of it."""
    decoded = Image.open(io.BytesIO(encoded))
    image = decoded if decoded.mode == "RGB" else decoded.convert("RGB")
    width, height, left, top = config.compute_geometry(image.size, input_size)
    scale_x, scale_y = image.width / width, image.height / height
    box = left * scale_x, top * scale_y, (left + input_size) * scale_x, (top + input_size) * scale_y
    resampling = Image.Resampling[config.interpolation.upper()]
    image = image.resize((input_size, input_size), resampling, box)
    planes = np.asarray(image).transpose(2, 0, 1).astype(np.float32, order="C")
    mean, std = np.array([config.mean, config.std], np.float32)[..., None, None]
    planes *= 1 / (255 * std)
    planes -= mean / std
    return planes[None]


def run_server(config: RuntimeConfig, job: Job, listener: socket.socket) -> None:
    """Serves /predict with Catamount's response format until SIGTERM. `job` has one core."""
    job.initialize_process()
    import uvicorn
    from fastapi import FastAPI, Request, Response

    run = config.load_model(job)
    run(job.make_input())
    app = FastAPI()

    @app.post("/predict")  # type: ignore[untyped-decorator]
    async def predict(request: Request) -> Response:
        if request.headers["content-type"].startswith("multipart/"):
            async with request.form() as form:
                image = await form["image"].read()
        else:
            image = await request.body()
        scores = run(preprocess_image(image, job.preprocessing, job.shape[-1]))[0]
        probabilities = np.exp(scores - scores.max())
        probabilities /= probabilities.sum()
        top = sorted(np.argpartition(scores, -5)[-5:].tolist(), key=lambda i: -scores[i])
        predictions = [
            {"index": i, "label": str(i), "probability": float(probabilities[i])} for i in top
        ]
        text = "---------- Prediction 1/1 for raw_input ----------\n"
        text += "".join(f'{probabilities[i]:.4f} "{i}"\n' for i in top)
        body = {"success": True, "predictions": predictions, "response": text}
        return Response(json.dumps(body), media_type="application/json")

    server_config = uvicorn.Config(app, loop="uvloop", http="httptools", log_level="warning")
    uvicorn.Server(server_config).run([listener])
