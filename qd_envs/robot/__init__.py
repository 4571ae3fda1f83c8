"""A wheeled robot among walls: the simulation that the maze and the gauntlet share.

The functions in ``elementwise``, ``geometry``, ``kinematics`` and ``direction`` have no branches, and take
scalars, NumPy arrays, JAX arrays or, inside a Numba kernel, ``lanes`` of many robots at once.
``stepping`` drives either task's robots one action at a time, and ``tracing`` runs their steps under JAX.
"""
