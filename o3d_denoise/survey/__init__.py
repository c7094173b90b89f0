"""Filters from files to files, of any size and number, on one machine or several."""
