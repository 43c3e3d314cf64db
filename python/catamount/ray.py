"""Image classification on a Ray cluster, with Ray Data or Ray Serve.

Every node needs Catamount, and the artifact at the same absolute path.
"""

# Ray Data and Ray Serve each take seconds to import, so a worker loads only the one that it needs.
from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from itertools import compress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import pyarrow
import pyarrow.fs
import ray
from starlette.requests import Request
from starlette.responses import JSONResponse

import catamount
from catamount import _core
from catamount._arguments import PathLike
from catamount._errors import Error, FileError, InputError
from catamount._results import Prediction

if TYPE_CHECKING:
    from ray import serve

# Reads from object storage are bound by latency, so several are in flight.
_READER_THREADS = 16
_MAX_BODY_BYTES = 32 << 20
_PREDICTION_SCHEMA = pyarrow.schema(
    {
        "indices": pyarrow.list_(pyarrow.int64()),
        "labels": pyarrow.list_(pyarrow.string()),
        "probabilities": pyarrow.list_(pyarrow.float64()),
        "error": pyarrow.string(),
    }
)


def _get_granted_cores() -> int:
    return max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 0)))


def load(artifact: PathLike) -> catamount.Model:
    """Loads a model in a task or actor, with one thread per whole CPU granted, and at least one."""
    return catamount.load(artifact, cores=_get_granted_cores())


def _load_classifier(artifact: PathLike) -> catamount.Model:
    model = catamount.load(artifact, cores=_get_granted_cores(), task="classify")
    if not model.describe().preprocessing:
        raise InputError(f"{artifact}: expected a classifier that was compiled with preprocessing")
    return model


def _check_top(top: int) -> None:
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}")


class Predictor:
    """A callable for `Dataset.map_batches` with `batch_format="pyarrow"`.

    It replaces the column "bytes", which has encoded images, with the prediction columns.
    """

    def __init__(self, artifact: PathLike, top: int = 5) -> None:
        _check_top(top)
        self.model = _load_classifier(artifact)
        self._top = top

    def __call__(self, batch: pyarrow.Table) -> pyarrow.Table:
        rows = self._classify_rows([image or b"" for image in batch["bytes"].to_pylist()])
        return _append_rows(batch.drop_columns("bytes"), rows)

    def _classify_rows(self, images: list[bytes]) -> list[dict[str, object]]:
        try:
            return [_as_row(top_classes) for top_classes in self.model.classify(images, self._top)]
        except (Error, MemoryError) as error:
            if len(images) > 1:
                # Retry image by image, so that only the invalid ones fail.
                return [row for image in images for row in self._classify_rows([image])]
            return [_as_row([], str(error)) for _ in images]


class _FilePredictor(Predictor):
    """Reads the files in the column "path" itself, so that an unreadable one fails only its row."""

    def __init__(self, artifact: PathLike, top: int, filesystem: pyarrow.fs.FileSystem) -> None:
        super().__init__(artifact, top)
        self._filesystem = filesystem

    def __call__(self, batch: pyarrow.Table) -> pyarrow.Table:
        with ThreadPoolExecutor(_READER_THREADS) as pool:
            files = list(pool.map(self._read_file, batch["path"].to_pylist()))
        predictions = iter(self._classify_rows([file for file in files if isinstance(file, bytes)]))
        rows = [next(predictions) if isinstance(f, bytes) else _as_row([], str(f)) for f in files]
        return _append_rows(batch, rows)

    def _read_file(self, path: str) -> bytes | OSError:
        try:
            with self._filesystem.open_input_stream(path, compression=None) as stream:
                return bytes(stream.readall())
        except OSError as error:
            return error


def _append_rows(table: pyarrow.Table, rows: list[dict[str, object]]) -> pyarrow.Table:
    predictions = pyarrow.Table.from_pylist(rows, _PREDICTION_SCHEMA)
    for field in _PREDICTION_SCHEMA:
        table = table.append_column(field, predictions[field.name])
    return table


