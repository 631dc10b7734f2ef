"""The operations on the members' own effects. `backends/members/` has their logic."""
