"""The shipped weights clean, and do no harm."""

import numpy as np
import pytest
from scipy.spatial import KDTree
from shapes import cube, grid, noisy, off_cube, off_sphere, rms, sphere

from o3d_denoise import Denoiser, denoise


def scattered_sphere(count):
    points = np.random.default_rng(2).normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


@pytest.mark.parametrize("sampling", [sphere, scattered_sphere])
@pytest.mark.parametrize("sigma", [0.005, 0.01, 0.02])
def test_a_sphere_is_cleaned_and_keeps_its_radius(sampling, sigma):
    error = off_sphere(denoise(noisy(sampling(10_000), sigma)))
    assert rms(error) < 0.3 * sigma
    assert abs(error.mean()) < 0.001


@pytest.mark.parametrize(
    ("points", "distance"),
    [(sphere(5000), off_sphere), (scattered_sphere(5000), off_sphere), (cube(40), off_cube)],
)
def test_a_clean_cloud_stays_on_its_surface(points, distance):
    spacing = KDTree(points).query(points, [2])[0].mean()
    assert rms(distance(denoise(points))) < 0.05 * spacing


def test_best_cleans_white_noise_and_leaves_a_clean_cloud(ball):
    assert rms(off_sphere(denoise(ball, model="best"))) < 0.3 * rms(off_sphere(ball))
    assert rms(off_cube(denoise(cube(40), model="best"))) < 0.05 * 2 / 40


def test_edges_are_cleaned_too():
    clean = cube(40)
    near_edge = np.sort(abs(clean), axis=1)[:, 1] > 0.9
    assert rms(off_cube(denoise(noisy(clean, 0.02)))[near_edge]) < 0.5 * 0.02


def test_two_plates_stay_two():
    plates = np.r_[grid(50) + np.array([0, 0, 1.5]), grid(50) - np.array([0.4, 0.3, 1.5])]
    assert rms(denoise(noisy(plates, 0.4))[:, 2] - plates[:, 2]) < 0.15


@pytest.mark.parametrize("sigma", [0.3, 0.6, 1.2])
def test_plates_four_times_the_noise_apart_stay_two(sigma):
    rng = np.random.default_rng(1)
    plates = np.c_[rng.uniform(0, 40, (3200, 2)), rng.choice([-2 * sigma, 2 * sigma], 3200)]
    heights = abs(denoise(noisy(plates, sigma))[:, 2]) / sigma
    assert np.mean(abs(heights - 2) < 0.5) > 0.8


def test_a_wire_a_pole_and_a_crown_keep_their_shapes():
    rng, along = np.random.default_rng(1), np.arange(60.0)
    wire = np.c_[along, np.full(60, 8), 12 + 0.003 * (along - 30) ** 2]
    angle = np.arange(300) * 2.4
    pole = np.c_[15 + 1.2 * np.cos(angle), 30 + 1.2 * np.sin(angle), np.linspace(1, 30, 300)]
    crown = [42, 40, 18] + 9 * scattered_sphere(900) * rng.random((900, 1)) ** (1 / 3)
    result = denoise(noisy(np.r_[wire, pole, crown, grid(60)], 0.1))
    new_wire, new_pole, new_crown, _ = np.split(result, [60, 360, 1260])
    assert rms((new_wire - wire)[:, 1:]) < 0.15
    assert np.ptp(new_wire[:, 0]) > 58
    assert np.linalg.norm(new_pole[:, :2] - [15, 30], axis=1).mean() == pytest.approx(1.2, rel=0.05)
    assert np.median(np.linalg.norm(new_crown - crown, axis=1)) < 0.4


def test_misaligned_scans_become_one_surface():
    scans = [grid(40) + np.array([0.3 * n, 0.45 * n, height]) for n, height in enumerate((-0.3, 0, 0.3))]
    overlap = noisy(np.concatenate(scans), 0.25)
    assert rms(denoise(overlap)[:, 2]) < 0.25 * rms(overlap[:, 2])


def test_depth_steps_are_smoothed_away():
    slope = grid(70)
    slope[:, 2] = 0.4 * slope[:, 0] + 0.13 * slope[:, 1]
    stepped = np.c_[slope[:, :2], 2 * np.round(noisy(slope, 0.3)[:, 2] / 2)]
    before, after = (rms(p @ [0.4, 0.13, -1]) for p in (stepped, denoise(stepped)))
    assert after < 0.3 * before


def test_the_noise_estimate_is_close(ball):
    denoiser = Denoiser()
    denoiser(ball)
    assert denoiser.summary.noise == pytest.approx(0.02, rel=0.15)