def _list_images(filesystem: pyarrow.fs.FileSystem, root: str) -> list[str]:
    """Selects files as the CLI does. Ray's own listing omits names that start with "_"."""
    file_type = filesystem.get_file_info(root).type
    if file_type == pyarrow.fs.FileType.NotFound:
        raise FileError(f"cannot read {root}: there is no such file or directory")
    if file_type != pyarrow.fs.FileType.Directory:
        return [root]

    def is_image(entry: pyarrow.fs.FileInfo) -> bool:
        parts = PurePosixPath(entry.path).relative_to(root).parts
        if any(part.startswith(".") or part == "__MACOSX" for part in parts):
            return False
        if _core.has_image_extension(entry.path):
            return True
        if not entry.is_file:
            return False
        try:
            with filesystem.open_input_stream(entry.path, compression=None) as stream:
                return _core.has_image_signature(stream.read(_core.IMAGE_SIGNATURE_BYTES))
        except OSError:
            return False

    entries = filesystem.get_file_info(pyarrow.fs.FileSelector(root, recursive=True))
    files = [entry for entry in entries if entry.type != pyarrow.fs.FileType.Directory]
    with ThreadPoolExecutor(_READER_THREADS) as pool:
        paths = sorted(file.path for file in compress(files, pool.map(is_image, files)))
    if skipped_count := len(files) - len(paths):
        logging.getLogger(__name__).warning(
            "%s: skipped %d of %d files, which are hidden or are not images",
            root,
            skipped_count,
            len(files),
        )
    return paths


def _as_row(top_classes: list[Prediction], error: str | None = None) -> dict[str, object]:
    return {
        "indices": [prediction.index for prediction in top_classes],
        "labels": [prediction.label for prediction in top_classes],
        "probabilities": [prediction.probability for prediction in top_classes],
        "error": error,
    }


def classify(
    artifact: PathLike,
    folders: PathLike | Sequence[PathLike],
    *,
    top: int = 5,
    cpus: float = 1,
    actors: int | None = None,
    batch_size: int = 32,
) -> ray.data.Dataset:
    """Returns a lazy dataset with one row per image under `folders`. Skipped files are logged.

    Args:
        artifact: A classifier that was compiled with preprocessing.
        folders: Directories, as paths or as URLs that Ray Data can read.
        top: The number of classes in each row.
        cpus: The CPUs that each actor requests from Ray, which sets its thread count.
        actors: The number of actors. By default the pool scales automatically.
        batch_size: The number of images per batch.
    """
    from ray.data.datasource.path_util import _resolve_paths_and_filesystem

    _check_top(top)
    sources = [folders] if isinstance(folders, str | os.PathLike) else folders
    roots, filesystem = _resolve_paths_and_filesystem([os.fspath(source) for source in sources])
    if len(roots) != len(sources):
        raise FileError(f"Ray Data cannot resolve every path in {folders}")
    paths = [path for root in roots for path in _list_images(filesystem, root)]
    if not paths:
        raise InputError(f"there are no images in {folders}")
    return ray.data.from_items([{"path": path} for path in paths]).map_batches(
        _FilePredictor,
        fn_constructor_args=(Path(artifact).absolute(), top, filesystem),
        batch_format="pyarrow",
        batch_size=batch_size,
        num_cpus=cpus,
        compute=ray.data.ActorPoolStrategy(size=actors),
    )


class Classifier:
    """A Ray Serve replica. It serves HTTP POST of an image, and `classify` through a handle."""

    def __init__(self, artifact: PathLike) -> None:
        self.model = _load_classifier(artifact)

    async def classify(self, picture: bytes, top: int = 5) -> list[Prediction]:
        return await asyncio.to_thread(lambda: self.model.classify(picture, top))

    async def cores(self) -> int:
        return self.model.cores

    async def __call__(self, request: Request) -> JSONResponse:
        if request.method != "POST":
            return _make_error_response(405, "expected a POST request with an image as the body")
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MAX_BODY_BYTES:
                return _make_error_response(413, f"the body has more than {_MAX_BODY_BYTES} bytes")
        top = request.query_params.get("top", "5")
        if not (top.isdecimal() and len(top) < 10):
            return _make_error_response(400, f"top must be a number of classes, not {top!r}")
        try:
            top_classes = await self.classify(bytes(body), int(top))
        except InputError as error:
            return _make_error_response(400, str(error))
        return JSONResponse(
            {"success": True, "predictions": [asdict(prediction) for prediction in top_classes]}
        )


def _make_error_response(status: int, cause: str) -> JSONResponse:
    return JSONResponse({"success": False, "error": cause}, status)


def application(artifact: PathLike, *, cpus: float = 1, **options: Any) -> serve.Application:
    """Returns a `Classifier` deployment for `serve.run`. `options` go to `serve.deployment`."""
    from ray import serve

    actor_options = {"num_cpus": cpus, **options.pop("ray_actor_options", {})}
    deployment = serve.deployment(Classifier, ray_actor_options=actor_options, **options)
    return deployment.bind(Path(artifact).absolute())
