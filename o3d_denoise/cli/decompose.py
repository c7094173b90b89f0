"""o3d-denoise decompose IN... --albedo OUT --shade OUT"""

from argparse import Namespace
from typing import Any

from o3d_denoise import decompose_files
from o3d_denoise.cli.jobs import job_options, say_skipped


def run(arguments: Namespace) -> None:
    outputs, options = (arguments.albedo, arguments.shade), job_options(arguments, _describe)
    say_skipped(
        arguments,
        decompose_files(arguments.inputs, *outputs, up=arguments.up, sun=arguments.sun, **options).skipped,
    )


def _describe(found: dict[str, Any]) -> str:
    sun = found["sun"]
    return f"sun at azimuth {sun.azimuth:.0f} and elevation {sun.elevation:.0f}" if sun else "no sun found"
