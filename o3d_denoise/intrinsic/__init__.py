"""Colour = albedo x shade: decomposition, relighting, editing and registration."""
