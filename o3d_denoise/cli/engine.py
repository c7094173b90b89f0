"""o3d-denoise engine build | inspect | bench"""

from argparse import Namespace
from dataclasses import asdict, replace
from functools import partial

from o3d_denoise.arrays import FEWEST_POINTS
from o3d_denoise.backends import engine_store, tensorrt
from o3d_denoise.backends.onnx_runtime import OnnxNetwork
from o3d_denoise.backends.profile import Profile
from o3d_denoise.denoising import loading
from o3d_denoise.denoising.options import Options
from o3d_denoise.denoising.pipeline import denoise_arrays
from o3d_denoise.gpu.cache import cache_folder
from o3d_denoise.intrinsic.loading import DECOMPOSERS
from o3d_denoise.models import loader, locate
from o3d_denoise.models.metadata import plan_from
from o3d_denoise.timing import seconds


def run(arguments: Namespace) -> None:
    {"build": _build, "inspect": _inspect, "bench": _bench}[arguments.action](arguments)


def _options(arguments: Namespace) -> Options:
    names = ("model", "device", "precision", "engines")
    options = Options(**{name: getattr(arguments, name) for name in names}, progress=False)
    if options.device_kind != "cuda":
        raise ValueError(f"engines are for GPUs: device must be 'cuda' or 'cuda:N', got {options.device!r}")
    return options


def _build(arguments: Namespace) -> None:
    options = _options(arguments)
    profile = Profile.read(arguments.profile) if arguments.profile else Profile()
    try:
        plan_from(
            OnnxNetwork(locate(options.model).read_bytes()).metadata,
            *loading.DENOISERS.plans,
            *DECOMPOSERS.plans,
        )
    except ValueError as error:
        raise ValueError(f"{options.model}: {error}") from error
    gpu = None if tensorrt.is_portable() else loader.usable_gpu(options.gpu_index)
    slot = engine_store.Slot(locate(options.model), options.precision, gpu, arguments.engines)
    slot.write(slot.build(profile), profile)
    print(slot.path)


def _inspect(arguments: Namespace) -> None:
    place = arguments.path or cache_folder("engines")
    engines = [place] if place.is_file() else sorted(place.glob("*.engine"))
    if not engines:
        raise ValueError(f"{place}: no engine is there")
    for path in engines:
        record, content = engine_store.Record.of(path), path.read_bytes()
        state = "intact" if engine_store.digest(content) == record.engine_sha256 else "damaged"
        limits = ", ".join(f"{name} {value:,}" for name, value in asdict(record.profile).items())
        print(f"{path}: {state}, {len(content) / 1e6:.1f} MB")
        print(f"  {record.model} in {record.precision}, for {record.gpu}, by {record.tensorrt}\n  {limits}")


def _bench(arguments: Namespace) -> None:
    if not FEWEST_POINTS <= min(arguments.points) <= max(arguments.points) <= 10**8:
        raise ValueError(f"--points must be from {FEWEST_POINTS} to 100,000,000")
    options = _options(arguments)
    models = loading.load(options), loading.load(replace(options, device="cpu"))
    print(f"{loader.usable_gpu(options.gpu_index).name}, {tensorrt.version()}, {options.precision}")
    for count in arguments.points:
        difference, (points, _) = loading.disagreement(*models, count), loading.trial_cloud(count)
        gpu, cpu = (
            1e3 * seconds(partial(denoise_arrays, model, points, None, options), repeats)
            for model, repeats in zip(models, (5, 1), strict=True)
        )
        print(f"{count:,} points: GPU {gpu:.1f} ms, CPU {cpu:.0f} ms, apart by {difference:.2%} of the noise")
        if not difference < loader.TOLERANCE:
            raise RuntimeError("the GPU's result differs from ONNX Runtime's")
