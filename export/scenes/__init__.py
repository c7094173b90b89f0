"""Seeded outdoor scenes with known albedo and shade. Lengths are in metres, with Z up."""
