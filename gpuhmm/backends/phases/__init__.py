"""The larger chain that durations and Hamilton's form need, whose states are called phases.

Each of the model's states has several phases. Under durations a phase says how many stages of the visit are left. In
Hamilton's form it says what the last few states were. Both backends compile this code.
"""
