"""Turns a PyTorch function of each point and its neighbours into one loop, and its gradient into another.

On a CPU, `torch.compile` writes every edge's values to memory, and training then waits for memory.
"""
